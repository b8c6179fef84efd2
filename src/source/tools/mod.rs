//! Finds what a program offers, in each way that an SDK has for registering it, and the function behind each.

mod attributes;
mod entries;
mod schema;

use std::sync::Arc;

pub use entries::{Followed, follow};
use foldhash::{HashMap, HashSet};
use serde_json::Value as Json;

use super::engine::{Arguments, Closure, FrameId, Machine, Span, Value};
use super::knowledge::split_last;
use super::syntax::{Family, Function};
use crate::model::manifest::{Subject, SubjectKind};
use crate::text::words;

const MOST_DEFINITIONS: usize = 20_000;
const SCHEMAS: &[&str] = &["inputSchema", "input_schema", "parameters", "paramsSchema", "schema", "args", "zodSchema"];
const HANDLERS: &[&str] =
    &["handler", "execute", "handle", "callHandler", "callback", "cb", "call", "run", "fn", "func"];
const TOOL_CALLS: &[&str] = &[
    "tool",
    "registerTool",
    "addTool",
    "AddTool",
    "add_tool",
    "register_tool",
    "define_tool",
    "defineTool",
    "toolCall",
    "registerAppTool",
    "SyncToolSpecification",
    "AsyncToolSpecification",
    "from_function",
    "withTool",
];
const ROUTE_CALLS: &[&str] = &[
    "get",
    "post",
    "put",
    "delete",
    "all",
    "route",
    "custom_route",
    "api_route",
    "websocket",
    "add_route",
    "add_api_route",
    "add_url_rule",
    "add_get",
    "add_post",
    "Route",
    "HandleFunc",
    "MapGet",
    "MapPost",
    "GetMapping",
    "PostMapping",
    "RequestMapping",
];

/// How a handler is given its arguments.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Style {
    /// Each in a parameter of its own.
    Apart,
    #[default]
    Together,
}

#[derive(Clone)]
pub struct Definition {
    pub kind: SubjectKind,
    pub name: String,
    pub description: Option<String>,
    pub properties: serde_json::Map<String, Json>,
    pub handler: Option<Closure>,
    pub style: Style,
    pub span: Span,
}

impl Definition {
    fn subject(&self) -> Subject {
        Subject { kind: self.kind, name: self.name.clone() }
    }
}

#[derive(Default)]
pub struct Registry {
    pub definitions: Vec<Definition>,
    by_name: HashMap<(SubjectKind, String), Vec<usize>>,
    /// The low-level handlers, which switch on a tool's name.
    pub dispatchers: Vec<Closure>,
    /// The functions that may be such handlers, in a server that uses no SDK.
    pub protocol_readers: Vec<Closure>,
    /// The name that such a handler is being walked for.
    pub dispatching: Option<Value>,
    pub server_name: Option<String>,
    pub instructions: Option<String>,
    handlers: HashSet<*const Function>,
    /// The server whose decorator each handler has, and the prefix under which each server is mounted in another.
    servers: HashMap<*const Function, Value>,
    mounts: Vec<(Value, String)>,
    /// The function that a decorator of the program's own is being applied to.
    decorated: Option<Closure>,
    /// Once the handlers are being walked, nothing more is registered.
    pub is_closed: bool,
}

impl Registry {
    pub fn handles(&self, value: &Value) -> bool {
        value.closures.iter().any(|closure| self.handlers.contains(&Arc::as_ptr(&closure.function)))
    }

    /// What is learnt of one tool in two places is put together. Two handlers are two tools.
    pub fn add(&mut self, new: Definition) {
        self.handlers.extend(new.handler.iter().map(|it| Arc::as_ptr(&it.function)));
        let numbers = self.by_name.entry((new.kind, new.name.clone())).or_default();
        let is_the_same = |at: &&usize| {
            self.definitions[**at].handler.as_ref().zip(new.handler.as_ref()).is_none_or(|(one, other)| {
                Arc::ptr_eq(&one.function, &other.function) || one.function.file == other.function.file
            })
        };
        match numbers.iter().rev().take(4).find(is_the_same).copied() {
            Some(at) => {
                let known = &mut self.definitions[at];
                known.description = known.description.take().or(new.description);
                known.properties.extend(
                    new.properties
                        .into_iter()
                        .filter(|(name, _)| !known.properties.contains_key(name))
                        .collect::<Vec<_>>(),
                );
                if known.handler.is_none() {
                    (known.handler, known.style) = (new.handler, new.style);
                }
            }
            None if self.definitions.len() < MOST_DEFINITIONS => {
                numbers.push(self.definitions.len());
                self.definitions.push(new);
            }
            None => {}
        }
    }

    fn name_mounted_tools(&mut self) {
        for definition in self.definitions.iter_mut().filter(|it| it.kind == SubjectKind::Tool) {
            let server = definition.handler.as_ref().and_then(|it| self.servers.get(&Arc::as_ptr(&it.function)));
            if let Some((_, prefix)) = self.mounts.iter().find(|(mounted, _)| server.is_some_and(|it| it.is(mounted))) {
                definition.name = format!("{prefix}_{}", definition.name);
            }
        }
    }

    fn add_dispatcher(&mut self, handler: &Value) {
        let new = handler.closures.iter().filter(|it| self.handlers.insert(Arc::as_ptr(&it.function)));
        self.dispatchers.extend(new.cloned());
    }
}

fn text_of(value: Option<&Value>) -> Option<String> {
    Some(value?.text.as_deref()?.replace([crate::model::code::INPUT, crate::model::code::UNKNOWN], "…"))
}

pub fn registers_a_tool(function: &str) -> bool {
    TOOL_CALLS.contains(&function)
}

fn is_a_tool_name(name: &&str) -> bool {
    (1..=128).contains(&name.len()) && !name.contains(char::is_whitespace)
}

impl Machine<'_> {
    /// For an object that may describe a tool: a map, or what a constructor or a builder gave.
    pub fn read_definitions(&mut self, value: &Value) {
        let constructor = value.api.as_deref().unwrap_or_default();
        let is_named_for_it =
            constructor.contains("Tool") || constructor.ends_with("Server") || constructor.ends_with("MCP");
        if self.registry.is_closed || value.fields.is_empty() && !is_named_for_it {
            return;
        }
        if ["FastMCP", "MCPServer", "McpServer", "Server"].contains(&split_last(constructor).1) {
            let option = |name| value.parts(1).into_iter().find_map(|part| text_of(part.field(&[name])));
            self.registry.server_name =
                self.registry.server_name.take().or(option("name")).or(text_of(value.items.first()));
            self.registry.instructions = self.registry.instructions.take().or(option("instructions"));
        }
        value.field(&["on_call_tool"]).into_iter().for_each(|handler| self.registry.add_dispatcher(handler));
        let looks_like_one = |it: &Value| {
            it.field(&SCHEMAS[..2]).is_some()
                || it.field(SCHEMAS).is_some() && it.field(&["description"]).is_some() && it.field(HANDLERS).is_some()
        };
        let is_made_as_one =
            is_named_for_it && constructor.split('.').any(|part| ["Tool", "NewTool", "ToolDefinition"].contains(&part));
        let nested = value
            .field(&["schema", "tool", "definition", "metadata"])
            .filter(|it| looks_like_one(it) || it.api.is_some() && value.field(HANDLERS).is_some());
        if looks_like_one(value) || is_made_as_one || nested.is_some() {
            self.define(
                SubjectKind::Tool,
                None,
                &[value.clone()].into_iter().chain(nested.cloned()).collect::<Vec<_>>(),
            );
        }
        // A map of tools by their names.
        for (name, tool) in value.fields.iter().filter(|(_, tool)| value.is_closed && tool.field(&["name"]).is_none()) {
            let tool = tool.items.first().filter(|_| tool.is_made).unwrap_or(tool);
            if looks_like_one(tool) && tool.field(HANDLERS).is_some() && tool.field(&["name"]).is_none() {
                self.define(SubjectKind::Tool, Some(name), std::slice::from_ref(tool));
            }
        }
    }

    /// For a call that may register something.
    pub fn read_registration(&mut self, name: &str, callee: &Value, arguments: &Arguments) {
        if self.registry.is_closed {
            return;
        }
        let first = arguments.positional.first();
        let handler = arguments.all().filter(|value| !value.closures.is_empty()).last();
        let names_calls = |value: &Value| {
            value.constant() == Some("tools/call")
                || value.api.as_ref().is_some_and(|api| api.contains("CallToolRequest"))
        };
        // `mcp.tool(name="x")(function)`
        let decorator = callee.api.as_deref().filter(|_| callee.is_made && name != "Tool").map(|api| split_last(api).1);
        let parts =
            || arguments.positional.iter().cloned().chain([Value::container(Vec::new(), arguments.named.clone())]);
        match (decorator.unwrap_or(name), handler) {
            ("setRequestHandler", Some(handler)) if first.is_some_and(names_calls) => {
                self.registry.add_dispatcher(handler)
            }
            ("WithCallToolHandler" | "call_tool" | "tools_call_handler", Some(handler)) => {
                self.registry.add_dispatcher(handler)
            }
            ("mount" | "import_server", None) => {
                let prefix =
                    arguments.option(&["namespace", "prefix"]).or(arguments.all().find(|it| it.text.is_some()));
                let server = arguments.all().find(|it| it.is_made || it.object.is_some());
                self.registry.mounts.extend(server.cloned().zip(text_of(prefix)));
            }
            ("tool", Some(_)) if decorator.is_some() => {
                self.define(SubjectKind::Tool, None, &parts().chain([callee.clone()]).collect::<Vec<_>>())
            }
            (name, _)
                if TOOL_CALLS.contains(&name)
                    || name == "define" && self.family() == Family::Ruby
                    || name == "Create" && callee.api.as_ref().is_some_and(|it| it.contains("McpServerTool")) =>
            {
                self.define(SubjectKind::Tool, None, &parts().collect::<Vec<_>>());
            }
            ("resource" | "registerResource", Some(_)) => {
                self.define(SubjectKind::Resource, None, &parts().collect::<Vec<_>>())
            }
            ("prompt" | "registerPrompt", Some(_)) => {
                self.define(SubjectKind::Prompt, None, &parts().collect::<Vec<_>>())
            }
            (name, Some(handler)) if ROUTE_CALLS.contains(&name) => self.add_route(first, handler),
            _ => {}
        }
    }

    fn add_route(&mut self, path: Option<&Value>, handler: &Value) {
        if let Some(path) = path.and_then(|it| it.constant()).filter(|path| path.starts_with('/')) {
            let (style, handler) = (self.usual_style(handler.closures.first()), handler.closures.first().cloned());
            let (description, properties) = Default::default();
            self.registry.add(Definition {
                kind: SubjectKind::Route,
                name: path.to_owned(),
                description,
                properties,
                handler,
                style,
                span: self.span,
            });
        }
    }

    fn usual_style(&self, handler: Option<&Closure>) -> Style {
        let takes_a_bag = handler.is_some_and(|it| matches!(&it.function.parameters[..], [only] | [_, only] if ["args", "arguments"].contains(&&*only.name)));
        match self.family() {
            Family::Python | Family::CSharp | Family::Php | Family::Ruby if !takes_a_bag => Style::Apart,
            _ => Style::Together,
        }
    }

    /// Puts a definition together from the parts of a registration, in whichever order and form they come.
    fn define(&mut self, kind: SubjectKind, key: Option<&str>, given: &[Value]) {
        let inner = given.iter().filter(|it| it.is_made).flat_map(|it| it.items.iter().chain(it.field(&["tool"])));
        let parts: Vec<&Value> = given.iter().chain(inner).collect();
        let field = |names: &[&str]| parts.iter().find_map(|part| part.field(names).filter(|it| !it.is_nothing()));
        let mut texts = parts.iter().filter(|part| part.text.is_some()).copied();
        // PHP names a method as `[Tools::class, 'add']`.
        let by_name = |part: &&Value| self.own_member(part.items.first()?, part.items.get(1)?.constant()?);
        let handler = parts
            .iter()
            .rev()
            .copied()
            .chain(field(HANDLERS))
            .find(|it| !it.closures.is_empty())
            .cloned()
            .or_else(|| parts.iter().find_map(by_name));
        // A wrapper takes the name and the parameters of what it wraps.
        let is_a_wrapper = |it: &Closure| it.function.attributes.iter().any(|it| it.last_name() == "wraps");
        let handler = handler
            .and_then(|it| it.closures.first().cloned())
            .map(|it| self.registry.decorated.clone().filter(|_| is_a_wrapper(&it)).unwrap_or(it));
        let style = self.usual_style(handler.as_ref());
        let own_name = handler.as_ref().filter(|_| style == Style::Apart).map(|it| &*it.function.name);
        let named = field(&["name", "tool_name"])
            .filter(|_| given.first().is_none_or(|it| it.text.is_none()))
            .or_else(|| texts.next());
        let Some(name) = key.or(named.map_or(own_name, |it| it.constant())).filter(is_a_tool_name) else { return };
        let option = |wanted: &'static str| {
            parts.iter().filter(move |it| it.api.as_ref().is_some_and(|api| api.contains(wanted)))
        };
        let described =
            field(&["description"]).or(option(".WithDescription").find_map(|it| it.items.first())).or(texts.next());
        let bare_schema = given.iter().find(|it| {
            it.is_closed
                && it.field(&["name", "description", "title"]).is_none_or(|it| it.text.is_none())
                && it.field(SCHEMAS).is_none()
        });
        let mut properties = field(SCHEMAS).or(bare_schema).map(|it| self.properties_of(it, 0)).unwrap_or_default();
        properties.extend(option(".With").filter_map(schema::of_option));
        let (name, description) = (name.to_owned(), text_of(described));
        let mut definition = Definition { kind, name, description, properties, handler, style, span: self.span };
        self.complete(&mut definition);
        self.registry.add(definition);
    }

    /// A class that is a tool: it has a description, and a method that runs it.
    pub fn read_tool_class(&mut self, class_name: &str, frame: FrameId) {
        let class = Value::object(frame);
        let is_one = class_name.ends_with("Tool")
            || self.frames[frame].base.api.as_ref().is_some_and(|base| base.ends_with("Tool"));
        let Some(handler) = HANDLERS
            .iter()
            .filter(|_| is_one && !self.registry.is_closed)
            .find_map(|name| self.own_member(&class, name).filter(|it| !it.closures.is_empty()))
        else {
            return;
        };
        let member = |names: &[&str]| names.iter().find_map(|name| self.own_member(&class, name));
        let name = member(&["tool_name", "name"]).filter(|it| it.text.is_some());
        let Some(description) = member(&["description"]).filter(|it| it.text.is_some()) else { return };
        let name = name.unwrap_or_else(|| Value::text(words(class_name).join("_")));
        let options = [("name".into(), name), ("description".into(), description)]
            .into_iter()
            .chain(member(SCHEMAS).map(|it| ("inputSchema".into(), it)));
        let unbound = handler.with(|data| data.closures.iter_mut().for_each(|closure| closure.receiver = None));
        self.define(SubjectKind::Tool, None, &[Value::container(Vec::new(), options.collect()), unbound]);
    }
}
