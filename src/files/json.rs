//! JSON as people write it: with comments and trailing commas.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::document::{Lines, MAX_DEPTH, Node, Shape, SyntaxError, too_deep};

pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    let parsed = parse_whole(text);
    // A README often shows the fields without the braces around them.
    if parsed.is_err() && text.trim_start().starts_with('"') {
        return parse_whole(&format!("{{{text}\n}}"));
    }
    parsed
}

fn parse_whole(text: &str) -> Result<Node, SyntaxError> {
    let lines = Lines::of(text);
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        let mut message = error.kind().to_string().to_lowercase();
        if message.contains("escape") || message.contains("hex") {
            message += "; in JSON, each backslash of a path is written twice";
        }
        lines.error(error.range().start, if message.contains("depth") { too_deep() } else { message })
    })?;
    parsed.value.map_or(Ok(Node::new(1, Shape::Null)), |value| node(value, &lines, 0))
}

fn node(value: Value<'_>, lines: &Lines<'_>, depth: usize) -> Result<Node, SyntaxError> {
    let (start, end) = (value.start(), value.end());
    if depth > MAX_DEPTH {
        return Err(lines.error(start, too_deep()));
    }
    let shape = match value {
        Value::NullKeyword(_) => Shape::Null,
        Value::BooleanLit(it) => Shape::Bool(it.value),
        Value::NumberLit(it) => Shape::Number(it.value.to_owned()),
        Value::StringLit(it) => Shape::Text(it.value.into_owned()),
        Value::Array(it) => Shape::List(
            it.elements.into_iter().map(|element| node(element, lines, depth + 1)).collect::<Result<_, _>>()?,
        ),
        Value::Object(it) => {
            let fields = it.properties.into_iter().map(|field| {
                let line = lines.line(field.range.start);
                Ok((field.name.into_string(), Node { line, ..node(field.value, lines, depth + 1)? }))
            });
            Shape::Map(fields.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { line: lines.line(start), shape, span: start..end })
}
