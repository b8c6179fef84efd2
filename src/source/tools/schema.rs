//! A tool's parameters, from JSON Schema, zod, a model's class or a type's name.

use serde_json::{Map, Value as Json, json};

use super::text_of;
use crate::source::engine::{Machine, Safety, Value, safety_by_pattern};
use crate::source::knowledge::Danger;

const DEEPEST: usize = 6;

/// `Optional[int]`, `Annotated[int, …]` and `int?` are numbers.
pub fn of_type(written: &str) -> Json {
    let wrappers = ["Optional", "Annotated", "None", "typing", "Option"];
    let mut names =
        written.split(|it: char| !it.is_alphanumeric()).filter(|name| !name.is_empty() && !wrappers.contains(name));
    let first = names.next().unwrap_or_default().to_lowercase();
    let kind = match first.trim_end_matches(|it: char| it.is_ascii_digit()) {
        _ if names.next() == Some("str") && !written.contains("Annotated") => "string",
        "int" | "uint" | "usize" | "integer" | "long" | "float" | "double" | "number" | "i" | "u" | "f" => "number",
        "bool" | "boolean" => "boolean",
        _ => "string",
    };
    json!({"type": kind})
}

/// Go's `mcp.WithString("name", mcp.Description("…"))`.
pub fn of_option(option: &&Value) -> Option<(String, Json)> {
    let kind = option.api.as_deref()?.rsplit_once(".With")?.1;
    let name = option
        .items
        .first()?
        .constant()
        .filter(|_| ["String", "Number", "Boolean", "Array", "Object"].contains(&kind))?;
    let mut property = of_type(kind);
    let description = option.items.iter().find(|it| it.api.as_ref().is_some_and(|api| api.ends_with("Description")));
    text_of(description.and_then(|it| it.items.first()))
        .into_iter()
        .for_each(|text| property["description"] = json!(text));
    Some((name.to_owned(), property))
}

/// What a value that fits the schema cannot do.
pub fn safety(property: &Json) -> Safety {
    let is_narrow = ["number", "integer", "boolean"].iter().any(|kind| property["type"] == *kind)
        || property["enum"].is_array()
        || property["format"] == "uuid";
    let by_pattern = property["pattern"].as_str().map_or(Safety::NONE, safety_by_pattern);
    let is_bounded = ["maximum", "maxLength"].iter().any(|it| !property[it].is_null());
    let by_size = if is_bounded { Safety::against(&[Danger::Size]) } else { Safety::NONE };
    by_size.and(if is_narrow { Safety::ALL } else { by_pattern })
}

fn literal(value: &Value, depth: usize) -> Json {
    match (&value.text, value.number) {
        (Some(_), _) => json!(text_of(Some(value))),
        (_, Some(number)) => json!(number),
        _ if depth > DEEPEST => Json::Null,
        _ if value.fields.is_empty() => {
            value.truth.map_or_else(|| value.items.iter().map(|it| literal(it, depth + 1)).collect(), Json::Bool)
        }
        _ => Json::Object(value.fields.iter().map(|(name, it)| (name.to_string(), literal(it, depth + 1))).collect()),
    }
}

fn property(value: &Value) -> Json {
    if value.is_closed {
        return literal(value, 0);
    }
    let (path, written) = (value.api.as_deref().unwrap_or_default(), text_of(value.field(&["%type"])));
    let has = |step: &str| path.split('.').any(|it| it == step);
    let mut property = of_type(written.as_deref().unwrap_or(if has("number") {
        "number"
    } else if has("boolean") {
        "bool"
    } else {
        ""
    }));
    if has("enum") || has("nativeEnum") || has("literal") {
        property["enum"] = value.parts(2).into_iter().filter_map(|it| it.constant()).collect();
    }
    let said =
        [("description", value.field(&["describe", "description"])), ("pattern", value.field(&["regex", "pattern"]))];
    said.into_iter()
        .filter_map(|(key, it)| Some((key, text_of(it)?)))
        .for_each(|(key, text)| property[key] = json!(text));
    value.field(&["max", "le"]).and_then(|it| it.number).into_iter().for_each(|most| property["maximum"] = json!(most));
    has("uuid").then(|| property["format"] = json!("uuid"));
    property
}

impl Machine<'_> {
    pub(super) fn properties_of(&self, schema: &Value, depth: usize) -> Map<String, Json> {
        let named = |(name, value): (&str, &Value)| (name.to_owned(), property(value));
        if let Some(class) = schema.object.map(|frame| &self.frames[frame]) {
            let fields = class.order.iter().filter_map(|name| Some((&**name, class.variables.get(name)?)));
            return fields.filter(|(_, value)| value.field(&["%type"]).is_some()).map(named).collect();
        }
        let inner = schema.field(&["properties"]).or(schema.items.first().filter(|_| schema.is_made));
        let mut properties = match inner {
            Some(inner) if depth < DEEPEST => self.properties_of(inner, depth + 1),
            _ if !schema.is_closed || depth == 0 && schema.field(&["type"]).is_some_and(|it| it.text.is_some()) => {
                Map::new()
            }
            _ => schema
                .fields
                .iter()
                .filter(|(_, value)| value.is_made || value.is_closed)
                .map(|(name, value)| named((name, value)))
                .collect(),
        };
        properties.extend(
            schema
                .field(&["extend"])
                .filter(|_| depth < DEEPEST)
                .map(|more| self.properties_of(more, depth + 1))
                .unwrap_or_default(),
        );
        properties
    }
}
