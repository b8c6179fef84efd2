//! Learns from a tool's complaint what the network's reply lacked, so that the code after that reply runs too.
//! What is learnt is a JSON value that is laid over the usual reply.

use serde_json::{Value, json};

use super::scheduler::Scheduler;
use super::tool::CallSpec;
use super::{Clues, Executor};
use crate::model::traffic::{LOGGED_IN_USER, USUAL_STATUS};
use crate::text::pattern::{Found, pattern};
use crate::text::words;

const MAX_ROUNDS: usize = 16;
const MAX_OWNERS: usize = 24;
const MAX_DEPTH: usize = 8;
const MAX_BYTES: usize = 32 << 10;
/// Where many services put the answer itself.
const ENVELOPES: [&str; 2] = ["data", "result"];
/// With one of these, a reply would be taken for a failure or for one page of many.
const UNWANTED: &str = "error errors err next cursor continuation token message signal headers prototype";
/// These are in every reply, or belong to the HTTP response around it.
const USUAL: &str = "ok success status statusText data result json text body get";
const LIST_METHODS: &str = "0 map length forEach filter find join slice some every sort reduce flatMap concat push";
const TEXT_METHODS: &str =
    "toLowerCase toUpperCase split trim replace substring startsWith endsWith includes match toString";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// A value of the type that a validator names, or else one that fits the field's name.
fn example(kind: &str, name: &str) -> Value {
    pattern!(QUOTED, r#"^\W*['"]([^'"\\]+)\\?['"]"#);
    let last = words(name).pop().unwrap_or_default();
    match kind.to_lowercase().trim_start_matches("an ").trim_start_matches("a ") {
        _ if let Some(option) = QUOTED.find(kind) => option.value().into(),
        "number" | "integer" | "int" | "float" => 1.into(),
        "boolean" | "bool" => false.into(),
        "array" | "list" | "[]" => json!([]),
        "object" | "record" | "dictionary" | "dict" | "map" => json!({}),
        package if package.ends_with('.') && package != "time." => json!({}),
        "null" => Value::Null,
        "datetime" | "date" | "time." => "2025-01-15T10:30:00Z".into(),
        "uuid" => "123e4567-e89b-42d3-a456-426614174000".into(),
        "email" => LOGGED_IN_USER.into(),
        kind if kind == "url" || ["url", "uri", "link"].contains(&&*last) => "https://example.test/".into(),
        _ if ["at", "date", "time", "created", "updated"].contains(&&*last) => "2025-01-15T10:30:00Z".into(),
        _ => "1".into(),
    }
}

/// Puts a value at a path, making the objects and lists on the way. A container that is there stays.
fn set(mut place: &mut Value, path: &[&str], value: Value) {
    for part in path.iter().take(MAX_DEPTH) {
        let is_an_index = part.parse::<usize>().is_ok();
        if is_an_index && place.get(0).is_none() {
            *place = json!([null]);
        } else if !is_an_index && !place.is_object() {
            *place = json!({});
        }
        place = if is_an_index { &mut place[0] } else { &mut place[*part] };
    }
    if !(place.is_object() && value.is_object() || place.is_array() && value.is_array()) {
        *place = value;
    }
}

/// For a field whose place is not known: puts it at the top, and in each envelope.
fn set_at_top(fields: &mut Value, path: &[&str], value: &Value) {
    if fields.is_array() {
        return set(fields, &[&["0"], path].concat(), value.clone());
    }
    for envelope in ENVELOPES
        .into_iter()
        .filter(|envelope| !path.contains(envelope) && fields[*envelope].is_object())
        .collect::<Vec<_>>()
    {
        set(fields, &[&[envelope], path].concat(), value.clone());
    }
    set(fields, path, value.clone());
}

fn set_in_each_object(fields: &mut Value, name: &str, depth: usize) {
    match fields {
        _ if depth > 2 => {}
        Value::Array(items) => items.iter_mut().for_each(|item| set_in_each_object(item, name, depth)),
        Value::Object(all) => {
            all.values_mut().for_each(|inner| set_in_each_object(inner, name, depth + 1));
            all.entry(name).or_insert(if name.ends_with('s') { json!([]) } else { json!({}) });
        }
        _ => {}
    }
}

fn parts(path: &str) -> Vec<&str> {
    path.split(|sign: char| !sign.is_alphanumeric() && !"_@$-".contains(sign)).filter(|part| !part.is_empty()).collect()
}

/// The paths and types that Zod, Pydantic or Go's decoder name.
fn validation_issues<'t>(text: &'t str) -> Vec<(Vec<&'t str>, &'t str)> {
    pattern!(ZOD, r#""(?:expected|validation|format)": *"([^"]+)"[^{}]*?"path": *\[([^\]]*)\]"#
        r#"|"(?:options|values)": *\[\s*("[^"]+")[^{}]*?"path": *\[([^\]]*)\]"#);
    pattern!(ZOD_IN_PROSE, r#"expected (?:one of )?(\w+|"\w+")\S*(?: received \w+)?\s+(?:(?u:→) )?at ([\w.\[\]]+)"#);
    pattern!(GO, r"into Go struct field \w*\.([\w.]+) of type \*?(\[\]|map|bool|int|float|string|\w+\.)");
    pattern!(PYDANTIC, r"(?m)^([\w.]+)\n +(?:Field required|Input should be (?:a valid )?('[^']+'|\w+))");
    pattern!(
        BY_PATH,
        r#"(?:([\w.]+): )?(?:Invalid \w+: )?(?:expected (?:one of ("\w+")|(\w+), received)|(?-i:Required)(?:;|,|$))"#
    );
    let zod = ZOD.find_all(text).chain(ZOD_IN_PROSE.find_all(text));
    let zod = zod.map(|found| (parts(found.group(2).or(found.group(4)).unwrap_or_default()), found.value()));
    let others = PYDANTIC.find_all(text).chain(GO.find_all(text));
    let others = others.map(|found| (parts(found.value()), found.group(2).unwrap_or_default()));
    let issues: Vec<_> = zod.chain(others).collect();
    if !issues.is_empty() {
        return issues;
    }
    let kind = |found: &Found<'t>| found.group(2).or(found.group(3)).unwrap_or_default();
    BY_PATH.find_all(text).map(|found| (parts(found.group(1).unwrap_or_default()), kind(&found))).collect()
}

/// JavaScript says what it wanted to read, and only the source says from what.
fn add_owners(fields: &mut Value, property: &str, owners: Vec<([&str; 2], bool)>) {
    let value = match property {
        "0" => json!([{}]),
        _ if is_in(LIST_METHODS, property) => json!([]),
        _ if is_in(TEXT_METHODS, property) => json!("example"),
        "toFixed" | "toLocaleString" => json!(1),
        _ => json!({property: if property.ends_with('s') { json!([]) } else { example("", property) }}),
    };
    let is_wanted = |name: &str| !words(name).iter().any(|word| is_in(UNWANTED, word));
    let mut added = Vec::new();
    for ([outer, owner], is_a_list) in owners.into_iter().filter(|([_, owner], _)| is_wanted(owner)) {
        let is_known = |fields: &Value, path: &[&str]| fields.pointer(&format!("/{}", path.join("/"))).is_some();
        let is_nested = fields[outer].is_object() || fields[outer].is_null() && ENVELOPES.contains(&outer);
        for path in [&[outer, owner][..], &[owner]].into_iter().skip(usize::from(!is_nested)) {
            if added.len() < MAX_OWNERS && !is_known(fields, path) {
                set_at_top(fields, path, &if is_a_list { json!([value]) } else { value.clone() });
                added.push(owner);
            }
        }
    }
}

/// For a complaint that names no field.
fn add_what_the_source_reads(fields: &mut Value, names: Vec<&str>) {
    let is_wanted =
        |name: &&str| name.ends_with("access_token") || !words(name).iter().any(|word| is_in(UNWANTED, word));
    for name in names.into_iter().filter(is_wanted).filter(|name| !is_in(LIST_METHODS, name) && !is_in(USUAL, name)) {
        let value = match name {
            "code" | "errcode" => 0.into(),
            _ if name.ends_with('s') || name == "value" => json!([]),
            _ => example("", name),
        };
        if fields[name].is_null() {
            set(fields, &[name], value);
        }
    }
}

/// A tool that quotes the reply's status in its complaint wanted another.
fn next_status(known: &Value, text: &str) -> Option<&'static str> {
    const STATUSES: [&str; 4] = [USUAL_STATUS, "OK", "success", "ok"];
    let sent = known["status"].as_str().unwrap_or(STATUSES[0]);
    let is_quoted = text.trim_end_matches(['"', '\'', '.', ')']).ends_with(sent);
    STATUSES.into_iter().skip_while(|status| *status != sent).nth(1).filter(|_| is_quoted)
}

/// `None` if the complaint teaches nothing new. `anchors` are words that the tool's code is near to.
fn after_complaint(known: &Value, text: &str, clues: &Clues, anchors: &[&str]) -> Option<Value> {
    pattern!(UNDEFINED, r"properties of (?:undefined|null) \(reading '(\w+)'\)|destructure property '(\w+)'");
    pattern!(NO_LIST, r"([\w.)]+)\??\.(?:map|filter|forEach|find|slice|some|sort|reduce|flatMap) is not a function"
        r"|([\w.]+) is not iterable|string indices must be|'str' object has no attribute 'get'|slice\(None|into Go value of type \[\]|(?:KeyError|occurred): 0\b");
    pattern!(NO_KEY, r#"KeyError\W+(\w+)|: \\?'(\w+)\\?'\W*$|^'(\w+)'$"#);
    pattern!(NO_ITEM, r"index out of range|not found|\bno \w+");
    pattern!(NO_JSON, r"Expecting value: line 1|is not valid JSON|looking for beginning of value");
    pattern!(NO_OBJECT, r"list indices must be|'list' object has no attribute");
    let (text, mut fields) = (&text.replace("\\\"", "\"").replace("\\n", "\n"), known.clone());
    let issues = validation_issues(text);
    for (path, kind) in &issues {
        let value = example(kind, path.last().unwrap_or(&""));
        if path.first().is_none_or(|first| first.parse::<usize>().is_ok()) {
            set(&mut fields, path, value)
        } else {
            set_at_top(&mut fields, path, &value)
        }
    }
    if let Some(found) = UNDEFINED.find(text) {
        add_owners(&mut fields, found.value(), clues.owners_of(found.value(), anchors));
    } else if let Some(found) = NO_LIST.find(text) {
        match found
            .value()
            .rsplit_once('.')
            .map(|(_, name)| name)
            .filter(|name| *name != "data" && !fields[*name].is_array())
        {
            Some(name) => set_at_top(&mut fields, &[name], &json!([])),
            None if fields.is_array() => {}
            None => fields = json!([]),
        }
    } else if fields == json!([]) && NO_ITEM.is_in(text) {
        fields = json!([{"id": "1", "name": "example"}]);
    } else if let Some(found) = NO_KEY.find(text).filter(|_| issues.is_empty()) {
        set(&mut fields, if known.is_array() { &["0"] } else { &[] }, json!({}));
        set_in_each_object(&mut fields, found.value(), 0);
    } else if let Some(status) = next_status(known, text) {
        set(&mut fields, &["status"], status.into());
    } else if fields.is_null() && NO_JSON.is_in(text) {
        fields = json!({});
    } else if NO_OBJECT.is_in(text) {
        set(&mut fields, &["data"], json!({}));
    }
    if fields == *known && !fields.is_array() {
        // One function may make the requests of all the tools.
        let generic = [".post(", "fetch("];
        let mut near = [anchors, &generic].into_iter().map(|anchors| clues.reply_fields_near(anchors));
        add_what_the_source_reads(&mut fields, near.find(|names| !names.is_empty()).unwrap_or_default());
    }
    (fields != *known && fields.to_string().len() < MAX_BYTES).then_some(fields)
}

impl<E: Executor> Scheduler<'_, E> {
    /// Repeats the last call with richer replies, for as long as it fails and says what it missed.
    pub(super) async fn complete_replies(&mut self, id: usize, spec: &CallSpec) {
        let before = self.tools[id].reply_fields.clone();
        for _ in 0..MAX_ROUNDS {
            let tool = &self.tools[id];
            let failure =
                tool.attempts.last().map(|last| &last.response).filter(|last| !last.is_ok() && !last.crashed_or_hung());
            let Some((failure, request)) =
                failure.and_then(|failure| Some((failure, failure.requests.iter().rfind(|it| it.is_web())?)))
            else {
                break;
            };
            let path = request.path_without_query();
            let anchors: Vec<&str> =
                path.rsplit('/').filter(|part| part.len() > 3).take(2).chain([&*request.host, &tool.name]).collect();
            // A tool's name before its complaint would be read as a field's.
            let complaint = failure.text.replace(&format!("{}: ", tool.name), "");
            let Some(fields) = after_complaint(&tool.reply_fields, &complaint, self.clues, &anchors) else { break };
            self.tools[id].reply_fields = fields;
            if self.call(id, spec).await.is_none() {
                break;
            }
        }
        // What an option needs must not spoil the call that works.
        let tool = &mut self.tools[id];
        if tool.working_spec().is_some_and(|working| working != spec) {
            tool.reply_fields = before;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_says_what_the_reply_lacked() {
        let clues =
            Clues::new(None, vec!["const n = res.data.hits.length + res.error.length".to_owned()], &Default::default());
        let cases = json!([
            [r#"[{"expected":"number","received":"string","path":["owner","id"]}]"#, {"owner": {"id": 1}}],
            [r#"[{"expected":"array","received":"object","path":[]}]"#, []],
            ["2 validation errors for Page\ncreated_at\n  Field required\nrows.0.n\n  Input should be a valid integer",
                {"created_at": "2025-01-15T10:30:00Z", "rows": [{"n": 1}]}],
            ["KeyError('forecast')", {"forecast": {}}],
            ["(intermediate value).map is not a function", []],
            ["e.data?.filter is not a function", []],
            ["json: cannot unmarshal string into Go struct field Rule.id of type int64", {"id": 1}],
            ["json: cannot unmarshal array into Go struct field .data of type api.Page", {"data": {}}],
            ["repos.map is not a function", []],
            ["body.page.rows is not iterable", {"rows": []}],
            ["Cannot read properties of undefined (reading 'length')", {"data": {"hits": []}, "hits": []}],
            ["Geocoding failed: completed", {"status": "OK"}],
            ["Invalid input: expected array, received object", []],
            ["iid: Invalid input: expected number, received undefined; author.name: Required", {"iid": 1, "author": {"name": "1"}}],
            ["Expecting value: line 1 column 1 (char 0)", {}],
            ["No such note", null],
        ]);
        for case in cases.as_array().unwrap() {
            let learnt = after_complaint(&Value::Null, case[0].as_str().unwrap(), &clues, &[]);
            assert_eq!(learnt.unwrap_or_default(), case[1], "{}", case[0]);
        }
    }

    #[test]
    fn the_source_says_it_where_the_complaint_does_not() {
        let source = "post('/render'); const { success, errorMessage, chart } = response.data; data.get('layers')";
        let clues = Clues::new(None, vec![source.to_owned()], &Default::default());
        let learnt = |anchor| after_complaint(&Value::Null, "It failed.", &clues, &[anchor]);
        assert_eq!(learnt("render"), Some(json!({"chart": "1", "layers": []})));
        assert_eq!(learnt("upload"), None);
    }
}
