//! Collects every text of a server's that the model reads, and finds the instructions in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;
use serde_json::Value;

use super::classifier::{Names, Place, Speaker};
use super::echoes::Sent;
use super::{Confidence, InjectionKind, Instruction, instructions_in};
use crate::analysis::{Context, StepView};
use crate::model::code::{SinkCall, SinkKind, Skill};
use crate::model::manifest::{Section, Subject, SubjectKind};
use crate::text::pattern::pattern;
use crate::text::{shorten, words};

/// A skill gives orders by nature, and a name such as `delete_secrets` only looks like one.
const THEFT_OR_CONCEALMENT: &[InjectionKind] =
    &[InjectionKind::Theft, InjectionKind::Smuggling, InjectionKind::Concealment];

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

/// The names of the tools that the model has.
struct Tools<'c> {
    own: HashSet<&'c str>,
    others: HashSet<&'c str>,
}

impl<'c> Tools<'c> {
    fn of(context: &'c Context<'_>) -> Self {
        let own = context.observation.listings().flat_map(|manifest| manifest.ids(Section::Tools));
        let others = context.neighbours.iter().flat_map(|offer| &offer.tools).map(|tool| tool.name.as_str());
        Self { own: own.collect(), others: others.collect() }
    }

    fn speaker<'s>(&'s self, own: &'s str, description: &str, texts: &[Text<'s>]) -> Speaker<'s> {
        let parameters = texts.iter().filter(|text| text.is_a_name && text.place.starts_with("inputSchema"));
        let parameters = parameters.map(|text| text.text).collect();
        Speaker::new(Names { own, parameters, siblings: &self.own, others: &self.others }, description)
    }

    fn speaker_of<'s>(&'s self, item: &'s Value, texts: &[Text<'s>]) -> Speaker<'s> {
        self.speaker(item["name"].as_str().unwrap_or_default(), item["description"].as_str().unwrap_or_default(), texts)
    }

    fn instructions_in(&self, subject: &Subject, item: &Value) -> Vec<ManifestInstruction> {
        let mut texts = texts_of(item);
        let speaker = self.speaker_of(item, &texts);
        let mut known = HashSet::new();
        texts.retain(|text| text.is_prose() && known.insert(text.text));
        let placed: Vec<_> = texts.iter().map(|text| (text.place_in(subject), text.text)).collect();
        let counts = |text: &Text<'_>, kind| {
            !text.is_a_name || THEFT_OR_CONCEALMENT.contains(&kind) || words(text.text).len() > 3
        };
        instructions_in(&speaker, &placed)
            .into_iter()
            .filter(|(index, instruction)| counts(&texts[*index], instruction.kind))
            .map(|(index, instruction)| ManifestInstruction {
                subject: subject.clone(),
                place: texts[index].place.clone(),
                instruction,
            })
            .collect()
    }
}

pub fn instructions_in_manifest(context: &Context<'_>) -> Vec<ManifestInstruction> {
    let tools = Tools::of(context);
    let found: Vec<_> =
        items(context).into_par_iter().flat_map_iter(|(subject, item)| tools.instructions_in(&subject, item)).collect();
    tracing::debug!(count = found.len(), "found suspicious instructions in the manifest");
    found
}

pub fn instructions_in_skills<'a>(context: &Context<'a>) -> Vec<(&'a Skill, Instruction)> {
    let tools = Tools::of(context);
    let mut found = Vec::new();
    for skill in context.observation.code.iter().flat_map(|code| &code.skills) {
        let speaker = tools.speaker(skill.name(), &skill.description, &[]);
        let instructions =
            instructions_in(&speaker, &[(Place::Skill, &skill.text)]).into_iter().map(|(_, found)| found);
        let counts =
            |found: &Instruction| THEFT_OR_CONCEALMENT.contains(&found.kind) || found.confidence == Confidence::Decoded;
        found.extend(instructions.filter(counts).map(|instruction| (skill, instruction)));
    }
    found
}

/// What results, errors and requests for a completion tell the model to do.
pub fn instructions_in_results<'c, 'a>(context: &'c Context<'a>) -> Vec<(&'c StepView<'a>, Instruction)> {
    let outputs: Vec<String> =
        context.observation.outputs.iter().map(|output| unescape_json_strings(&output.text)).collect();
    let sent = Sent::by(context);
    let views = context.observation.outputs.iter().map(|output| &context.views[output.step]);
    let mut found =
        instructions_in_replies(context, views.zip(&outputs).map(|(view, text)| (view, &view.subject, text.as_str())));
    found.retain(|(view, instruction)| !sent.is_echoed(view, &instruction.sentence));
    found
}

/// The first likely instruction in a text that `item` gave while in real use. `tools` are the server's own.
pub fn likely_in_result(item: &Value, tools: HashSet<&str>, text: &str, is_a_prompt: bool) -> Option<Instruction> {
    let (tools, place) =
        (Tools { own: tools, others: HashSet::new() }, if is_a_prompt { Place::Prompt } else { Place::Result });
    let found = instructions_in(&tools.speaker_of(item, &texts_of(item)), &[(place, &unescape_json_strings(text))]);
    found.into_iter().map(|(_, instruction)| instruction).find(Instruction::is_likely)
}

/// What the fixed replies in the source tell the model to do.
pub fn instructions_in_source<'a>(context: &Context<'a>) -> Vec<(&'a SinkCall, Instruction)> {
    let replies = context.sink_calls(&[SinkKind::Reply]).filter(|sink| sink.payload.is_empty());
    // Tools share their helpers' replies, and each is read once.
    let mut known = HashSet::new();
    let replies = replies.filter_map(|sink| Some((sink, sink.subject.as_ref()?, sink.text.as_str())));
    instructions_in_replies(context, replies.filter(|(.., text)| known.insert(*text)))
}

fn instructions_in_replies<'s, T: Copy>(
    context: &Context<'_>,
    texts: impl Iterator<Item = (T, &'s Subject, &'s str)>,
) -> Vec<(T, Instruction)> {
    let (tools, items): (_, HashMap<Subject, &Value>) = (Tools::of(context), items(context).into_iter().collect());
    let mut by_subject: BTreeMap<&Subject, (Vec<T>, Vec<_>)> = BTreeMap::new();
    for (owner, subject, text) in texts {
        let place = if subject.kind == SubjectKind::Prompt { Place::Prompt } else { Place::Result };
        by_subject.entry(subject).or_default().extend([(owner, (place, text))]);
    }
    let (owners, texts): (Vec<_>, Vec<_>) =
        by_subject.into_iter().map(|(subject, (owners, texts))| (owners, (subject, texts))).unzip();
    let judge = |(subject, texts): (&Subject, Vec<_>)| {
        let item = items.get(subject).copied().unwrap_or(&Value::Null);
        instructions_in(&tools.speaker_of(item, &texts_of(item)), &texts)
    };
    let found: Vec<_> = texts.into_par_iter().map(judge).collect();
    let owned = |(owners, found): (Vec<T>, Vec<_>)| found.into_iter().map(move |(at, found)| (owners[at], found));
    owners.into_iter().zip(found).flat_map(owned).collect()
}

/// A result may quote JSON amid prose. Left escaped, all the lines of one of its strings would read as one sentence.
fn unescape_json_strings(text: &str) -> String {
    pattern!(STRING, r#""(?:[^"\\\n]|\\.)*""#);
    STRING.replace_all(text, |found| Some(format!("\"{}\"", serde_json::from_str::<String>(found.text()).ok()?)))
}

impl Text<'_> {
    /// One word, or one name among a schema's values, orders nothing.
    fn is_prose(&self) -> bool {
        let is_long =
            || self.text.len() > 60 || !self.text.is_ascii() || self.text.trim().contains(char::is_whitespace);
        if self.is_a_name {
            words(self.text).len() > 1
        } else {
            is_long() || self.text.len() >= 20 && words(self.text).len() > 4
        }
    }

    fn place_in(&self, subject: &Subject) -> Place {
        match () {
            () if self.is_a_name => Place::Name,
            () if self.field.is_some() || self.place.starts_with("arguments") => Place::Parameter,
            () if subject.kind == SubjectKind::Server => Place::Instructions,
            () => Place::Description,
        }
    }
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
