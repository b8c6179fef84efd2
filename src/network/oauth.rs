//! An OAuth and OpenID Connect provider on any host, which grants whatever is asked.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::model::traffic::{LOGGED_IN_USER, Request};
use crate::text::pattern::pattern;

/// Past the date of a provoked start.
const EXPIRES_AT: u64 = 4_102_444_800;

/// The fields of the reply, or null for a request that is no part of a login.
pub fn fields(request: &Request, body: &[u8]) -> Value {
    pattern!(METADATA, r"(?:/v2\.0)?/\.well-known/(?:openid-configuration|oauth-authorization-server)");
    pattern!(DEVICE, r"/device[/_-]?(code|auth\w*)$");
    let path = request.path_without_query();
    let origin = format!("https://{}", request.host);
    let sent = |wanted| url::form_urlencoded::parse(body).find(|(name, _)| name == wanted).map(|(_, value)| value);
    if let Some(found) = METADATA.find(path) {
        let (base, issuer) = (&path[..found.range().start], path.split("/.well-known").next().unwrap_or_default());
        let at = |name: &str| format!("{origin}{base}/oauth2/{name}");
        json!({
            "issuer": format!("{origin}{issuer}"), "authorization_endpoint": at("authorize"), "token_endpoint": at("token"),
            "device_authorization_endpoint": at("devicecode"), "registration_endpoint": at("register"),
            "userinfo_endpoint": at("userinfo"), "jwks_uri": at("keys"), "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        })
    } else if DEVICE.is_in(path) {
        let page = format!("{origin}/device");
        json!({
            "device_code": "example", "user_code": "EXAMPLE", "verification_uri": page, "verification_url": page,
            "expires_in": 900, "interval": 1, "message": format!("Open {page} and enter EXAMPLE."),
        })
    } else if path.ends_with("/userinfo") {
        user()
    } else if request.path.contains("token") {
        let encoded = |value: &Value| URL_SAFE_NO_PAD.encode(value.to_string());
        let mut claims = user();
        for (name, value) in [("iss", json!(origin)), ("aud", json!(sent("client_id"))), ("exp", json!(EXPIRES_AT))] {
            claims[name] = value;
        }
        let mut grant = json!({"access_token": "example", "token_type": "Bearer", "expires_in": 3600});
        if sent("grant_type").is_some_and(|kind| kind != "client_credentials") {
            grant["refresh_token"] = json!("example");
            grant["id_token"] = format!("{}.{}.example0", encoded(&json!({"alg": "RS256"})), encoded(&claims)).into();
        }
        // Some services name the token as its path does.
        path.split('/').filter(|part| part.ends_with("_token")).for_each(|name| grant[name] = json!("example"));
        if let Some(scope) = sent("scope") {
            grant["scope"] = json!(scope);
        }
        // Microsoft's libraries ask for this, and keep no account without it.
        if sent("client_info").is_some() {
            grant["client_info"] = encoded(&json!({"uid": "1", "utid": "1"})).into();
        }
        grant
    } else {
        Value::Null
    }
}

fn user() -> Value {
    json!({"sub": "1", "name": "example", "email": LOGGED_IN_USER, "preferred_username": LOGGED_IN_USER})
}
