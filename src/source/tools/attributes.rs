//! Tools that are functions with a decorator, an annotation or an attribute, and what a function's own heading says.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Definition, ROUTE_CALLS, Style, is_a_tool_name, text_of};
use crate::model::manifest::SubjectKind;
use crate::source::engine::{Arguments, Closure, FrameKind, Machine, Span, Value};
use crate::source::syntax::{Expr, Family, Parameter, RECORD_FIELDS};
use crate::text::words;

const TOOLS: &[&str] = &["tool", "Tool", "McpTool", "McpServerTool"];
const RESOURCES: &[&str] = &["resource", "McpResource", "McpServerResource"];
const PROMPTS: &[&str] = &["prompt", "McpPrompt", "McpServerPrompt"];
/// The SDK fills these, and no caller does.
const INJECTED: &[&str] =
    &["self", "cls", "ctx", "context", "server_context", "extra", "exchange", "cancellationToken", "_ctx"];
const INJECTED_TYPES: &[&str] =
    &["Context", "CancellationToken", "McpServer", "HttpClient", "Service", "ILogger", "Response"];

pub fn is_injected(parameter: &Parameter) -> bool {
    // A bundler numbers the names that clash.
    let name = parameter.name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '$');
    // An ordinary parameter may have such a name too.
    let is_plain = ["str", "dict", "list", "Optional[str", "Optional[dict", "Annotated[str"]
        .iter()
        .any(|it| parameter.annotation_text.starts_with(it));
    INJECTED.contains(&name) && !is_plain || INJECTED_TYPES.iter().any(|it| parameter.annotation_text.contains(it))
}

pub fn is_a_registration(attribute: &Expr) -> bool {
    [TOOLS, RESOURCES, PROMPTS, ROUTE_CALLS, &["call_tool"]].iter().any(|names| names.contains(&attribute.last_name()))
}

fn default_name(function: &str, family: Family) -> String {
    if family == Family::CSharp { words(function.trim_end_matches("Async")).join("_") } else { function.to_owned() }
}

impl Machine<'_> {
    pub fn read_attributes(&mut self, function: &Value) {
        let closure = &function.closures[0];
        if self.registry.is_closed {
            return;
        }
        let is_rusts_dispatcher = self.family() == Family::Rust && &*closure.function.name == "call_tool";
        if is_rusts_dispatcher || closure.function.attributes.iter().any(|it| it.last_name() == "call_tool") {
            self.registry.add_dispatcher(function);
        }
        // Only the SDK calls it, and inside another function nothing else would find it.
        let lists = closure.function.attributes.iter().any(|it| it.last_name() == "list_tools");
        if lists && self.frames[closure.frame].kind == FrameKind::Call {
            self.aside(|machine| machine.enter(closure, &Arguments::default()));
        }
        for attribute in &closure.function.attributes {
            let kind = match attribute.last_name() {
                name if TOOLS.contains(&name) => SubjectKind::Tool,
                name if RESOURCES.contains(&name) => SubjectKind::Resource,
                name if PROMPTS.contains(&name) => SubjectKind::Prompt,
                name if ROUTE_CALLS.contains(&name) => SubjectKind::Route,
                _ => {
                    self.register_by_own_decorator(attribute, function);
                    continue;
                }
            };
            let given = self.given_to(attribute);
            self.span.line = closure.function.line;
            if kind == SubjectKind::Route {
                self.add_route(given.positional.first(), function);
                continue;
            }
            let decorator = if let Expr::Call(call) = attribute { &call.callee } else { attribute };
            if let Expr::Field(server, _) = decorator {
                let server = self.evaluate(server);
                self.registry.servers.insert(Arc::as_ptr(&closure.function), server);
            }
            // An unnamed value is the description in Java, and wherever it cannot be a tool's name.
            let unnamed = given.positional.first();
            let is_prose = kind == SubjectKind::Tool
                && text_of(unnamed).is_some_and(|it| !is_a_tool_name(&&*it) || it.ends_with('.'));
            let describes = is_prose || self.family() == Family::Java;
            let name = text_of(given.option(&["uri"]).or(unnamed.filter(|_| !describes)).or(given.option(&["name"])));
            let beside = self.description_among(&closure.function.attributes);
            let mut definition = Definition {
                kind,
                name: name.unwrap_or_else(|| default_name(&closure.function.name, self.family())),
                description: text_of(given.option(&["description"]).or(unnamed.filter(|_| describes))).or(beside),
                properties: Default::default(),
                handler: Some(closure.clone()),
                style: if matches!(self.family(), Family::Rust | Family::JavaScript) {
                    Style::Together
                } else {
                    Style::Apart
                },
                span: Span { file: closure.function.file, line: closure.function.line },
            };
            self.complete(&mut definition);
            self.registry.add(definition);
        }
    }

    fn register_by_own_decorator(&mut self, attribute: &Expr, function: &Value) {
        let is_registered_anyway = function.closures[0].function.attributes.iter().any(is_a_registration);
        if self.family() != Family::Python || is_registered_anyway {
            return;
        }
        let decorator = self.evaluate(attribute);
        if decorator.closures.iter().any(|it| it.function.may_register) {
            let outer = self.registry.decorated.replace(function.closures[0].clone());
            self.apply(&decorator, Arguments::of(vec![function.clone()]));
            self.registry.decorated = outer;
        }
    }

    fn given_to(&mut self, attribute: &Expr) -> Arguments {
        if let Expr::Call(call) = attribute { self.arguments(call) } else { Arguments::default() }
    }

    fn description_among(&mut self, attributes: &[Expr]) -> Option<String> {
        attributes.iter().find_map(|attribute| {
            let given = self.given_to(attribute);
            text_of(
                given
                    .option(&["description"])
                    .or(given.positional.first().filter(|_| attribute.last_name() == "Description")),
            )
        })
    }

    /// Adds what the handler's documentation and parameters say.
    pub(super) fn complete(&mut self, definition: &mut Definition) {
        let Some(closure) = definition.handler.clone() else { return };
        let documentation = Some(closure.function.documentation.clone()).filter(|it| !it.is_empty());
        definition.description = definition.description.take().or(documentation);
        for parameter in closure
            .function
            .parameters
            .iter()
            .filter(|it| definition.style == Style::Apart && !is_injected(it) && !it.is_rest)
        {
            let property = self.property_of(&closure, parameter);
            definition.properties.entry(parameter.name.to_string()).or_insert(property);
        }
    }

    pub(super) fn add_record_fields(&mut self, definition: &mut Definition) {
        let Some(closure) = definition.handler.clone() else { return };
        for parameter in &closure.function.parameters {
            for (_, field) in self.record_of(&closure, parameter).map(|it| it.fields.clone()).unwrap_or_default() {
                let said = |key| text_of(field.field(&[key]));
                let mut property = super::schema::of_type(&said("type").unwrap_or_default());
                said("description").into_iter().for_each(|text| property["description"] = json!(text));
                definition.properties.entry(said("name").unwrap_or_default()).or_insert(property);
            }
        }
    }

    /// The fields of the struct that a parameter's type names, as `*Input` or `Parameters<Input>` does.
    pub(super) fn record_of(&mut self, closure: &Closure, parameter: &Parameter) -> Option<Value> {
        let is_typed = matches!(self.modules[closure.function.file].language.family, Family::Go | Family::Rust);
        let mut names = parameter.annotation_text.rsplit(|it: char| !it.is_alphanumeric() && it != '_');
        let name = names.find(|name| is_typed && !name.is_empty())?;
        let class = self.beside(closure, &Expr::Name(name.into()));
        self.own_member(&class, RECORD_FIELDS)
    }

    fn property_of(&mut self, closure: &Closure, parameter: &Parameter) -> Json {
        let written = [Some(&parameter.annotation), parameter.default.as_ref()]
            .map(|it| it.map(|it| self.beside(closure, it)).unwrap_or_default());
        let parts: Vec<&Value> = written.iter().flat_map(|value| value.parts(4)).collect();
        let option = |names: &[&str]| parts.iter().find_map(|part| part.field(names));
        let mut property = super::schema::of_type(&parameter.annotation_text);
        let is_an_enumeration = written[0].object.is_some_and(|class| {
            self.frames[class].base.api.as_ref().is_some_and(|it| it.contains("Enum") || &**it == "str")
        });
        if parameter.annotation_text.contains("Literal[") || is_an_enumeration {
            let members = written[0].object.into_iter().flat_map(|class| self.frames[class].variables.values());
            property["enum"] = written[0]
                .parts(4)
                .into_iter()
                .chain(members)
                .filter_map(|it| it.constant())
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        let said = [
            ("description", text_of(option(&["description"]))),
            ("pattern", text_of(option(&["pattern"]))),
            ("maxLength", option(&["max_length"]).map(Value::template)),
            ("maximum", option(&["le", "lt"]).map(Value::template)),
        ];
        said.into_iter()
            .filter_map(|(key, text)| Some((key, text?)))
            .for_each(|(key, text)| property[key] = json!(text));
        self.description_among(&parameter.attributes)
            .into_iter()
            .for_each(|text| property["description"] = json!(text));
        property
    }
}
