//! Observes a server at a URL. Only what it says can be seen.

use std::sync::Arc;

use url::Url;

use super::server::{Cause, Instance, Server, StartError};
use super::{AuditError, AuditJob, Progress, finish, passes};
use crate::client::http::{Endpoint, Login};
use crate::exercise::CallConfig;
use crate::model::gap::GapKind;
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::secrets::redact::Redactor;

pub async fn observe(job: AuditJob<'_>, url: &Url) -> Result<(Observation, Redactor), AuditError> {
    let mut endpoint =
        Endpoint::new(url.clone(), &job.settings.http).map_err(|failure| StartError::remote(Cause::Failed(failure)))?;
    endpoint.login = job.settings.login.then(|| Arc::new(Login::new(endpoint.clone(), job.settings.http.clone())));
    let show = |page: &Url| (job.progress)(Progress::LogIn(page));
    // The driver answers the challenges that come after the handshake.
    loop {
        let observed = observe_at(job, endpoint.clone()).await;
        let (Err(AuditError::Start(error)), Some(login)) = (&observed, &endpoint.login) else { return observed };
        let Cause::Failed(failure) = &error.cause else { return observed };
        if !login.answer(failure, &show).await.map_err(|error| StartError::remote(Cause::Login(error.to_string())))? {
            return observed;
        }
    }
}

async fn observe_at(job: AuditJob<'_>, endpoint: Endpoint) -> Result<(Observation, Redactor), AuditError> {
    let settings = job.settings;
    let secrets = finish::real_secrets(settings, &[], settings.http.oauth.secret.as_deref().as_slice());
    let config = CallConfig { workspace: "/workspace".to_owned(), ..settings.call_config() };
    let instance = Instance::new(job, Server::Remote(endpoint), config, &secrets);
    instance.journal.gap(GapKind::NotObserved, "what it does: it runs elsewhere, so its behaviour was not observed");
    let observation = passes::run(&instance).await?;
    Ok((Observation { isolation: Isolation::Remote, network: NetworkMode::Live, ..observation }, secrets))
}
