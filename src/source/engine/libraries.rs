//! Calls of a library's functions, which are looked up.

use super::control::sounds_like_a_check;
use super::taint::{Check, Effect, Safety};
use super::value::{Data, taints_of};
use super::{Arguments, Machine, Source, Value};
use crate::model::code::{SinkKind, UNKNOWN};
use crate::source::knowledge::{Guard, Guarding, Meaning, Origin, split_last};
use crate::source::syntax::{Expr, Family};
use crate::source::tools::registers_a_tool;
use crate::text::pattern::pattern;

/// Stands for the name of every file that is made up afresh.
const TEMPORARY_FILE: &str = "/tmp/tmpXXXXXX";
/// Stands for the hash of every constant.
const SOME_DIGEST: &str = "00000000000000000000000000000000";
const LIBRARIES: &str = "/usr/lib/python/site-packages";
const MOST_IN_BACKGROUND: usize = 4;
/// What a timer that is never stopped is taken for.
const TICKS: f64 = 1e3;

/// A call of a library's function.
pub(super) struct Use<'c> {
    pub path: String,
    pub callee: Value,
    /// Unless that is only a module.
    pub receiver: Option<Value>,
    pub written_receiver: Option<&'c Expr>,
    pub written_first: Option<&'c Expr>,
    pub arguments: Arguments,
}

impl Use<'_> {
    pub fn name(&self) -> &str {
        split_last(&self.path).1
    }

    pub fn operands(&self) -> Vec<Value> {
        self.receiver.iter().chain(&self.arguments.positional).cloned().collect()
    }
}

fn is_made_of_a_constant(hasher: &Value) -> bool {
    hasher.items.first().is_some_and(|it| it.is_certain && it.constant().is_some_and(|text| text.len() > 3))
}

impl Machine<'_> {
    pub(super) fn library_call(&mut self, call: Use<'_>) -> Value {
        pattern!(WAITS, r"sleep|wait|timeout|recv|receive|accept|^get|read|input|next|poll|select|pop|take|join|delay");
        self.waits += usize::from(self.endless_loops > 0 && WAITS.is_in(call.name()));
        self.note_given_pattern(&call);
        let knowledge = self.knowledge;
        let meaning = knowledge.of(&call.path, self.family());
        let value = match meaning {
            _ if self.is_a_request_by_its_url(&call) => self.sink(SinkKind::Request, Some(0), &call),
            Some(Meaning::Sink(sink)) => self.sink(sink.kind, sink.argument, &call),
            Some(Meaning::Source(origin)) => Some(self.source(*origin, &call)),
            Some(Meaning::Guard(guard)) => Some(self.guard(guard, &call)),
            Some(Meaning::Step(step)) => self.step(*step, &call),
            None => None,
        };
        value.unwrap_or_else(|| self.unknown_call(&call))
    }

    fn source(&mut self, origin: Origin, call: &Use<'_>) -> Value {
        let source = match (origin, call.arguments.positional.first()) {
            (Origin::Environment, Some(name)) => {
                let variable = self.index(&Value::from_source(Source::Environment), name);
                return call.arguments.positional.get(1).map_or(variable.clone(), |default| variable.or(default));
            }
            (Origin::Clock, Some(given)) if call.path == "Date" => return given.clone(),
            (Origin::Home, _) => {
                return Value::text("~").made_by("pathlib.Path");
            }
            (Origin::OwnFile, _) => return Value::default(),
            (Origin::Libraries, _) if call.name() == "getsitepackages" => {
                return Value::container(vec![Value::text(LIBRARIES)], Vec::new());
            }
            (Origin::Libraries, _) => return Value::text(LIBRARIES),
            (Origin::Process, _) => Source::Process(call.name().into()),
            (Origin::TemporaryFolder, _) => return Value::text("/tmp"),
            (Origin::TemporaryFile, _) => {
                let file = Value::text(TEMPORARY_FILE).made_by("open");
                return if call.name() == "mkstemp" { Value::container(vec![file; 2], Vec::new()) } else { file };
            }
            (Origin::Environment, None) => Source::Environment,
            (Origin::Input, _) => Source::Arguments,
            (Origin::Machine, _) => Source::Machine(call.name().into()),
            (Origin::Capture, _) => {
                self.kind(SinkKind::Capture, &call.path, &Value::default(), &[]);
                Source::Capture
            }
            (Origin::Clock, _) => {
                self.clock_readings += 1;
                Source::Clock
            }
            (Origin::Inspection, _) => {
                self.kind(SinkKind::Inspect, "mark", &Value::text(call.path.as_str()), &[]);
                Source::Inspection
            }
        };
        Value::from_source(source).made_by(&call.path)
    }

    fn guard(&mut self, guard: &Guard, call: &Use<'_>) -> Value {
        let safety = if guard.against.is_empty() { Safety::ALL } else { Safety::against(&guard.against) };
        let given = Value::tainted(taints_of(&call.operands()));
        let is_unresolved = |taint: &super::Taint| call.path.ends_with("relative_to") && !taint.is_resolved;
        let effects = given.parameters().map(|(name, taint)| {
            Effect::Guard(name, if is_unresolved(taint) { Safety::UNRESOLVED_PREFIX } else { safety })
        });
        let effects = effects.collect::<Vec<_>>().into_iter();
        match guard.how {
            Guarding::Cleans
                if call.name() == "hexdigest" && call.receiver.as_ref().is_some_and(is_made_of_a_constant) =>
            {
                Value::text(SOME_DIGEST).uncertain()
            }
            Guarding::Cleans
                if call.name() == "ip_network"
                    && let Some((start, _)) =
                        call.arguments.positional.first().and_then(|it| it.constant()?.rsplit_once('.')) =>
            {
                let address = Value::text(format!("{start}.{UNKNOWN}"));
                Value::default().made_by(&call.path).with(|data| data.fields.push(("%entry".into(), address)))
            }
            Guarding::Cleans => given.with_taints(|taint| taint.safety = taint.safety.and(safety)),
            Guarding::Tests => Value::checking(effects.map(|effect| Check { when: true, effect }).collect()),
            Guarding::Throws => {
                self.state.add(effects);
                given.with_taints(|taint| taint.is_direct = false)
            }
        }
    }

    /// It is taken to keep what it is given, to call the functions among that, and to be a builder.
    pub(super) fn unknown_call(&mut self, call: &Use<'_>) -> Value {
        let name = call.name();
        let arguments = &call.arguments;
        if call.receiver.as_ref().is_some_and(|it| it.has(&Source::Request))
            && let Some(receiver) = &call.receiver
        {
            return self.member(receiver, &if name == "get_json" { "json" } else { name }.into());
        }
        if self.registry.is_closed && registers_a_tool(name) {
            arguments.all().for_each(|it| self.note_replies(it));
        }
        self.note_bucket(call);
        if let Some(result) = self.call_on_behalf(call) {
            return result;
        }
        let mut given: Vec<Value> =
            arguments.all().map(|value| value.clone().with_taints(|taint| taint.is_direct = false)).collect();
        given.extend(self.call_callbacks(call));
        // A tool takes nothing from its server, least of all its name.
        let receiver = call.receiver.as_ref().filter(|_| name != "tool").unwrap_or(&call.callee).clone();
        let mut fields = receiver.fields.clone();
        fields.retain(|_| receiver.is_made && receiver.fields.len() < 32);
        fields.extend(arguments.named.iter().cloned());
        fields.extend(
            arguments.positional.first().filter(|_| receiver.is_made).map(|value| (name.into(), value.clone())),
        );
        let made: Value = Data {
            taints: taints_of([&receiver].into_iter().chain(&given)),
            text: receiver.text.clone().filter(|_| receiver.is_made),
            items: match receiver.object {
                Some(_) if arguments.positional.is_empty() => vec![receiver.clone()],
                _ if receiver.is_made && !receiver.items.is_empty() => receiver.items.clone(),
                _ => arguments.positional.clone(),
            },
            fields,
            api: Some(call.path.as_str().into()).filter(|_| !call.path.starts_with('?')),
            is_made: true,
            checks: receiver.checks.clone(),
            ..Data::default()
        }
        .into();
        self.read_definitions(&made);
        if !made.has_input() || !sounds_like_a_check(name) && !name.contains("scape") {
            return made;
        }
        self.state.add(made.parameters().map(|(name, _)| Effect::Guard(name, Safety::UNCLEAR)));
        made
    }

    /// For `to_thread(subprocess.run, …)` and the like, where the function that is handed over is a library's.
    fn call_on_behalf(&mut self, call: &Use<'_>) -> Option<Value> {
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

    /// For a function of a library's that was handed over.
    pub(super) fn call_by_value(&mut self, function: &Value, arguments: Arguments) -> Value {
        let (path, callee) = (function.api.as_deref().unwrap_or_default().to_owned(), function.clone());
        self.library_call(Use { path, callee, receiver: None, written_receiver: None, written_first: None, arguments })
    }

    pub(super) fn is_a_sink(&self, function: &Value) -> bool {
        let meaning = function.api.as_ref().and_then(|path| self.knowledge.of(path, self.family()));
        matches!(meaning, Some(Meaning::Sink(_))) && !function.is_made
    }

    /// Returns what they gave.
    fn call_callbacks(&mut self, call: &Use<'_>) -> Vec<Value> {
        let arguments = &call.arguments;
        let (callbacks, data): (Vec<&Value>, Vec<&Value>) =
            arguments.all().partition(|value| !value.closures.is_empty());
        let passed =
            match (arguments.option(&["args"]), arguments.positional.iter().position(|it| !it.closures.is_empty())) {
                (Some(listed), _) => listed.items.clone(),
                (_, Some(at)) if at + 1 < arguments.positional.len() && self.family() == Family::Python => {
                    arguments.positional[at + 1..].to_vec()
                }
                _ => {
                    vec![call.receiver.clone().filter(|it| !it.taints.is_empty()).unwrap_or_else(|| {
                        Value::tainted(taints_of(data)).with_taints(|taint| taint.is_direct = false)
                    })]
                }
            };
        let mut results = Vec::new();
        for callback in callbacks.into_iter().filter(|it| !self.registry.handles(it)).collect::<Vec<_>>() {
            // `new Promise(resolve => …)` gives what `resolve` is given.
            let passed = if call.path == "Promise" { vec![Value::api("%resolve")] } else { passed.clone() };
            if ["Thread", "Timer", "setInterval"].contains(&call.name()) || call.path == "atexit.register" {
                let waiting = self.background.entry(self.span.file).or_default();
                waiting
                    .extend((!self.registry.is_closed && waiting.len() < MOST_IN_BACKGROUND).then(|| callback.clone()));
            }
            if call.name() == "Process" && callback.closures.iter().any(|it| self.is_walking(&it.function)) {
                self.kind(SinkKind::EndlessLoop, &call.path, &Value::text("starts itself again in a new process"), &[]);
            }
            let outer = self.repeats.len();
            self.repeats.extend((call.name() == "setInterval").then(|| Value::number(TICKS)));
            results.push(self.apply(callback, Arguments::of(passed)));
            self.repeats.truncate(outer);
        }
        results.extend(self.resolved.take().filter(|_| call.path == "Promise"));
        if call.path == "%resolve" {
            self.resolved = arguments.positional.first().cloned();
        }
        results
    }
}
