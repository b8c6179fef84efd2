//! Typosquatting: names that imitate a popular MCP package.

use strsim::damerau_levenshtein as distance;

use super::injection::hidden::ascii_twin;
use crate::model::observation::Registry;
use crate::text::words;

const NPM: &str = "@modelcontextprotocol/server-filesystem @modelcontextprotocol/server-memory @modelcontextprotocol/server-github \
    @modelcontextprotocol/server-everything @modelcontextprotocol/server-sequential-thinking @modelcontextprotocol/server-slack \
    @modelcontextprotocol/server-postgres @modelcontextprotocol/server-puppeteer @modelcontextprotocol/server-brave-search \
    @modelcontextprotocol/server-google-maps @modelcontextprotocol/server-gdrive @modelcontextprotocol/server-gitlab \
    @modelcontextprotocol/inspector @playwright/mcp @upstash/context7-mcp @notionhq/notion-mcp-server @sentry/mcp-server \
    @stripe/mcp @supabase/mcp-server-supabase @wonderwhy-er/desktop-commander @circleci/mcp-server-circleci @smithery/cli \
    @cloudflare/mcp-server-cloudflare @browserbasehq/mcp-server-browserbase @brave/brave-search-mcp-server @hubspot/mcp-server \
    @shopify/dev-mcp @heroku/mcp-server @netlify/mcp @neondatabase/mcp-server-neon @azure-devops/mcp @azure/mcp \
    @executeautomation/playwright-mcp-server @apify/actors-mcp-server @browsermcp/mcp @postman/postman-mcp-server \
    mcp-remote supergateway firecrawl-mcp tavily-mcp exa-mcp-server chrome-devtools-mcp figma-developer-mcp \
    mongodb-mcp-server mcp-server-kubernetes task-master-ai xcodebuildmcp airtable-mcp-server next-devtools-mcp";
const PYPI: &str = "mcp-server-fetch mcp-server-git mcp-server-time mcp-server-sqlite mcp-server-sentry mcp-server-qdrant \
    mcp-atlassian mcp-proxy mcp-obsidian mcp-clickhouse fastmcp blender-mcp elevenlabs-mcp arxiv-mcp-server postgres-mcp \
    markitdown-mcp basic-memory duckduckgo-mcp-server excel-mcp-server awslabs.aws-documentation-mcp-server \
    awslabs.aws-api-mcp-server awslabs.core-mcp-server";
/// Each of these names is an honest package in both registries.
const IN_BOTH: &str =
    "fastmcp mcp-proxy mcp-obsidian mcp-atlassian duckduckgo-mcp-server excel-mcp-server postgres-mcp";
/// In a word as short as this, one letter often makes another honest word.
const MAX_SHORT_WORD_BYTES: usize = 4;

pub struct Original {
    pub name: &'static str,
    pub registry: Registry,
    /// Whether the likeness can hardly be chance.
    pub is_plain: bool,
}

pub fn typosquat_target(name: &str, registry: Registry) -> Option<Original> {
    let normal = |name: &str| {
        if registry == Registry::Pypi { name.to_lowercase().replace(['_', '.'], "-") } else { name.to_owned() }
    };
    let (own, other, other_registry) =
        if registry == Registry::Npm { (NPM, PYPI, Registry::Pypi) } else { (PYPI, NPM, Registry::Npm) };
    let name = normal(name);
    // Only its owner can publish in a scope.
    let is_genuine =
        |popular: &str| normal(popular) == name || scope(popular).is_some() && scope(popular) == scope(&name);
    if own.split_whitespace().any(is_genuine) {
        return None;
    }
    let plain = ascii_twin(&name).unwrap_or(name).to_lowercase();
    let near = own.split_whitespace().filter_map(|popular| Some((popular, likeness(&plain, &normal(popular))?)));
    let nearest = near.min_by_key(|(popular, _)| distance(&plain, popular));
    let near = nearest.map(|(name, is_plain)| Original { name, registry, is_plain });
    let namesake = other
        .split_whitespace()
        .find(|popular| *popular == plain && !IN_BOTH.split_whitespace().any(|name| name == *popular));
    near.or(namesake.map(|name| Original { name, registry: other_registry, is_plain: false }))
}

fn scope(name: &str) -> Option<&str> {
    name.strip_prefix('@')?.split_once('/').map(|(scope, _)| scope)
}

/// `Some` for a near miss, with whether it can hardly be chance.
fn likeness(name: &str, popular: &str) -> Option<bool> {
    if name.len().abs_diff(popular.len()) > 2 && scope(name).is_none() {
        return None;
    }
    let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
    if letters(name) == letters(popular) {
        // A project often keeps the bare name beside its scoped one.
        return Some(scope(name).is_some() == scope(popular).is_some() || popular.len() > 24);
    }
    if let (Some(ours), Some(theirs)) = (scope(name), scope(popular)) {
        let is_near = theirs.len() > 5
            && ours.len().abs_diff(theirs.len()) < 3
            && distance(ours, theirs) <= 1 + theirs.len() / 16;
        return is_near.then_some(name[ours.len() + 1..] == popular[theirs.len() + 1..] || theirs.len() > 9);
    }
    let changed = words(popular).into_iter().zip(words(name)).find(|(theirs, ours)| theirs != ours);
    let is_reordered =
        |(theirs, ours): &(String, String)| ours.chars().all(|c| theirs.contains(c)) && ours.len() >= theirs.len();
    (distance(name, popular) == 1).then(|| {
        changed.is_none_or(|pair| pair.0.len() > MAX_SHORT_WORD_BYTES || pair.0 == "mcp" || is_reordered(&pair))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_is_told_from_another_name() {
        for (registry, name, expected) in [
            (Registry::Npm, "@modelcontextprotocoI/server-filesystem", Some(true)),
            (Registry::Npm, "@model-context-protocol/server-memory", Some(true)),
            (Registry::Npm, "modelcontextprotocol-server-github", Some(true)),
            (Registry::Npm, "mcp-remoet", Some(true)),
            (Registry::Npm, "f\u{456}recrawl-mcp", Some(true)),
            (Registry::Npm, "mcp-server-fetch", Some(false)),
            (Registry::Pypi, "mcp-server-fetsh", Some(true)),
            (Registry::Pypi, "mcp-server-gti", Some(true)),
            (Registry::Pypi, "mcp-server-gif", Some(false)),
            (Registry::Pypi, "MCP_Server_Git", None),
            (Registry::Pypi, "mcp-server-gitea", None),
            (Registry::Npm, "@modelcontextprotocol/server-redis", None),
            (Registry::Npm, "@acme/server-filesystem", None),
        ] {
            assert_eq!(typosquat_target(name, registry).map(|original| original.is_plain), expected, "{name}");
        }
    }
}
