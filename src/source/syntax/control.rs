//! Lowers tree-sitter's nodes to `Expr`: branches, loops and exits.

use tree_sitter::Node;

use super::fields::field;
use super::lower::{Lowering, child_of_kind, children, line};
use super::roles::Role;
use super::{Arm, Assign, Expr, Family, Loop, Operator};

/// No program can spell this name.
const SUBJECT: &str = "%subject";

impl Lowering<'_> {
    pub fn control(&mut self, node: Node<'_>) -> Expr {
        let role = self.role(node);
        self.exits += usize::from(
            matches!(role, Role::Return | Role::Throw | Role::Yield)
                || role == Role::Break && self.text(node).starts_with("break"),
        );
        match role {
            Role::If => {
                let mut arms = Vec::new();
                self.arms(node, &mut arms);
                match field(node, &["initializer"]) {
                    Some(first) => Expr::Block(vec![self.lower(first), Expr::Branches(arms)]),
                    None => Expr::Branches(arms),
                }
            }
            Role::Switch => self.switch(node),
            Role::Loop => self.lower_loop(node),
            Role::Try => self.try_catch(node),
            Role::Yield => self.any(node),
            Role::Return => Expr::Return(Box::new(self.any(node)), line(node)),
            Role::Enter => match self.any(node) {
                Expr::Assign(named) => {
                    Expr::Assign(Box::new(Assign { value: Expr::Enter(Box::new(named.value)), ..*named }))
                }
                manager => Expr::Enter(Box::new(manager)),
            },
            Role::Throw => Expr::Throw(Box::new(self.any(node)), line(node)),
            Role::Assert => {
                let condition = Some(self.maybe(children(node).first().copied()).not());
                Expr::Branches(vec![Arm { condition, body: Expr::Throw(Box::default(), line(node)), line: line(node) }])
            }
            _ => Expr::Break,
        }
    }

    fn arms(&mut self, node: Node<'_>, arms: &mut Vec<Arm>) {
        let mut parts = children(node);
        // Python's `a if b else c` has its condition in the middle.
        let tested = field(node, &["condition"]).or(parts.get(1).copied());
        parts.retain(|part| Some(*part) != tested && Some(*part) != field(node, &["initializer"]));
        let has_body = parts.first().is_some_and(|first| Some(*first) != field(node, &["alternative"]));
        let (condition, body) = (self.maybe(tested), self.maybe(has_body.then(|| parts.remove(0))));
        let condition = Some(if node.kind().starts_with("unless") { condition.not() } else { condition });
        arms.push(Arm { condition, body, line: tested.map_or(line(node), line) });
        for other in parts {
            match self.lower(other) {
                Expr::Branches(more) => arms.extend(more),
                body => arms.push(Arm { condition: None, body, line: line(other) }),
            }
        }
    }

    fn switch(&mut self, node: Node<'_>) -> Expr {
        let is_a_case = |child: &Node<'_>| self.role(*child) == Role::Case || child.kind() == "else";
        let subject = field(node, &["value", "condition", "subject"])
            .or(children(node).first().copied().filter(|first| !is_a_case(first)));
        let cases: Vec<Node<'_>> =
            children(field(node, &["body"]).unwrap_or(node)).into_iter().filter(is_a_case).collect();
        let name = || Expr::Name(SUBJECT.into());
        let (mut arms, mut default, mut labels) = (Vec::new(), None, Vec::new());
        for case in cases {
            let (own_labels, statements) = self.case(case);
            let is_default = own_labels.iter().all(|label| matches!(label, Expr::Nothing) || label.last_name() == "_");
            labels.extend(own_labels);
            // A case with nothing in it falls through to the next.
            if statements.is_empty() && self.family != Family::Go {
                continue;
            }
            let mut body = without_break(self.statements(&statements));
            let test = |label: Expr| match label {
                // Rust's `Ok(value)` compares nothing, and takes the value.
                Expr::Name(ref bound) if self.family == Family::Rust && bound.starts_with(char::is_lowercase) => {
                    body = Expr::Block(vec![label.clone().declare(name(), line(case)), std::mem::take(&mut body)]);
                    Expr::Nothing
                }
                _ if subject.is_none() => label,
                _ => name().binary(Operator::Equal, label),
            };
            let condition =
                labels.drain(..).map(test).reduce(|all, next| all.binary(Operator::Or, next)).filter(|_| !is_default);
            let arm = Arm { condition, body, line: line(case) };
            if is_default { default = Some(arm) } else { arms.push(arm) }
        }
        arms.extend(default);
        Expr::Block(vec![name().declare(self.maybe(subject), line(node)), Expr::Branches(arms)])
    }

    fn case<'n>(&mut self, case: Node<'n>) -> (Vec<Expr>, Vec<Node<'n>>) {
        let is_an_arm = case.kind() == "match_arm";
        let label_fields: &[&str] =
            if is_an_arm { &["pattern"] } else { &["value", "pattern", "condition", "conditional_expressions"] };
        let mut tested: Vec<Node<'_>> = Vec::new();
        label_fields.iter().for_each(|name| tested.extend(case.children_by_field_name(name, &mut case.walk())));
        let is_a_label = |child: &Node<'_>| {
            tested.contains(child)
                || ["case_pattern", "switch_label", "constant_pattern", "discard"].contains(&child.kind())
        };
        let (labels, statements): (Vec<Node<'_>>, Vec<Node<'_>>) = children(case).into_iter().partition(is_a_label);
        let labels = labels.into_iter().flat_map(|label| match self.lower(label) {
            Expr::Any(several) => several,
            Expr::Items(several) => several.into_iter().map(|item| item.value).collect(),
            one => vec![one],
        });
        (labels.collect(), statements)
    }

    fn lower_loop(&mut self, node: Node<'_>) -> Expr {
        let parts = children(node);
        let head = child_of_kind(node, &["range_clause", "for_in_clause", "for_clause"]).unwrap_or(node);
        let body = field(node, &["body"]).or(parts.last().copied());
        let (target, source) = match (field(head, &["left", "name", "pattern"]), &parts[..]) {
            (target @ Some(_), _) => (target, field(head, &["right", "value"])),
            (None, [source, target, _]) if node.kind() == "foreach_statement" => (Some(*target), Some(*source)),
            (None, [target, source, _]) if self.is_kotlin && node.kind() == "for_statement" => {
                (Some(*target), Some(*source))
            }
            _ => (None, None),
        };
        let is_go_while = self.family == Family::Go && parts.len() == 2 && head == node;
        let tested = field(head, &["condition"])
            .filter(|test| test.kind() != "empty_statement")
            .or(parts.first().copied().filter(|_| is_go_while));
        let target = match self.maybe(target) {
            // An index or a key comes first.
            Expr::Items(mut names) if self.family == Family::Go => {
                names.pop().map(|item| item.value).unwrap_or_default()
            }
            Expr::Any(mut names) => names.pop().unwrap_or_default(),
            target => target,
        };
        let start = self.maybe(field(head, &["initializer", "init"]));
        let source = source.map(|node| self.lower(node));
        let condition = tested.map(|node| self.lower(node));
        let exits = self.exits;
        let mut body = match body {
            Some(pair) if pair.kind() == "pair" => Expr::Items(vec![self.item(pair, false)]),
            other => self.maybe(other),
        };
        if let Some(filter) = child_of_kind(node, &["if_clause"]) {
            body = Expr::Branches(vec![Arm { condition: Some(self.any(filter)), body, line: line(filter) }]);
        }
        let has_exit = self.exits > exits;
        let is_endless =
            source.is_none() && matches!(condition, None | Some(Expr::Bool(true) | Expr::Number(1.0))) && !has_exit;
        Expr::Block(vec![
            start,
            Expr::Loop(Box::new(Loop { target, source, condition, body, is_endless, has_exit, line: line(node) })),
        ])
    }

    fn try_catch(&mut self, node: Node<'_>) -> Expr {
        let last = child_of_kind(node, &["finally_clause", "finally_block", "ensure"]);
        let parts = children(node).into_iter().filter(|child| Some(*child) != last);
        let (handlers, rest): (Vec<Node<'_>>, Vec<Node<'_>>) =
            parts.partition(|child| self.role(*child) == Role::Handler);
        let mut blocks = vec![self.statements(&rest)];
        blocks.extend(handlers.into_iter().map(|handler| self.maybe(children(handler).last().copied())));
        Expr::Try(blocks, Box::new(self.maybe(last)))
    }
}

/// A case's last `break` only ends the switch.
fn without_break(body: Expr) -> Expr {
    match body {
        Expr::Break => Expr::Nothing,
        Expr::Block(mut statements) => {
            let last = statements.pop().map(without_break);
            statements.extend(last);
            Expr::Block(statements)
        }
        other => other,
    }
}
