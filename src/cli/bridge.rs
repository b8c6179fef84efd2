//! The audit of the remote server behind a bridge.

use anyhow::{Context, ensure};

use super::audit_flags::Flags;
use super::{http, output};
use crate::audit::Settings;
use crate::configs::{Remote, expand, names_in};
use crate::files;
use crate::sandbox::Variables;

const MAX_HEADER_FILE_BYTES: u64 = 1 << 20;

/// The settings to try in turn. A flag of ours in `http` outranks the bridge's.
pub fn attempts(
    remote: &Remote,
    url: String,
    headers: Vec<String>,
    flags: &Flags,
    http: &http::Args,
) -> anyhow::Result<Vec<Settings>> {
    let mut settings = flags.settings(&[url], http)?;
    ensure!(settings.remote.is_some(), "the bridge's URL must start with http:// or https://");
    // Whatever they are called, the variables were only for the headers, which are never stored.
    settings.request.variables.clear();
    let pairs = settings.flags_to_repeat.chunks_mut(2).filter(|pair| pair[0] == "-e");
    pairs.for_each(|pair| pair[1] = pair[1].split('=').next().unwrap_or_default().to_owned());
    // Of two headers of one name, a bridge sends the last.
    for header in headers.into_iter().rev() {
        let mut one = http::Args::default();
        one.header.push(header);
        for (name, value) in &one.options().context("the bridge has a header that cannot be sent")?.headers {
            settings.http.headers.entry(name).or_insert(value.clone());
        }
    }
    let transports = http.transport.map_or(remote.transports.clone(), |chosen| vec![Some(chosen)]);
    Ok(transports.into_iter().map(|transport| Settings { transport, ..settings.clone() }).collect())
}

/// The headers of a command that the user typed. As for any server, only `-e` passes on a real secret.
pub fn typed_headers(remote: &Remote, given: &Variables) -> anyhow::Result<Vec<String>> {
    let mut written = Vec::new();
    for file in &remote.header_files {
        let text = files::read_text(file.as_ref(), MAX_HEADER_FILE_BYTES);
        let text = text.with_context(|| format!("cannot read headers from {file}"))?;
        written.extend(
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from),
        );
    }
    written.extend(remote.headers.clone());
    let is_set = |name: &&str| given.contains_key(*name) || std::env::var_os(name).is_some();
    written.extend(remote.token_variable.filter(is_set).map(|name| format!("Authorization: Bearer ${{{name}}}")));
    if remote.helper.is_some() {
        output::warn("`--header-command` is not run; give its headers with `--header`");
    }
    let filled = |header: &String| {
        let is_a_reference = |name: &&str| header.contains(&format!("${{{name}}}"));
        if let Some(name) = names_in(header).filter(is_a_reference).find(|name| !given.contains_key(*name)) {
            output::warn(&format!("a header that needs {name} is not sent; pass that with `-e {name}`"));
            return None;
        }
        Some(expand(header, |name, _| given.get(name).filter(|_| is_a_reference(&name)).cloned()))
    };
    Ok(written.iter().filter_map(filled).collect())
}
