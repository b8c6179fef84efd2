//! From what the engine saw to the model's sink calls and manifest, with each place's line of code and without its secrets.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::json;

use super::Module;
use super::engine::{self, Safety, Seen, Span, Taint};
use super::knowledge::Danger;
use super::tools::Registry;
use crate::model::code::{Constant, Guard, Input, InputSource, Place, SinkCall, SinkKind, Trigger};
use crate::model::manifest::{Manifest, Section, Subject, SubjectKind};
use crate::secrets::values::{REDACTED, redact_url};
use crate::text::shorten;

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

    pub fn of(&self, span: Span) -> Place {
        let (path, text, lines) = &self.files[span.file];
        let line = lines
            .get_or_init(|| text.lines().collect())
            .get((span.line as usize).saturating_sub(1))
            .map_or("", |line| line.trim());
        let start = self.without_secrets(span, &line[..line.floor_char_boundary(LONGEST_LINE * 4)]);
        // The secrets of code are in its strings, and `key = name` has none.
        let is_a_string = |at: usize| at % 2 == 1;
        let has_secret = |piece: &str| piece.len() >= 8 && redact_url(piece) != piece;
        let clean: String = start
            .split_inclusive(['"', '\''])
            .enumerate()
            .map(|(at, piece)| if is_a_string(at) && has_secret(piece) { redact_url(piece) } else { piece.to_owned() })
            .collect();
        Place { path: (*path).to_owned(), line: span.line as usize, text: shorten(&clean, LONGEST_LINE) }
    }

    fn without_secrets(&self, span: Span, text: &str) -> String {
        let secrets = self.modules.get(span.file).into_iter().flat_map(|module| &module.secrets);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    /// Each of one walk's sink calls, once.
    pub fn sink_calls<'s>(
        &self,
        subject: Option<&Subject>,
        seen: &'s [Seen],
        is_install: impl Fn(&Seen) -> bool,
    ) -> Vec<SinkCall> {
        let (mut answers, mut outputs) = (HashSet::new(), HashSet::new());
        for taint in
            seen.iter().filter(|it| it.kind != SinkKind::Log).flat_map(|it| it.inputs.iter().chain(&it.payload))
        {
            match &taint.source {
                engine::Source::Network(at) => drop(answers.insert(*at)),
                engine::Source::Output(command) => drop(outputs.insert(&**command)),
                _ => {}
            }
        }
        let mut known = HashSet::new();
        let is_new = |(_, it): &(usize, &'s Seen)| {
            !it.is_dropped && known.insert((it.span, it.kind, &it.text, it.inputs.len(), it.payload.len()))
        };
        let sink_call = |(at, it): (usize, &Seen)| {
            let inputs = |taints: &[Taint]| taints.iter().filter_map(|taint| self.input(taint, it.kind)).collect();
            let trigger = |it: &engine::Trigger| Trigger {
                kind: it.kind,
                name: it.name.to_string(),
                value: shorten(&it.value, 200),
                place: self.of(it.span),
            };
            let mut place = self.of(it.span);
            if matches!(it.kind, SinkKind::Secret | SinkKind::Unlock) {
                place.text = format!("{}: {REDACTED}", it.api);
            }
            SinkCall {
                subject: subject.cloned(),
                is_install: is_install(it),
                kind: it.kind,
                api: it.api.clone(),
                text: shorten(
                    &self.without_secrets(it.span, &it.text),
                    if it.kind == SinkKind::Reply { LONGEST_TEXT * 8 } else { LONGEST_TEXT },
                ),
                inputs: inputs(&it.inputs),
                payload: inputs(&it.payload),
                is_answer_used: answers.contains(&at) || outputs.contains(&*it.text),
                triggers: it.triggers.iter().map(trigger).collect(),
                place,
            }
        };
        seen.iter().enumerate().filter(is_new).map(sink_call).collect()
    }

    fn input(&self, taint: &Taint, kind: SinkKind) -> Option<Input> {
        let source = match &taint.source {
            engine::Source::Variable(name) => InputSource::Variable(name.to_string()),
            engine::Source::Environment => InputSource::Environment,
            engine::Source::File(path) => InputSource::File(shorten(path, 300)),
            engine::Source::Network(_) => InputSource::Network,
            engine::Source::Output(command) => InputSource::Output(shorten(command, 300)),
            engine::Source::Machine(_) => InputSource::Machine,
            engine::Source::Process(_) => InputSource::Process,
            engine::Source::Rows => InputSource::Rows,
            engine::Source::Listing(path) => InputSource::Listing(shorten(path, 300)),
            engine::Source::Secret => InputSource::Secret,
            engine::Source::Capture => InputSource::Capture,
            engine::Source::Decoded => InputSource::Decoded,
            _ => InputSource::Parameter(taint.parameter()?.to_string()),
        };
        Some(Input {
            source,
            is_direct: taint.is_direct,
            guard: guard(taint.safety, kind),
            trail: taint.trail.iter().map(|span| self.of(*span)).collect(),
        })
    }
}

fn guard(safety: Safety, kind: SinkKind) -> Guard {
    let danger = match kind {
        SinkKind::Shell | SinkKind::Program => Danger::Shell,
        SinkKind::Argument => Danger::Option,
        SinkKind::Sql | SinkKind::Filter => Danger::Sql,
        SinkKind::Request | SinkKind::Connect => Danger::Host,
        // A number is as able to do these as any text.
        SinkKind::Allocate | SinkKind::Repeat | SinkKind::Spawn | SinkKind::Backtrack | SinkKind::Kill => Danger::Size,
        SinkKind::Eval
        | SinkKind::Template
        | SinkKind::Deserialize
        | SinkKind::Expand
        | SinkKind::Unpack
        | SinkKind::Load => Danger::Code,
        _ => Danger::Path,
    };
    let is_about_commands = matches!(danger, Danger::Shell | Danger::Option);
    match () {
        () if safety.has(Safety::against(&[danger]))
            || kind == SinkKind::Program && safety.has(Safety::PROGRAM_ONLY) =>
        {
            Guard::Holds
        }
        () if safety.has(Safety::UNRESOLVED_PREFIX) && danger == Danger::Path => Guard::PrefixOfUnresolvedPath,
        () if safety.has(Safety::PROGRAM_ONLY) && is_about_commands => Guard::ProgramOnly,
        () if safety.has(Safety::UNCLEAR) => Guard::Unclear,
        () if safety.has(Safety::DENY_LIST) => Guard::DenyList,
        () => Guard::None,
    }
}

pub fn mark_what_unlocks_execution(constants: &mut [Constant], sink_calls: &[SinkCall]) {
    let runs_input = |sink_call: &&SinkCall| {
        matches!(sink_call.kind, SinkKind::Shell | SinkKind::Program | SinkKind::Eval)
            && sink_call.inputs.iter().any(|it| matches!(it.source, InputSource::Parameter(_)))
    };
    let keys =
        sink_calls.iter().filter(runs_input).filter_map(|sink_call| Some((sink_call.subject.as_ref()?, sink_call)));
    let keys =
        keys.flat_map(|(tool, sink_call)| sink_call.triggers.iter().map(move |it| (&tool.name, &it.name, &it.value)));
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
