//! Where a question goes. One id and base URL can mean a provider's own API or a gateway's, so each meaning is a route.

use url::Url;

const AZURE_VERSION: &str = "2024-10-21";
const CHAT: [&str; 2] = ["chat", "completions"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    OpenAi,
    Azure,
    Anthropic,
    Bedrock,
}

#[derive(PartialEq)]
pub struct Route {
    pub api: Api,
    pub url: Url,
    pub model: String,
}

/// The likeliest first. All are on the origin of `base`, which must be an HTTP URL.
pub fn routes(id: &str, base: &Url, chosen: Option<Api>, azure_version: Option<&str>) -> Vec<Route> {
    let (named, name) = match id.split_once('/') {
        Some(("azure", name)) => (Api::Azure, name),
        Some(("anthropic", name)) => (Api::Anthropic, name),
        Some(("bedrock", name)) => (Api::Bedrock, name),
        Some(("openai" | "ollama", name)) => (Api::OpenAi, name),
        _ => (if id.starts_with("claude") { Api::Anthropic } else { Api::OpenAi }, id),
    };
    let path = segments(base);
    // A gateway's base URL ends in its version, as OpenAI's does, and it wants the id whole. The others' have none.
    let is_versioned = path.last().is_some_and(|last| is_version(last)) || path.ends_with(&CHAT);
    let is_anthropics = base.host_str() == Some("api.anthropic.com") || path.contains(&"anthropic");
    let (own, gateway) = ((named, name), (Api::OpenAi, id));
    let meanings = match (chosen, named) {
        (Some(api), _) if api == named && api != Api::OpenAi => vec![own],
        (Some(api), _) => vec![(api, id)],
        (None, Api::Azure | Api::Bedrock) if path.ends_with(&["openai", "v1"]) => vec![(Api::OpenAi, name)],
        (None, Api::Anthropic) if is_anthropics => vec![own],
        (None, _) if is_versioned && named != Api::OpenAi && name != id => vec![gateway, own],
        (None, _) => vec![own, gateway],
    };
    let mut routes = Vec::new();
    for (api, model) in meanings {
        for url in urls(api, model, base, azure_version) {
            let route = Route { api, url, model: model.to_owned() };
            if !routes.contains(&route) {
                routes.push(route);
            }
        }
    }
    routes
}

fn urls(api: Api, model: &str, base: &Url, azure_version: Option<&str>) -> Vec<Url> {
    let path = segments(base);
    let without = |suffix: &[&'static str]| path.strip_suffix(suffix).unwrap_or(&path).join("/");
    let at = |start: &str, rest: &str| {
        let mut url = base.clone();
        url.set_path(format!("{start}/{rest}").trim_start_matches('/'));
        url
    };
    let in_path = model.replace('/', "%2F").replace(':', "%3A");
    match api {
        Api::OpenAi => {
            let start = without(&CHAT);
            let (plain, versioned) = (at(&start, "chat/completions"), at(&start, "v1/chat/completions"));
            match path.as_slice() {
                [] => vec![versioned],
                _ if path.ends_with(&CHAT) || path.iter().any(|segment| is_version(segment)) => vec![plain],
                // OpenAI's clients add no version to a path, but gateways often name theirs without it.
                _ => vec![plain, versioned],
            }
        }
        Api::Anthropic if path.ends_with(&["messages"]) => vec![at(&without(&["messages"]), "messages")],
        Api::Anthropic => vec![at(&without(&["v1"]), "v1/messages")],
        Api::Bedrock => vec![at(&path.join("/"), &format!("model/{in_path}/converse"))],
        Api::Azure => {
            let mut url = at(&without(&["openai"]), &format!("openai/deployments/{in_path}/chat/completions"));
            if !url.query_pairs().any(|(name, _)| name == "api-version") {
                url.query_pairs_mut().append_pair("api-version", azure_version.unwrap_or(AZURE_VERSION));
            }
            vec![url]
        }
    }
}

fn segments(url: &Url) -> Vec<&str> {
    url.path().split('/').filter(|segment| !segment.is_empty()).collect()
}

/// Such as `v1` or `v1beta`.
fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|sign: char| sign.is_ascii_digit()))
}
