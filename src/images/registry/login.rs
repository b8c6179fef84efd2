//! Answers a registry's challenge: with the user's login itself, or with a token that its token service gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::DockerCredential;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use super::connection::Connection;
use crate::images::ImageError;
use crate::text::pattern::pattern;

/// The `Authorization` to send from now on.
pub async fn answer(registry: &Connection<'_>, headers: &HeaderMap) -> Result<Option<HeaderValue>, ImageError> {
    pattern!(PARAMETER, r#"(\w+)[ ]*=[ ]*("[^"]*"|[^\s,]*)"#);
    let challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|challenge| challenge.to_str().ok());
    let bearer = challenges.into_iter().find(|challenge| challenge.to_lowercase().starts_with("bearer"));
    let parameter = |name: &str| {
        let found = PARAMETER.find_all(bearer?).find(|found| found.value().eq_ignore_ascii_case(name))?;
        Some(found.group(2)?.trim_matches('"').to_owned())
    };
    let Some(realm) = parameter("realm").and_then(|realm| Url::parse(&realm).ok()) else {
        let Some(DockerCredential::UsernamePassword(user, password)) = registry.credentials.get().await else {
            return Ok(None);
        };
        return Ok(header(&format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))));
    };
    registry.check_secure(&realm, "sends logins to")?;
    let scope = ("scope", format!("repository:{}:pull", registry.reference.repository()));
    let fields: Vec<_> = parameter("service").map(|service| ("service", service)).into_iter().chain([scope]).collect();
    let ask = async |login| {
        request(registry, realm.clone(), &fields, login).send().await.map_err(|cause| registry.unreachable(cause))
    };
    let login = registry.credentials.get().await;
    let mut response = ask(login).await?;
    if login.is_some() && [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status()) {
        // A login that has expired is no reason to miss a public image.
        registry.credentials.note("your saved login was refused".to_owned());
        response = ask(None).await?;
    }
    if !response.status().is_success() {
        return Err(registry.refusal(response).await);
    }
    let reply: Value = serde_json::from_slice(&registry.read(response).await?).unwrap_or_default();
    let token =
        ["token", "access_token"].iter().filter_map(|name| reply[name].as_str()).find(|token| !token.is_empty());
    Ok(token.and_then(|token| header(&format!("Bearer {token}"))))
}

fn request(
    registry: &Connection<'_>,
    mut realm: Url,
    fields: &[(&str, String)],
    login: Option<&DockerCredential>,
) -> RequestBuilder {
    if let Some(DockerCredential::IdentityToken(token)) = login {
        let grant = [("grant_type", "refresh_token"), ("client_id", "mcp-behave"), ("refresh_token", token)];
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(grant).finish();
        return registry.http.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
    }
    realm.query_pairs_mut().extend_pairs(fields);
    match login {
        Some(DockerCredential::UsernamePassword(user, password)) => {
            registry.http.get(realm).basic_auth(user, Some(password))
        }
        _ => registry.http.get(realm),
    }
}

fn header(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}
