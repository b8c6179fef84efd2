//! Entry points that a call registers, or that an object or a class describes.

use super::{ArgumentStyle, EntryPoint, Finder, is_a_tool_name, schema, text_of};
use crate::model::manifest::SubjectKind;
use crate::source::knowledge::split_last;
use crate::source::syntax::Family;
use crate::source::taint::{Arguments, Closure, FrameId, Value};
use crate::text::words;

const SCHEMAS: &[&str] = &["inputSchema", "input_schema", "parameters", "paramsSchema", "schema", "args", "zodSchema"];
pub const HANDLERS: &[&str] =
    &["handler", "execute", "handle", "callHandler", "callback", "cb", "call", "run", "fn", "func"];

pub const TOOL_CALLS: &[&str] = &[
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
pub const ROUTE_CALLS: &[&str] = &[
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

impl Finder<'_, '_> {
    /// A map, or what a constructor or a builder returned, may describe a tool.
    pub fn read_object(&mut self, value: &Value) {
        let constructor = value.api_name();
        let is_named_for_it =
            constructor.contains("Tool") || constructor.ends_with("Server") || constructor.ends_with("MCP");
        if value.fields.is_empty() && !is_named_for_it {
            return;
        }
        if ["FastMCP", "MCPServer", "McpServer", "Server"].contains(&split_last(constructor).1) {
            let option = |name| value.parts(1).into_iter().find_map(|part| text_of(part.field(&[name])));
            let mut registry = self.registry.borrow_mut();
            registry.server_name = registry.server_name.take().or(option("name")).or(text_of(value.items.first()));
            registry.instructions = registry.instructions.take().or(option("instructions"));
        }
        if let Some(handler) = value.field(&["on_call_tool"]) {
            self.registry.borrow_mut().add_dispatcher(handler);
        }
        let looks_like_one = |object: &Value| {
            let has = |names| object.field(names).is_some();
            has(&SCHEMAS[..2]) || has(SCHEMAS) && has(&["description"]) && has(HANDLERS)
        };
        let is_made_as_one =
            is_named_for_it && constructor.split('.').any(|part| ["Tool", "NewTool", "ToolDefinition"].contains(&part));
        let nested = value
            .field(&["schema", "tool", "definition", "metadata"])
            .filter(|inner| looks_like_one(inner) || inner.api.is_some() && value.field(HANDLERS).is_some());
        if looks_like_one(value) || is_made_as_one || nested.is_some() {
            self.define(SubjectKind::Tool, None, &Vec::from_iter([value].into_iter().chain(nested).cloned()));
        }
        // A map of tools by their names.
        for (name, tool) in value.fields.iter().filter(|(_, tool)| value.is_closed && tool.field(&["name"]).is_none()) {
            let tool = tool.items.first().filter(|_| tool.is_result).unwrap_or(tool);
            if looks_like_one(tool) && tool.field(HANDLERS).is_some() && tool.field(&["name"]).is_none() {
                self.define(SubjectKind::Tool, Some(name), std::slice::from_ref(tool));
            }
        }
    }

    pub fn read_call(&mut self, name: &str, callee: &Value, arguments: &Arguments) {
        let first = arguments.positional.first();
        let handler = arguments.all().filter(|value| value.is_callable()).last();
        let names_calls =
            |value: &Value| value.constant() == Some("tools/call") || value.api_name().contains("CallToolRequest");
        // `mcp.tool(name="x")(function)`
        let decorator = callee.api.as_deref().filter(|_| callee.is_result && name != "Tool");
        let is_ruby = self.interpreter.family() == Family::Ruby;
        let (kind, decorator) = match (decorator.map_or(name, |api| split_last(api).1), handler) {
            ("setRequestHandler", Some(_)) if !first.is_some_and(names_calls) => return,
            ("setRequestHandler" | "WithCallToolHandler" | "call_tool" | "tools_call_handler", Some(handler)) => {
                return self.registry.borrow_mut().add_dispatcher(handler);
            }
            ("mount" | "import_server", None) => {
                let text = arguments.all().find(|value| value.text.is_some());
                let prefix = arguments.option(&["namespace", "prefix"]).or(text);
                let server = arguments.all().find(|value| value.is_result || value.object.is_some());
                return self.registry.borrow_mut().mounts.extend(server.cloned().zip(text_of(prefix)));
            }
            ("tool", Some(_)) if decorator.is_some() => (SubjectKind::Tool, Some(callee.clone())),
            ("define", _) if is_ruby => (SubjectKind::Tool, None),
            ("Create", _) if callee.api_name().contains("McpServerTool") => (SubjectKind::Tool, None),
            (name, _) if TOOL_CALLS.contains(&name) => (SubjectKind::Tool, None),
            ("resource" | "registerResource", Some(_)) => (SubjectKind::Resource, None),
            ("prompt" | "registerPrompt", Some(_)) => (SubjectKind::Prompt, None),
            (name, Some(handler)) if ROUTE_CALLS.contains(&name) => return self.add_route(first, handler),
            _ => return,
        };
        let parts = arguments.positional.iter().cloned().chain([Value::map(arguments.named.clone())]).chain(decorator);
        self.define(kind, None, &parts.collect::<Vec<_>>());
    }

    pub fn add_route(&mut self, path: Option<&Value>, handler: &Value) {
        if let Some(path) = path.and_then(Value::constant).filter(|path| path.starts_with('/')) {
            let (style, handler) = (self.usual_style(handler.closures.first()), handler.closures.first().cloned());
            let route = EntryPoint::new(SubjectKind::Route, path.to_owned(), self.interpreter.span);
            self.registry.borrow_mut().add(EntryPoint { handler, style, ..route });
        }
    }

    fn usual_style(&self, handler: Option<&Closure>) -> ArgumentStyle {
        let parameters = handler.map_or(&[][..], |handler| &handler.function.parameters);
        let takes_all = matches!(parameters, [last] | [_, last] if ["args", "arguments"].contains(&&*last.name));
        match self.interpreter.family() {
            Family::Python | Family::CSharp | Family::Php | Family::Ruby if !takes_all => ArgumentStyle::Separate,
            _ => ArgumentStyle::OneObject,
        }
    }

    /// Builds an entry point from the parts of a registration, in whichever order and form they come.
    fn define(&mut self, kind: SubjectKind, key: Option<&str>, given: &[Value]) {
        let (heap, span) = (&self.interpreter.heap, self.interpreter.span);
        let results = given.iter().filter(|part| part.is_result);
        let inner = results.flat_map(|part| part.items.iter().chain(part.field(&["tool"])));
        let parts: Vec<&Value> = given.iter().chain(inner).collect();
        let field =
            |names: &[&str]| parts.iter().find_map(|part| part.field(names).filter(|value| !value.is_nothing()));
        let mut texts = parts.iter().filter(|part| part.text.is_some()).copied();
        // PHP names a method as `[Tools::class, 'add']`.
        let by_name = |part: &&Value| heap.own_member(part.items.first()?, part.items.get(1)?.constant()?);
        let function = parts.iter().rev().copied().chain(field(HANDLERS)).find(|part| part.is_callable());
        let function = function.cloned().or_else(|| parts.iter().find_map(by_name));
        let handler = function.and_then(|function| function.closures.first().cloned());
        // A wrapper takes the name and the parameters of what it wraps.
        let is_a_wrapper = handler.as_ref().is_some_and(|handler| handler.function.has_attribute("wraps"));
        let handler = self.registry.borrow().decorated.clone().filter(|_| is_a_wrapper).or(handler);
        let style = self.usual_style(handler.as_ref());
        let own_name =
            handler.iter().filter(|_| style == ArgumentStyle::Separate).map(|own| &*own.function.name).next();
        let starts_with_text = given.first().is_some_and(|part| part.text.is_some());
        let named = field(&["name", "tool_name"]).filter(|_| !starts_with_text).or_else(|| texts.next());
        let name = key.or(named.map_or(own_name, Value::constant)).filter(|name| is_a_tool_name(name));
        let Some(name) = name.map(String::from) else { return };
        let option = |wanted: &'static str| parts.iter().filter(move |part| part.api_name().contains(wanted));
        let go_description = option(".WithDescription").find_map(|option| option.items.first());
        let description = text_of(field(&["description"]).or(go_description).or(texts.next()));
        let is_labelled =
            |part: &Value| part.field(&["name", "description", "title"]).is_some_and(|label| label.text.is_some());
        let bare_schema =
            given.iter().find(|part| part.is_closed && !is_labelled(part) && part.field(SCHEMAS).is_none());
        let schema = field(SCHEMAS).or(bare_schema);
        let mut properties = schema.map(|schema| schema::properties_of(heap, schema, 0)).unwrap_or_default();
        properties.extend(option(".With").filter_map(schema::of_option));
        self.register(EntryPoint { kind, name, description, properties, handler, style, span });
    }

    /// A class that is a tool: it has a description, and a method that runs it.
    pub fn read_class(&mut self, class_name: &str, frame: FrameId) {
        let (class, heap) = (Value::object(frame), &self.interpreter.heap);
        if !class_name.ends_with("Tool") && !heap[frame].base.api_name().ends_with("Tool") {
            return;
        }
        let member = |names: &[&str]| names.iter().find_map(|name| heap.own_member(&class, name));
        let text = |names: &[&str]| member(names).filter(|member| member.text.is_some());
        let handler = HANDLERS.iter().find_map(|name| member(&[name]).filter(Value::is_callable));
        let Some((handler, description)) = handler.zip(text(&["description"])) else { return };
        let name = text(&["tool_name", "name"]).unwrap_or_else(|| Value::text(words(class_name).join("_")));
        let mut options = vec![("name".into(), name), ("description".into(), description)];
        options.extend(member(SCHEMAS).map(|schema| ("inputSchema".into(), schema)));
        self.define(SubjectKind::Tool, None, &[Value::map(options), handler.bound_to(None)]);
    }
}
