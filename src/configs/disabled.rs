//! The settings by which a client switches a server off, apart from its entry and often in another file.

use std::path::Path;

use super::places::{CLAUDE_CODE, CODEX, COPILOT, GEMINI};
use super::{ConfigFile, Entry};
use crate::files::Node;

/// Each list has the lowest precedence first.
pub const CLAUDE_SETTINGS: &[&str] = &[
    "~/.claude.json",
    "$CLAUDE_CONFIG_DIR/.claude.json",
    "~/.claude/settings.json",
    "$CLAUDE_CONFIG_DIR/settings.json",
    "./.claude/settings.json|settings.local.json",
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    "/Program Files/ClaudeCode/managed-settings.json",
];
const GEMINI_SETTINGS: &[&str] = &[
    "/etc|ProgramData/gemini-cli/system-defaults.json",
    "/Library/Application Support/GeminiCli/system-defaults.json",
    "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "~/.gemini/settings.json",
    "$GEMINI_CLI_HOME/.gemini/settings.json",
    "./.gemini/settings.json",
    "/etc|ProgramData/gemini-cli/settings.json",
    "/Library/Application Support/GeminiCli/settings.json",
    "$GEMINI_CLI_SYSTEM_SETTINGS_PATH",
];
const GEMINI_SERVERS: &[&str] =
    &["~/.gemini/mcp-server-enablement.json", "$GEMINI_CLI_HOME/.gemini/mcp-server-enablement.json"];
const GEMINI_EXTENSIONS: &[&str] = &[
    "~/.gemini/extensions/extension-enablement.json",
    "$GEMINI_CLI_HOME/.gemini/extensions/extension-enablement.json",
];
const CODEX_SETTINGS: &[&str] = &["~/.codex/config.toml", "$CODEX_HOME/config.toml", "./.codex/config.toml"];
const COPILOT_SETTINGS: &[&str] = &[
    "~/.copilot/config.json|settings.json",
    "$COPILOT_HOME/config.json|settings.json",
    "./.github/copilot/settings.json",
];

/// `own` is the config itself. A server that is for every project counts as it does in the working folder.
pub fn mark(entries: &mut [Entry], source: &ConfigFile, own: Option<&Node>) {
    if entries.is_empty() {
        return;
    }
    let here = source.project.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
    let here = here.canonicalize().unwrap_or(here);
    let read = |client: &str, places: &[&str]| match source.client == Some(client) {
        true => source.user.settings(places, Some(&here)),
        false => Vec::new(),
    };
    let clients = [
        (CLAUDE_CODE, CLAUDE_SETTINGS),
        (GEMINI, GEMINI_SETTINGS),
        (CODEX, CODEX_SETTINGS),
        (COPILOT, COPILOT_SETTINGS),
    ];
    let others: Vec<Node> = clients.iter().flat_map(|(client, places)| read(client, places)).collect();
    let layers: Vec<&Node> = own.into_iter().chain(&others).collect();
    let (servers, extensions) = (read(GEMINI, GEMINI_SERVERS), read(GEMINI, GEMINI_EXTENSIONS));
    for entry in entries {
        let (name, project) = (entry.name.as_str(), entry.project.as_deref().unwrap_or(&here));
        let plugin = entry.origin.extension.as_ref().map(|extension| extension.name.as_str());
        let full_name =
            plugin.map_or(name.to_owned(), |id| format!("plugin:{}:{name}", id.split('@').next().unwrap_or(id)));
        let is_in_a_projects_file =
            source.plugin_id.is_none() && entry.origin.path.as_ref().is_some_and(|path| path.ends_with(".mcp.json"));
        let in_claude = |layer: &Node| {
            lists(layer.get("disabledMcpServers"), &full_name)
                || is_in_a_projects_file && lists(layer.get("disabledMcpjsonServers"), name)
        };
        entry.origin.is_disabled |= layers
            .iter()
            .any(|layer| in_claude(layer) || of(project, layer).is_some_and(in_claude))
            || is_off_in_gemini(name, &layers)
            || servers.iter().any(|states| is_false(states.get(&name.to_lowercase()).get("enabled")))
            || plugin.is_some_and(|id| {
                is_plugin_off(id, name, &layers) || extensions.iter().any(|rules| is_ruled_out(rules.get(id), project))
            });
    }
}

/// Claude Code's settings for a project are under its folder, or that of its repository.
fn of<'n>(project: &Path, layer: &'n Node) -> Option<&'n Node> {
    let repository = project.ancestors().find(|folder| folder.join(".git").exists());
    let mut found = [project].into_iter().chain(repository).map(|it| layer.get("projects").get(&it.to_string_lossy()));
    found.find(|settings| !settings.is_null())
}

fn is_off_in_gemini(name: &str, layers: &[&Node]) -> bool {
    let all = |new: &'static str, old: &'static str| {
        layers.iter().flat_map(move |layer| [layer.get("mcp").get(new), layer.get(old)])
    };
    let allowed = all("allowed", "allowMCPServers").rfind(|list| !list.items().is_empty());
    all("excluded", "excludeMCPServers").any(|list| lists(list, name)) || allowed.is_some_and(|list| !lists(list, name))
}

fn is_plugin_off(id: &str, server: &str, layers: &[&Node]) -> bool {
    let mut states = layers
        .iter()
        .flat_map(|layer| [layer.get("enabledPlugins").get(id), layer.get("plugins").get(id).get("enabled")]);
    let is_off_in = |layer: &&Node| {
        is_false(layer.get("plugins").get(id).get("mcp_servers").get(server).get("enabled"))
            || lists(layer.get("extensions").get("disabled"), id)
    };
    states.rfind(|state| !state.is_null()).is_some_and(is_false) || layers.iter().any(is_off_in)
}

/// Gemini's rules are folders, with `!` in front to disable and `*` behind for all below. The last that fits counts.
fn is_ruled_out(rules: &Node, project: &Path) -> bool {
    let fits = |rule: &&str| match rule.trim_start_matches('!') {
        rule if let Some(folder) = rule.strip_suffix('*') => project.starts_with(folder),
        folder => project == Path::new(folder),
    };
    rules.get("overrides").items().iter().filter_map(Node::text).rfind(fits).is_some_and(|rule| rule.starts_with('!'))
}

fn lists(list: &Node, name: &str) -> bool {
    list.items().iter().any(|item| item.text() == Some(name))
}

fn is_false(node: &Node) -> bool {
    node.text() == Some("false")
}
