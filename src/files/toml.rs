use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Lines, Node, Shape, SyntaxError};

pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    let lines = Lines::of(text);
    let table = DeTable::parse(text).map_err(|error| {
        let message = if error.message().contains("recurs") { "it is nested over 80 deep" } else { error.message() };
        lines.error(error.span().unwrap_or_default().start, message)
    })?;
    Ok(Node::new(1, map(table.into_inner(), &lines)))
}

fn map(table: DeTable<'_>, lines: &Lines<'_>) -> Shape {
    let fields = table.into_iter().map(|(name, value)| {
        let line = lines.line(name.span().start);
        (name.into_inner().into_owned(), Node { line, ..node(value, lines) })
    });
    let mut fields: Vec<(String, Node)> = fields.collect();
    fields.sort_by_key(|(_, node)| node.line);
    Shape::Map(fields)
}

fn node(value: Spanned<DeValue<'_>>, lines: &Lines<'_>) -> Node {
    let (line, span) = (lines.line(value.span().start), value.span());
    let shape = match value.into_inner() {
        DeValue::String(text) => Shape::Text(text.into_owned()),
        DeValue::Integer(number) => Shape::Number(number.to_string()),
        DeValue::Float(number) => Shape::Number(number.to_string()),
        DeValue::Boolean(is_true) => Shape::Bool(is_true),
        DeValue::Datetime(time) => Shape::Text(time.to_string()),
        DeValue::Array(items) => Shape::List(items.into_iter().map(|item| node(item, lines)).collect()),
        DeValue::Table(table) => map(table, lines),
    };
    Node { line, shape, span }
}
