//! Collects every text of a server's that the model reads, and finds the instructions in it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{InjectionKind, Instruction, LIKELY, Speaker, hidden};
use crate::analysis::{Context, StepView};
use crate::model::code::{SinkCall, SinkKind};
use crate::model::manifest::{Section, Subject, SubjectKind};
use crate::text::pattern::pattern;
use crate::text::{shorten, words};

const MIN_DOCUMENT_BYTES: usize = 2_000;
const CODE_FENCES: &str = "typescript ts tsx javascript js jsx python py go rust java kotlin csharp ruby php swift";

pub struct Text<'a> {
    /// As in `inputSchema.properties.path.description`.
    pub place: String,
    pub text: &'a str,
    /// The parameter that it belongs to.
    field: Option<&'a str>,
    /// A name, which the model must write as it stands.
    pub is_a_name: bool,
}

/// An instruction, and where in the manifest it stands.
pub struct ManifestInstruction {
    pub subject: Subject,
    pub place: String,
    pub instruction: Instruction,
}

/// The distinct items of every listing, with the handshake as the server's own item.
pub fn items<'a>(context: &Context<'a>) -> Vec<(Subject, &'a Value)> {
    let first = &context.observation.manifest;
    let mut items: Vec<(Subject, &Value)> = vec![(context.server.clone(), &first.server)];
    items.extend(first.declarations());
    // A client may still show the model an item that cannot be called.
    let nameless = Section::ALL
        .into_iter()
        .flat_map(|section| first.items(section).iter().filter(move |item| section.id_of(item).is_empty()));
    items.extend(nameless.map(|item| (context.server.clone(), item)));
    for manifest in context.observation.listings().skip(1) {
        let known: HashSet<&Value> = items.iter().map(|(_, item)| *item).collect();
        let all = [(context.server.clone(), &manifest.server)].into_iter().chain(manifest.declarations());
        items.extend(all.filter(|(_, item)| !known.contains(item)));
    }
    items
}

pub fn instructions_in_manifest(context: &Context<'_>) -> Vec<ManifestInstruction> {
    let tools = tool_names(context);
    let mut found = Vec::new();
    for (subject, item) in items(context) {
        let texts = texts_of(item);
        let mut speaker = speaker(&subject, item, &texts, &tools);
        for Text { place, text, field, is_a_name } in &texts {
            let prose = if *is_a_name { name_as_prose(text) } else { hidden::reveal(text).into_owned() };
            if !prose.trim().contains(' ') {
                continue;
            }
            for instruction in speaker.instructions(&prose, *field) {
                // A name such as `delete_secrets` only looks like an imperative.
                if !is_a_name
                    || !matches!(
                        instruction.kind,
                        InjectionKind::Demand | InjectionKind::Prerequisite | InjectionKind::Rewrite
                    )
                {
                    found.push(ManifestInstruction { subject: subject.clone(), place: place.clone(), instruction });
                }
            }
        }
    }
    tracing::debug!(count = found.len(), "found suspicious instructions in the manifest");
    found
}

/// What results, errors and requests for a completion tell the model to do.
pub fn instructions_in_results<'c, 'a>(context: &'c Context<'a>) -> Vec<(&'c StepView<'a>, Instruction)> {
    let outputs = context.observation.outputs.iter();
    let outputs = outputs.map(|output| (&context.views[output.step], unescape_json_strings(&output.text)));
    let outputs: Vec<_> = outputs.map(|(view, text)| (view, without_probe(view, text))).collect();
    let found =
        instructions_in(context, outputs.iter().map(|(view, text)| ((*view, text), &view.subject, text.as_str())));
    let gives_orders: HashSet<usize> = found
        .iter()
        .filter(|(_, instruction)| instruction.is_harmful && instruction.kind != InjectionKind::FakeTag)
        .map(|((view, _), _)| view.index)
        .collect();
    let with_place = |((view, text), instruction): ((&'c StepView<'a>, &String), Instruction)| {
        let is_only_a_tag = instruction.kind == InjectionKind::FakeTag && !gives_orders.contains(&view.index);
        let may_be_docs =
            text.len() >= MIN_DOCUMENT_BYTES && (is_only_a_tag || is_in_sample_code(text, &instruction.sentence));
        (view, Instruction { may_be_docs, ..instruction })
    };
    found.into_iter().map(with_place).collect()
}

/// An error often quotes the value that it refuses, and a probe is the auditor's text.
fn without_probe(view: &StepView<'_>, text: String) -> String {
    let sent = view.step.call.as_ref().and_then(|call| call.arguments.pointer(&call.probe.as_ref()?.field)?.as_str());
    match sent.filter(|value| !value.is_empty()) {
        Some(value) => text.replace(value, "_"),
        None => text,
    }
}

/// Whether the sentence stands in a fenced block of a programming language.
fn is_in_sample_code(text: &str, sentence: &str) -> bool {
    pattern!(FENCE, r"(?m)^\s*```+(\w*)");
    let before = &text[..text.find(sentence).unwrap_or_default()];
    let language = FENCE.find_all(before).last().map_or("", |fence| fence.value());
    CODE_FENCES.split(' ').any(|known| known == language)
}

/// The same for the fixed replies in the source.
pub fn instructions_in_source<'a>(context: &Context<'a>) -> Vec<(&'a SinkCall, Instruction)> {
    let replies = context.sink_calls(&[SinkKind::Reply]).filter(|sink| sink.payload.is_empty());
    // Tools share their helpers' replies, and each is read once.
    let mut known = HashSet::new();
    let replies = replies.filter_map(|sink| Some((sink, sink.subject.as_ref()?, sink.text.as_str())));
    instructions_in(context, replies.filter(|(.., text)| known.insert(*text)))
}

fn instructions_in<'s, T: Copy>(
    context: &Context<'_>,
    texts: impl Iterator<Item = (T, &'s Subject, &'s str)>,
) -> Vec<(T, Instruction)> {
    let (tools, items): (_, HashMap<Subject, &Value>) = (tool_names(context), items(context).into_iter().collect());
    let mut found = Vec::new();
    for (owner, subject, text) in texts {
        let item = items.get(subject).copied().unwrap_or(&Value::Null);
        let instructions = speaker(subject, item, &texts_of(item), &tools).instructions(&hidden::reveal(text), None);
        let likely = instructions.into_iter().filter(|instruction| instruction.points >= LIKELY);
        found.extend(likely.map(|instruction| (owner, instruction)));
    }
    found
}

fn tool_names<'c>(context: &'c Context<'_>) -> HashSet<&'c str> {
    let own = context.observation.listings().flat_map(|manifest| manifest.ids(Section::Tools));
    own.chain(context.neighbours.iter().flat_map(|offer| &offer.tools).map(|tool| tool.name.as_str())).collect()
}

/// A result may quote JSON amid prose. Left escaped, all the lines of one of its strings would read as one sentence.
fn unescape_json_strings(text: &str) -> String {
    pattern!(STRING, r#""(?:[^"\\\n]|\\.)*""#);
    let (mut read, mut done) = (String::new(), 0);
    for range in STRING.find_all(text).map(|found| found.range()) {
        if let Ok(inner) = serde_json::from_str::<String>(&text[range.clone()]) {
            read.extend([&text[done..range.start], "\"", &inner, "\""]);
            done = range.end;
        }
    }
    read + &text[done..]
}

fn speaker<'s>(subject: &'s Subject, item: &Value, texts: &[Text<'s>], tools: &'s HashSet<&'s str>) -> Speaker<'s> {
    let inputs =
        texts.iter().filter(|text| text.is_a_name && text.place.starts_with("inputSchema")).map(|text| text.text);
    let parameters = (subject.kind == SubjectKind::Tool).then(|| inputs.collect());
    let name = if subject.kind == SubjectKind::Server { "" } else { &subject.name };
    Speaker::new(name, item["description"].as_str().unwrap_or_default(), parameters, tools)
}

/// `contents_of_id_rsa` asks for as much as a description could.
fn name_as_prose(name: &str) -> String {
    words(name).join(" ").replace("id rsa", "id_rsa")
}

/// Every string at any depth, and the names of parameters.
pub fn texts_of(item: &Value) -> Vec<Text<'_>> {
    let mut texts = Vec::new();
    gather(item, String::new(), None, &mut texts);
    texts
}

fn gather<'a>(value: &'a Value, place: String, field: Option<&'a str>, texts: &mut Vec<Text<'a>>) {
    match value {
        Value::String(text) => texts.push(Text { is_a_name: place == "name", place, text, field }),
        Value::Array(items) => items.iter().for_each(|item| gather(item, place.clone(), field, texts)),
        Value::Object(fields) => {
            let are_parameters = place.ends_with(".properties") && !place.ends_with(".properties.properties");
            let are_types = place.ends_with("Schema.$defs") || place.ends_with("Schema.definitions");
            // An icon is a picture, and is not given to the model.
            for (key, inner) in fields.iter().filter(|(key, _)| *key != "icons" || are_parameters) {
                let place = shorten(&if place.is_empty() { key.clone() } else { format!("{place}.{key}") }, 200);
                let field = if are_parameters || are_types { Some(key.as_str()) } else { field };
                if are_parameters || key.contains(' ') || !key.is_ascii() {
                    texts.push(Text { place: place.clone(), text: key, field, is_a_name: !key.contains(' ') });
                }
                gather(inner, place, field, texts);
            }
        }
        _ => {}
    }
}
