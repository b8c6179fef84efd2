//! The hosts, programs, paths and secrets that the source spells out, for a policy to judge in a scan.

use super::Context;
use super::code::{COMMANDS, credentials_in, fixed_host, paths, shown};
use super::territory::autostart_kind;
use crate::model::behavior::{Kind, Use};
use crate::model::code::{Act, Deed, INPUT, UNKNOWN};
use crate::model::observation::TargetKind;
use crate::model::paths::file_name;
use crate::model::secret_values::is_secret_name;

const ACTS: &[Act] = &[Act::Request, Act::Connect, Act::Shell, Act::Program, Act::Read, Act::Write, Act::Delete];
/// An audit asks no allowance for these either.
const ROUTINE: &[&str] = &["/tmp/", "/var/tmp/", "/dev/", "/proc/", "/sys/"];
const SYSTEM: &[&str] = &["/etc/", "/usr/"];

impl<'a> Context<'a> {
    /// Empty in an audit, which holds what it saw to the policy.
    pub fn uses_in_source(&self) -> Vec<(&'a Deed, Use)> {
        let deeds = self.deeds(ACTS).filter(|_| self.observation.target.kind == TargetKind::Source);
        deeds.flat_map(|deed| self.uses_of(deed).into_iter().map(move |used| (deed, used))).collect()
    }

    fn uses_of(&self, deed: &Deed) -> Vec<Use> {
        let named = |kind, name: String| Use::named(deed.subject.as_ref().unwrap_or(&self.server).clone(), kind, name);
        let is_spelt_out = |text: &&str| !text.is_empty() && !text.contains([INPUT, UNKNOWN]);
        let mut uses = Vec::new();
        if let Some(host) = fixed_host(deed) {
            let port = deed.text.split_once(&format!("{host}:")).and_then(|(_, rest)| rest.split('/').next());
            let port = port.unwrap_or(if deed.text.starts_with("http:") { "80" } else { "443" });
            uses.push(Use { aliases: vec![format!("{host}:{port}")], ..named(Kind::Hosts, host) });
            uses.extend(
                deed.variables().filter(|it| is_secret_name(it)).map(|it| named(Kind::Secrets, format!("${it}"))),
            );
        }
        if COMMANDS.contains(&deed.act) {
            let program = deed.text.split_whitespace().next().filter(is_spelt_out);
            uses.extend(
                program
                    .map(|it| Use { aliases: vec![it.to_owned()], ..named(Kind::Programs, file_name(it).to_owned()) }),
            );
        } else if matches!(deed.act, Act::Read | Act::Write | Act::Delete) && !deed.text.starts_with([INPUT, UNKNOWN]) {
            let (path, is_secret) = (paths(&deed.text, false).concat(), credentials_in(&deed.text, false).is_some());
            let kind = if deed.act != Act::Read {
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
