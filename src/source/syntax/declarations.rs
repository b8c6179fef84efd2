//! Lowers tree-sitter's nodes to `Expr`: functions, classes and imports.

use std::sync::Arc;

use tree_sitter::Node;

use super::fields::field;
use super::lower::{Lowering, child_of_kind, children, line};
use super::roles::Role;
use super::{Class, Expr, Family, Function, Name, Parameter};

pub const CONSTRUCTOR: &str = "constructor";
const REGISTERING_WORDS: &[&str] = &["tool", "Tool", "inputSchema", "RequestHandler", "(\"/", "('/"];

impl Lowering<'_> {
    pub fn function_declaration(&mut self, node: Node<'_>) -> Expr {
        let function = self.function(node);
        if function.name.is_empty() || node.kind() == "function_expression" {
            return Expr::Function(function);
        }
        let declaration = Expr::Name(function.name.clone()).declare(Expr::Function(function), line(node));
        // Go declares a method beside its type.
        let receiver = field(node, &["receiver"]).and_then(|list| field(*children(list).first()?, &["type"]));
        let Some(kind) = receiver else { return declaration };
        let name = self.text(kind).trim_start_matches('*').into();
        let class = Class { name, base: Expr::Nothing, body: declaration, is_extension: true, line: line(node) };
        Expr::Class(Box::new(class))
    }

    pub fn function(&mut self, node: Node<'_>) -> Arc<Function> {
        let (mut attributes, comment) = std::mem::take(&mut self.pending);
        attributes.extend(self.attributes(node));
        let name: Name = match field(node, &["name"]).map(|name| self.name(name)).unwrap_or_default() {
            name if node.kind() == "constructor_declaration" || ["__init__", "__construct"].contains(&&*name) => {
                CONSTRUCTOR.into()
            }
            name if &*name == "initialize" && self.family == Family::Ruby => CONSTRUCTOR.into(),
            name => name,
        };
        let list = field(node, &["parameters", "parameter"])
            .or(child_of_kind(node, &["function_value_parameters", "lambda_parameters"]));
        let mut parameters = list.map(|list| self.parameters(list)).unwrap_or_default();
        let exits = self.exits;
        let written = field(node, &["body"]).or(child_of_kind(node, &["function_body"]));
        let mut body = match written {
            None if node.kind() == "lambda_literal" => {
                parameters.extend(list.is_none().then(|| named("it".into())));
                self.statements(&children(node).into_iter().filter(|child| Some(*child) != list).collect::<Vec<_>>())
            }
            written => self.maybe(written),
        };
        self.exits = exits;
        let mut documentation = without_comment_marks(&comment);
        if let Expr::Block(statements) = &mut body {
            if let Some(Expr::Text(text)) = statements.first().filter(|_| self.family == Family::Python) {
                documentation = text.lines().map(str::trim).collect::<Vec<_>>().join("\n").trim().to_owned();
            }
            statements.extend(
                (!self.family.returns_last_value() && node.kind() != "lambda_literal").then_some(Expr::Nothing),
            );
            let receiver = field(node, &["receiver"]).and_then(|list| field(*children(list).first()?, &["name"]));
            statements
                .splice(..0, receiver.map(|name| self.lower(name).declare(Expr::Name("self".into()), line(name))));
        }
        let may_register = REGISTERING_WORDS.iter().any(|word| self.text(node).contains(word));
        let names_tool_calls = may_register && self.text(node).contains("tools/call");
        Arc::new(Function {
            name,
            parameters,
            body,
            attributes,
            documentation,
            file: self.file,
            line: line(node),
            may_register,
            names_tool_calls,
        })
    }

    fn attributes(&mut self, node: Node<'_>) -> Vec<Expr> {
        let mut found = Vec::new();
        for child in children(node) {
            match child.kind() {
                "modifiers" | "attribute_list" | "attribute_group" => found.extend(self.attributes(child)),
                "annotation" | "marker_annotation" | "decorator" => found.push(self.lower(child)),
                "attribute" if self.family != Family::Python => found.push(self.lower(child)),
                _ => {}
            }
        }
        found
    }

    fn parameters(&mut self, list: Node<'_>) -> Vec<Parameter> {
        if self.role(list) == Role::Name {
            return vec![named(self.name(list))];
        }
        let is_one = |child: &Node<'_>| {
            !child.kind().ends_with("separator")
                && child.kind() != "self_parameter"
                && (!self.is_kotlin || child.kind().contains("parameter") || child.kind() == "variable_declaration")
        };
        let nodes: Vec<Node<'_>> = children(list).into_iter().filter(is_one).collect();
        let mut parameters = Vec::new();
        for node in nodes {
            // Go gives several names one type.
            let names: Vec<Node<'_>> = node.children_by_field_name("name", &mut node.walk()).collect();
            parameters.extend(names.iter().rev().skip(1).rev().map(|name| named(self.name(*name))));
            parameters.push(self.parameter(node, names.last().copied()));
        }
        parameters
    }

    fn parameter(&mut self, node: Node<'_>, name: Option<Node<'_>>) -> Parameter {
        let is_bare = matches!(self.role(node), Role::Name | Role::Items);
        let first = children(node).into_iter().find(|child| self.role(*child) != Role::Skip);
        let pattern = if is_bare { Some(node) } else { name.or(field(node, &["pattern", "left"])).or(first) };
        let kind = field(node, &["type"]).or(child_of_kind(node, &["user_type", "nullable_type"]));
        let target = self.maybe(pattern);
        let start = self.text(node).split(' ').next().unwrap_or_default();
        Parameter {
            name: if let Expr::Name(name) = &target { name.clone() } else { Name::default() },
            target,
            annotation: self.maybe(
                kind.and_then(|kind| if kind.kind() == "type_annotation" { kind.named_child(0) } else { Some(kind) }),
            ),
            annotation_text: kind.map(|kind| self.text(kind).trim_start_matches([':', ' ']).into()).unwrap_or_default(),
            default: field(node, &["value", "default_value", "right"]).map(|value| self.lower(value)),
            attributes: self.attributes(node),
            is_rest: ["splat", "variadic", "spread", "rest"]
                .iter()
                .any(|word| [Some(node), pattern].iter().flatten().any(|node| node.kind().contains(word))),
            is_property: ["private", "public", "protected", "readonly"].contains(&start),
        }
    }

    pub fn class(&mut self, node: Node<'_>) -> Expr {
        self.pending = Default::default();
        let name = field(node, &["name", "type"]).map(|name| self.lower(name).last_name().into()).unwrap_or_default();
        let bases = field(node, &["superclasses", "superclass"])
            .or(child_of_kind(node, &["class_heritage", "base_list", "base_clause", "delegation_specifiers"]));
        let base = match self.maybe(bases.and_then(|list| children(list).first().copied())) {
            Expr::Call(call) => call.callee,
            base => base,
        };
        let mut members = vec![self.maybe(field(node, &["body"]).or(child_of_kind(node, &["class_body"])))];
        members.extend(matches!(self.family, Family::Go | Family::Rust).then(|| self.record_fields(node)).flatten());
        // Kotlin and C# may put the constructor in the heading.
        let heading = child_of_kind(node, &["primary_constructor"])
            .and_then(|heading| child_of_kind(heading, &["class_parameters"]))
            .or(child_of_kind(node, &["parameter_list"]));
        if let Some(list) = heading {
            let declared = self.parameters(list).into_iter();
            let parameters = declared.map(|parameter| Parameter { is_property: true, ..parameter }).collect();
            let function = Function {
                name: CONSTRUCTOR.into(),
                parameters,
                file: self.file,
                line: line(node),
                ..Function::default()
            };
            members.push(Expr::Name(CONSTRUCTOR.into()).declare(Expr::Function(function.into()), line(node)));
        }
        let is_extension = matches!(self.family, Family::Go | Family::Rust | Family::Ruby);
        Expr::Class(Box::new(Class { name, base, body: Expr::Block(members), is_extension, line: line(node) }))
    }

    pub fn import(&mut self, node: Node<'_>) -> Expr {
        match (self.role(node), self.family) {
            (Role::Alias, _) => self.alias(node),
            (_, Family::Python) => self.python_import(node),
            _ => self.script_import(node),
        }
    }

    /// In languages whose files share names, only a renaming import needs a declaration.
    fn alias(&mut self, node: Node<'_>) -> Expr {
        let [first, second] = children(node)[..] else { return Expr::Nothing };
        let (alias, path) = if self.family == Family::Go { (first, second) } else { (second, first) };
        let mut parts = self.text(path).trim_matches('"').rsplit(['/', '.', ':']).filter(|part| !part.is_empty());
        let name = Expr::Name(parts.next().unwrap_or_default().into());
        Expr::Name(self.name(alias)).declare(name, line(node))
    }

    fn python_import(&mut self, node: Node<'_>) -> Expr {
        let from = field(node, &["module_name"]).map(|name| self.text(name));
        if let Some(module) = from.filter(|_| child_of_kind(node, &["wildcard_import"]).is_some()) {
            return Expr::ImportAll(module.into());
        }
        let import = |imported: Node<'_>| {
            let name = self.text(field(imported, &["name"]).unwrap_or(imported));
            let alias = field(imported, &["alias"]).map(|alias| self.text(alias));
            let top = name.split('.').next().unwrap_or(name);
            let value = match from {
                Some(module) => Expr::Import(module.into()).field(name),
                None => Expr::Block(vec![
                    Expr::Import(name.into()),
                    Expr::Import(if alias.is_some() { name } else { top }.into()),
                ]),
            };
            Expr::Name(alias.unwrap_or(top).into()).declare(value, line(node))
        };
        Expr::Block(node.children_by_field_name("name", &mut node.walk()).map(import).collect())
    }

    fn script_import(&mut self, node: Node<'_>) -> Expr {
        let module = field(node, &["source"]).map(|source| self.text(source).trim_matches(['"', '\'']));
        let declare = |name: &str, value: Expr| Expr::Name(name.into()).declare(value, line(node));
        if let Some(declared) = field(node, &["declaration", "value"]) {
            let is_default = self.text(node).starts_with("export default");
            let value = self.lower(declared);
            return if is_default { declare("default", value) } else { value };
        }
        let whole = || module.map_or(Expr::Nothing, |module| Expr::Import(module.into()));
        let (mut statements, mut clauses) = (vec![whole()], children(node));
        while let Some(clause) = clauses.pop() {
            match clause.kind() {
                "identifier" => statements.push(declare(self.text(clause), whole().field("default"))),
                "namespace_import" | "namespace_export" => {
                    statements.extend(clause.named_child(0).map(|name| declare(self.text(name), whole())))
                }
                "import_specifier" | "export_specifier" => {
                    let [name, alias] = [&["name"][..], &["alias", "name"]]
                        .map(|names| field(clause, names).map_or("", |name| self.text(name)));
                    statements.push(declare(
                        alias,
                        if module.is_some() { whole().field(name) } else { Expr::Name(name.into()) },
                    ));
                }
                _ => clauses.extend(children(clause)),
            }
        }
        let exported = module.filter(|_| statements.len() == 1 && self.role(node) == Role::Export);
        statements.extend(exported.map(|module| Expr::ImportAll(module.into())));
        Expr::Block(statements)
    }
}

fn named(name: Name) -> Parameter {
    Parameter { target: Expr::Name(name.clone()), name, ..Parameter::default() }
}

fn without_comment_marks(comment: &str) -> String {
    let lines = comment.split(['\n']).flat_map(|line| line.split("///"));
    let lines = lines.map(|line| line.trim().trim_matches(['/', '*']).trim());
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
