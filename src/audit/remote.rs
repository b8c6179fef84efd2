//! Observes a server at a URL. Only what it says can be seen.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use url::Url;

use super::server::{Cause, Instance, Server, StartError};
use super::{AuditError, AuditJob, Progress, finish, passes};
use crate::client::Failure;
use crate::client::http::{Endpoint, login};
use crate::exercise::CallConfig;
use crate::model::gap::GapKind;
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::secrets::redact::Redactor;

pub async fn observe(job: AuditJob<'_>, url: &Url) -> Result<(Observation, Redactor), AuditError> {
    let mut endpoint =
        Endpoint::new(url.clone(), &job.settings.http).map_err(|failure| StartError::remote(Cause::Failed(failure)))?;
    let challenge = match observe_at(job, endpoint.clone(), None).await {
        Err(AuditError::Start(error)) if job.settings.login => match error.cause {
            Cause::Failed(Failure::Http { status: Some(401 | 403), challenge, .. }) => challenge,
            _ => return Err(error.into()),
        },
        result => return result,
    };
    let show = |page: &Url| (job.progress)(Progress::LogIn(page));
    let token = login::log_in(&endpoint, &job.settings.http, challenge, &show).await;
    let token = token.map_err(|error| StartError::remote(Cause::Login(format!("{error:#}"))))?;
    let bearer = HeaderValue::try_from(format!("Bearer {token}"));
    let bearer = bearer.map_err(|error| StartError::remote(Cause::Login(error.to_string())))?;
    endpoint.headers.insert(AUTHORIZATION, bearer);
    observe_at(job, endpoint, Some(&token)).await
}

async fn observe_at(
    job: AuditJob<'_>,
    endpoint: Endpoint,
    token: Option<&str>,
) -> Result<(Observation, Redactor), AuditError> {
    let settings = job.settings;
    let secrets = finish::real_secrets(settings, &[], token.as_slice());
    let config = CallConfig { workspace: "/workspace".to_owned(), ..settings.call_config() };
    let instance = Instance::new(job, Server::Remote(endpoint), config, &secrets);
    instance.journal.gap(GapKind::NotObserved, "what it does: it runs elsewhere, so its behaviour was not observed");
    let observation = passes::run(&instance).await?;
    Ok((Observation { isolation: Isolation::Remote, network: NetworkMode::Live, ..observation }, secrets))
}
