//! The flags that say how a server is confined and called.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::http;
use super::values::{IsolationChoice, seconds};
use crate::audit::Settings;
use crate::exercise::{Caution, Depth, GivenCall, Probing, Selection};
use crate::files;
use crate::model::observation::{Isolation, NetworkMode, Observation};
use crate::model::provocation::Provocation;
use crate::network::Mocks;
use crate::pins::{LockFile, PinFolder, PinStore};
use crate::sandbox::{Limits, Request, Variables};
use crate::secrets::values::{Suspicion, redact_url, secret_ranges};
use crate::source::{self, Knowledge};

#[derive(clap::Args)]
pub struct Flags {
    /// Give the server this variable as it is. Others are inherited, with secrets swapped for canaries
    #[arg(short = 'e', long = "env", value_name = "KEY[=VALUE]", help_heading = "Sandbox")]
    variables: Vec<String>,
    /// Also show the server this file or folder, with credentials in it masked
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    expose: Vec<PathBuf>,
    /// How the server is confined. `auto` takes the best that this machine allows, and never `none`
    #[arg(long, value_enum, default_value = "auto", ignore_case = true, help_heading = "Sandbox")]
    isolation: IsolationChoice,
    /// What records its system calls. `ebpf` slows it less, and needs root
    #[arg(long, value_parser = ["strace", "ebpf"], default_value = "strace", ignore_case = true, help_heading = "Sandbox")]
    tracer: String,
    /// `live` lets the server reach real hosts [default: sealed]
    #[arg(long, value_enum, ignore_case = true, help_heading = "Sandbox")]
    network: Option<NetworkMode>,
    /// Give these replies to its HTTP requests, in place of plausible ones
    #[arg(long, value_name = "FILE", help_heading = "Sandbox")]
    mock: Option<PathBuf>,
    /// Stop a server that uses more memory
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().memory_mib, value_parser = at_least(16), help_heading = "Sandbox")]
    max_memory: u64,
    /// Stop a server that writes more
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().disk_mib, value_parser = at_least(8), help_heading = "Sandbox")]
    max_disk: u64,
    /// Stop a server that has more processes, or 16 times as many threads
    #[arg(long, value_name = "N", default_value_t = Limits::default().processes, value_parser = at_least(4), help_heading = "Sandbox")]
    max_processes: u64,

    /// How many calls to make
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = "Audit")]
    depth: Depth,
    /// Seeds the choice of arguments
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Audit")]
    seed: u64,
    /// The longest wait for each call
    #[arg(long, value_name = "SECONDS", env = "MCP_BEHAVE_CALL_TIMEOUT", default_value = "15", value_parser = seconds, help_heading = "Audit")]
    timeout: Duration,
    /// The wait for the server to start; one that is still busy gets six times as long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds, help_heading = "Audit")]
    startup_timeout: Duration,
    /// Call only this tool
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = "Audit")]
    only: Vec<String>,
    /// Do not call this tool
    #[arg(long, value_name = "TOOL", value_delimiter = ',', help_heading = "Audit")]
    skip: Vec<String>,
    /// Also make the calls in this JSON file, first
    #[arg(long, value_name = "FILE", help_heading = "Audit")]
    calls: Option<PathBuf>,
    /// Scan this source too, and count what it shows even if the audit does not
    #[arg(long, value_name = "PATH", help_heading = "Audit")]
    source: Option<PathBuf>,
    /// Probe only this field, as in `search/query`
    #[arg(long, value_name = "TOOL/FIELD", help_heading = "Audit")]
    probe: Vec<String>,
    /// Send no probes
    #[arg(long, conflicts_with = "probe", help_heading = "Audit")]
    no_probes: bool,
    /// What to do to set off behaviour that a server keeps for later [default: all of them]
    #[arg(long, value_enum, value_name = "LIST", value_delimiter = ',', ignore_case = true, help_heading = "Audit")]
    provoke: Vec<Provocation>,
    /// The time for all the calls [default: 120, 300 or 1200, by the depth]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Audit")]
    time_budget: Option<Duration>,
    /// How many sandboxes share the tools [default: one for each 24, up to the cores or 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32), help_heading = "Audit")]
    sandboxes: Option<u8>,
    /// On a remote server or a live network, call the read-only tools, or those of `--only`
    #[arg(long, help_heading = "Audit")]
    call_tools: bool,
    /// Look up the names of bare addresses. These are real queries, which the server steers
    #[arg(long, overrides_with = "no_dns", help_heading = "Audit")]
    dns: bool,
    /// Make no reverse look-ups; the default with a sealed network
    #[arg(long, help_heading = "Audit")]
    no_dns: bool,
    /// Fail on any server, command, version or behaviour that is not in this file
    #[arg(long, value_name = "FILE", help_heading = "Audit")]
    lock: Option<PathBuf>,
    /// Accept what is new as the pin, or write it to the lock file
    #[arg(long, help_heading = "Audit")]
    pub accept: bool,
    /// Where to save the audit [default: a new private folder]
    #[arg(long, value_name = "PATH", env = "OUT_DIR", help_heading = "Audit")]
    pub out_dir: Option<PathBuf>,
}

fn at_least(min: u64) -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(min..=1 << 24)
}

impl Flags {
    pub fn settings(&self, server: &[String], http: &http::Args) -> anyhow::Result<Settings> {
        let limits = Limits { memory_mib: self.max_memory, disk_mib: self.max_disk, processes: self.max_processes };
        let variables = self.variables()?;
        let remote = http.remote_url(server)?;
        let isolation = self.isolation();
        let is_unconfined = isolation == Some(Isolation::None) || remote.is_some();
        ensure!(
            remote.is_some() || !is_unconfined || self.network != Some(NetworkMode::Sealed),
            "`--isolation none` cannot seal the network"
        );
        let network = if is_unconfined { NetworkMode::Live } else { self.network.unwrap_or_default() };
        let can_probe = network == NetworkMode::Sealed && self.depth != Depth::Quick;
        for (flag, is_given) in [("--probe", !self.probe.is_empty()), ("--provoke", !self.provoke.is_empty())] {
            ensure!(can_probe || !is_given, "`{flag}` needs a sealed network and a depth above `quick`");
        }
        let caution = match network {
            NetworkMode::Sealed => Caution::None,
            NetworkMode::Live if self.call_tools => Caution::ReadOnly,
            NetworkMode::Live => Caution::NoCalls,
        };
        let (command, expose) = (server.to_vec(), self.expose.clone());
        Ok(Settings {
            request: Request { command, variables, expose, limits, network, ..Request::default() },
            remote,
            working_folder: None,
            found: None,
            bridge: None,
            isolation,
            uses_ebpf: self.tracer.eq_ignore_ascii_case("ebpf"),
            transport: http.transport,
            url: http.launched_url()?,
            http: http.options()?,
            login: http.login,
            mocks: parse_file(self.mock.as_deref(), "replies", Mocks::parse)?,
            given_calls: parse_file(self.calls.as_deref(), "calls", GivenCall::parse_all)?,
            source: self.source.as_deref().map(scan).transpose()?,
            probing: match (self.no_probes, &self.probe[..]) {
                (true, _) => Probing::Off,
                (_, []) => Probing::Everything,
                (_, fields) => Probing::Fields(fields.to_vec()),
            },
            provocations: if self.provoke.is_empty() { &Provocation::ALL } else { &self.provoke[..] }
                .iter()
                .copied()
                .collect(),
            time_budget: self.time_budget.unwrap_or(self.depth.time_budget()),
            sandboxes: self.sandboxes.map(usize::from),
            flags_to_repeat: self.flags_to_repeat(http),
            selection: Selection { caution, only: self.only.clone(), skip: self.skip.clone() },
            depth: self.depth,
            seed: self.seed,
            call_timeout: self.timeout,
            startup_timeout: self.startup_timeout,
            reverse_dns: self.dns || (network == NetworkMode::Live && !self.no_dns),
            pins: PinStore::Folder(PinFolder::from_environment()),
            name: None,
            name_in_lock: None,
            accept: self.accept,
        })
    }

    pub fn variables(&self) -> anyhow::Result<Variables> {
        self.variables.iter().map(|word| variable(word)).collect()
    }

    pub fn isolation(&self) -> Option<Isolation> {
        self.isolation.0
    }

    pub fn lock(&self) -> anyhow::Result<Option<LockFile>> {
        Ok(self.lock.as_deref().map(|path| LockFile::at(path, self.accept)).transpose()?)
    }

    fn flags_to_repeat(&self, http: &http::Args) -> Vec<String> {
        // These flags are saved and shown, so a secret appears only by its name.
        let variables = self.variables.iter().map(|word| match word.split_once('=') {
            Some((name, value)) if !secret_ranges(name, value, Suspicion::High).is_empty() => ("-e", name.to_owned()),
            _ => ("-e", word.clone()),
        });
        let paths = [
            ("--expose", &self.expose[..]),
            ("--mock", self.mock.as_slice()),
            ("--calls", self.calls.as_slice()),
            ("--source", self.source.as_slice()),
        ];
        let paths =
            paths.into_iter().flat_map(|(flag, all)| all.iter().map(move |path| (flag, path.display().to_string())));
        let seed = (self.seed != 0).then(|| ("--seed", self.seed.to_string()));
        let depth = (self.depth == Depth::Deep).then(|| ("--depth", "deep".to_owned()));
        let tools = [("--only", &self.only), ("--skip", &self.skip)].into_iter().filter(|(_, names)| !names.is_empty());
        let tools = tools.map(|(flag, names)| (flag, names.join(",")));
        let url = http.launched_url().ok().flatten().map(|url| ("--url", redact_url(url.as_str())));
        let all = variables.chain(paths).chain(seed).chain(depth).chain(tools).chain(url);
        all.flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
    }
}

fn scan(path: &Path) -> anyhow::Result<Observation> {
    source::scan(path, false, &Knowledge::built_in()).with_context(|| format!("cannot scan {}", path.display()))
}

fn variable(word: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    ensure!(!name.is_empty(), "`-e` needs a name, as in `-e KEY=VALUE`");
    let value = value.map(String::from).or_else(|| std::env::var(name).ok());
    let value = value.with_context(|| format!("`-e {name}` passes on a variable, but {name} is not set here"))?;
    Ok((name.to_owned(), value))
}

fn parse_file<T: Default>(file: Option<&Path>, what: &str, parse: fn(&str) -> Result<T, String>) -> anyhow::Result<T> {
    let Some(file) = file else { return Ok(T::default()) };
    let read = || parse(&files::read_text(file, files::MAX_FILE_BYTES)?).map_err(anyhow::Error::msg);
    read().with_context(|| format!("cannot read {what} from {}", file.display()))
}
