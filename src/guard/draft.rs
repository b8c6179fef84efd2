//! From what an audit saw to what the server needs in real use.
//!
//! An audit's calls cover only some of a tool's paths, so files and programs are allowed to the server as a whole. The
//! server chose what it did there, so what would give it a credential or a private address takes a question of its own.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use super::calls::NamedHost;
use super::files::is_a_cache;
use super::hosts::is_private;
use super::secrets::is_a_plain_setting;
use crate::analysis::sends::Sends;
use crate::model::behavior::{ARGUMENT, GIVEN, Kind, ROOTS, Use};
use crate::model::event::Action;
use crate::model::fixture::is_a_sample;
use crate::model::observation::{DecoySource, Observation};
use crate::network::forward::canonical_host;
use crate::policy::SendDraft;
use crate::rules;
use crate::sandbox::Variables;
use crate::secrets::files::{Reach, store_of};
use crate::text::paths::{file_name, is_within, with_tilde};

/// Every home has these, and they hold far more than one server's files.
const USERS_FOLDERS: [&str; 9] =
    ["", "Desktop", "Documents", "Downloads", "Pictures", ".config", ".local", ".local/share", ".local/state"];

#[derive(Default)]
pub struct Draft {
    pub uses: Vec<Use>,
    pub sends: Vec<SendDraft>,
    pub doubts: Vec<Doubt>,
}

/// What goes into the policy only if the user says so.
pub enum Doubt {
    Use(Use),
    Send(SendDraft),
}

impl Doubt {
    pub fn question(&self) -> String {
        match self {
            Self::Send(SendDraft { secret, hosts, delivery }) => {
                format!(
                    "It sent {secret} to {}, which nothing ties to that secret. Let it, {delivery}?",
                    Vec::from_iter(hosts.iter().cloned()).join(", ")
                )
            }
            Self::Use(used) => match used.kind {
                Kind::Hosts => format!(
                    "It connected to {}, a private address that your settings do not name. Let it?",
                    used.general
                ),
                Kind::Write => format!("It changed {}, which holds credentials or is run later. Let it?", used.general),
                _ => format!("It read {}, which holds credentials. Give it your real file?", used.general),
            },
        }
    }
}

impl Draft {
    /// `given` are the server's own variables, with their real values.
    pub fn of(observation: &Observation, given: &Variables) -> Self {
        let mut sends = rules::sends(observation);
        let is_plain = |name: &str| given.get(name).is_some_and(|value| is_a_plain_setting(name, value));
        for drafts in [&mut sends.trusted, &mut sends.doubtful] {
            drafts.retain(|send| !send.secret.strip_prefix('$').is_some_and(is_plain));
        }
        let (mut draft, mut doubted) = (Self::default(), BTreeSet::new());
        let on_the_way = folders_on_the_way(observation);
        let is_needed = |used: &Use| {
            used.kind != Kind::Write || used.aliases.first().is_none_or(|path| !on_the_way.contains(&**path))
        };
        for used in rules::uses(observation).into_iter().filter(is_needed) {
            match in_real_use(used, observation, &sends) {
                Some((used, true)) => draft.uses.push(used),
                Some((used, false)) if doubted.insert((used.kind, used.general.clone())) => {
                    draft.doubts.push(Doubt::Use(Use { is_incidental: true, ..used }))
                }
                _ => {}
            }
        }
        if observation.server_requests.iter().any(|request| request.method == "roots/list") {
            let on_users_files = draft.uses.iter().filter(|used| {
                matches!(used.kind, Kind::Read | Kind::Write) && [GIVEN, ARGUMENT].contains(&&*used.general)
            });
            let on_roots: Vec<Use> =
                on_users_files.map(|used| Use { general: ROOTS.to_owned(), ..used.clone() }).collect();
            draft.uses.extend(on_roots);
        }
        draft.doubts.extend(sends.doubtful.into_iter().map(Doubt::Send));
        Self { sends: sends.trusted, ..draft }
    }

    pub fn accept(&mut self, doubt: Doubt) {
        match doubt {
            Doubt::Use(used) => self.uses.push(used),
            Doubt::Send(send) if let Some(known) = self.sends.iter_mut().find(|known| known.secret == send.secret) => {
                known.hosts.extend(send.hosts);
                known.delivery.is_as_is |= send.delivery.is_as_is;
                known.delivery.headers.extend(send.delivery.headers);
                known.delivery.query.extend(send.delivery.query);
            }
            Doubt::Send(send) => self.sends.push(send),
        }
    }
}

/// Those that the server made, or tried to, only to reach a folder below. The audit's home is emptier than the user's.
fn folders_on_the_way(observation: &Observation) -> BTreeSet<&str> {
    let made = observation.events.iter().filter_map(|event| match &event.action {
        Action::MakeFolder { path } => Some(path.as_str()),
        _ => None,
    });
    let made: BTreeSet<&str> = made.collect();
    let above = made.iter().flat_map(|path| Path::new(*path).ancestors().skip(1)).filter_map(Path::to_str);
    let is_shared = |path: &&str| {
        USERS_FOLDERS.iter().any(|name| Path::new(&observation.surroundings.home).join(name) == Path::new(path))
    };
    above.filter(|path| made.contains(path)).chain(made.iter().copied().filter(is_shared)).collect()
}

/// Also says whether it needs no question. `None` for what the server will not need.
fn in_real_use(mut used: Use, observation: &Observation, sends: &Sends) -> Option<(Use, bool)> {
    let surroundings = &observation.surroundings;
    let path = used.aliases.first().cloned().unwrap_or_default();
    let is_ours = is_within(&path, &surroundings.workspace)
        && !surroundings.given_paths.contains(&surroundings.workspace)
        || is_a_sample(file_name(&path));
    let is_given = used.aliases.iter().any(|alias| alias == GIVEN);
    match used.kind {
        Kind::Hosts => return Some(of_host(used, observation)),
        Kind::Secrets if used.name.starts_with('$') || path.is_empty() => return Some((used, true)),
        Kind::Programs => {}
        // Git's own settings, for one, in a repository that the audit made.
        _ if used.is_guarded && (is_ours || is_given && !surroundings.given_paths.contains(&path)) => return None,
        Kind::Secrets => {
            let has_decoy = surroundings.decoys.iter().any(|decoy| decoy.source == DecoySource::File(path.clone()));
            let is_of_the_home = store_of(&path).is_some_and(|store| store.reach != Reach::Settings) && !is_given;
            used.general = if used.general.starts_with('{') && !used.general.contains('/') {
                with_tilde(&path, &surroundings.home)
            } else {
                used.general
            };
            used.is_incidental = true;
            return match sends.files.get(&used.name) {
                Some(is_trusted) => Some((used, *is_trusted && !is_of_the_home)),
                None if is_of_the_home => {
                    store_of(&path).filter(|store| store.reach == Reach::Personal).map(|_| (used, false))
                }
                None => Some((used, !has_decoy)),
            };
        }
        _ if used.is_guarded => return Some((used, false)),
        _ if is_given || observation.is_of_an_image() && used.general == ARGUMENT => used.general = GIVEN.to_owned(),
        _ if used.general == ARGUMENT => {}
        // An image's own files are its to change, and a cache is in the private home.
        _ if is_ours
            || observation.is_of_an_image()
            || used.general.starts_with("~/.") && is_a_cache(&used.general) =>
        {
            return None;
        }
        _ => {}
    }
    Some((Use { is_incidental: true, ..used }, true))
}

fn of_host(mut used: Use, observation: &Observation) -> (Use, bool) {
    let (host, port) = (
        canonical_host(&used.name),
        used.aliases.first().and_then(|endpoint| endpoint.rsplit_once(':')?.1.parse::<u16>().ok()),
    );
    let settings = observation.surroundings.given_variables.values().chain(&observation.target.command);
    let is_set = settings
        .flat_map(|text| NamedHost::all_in(text.rsplit('=').next().unwrap_or(text)))
        .any(|named| named.is(&host, port));
    let is_of_a_call = used.general == ARGUMENT && !is_set;
    if !is_of_a_call {
        let general = if used.general == ARGUMENT || host == "localhost" { &host } else { &used.general };
        used.general = match port {
            Some(port) if general.contains(':') => format!("[{general}]:{port}"),
            Some(port) => format!("{general}:{port}"),
            None => general.clone(),
        };
        // One call opens a pool's connection, and others use it.
        used.is_incidental |= observation
            .requests
            .iter()
            .any(|request| request.host == used.name && request.address.is_some() && !request.is_web());
    }
    let is_private = host == "localhost" || host.parse::<IpAddr>().is_ok_and(is_private);
    (used, is_of_a_call || !is_private || is_set)
}
