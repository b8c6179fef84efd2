//! Runs a package manager with the network and the user's registry settings, but in the sandbox's file system, from
//! an empty folder, and without the server's variables.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::cache::Cache;
use super::{BUILD_IT_YOURSELF, Note, PackageError, refused};
use crate::model::observation::{Isolation, NetworkMode};
use crate::sandbox::{Download, Exit, Host, Limits, Request, SandboxError, SandboxPlan, Variables};
use crate::secrets::values::{REDACTED, Suspicion, replace_secrets};
use crate::text::paths::file_name;
use crate::text::{escape_control, shorten};

pub(super) const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const MAX_QUOTED_LINES: usize = 8;
/// How registries, proxies and certificates are set, by the start of the variable's name in upper case.
const SETTING_VARIABLES: &[&str] = &[
    "NPM_CONFIG_",
    "NPM_TOKEN",
    "NODE_AUTH_TOKEN",
    "NODE_EXTRA_CA_CERTS",
    "UV_",
    "PIP_",
    "SSL_CERT_",
    "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "NETRC",
    "PYENV_",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
];

pub struct Downloader<'a> {
    pub host: &'a Host,
    pub(super) cache: Cache,
    pub(super) isolation: Isolation,
    pub(super) announce: &'a dyn Fn(&str),
    notes: RefCell<Vec<Note>>,
}

/// One run of a package manager.
pub(super) struct Job<'a> {
    pub command: Vec<String>,
    pub folder: &'a Path,
    pub variables: Vec<(&'static str, String)>,
    /// Its settings files, and anything else that it must read.
    pub settings: Vec<PathBuf>,
}

/// How a run ended.
pub(super) struct Outcome {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Downloader<'a> {
    pub fn new(host: &'a Host, isolation: Isolation, announce: &'a dyn Fn(&str)) -> Result<Self, PackageError> {
        let cache = Cache::open(matches!(isolation, Isolation::Full | Isolation::Restricted))?;
        Ok(Self { host, cache, isolation, announce, notes: RefCell::default() })
    }

    /// See `Note`.
    pub(super) fn note(&self, unseen: String, help: Option<String>) {
        let mut notes = self.notes.borrow_mut();
        if notes.iter().all(|known| known.unseen != unseen) {
            notes.push(Note { unseen, help });
        }
    }

    pub fn notes(&self) -> Vec<Note> {
        self.notes.borrow().clone()
    }

    /// What decides where a name is fetched from, for a cache's key.
    pub(super) fn registry_settings(&self, files: &[PathBuf]) -> String {
        let is_about_registries =
            |text: &&str| ["registry", "index", "url"].iter().any(|word| text.to_lowercase().contains(word));
        let files: String = files.iter().flat_map(std::fs::read_to_string).collect();
        let variables = self.variables(&files).into_iter().filter(|(name, _)| is_about_registries(&name.as_str()));
        files.lines().filter(is_about_registries).map(String::from).chain(variables.map(|(_, value)| value)).collect()
    }

    /// A settings file may also refer to a variable, as `${CI_TOKEN}`.
    fn variables(&self, settings: &str) -> Variables {
        let is_setting = |name: &str| {
            SETTING_VARIABLES.iter().any(|start| name.to_uppercase().starts_with(start))
                || settings.contains(&format!("${{{name}"))
        };
        self.host.variables.clone().into_iter().filter(|(name, _)| is_setting(name)).collect()
    }

    pub(super) async fn attempt(&self, job: Job<'_>) -> Result<Outcome, PackageError> {
        let name = file_name(&job.command[0]).to_owned();
        let settings: String = job.settings.iter().flat_map(std::fs::read_to_string).collect();
        let mut variables = self.variables(&settings);
        variables.retain(|name, _| !job.variables.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name)));
        variables.extend(job.variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        // Settings name certificates and keys by their paths.
        let named =
            settings.split(['=', '"', '\'', '\n', '\r']).map(str::trim).filter(|word| word.starts_with(['/', '~']));
        let named = named.map(|path| self.host.absolute(path)).filter(|path| path.is_file());
        let download = Download {
            writable: vec![job.folder.to_owned(), self.cache.downloads()?],
            settings: job.settings.iter().cloned().chain(named).collect(),
        };
        let request = Request {
            command: job.command,
            variables,
            isolation: self.isolation,
            network: NetworkMode::Live,
            limits: Limits { disk_mib: 8192, ..Limits::default() },
            download: Some(download),
            ..Request::default()
        };
        let mut host = self.host.clone();
        host.working_folder = job.folder.to_owned();
        let plan = match SandboxPlan::new(&host, &request) {
            Err(SandboxError::CommandNotFound(_)) => {
                let problem = format!("{name} is not installed, and is needed to download this package");
                return refused(problem, format!("install {name}"));
            }
            other => other?,
        };
        let Ok(ended) = tokio::time::timeout(TIMEOUT, run_to_end(&plan)).await else {
            let problem = format!("{name} did not finish within {} s", TIMEOUT.as_secs());
            return refused(problem, "check your network and proxy");
        };
        Ok(ended?)
    }
}

async fn run_to_end(plan: &SandboxPlan) -> Result<Outcome, SandboxError> {
    let (mut sandbox, pipes) = plan.launch(plan.stages(&[])?, drop).await?;
    sandbox.run_next().await?;
    drop(pipes.stdin);
    let (mut stdout, mut stderr) = (pipes.stdout.take(MAX_OUTPUT_BYTES), pipes.stderr.take(MAX_OUTPUT_BYTES));
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let ended = async {
        let exit = sandbox.exited().await;
        sandbox.stop().await;
        exit
    };
    let (exit, ..) = tokio::join!(ended, stdout.read_to_end(&mut output), stderr.read_to_end(&mut errors));
    tracing::debug!(?exit, "the package manager ended");
    let [stdout, stderr] = [output, errors].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Outcome { succeeded: exit == Exit::Code(0), stdout, stderr })
}

pub(super) fn explain_failure<T>(name: &str, output: &str) -> Result<T, PackageError> {
    let text = output.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let (cause, help) = if mentions(&["eallow", "git dep", "ls-remote", "git operation", "git executable"]) {
        ("it needs something from Git or a URL, and fetching that can run its code", BUILD_IT_YOURSELF)
    } else if is_unreachable(&text) {
        ("the registry cannot be reached", "check your network, proxy and registry settings")
    } else if mentions(&["e401", "e403", "unauthorized", "forbidden"]) {
        ("the registry refused", "check the package's name, and your login to the registry")
    } else if mentions(&["e404", "etarget", "not found in", "no version"]) {
        (
            "the registry has no such package or version",
            "check the name and version above; if they are a dependency's, try an older release",
        )
    } else {
        ("it failed", "see its output above")
    };
    let is_noise = |line: &&str| line.contains("npm warn") || line.contains("log of this run");
    let lines = quoted(output.lines().filter(|line| !is_noise(line)));
    refused(format!("{name} could not download the package: {cause}{lines}"), help)
}

pub(super) fn is_unreachable(output: &str) -> bool {
    const PHRASES: &str = "enotfound,eai_again,econn,etimedout,enetunreach,failed to fetch,connection,\
        could not resolve,failed to connect,connect tunnel failed,unable to connect,unable to look up";
    let text = output.to_lowercase();
    PHRASES.split(',').any(|phrase| text.contains(phrase))
}

/// The first of a program's lines, without secrets, to follow an error's headline.
pub(super) fn quoted<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let quote = |line: &str| {
        let redacted = replace_secrets("", line, Suspicion::Ordinary, |_| REDACTED.to_owned());
        format!("\n  | {}", escape_control(&shorten(&redacted, 300)))
    };
    lines.filter(|line| !line.trim().is_empty()).take(MAX_QUOTED_LINES).map(quote).collect()
}
