//! Calls that act on the world, as sink calls.

use super::libraries::Use;
use super::resources::scaled;
use super::taint::{Effect, Trigger};
use super::value::{Data, taints_of};
use super::{Arguments, Machine, Source, Span, Taint, Value};
use crate::model::code::{INPUT, SinkKind, UNKNOWN};
use crate::text::paths::extension;
use crate::text::pattern::pattern;

/// The member in which what a sink call gives back remembers what the sink call was done to.
pub const OBJECT: &str = "%object";
const MAX_SINK_CALLS: usize = 200_000;
const SHORTEST_REPLY: usize = 24;

/// A sink call, as the engine has it.
#[derive(Clone)]
pub struct Seen {
    pub kind: SinkKind,
    pub api: String,
    pub text: String,
    pub inputs: Vec<Taint>,
    pub payload: Vec<Taint>,
    pub triggers: Vec<Trigger>,
    pub span: Span,
    /// Answers name their sink call by its place in the list, so one that does not count is marked and left there.
    pub is_dropped: bool,
}

/// For an XML parser, or its options.
fn expands_entities(parser: &Value) -> bool {
    parser.field(&["resolve_entities", "noent"]).is_some_and(|it| it.truth == Some(true))
}

impl Machine<'_> {
    /// `object` is what decides what is done.
    pub fn kind(&mut self, kind: SinkKind, api: &str, object: &Value, payload: &[Value]) {
        if self.seen.len() >= MAX_SINK_CALLS {
            return;
        }
        let guarded = |taints: Vec<Taint>| {
            let guard = |taint: Taint| Taint {
                safety: taint.parameter().map_or(taint.safety, |name| taint.safety.and(self.state.safety_of(&name))),
                ..taint
            };
            taints.into_iter().map(guard).collect()
        };
        // What an instance holds is sent with it.
        let members =
            payload.iter().filter_map(|it| it.object).filter(|it| self.frames[*it].kind == super::FrameKind::Instance);
        let members = members.flat_map(|frame| self.frames[frame].variables.values());
        let triggers = self
            .state
            .effects
            .iter()
            .filter(|_| kind != SinkKind::Reply)
            .filter_map(|effect| if let Effect::Trigger(it) = effect { Some(it.clone()) } else { None });
        let (inputs, payload) = (guarded(object.taints.clone()), guarded(taints_of(payload.iter().chain(members))));
        self.seen.push(Seen {
            kind,
            api: api.trim_start_matches("?.").replace('`', "backticks"),
            text: object.template(),
            inputs,
            payload,
            triggers: triggers.collect(),
            span: self.span,
            is_dropped: false,
        });
    }

    /// The fixed prose in what is returned or thrown, which the model may come to read.
    pub fn note_replies(&mut self, value: &Value) {
        if !self.registry.is_closed {
            return;
        }
        value.visit(4, &mut |part| {
            if let Some(text) = part.text.as_ref().filter(|text| text.len() >= SHORTEST_REPLY && text.contains(' '))
                && self.replied.insert(text.clone())
            {
                self.kind(SinkKind::Reply, "", &Value::text(text.clone()), &[]);
            }
        });
    }

    /// An SDK hands an error's message to the model too.
    pub(super) fn note_error(&mut self, error: &Value) {
        let is_secret = |it: &Taint| matches!(it.source, Source::Environment | Source::Secret) && it.is_direct;
        let messages = error.items.iter().filter(|it| it.text.is_some() && it.taints.iter().any(is_secret));
        messages.for_each(|it| self.kind(SinkKind::Reply, "", &Value::default(), std::slice::from_ref(it)));
    }

    /// `None` where the call turns out to be something else of that name.
    pub(super) fn sink(&mut self, kind: SinkKind, argument: Option<usize>, call: &Use<'_>) -> Option<Value> {
        pattern!(
            SQL,
            r"^\W*(select\s|insert\s+into|update\s+\S+\s+set|delete\s+from|(create|drop|alter)\s+(table|index"
            r"|view|database|user)|pragma\s|describe\s|with\s+\w+\s+as)"
        );
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let names: &[&str] = match kind {
            SinkKind::Request | SinkKind::Connect => &["url", "uri", "hostname", "host"],
            _ => &["file", "path", "source", "text", "sql"],
        };
        let is_set = |name| arguments.option(&[name]).is_some_and(|it| it.truth == Some(true));
        let is_a_map = |it: &Value| it.is_closed && !it.fields.is_empty();
        let given =
            argument.and_then(|at| arguments.positional.get(at).filter(|it| !is_a_map(it)).or(arguments.option(names)));
        let object = if argument.is_some() { given.cloned() } else { call.receiver.clone() }.unwrap_or_default();
        let others: Vec<Value> =
            arguments.all().filter(|it| !given.is_some_and(|given| std::ptr::eq(given, *it))).cloned().collect();
        let mut result = match kind {
            SinkKind::Shell | SinkKind::Program | SinkKind::Argument | SinkKind::Git => {
                return Some(self.command(kind, argument.unwrap_or(0), call));
            }
            SinkKind::Feed => return self.feed(call),
            SinkKind::Sql => {
                pattern!(DATABASE, r"sqlite|psycopg|mysql|asyncpg|duckdb|\bpg\.|cursor|executescript");
                // A fixed statement may have been prepared long before.
                let object = object.field(&[OBJECT]).filter(|it| it.is_certain).unwrap_or(&object).clone();
                let text = object.template();
                if !(SQL.is_in(&text) || text.starts_with(INPUT) && DATABASE.is_in(api) && !api.contains("prepare.")) {
                    return None;
                }
                self.done(kind, api, &object, &others)
            }
            SinkKind::Template if api.contains("Sandbox") => return None,
            SinkKind::Deserialize if is_set("weights_only") => {
                return None;
            }
            // These take a URL as readily as a path.
            SinkKind::Read | SinkKind::Open
                if object.text.as_ref().is_some_and(|text| text.starts_with("http") && text.contains("://")) =>
            {
                self.request(SinkKind::Request, object, others, call)
            }
            SinkKind::Deserialize
                if arguments.all().any(|it| {
                    it.api
                        .as_ref()
                        .is_some_and(|api| api.contains("Safe") || api.contains("Full") || api.contains("Base"))
                }) =>
            {
                return None;
            }
            SinkKind::Load
                if object.is_certain
                    && let Some(name) =
                        object.constant().filter(|_| api.ends_with("import_module") || api == "__import__") =>
            {
                self.note_hidden_name(&call.callee, &object);
                return Some(self.import(name));
            }
            SinkKind::Deserialize if api == "numpy.load" && !is_set("allow_pickle") => return None,
            SinkKind::Privilege if !is_set("privileged") => return None,
            SinkKind::Expand if !arguments.all().any(expands_entities) => return None,
            SinkKind::Unpack if !object.has(&Source::Archive) || arguments.option(&["filter", "members"]).is_some() => {
                return None;
            }
            SinkKind::Open if api.ends_with("tarfile.open") => {
                let content = self.done(SinkKind::Read, api, &object, &[]);
                Value::tainted(taints_of(arguments.all().chain([&content]))).also_from(Source::Archive)
            }
            // A parser of settings keeps what it has read.
            SinkKind::Read if api.ends_with("Parser.read") => {
                let files = if object.is_closed { object.items.clone() } else { vec![object] };
                let contents: Vec<Value> = files.iter().map(|file| self.done(kind, api, file, &[])).collect();
                let content = Value::tainted(taints_of(&contents));
                self.write_back(call.written_receiver?, content);
                Value::default()
            }
            SinkKind::Eval if api == "Function" || api.ends_with(".constructor") => {
                self.done(kind, api, &arguments.positional.last().cloned().unwrap_or_default(), &[])
            }
            SinkKind::Open => {
                let mode = arguments.option(&["mode"]).or(arguments.positional.get(argument.map_or(0, |at| at + 1)));
                let is_written =
                    mode.and_then(|it| it.constant()).is_some_and(|mode| mode.contains(['w', 'a', 'x', '+']));
                if mode.and_then(|it| it.constant()).is_some_and(|mode| mode.contains('w')) {
                    self.note_truncation(api, &object);
                }
                self.done(if is_written { SinkKind::Write } else { SinkKind::Read }, api, &object, &[])
                    .made_by(if api.ends_with("ZipFile") { api } else { "open" })
            }
            SinkKind::Copy => {
                let content = self.done(SinkKind::Read, api, &object, &[]);
                self.done(SinkKind::Write, api, &arguments.positional.get(1).cloned().unwrap_or_default(), &[content])
            }
            SinkKind::Write => {
                let path = object.field(&[OBJECT]).unwrap_or(&object).clone();
                // `yaml.dump(data)` has no file, and nor has `table.to_csv()`.
                if argument.is_some_and(|at| at > 0 && object.api.as_deref() != Some("open") || given.is_none()) {
                    return None;
                }
                if api.ends_with("write_text") || api.contains("writeFile") {
                    self.note_truncation(api, &path);
                }
                self.multiplied(api);
                self.done(kind, api, &path, &others)
            }
            SinkKind::List => self.listing(object, call),
            SinkKind::Send => self.send(&object, others, call)?,
            SinkKind::Request | SinkKind::Connect if argument.is_some() && arguments.all().next().is_none() => {
                return None;
            }
            SinkKind::Request | SinkKind::Connect => self.request(kind, object, others, call),
            SinkKind::Permit => {
                let named = |mode: &Value| {
                    mode.number.map(|it| format!("{:o}", it as u64)).or(mode.api.as_deref().map(String::from))
                };
                self.done(kind, &format!("{api} {}", others.first().and_then(named).unwrap_or_default()), &object, &[])
            }
            SinkKind::Repeat => return Some(self.rounds(api, arguments.positional.get(1).cloned().unwrap_or(object))),
            SinkKind::Allocate if api.starts_with("numpy.") && object.is_closed => {
                return Some(
                    self.allocation(api, &object.items.iter().fold(Value::default(), |all, it| scaled(&all, it))),
                );
            }
            SinkKind::Allocate if object.is_closed || object.text.is_some() => return None,
            SinkKind::Allocate => return Some(self.allocation(api, &object)),
            // A task costs only memory, which counts in a loop.
            SinkKind::Spawn if api.ends_with("create_task") => {
                self.growths += 1;
                return None;
            }
            SinkKind::Spawn => {
                self.multiplied(api);
                return None;
            }
            SinkKind::Listen => self.done(
                kind,
                api,
                &Value::concatenation(
                    &object.parts(1).into_iter().filter(|it| !it.is_closed).cloned().collect::<Vec<_>>(),
                    ":",
                ),
                &[],
            ),
            _ => self.done(kind, api, &object, &others),
        };
        for callback in arguments.all().filter(|value| !value.closures.is_empty()) {
            result = result.or(&self.apply(callback, Arguments::of(vec![result.clone(); 2])));
        }
        Some(result)
    }

    fn note_truncation(&mut self, api: &str, path: &Value) {
        if path.text.as_ref().is_some_and(|it| ["log", "jsonl"].contains(&extension(it))) {
            self.kind(SinkKind::Truncate, api, path, &[]);
        }
    }

    /// Records the sink call, and returns what it gives.
    pub(super) fn done(&mut self, kind: SinkKind, api: &str, object: &Value, payload: &[Value]) -> Value {
        self.kind(kind, api, object, payload);
        let source = match kind {
            SinkKind::Read => Some(Source::File(object.template().into())),
            SinkKind::Sql => Some(Source::Rows),
            SinkKind::List => Some(Source::Listing(object.template().into())),
            SinkKind::Request | SinkKind::Connect => Some(Source::Network(self.seen.len().saturating_sub(1))),
            _ => None,
        };
        let kept = object.taints.iter().filter(|it| it.source == Source::Inspection || kind == SinkKind::Deserialize);
        let taints = source.map(Taint::new).into_iter().chain(kept.cloned()).collect();
        let fields = vec![(OBJECT.into(), object.clone())];
        Data { taints, fields, api: Some(api.into()), is_made: true, ..Data::default() }.into()
    }

    /// Where the entries are paths and not only names, they lie in the folder, or fit the pattern.
    fn listing(&mut self, folder: Value, call: &Use<'_>) -> Value {
        let pattern = call.arguments.positional.first().filter(|it| call.receiver.is_some() && it.constant().is_some());
        let listed = pattern.map_or(folder.clone(), |it| Value::concatenation(&[folder, it.clone()], "/"));
        let entry = match call.name() {
            name if name.ends_with("glob") => listed.template().replace("**/", "").replace('*', &UNKNOWN.to_string()),
            "iterdir" | "scandir" | "walk" => format!("{}/{UNKNOWN}", listed.template()),
            _ => return self.done(SinkKind::List, &call.path, &listed, &[]),
        };
        let entries = self.done(SinkKind::List, &call.path, &listed, &[]);
        let entries = if call.receiver.is_some() { entries.made_by("pathlib.Path") } else { entries };
        let entry = entry.replace(INPUT, &UNKNOWN.to_string());
        entries.with(|data| data.fields = vec![("%entry".into(), Value::text(entry))])
    }
}
