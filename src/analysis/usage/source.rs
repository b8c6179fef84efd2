//! The hosts, programs, paths and secrets that the source spells out, for a policy to judge in a scan.

use crate::analysis::Context;
use crate::analysis::paths::autostart_kind;
use crate::analysis::source::{COMMANDS, credentials_in, fixed_host, paths, shown};
use crate::model::behavior::{Kind, Use};
use crate::model::code::{INPUT, SinkCall, SinkKind, UNKNOWN};
use crate::model::observation::TargetKind;
use crate::secrets::values::is_secret_name;
use crate::text::paths::file_name;

/// An audit asks no allowance for these either.
const ROUTINE: &[&str] = &["/tmp/", "/var/tmp/", "/dev/", "/proc/", "/sys/"];
const SYSTEM: &[&str] = &["/etc/", "/usr/"];

/// Empty in an audit, where the policy judges the observed uses instead.
pub fn uses<'a>(context: &Context<'a>) -> Vec<(&'a SinkCall, Use)> {
    use SinkKind::{Connect, Delete, Program, Read, Request, Shell, Write};
    let sink_calls = context.sink_calls(&[Request, Connect, Shell, Program, Read, Write, Delete]);
    let sink_calls = sink_calls.filter(|_| context.observation.target.kind == TargetKind::Source);
    sink_calls.flat_map(|sink| uses_of(context, sink).into_iter().map(move |used| (sink, used))).collect()
}

fn uses_of(context: &Context<'_>, sink: &SinkCall) -> Vec<Use> {
    let named = |kind, name: String| Use::named(sink.subject.as_ref().unwrap_or(&context.server).clone(), kind, name);
    let is_constant = |text: &&str| !text.is_empty() && !text.contains([INPUT, UNKNOWN]);
    let mut uses = Vec::new();
    if let Some(host) = fixed_host(sink) {
        let port = sink.text.split_once(&format!("{host}:")).and_then(|(_, rest)| rest.split('/').next());
        let port = port.unwrap_or(if sink.text.starts_with("http:") { "80" } else { "443" });
        uses.push(Use { aliases: vec![format!("{host}:{port}")], ..named(Kind::Hosts, host) });
        uses.extend(
            sink.variables().filter(|name| is_secret_name(name)).map(|name| named(Kind::Secrets, format!("${name}"))),
        );
    }
    if COMMANDS.contains(&sink.kind) {
        let program = sink.text.split_whitespace().next().filter(is_constant);
        let used =
            |path: &str| Use { aliases: vec![path.to_owned()], ..named(Kind::Programs, file_name(path).to_owned()) };
        uses.extend(program.map(used));
    } else if matches!(sink.kind, SinkKind::Read | SinkKind::Write | SinkKind::Delete)
        && !sink.text.starts_with([INPUT, UNKNOWN])
    {
        let (path, is_secret) = (paths(&sink.text, false).concat(), credentials_in(&sink.text, false).is_some());
        let kind = match sink.kind {
            SinkKind::Read if is_secret => Kind::Secrets,
            SinkKind::Read => Kind::Read,
            _ => Kind::Write,
        };
        let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        if !(is_in(ROUTINE) || kind == Kind::Read && is_in(SYSTEM)) {
            let name = shown(&path);
            let general = if name.starts_with(['/', '~']) { name.clone() } else { format!("./{name}") };
            let is_guarded = is_secret || kind == Kind::Write && autostart_kind(&path).is_some();
            uses.push(Use {
                general: general.replace("{…}", "*").replace('…', "*"), is_guarded, ..named(kind, name)
            });
        }
    }
    uses
}
