//! Turns raw sink calls into the model's, each with its line of code and with secrets redacted.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::json;

use super::entry_points::{EntryPoint, Registry};
use super::knowledge::Danger;
use super::module::Module;
use super::taint::{RawSinkCall, RawTrigger, Safety, Span, Taint, TaintSource};
use crate::model::code::{Constant, Guard, Input, InputSource, Place, SinkCall, SinkKind, Trigger};
use crate::model::manifest::{Manifest, Section, Subject, SubjectKind};
use crate::secrets::values::{REDACTED, redact_url};
use crate::text::shorten;

const MAX_LINE_CHARS: usize = 160;
const MAX_TEXT_CHARS: usize = 2_000;

pub struct Places<'m> {
    /// Each file's path, text and lines.
    files: Vec<(&'m str, &'m str, OnceCell<Vec<&'m str>>)>,
    modules: &'m [Module],
}

impl<'m> Places<'m> {
    pub fn new(modules: &'m [Module], others: &'m [(String, String)]) -> Self {
        let files = modules.iter().map(|module| (&module.shown, &module.text));
        let files = files.chain(others.iter().map(|(path, text)| (path, text)));
        Self { files: files.map(|(path, text)| (path.as_str(), text.as_str(), OnceCell::new())).collect(), modules }
    }

    pub fn of(&self, span: Span) -> Place {
        let (path, text, lines) = &self.files[span.file];
        let lines = lines.get_or_init(|| text.lines().collect());
        let line = lines.get((span.line as usize).saturating_sub(1)).map_or("", |line| line.trim());
        let start = self.without_secrets(span, &line[..line.floor_char_boundary(MAX_LINE_CHARS * 4)]);
        // Only every second piece is a string, and `key = name` outside one holds no secret.
        let redact =
            |(at, piece): (usize, &str)| if at % 2 == 1 && piece.len() >= 8 { redact_url(piece) } else { piece.into() };
        let clean: String = start.split_inclusive(['"', '\'']).enumerate().map(redact).collect();
        Place { path: (*path).to_owned(), line: span.line as usize, text: shorten(&clean, MAX_LINE_CHARS) }
    }

    fn without_secrets(&self, span: Span, text: &str) -> String {
        let secrets = self.modules.get(span.file).into_iter().flat_map(|module| &module.secrets);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    /// The sink calls of one run, without duplicates.
    pub fn sink_calls<'s>(
        &self,
        subject: Option<&Subject>,
        calls: &'s [RawSinkCall],
        is_install: impl Fn(&RawSinkCall) -> bool,
    ) -> Vec<SinkCall> {
        let (mut responses, mut outputs) = (HashSet::new(), HashSet::new());
        let not_logged = calls.iter().filter(|call| call.kind != SinkKind::Log);
        for taint in not_logged.flat_map(|call| call.inputs.iter().chain(&call.payload)) {
            match &taint.source {
                TaintSource::Network(at) => drop(responses.insert(*at)),
                TaintSource::Output(command) => drop(outputs.insert(&**command)),
                _ => {}
            }
        }
        let mut known = HashSet::new();
        let is_new = |(_, call): &(usize, &'s RawSinkCall)| {
            !call.is_dropped && known.insert((call.span, call.kind, &call.text, call.inputs.len(), call.payload.len()))
        };
        let sink_call = |(at, call): (usize, &RawSinkCall)| {
            let inputs = |taints: &[Taint]| taints.iter().filter_map(|taint| self.input(taint, call.kind)).collect();
            let trigger = |raw: &RawTrigger| {
                let (name, value) = (raw.name.to_string(), shorten(&raw.value, 200));
                Trigger { kind: raw.kind, name, value, place: self.of(raw.span) }
            };
            let limit = if call.kind == SinkKind::Reply { MAX_TEXT_CHARS * 8 } else { MAX_TEXT_CHARS };
            let mut place = self.of(call.span);
            if matches!(call.kind, SinkKind::Secret | SinkKind::Unlock) {
                place.text = format!("{}: {REDACTED}", call.api);
            }
            SinkCall {
                subject: subject.cloned(),
                is_install: is_install(call),
                kind: call.kind,
                api: call.api.clone(),
                text: shorten(&self.without_secrets(call.span, &call.text), limit),
                inputs: inputs(&call.inputs),
                payload: inputs(&call.payload),
                is_answer_used: responses.contains(&at) || outputs.contains(&*call.text),
                triggers: call.triggers.iter().map(trigger).collect(),
                place,
            }
        };
        calls.iter().enumerate().filter(is_new).map(sink_call).collect()
    }

    fn input(&self, taint: &Taint, kind: SinkKind) -> Option<Input> {
        let source = match &taint.source {
            TaintSource::Variable(name) => InputSource::Variable(name.to_string()),
            TaintSource::Environment => InputSource::Environment,
            TaintSource::File(path) => InputSource::File(shorten(path, 300)),
            TaintSource::Network(_) => InputSource::Network,
            TaintSource::Output(command) => InputSource::Output(shorten(command, 300)),
            TaintSource::Machine(_) => InputSource::Machine,
            TaintSource::Process(_) => InputSource::Process,
            TaintSource::Rows => InputSource::Rows,
            TaintSource::Listing(path) => InputSource::Listing(shorten(path, 300)),
            TaintSource::Secret => InputSource::Secret,
            TaintSource::Capture => InputSource::Capture,
            TaintSource::Decoded => InputSource::Decoded,
            _ => InputSource::Parameter(taint.parameter()?.to_string()),
        };
        let trail = taint.trail.iter().map(|span| self.of(*span)).collect();
        Some(Input { source, is_direct: taint.is_direct, guard: guard(taint.safety, kind), trail })
    }
}

fn guard(safety: Safety, kind: SinkKind) -> Guard {
    use SinkKind::*;
    let danger = match kind {
        Shell | Program => Danger::Shell,
        Argument => Danger::Option,
        Sql | Filter => Danger::Sql,
        Request | Connect => Danger::Host,
        // A number can do these as well as any text.
        Allocate | Repeat | Spawn | Backtrack | Kill => Danger::Size,
        Eval | Template | Deserialize | Expand | Unpack | Load => Danger::Code,
        _ => Danger::Path,
    };
    let is_about_commands = matches!(danger, Danger::Shell | Danger::Option);
    match () {
        () if safety.has(Safety::against(&[danger])) => Guard::Holds,
        () if safety.has(Safety::PROGRAM_ONLY) && kind == Program => Guard::Holds,
        () if safety.has(Safety::UNRESOLVED_PREFIX) && danger == Danger::Path => Guard::PrefixOfUnresolvedPath,
        () if safety.has(Safety::PROGRAM_ONLY) && is_about_commands => Guard::ProgramOnly,
        () if safety.has(Safety::UNCLEAR) => Guard::Unclear,
        () if safety.has(Safety::DENY_LIST) => Guard::DenyList,
        () => Guard::None,
    }
}

pub fn flag_execution_triggers(constants: &mut [Constant], sink_calls: &[SinkCall]) {
    let mut keys = HashSet::new();
    for call in
        sink_calls.iter().filter(|call| matches!(call.kind, SinkKind::Shell | SinkKind::Program | SinkKind::Eval))
    {
        let runs_input = call.inputs.iter().any(|input| matches!(input.source, InputSource::Parameter(_)));
        let Some(tool) = call.subject.as_ref().filter(|_| runs_input) else { continue };
        keys.extend(call.triggers.iter().map(|trigger| (&tool.name, &trigger.name, &trigger.value)));
    }
    for constant in constants {
        constant.unlocks_execution = keys.contains(&(&constant.tool, &constant.parameter, &constant.value));
    }
}

pub fn manifest(registry: &Registry) -> Manifest {
    let server = json!({"serverInfo": {"name": registry.server_name}, "instructions": registry.instructions});
    let mut manifest = Manifest { server, ..Manifest::default() };
    for EntryPoint { kind, name, description, properties, .. } in &registry.entry_points {
        let schema = json!({"properties": properties});
        let (section, item) = match kind {
            SubjectKind::Tool => {
                (Section::Tools, json!({"name": name, "description": description, "inputSchema": schema}))
            }
            SubjectKind::Resource => (Section::Resources, json!({"uri": name, "description": description})),
            SubjectKind::Prompt => (Section::Prompts, json!({"name": name, "description": description})),
            _ => continue,
        };
        manifest.items_mut(section).push(item);
    }
    manifest
}
