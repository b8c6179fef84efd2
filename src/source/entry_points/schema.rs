//! A tool's parameters, from JSON Schema, zod, a model's class or a type's name.

use serde_json::{Map, Value as Json, json};

use super::{EntryPoint, text_of};
use crate::source::knowledge::Danger;
use crate::source::syntax::{Expr, Family, Parameter, RECORD_FIELDS};
use crate::source::taint::{Closure, DECLARED_TYPE, Heap, Interpreter, Safety, Value, safety_by_pattern};

const MAX_SCHEMA_DEPTH: usize = 6;

pub fn set(property: &mut Json, key: &str, value: Option<impl Into<Json>>) {
    if let Some(value) = value {
        property[key] = value.into();
    }
}

/// `Optional[int]`, `Annotated[int, …]` and `int?` are numbers.
pub fn of_type(written: &str) -> Json {
    let wrappers = ["Optional", "Annotated", "None", "typing", "Option"];
    let mut names =
        written.split(|c: char| !c.is_alphanumeric()).filter(|name| !name.is_empty() && !wrappers.contains(name));
    let first = names.next().unwrap_or_default().to_lowercase();
    let kind = match first.trim_end_matches(|c: char| c.is_ascii_digit()) {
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
    let is_a_parameter = ["String", "Number", "Boolean", "Array", "Object"].contains(&kind);
    let name = option.items.first()?.constant().filter(|_| is_a_parameter)?;
    let mut property = of_type(kind);
    let description = option.items.iter().find(|item| item.api_name().ends_with("Description"));
    set(&mut property, "description", text_of(description.and_then(|call| call.items.first())));
    Some((name.to_owned(), property))
}

/// What a value that fits the schema cannot do.
pub fn safety(property: &Json) -> Safety {
    let is_narrow = ["number", "integer", "boolean"].iter().any(|kind| property["type"] == *kind)
        || property["enum"].is_array()
        || property["format"] == "uuid";
    let by_pattern = property["pattern"].as_str().map_or(Safety::NONE, safety_by_pattern);
    let is_bounded = ["maximum", "maxLength"].iter().any(|key| !property[key].is_null());
    let by_size = if is_bounded { Safety::against(&[Danger::Size]) } else { Safety::NONE };
    by_size.and(if is_narrow { Safety::ALL } else { by_pattern })
}

fn literal(value: &Value, depth: usize) -> Json {
    match (&value.text, value.number) {
        (Some(_), _) => json!(text_of(Some(value))),
        (_, Some(number)) => json!(number),
        _ if depth > MAX_SCHEMA_DEPTH => Json::Null,
        _ if value.fields.is_empty() => {
            value.truth.map_or_else(|| value.items.iter().map(|item| literal(item, depth + 1)).collect(), Json::Bool)
        }
        _ => Json::Object(
            value.fields.iter().map(|(name, field)| (name.to_string(), literal(field, depth + 1))).collect(),
        ),
    }
}

fn property(value: &Value) -> Json {
    if value.is_closed {
        return literal(value, 0);
    }
    let (path, written) = (value.api_name(), text_of(value.field(&[DECLARED_TYPE])));
    let has = |step: &str| path.split('.').any(|part| part == step);
    let zod_type = ["number", "boolean"].into_iter().find(|kind| has(kind));
    let mut property = of_type(written.as_deref().or(zod_type).unwrap_or_default());
    if has("enum") || has("nativeEnum") || has("literal") {
        property["enum"] = value.parts(2).into_iter().filter_map(Value::constant).collect();
    }
    set(&mut property, "description", text_of(value.field(&["describe", "description"])));
    set(&mut property, "pattern", text_of(value.field(&["regex", "pattern"])));
    set(&mut property, "maximum", value.field(&["max", "le"]).and_then(|limit| limit.number));
    set(&mut property, "format", has("uuid").then_some("uuid"));
    property
}

pub fn properties_of(heap: &Heap, schema: &Value, depth: usize) -> Map<String, Json> {
    let named = |(name, value): (&str, &Value)| (name.to_owned(), property(value));
    if let Some(class) = schema.object.map(|frame| &heap[frame]) {
        let fields = class.order.iter().filter_map(|name| Some((&**name, class.variables.get(name)?)));
        return fields.filter(|(_, value)| value.field(&[DECLARED_TYPE]).is_some()).map(named).collect();
    }
    let inner = schema.field(&["properties"]).or(schema.items.first().filter(|_| schema.is_result));
    let is_one_type = depth == 0 && schema.field(&["type"]).is_some_and(|kind| kind.text.is_some());
    let fields = schema.fields.iter().filter(|(_, value)| value.is_result || value.is_closed);
    let mut properties = match inner {
        Some(inner) if depth < MAX_SCHEMA_DEPTH => properties_of(heap, inner, depth + 1),
        _ if !schema.is_closed || is_one_type => Map::new(),
        _ => fields.map(|(name, value)| named((name, value))).collect(),
    };
    let extension = schema.field(&["extend"]).filter(|_| depth < MAX_SCHEMA_DEPTH);
    properties.extend(extension.into_iter().flat_map(|more| properties_of(heap, more, depth + 1)));
    properties
}

pub fn add_record_fields(interpreter: &mut Interpreter<'_>, entry_point: &mut EntryPoint) {
    let Some(closure) = entry_point.handler.clone() else { return };
    for parameter in &closure.function.parameters {
        for field in record_of(interpreter, &closure, parameter).unwrap_or_default().field_values() {
            let declared = |key| text_of(field.field(&[key]));
            let mut property = of_type(&declared("type").unwrap_or_default());
            set(&mut property, "description", declared("description"));
            entry_point.properties.entry(declared("name").unwrap_or_default()).or_insert(property);
        }
    }
}

/// The fields of the struct that a parameter's type names, as `*Input` or `Parameters<Input>` does.
pub fn record_of(interpreter: &mut Interpreter<'_>, closure: &Closure, parameter: &Parameter) -> Option<Value> {
    let is_typed = matches!(interpreter.modules[closure.function.file].language.family, Family::Go | Family::Rust);
    let mut names = parameter.annotation_text.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
    let name = names.find(|name| is_typed && !name.is_empty())?;
    let class = interpreter.evaluate_beside(closure, &Expr::Name(name.into()));
    interpreter.heap.own_member(&class, RECORD_FIELDS)
}
