//! Entry points that a decorator, an annotation or an attribute declares, and what a handler's signature says.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::registrations::ROUTE_CALLS;
use super::{ArgumentStyle, EntryPoint, Finder, is_a_tool_name, schema, text_of};
use crate::model::manifest::SubjectKind;
use crate::source::syntax::{Expr, Family, Function, Parameter};
use crate::source::taint::{Arguments, Closure, FrameKind, Value};
use crate::text::words;

/// The SDK fills these, and no caller does.
const INJECTED: &[&str] =
    &["self", "cls", "ctx", "context", "server_context", "extra", "exchange", "cancellationToken", "_ctx"];
const INJECTED_TYPES: &[&str] =
    &["Context", "CancellationToken", "McpServer", "HttpClient", "Service", "ILogger", "Response"];

pub fn is_injected(parameter: &Parameter) -> bool {
    // A bundler numbers the names that clash.
    let name = parameter.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '$');
    // An ordinary parameter may have such a name too.
    let (kind, plain) =
        (&parameter.annotation_text, ["str", "dict", "list", "Optional[str", "Optional[dict", "Annotated[str"]);
    let is_plain = plain.iter().any(|start| kind.starts_with(start));
    INJECTED.contains(&name) && !is_plain || INJECTED_TYPES.iter().any(|injected| kind.contains(injected))
}

fn kind_of(attribute: &Expr) -> Option<SubjectKind> {
    match attribute.last_name() {
        "tool" | "Tool" | "McpTool" | "McpServerTool" => Some(SubjectKind::Tool),
        "resource" | "McpResource" | "McpServerResource" => Some(SubjectKind::Resource),
        "prompt" | "McpPrompt" | "McpServerPrompt" => Some(SubjectKind::Prompt),
        name => ROUTE_CALLS.contains(&name).then_some(SubjectKind::Route),
    }
}

pub fn is_a_registration(attribute: &Expr) -> bool {
    kind_of(attribute).is_some() || attribute.last_name() == "call_tool"
}

fn default_name(function: &str, family: Family) -> String {
    if family == Family::CSharp { words(function.trim_end_matches("Async")).join("_") } else { function.to_owned() }
}

impl Finder<'_, '_> {
    pub fn read_function(&mut self, function: &Value) {
        let (closure, family) = (&function.closures[0], self.interpreter.family());
        if closure.function.names_tool_calls {
            self.registry.borrow_mut().protocol_readers.push(closure.clone());
        }
        if family == Family::Rust && &*closure.function.name == "call_tool"
            || closure.function.has_attribute("call_tool")
        {
            self.registry.borrow_mut().add_dispatcher(function);
        }
        // Only the SDK calls it, and inside another function nothing else would find it.
        if closure.function.has_attribute("list_tools") && self.interpreter.heap[closure.frame].kind == FrameKind::Call
        {
            self.interpreter.isolated(|interpreter| interpreter.enter(closure, &Arguments::default()));
        }
        for attribute in &closure.function.attributes {
            let Some(kind) = kind_of(attribute) else {
                self.register_by_own_decorator(attribute, function);
                continue;
            };
            let given = self.arguments_of(attribute);
            self.interpreter.span.line = closure.function.line;
            if kind == SubjectKind::Route {
                self.add_route(given.positional.first(), function);
                continue;
            }
            let decorator = if let Expr::Call(call) = attribute { &call.callee } else { attribute };
            if let Expr::Field(server, _) = decorator {
                let server = self.interpreter.evaluate(server);
                self.registry.borrow_mut().servers.insert(closure.id(), server);
            }
            // An unnamed value is the description in Java, and wherever it cannot be a tool's name.
            let unnamed = given.positional.first();
            let is_prose = text_of(unnamed).is_some_and(|text| !is_a_tool_name(&text) || text.ends_with('.'));
            let describes = kind == SubjectKind::Tool && is_prose || family == Family::Java;
            let name = text_of(given.option(&["uri"]).or(unnamed.filter(|_| !describes)).or(given.option(&["name"])));
            let name = name.unwrap_or_else(|| default_name(&closure.function.name, family));
            let beside = self.description_among(&closure.function.attributes);
            let takes_an_object = matches!(family, Family::Rust | Family::JavaScript);
            self.register(EntryPoint {
                description: text_of(given.option(&["description"]).or(unnamed.filter(|_| describes))).or(beside),
                handler: Some(closure.clone()),
                style: if takes_an_object { ArgumentStyle::OneObject } else { ArgumentStyle::Separate },
                ..EntryPoint::new(kind, name, closure.span())
            });
        }
    }

    fn register_by_own_decorator(&mut self, attribute: &Expr, function: &Value) {
        let is_registered_anyway = function.closures[0].function.attributes.iter().any(is_a_registration);
        if self.interpreter.family() != Family::Python || is_registered_anyway {
            return;
        }
        let decorator = self.interpreter.evaluate(attribute);
        if decorator.closures.iter().any(|closure| closure.function.may_register) {
            let outer = self.registry.borrow_mut().decorated.replace(function.closures[0].clone());
            self.interpreter.apply(&decorator, Arguments::of(vec![function.clone()]));
            self.registry.borrow_mut().decorated = outer;
        }
    }

    fn arguments_of(&mut self, attribute: &Expr) -> Arguments {
        if let Expr::Call(call) = attribute { self.interpreter.arguments(call) } else { Arguments::default() }
    }

    fn description_among(&mut self, attributes: &[Expr]) -> Option<String> {
        attributes.iter().find_map(|attribute| {
            let given = self.arguments_of(attribute);
            let unnamed = given.positional.first().filter(|_| attribute.last_name() == "Description");
            text_of(given.option(&["description"]).or(unnamed))
        })
    }

    /// Adds it to the registry, with what its handler's documentation and parameters say.
    pub fn register(&mut self, mut entry: EntryPoint) {
        if let Some(closure) = &entry.handler {
            let Function { documentation, parameters, .. } = &*closure.function;
            entry.description = entry.description.or((!documentation.is_empty()).then(|| documentation.clone()));
            let from_caller = parameters.iter().filter(|parameter| !is_injected(parameter) && !parameter.is_rest);
            for parameter in from_caller.filter(|_| entry.style == ArgumentStyle::Separate) {
                let property = self.property_of(closure, parameter);
                entry.properties.entry(parameter.name.to_string()).or_insert(property);
            }
        }
        self.registry.borrow_mut().add(entry);
    }

    fn property_of(&mut self, closure: &Closure, parameter: &Parameter) -> Json {
        let written = [&parameter.annotation].into_iter().chain(&parameter.default);
        let written: Vec<Value> = written.map(|expr| self.interpreter.evaluate_beside(closure, expr)).collect();
        let parts: Vec<&Value> = written.iter().flat_map(|value| value.parts(4)).collect();
        let option = |names: &[&str]| parts.iter().find_map(|part| part.field(names));
        let mut property = schema::of_type(&parameter.annotation_text);
        let class = written[0].object.map(|frame| &self.interpreter.heap[frame]);
        let base = class.map_or("", |class| class.base.api_name());
        if parameter.annotation_text.contains("Literal[") || base.contains("Enum") || base == "str" {
            let members =
                written[0].parts(4).into_iter().chain(class.into_iter().flat_map(|class| class.variables.values()));
            property["enum"] = json!(members.filter_map(Value::constant).collect::<BTreeSet<_>>());
        }
        schema::set(&mut property, "description", text_of(option(&["description"])));
        schema::set(&mut property, "pattern", text_of(option(&["pattern"])));
        schema::set(&mut property, "maxLength", option(&["max_length"]).map(Value::template));
        schema::set(&mut property, "maximum", option(&["le", "lt"]).map(Value::template));
        schema::set(&mut property, "description", self.description_among(&parameter.attributes));
        property
    }
}
