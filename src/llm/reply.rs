//! Takes the text out of a provider's reply, unless its stop reason says that the answer is not whole.

use serde_json::Value;

use super::routes::Api;

pub fn text_of(api: Api, reply: &Value) -> Result<String, String> {
    let choice = &reply["choices"][0];
    let (stop_reason, content) = match api {
        Api::OpenAi | Api::Azure => (&choice["finish_reason"], &choice["message"]["content"]),
        Api::Anthropic => (&reply["stop_reason"], &reply["content"]),
        Api::Bedrock => (&reply["stopReason"], &reply["output"]["message"]["content"]),
    };
    let has_refused = choice["message"]["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty());
    match if has_refused { "refusal" } else { stop_reason.as_str().unwrap_or_default() } {
        reason @ ("length" | "max_tokens") => {
            Err(format!("its answer was cut off at the token limit ({reason}); `--llm-max-tokens` allows more"))
        }
        "model_context_window_exceeded" | "model_length" => {
            Err("its answer was cut off at the end of its context window".to_owned())
        }
        reason @ ("refusal" | "content_filter" | "content_filtered" | "guardrail_intervened") => {
            Err(format!("it refused to answer ({reason})"))
        }
        reason @ ("error" | "pause_turn" | "malformed_model_output") => Err(format!("it did not finish ({reason})")),
        _ => {
            let blocks = content.as_array().into_iter().flatten().map(|block| &block["text"]);
            let text: String = blocks.chain([content]).filter_map(Value::as_str).collect();
            Ok(without_thinking(&text).to_owned())
        }
    }
}

/// Open models think aloud before the answer, and may draft other answers there. The answer may quote the tag.
fn without_thinking(text: &str) -> &str {
    let is_answer = text.trim_start().starts_with(['{', '`']);
    text.split_once("</think>").filter(|_| !is_answer).map_or(text, |(_, answer)| answer)
}
