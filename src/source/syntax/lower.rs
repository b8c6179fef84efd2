//! Lowers tree-sitter's nodes to `Expr`: expressions.

use std::borrow::Cow;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser};

use super::fields::{field, use_grammar};
use super::literals::number;
use super::roles::{self, Role};
use super::{Assign, Expr, Family, Item, Key, Language, Line, Name, Operator};

use crate::text::pattern::pattern;

const MAX_TABLE_BYTES: usize = 32 << 10;
const MAX_DEPTH: usize = 400;
/// The parser reports after each hundred steps. Real code takes about one step a byte, and a broken file far more.
const MAX_REPORTS_PER_KIB: usize = 200;

pub struct Parsed {
    pub body: Expr,
    /// What could not be read, as in "a syntax error on line 3".
    pub problem: Option<String>,
}

pub(super) struct Lowering<'t> {
    source: &'t str,
    pub family: Family,
    pub is_kotlin: bool,
    pub file: usize,
    roles: &'static [Role],
    depth: usize,
    is_too_deep: bool,
    /// The attributes and comments since the last declaration.
    pub pending: (Vec<Expr>, String),
    /// How many returns, throws and breaks have been met.
    pub exits: usize,
}

pub fn parse(source: &str, language: &'static Language, file: usize) -> Parsed {
    let source = &*without_tables_of_numbers(source);
    let mut parser = Parser::new();
    let mut reports_left = (source.len() / 1024 + 10) * MAX_REPORTS_PER_KIB;
    let mut count = |_: &tree_sitter::ParseState| {
        reports_left = reports_left.saturating_sub(1);
        if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut count);
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    let ready = parser.set_language(&(language.grammar)()).ok();
    let tree = ready.and_then(|()| parser.parse_with_options(&mut read, None, Some(options)));
    let Some(tree) = tree else {
        return Parsed { body: Expr::Nothing, problem: Some("too tangled to parse".to_owned()) };
    };
    let mut lowering = Lowering {
        source,
        family: language.family,
        is_kotlin: language.name == "Kotlin",
        file,
        roles: roles::of(language),
        depth: 0,
        is_too_deep: false,
        pending: Default::default(),
        exits: 0,
    };
    use_grammar(&(language.grammar)());
    let root = tree.root_node();
    let body = lowering.block(root);
    let first_error = std::iter::successors(root.has_error().then_some(root), |node| {
        node.children(&mut node.walk()).find(Node::has_error)
    })
    .last();
    let problem = first_error.map(|node| format!("a syntax error on line {}", line(node)));
    Parsed { body, problem: lowering.is_too_deep.then(|| format!("nested over {MAX_DEPTH} deep")).or(problem) }
}

/// A node takes a hundred times the memory of a digit, and the middle of a long list of numbers changes nothing. The
/// lines stay where they are.
fn without_tables_of_numbers(source: &str) -> Cow<'_, str> {
    pattern!(TABLE, r",(?:\s*(?:[-+.\d][-+.\da-fx]*|\[[-+.,\de\s]*\]|\([-+.,\de\s]*\)|\{[-+.,\de\s]*\})\s*,)+");
    if source.len() < 2 * MAX_TABLE_BYTES {
        return source.into();
    }
    let (mut kept, mut copied) = (String::new(), 0);
    for table in TABLE.ranges(source).filter(|table| table.len() > MAX_TABLE_BYTES) {
        kept.extend([&source[copied..table.start], ","]);
        kept.extend(source[table.clone()].matches('\n'));
        copied = table.end;
    }
    if copied == 0 { source.into() } else { (kept + &source[copied..]).into() }
}

pub(super) fn line(node: Node<'_>) -> Line {
    node.start_position().row as Line + 1
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    let is_code = |child: &Node<'_>| !child.is_extra() || child.is_error();
    // A cursor takes longer to make than a few children do to find without one.
    match node.named_child_count() {
        count @ ..=3 => (0..count).filter_map(|at| node.named_child(at as _)).filter(is_code).collect(),
        _ => node.named_children(&mut node.walk()).filter(is_code).collect(),
    }
}

pub(super) fn child_of_kind<'n>(node: Node<'n>, kinds: &[&str]) -> Option<Node<'n>> {
    node.named_children(&mut node.walk()).find(|child| kinds.contains(&child.kind()))
}

impl<'t> Lowering<'t> {
    pub fn text(&self, node: Node<'_>) -> &'t str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    pub fn name(&self, node: Node<'_>) -> Name {
        self.text(node).trim_start_matches(['$', '@', '.', ':']).into()
    }

    pub fn role(&self, node: Node<'_>) -> Role {
        self.roles.get(usize::from(node.kind_id())).copied().unwrap_or(Role::Any)
    }

    pub fn maybe(&mut self, node: Option<Node<'_>>) -> Expr {
        node.map(|node| self.lower(node)).unwrap_or_default()
    }

    pub fn lower(&mut self, node: Node<'_>) -> Expr {
        if self.depth == MAX_DEPTH {
            self.is_too_deep = true;
            return Expr::Nothing;
        }
        self.depth += 1;
        let expression = self.by_role(node);
        self.depth -= 1;
        expression
    }

    fn by_role(&mut self, node: Node<'_>) -> Expr {
        match self.role(node) {
            Role::Skip | Role::Comment => Expr::Nothing,
            Role::First | Role::Attribute | Role::Spread => self.maybe(children(node).first().copied()),
            Role::Last => self.maybe(children(node).last().copied()),
            Role::Name if self.is_kotlin && ["true", "false"].contains(&self.text(node)) => {
                Expr::Bool(self.text(node) == "true")
            }
            Role::Name | Role::Shorthand => Expr::Name(self.name(node)),
            Role::Member => Expr::Name("self".into()).field(&self.name(node)),
            Role::Text => self.string(node),
            Role::Command => Expr::Name("`".into()).call(vec![self.string(node).into()], line(node)),
            Role::Number => number(self.text(node)).map_or(Expr::Nothing, Expr::Number),
            Role::Bool => Expr::Bool(self.text(node).eq_ignore_ascii_case("true")),
            Role::Field => self.member(node),
            Role::Index => self.index(node),
            Role::Call => self.call(node),
            Role::Items if node.kind() == "expression_list" && node.named_child_count() == 1 => self.any(node),
            Role::Items | Role::Arguments => Expr::Items(self.items(node)),
            Role::Tokens => Expr::Items(self.tokens(node)),
            Role::Binary => self.binary(node),
            Role::Unary => self.unary(node),
            Role::Increment | Role::Assign | Role::Declare => self.assignment(node),
            Role::Block => self.block(node),
            Role::Function => self.function_declaration(node),
            Role::Class => self.class(node),
            Role::Import | Role::Export | Role::Alias => self.import(node),
            Role::Include => Expr::Name("include".into()).call(vec![self.any(node).into()], line(node)),
            Role::Global => Expr::Global(children(node).into_iter().map(|name| self.name(name)).collect()),
            Role::Any | Role::Pair | Role::Case | Role::Handler => self.any(node),
            _ => self.control(node),
        }
    }

    pub fn any(&mut self, node: Node<'_>) -> Expr {
        let mut parts: Vec<Expr> = children(node).into_iter().map(|child| self.lower(child)).collect();
        parts.retain(|part| !matches!(part, Expr::Nothing));
        if parts.len() > 1 { Expr::Any(parts) } else { parts.pop().unwrap_or_default() }
    }

    pub fn block(&mut self, node: Node<'_>) -> Expr {
        let name = field(node, &["name"]);
        let statements: Vec<Node<'_>> =
            node.named_children(&mut node.walk()).filter(|child| Some(*child) != name).collect();
        self.statements(&statements)
    }

    pub fn statements(&mut self, nodes: &[Node<'_>]) -> Expr {
        let mut statements = Vec::with_capacity(nodes.len());
        for node in nodes {
            match self.role(*node) {
                Role::Comment if self.text(*node).starts_with("/**") || self.text(*node).starts_with("///") => {
                    self.pending.1 += self.text(*node)
                }
                Role::Comment => {}
                Role::Attribute => {
                    let attribute = self.lower(*node);
                    self.pending.0.push(attribute);
                }
                _ => {
                    statements.push(self.lower(*node));
                    self.pending = Default::default();
                }
            }
        }
        Expr::Block(statements)
    }

    fn member(&mut self, node: Node<'_>) -> Expr {
        let parts: Vec<Node<'_>> = children(node).into_iter().filter(|part| part.kind() != "optional_chain").collect();
        let Some((first, rest)) = parts.split_first() else { return Expr::Nothing };
        let object = self.lower(*first);
        rest.iter().fold(object, |object, part| object.field(self.name(*part).split('<').next().unwrap_or_default()))
    }

    fn index(&mut self, node: Node<'_>) -> Expr {
        let parts = children(node);
        let (object, key) = (self.maybe(parts.first().copied()), parts.last().filter(|_| parts.len() > 1).copied());
        let Some(slice) = key.filter(|key| key.kind() == "slice") else {
            return Expr::Index(Box::new(object), Box::new(self.maybe(key)));
        };
        let bound = |text: &str| text.parse().map(|number| Item::from(Expr::Number(number)));
        match self.text(slice).split_once(':') {
            Some(("", ":-1")) => object.field("reverse").call(Vec::new(), line(node)),
            Some(("" | "0", end)) if let Ok(end) = bound(end) => {
                object.field("slice").call(vec![Expr::Number(0.0).into(), end], line(node))
            }
            Some((start, "")) if let Ok(start) = bound(start) => object.field("slice").call(vec![start], line(node)),
            // Any other slice keeps the taint of the whole.
            _ => object,
        }
    }

    fn call(&mut self, node: Node<'_>) -> Expr {
        let parts = children(node);
        let is_given = |part: &Node<'_>| {
            matches!(self.role(*part), Role::Arguments | Role::Tokens)
                || ["annotated_lambda", "do_block", "block", "generator_expression", "template_string"]
                    .contains(&part.kind())
        };
        let receiver = field(node, &["object", "receiver", "scope"]);
        let named = field(node, &["function", "constructor", "type", "method", "name", "macro"])
            .or(parts.first().copied().filter(|first| !is_given(first)));
        let given: Vec<Node<'_>> = parts.into_iter().filter(|part| is_given(part) && Some(*part) != receiver).collect();
        let callee = match (receiver, named) {
            (Some(receiver), Some(name)) => self.lower(receiver).field(&self.name(name)),
            (_, Some(kind))
                if kind.kind().ends_with("_type")
                    && ["slice", "map", "array"].iter().any(|word| kind.kind().contains(word)) =>
            {
                return self.maybe(given.first().copied());
            }
            (_, Some(keyword)) if keyword.kind() == "import" => Expr::Name("require".into()),
            _ => self.maybe(named),
        };
        let mut arguments = Vec::new();
        for part in &given {
            match self.role(*part) {
                Role::Arguments => arguments.extend(self.items(*part)),
                Role::Tokens => arguments.extend(self.tokens(*part)),
                _ => arguments.push(self.lower(*part).into()),
            }
        }
        self.exits += usize::from(["raise", "panic", "exit"].contains(&callee.last_name()));
        match callee {
            // Kotlin writes a last lambda after the brackets.
            Expr::Call(mut inner) if given.iter().all(|part| part.kind() == "annotated_lambda") && self.is_kotlin => {
                inner.arguments.append(&mut arguments);
                Expr::Call(inner)
            }
            callee => callee.call(arguments, named.map_or(line(node), |name| name.end_position().row as Line + 1)),
        }
    }

    pub fn items(&mut self, node: Node<'_>) -> Vec<Item> {
        let (kind, is_an_initializer) = (field(node, &["type"]), node.kind() == "initializer_expression");
        let items = children(node).into_iter().filter(|child| Some(*child) != kind);
        items.map(|child| self.item(child, is_an_initializer)).collect()
    }

    pub fn item(&mut self, node: Node<'_>, is_in_an_initializer: bool) -> Item {
        let named = |name: Name, value| Item { key: Key::Named(name), value };
        let role = self.role(node);
        let parts =
            if matches!(role, Role::Pair | Role::Assign | Role::Shorthand) { children(node) } else { Vec::new() };
        match (role, &parts[..]) {
            (Role::Spread, _) => {
                let is_in_a_map =
                    node.parent().is_some_and(|parent| ["object", "dictionary", "hash"].contains(&parent.kind()));
                Item { key: if is_in_a_map { Key::Merge } else { Key::Spread }, value: self.lower(node) }
            }
            (Role::Shorthand, parts) => {
                let name = self.name(parts.first().copied().unwrap_or(node));
                named(name.clone(), Expr::Name(name))
            }
            (Role::Pair, [only]) if node.kind() == "field_pattern" || node.kind() == "pair" => {
                named(self.name(*only), Expr::Name(self.name(*only)))
            }
            (Role::Pair | Role::Assign, [key, .., value]) if role == Role::Pair || is_in_an_initializer => {
                let may_be_computed =
                    ["pair", "array_element_initializer"].contains(&node.kind()) && key.kind() != "property_identifier";
                let key = match self.lower(*key) {
                    Expr::Text(name) => Key::Named(name),
                    Expr::Name(name) if !may_be_computed => Key::Named(name),
                    other => Key::Computed(other),
                };
                Item { key, value: self.lower(*value) }
            }
            (Role::Function, _) if node.kind() == "method_definition" => {
                let function = self.function(node);
                named(function.name.clone(), Expr::Function(function))
            }
            _ => self.lower(node).into(),
        }
    }

    fn between(&self, left: Node<'_>, right: Node<'_>) -> &'t str {
        self.source.get(left.end_byte()..right.start_byte()).unwrap_or_default().trim()
    }

    fn binary(&mut self, node: Node<'_>) -> Expr {
        let [left, right] = children(node)[..] else {
            // `0 < size < 10`
            return self.any(node).binary(Operator::Compare, Expr::Nothing);
        };
        let symbol = field(node, &["operator"]).map_or_else(|| self.between(left, right), |symbol| self.text(symbol));
        let (operator, is_negated) = operator(symbol);
        let expression = self.lower(left).binary(operator, self.lower(right));
        if is_negated { expression.not() } else { expression }
    }

    fn unary(&mut self, node: Node<'_>) -> Expr {
        let (text, operand) = (self.text(node), self.any(node));
        let is_prefix = children(node).first().is_some_and(|operand| operand.start_byte() > node.start_byte());
        match () {
            () if is_prefix && (text.starts_with('!') || text.starts_with("not")) => operand.not(),
            () if is_prefix && text.starts_with("typeof") => Expr::Nothing,
            () if is_prefix
                && text.starts_with('-')
                && let Expr::Number(number) = operand =>
            {
                Expr::Number(-number)
            }
            () => operand,
        }
    }

    fn assignment(&mut self, node: Node<'_>) -> Expr {
        let annotation = field(node, &["type"]);
        let mut parts = children(node);
        parts.retain(|part| self.role(*part) != Role::Skip && Some(*part) != annotation);
        let (first, last) = (parts.first().copied(), parts.last().copied().filter(|_| parts.len() > 1));
        let (target, source) = match node.kind() {
            "as_pattern" => (last, first),
            _ => (
                field(node, &["left", "name", "pattern"]).or(first),
                field(node, &["right", "value", "default_value"]).or(last),
            ),
        };
        let symbol = target.zip(source).map_or("", |(target, source)| self.between(target, source));
        let (target, mut value) = (self.maybe(target), self.maybe(source));
        if self.role(node) == Role::Increment {
            value = target.clone().binary(Operator::Add, Expr::Number(1.0));
        } else if let Some(symbol) = symbol
            .strip_suffix('=')
            .filter(|symbol| self.role(node) == Role::Assign && !symbol.is_empty() && !symbol.contains(':'))
        {
            value = target.clone().binary(operator(symbol).0, value);
        }
        let (is_declaration, annotation) =
            (self.role(node) == Role::Declare, annotation.map(|kind| self.text(kind).into()));
        Expr::Assign(Box::new(Assign { target, value, is_declaration, annotation, line: line(node) }))
    }
}

/// Also returns whether the symbol negates the operator.
fn operator(symbol: &str) -> (Operator, bool) {
    let operator = match symbol {
        "+" | "." => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "**" => Operator::Power,
        "/" => Operator::Divide,
        "%" => Operator::Remainder,
        "<<" => Operator::Shift,
        "|" => Operator::BitOr,
        "^" => Operator::Xor,
        "==" | "===" | "!=" | "!==" | "is" | "is not" => Operator::Equal,
        "in" | "not in" | "!in" => Operator::In,
        "=~" | "!~" => Operator::Matches,
        "<" | ">" | "<=" | ">=" => Operator::Compare,
        "&&" | "and" => Operator::And,
        "||" | "or" | "??" | "?:" => Operator::Or,
        _ => Operator::Other,
    };
    (operator, symbol.starts_with('!') || symbol.contains("not"))
}
