//! The hosts, programs, paths and secrets that the source spells out, for a policy to judge in a scan.

use super::Context;
use super::code::{COMMANDS, credentials_in, fixed_host, paths, shown};
use super::path_class::autostart_kind;
use crate::model::behavior::{Kind, Use};
use crate::model::code::{INPUT, SinkCall, SinkKind, UNKNOWN};
use crate::model::observation::TargetKind;
use crate::secrets::values::is_secret_name;
use crate::text::paths::file_name;

const ACTS: &[SinkKind] = &[
    SinkKind::Request,
    SinkKind::Connect,
    SinkKind::Shell,
    SinkKind::Program,
    SinkKind::Read,
    SinkKind::Write,
    SinkKind::Delete,
];
/// An audit asks no allowance for these either.
const ROUTINE: &[&str] = &["/tmp/", "/var/tmp/", "/dev/", "/proc/", "/sys/"];
const SYSTEM: &[&str] = &["/etc/", "/usr/"];

impl<'a> Context<'a> {
    /// Empty in an audit, which holds what it saw to the policy.
    pub fn uses_in_source(&self) -> Vec<(&'a SinkCall, Use)> {
        let sink_calls = self.sink_calls(ACTS).filter(|_| self.observation.target.kind == TargetKind::Source);
        sink_calls.flat_map(|sink| self.uses_of(sink).into_iter().map(move |used| (sink, used))).collect()
    }

    fn uses_of(&self, sink: &SinkCall) -> Vec<Use> {
        let named = |kind, name: String| Use::named(sink.subject.as_ref().unwrap_or(&self.server).clone(), kind, name);
        let is_spelt_out = |text: &&str| !text.is_empty() && !text.contains([INPUT, UNKNOWN]);
        let mut uses = Vec::new();
        if let Some(host) = fixed_host(sink) {
            let port = sink.text.split_once(&format!("{host}:")).and_then(|(_, rest)| rest.split('/').next());
            let port = port.unwrap_or(if sink.text.starts_with("http:") { "80" } else { "443" });
            uses.push(Use { aliases: vec![format!("{host}:{port}")], ..named(Kind::Hosts, host) });
            uses.extend(
                sink.variables().filter(|it| is_secret_name(it)).map(|it| named(Kind::Secrets, format!("${it}"))),
            );
        }
        if COMMANDS.contains(&sink.kind) {
            let program = sink.text.split_whitespace().next().filter(is_spelt_out);
            uses.extend(
                program
                    .map(|it| Use { aliases: vec![it.to_owned()], ..named(Kind::Programs, file_name(it).to_owned()) }),
            );
        } else if matches!(sink.kind, SinkKind::Read | SinkKind::Write | SinkKind::Delete)
            && !sink.text.starts_with([INPUT, UNKNOWN])
        {
            let (path, is_secret) = (paths(&sink.text, false).concat(), credentials_in(&sink.text, false).is_some());
            let kind = if sink.kind != SinkKind::Read {
                Kind::Write
            } else if is_secret {
                Kind::Secrets
            } else {
                Kind::Read
            };
            let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
            if !(is_in(ROUTINE) || kind == Kind::Read && is_in(SYSTEM)) {
                let name = shown(&path);
                let general = if name.starts_with(['/', '~']) { name.clone() } else { format!("./{name}") };
                let is_guarded = is_secret || kind == Kind::Write && autostart_kind(&path).is_some();
                uses.push(Use {
                    general: general.replace("{…}", "*").replace('…', "*"),
                    is_guarded,
                    ..named(kind, name)
                });
            }
        }
        uses
    }
}
