//! Observes a server at a URL. Only what it says can be seen.

use reqwest::header::{AUTHORIZATION, HeaderValue};
use url::Url;

use super::server::{Audit, Server};
use super::server::{Cause, StartError};
use super::{AuditError, Order, Progress, finish, passes};
use crate::client::Failure;
use crate::client::http::{Endpoint, login};
use crate::exercise::Planner;
use crate::model::gap::GapKind;
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::secrets::redact::Redactor;

pub async fn observe(order: Order<'_>, url: &Url) -> Result<(Observation, Redactor), AuditError> {
    let failed = |cause| AuditError::Start(Box::new(StartError::remote(cause)));
    let mut endpoint =
        Endpoint::new(url.clone(), &order.settings.http).map_err(|failure| failed(Cause::Failed(failure)))?;
    let challenge = match observe_at(order, endpoint.clone(), None).await {
        Err(AuditError::Start(error)) if order.settings.login => match error.cause {
            Cause::Failed(Failure::Http { status: Some(401 | 403), challenge, .. }) => challenge,
            _ => return Err(error.into()),
        },
        result => return result,
    };
    let show = |page: &Url| (order.progress)(Progress::LogIn(page));
    let token = login::log_in(&endpoint, &order.settings.http, challenge, &show).await;
    let token = token.map_err(|error| failed(Cause::Login(format!("{error:#}"))))?;
    let bearer =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|error| failed(Cause::Login(error.to_string())))?;
    endpoint.headers.insert(AUTHORIZATION, bearer);
    observe_at(order, endpoint, Some(&token)).await
}

async fn observe_at(
    order: Order<'_>,
    endpoint: Endpoint,
    token: Option<&str>,
) -> Result<(Observation, Redactor), AuditError> {
    let settings = order.settings;
    let secrets = finish::real_secrets(settings, &[], token.as_slice());
    let planner = Planner { workspace: "/workspace".to_owned(), ..settings.planner() };
    let audit = Audit::new(order, Server::Remote(endpoint), planner, &secrets);
    audit.journal.gap(GapKind::NotObserved, "what it does: it runs elsewhere, so its behaviour was not observed");
    let observation = passes::run(&audit).await?;
    Ok((Observation { isolation: Isolation::Remote, network: NetworkMode::Live, ..observation }, secrets))
}
