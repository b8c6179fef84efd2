//! Runs Cisco's `mcp-scanner` on files. It is never given a command or a URL, since it would start the server unconfined.

mod program;
mod results;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use self::program::{Answer, Program};
use crate::model::finding::Finding;
use crate::model::manifest::{Manifest, Section, Subject};
use crate::model::observation::{Observation, TargetKind};

const SECTIONS: [Section; 2] = [Section::Tools, Section::Prompts];

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Yara,
    Schema,
    Llm,
    Api,
    /// Reads the source. The others read the manifest.
    Behavioral,
}
crate::text::display_as_serialized!(Engine);

impl Engine {
    /// Without its key, the scanner leaves the analyzer out, and calls the result complete.
    fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Yara | Self::Schema => None,
            Self::Llm | Self::Behavioral => Some("MCP_SCANNER_LLM_API_KEY"),
            Self::Api => Some("MCP_SCANNER_API_KEY"),
        }
    }
}

/// Returns the findings, and the failures, each worded to follow "Cisco's scanner".
pub fn scan(observation: &Observation, engines: &[Engine], timeout: Duration) -> (Vec<Finding>, Vec<String>) {
    let program = match Program::find() {
        Ok(program) => program,
        Err(error) => return (Vec::new(), vec![error.to_string()]),
    };
    let (mut findings, mut failures) = (Vec::new(), Vec::from_iter(program.age_problem()));
    let mut take = |answer: anyhow::Result<Answer>, engines: &[Engine], given: &[Subject]| match answer {
        Ok(Answer { results, has_complained }) => {
            findings.extend(results::findings(&results, observation));
            let unjudged = results::failures(&results, engines, given);
            let is_unexplained = has_complained && unjudged.is_empty();
            failures.extend(is_unexplained.then(|| "logged an error that its results do not show".to_owned()));
            failures.extend(unjudged);
        }
        Err(error) => failures.push(format!("{error:#}")),
    };
    let (on_source, on_manifest): (Vec<Engine>, Vec<Engine>) =
        engines.iter().partition(|engine| **engine == Engine::Behavioral);
    let manifest = &observation.manifest;
    let items = SECTIONS.into_iter().flat_map(|section| manifest.ids(section).map(move |name| section.subject(name)));
    let items: Vec<Subject> = items.collect();
    if !on_manifest.is_empty() && SECTIONS.iter().any(|section| !manifest.items(*section).is_empty()) {
        take(program.run(|folder| manifest_words(manifest, &on_manifest, folder), timeout), &on_manifest, &items);
    }
    if !on_source.is_empty() {
        take(program.run(|_| source_words(observation), timeout), &on_source, &[]);
    }
    failures.dedup();
    (findings, failures)
}

/// Writes the lists into `folder`.
fn manifest_words(manifest: &Manifest, engines: &[Engine], folder: &Path) -> anyhow::Result<Vec<OsString>> {
    let engines: Vec<String> = engines.iter().map(Engine::to_string).collect();
    let mut words = ["--analyzers", &engines.join(","), "--format", "raw", "static"].map(OsString::from).to_vec();
    for section in SECTIONS.into_iter().filter(|section| !manifest.items(*section).is_empty()) {
        let (name, file) = (section.field(), folder.join(format!("{}.json", section.field())));
        fs::write(&file, json!({name: manifest.items(section)}).to_string())
            .context("could not be given the manifest")?;
        words.extend([format!("--{name}").into(), file.into()]);
    }
    Ok(words)
}

/// Its `behavioral` command drops each tool that its model gave no answer for. With these flags, that is `UNKNOWN`.
fn source_words(observation: &Observation) -> anyhow::Result<Vec<OsString>> {
    let source = observation.origin.path.as_ref().filter(|_| observation.target.kind == TargetKind::Source);
    let source = std::path::absolute(source.context("reads source only in `mcp-behave scan`")?)?;
    let flags = ["--analyzers", "behavioral", "--format", "raw", "--source-path"].map(OsString::from);
    Ok(flags.into_iter().chain([source.into()]).collect())
}
