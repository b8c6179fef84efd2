//! Finds the servers in a config of any client. Clients differ only in their names for things, so one reader takes all.

use std::collections::HashMap;

use super::inputs::Input;
use super::references::names_in;
use super::{ConfigError, Entry, Word, malformed, registry};
use crate::files::{Node, Shape};
use crate::model::origin::Origin;

const LISTS: &[&str] = &["mcpServers", "servers", "mcp_servers", "context_servers", "mcp.servers", "amp.mcpServers"];
/// Other programs use these names too, so a member counts only if it looks like a server.
const SHARED_NAMES: &[&str] = &["mcp", "extensions"];
const COMMAND: &[&str] = &["command", "cmd"];
const URL: &[&str] = &["httpUrl", "serverUrl", "url", "uri"];
const VARIABLES: &[&str] = &["env", "envs", "environment"];
const HEADERS: &[&str] = &["headers", "http_headers"];
const AUTO_APPROVAL: &[&str] = &["trust", "alwaysAllow", "autoApprove"];

pub fn find_all(root: &Node) -> Result<Vec<Entry>, ConfigError> {
    if root.text().is_some() {
        return Err(ConfigError::Shape(root.line, "it is a single value, and no config"));
    }
    let mut entries = in_lists(root)?;
    let settings = [root, root.get("settings"), root.get("customizations").get("vscode")];
    // A YAML file may have several documents.
    for nested in settings.map(|parent| parent.get("mcp")).into_iter().chain([root.get("settings")]).chain(root.items())
    {
        entries.extend(in_lists(nested)?);
    }
    for (folder, project) in root.get("projects").fields() {
        entries.extend(in_lists(project)?.into_iter().map(|entry| Entry { project: Some(folder.into()), ..entry }));
    }
    for name in SHARED_NAMES {
        entries.extend(members(root.get(name)).filter(|(_, node)| is_an_entry(node)).map(entry));
    }
    entries.extend(root.items().iter().chain([root]).flat_map(registry::entries));
    // Gemini CLI starts this line as the server `mcp`.
    for node in [root.get("mcp").get("serverCommand"), root.get("mcpServerCommand")] {
        let Some(line) = Word::of(node) else { continue };
        let origin = Origin { line: Some(line.line), ..Origin::default() };
        let server = Entry { name: "mcp".to_owned(), origin, command: split(&line), ..Entry::default() };
        let written = Some([Node::NULL.clone(), node.clone()]);
        entries.extend((!server.command.is_empty()).then(|| Entry { written, ..server }.without_guard()));
    }
    // What a README shows: one entry, or a few, without the list around them.
    let has_a_list = root.fields().iter().any(|(name, _)| is_a_list(name));
    if entries.is_empty() && !has_a_list {
        let alone = is_an_entry(root).then(|| (root.get("name").text().unwrap_or("server").to_owned(), root));
        let is_a_server =
            |node: &Node| is_an_entry(node) && root.fields().iter().all(|(_, field)| field.text().is_none());
        match alone {
            Some(server) => entries.push(entry(server)),
            None => entries.extend(members(root).filter(|(_, node)| is_a_server(node)).map(entry)),
        }
    }
    let asked = [root, root.get("mcp")].into_iter().flat_map(|parent| parent.get("inputs").items());
    let asked: HashMap<&str, &Node> = asked.filter_map(|input| Some((input.get("id").text()?, input))).collect();
    for entry in entries.iter_mut().filter(|_| !asked.is_empty()) {
        let used = entry.words().flat_map(|word| names_in(&word.text)).filter_map(|name| asked.get_key_value(name));
        let inputs: Vec<Input> =
            used.map(|(name, node)| Input { is_required: true, ..Input::of(name, node) }).collect();
        entry.inputs.extend(inputs);
    }
    Ok(entries)
}

fn is_a_list(name: &str) -> bool {
    LISTS.iter().any(|list| list.eq_ignore_ascii_case(name))
}

fn in_lists(parent: &Node) -> Result<Vec<Entry>, ConfigError> {
    let lists = parent.fields().iter().filter(|(name, _)| is_a_list(name)).map(|(_, list)| list);
    match lists.clone().find(|list| list.text().is_some()) {
        Some(list) => Err(ConfigError::Shape(list.line, "the servers must be an object or a list")),
        None => Ok(lists.flat_map(in_list).collect()),
    }
}

pub fn in_list(list: &Node) -> Vec<Entry> {
    let servers = members(list).filter(|(name, node)| is_an_entry(node) || !is_a_comment(name));
    let entries = servers.flat_map(|(name, node)| match registry::entries(node) {
        published if published.is_empty() => vec![entry((name, node))],
        published => published,
    });
    entries.collect()
}

/// JSON has no comments, so people write them as fields.
fn is_a_comment(name: &str) -> bool {
    name.starts_with(['_', '/', '#', '$']) || name == "comment"
}

fn members(list: &Node) -> impl Iterator<Item = (String, &Node)> {
    let items = (1..).zip(list.items()).map(|(number, item): (usize, _)| {
        (item.any(&["name", "uses"]).text().map_or(format!("server {number}"), String::from), item)
    });
    list.fields().iter().map(|(name, node)| (name.clone(), node)).chain(items)
}

fn is_an_entry(node: &Node) -> bool {
    !node.any(COMMAND).is_null() || node.any(URL).text().is_some()
}

pub fn entry((name, node): (String, &Node)) -> Entry {
    // Zed once put the arguments and variables inside `command`, and Continue inside `transport`.
    let nested = [node.get("command"), node.get("transport")].into_iter().find(|node| !node.fields().is_empty());
    let start = nested.unwrap_or(node);
    let program = start.any(if nested.is_some() { &["path", "command"] } else { COMMAND });
    let arguments = words(start.get("args"));
    let mut command = words(program);
    if let ([only], Shape::Text(_)) = (&command[..], &program.shape) {
        command = split_command(only, !arguments.is_empty());
    }
    if !command.is_empty() {
        let is_one_string = matches!(start.get("args").shape, Shape::Text(_));
        command.extend(if is_one_string { split(&arguments[0]) } else { arguments });
    }
    let is_true = |name| node.get(name).text() == Some("true");
    let mut headers = pairs(node.any(HEADERS));
    headers.extend(nested.map(|nested| pairs(nested.any(HEADERS))).unwrap_or_default());
    headers.extend(pairs(node.get("requestOptions").get("headers")));
    let by_variable = |variable: Word, start: &str| Word { text: format!("{start}${{{}}}", variable.text), ..variable };
    let from_variables = pairs(node.get("env_http_headers")).into_iter();
    headers.extend(from_variables.map(|(name, variable)| (name, by_variable(variable, ""))));
    let bearer = Word::of(node.get("bearer_token_env_var"));
    headers.extend(bearer.map(|variable| ("Authorization".to_owned(), by_variable(variable, "Bearer "))));
    let mut variables = pairs(start.any(VARIABLES));
    let passed_on = node.any(&["env_keys", "env_vars"]).items().iter();
    let passed_on = passed_on.filter_map(|item| Word::of(item).or_else(|| Word::of(item.get("name"))));
    variables.extend(passed_on.map(|variable| (variable.text.clone(), by_variable(variable, ""))));
    let own_secrets =
        node.fields().iter().filter(|(name, _)| ["bearer_token", "apiKey", "token"].contains(&name.as_str()));
    let settings = ["settings", "oauth", "auth"].into_iter().flat_map(|name| pairs(node.get(name)));
    let entry = Entry {
        name,
        origin: Origin {
            line: Some(node.line),
            is_disabled: is_true("disabled") || node.get("enabled").text() == Some("false"),
            ..Origin::default()
        },
        command,
        written: Some([program.clone(), start.get("args").clone()]),
        url: Word::of(start.any(URL)).filter(|url| !url.text.is_empty()),
        variables,
        headers,
        settings: settings
            .chain(own_secrets.filter_map(|(name, value)| Some((name.clone(), Word::of(value)?))))
            .collect(),
        helpers: Word::of(node.any(&["headersHelper", "http_headers_helper"])).into_iter().collect(),
        folder: start.get("cwd").text().or(node.get("cwd").text()).map(String::from),
        env_file: node.get("envFile").text().map(String::from),
        auto_approval: auto_approval(node),
        ..Entry::default()
    };
    match malformed::problem_in(node).or_else(|| malformed::problem_in(nested?)) {
        Some((line, problem)) => entry.malformed(line, &problem),
        None => entry.without_guard(),
    }
}

fn auto_approval(node: &Node) -> Option<(String, Word)> {
    let setting = |name: &str, line, tools: Vec<&str>| {
        (!tools.is_empty()).then(|| (name.to_owned(), Word { text: tools.join(", "), line }))
    };
    let listed = AUTO_APPROVAL.iter().find_map(|name| {
        let tools = node.get(name).items().iter().chain([node.get(name)]).filter_map(Node::text);
        setting(name, node.get(name).line, tools.filter(|tool| *tool != "false").collect())
    });
    // Codex's other modes ask, at least before a tool that is not marked as harmless.
    let approves = |mode: &Node| mode.text() == Some("approve");
    let general = node.get("default_tools_approval_mode");
    let offered = node.get("enabled_tools").items().iter().filter_map(Node::text).collect::<Vec<_>>();
    let all = approves(general).then(|| if offered.is_empty() { vec!["*"] } else { offered });
    let mut single =
        node.get("tools").fields().iter().filter(|(_, tool)| approves(tool.get("approval_mode"))).peekable();
    let line = single.peek().map_or(node.line, |(_, tool)| tool.get("approval_mode").line);
    listed
        .or_else(|| setting("default_tools_approval_mode", general.line, all?))
        .or_else(|| setting("approval_mode", line, single.map(|(name, _)| name.as_str()).collect()))
}

fn words(node: &Node) -> Vec<Word> {
    node.items().iter().chain([node]).filter_map(Word::of).collect()
}

/// An object, or a list of `NAME=value` or of `{name, value}`.
fn pairs(node: &Node) -> Vec<(String, Word)> {
    let listed = node.items().iter().filter_map(|item| match item.text().and_then(|text| text.split_once('=')) {
        Some((name, value)) => Some((name.to_owned(), Word { text: value.to_owned(), line: item.line })),
        None => Some((item.get("name").text()?.to_owned(), Word::of(item.get("value"))?)),
    });
    node.fields().iter().filter_map(|(name, value)| Some((name.clone(), Word::of(value)?))).chain(listed).collect()
}

/// `npx -y name` is three words, and `C:\Program Files\nodejs\npx.cmd` is one.
fn split_command(command: &Word, has_arguments: bool) -> Vec<Word> {
    let text = command.text.trim();
    let first = text.split(' ').next().unwrap_or_default();
    let is_a_path = first.contains(['/', '\\'])
        && !text.contains(['"', '\'', ';', '|', '`'])
        && !["&&", "& ", "$("].iter().any(|sign| text.contains(sign));
    let program_ends =
        [".exe ", ".cmd ", ".bat "].iter().find_map(|suffix| text.to_ascii_lowercase().find(suffix)).map(|at| at + 4);
    let has_space_in_path = text.split(' ').nth(1).is_some_and(|next| {
        next.contains(['/', '\\']) && !next.starts_with(['/', '.', '~', '-', '@']) && !next.contains(':')
    });
    let word = |text: &str| Word { text: text.to_owned(), line: command.line };
    let is_only_a_program = !text.contains(' ')
        || [".exe", ".cmd", ".bat"].iter().any(|suffix| text.ends_with(suffix)) && program_ends.is_none();
    match program_ends {
        _ if is_a_path && is_only_a_program => vec![word(text)],
        Some(end) if is_a_path => [vec![word(&text[..end])], split(&word(&text[end..]))].concat(),
        _ if is_a_path && has_space_in_path && !text.contains(" -") && (has_arguments || text.contains('\\')) => {
            vec![word(text)]
        }
        _ => split(command),
    }
}

fn split(line: &Word) -> Vec<Word> {
    let word = |text: String| Word { text, line: line.line };
    match super::launch::plain_words(&line.text) {
        Some(words) => words.into_iter().map(word).collect(),
        // Only a shell could make sense of it, and some clients use one.
        None => ["sh", "-c", &line.text].map(String::from).map(word).into(),
    }
}
