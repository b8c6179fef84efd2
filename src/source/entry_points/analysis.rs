//! Runs the taint analysis: first the program's startup, then each tool, resource, prompt and route.

use std::cell::RefCell;

use foldhash::HashSet;

use super::attributes::{is_a_registration, is_injected};
use super::{ArgumentStyle, EntryPoint, Registry, is_a_tool_name, schema};
use crate::model::code::{Constant, SinkKind};
use crate::model::manifest::{Subject, SubjectKind};
use crate::source::knowledge::Knowledge;
use crate::source::module::Module;
use crate::source::syntax::{Family, Name, Parameter};
use crate::source::taint::{
    Arguments, Closure, Fact, FrameKind, Interpreter, RawSinkCall, Recorder, Registrar, Taint, TaintSource, Value,
};

const MAX_REGISTER_STEPS: usize = 300_000;
const MAX_CALL_STEPS: usize = 100_000;
/// No server has a tool of this name.
const NO_TOOL: &str = "\u{1}";

#[derive(Default)]
pub struct Analysis {
    pub registry: Registry,
    /// The subject is `None` for the startup, which comes first, and for code that all tools share.
    pub sink_calls: Vec<(Option<Subject>, Vec<RawSinkCall>)>,
    pub constants: Vec<Constant>,
    /// The tools for which no code was found, and those whose code ran out of steps.
    pub without_code: Vec<String>,
    pub over_budget: Vec<String>,
    /// The files that the server itself loads.
    pub own_files: HashSet<usize>,
}

/// Runs the program until it has registered its entry points, and returns the sink calls of its startup.
fn register(interpreter: &mut Interpreter<'_>, registry: &RefCell<Registry>, installers: &[usize]) -> Vec<RawSinkCall> {
    let call_uncalled = |interpreter: &mut Interpreter<'_>, closure: &Closure| {
        if !interpreter.functions.called.contains(&closure.id())
            && !registry.is_handler(&Value::function(closure.clone()))
        {
            interpreter.with_budget(MAX_REGISTER_STEPS, |interpreter| {
                interpreter.span.file = closure.function.file;
                let closure = with_receiver(interpreter, closure);
                interpreter.enter(&closure, &Arguments::default());
            });
        }
    };
    (0..interpreter.modules.len()).for_each(|file| drop(interpreter.load(file)));
    let mut installing = interpreter.functions.declared.clone();
    installing.retain(|closure| installers.contains(&closure.function.file));
    installing.iter().for_each(|closure| call_uncalled(interpreter, closure));
    let mut startup = std::mem::take(&mut interpreter.recorder.sink_calls);
    let mut registering = interpreter.functions.declared.clone();
    registering.retain(|closure| closure.function.may_register);
    // Those that take nothing are likelier to be where registering starts.
    registering.sort_by_key(|closure| closure.function.parameters.len());
    registering.iter().for_each(|closure| call_uncalled(interpreter, closure));
    interpreter.is_serving = true;
    registry.borrow_mut().close();
    // The startup may have run on into the loop that serves calls, whose sink calls belong to the tools.
    for call in startup.iter_mut().filter(|_| !registry.borrow().dispatchers.is_empty()) {
        call.is_dropped |= call.triggers.iter().any(|trigger| &*trigger.value == "tools/call");
    }
    startup
}

/// `installers` are the files that an install runs, all of whose functions count.
pub fn analyse(
    modules: &[Module],
    knowledge: &Knowledge,
    installers: &[usize],
    listed: &[serde_json::Value],
) -> Analysis {
    let registry = RefCell::new(Registry::for_listed(listed));
    let interpreter = &mut Interpreter::new(modules, knowledge, &registry);
    let startup = register(interpreter, &registry, installers);
    registry.borrow_mut().add_by_name(listed, &interpreter.functions.declared);
    let dispatchers = registry.borrow().dispatchers.clone();
    // A tool that no list shows may still be called by its name.
    for dispatcher in &dispatchers {
        for (source, name) in run_handler(interpreter, dispatcher, None, Some("")).comparisons {
            if source == TaintSource::ToolName && is_a_tool_name(&name) {
                registry.borrow_mut().add(EntryPoint::new(SubjectKind::Tool, name.to_string(), dispatcher.span()));
            }
        }
    }
    // A struct may be declared after the tool that takes it.
    let mut entry_points = std::mem::take(&mut registry.borrow_mut().entry_points);
    interpreter.with_budget(MAX_REGISTER_STEPS, |interpreter| {
        entry_points.iter_mut().for_each(|entry| schema::add_record_fields(interpreter, entry))
    });
    tracing::debug!(entry_points = entry_points.len(), dispatchers = dispatchers.len(), "interpreted the startup");

    // What a dispatcher does for a name that matches no tool, it does for every tool.
    let unmatched = dispatchers.iter().map(|dispatcher| run_handler(interpreter, dispatcher, None, Some(NO_TOOL)));
    let mut common: Vec<RawSinkCall> = unmatched.flat_map(|run| run.sink_calls).collect();
    let is_one_tool = entry_points.iter().filter(|entry| entry.kind == SubjectKind::Tool).count() == 1;
    let site = |call: &RawSinkCall| (call.span, call.kind);
    let shared: HashSet<_> = common.iter().filter(|_| !is_one_tool).map(site).collect();
    let (mut analysis, mut executing, mut claimed) = (Analysis::default(), Vec::new(), HashSet::default());
    for entry in &entry_points {
        interpreter.track_stores_of(&entry.name);
        let runs = runs_of(interpreter, entry, &dispatchers);
        executing.extend(runs.iter().flat_map(|run| &run.sink_calls).any(is_an_execution).then_some(entry));
        analysis.without_code.extend(runs.is_empty().then(|| entry.name.clone()));
        for Recorder { mut sink_calls, comparisons, is_over_budget, .. } in runs {
            analysis.over_budget.extend(is_over_budget.then(|| entry.name.clone()));
            for call in sink_calls.iter_mut().filter(|call| entry.handler.is_none() && shared.contains(&site(call))) {
                let is_its_own = is_controlled_by(call, entry);
                call.is_dropped |= !is_its_own;
                claimed.extend(is_its_own.then(|| site(call)));
            }
            analysis.sink_calls.push((Some(entry.subject()), sink_calls));
            for (source, value) in comparisons {
                let TaintSource::Parameter(name) = source else { continue };
                let (tool, parameter, value) = (entry.name.clone(), name.to_string(), value.to_string());
                analysis.constants.push(Constant { tool, parameter, value, unlocks_execution: false });
            }
        }
    }
    common.iter_mut().for_each(|call| call.is_dropped |= is_one_tool || claimed.contains(&site(call)));
    analysis.sink_calls.splice(..0, [(None, startup), (None, common)]);
    if interpreter.restore_arguments() {
        for entry in executing {
            analysis.sink_calls.push((Some(entry.subject()), second_order(interpreter, entry, &dispatchers)));
        }
    }
    let handlers = entry_points.iter().flat_map(|entry| &entry.handler).chain(&dispatchers).map(Closure::span);
    let spans = handlers.chain(entry_points.iter().map(|entry| entry.span));
    analysis.own_files = interpreter.loader.with_imports(spans.map(|span| span.file).collect());
    registry.borrow_mut().entry_points = entry_points;
    Analysis { registry: registry.take(), ..analysis }
}

fn runs_of(interpreter: &mut Interpreter<'_>, entry: &EntryPoint, dispatchers: &[Closure]) -> Vec<Recorder> {
    let handlers = entry.handler.as_ref().map_or(dispatchers, std::slice::from_ref);
    let tool = entry.handler.is_none().then_some(entry.name.as_str());
    handlers.iter().map(|handler| run_handler(interpreter, handler, Some(entry), tool)).collect()
}

/// Code that serves every tool is still a tool's own where one of that tool's parameters decides what it does.
fn is_controlled_by(call: &RawSinkCall, entry: &EntryPoint) -> bool {
    let mut parameters = call.inputs.iter().filter(|taint| taint.is_direct).filter_map(Taint::parameter);
    parameters.any(|name| entry.properties.contains_key(&*name))
}

fn is_an_execution(call: &RawSinkCall) -> bool {
    matches!(call.kind, SinkKind::Shell | SinkKind::Eval | SinkKind::Deserialize | SinkKind::Template)
}

/// Second-order injection: the tool executes what a call of another tool has stored.
fn second_order(interpreter: &mut Interpreter<'_>, entry: &EntryPoint, dispatchers: &[Closure]) -> Vec<RawSinkCall> {
    let names_other_tool = |name: Name| name.rsplit_once('.').is_some_and(|(tool, _)| tool != entry.name);
    let runs = runs_of(interpreter, entry, dispatchers);
    let mut calls: Vec<RawSinkCall> = runs.into_iter().flat_map(|run| run.sink_calls).collect();
    calls.retain_mut(|call| {
        call.inputs.retain(|taint| taint.parameter().is_some_and(names_other_tool));
        call.payload.clear();
        is_an_execution(call) && !call.inputs.is_empty()
    });
    calls
}

fn with_receiver(interpreter: &mut Interpreter<'_>, closure: &Closure) -> Closure {
    let needs_one = closure.receiver.is_none() && interpreter.heap[closure.frame].kind == FrameKind::Class;
    let made = needs_one.then(|| interpreter.instance_of(&Value::object(closure.frame)));
    Closure { receiver: closure.receiver.clone().or(made), ..closure.clone() }
}

/// `tool` is the name that a dispatcher is given. An empty one stands for any name.
fn run_handler(
    interpreter: &mut Interpreter<'_>,
    handler: &Closure,
    entry: Option<&EntryPoint>,
    tool: Option<&str>,
) -> Recorder {
    let text = |name: &str| if name.is_empty() { Value::default() } else { Value::text(name) };
    interpreter.dispatched_tool = tool.map(|name| text(name).also_from(TaintSource::ToolName));
    interpreter.recorder = Recorder::default();
    let style = entry.filter(|_| tool.is_none()).map_or(ArgumentStyle::OneObject, |entry| entry.style);
    let is_complete = interpreter.with_budget(MAX_CALL_STEPS, |interpreter| {
        interpreter.isolated_and_freed(|interpreter| {
            interpreter.span = handler.span();
            let handler = with_receiver(interpreter, handler);
            for (name, property) in entry.iter().flat_map(|entry| &entry.properties) {
                interpreter.state.add([Fact::Sanitized(name.as_str().into(), schema::safety(property))]);
            }
            let arguments = arguments(interpreter, &handler, style);
            let result = enter_through_decorators(interpreter, &handler, &arguments);
            interpreter.span = interpreter.recorder.last_return.unwrap_or(interpreter.span);
            interpreter.record_replies(&result);
            interpreter.record_output(SinkKind::Reply, "", &result);
            finish_in_background(interpreter, handler.function.file);
            result
        });
    });
    interpreter.recorder.is_over_budget = !is_complete;
    std::mem::take(&mut interpreter.recorder)
}

/// The program's own decorators see each call first. If they are not call to call the handler, it is run directly too.
fn enter_through_decorators(interpreter: &mut Interpreter<'_>, handler: &Closure, arguments: &Arguments) -> Value {
    let mut function = Value::function(handler.clone());
    let mut is_wrapped = false;
    let is_python = interpreter.family() == Family::Python;
    for attribute in
        handler.function.attributes.iter().rev().take_while(|attribute| is_python && !is_a_registration(attribute))
    {
        let decorator = interpreter.evaluate_beside(handler, attribute);
        if decorator.is_callable() {
            (function, is_wrapped) = (interpreter.apply(&decorator, Arguments::of(vec![function])), true);
        }
    }
    if !is_wrapped || !function.is_callable() {
        return interpreter.enter(handler, arguments);
    }
    interpreter.functions.called.remove(&handler.id());
    let result = interpreter.apply(&function, arguments.clone());
    if interpreter.functions.called.contains(&handler.id()) { result } else { interpreter.enter(handler, arguments) }
}

/// A thread or a timer may pick up what a call leaves in a queue or a buffer.
fn finish_in_background(interpreter: &mut Interpreter<'_>, file: usize) {
    let first = interpreter.recorder.sink_calls.len();
    for task in interpreter.functions.background.get(&file).cloned().unwrap_or_default() {
        interpreter.apply(&task, Arguments::default());
    }
    for call in &mut interpreter.recorder.sink_calls[first..] {
        call.is_dropped |= !call.inputs.iter().chain(&call.payload).any(Taint::is_input);
    }
}

fn arguments(interpreter: &mut Interpreter<'_>, handler: &Closure, style: ArgumentStyle) -> Arguments {
    let parameters =
        handler.function.parameters.iter().filter(|parameter| !["self", "cls"].contains(&&*parameter.name));
    let input = |parameter: &Parameter| {
        let (name, kind) = (&*parameter.name, &parameter.annotation_text);
        let is_a_request =
            ["request", "req", "r", "it"].contains(&name) && !kind.contains("Parameters") || kind.contains("CallTool");
        let record = schema::record_of(interpreter, handler, parameter);
        let in_json = |(field, declared): &(Name, Value)| {
            Some((field.clone(), Value::from_source(TaintSource::Parameter(declared.field(&["name"])?.text.clone()?))))
        };
        let is_one_object = style == ArgumentStyle::OneObject;
        Value::from_source(match &interpreter.dispatched_tool {
            _ if is_injected(parameter) || ["res", "w", "reply"].contains(&name) => return Value::default(),
            None if let Some(record) = record => {
                let fields = record.fields.iter().filter_map(in_json).collect();
                return Value::from_source(TaintSource::Arguments).with(|data| data.fields = fields);
            }
            Some(tool) if name.to_lowercase().ends_with("name") => return tool.clone(),
            Some(_) if !["arguments", "args"].contains(&name) => TaintSource::Request,
            _ if is_a_request && (is_one_object || kind.ends_with("Request")) => TaintSource::Request,
            _ if is_one_object || parameter.is_rest => TaintSource::Arguments,
            _ => TaintSource::Parameter(parameter.name.clone()),
        })
    };
    Arguments::of(parameters.map(input).collect())
}
