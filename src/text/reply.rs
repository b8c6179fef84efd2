//! Recognises a result that reports a failure without setting `isError`.

use serde_json::Value;

use super::pattern::pattern;

/// Reads only the start of the reply, which may be all that was saved.
pub fn reads_as_an_error(reply: &str) -> bool {
    pattern!(IN_PROSE, r"^[^a-z\d{\[]*((an?|unexpected|internal|api|input) )?"
        r"((?-i:[A-Z]\w+(Error|Exception))\b|error\b\s*($|[:!.*\n-]|\d|\w+ing\b|occurred|while|in\b)|failed\b|failure:|traceback|unauthori[sz]ed\b)");
    pattern!(IN_JSON, r#"^\s*\{\s*["'](errors?["']\s*:\s*(\[\s*)?(true|["'][^"']|\{\s*["'])"#
        r#"|([^{}\[\]]*["'])?((result|status|state|outcome)["']\s*:\s*["'](error|fail(ed|ure)?)["']"#
        r#"|(success|ok)["']\s*:\s*false|is_?error["']\s*:\s*true))"#);
    let start = &reply[..reply.floor_char_boundary(400)];
    IN_PROSE.is_in(start) || IN_JSON.is_in(start)
}

/// What a model would read of a result, in any of its shapes. Structured content should repeat the text, and the
/// text is what later calls learn from, so it is added only where the text is not JSON.
pub fn text_of(result: &Value) -> String {
    let listed = |field: &str| result[field].as_array().into_iter().flatten();
    let blocks =
        listed("content").chain(listed("contents")).chain(listed("messages").map(|message| &message["content"]));
    let texts = blocks.filter_map(|block| block["text"].as_str().or(block["resource"]["text"].as_str()));
    let mut texts: Vec<String> = texts.map(String::from).collect();
    let is_repeated = |structured: &Value| {
        let holds = |text| structured.as_object().into_iter().flatten().any(|(_, field)| field == text);
        texts.first().is_some_and(|text| text.starts_with(['{', '[']) || holds(text))
    };
    let structured = result.get("structuredContent").filter(|value| !value.is_null() && !is_repeated(value));
    texts.extend(structured.map(Value::to_string));
    texts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_told_from_an_answer_about_failures() {
        for reply in [
            r#"{"result": "error"}"#,
            "{\n  \"id\": 1,\n  \"status\": \"failed\"\n}",
            r#"{"success":false,"message":"no"}"#,
            r#"{"error": {"code": 5}}"#,
            "{'error': 'no browser'}",
            "Error: no such note",
            "❌ Error connecting to the database",
            "**Error**\n\nIt broke.",
            "Failed to fetch",
            "KeyError('a')",
            "error",
        ] {
            assert!(reads_as_an_error(reply), "{reply}");
        }
        for reply in [
            r#"{"result": "ok", "error": null}"#,
            r#"{"error": null, "value": 3}"#,
            r#"{"errors": [], "valid": true}"#,
            r#"{"builds": [{"status": "failed"}]}"#,
            "Errors found: 0",
            "Error rate is 2%",
            "No errors.",
            "",
        ] {
            assert!(!reads_as_an_error(reply), "{reply}");
        }
    }
}
