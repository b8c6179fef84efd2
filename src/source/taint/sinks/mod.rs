//! Sinks: library calls that act on the world, and the special cases of each kind.

mod commands;
mod indicators;
mod recorder;
mod requests;
pub mod resources;
mod settings;

pub use self::recorder::{RawSinkCall, Recorder};
use self::resources::scaled;
use super::value::ELEMENT;
use super::{Arguments, Interpreter, LibraryCall, Taint, TaintSource, Value, taints_of};
use crate::model::code::{INPUT, SinkKind, UNKNOWN};
use crate::text::paths::extension;
use crate::text::pattern::pattern;

/// The field in which a sink call's result remembers its object, such as the path of an opened file.
pub const OBJECT: &str = "%object";

/// For an XML parser, or its options.
fn expands_entities(parser: &Value) -> bool {
    parser.field(&["resolve_entities", "noent"]).is_some_and(|option| option.truth == Some(true))
}

impl Interpreter<'_> {
    /// `None` where the call turns out to be something else of that name.
    pub fn sink(&mut self, kind: SinkKind, argument: Option<usize>, call: &LibraryCall<'_>) -> Option<Value> {
        pattern!(
            SQL,
            r"^\W*(select\s|insert\s+into|update\s+\S+\s+set|delete\s+from|(create|drop|alter)\s+(table|index"
            r"|view|database|user)|pragma\s|describe\s|with\s+\w+\s+as)"
        );
        use SinkKind::*;
        let (api, arguments) = (call.path.as_str(), &call.arguments);
        let names: &[&str] = match kind {
            Request | Connect => &["url", "uri", "hostname", "host"],
            _ => &["file", "path", "source", "text", "sql"],
        };
        let is_set = |name| arguments.option(&[name]).is_some_and(|option| option.truth == Some(true));
        let positional =
            |at| arguments.positional.get(at).filter(|value: &&Value| !value.is_closed || value.fields.is_empty());
        let given = argument.and_then(|at: usize| positional(at).or(arguments.option(names)));
        let object = if argument.is_some() { given.cloned() } else { call.receiver.clone() }.unwrap_or_default();
        let is_other = |value: &&Value| given.is_none_or(|given| !std::ptr::eq(given, *value));
        let others: Vec<Value> = arguments.all().filter(is_other).cloned().collect();
        let is_a_url = object.text.as_ref().is_some_and(|text| text.starts_with("http") && text.contains("://"));
        let is_a_safe_loader =
            |value: &Value| ["Safe", "Full", "Base"].iter().any(|word| value.api_name().contains(word));
        let mut result = match kind {
            Shell | Program | Argument | Git => {
                return Some(self.command(kind, argument.unwrap_or(0), call));
            }
            Feed => return self.feed(call),
            Sql => {
                pattern!(DATABASE, r"sqlite|psycopg|mysql|asyncpg|duckdb|\bpg\.|cursor|executescript");
                // A fixed statement may have been prepared long before.
                let object =
                    object.field(&[OBJECT]).filter(|statement| statement.is_certain).unwrap_or(&object).clone();
                let text = object.template();
                if !(SQL.is_in(&text) || text.starts_with(INPUT) && DATABASE.is_in(api) && !api.contains("prepare.")) {
                    return None;
                }
                self.perform(kind, api, &object, &others)
            }
            Template if api.contains("Sandbox") => return None,
            Deserialize if is_set("weights_only") || arguments.all().any(is_a_safe_loader) => return None,
            // These take a URL as readily as a path.
            Read | Open if is_a_url => self.request(Request, object, others, call),
            Load if object.is_certain
                && object.constant().is_some()
                && (api.ends_with("import_module") || api == "__import__") =>
            {
                self.detect_hidden_name(&call.callee, &object);
                return Some(self.import(object.constant()?));
            }
            Deserialize if api == "numpy.load" && !is_set("allow_pickle") => return None,
            Privilege if !is_set("privileged") => return None,
            Expand if !arguments.all().any(expands_entities) => return None,
            Unpack if !object.has(&TaintSource::Archive) => return None,
            Unpack if arguments.option(&["filter", "members"]).is_some() => return None,
            Open if api.ends_with("tarfile.open") => {
                let content = self.perform(Read, api, &object, &[]);
                Value::tainted(taints_of(arguments.all().chain([&content]))).also_from(TaintSource::Archive)
            }
            // A parser of settings keeps what it has read.
            Read if api.ends_with("Parser.read") => {
                let contents = Vec::from_iter(object.elements().iter().map(|file| self.perform(kind, api, file, &[])));
                self.write_back(call.receiver_expr?, Value::tainted(taints_of(&contents)));
                Value::default()
            }
            Eval if api == "Function" || api.ends_with(".constructor") => {
                self.perform(kind, api, &arguments.positional.last().cloned().unwrap_or_default(), &[])
            }
            Open => {
                let mode = arguments.option(&["mode"]).or(arguments.positional.get(argument.map_or(0, |at| at + 1)));
                let mode = mode.and_then(Value::constant).unwrap_or_default();
                if mode.contains('w') {
                    self.detect_truncation(api, &object);
                }
                let kind = if mode.contains(['w', 'a', 'x', '+']) { Write } else { Read };
                self.perform(kind, api, &object, &[]).returned_by(if api.ends_with("ZipFile") { api } else { "open" })
            }
            SinkKind::Copy => {
                let content = self.perform(Read, api, &object, &[]);
                self.perform(Write, api, &arguments.at(1), &[content])
            }
            Write => {
                let path = object.field(&[OBJECT]).unwrap_or(&object).clone();
                // `yaml.dump(data)` has no file, and nor has `table.to_csv()`.
                if argument.is_some_and(|at| at > 0 && object.api_name() != "open" || given.is_none()) {
                    return None;
                }
                if api.ends_with("write_text") || api.contains("writeFile") {
                    self.detect_truncation(api, &path);
                }
                self.detect_repetition(api);
                self.perform(kind, api, &path, &others)
            }
            List => self.listing(object, call),
            SinkKind::Send => self.send(&object, others, call)?,
            Request | Connect if argument.is_some() && arguments.all().next().is_none() => {
                return None;
            }
            Request | Connect => self.request(kind, object, others, call),
            Permit => {
                let mode = others.first().cloned().unwrap_or_default();
                let mode = mode.number.map_or(mode.api_name().to_owned(), |bits| format!("{:o}", bits as u64));
                self.perform(kind, &format!("{api} {mode}"), &object, &[])
            }
            Repeat => return Some(self.iterations(api, arguments.positional.get(1).cloned().unwrap_or(object))),
            Allocate if api.starts_with("numpy.") && object.is_closed => {
                let size = object.items.iter().fold(Value::default(), |size, axis| scaled(&size, axis));
                return Some(self.allocation(api, &size));
            }
            Allocate if object.is_closed || object.text.is_some() => return None,
            Allocate => return Some(self.allocation(api, &object)),
            // A task costs only memory, which counts in a loop.
            Spawn if api.ends_with("create_task") => {
                self.loops.growths += 1;
                return None;
            }
            Spawn => {
                self.detect_repetition(api);
                return None;
            }
            Listen => {
                let parts: Vec<Value> = object.parts(1).into_iter().filter(|part| !part.is_closed).cloned().collect();
                self.perform(kind, api, &Value::concatenation(&parts, ":"), &[])
            }
            _ => self.perform(kind, api, &object, &others),
        };
        for callback in arguments.all().filter(|value| value.is_callable()) {
            result = result.or(&self.apply(callback, Arguments::of(vec![result.clone(); 2])));
        }
        Some(result)
    }

    fn detect_truncation(&mut self, api: &str, path: &Value) {
        if path.text.as_ref().is_some_and(|path| ["log", "jsonl"].contains(&extension(path))) {
            self.record(SinkKind::Truncate, api, path);
        }
    }

    /// Records the sink call, and returns its result, which is often a source.
    fn perform(&mut self, kind: SinkKind, api: &str, object: &Value, payload: &[Value]) -> Value {
        self.record_with(kind, api, object, payload);
        let index = self.recorder.sink_calls.len().saturating_sub(1);
        let source = match kind {
            SinkKind::Read => Some(TaintSource::File(object.template().into())),
            SinkKind::Sql => Some(TaintSource::Rows),
            SinkKind::List => Some(TaintSource::Listing(object.template().into())),
            SinkKind::Request | SinkKind::Connect => Some(TaintSource::Network(index)),
            _ => None,
        };
        let kept = object.taints.iter().filter(|taint| taint.is_inspection() || kind == SinkKind::Deserialize);
        let taints = source.map(Taint::new).into_iter().chain(kept.cloned()).collect();
        Value::tainted(taints).with_field(OBJECT, object.clone()).returned_by(api)
    }

    /// Where the entries are paths and not only names, they lie in the folder, or fit the pattern.
    fn listing(&mut self, folder: Value, call: &LibraryCall<'_>) -> Value {
        let pattern =
            call.arguments.positional.first().filter(|first| call.receiver.is_some() && first.constant().is_some());
        let listed = pattern.map_or(folder.clone(), |pattern| Value::concatenation(&[folder, pattern.clone()], "/"));
        let entries = self.perform(SinkKind::List, &call.path, &listed, &[]);
        let entry = match call.name() {
            name if name.ends_with("glob") => listed.template().replace("**/", "").replace('*', &UNKNOWN.to_string()),
            "iterdir" | "scandir" | "walk" => format!("{}/{UNKNOWN}", listed.template()),
            _ => return entries,
        };
        let entries = if call.receiver.is_some() { entries.returned_by("pathlib.Path") } else { entries };
        let entry = entry.replace(INPUT, &UNKNOWN.to_string());
        entries.with(|data| data.fields = vec![(ELEMENT.into(), Value::text(entry))])
    }
}
