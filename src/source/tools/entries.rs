//! Walks a program from each of its ways in: loading it, and calling each tool, resource, prompt and route.

use std::sync::Arc;

use foldhash::HashSet;

use super::attributes::{is_a_registration, is_injected};
use super::{Definition, Style, schema};
use crate::model::code::{Constant, SinkKind};
use crate::model::manifest::{Subject, SubjectKind};
use crate::source::engine::{Arguments, Closure, FrameKind, Machine, Seen, Source, Span, Taint, Value};
use crate::source::syntax::{Family, Name};

const STEPS_TO_REGISTER: usize = 300_000;
const STEPS_FOR_A_CALL: usize = 100_000;
/// No server has a tool of this name.
const NO_TOOL: &str = "\u{1}";

#[derive(Default)]
pub struct Followed {
    /// `None` for what is done on loading, or for every tool alike.
    pub sink_calls: Vec<(Option<Subject>, Vec<Seen>)>,
    pub constants: Vec<Constant>,
    /// The tools for which no code was found, and those whose code was too long to follow to its end.
    pub without_code: Vec<String>,
    pub cut_short: Vec<String>,
    /// The files that the server itself loads.
    pub own_files: HashSet<usize>,
}

struct Walk {
    seen: Vec<Seen>,
    compared: Vec<(Source, Name)>,
    is_whole: bool,
}

/// Runs the program as far as it has registered all that it offers, and returns what it did on loading.
fn register(machine: &mut Machine<'_>, installers: &[usize]) -> Vec<Seen> {
    (0..machine.modules.len()).for_each(|file| drop(machine.load(file)));
    for closure in machine.declared.clone().iter().filter(|it| installers.contains(&it.function.file)) {
        call_blindly(machine, closure);
    }
    let mut on_loading = std::mem::take(&mut machine.seen);
    // Those that take nothing are likelier to be where registering starts.
    let mut uncalled: Vec<Closure> = machine.declared.iter().filter(|it| it.function.may_register).cloned().collect();
    uncalled.sort_by_key(|closure| closure.function.parameters.len());
    uncalled.iter().for_each(|closure| call_blindly(machine, closure));
    machine.registry.is_closed = true;
    let registry = &mut machine.registry;
    if registry.dispatchers.is_empty()
        && registry.definitions.iter().all(|it| it.kind != SubjectKind::Tool || it.handler.is_none())
    {
        let mut known = HashSet::default();
        registry.protocol_readers.retain(|it| known.insert(Arc::as_ptr(&it.function)));
        registry.dispatchers = std::mem::take(&mut registry.protocol_readers);
    }
    if !machine.registry.dispatchers.is_empty() {
        // Loading may have run on into the loop that serves calls. What a call does is told of its tool.
        let is_of_a_call = |seen: &&mut Seen| seen.triggers.iter().any(|it| &*it.value == "tools/call");
        on_loading.iter_mut().filter(is_of_a_call).for_each(|seen| seen.is_dropped = true);
    }
    machine.registry.name_mounted_tools();
    name_dispatched_tools(machine);
    on_loading
}

/// `installers` are the files that an install runs, all of whose functions count.
pub fn follow(machine: &mut Machine<'_>, installers: &[usize]) -> Followed {
    let mut followed = Followed { sink_calls: vec![(None, register(machine, installers))], ..Followed::default() };
    let dispatchers = machine.registry.dispatchers.clone();
    // A struct may be declared after the tool that takes it.
    let mut definitions = std::mem::take(&mut machine.registry.definitions);
    machine.within(STEPS_TO_REGISTER, |machine| definitions.iter_mut().for_each(|it| machine.add_record_fields(it)));
    machine.registry.definitions = definitions.clone();
    let mut common: Vec<Seen> = dispatchers.iter().flat_map(|it| walk(machine, it, None, Some(NO_TOOL)).seen).collect();
    let is_one_tool = definitions.iter().filter(|it| it.kind == SubjectKind::Tool).count() == 1;
    let shared: HashSet<(Span, SinkKind)> =
        common.iter().filter(|_| !is_one_tool).map(|it| (it.span, it.kind)).collect();
    let (mut executing, mut claimed) = (Vec::new(), HashSet::default());
    let place_of_common = followed.sink_calls.len();
    for definition in &definitions {
        machine.keep_arguments_of(Some(&definition.name));
        let walks = walks_of(machine, definition, &dispatchers);
        executing.extend(walks.iter().flat_map(|it| &it.seen).any(is_an_execution).then_some(definition));
        followed.without_code.extend(walks.is_empty().then(|| definition.name.clone()));
        for Walk { mut seen, compared, is_whole } in walks {
            followed.cut_short.extend((!is_whole).then(|| definition.name.clone()));
            for sink_call in
                seen.iter_mut().filter(|it| definition.handler.is_none() && shared.contains(&(it.span, it.kind)))
            {
                let is_its_own = is_steered_by(sink_call, definition);
                sink_call.is_dropped |= !is_its_own;
                claimed.extend(is_its_own.then_some((sink_call.span, sink_call.kind)));
            }
            followed.sink_calls.push((Some(definition.subject()), seen));
            followed.constants.extend(compared.into_iter().filter_map(|(source, value)| match source {
                Source::Parameter(name) => Some(Constant {
                    unlocks_execution: false,
                    tool: definition.name.clone(),
                    parameter: name.to_string(),
                    value: value.to_string(),
                }),
                _ => None,
            }));
        }
    }
    common.iter_mut().for_each(|it| it.is_dropped |= is_one_tool || claimed.contains(&(it.span, it.kind)));
    followed.sink_calls.insert(place_of_common, (None, common));
    if machine.recall_arguments() {
        followed
            .sink_calls
            .extend(executing.iter().map(|it| (Some(it.subject()), runs_of_kept(machine, it, &dispatchers))));
    }
    let handlers =
        definitions.iter().filter_map(|it| it.handler.as_ref()).chain(&dispatchers).map(|it| it.function.file);
    followed.own_files = machine.with_imports(handlers.chain(definitions.iter().map(|it| it.span.file)).collect());
    followed
}

fn walks_of(machine: &mut Machine<'_>, definition: &Definition, dispatchers: &[Closure]) -> Vec<Walk> {
    match &definition.handler {
        Some(handler) => vec![walk(machine, handler, Some(definition), None)],
        None => dispatchers.iter().map(|it| walk(machine, it, Some(definition), Some(&definition.name))).collect(),
    }
}

/// Code that serves every tool is still a tool's own where one of that tool's parameters decides what it does.
fn is_steered_by(sink_call: &Seen, definition: &Definition) -> bool {
    let mut parameters = sink_call.inputs.iter().filter(|it| it.is_direct).filter_map(Taint::parameter);
    parameters.any(|name| definition.properties.iter().any(|(declared, _)| **declared == *name))
}

fn is_an_execution(seen: &Seen) -> bool {
    matches!(seen.kind, SinkKind::Shell | SinkKind::Eval | SinkKind::Deserialize | SinkKind::Template)
}

/// Where a tool runs what an earlier call of another has left in the program's state.
fn runs_of_kept(machine: &mut Machine<'_>, definition: &Definition, dispatchers: &[Closure]) -> Vec<Seen> {
    let is_anothers = |taint: &Taint| {
        let tool = taint.parameter().and_then(|name| Some(name.rsplit_once('.')?.0.to_owned()));
        tool.is_some_and(|tool| tool != definition.name)
    };
    let mut runs: Vec<Seen> = walks_of(machine, definition, dispatchers).into_iter().flat_map(|it| it.seen).collect();
    runs.retain_mut(|seen| {
        seen.inputs.retain(is_anothers);
        seen.payload.clear();
        is_an_execution(seen) && !seen.inputs.is_empty()
    });
    runs
}

fn with_receiver(machine: &mut Machine<'_>, closure: &Closure) -> Closure {
    let needs_one = closure.receiver.is_none() && machine.frames[closure.frame].kind == FrameKind::Class;
    let made = needs_one.then(|| machine.instance_of(&Value::object(closure.frame)));
    Closure { receiver: closure.receiver.clone().or(made), ..closure.clone() }
}

fn call_blindly(machine: &mut Machine<'_>, closure: &Closure) {
    let function = Value::default().with(|data| data.closures.push(closure.clone()));
    if !machine.called.contains(&Arc::as_ptr(&closure.function)) && !machine.registry.handles(&function) {
        machine.within(STEPS_TO_REGISTER, |machine| {
            machine.span.file = closure.function.file;
            let closure = with_receiver(machine, closure);
            machine.enter(&closure, &Arguments::default());
        });
    }
}

/// A tool that no list shows may still be called by its name.
fn name_dispatched_tools(machine: &mut Machine<'_>) {
    for dispatcher in machine.registry.dispatchers.clone() {
        let names = walk(machine, &dispatcher, None, Some(""))
            .compared
            .into_iter()
            .filter(|(source, _)| *source == Source::ToolName);
        for (_, name) in names.filter(|(_, name)| super::is_a_tool_name(&&**name)) {
            let span = Span { file: dispatcher.function.file, line: dispatcher.function.line };
            let (description, properties, handler, style) = Default::default();
            machine.registry.add(Definition {
                kind: SubjectKind::Tool,
                name: name.to_string(),
                description,
                properties,
                handler,
                style,
                span,
            });
        }
    }
}

/// `tool` is the name that a low-level handler is given. Empty is any.
fn walk(machine: &mut Machine<'_>, handler: &Closure, definition: Option<&Definition>, tool: Option<&str>) -> Walk {
    let named = |name: &str| {
        if name.is_empty() { Value::default() } else { Value::text(name) }
            .with(|data| data.taints = Value::from_source(Source::ToolName).taints.clone())
    };
    machine.registry.dispatching = tool.map(named);
    (machine.seen, machine.replied, machine.compared) = Default::default();
    let style = definition.filter(|_| tool.is_none()).map_or(Style::Together, |it| it.style);
    let is_whole = machine.within(STEPS_FOR_A_CALL, |machine| {
        machine.aside_and_forget(|machine| {
            machine.span = Span { file: handler.function.file, line: handler.function.line };
            let handler = with_receiver(machine, handler);
            definition
                .iter()
                .flat_map(|it| &it.properties)
                .for_each(|(name, property)| machine.assume(name, schema::safety(property)));
            let arguments = arguments(machine, &handler, style);
            let result = enter_through_decorators(machine, &handler, &arguments);
            machine.note_replies(&result);
            machine.kind(SinkKind::Reply, "", &Value::default(), std::slice::from_ref(&result));
            finish_in_background(machine, handler.function.file);
            result
        });
    });
    Walk { seen: std::mem::take(&mut machine.seen), compared: std::mem::take(&mut machine.compared), is_whole }
}

/// A decorator of the program's own sees each call first. Where it cannot be followed to the handler, that is walked too.
fn enter_through_decorators(machine: &mut Machine<'_>, handler: &Closure, arguments: &Arguments) -> Value {
    let mut function = Value::default().with(|data| data.closures.push(handler.clone()));
    let mut is_wrapped = false;
    let is_python = machine.family() == Family::Python;
    for attribute in handler.function.attributes.iter().rev().take_while(|it| is_python && !is_a_registration(it)) {
        let decorator = machine.beside(handler, attribute);
        if !decorator.closures.is_empty() {
            (function, is_wrapped) = (machine.apply(&decorator, Arguments::of(vec![function])), true);
        }
    }
    if !is_wrapped || function.closures.is_empty() {
        return machine.enter(handler, arguments);
    }
    machine.called.remove(&Arc::as_ptr(&handler.function));
    let result = machine.apply(&function, arguments.clone());
    if machine.called.contains(&Arc::as_ptr(&handler.function)) { result } else { machine.enter(handler, arguments) }
}

/// What a call leaves in a queue or a buffer, a thread or a timer may take further.
fn finish_in_background(machine: &mut Machine<'_>, file: usize) {
    let first = machine.seen.len();
    for task in machine.background.get(&file).cloned().unwrap_or_default() {
        machine.apply(&task, Arguments::default());
    }
    for seen in &mut machine.seen[first..] {
        seen.is_dropped |= !seen.inputs.iter().chain(&seen.payload).any(Taint::is_input);
    }
}

fn arguments(machine: &mut Machine<'_>, handler: &Closure, style: Style) -> Arguments {
    let parameters = handler.function.parameters.iter().filter(|it| !["self", "cls"].contains(&&*it.name));
    let input = |parameter: &crate::source::syntax::Parameter| {
        let (name, kind) = (&*parameter.name, &parameter.annotation_text);
        let is_a_request =
            ["request", "req", "r", "it"].contains(&name) && !kind.contains("Parameters") || kind.contains("CallTool");
        let record = machine.record_of(handler, parameter).filter(|_| machine.registry.dispatching.is_none());
        let in_json = |(field, said): &(Name, Value)| {
            Some((field.clone(), Value::from_source(Source::Parameter(said.field(&["name"])?.text.clone()?))))
        };
        match &machine.registry.dispatching {
            _ if is_injected(parameter) || ["res", "w", "reply"].contains(&name) => Value::default(),
            _ if let Some(record) = record => Value::from_source(Source::Arguments)
                .with(|data| data.fields = record.fields.iter().filter_map(in_json).collect()),
            Some(tool) if name.to_lowercase().ends_with("name") => tool.clone(),
            Some(_) if !["arguments", "args"].contains(&name) => Value::from_source(Source::Request),
            _ if is_a_request && (style == Style::Together || kind.ends_with("Request")) => {
                Value::from_source(Source::Request)
            }
            _ if style == Style::Together || parameter.is_rest => Value::from_source(Source::Arguments),
            _ => Value::from_source(Source::Parameter(parameter.name.clone())),
        }
    };
    Arguments::of(parameters.map(input).collect())
}
