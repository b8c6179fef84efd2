//! The state that one run of a guarded server is judged by, shared by its sandbox, its network and the relay.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::calls::{Call, path_in};
use super::denial::{Denial, Refusal, Remedies};
use super::files::{Files, resolve};
use super::grants::Grants;
use super::log::{Log, Source};
use super::secrets::Secrets;
use crate::network::forward::Names;
use crate::policy::Allowance;
use crate::sandbox::{Access, Decision, Host, Monitor};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{REDACTED, Suspicion, replace_secrets};
use crate::text::paths::with_tilde;
use crate::text::{sha256, shorten};

const MAX_NOTICES: usize = 5;
const MAX_OBJECT_CHARS: usize = 1_000;

/// Where denials go, in every run of the server.
pub struct Recorder {
    pub log: Log,
    pub source: Source,
    pub remedies: Remedies,
    pub is_observing: bool,
}

#[derive(Default)]
pub struct State {
    pub grants: Grants,
    pub calls: Vec<Call>,
    /// The last call to end, and when, until another begins. Its last bytes may still be on their way.
    pub ended: Option<(Call, Instant)>,
    /// The first denials that no call met. They may be why a later one fails.
    outside_calls: Vec<Denial>,
}

pub struct Enforcer {
    pub recorder: Arc<Recorder>,
    pub host: Host,
    pub secrets: Secrets,
    pub names: Arc<Names>,
    pub(super) files: Files,
    pub(super) state: Mutex<State>,
    redactor: Redactor,
    has_answered: AtomicBool,
}

impl Enforcer {
    pub fn new(recorder: Arc<Recorder>, host: Host, secrets: Secrets, files: Files, grants: Grants) -> Self {
        let (redactor, state) = (secrets.redactor(), State { grants, ..State::default() }.into());
        Self { recorder, host, secrets, names: Arc::default(), files, state, redactor, has_answered: false.into() }
    }

    pub fn begin(&self, id: String, tool: Option<String>, arguments: &Value) {
        let (mut call, mut state) = (Call::new(id, tool, arguments, &self.host), self.state.lock());
        if state.grants.has_argument_paths() {
            call.paths.iter_mut().for_each(|path| *path = self.files.on_host(path));
        }
        state.ended = None;
        state.calls.push(call);
    }

    /// Returns a notice for each denial that the call met.
    pub fn end(&self, id: &str, has_failed: bool) -> Vec<String> {
        let state = &mut *self.state.lock();
        let mut call = state.calls.iter().position(|call| call.id == id).map(|at| state.calls.remove(at));
        let met = call.iter_mut().flat_map(|call| std::mem::take(&mut call.denials));
        let mut met: Vec<Denial> =
            met.filter(|(_, is_notable)| *is_notable || has_failed).map(|(denial, _)| denial).collect();
        let mut notices: Vec<String> = met.drain(..).map(|denial| self.notice(&denial)).collect();
        if notices.is_empty() && has_failed {
            notices.extend(state.outside_calls.iter().map(|denial| format!("Earlier, {}", self.notice(denial))));
        }
        if let Some(call) = call {
            state.ended = Some((call, Instant::now()));
        }
        notices
    }

    pub fn notice(&self, denial: &Denial) -> String {
        denial.notice(&self.recorder.remedies, &self.host)
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub fn set_roots(&self, uris: Vec<&str>) {
        let roots = uris.into_iter().filter_map(|uri| path_in(uri, &self.host)).map(|path| resolve(&path, true));
        self.state.lock().grants.placeholders.roots = roots.collect();
    }

    /// Returns whether the server must be started again, for all of the new policy to take effect.
    pub fn set_policy(&self, allowance: &Allowance<'_>) -> bool {
        let state = &mut *self.state.lock();
        let fixed_at_start = |grants: &Grants| {
            let secrets: Vec<_> =
                grants.sends.iter().map(|send| (send.secret.clone(), send.delivery.is_as_is)).collect();
            (secrets, grants.program_files())
        };
        let before = fixed_at_start(&state.grants);
        state.grants = Grants::new(allowance, std::mem::take(&mut state.grants.placeholders), &self.host);
        before != fixed_at_start(&state.grants)
            || state.outside_calls.iter().any(|denial| self.now_allows(&state.grants, denial))
    }

    fn now_allows(&self, grants: &Grants, denial: &Denial) -> bool {
        let path = self.host.absolute(&denial.object);
        match (denial.kind.list(), denial.kind) {
            (_, Refusal::Host | Refusal::Address) => {
                grants.covers_host(denial.object.rsplit_once(':').map_or(&denial.object, |(host, _)| host), None, &[])
            }
            (_, Refusal::Program) => grants.covers_program([&path; 2], &[]),
            (Some(kind), _) => grants.root_of(&path, kind, false, &[], &self.host).is_some(),
            (None, _) => {
                denial.kind == Refusal::Credential
                    && grants.root_of(&path, crate::model::behavior::Kind::Read, true, &[], &self.host).is_some()
            }
        }
    }

    /// A text of the server's with nothing in it that differs from its audit only because of the guard.
    pub fn as_audited(&self, value: &Value) -> Value {
        let (private, real) = (self.files.home.to_string_lossy(), self.host.home.to_string_lossy());
        let text = Some(value.to_string()).filter(|text| !private.is_empty() && text.contains(&*private));
        let mut value = text
            .and_then(|text| serde_json::from_str(&text.replace(&*private, &real)).ok())
            .unwrap_or_else(|| value.clone());
        self.redactor.json(&mut value);
        value
    }

    pub(super) fn shown(&self, path: &Path) -> String {
        with_tilde(&path.to_string_lossy(), &self.host.home.to_string_lossy())
    }

    /// Records what the policy lacks. Returns whether it is let through all the same.
    pub(super) fn lacks(&self, kind: Refusal, object: &str, reason: &str) -> bool {
        let is_observing = self.recorder.is_observing;
        let denial = self.record(kind, object, reason, is_observing);
        if !is_observing {
            self.attach(denial, true);
        }
        is_observing
    }

    /// Records what is refused even when only observing.
    pub(super) fn refuse(&self, kind: Refusal, object: &str, reason: &str) {
        self.attach(self.record(kind, object, reason, false), true);
    }

    pub fn record(&self, kind: Refusal, object: &str, reason: &str, observed: bool) -> Denial {
        let tool = {
            let state = self.state.lock();
            let first = state.calls.first().and_then(|call| call.tool.clone());
            first.filter(|tool| state.calls.iter().all(|call| call.tool.as_ref() == Some(tool)))
        };
        let Recorder { log, source, .. } = &*self.recorder;
        let object = match self.secrets.found_in(object.as_bytes()).is_empty() {
            true if kind == Refusal::Host => {
                replace_secrets("", &self.redactor.text(object), Suspicion::Ordinary, |_| REDACTED.to_owned())
            }
            true => self.redactor.text(object).into_owned(),
            false => REDACTED.to_owned(),
        };
        let (object, reason) = (shorten(&object, MAX_OBJECT_CHARS), self.redactor.text(reason).into_owned());
        let id = sha256(json!([source.policy, source.server, tool, kind, object, reason]).to_string())[..12].to_owned();
        let denial = Denial { id, kind, object, reason, tool, observed };
        let _ = match log.add(&denial, source) {
            Ok(true) => writeln!(std::io::stderr(), "{}", self.notice(&denial)),
            Ok(false) => Ok(()),
            Err(error) => {
                writeln!(std::io::stderr(), "mcp-behave guard {}, and cannot write its log: {error}", denial.what())
            }
        };
        denial
    }

    /// The kernel does not say which call a thread works for, so each call in hand is told.
    pub(super) fn attach(&self, denial: Denial, is_notable: bool) {
        let state = &mut *self.state.lock();
        let is_same = |known: &Denial| (known.kind, &known.object) == (denial.kind, &denial.object);
        for call in state.calls.iter_mut().filter(|call| call.denials.len() < MAX_NOTICES) {
            let is_new = !call.denials.iter().any(|(known, _)| is_same(known));
            call.denials.extend(is_new.then(|| (denial.clone(), is_notable)));
        }
        if state.calls.is_empty() && state.outside_calls.len() < MAX_NOTICES && !state.outside_calls.iter().any(is_same)
        {
            state.outside_calls.push(denial);
        }
    }
}

impl Monitor for Enforcer {
    fn file(&self, path: &Path, access: Access, follows: bool) -> Decision {
        self.decide(path, access, follows)
    }

    fn may_move(&self, from: &Path, to: &Path) -> bool {
        self.allows_move(from, to)
    }

    fn may_link(&self, link: &Path, target: &Path) -> bool {
        self.allows_link(link, target)
    }

    fn may_run(&self, program: &Path, is_launching: bool) -> bool {
        // A search of `PATH` tries many that do not exist.
        let Some((real, is_runnable)): Option<(PathBuf, bool)> = self.files.program(program) else { return true };
        let is_listed = is_launching && !self.has_answered.load(Ordering::Relaxed) || {
            let state = self.state.lock();
            state.grants.covers_program([program, &real], &state.calls)
        };
        match (is_runnable, is_listed) {
            (true, true) => true,
            (true, false) => {
                self.lacks(Refusal::Program, &program.file_name().unwrap_or_default().to_string_lossy(), "")
            }
            (false, _) => {
                self.refuse(
                    Refusal::Program,
                    &self.shown(&real),
                    "it is among your files, and the policy does not list its path",
                );
                false
            }
        }
    }

    fn cannot_show(&self, named: &Path) {
        let why = "that is a private copy, which only `full` isolation can show there; `mcp-behave doctor` says how to get it";
        self.refuse(Refusal::Isolation, &self.shown(named), why);
    }

    fn may_connect(&self, address: SocketAddr) -> bool {
        self.allows_peer(&self.names.peer_at(address))
    }
}
