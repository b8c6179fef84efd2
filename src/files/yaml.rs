//! YAML, with a budget for what its aliases expand to. Several documents are a list.

use std::collections::HashMap;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

use super::document::{MAX_DEPTH, Node, Shape, SyntaxError, too_deep};
use crate::text::pattern::pattern;

const MAX_ALIAS_MIB: usize = 16;

/// A list or a map that has not ended yet. A map's keys and values alternate.
struct OpenCollection {
    line: usize,
    start: usize,
    anchor: usize,
    children: Vec<Node>,
}

pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    let error = |at: &Marker, message: String| SyntaxError { line: at.line(), column: at.col() + 1, message };
    // The parser counts characters.
    let wide = text.char_indices().zip(0_usize..).filter(|((_, character), _)| !character.is_ascii());
    let extra_bytes: Vec<(usize, usize)> =
        wide.map(|((at, character), index)| (index, at + character.len_utf8() - index - 1)).collect();
    let byte_at = |at: &Marker| {
        let before = extra_bytes.partition_point(|(index, _)| *index < at.index());
        at.index() + extra_bytes[..before].last().map_or(0, |(_, extra)| *extra)
    };
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let (mut copied, mut documents) = (0, Vec::new());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|cause| {
            error(cause.marker(), if cause.info().contains("recursion") { too_deep() } else { cause.info().to_owned() })
        })?;
        let (line, start, end) = (span.start.line(), byte_at(&span.start), byte_at(&span.end));
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(OpenCollection { line, start, anchor, children: Vec::new() });
                if open.len() > MAX_DEPTH {
                    return Err(error(&span.start, too_deep()));
                }
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(OpenCollection { line, start, anchor, children }) = open.pop() else { continue };
                let shape = if event == Event::MappingEnd { map(children) } else { Shape::List(children) };
                (Node { line, shape, span: start..end }, anchor)
            }
            Event::Scalar(value, style, anchor, _) => (
                Node {
                    line,
                    shape: scalar(&value, style),
                    span: start..start + written_length(text.get(start..end).unwrap_or_default()),
                },
                anchor,
            ),
            Event::Alias(anchor) => {
                let node =
                    anchors.get(&anchor).ok_or_else(|| error(&span.start, "an alias refers to itself".to_owned()))?;
                let (bytes, depth) = measure(node);
                copied += bytes;
                if depth + open.len() > MAX_DEPTH {
                    return Err(error(&span.start, too_deep()));
                }
                (node.clone(), 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            copied += measure(&node).0;
            anchors.insert(anchor, node.clone());
        }
        if copied > MAX_ALIAS_MIB << 20 {
            return Err(error(&span.start, format!("its aliases expand to over {MAX_ALIAS_MIB} MiB")));
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => documents.push(node),
        }
    }
    documents.retain(|document: &Node| !document.is_null());
    Ok(match documents.len() {
        0 => Node::new(1, Shape::Null),
        1 => documents.remove(0),
        _ => Node::new(1, Shape::List(documents)),
    })
}

/// The node's size in bytes, and its depth.
fn measure(node: &Node) -> (usize, usize) {
    let named = node.fields().iter().map(|(name, child)| (name.len(), child));
    let children = named.chain(node.items().iter().map(|child| (0, child)));
    children.fold((size_of::<Node>() + node.text().map_or(0, str::len), 1), |(bytes, depth), (name, child)| {
        let (more, below) = measure(child);
        (bytes + name + more, depth.max(below + 1))
    })
}

/// The parser counts a comment after a quoted scalar as a part of it.
fn written_length(scalar: &str) -> usize {
    pattern!(QUOTED, r#"(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"#);
    QUOTED.find(scalar).map_or(scalar.len(), |quoted| quoted.range().end)
}

fn scalar(text: &str, style: ScalarStyle) -> Shape {
    match text {
        _ if style != ScalarStyle::Plain => Shape::Text(text.to_owned()),
        "" | "~" | "null" | "Null" | "NULL" => Shape::Null,
        "true" | "True" | "TRUE" => Shape::Bool(true),
        "false" | "False" | "FALSE" => Shape::Bool(false),
        _ if text.parse::<serde_json::Number>().is_ok() => Shape::Number(text.to_owned()),
        _ => Shape::Text(text.to_owned()),
    }
}

fn map(children: Vec<Node>) -> Shape {
    let (mut merged, mut own) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match key.text().unwrap_or_default() {
            "<<" => merged.extend(value.items().iter().rev().chain([&value]).flat_map(|map| map.fields().to_vec())),
            name => own.push((name.to_owned(), Node { line: key.line, ..value })),
        }
    }
    merged.append(&mut own);
    Shape::Map(merged)
}
