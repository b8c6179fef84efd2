//! Runs Cisco's `mcp-scanner` on files. It is never given a command or a URL, since it would start the server unconfined.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use crate::files;
use crate::model::finding::{Evidence, Finding, Severity};
use crate::model::manifest::Section;
use crate::model::observation::{Observation, TargetKind};
use crate::text::shorten;

const PROGRAM: &str = "mcp-scanner";
const SOURCE: &str = "cisco-mcp-scanner";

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

/// Returns the findings, and the failures, each worded to follow "Cisco's scanner".
pub fn scan(observation: &Observation, engines: &[Engine], timeout: Duration) -> (Vec<Finding>, Vec<String>) {
    let (mut findings, mut failures) = (Vec::new(), Vec::new());
    let manifest_engines: Vec<String> =
        engines.iter().filter(|engine| **engine != Engine::Behavioral).map(Engine::to_string).collect();
    let manifest = &observation.manifest;
    let mut ask = |words: &dyn Fn(&Path) -> anyhow::Result<Vec<OsString>>| match run(words, timeout) {
        Ok(results) => read(&results, observation, &mut findings, &mut failures),
        Err(error) => failures.push(format!("{error:#}")),
    };
    if !(manifest_engines.is_empty() || manifest.tools.is_empty() && manifest.prompts.is_empty()) {
        ask(&|folder| {
            let mut words =
                ["--analyzers", &manifest_engines.join(","), "--format", "raw", "static"].map(OsString::from).to_vec();
            for section in
                [Section::Tools, Section::Prompts].into_iter().filter(|section| !manifest.items(*section).is_empty())
            {
                let (name, file) = (section.field(), folder.join(format!("{}.json", section.field())));
                fs::write(&file, json!({name: manifest.items(section)}).to_string())
                    .context("could not be given the manifest")?;
                words.extend([format!("--{name}").into(), file.into()]);
            }
            Ok(words)
        });
    }
    if engines.contains(&Engine::Behavioral) {
        let source = observation.origin.path.as_ref().filter(|_| observation.target.kind == TargetKind::Source);
        ask(&|_| {
            let source = std::path::absolute(source.context("reads source only in `mcp-behave scan`")?)?;
            Ok(vec!["behavioral".into(), source.into(), "--format".into(), "raw".into()])
        });
    }
    failures.dedup();
    (findings, failures)
}

/// Searches `PATH`, but not its relative folders, which may be the server's.
fn find() -> Option<PathBuf> {
    let folders =
        std::env::split_paths(&std::env::var_os("PATH")?).filter(|folder| folder.is_absolute()).collect::<Vec<_>>();
    folders.into_iter().map(|folder| folder.join(PROGRAM)).find(|program| program.is_file())
}

fn run(words: &dyn Fn(&Path) -> anyhow::Result<Vec<OsString>>, timeout: Duration) -> anyhow::Result<Vec<Value>> {
    let program = find().with_context(|| format!("is not installed: there is no `{PROGRAM}` on PATH"))?;
    // It loads `.env` from its working folder.
    let folder = tempfile::tempdir().context("could not be given a folder")?;
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
    let mut child = Command::new(program)
        .args(words(folder.path())?)
        .current_dir(&folder)
        // Without this, one of its libraries fetches a price list at every start.
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .stdin(Stdio::null())
        .stdout(File::create(&stdout)?)
        .stderr(File::create(&stderr)?)
        .spawn()
        .context("could not be started")?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > timeout {
            let _ = child.kill().and_then(|()| child.wait());
            bail!("gave no answer in {} s; `--cisco-timeout` allows more", timeout.as_secs_f64());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    let answer = files::read_text(&stdout, files::MAX_FILE_BYTES).unwrap_or_default();
    let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
    let results = answer.get("scan_results").unwrap_or(&answer).as_array().cloned();
    tracing::debug!(elapsed = ?began.elapsed(), results = results.as_ref().map(Vec::len), "Cisco's scanner ended");
    let errors = files::read_text(&stderr, files::MAX_FILE_BYTES).unwrap_or_default();
    let last_error = errors.lines().last().unwrap_or("it printed no JSON");
    results.with_context(|| format!("gave no results: {}", shorten(last_error, 200)))
}

fn read(results: &[Value], observation: &Observation, findings: &mut Vec<Finding>, failures: &mut Vec<String>) {
    for result in results {
        let tool = result["tool_name"].as_str().map(|name| Section::Tools.subject(name));
        let Some(subject) = tool.or(result["prompt_name"].as_str().map(|name| Section::Prompts.subject(name))) else {
            continue;
        };
        for (engine, verdict) in result["findings"].as_object().into_iter().flatten() {
            let engine = engine.trim_end_matches("_analyzer");
            failures.extend((verdict["status"] == "error").then(|| format!("failed in its {engine} analyzer")));
            let Some(severity) = verdict["severity"].as_str().and_then(Severity::named) else { continue };
            let threats: Vec<&str> =
                verdict["threat_names"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            let message = format!("{subject}: {}", verdict["threat_summary"].as_str().unwrap_or("flagged"));
            let mut finding =
                super::finding(SOURCE, engine, severity, subject.clone(), threats.join(", ").to_lowercase(), &message);
            finding.location = observation.locations.get(&subject.name).cloned();
            finding.evidence.push(Evidence::Note {
                text: format!("reported by its {engine} analyzer: {}", shorten(&finding.object, 200)),
            });
            findings.push(finding);
        }
    }
}
