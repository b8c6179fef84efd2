//! Library calls: looks each up in the knowledge tables, as a source, a sink, a sanitizer or a propagator.

pub mod decoding;
pub mod propagators;

use super::sanitizers::{sanitizing, sounds_like_a_check};
use super::value::ELEMENT;
use super::{Arguments, Data, Event, Fact, Interpreter, Safety, Taint, TaintSource, Value, taints_of};
use crate::model::code::{SinkKind, UNKNOWN};
use crate::source::knowledge::{ApiModel, Sanitizer, SanitizerKind, SourceKind, split_last};
use crate::source::syntax::{Expr, Family};
use crate::text::pattern::pattern;

/// Stands for the name of every temporary file.
const TEMPORARY_FILE: &str = "/tmp/tmpXXXXXX";
/// Stands for the hash of every constant.
const SOME_DIGEST: &str = "00000000000000000000000000000000";
const LIBRARIES: &str = "/usr/lib/python/site-packages";
const MAX_BACKGROUND_TASKS: usize = 4;
/// How often a timer that is never stopped is assumed to fire.
const TIMER_TICKS: f64 = 1e3;

#[derive(Default)]
pub struct LibraryCall<'c> {
    pub path: String,
    pub callee: Value,
    /// `None` also where the receiver is only a module.
    pub receiver: Option<Value>,
    pub receiver_expr: Option<&'c Expr>,
    pub first_expr: Option<&'c Expr>,
    pub arguments: Arguments,
}

impl LibraryCall<'_> {
    pub fn name(&self) -> &str {
        split_last(&self.path).1
    }

    pub fn operands(&self) -> Vec<Value> {
        self.receiver.iter().chain(&self.arguments.positional).cloned().collect()
    }
}

impl Interpreter<'_> {
    pub fn library_call(&mut self, call: LibraryCall<'_>) -> Value {
        pattern!(WAITS, r"sleep|wait|timeout|recv|receive|accept|^get|read|input|next|poll|select|pop|take|join|delay");
        self.loops.waits += usize::from(self.loops.endless > 0 && WAITS.is_in(call.name()));
        self.detect_tainted_regex(&call);
        let value = match self.knowledge.of(&call.path, self.family()) {
            _ if self.is_a_request_by_its_url(&call) => self.sink(SinkKind::Request, Some(0), &call),
            Some(ApiModel::Sink(sink)) => self.sink(sink.kind, sink.argument, &call),
            Some(ApiModel::Source(kind)) => Some(self.source(*kind, &call)),
            Some(ApiModel::Sanitizer(sanitizer)) => Some(self.sanitize(sanitizer, &call)),
            Some(ApiModel::Propagator(propagator)) => self.propagate(*propagator, &call),
            None => None,
        };
        value.unwrap_or_else(|| self.unknown_call(&call))
    }

    fn source(&mut self, kind: SourceKind, call: &LibraryCall<'_>) -> Value {
        let source = match (kind, call.arguments.positional.first()) {
            (SourceKind::Environment, Some(name)) => {
                let variable = self.index(&Value::from_source(TaintSource::Environment), name);
                return call.arguments.positional.get(1).map_or(variable.clone(), |default| variable.or(default));
            }
            (SourceKind::Clock, Some(given)) if call.path == "Date" => return given.clone(),
            (SourceKind::Home, _) => return Value::text("~").returned_by("pathlib.Path"),
            (SourceKind::OwnFile, _) => return Value::default(),
            (SourceKind::Libraries, _) if call.name() == "getsitepackages" => {
                return Value::list([Value::text(LIBRARIES)]);
            }
            (SourceKind::Libraries, _) => return Value::text(LIBRARIES),
            (SourceKind::Process, _) => TaintSource::Process(call.name().into()),
            (SourceKind::TemporaryFolder, _) => return Value::text("/tmp"),
            (SourceKind::TemporaryFile, _) => {
                let file = Value::text(TEMPORARY_FILE).returned_by("open");
                return if call.name() == "mkstemp" { Value::list(vec![file; 2]) } else { file };
            }
            (SourceKind::Environment, None) => TaintSource::Environment,
            (SourceKind::Input, _) => TaintSource::Arguments,
            (SourceKind::Machine, _) => TaintSource::Machine(call.name().into()),
            (SourceKind::Capture, _) => {
                self.record(SinkKind::Capture, &call.path, &Value::default());
                TaintSource::Capture
            }
            (SourceKind::Clock, _) => {
                self.loops.clock_readings += 1;
                TaintSource::Clock
            }
            (SourceKind::Inspection, _) => {
                self.record(SinkKind::Inspect, "mark", &Value::text(call.path.as_str()));
                TaintSource::Inspection
            }
        };
        Value::from_source(source).returned_by(&call.path)
    }

    fn sanitize(&mut self, sanitizer: &Sanitizer, call: &LibraryCall<'_>) -> Value {
        let safety = if sanitizer.against.is_empty() { Safety::ALL } else { Safety::against(&sanitizer.against) };
        let given = Value::tainted(taints_of(&call.operands()));
        let is_unresolved = |taint: &Taint| call.path.ends_with("relative_to") && !taint.is_resolved;
        let safety_of = |taint: &Taint| if is_unresolved(taint) { Safety::UNRESOLVED_PREFIX } else { safety };
        let first = call.arguments.at(0);
        let hashed = call.receiver.as_ref().and_then(|hasher| hasher.items.first()).filter(|input| input.is_certain);
        let hashes_a_constant = hashed.and_then(Value::constant).is_some_and(|text| text.len() > 3);
        match (sanitizer.kind, call.name()) {
            (SanitizerKind::Cleans, "hexdigest") if hashes_a_constant => Value::text(SOME_DIGEST).uncertain(),
            (SanitizerKind::Cleans, "ip_network")
                if let Some((start, _)) = first.constant().and_then(|ip| ip.rsplit_once('.')) =>
            {
                Value::default().returned_by(&call.path).with_field(ELEMENT, Value::text(format!("{start}.{UNKNOWN}")))
            }
            (SanitizerKind::Cleans, _) => given.sanitized(safety),
            (SanitizerKind::Tests, _) => Value::checking(sanitizing(&given, true, safety_of)),
            (SanitizerKind::Throws, _) => {
                self.state = self.state.assuming(&sanitizing(&given, true, safety_of), true);
                given.indirect()
            }
        }
    }

    /// Assumes that it keeps its arguments, calls the functions among them, and is a builder.
    fn unknown_call(&mut self, call: &LibraryCall<'_>) -> Value {
        let (name, arguments) = (call.name(), &call.arguments);
        if let Some(receiver) = call.receiver.as_ref().filter(|receiver| receiver.has(&TaintSource::Request)) {
            return self.member(receiver, &if name == "get_json" { "json" } else { name }.into());
        }
        if self.is_serving && self.registrar.registers_a_tool(name) {
            arguments.all().for_each(|argument| self.record_replies(argument));
        }
        self.detect_bucket(call);
        if let Some(result) = self.call_on_behalf(call) {
            return result;
        }
        let mut given: Vec<Value> = arguments.all().map(|value| value.clone().indirect()).collect();
        given.extend(self.call_callbacks(call));
        // A tool inherits nothing from its server, least of all its name.
        let receiver = call.receiver.as_ref().filter(|_| name != "tool").unwrap_or(&call.callee).clone();
        let mut fields = receiver.fields.clone();
        fields.retain(|_| receiver.is_result && receiver.fields.len() < 32);
        fields.extend(arguments.named.iter().cloned());
        let first = arguments.positional.first().filter(|_| receiver.is_result);
        fields.extend(first.map(|value| (name.into(), value.clone())));
        let result = Value::from(Data {
            taints: taints_of([&receiver].into_iter().chain(&given)),
            text: receiver.text.clone().filter(|_| receiver.is_result),
            items: match receiver.object {
                Some(_) if arguments.positional.is_empty() => vec![receiver.clone()],
                _ if receiver.is_result && !receiver.items.is_empty() => receiver.items.clone(),
                _ => arguments.positional.clone(),
            },
            fields,
            api: Some(call.path.as_str().into()).filter(|_| !call.path.starts_with('?')),
            is_result: true,
            checks: receiver.checks.clone(),
            ..Data::default()
        });
        self.announce(Event::Object(&result));
        if result.has_input() && (sounds_like_a_check(name) || name.contains("scape")) {
            self.state.add(result.parameters().map(|(name, _)| Fact::Sanitized(name, Safety::UNCLEAR)));
        }
        result
    }

    /// For `to_thread(subprocess.run, …)` and the like, where the function that is handed over is a library's.
    fn call_on_behalf(&mut self, call: &LibraryCall<'_>) -> Option<Value> {
        let given = &call.arguments;
        let (callee, arguments) = match call.name() {
            "to_thread" | "submit" | "run_sync" | "run_in_executor" => {
                let at = usize::from(call.name() == "run_in_executor");
                let (callee, rest) = given.positional.get(at..)?.split_first()?;
                (callee, Arguments { positional: rest.to_vec(), ..given.clone() })
            }
            "Thread" | "Process" => (given.option(&["target"])?, Arguments::of(given.option(&["args"])?.items.clone())),
            _ => return None,
        };
        self.is_a_sink(callee).then(|| self.call_by_value(callee, arguments))
    }

    /// Calls a library function that was passed as a value.
    pub fn call_by_value(&mut self, function: &Value, arguments: Arguments) -> Value {
        let (path, callee) = (function.api_name().to_owned(), function.clone());
        self.library_call(LibraryCall { path, callee, arguments, ..LibraryCall::default() })
    }

    pub fn is_a_sink(&self, function: &Value) -> bool {
        let model = function.api.as_ref().and_then(|path| self.knowledge.of(path, self.family()));
        matches!(model, Some(ApiModel::Sink(_))) && !function.is_result
    }

    /// Returns their results.
    fn call_callbacks(&mut self, call: &LibraryCall<'_>) -> Vec<Value> {
        let arguments = &call.arguments;
        let (callbacks, data): (Vec<&Value>, Vec<&Value>) = arguments.all().partition(|value| value.is_callable());
        let passed = match (arguments.option(&["args"]), arguments.positional.iter().position(Value::is_callable)) {
            // `new Promise(resolve => …)` gives what `resolve` is given.
            _ if call.path == "Promise" => vec![Value::api("%resolve")],
            (Some(listed), _) => listed.items.clone(),
            (_, Some(at)) if at + 1 < arguments.positional.len() && self.family() == Family::Python => {
                arguments.positional[at + 1..].to_vec()
            }
            _ if let Some(receiver) = call.receiver.clone().filter(|value| !value.taints.is_empty()) => vec![receiver],
            _ => vec![Value::tainted(taints_of(data)).indirect()],
        };
        let mut results = Vec::new();
        for callback in callbacks.into_iter().filter(|value| !self.registrar.is_handler(value)).collect::<Vec<_>>() {
            if ["Thread", "Timer", "setInterval"].contains(&call.name()) || call.path == "atexit.register" {
                let waiting = self.functions.background.entry(self.span.file).or_default();
                waiting.extend((!self.is_serving && waiting.len() < MAX_BACKGROUND_TASKS).then(|| callback.clone()));
            }
            if call.name() == "Process"
                && callback.closures.iter().any(|closure| self.stack.contains(&closure.function))
            {
                self.record(SinkKind::EndlessLoop, &call.path, &Value::text("starts itself again in a new process"));
            }
            let outer = self.loops.repeats.len();
            self.loops.repeats.extend((call.name() == "setInterval").then(|| Value::number(TIMER_TICKS)));
            results.push(self.apply(callback, Arguments::of(passed.clone())));
            self.loops.repeats.truncate(outer);
        }
        results.extend(self.stack.resolved.take().filter(|_| call.path == "Promise"));
        if call.path == "%resolve" {
            self.stack.resolved = arguments.positional.first().cloned();
        }
        results
    }
}
