//! Finds Cisco's scanner, tells its version, and runs it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::Value;

use crate::files;
use crate::text::shorten;

const PROGRAM: &str = "mcp-scanner";
const PACKAGE: &str = "cisco-ai-mcp-scanner";
/// Before it, an item on which an analyzer failed is reported as safe.
const MIN_VERSION: &str = "4.8.7";

pub struct Program(PathBuf);

pub struct Answer {
    pub results: Vec<Value>,
    /// Whether it printed that something failed. The text is not kept, since a provider's error may quote the key.
    pub has_complained: bool,
}

impl Program {
    /// Searches `PATH`, but not its relative folders, which may be the server's.
    pub fn find() -> anyhow::Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut programs =
            std::env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(PROGRAM));
        let missing = || format!("is not installed: there is no `{PROGRAM}` on PATH; {}", install_advice());
        programs.find(|program| program.is_file()).map(Self).with_context(missing)
    }

    /// Why it is too old, if it is known to be.
    pub fn age_problem(&self) -> Option<String> {
        let version = self.version().filter(|version| numbers(version) < numbers(MIN_VERSION))?;
        Some(format!("is version {version}, which can report a failed analysis as safe; {}", install_advice()))
    }

    /// It has no `--version`, so this is read from the Python environment that the program belongs to.
    fn version(&self) -> Option<String> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let libraries = self.0.canonicalize().ok()?.parent()?.parent()?.join("lib");
        let places = entries(libraries)
            .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)));
        let prefix = format!("{}-", PACKAGE.replace('-', "_"));
        let versions = places.flat_map(entries).filter_map(|entry| {
            Some(entry.file_name().to_str()?.strip_prefix(&prefix)?.strip_suffix(".dist-info")?.to_owned())
        });
        versions.min_by_key(|version| numbers(version))
    }

    /// `words` gets the folder that it will run in.
    pub fn run(
        &self,
        words: impl FnOnce(&Path) -> anyhow::Result<Vec<OsString>>,
        timeout: Duration,
    ) -> anyhow::Result<Answer> {
        // It loads `.env` from its working folder.
        let folder = tempfile::tempdir().context("could not be given a folder")?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
        let mut child = Command::new(&self.0)
            .args(words(folder.path())?)
            .current_dir(&folder)
            // Without this, one of its libraries fetches a price list at every start.
            .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            .env_remove("MCP_SCANNER_LOG_FORMAT")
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
        let [printed, log] =
            [stdout, stderr].map(|file| files::read_text(&file, files::MAX_FILE_BYTES).unwrap_or_default());
        let found = results_in(&printed);
        tracing::debug!(elapsed = ?began.elapsed(), has_results = found.is_some(), "Cisco's scanner ended");
        let last_error = log.lines().last().unwrap_or("it printed no JSON");
        let (before, results) = found.with_context(|| format!("gave no results: {}", shorten(last_error, 200)))?;
        Ok(Answer { results, has_complained: before.contains(" failed") || log.contains(" - ERROR - ") })
    }
}

/// The results, and what came before them: it and its libraries print their complaints on stdout too.
fn results_in(printed: &str) -> Option<(&str, Vec<Value>)> {
    let line_starts = [0].into_iter().chain(printed.match_indices('\n').map(|(at, _)| at + 1));
    line_starts.filter(|at| printed[*at..].starts_with(['{', '['])).find_map(|at| {
        let answer: Value = serde_json::from_str(&printed[at..]).ok()?;
        Some((&printed[..at], answer.get("scan_results").unwrap_or(&answer).as_array()?.clone()))
    })
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(|sign: char| !sign.is_ascii_digit()).map_while(|number| number.parse().ok()).collect()
}

fn install_advice() -> String {
    format!("install {MIN_VERSION} or later with `uv tool install --upgrade {PACKAGE}`")
}
