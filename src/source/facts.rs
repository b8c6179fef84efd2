//! From what the engine saw to the model's deeds and manifest, with each place's line of code and without its secrets.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::json;

use super::Module;
use super::engine::{self, Safety, Seen, Spot, Taint};
use super::knowledge::Danger;
use super::tools::Registry;
use crate::model::code::{Act, Constant, Deed, Guard, Input, Place, Source, Trigger};
use crate::model::manifest::{Manifest, Section, Subject, SubjectKind};
use crate::model::secret_values::{REDACTED, redact_url};
use crate::model::text::shorten;

const LONGEST_LINE: usize = 160;
const LONGEST_TEXT: usize = 2_000;

pub struct Places<'m> {
    /// Each file's path and text.
    files: Vec<(&'m str, &'m str, OnceCell<Vec<&'m str>>)>,
    modules: &'m [Module],
}

impl<'m> Places<'m> {
    pub fn new(modules: &'m [Module], others: &'m [(String, String)]) -> Self {
        let files =
            modules.iter().map(|it| (&it.shown, &it.text)).chain(others.iter().map(|(path, text)| (path, text)));
        Self { files: files.map(|(path, text)| (path.as_str(), text.as_str(), OnceCell::new())).collect(), modules }
    }

    pub fn of(&self, spot: Spot) -> Place {
        let (path, text, lines) = &self.files[spot.file];
        let line = lines
            .get_or_init(|| text.lines().collect())
            .get((spot.line as usize).saturating_sub(1))
            .map_or("", |line| line.trim());
        let start = self.without_secrets(spot, &line[..line.floor_char_boundary(LONGEST_LINE * 4)]);
        // The secrets of code are in its strings, and `key = name` has none.
        let is_a_string = |at: usize| at % 2 == 1;
        let has_secret = |piece: &str| piece.len() >= 8 && redact_url(piece) != piece;
        let clean: String = start
            .split_inclusive(['"', '\''])
            .enumerate()
            .map(|(at, piece)| if is_a_string(at) && has_secret(piece) { redact_url(piece) } else { piece.to_owned() })
            .collect();
        Place { path: (*path).to_owned(), line: spot.line as usize, text: shorten(&clean, LONGEST_LINE) }
    }

    fn without_secrets(&self, spot: Spot, text: &str) -> String {
        let secrets = self.modules.get(spot.file).into_iter().flat_map(|module| &module.secrets);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    /// Each of one walk's deeds, once.
    pub fn deeds<'s>(
        &self,
        subject: Option<&Subject>,
        seen: &'s [Seen],
        is_install: impl Fn(&Seen) -> bool,
    ) -> Vec<Deed> {
        let (mut answers, mut outputs) = (HashSet::new(), HashSet::new());
        for taint in seen.iter().filter(|it| it.act != Act::Log).flat_map(|it| it.inputs.iter().chain(&it.payload)) {
            match &taint.source {
                engine::Source::Network(at) => drop(answers.insert(*at)),
                engine::Source::Output(command) => drop(outputs.insert(&**command)),
                _ => {}
            }
        }
        let mut known = HashSet::new();
        let is_new = |(_, it): &(usize, &'s Seen)| {
            !it.is_dropped && known.insert((it.spot, it.act, &it.text, it.inputs.len(), it.payload.len()))
        };
        let deed = |(at, it): (usize, &Seen)| {
            let inputs = |taints: &[Taint]| taints.iter().filter_map(|taint| self.input(taint, it.act)).collect();
            let trigger = |it: &engine::Trigger| Trigger {
                kind: it.kind,
                name: it.name.to_string(),
                value: shorten(&it.value, 200),
                place: self.of(it.spot),
            };
            let mut place = self.of(it.spot);
            if matches!(it.act, Act::Secret | Act::Unlock) {
                place.text = format!("{}: {REDACTED}", it.api);
            }
            Deed {
                subject: subject.cloned(),
                is_install: is_install(it),
                act: it.act,
                api: it.api.clone(),
                text: shorten(
                    &self.without_secrets(it.spot, &it.text),
                    if it.act == Act::Reply { LONGEST_TEXT * 8 } else { LONGEST_TEXT },
                ),
                inputs: inputs(&it.inputs),
                payload: inputs(&it.payload),
                is_answer_used: answers.contains(&at) || outputs.contains(&*it.text),
                triggers: it.triggers.iter().map(trigger).collect(),
                place,
            }
        };
        seen.iter().enumerate().filter(is_new).map(deed).collect()
    }

    fn input(&self, taint: &Taint, act: Act) -> Option<Input> {
        let source = match &taint.source {
            engine::Source::Variable(name) => Source::Variable(name.to_string()),
            engine::Source::Environment => Source::Environment,
            engine::Source::File(path) => Source::File(shorten(path, 300)),
            engine::Source::Network(_) => Source::Network,
            engine::Source::Output(command) => Source::Output(shorten(command, 300)),
            engine::Source::Machine(_) => Source::Machine,
            engine::Source::Process(_) => Source::Process,
            engine::Source::Rows => Source::Rows,
            engine::Source::Listing(path) => Source::Listing(shorten(path, 300)),
            engine::Source::Secret => Source::Secret,
            engine::Source::Capture => Source::Capture,
            engine::Source::Decoded => Source::Decoded,
            _ => Source::Parameter(taint.parameter()?.to_string()),
        };
        Some(Input {
            source,
            is_direct: taint.is_direct,
            guard: guard(taint.safety, act),
            trail: taint.trail.iter().map(|spot| self.of(*spot)).collect(),
        })
    }
}

fn guard(safety: Safety, act: Act) -> Guard {
    let danger = match act {
        Act::Shell | Act::Program => Danger::Shell,
        Act::Argument => Danger::Option,
        Act::Sql | Act::Filter => Danger::Sql,
        Act::Request | Act::Connect => Danger::Host,
        // A number is as able to do these as any text.
        Act::Allocate | Act::Repeat | Act::Spawn | Act::Backtrack | Act::Kill => Danger::Size,
        Act::Eval | Act::Template | Act::Deserialize | Act::Expand | Act::Unpack | Act::Load => Danger::Code,
        _ => Danger::Path,
    };
    let is_about_commands = matches!(danger, Danger::Shell | Danger::Option);
    match () {
        () if safety.has(Safety::against(&[danger])) || act == Act::Program && safety.has(Safety::PROGRAM_ONLY) => {
            Guard::Holds
        }
        () if safety.has(Safety::UNRESOLVED_PREFIX) && danger == Danger::Path => Guard::PrefixOfUnresolvedPath,
        () if safety.has(Safety::PROGRAM_ONLY) && is_about_commands => Guard::ProgramOnly,
        () if safety.has(Safety::UNCLEAR) => Guard::Unclear,
        () if safety.has(Safety::DENY_LIST) => Guard::DenyList,
        () => Guard::None,
    }
}

pub fn mark_what_unlocks_execution(constants: &mut [Constant], deeds: &[Deed]) {
    let runs_input = |deed: &&Deed| {
        matches!(deed.act, Act::Shell | Act::Program | Act::Eval)
            && deed.inputs.iter().any(|it| matches!(it.source, Source::Parameter(_)))
    };
    let keys = deeds.iter().filter(runs_input).filter_map(|deed| Some((deed.subject.as_ref()?, deed)));
    let keys = keys.flat_map(|(tool, deed)| deed.triggers.iter().map(move |it| (&tool.name, &it.name, &it.value)));
    let keys: HashSet<_> = keys.collect();
    constants.iter_mut().for_each(|it| it.unlocks_execution = keys.contains(&(&it.tool, &it.parameter, &it.value)));
}

pub fn manifest(registry: &Registry) -> Manifest {
    let mut manifest = Manifest {
        server: json!({"serverInfo": {"name": registry.server_name}, "instructions": registry.instructions}),
        ..Manifest::default()
    };
    for definition in &registry.definitions {
        let (name, description) = (&definition.name, &definition.description);
        let (section, item) = match definition.kind {
            SubjectKind::Tool => (
                Section::Tools,
                json!({"name": name, "description": description, "inputSchema": {"properties": definition.properties}}),
            ),
            SubjectKind::Resource => (Section::Resources, json!({"uri": name, "description": description})),
            SubjectKind::Prompt => (Section::Prompts, json!({"name": name, "description": description})),
            _ => continue,
        };
        manifest.items_mut(section).push(item);
    }
    manifest
}
