//! What shows that a process is an MCP server.

use super::processes::RunningProcess;
use super::resolve_in;
use crate::files::read_start;
use crate::text::paths::{file_name, is_script};
use crate::text::pattern::pattern;
use crate::text::words;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// For these, it is the arguments that say what runs. An editor with `mcp.json` open is no server.
const RUNNERS: &[&str] = &[
    "node", "npm", "npx", "pnpm", "bun", "bunx", "deno", "tsx", "python", "uv", "uvx", "pipx", "uvicorn", "gunicorn",
    "java", "dotnet", "ruby", "php", "docker", "podman",
];
const TRANSPORTS: &[&str] = &["stdio", "sse", "streamable-http"];
const CLIENTS: &[&str] = &["claude", "cursor", "windsurf", "zed", "codex", "gemini", "goose", "opencode"];
/// A runner with one of these subcommands is not running a server.
const NON_SERVER_SUBCOMMANDS: &[&str] =
    &["install", "add", "i", "pip", "pytest", "test", "build", "logs", "pull", "sync"];

fn names_mcp(word: &str) -> bool {
    let is_mcp =
        |part: &String| part.ends_with("mcp") || part == "mcpserver" || part == "mcpo" || part == "supergateway";
    (word.contains("modelcontextprotocol") || words(word).iter().any(is_mcp)) && !word.contains("inspector")
}

/// The file that a runtime was given: a script, or a module as in `uvicorn main:app`.
fn script_of(process: &RunningProcess) -> Option<String> {
    let words = &process.command[1..];
    let module = words.windows(2).find(|pair| pair[0] == "-m" && pair[1] != "uvicorn").map(|pair| pair[1].as_str());
    let application = words.iter().find_map(|word| word.split_once(':')).map(|(module, _)| module);
    let named = words.iter().find(|word| is_script(word)).cloned();
    named.or(module.or(application).map(|module| format!("{}.py", module.replace('.', "/"))))
}

/// The words that may say what a runner runs, each without the folders that are only the user's.
fn operands(process: &RunningProcess) -> impl Iterator<Item = &str> {
    let operands = process.command[1..].iter().filter(|word| !word.starts_with('-') && !word.contains('='));
    operands.map(|word| {
        word.rsplit_once("/node_modules/")
            .map_or(if word.starts_with('/') { file_name(word) } else { word }, |(_, rest)| rest)
    })
}

pub fn of(process: &RunningProcess, parent: Option<&RunningProcess>) -> Vec<String> {
    pattern!(
        SDK,
        r#"(?m)^\s*(from|import) (fast)?mcp(\.server|\s+import (fast)?mcp)|["']@modelcontextprotocol/(sdk/)?server|from ["']fastmcp["']"#
    );
    let program = process.program().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_a_runner =
        RUNNERS.contains(&program) && !operands(process).take(2).any(|word| NON_SERVER_SUBCOMMANDS.contains(&word));
    let script = script_of(process).filter(|_| is_a_runner);
    let is_a_client = |process: &RunningProcess| {
        process.command.iter().take(2).any(|word| CLIENTS.contains(&&*file_name(word).to_lowercase()))
    };
    let is_named = names_mcp(program)
        || is_a_runner && operands(process).take(6).any(|word| names_mcp(word) && !word.ends_with(".json"));
    let code = script.and_then(|path| process.as_owner(|| read_start(&resolve_in(process, &path), MAX_SCRIPT_BYTES)));
    let uses_an_sdk = code.is_some_and(|code| SDK.is_in(&code));
    let has_transport =
        process.command.windows(2).any(|pair| pair[0] == "--transport" && TRANSPORTS.contains(&&*pair[1]));
    let is_a_server = (is_named || uses_an_sdk || has_transport) && !is_a_client(process);
    let signs = [
        (is_named, "its command names MCP"),
        (uses_an_sdk, "its script uses an MCP SDK"),
        (has_transport, "it is given an MCP transport"),
        (parent.is_some_and(is_a_client), "an MCP client started it"),
    ];
    signs.into_iter().filter(|(holds, _)| *holds && is_a_server).map(|(_, sign)| sign.to_owned()).collect()
}

pub fn name_of(process: &RunningProcess) -> String {
    let distinctive =
        operands(process).find(|word| names_mcp(word)).or_else(|| operands(process).find(|word| is_script(word)));
    let name = distinctive.filter(|_| !names_mcp(process.program())).unwrap_or(process.program());
    crate::secrets::values::redact_url(name.trim_start_matches(".bin/"))
}
