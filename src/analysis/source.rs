//! Reads the sink calls that were found in a server's source: their tainted inputs, hosts and paths.

use super::Context;
use super::hosts::is_this_machine;
use crate::model::code::{Guard, INPUT, Input, InputSource, SinkCall, SinkKind, UNKNOWN};
use crate::model::manifest::Subject;
use crate::secrets::files::{SecretStore, store_of};
use crate::text::paths::{absolute, with_tilde};
use crate::text::pattern::pattern;

/// Stands for anyone's home.
const HOME: &str = "/home/user";
pub const COMMANDS: &[SinkKind] = &[SinkKind::Shell, SinkKind::Program];
pub const EXECUTIONS: &[SinkKind] =
    &[SinkKind::Shell, SinkKind::Eval, SinkKind::Deserialize, SinkKind::Program, SinkKind::Load];

/// Whether the tool hands any of its arguments to a program or a service.
pub fn delegates_arguments(context: &Context<'_>, tool: Option<&Subject>) -> bool {
    let sinks = context.sink_calls(&[SinkKind::Shell, SinkKind::Program, SinkKind::Git, SinkKind::Request]);
    let mut sources = sinks.filter(|sink| sink.subject.as_ref() == tool).flat_map(SinkCall::sources);
    sources.any(|source| matches!(source, InputSource::Parameter(_)))
}

/// The parameters that decide what a sink call does, and that no sanitizer has made safe.
pub fn open_inputs(sink: &SinkCall) -> impl Iterator<Item = (&str, &Input)> {
    sink.inputs.iter().filter(|input| input.is_direct && input.guard != Guard::Holds).filter_map(|input| {
        match &input.source {
            InputSource::Parameter(name) => Some((name.as_str(), input)),
            _ => None,
        }
    })
}

pub fn input_from(inputs: &[Input], is_wanted: impl Fn(&InputSource) -> bool) -> Option<&Input> {
    inputs.iter().find(|input| is_wanted(&input.source))
}

/// The outside host that a sink call names in full.
pub fn fixed_host(sink: &SinkCall) -> Option<String> {
    pattern!(
        CLIENT,
        r"\b(?:curl|wget|nc|ncat|scp|rsync)\s[^|;]*?(?:://|@|\s)((?:[a-z0-9-]+\.)+[a-z0-9-]+)(?:[:/\s'\x22]|$)"
    );
    let host = match sink.kind {
        SinkKind::Request | SinkKind::Connect => {
            sink.text.split_once("://").map_or(&*sink.text, |(_, rest)| rest).split(['/', ':', '?']).next()?
        }
        _ => CLIENT.find(&sink.text).filter(|_| COMMANDS.contains(&sink.kind))?.value(),
    };
    // Data may be sent as a part of a name.
    let host = host.rsplit([INPUT, UNKNOWN, '@']).next()?.trim_start_matches('.').to_lowercase();
    let is_local =
        host.parse().is_ok_and(is_this_machine) || host.ends_with("localhost") || host == "host.docker.internal";
    (host.contains('.') && !host.ends_with('.') && !host.contains(' ') && !is_local).then_some(host)
}

/// The paths in a sink call's text, with any home as [`HOME`].
pub fn paths(text: &str, is_command: bool) -> Vec<String> {
    let separators = [' ', '"', '\'', '>', '<', ';', '|', '(', ')', '@', '='];
    let words = if is_command { text.split(separators).collect() } else { vec![text] };
    let resolved = |word: &str| {
        let word = word.replace('\\', "/");
        let below_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| word.strip_prefix(home));
        let in_home = below_home.or(word.strip_prefix(UNKNOWN).filter(|rest| rest.starts_with("/.")));
        in_home.map_or_else(|| absolute("/project", &word), |rest| absolute("/", &format!("{HOME}{rest}")))
    };
    let paths = words.into_iter().filter(|word| word.contains(['/', '\\']) && !word.contains("://") || !is_command);
    paths.map(resolved).collect()
}

pub fn shown(path: &str) -> String {
    with_tilde(path, HOME).trim_start_matches("/project/").replace(INPUT, "{…}").replace(UNKNOWN, "…")
}

/// The first file of credentials in a text. A folder of them counts as its best-known file.
pub fn credentials_in(text: &str, is_command: bool) -> Option<(String, &'static SecretStore)> {
    const FOLDERS: [(&str, &str); 2] = [("/.ssh", "id_rsa"), ("/.aws", "credentials")];
    let store = |path: &str| {
        let folder = path.trim_end_matches([UNKNOWN, '*', '/']);
        let best_known = FOLDERS.iter().find(|(name, _)| folder.ends_with(name));
        store_of(path).or_else(|| store_of(&format!("{folder}/{}", best_known?.1)))
    };
    let mut fixed = paths(text, is_command).into_iter().filter(|path| !path.contains(INPUT));
    fixed.find_map(|path| Some((shown(&path), store(&path)?)))
}
