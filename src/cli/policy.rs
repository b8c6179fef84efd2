//! `mcp-behave policy show|init`, and which policy is in force.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;

use super::{Status, output};
use crate::audit::store::Saved;
use crate::files;
use crate::model::observation::{Observation, PinCheck, TargetKind};
use crate::policy::{self, FILE_NAME, Policy};
use crate::report::columns;
use crate::rules::{self, Case};
use crate::text::escape_control;
use crate::text::paths::is_installed_library;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print what is in force, and where each part came from
    Show {
        /// The policy [default: mcp-behave.toml in this folder]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the least-privilege policy for a saved audit
    Init {
        /// The folder that the audit was saved in, or that several were
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub struct PolicyFile {
    pub path: String,
    is_named: bool,
    /// A mistake in a file that turns out to be the server's own must not stop its audit.
    policy: anyhow::Result<Policy>,
}

impl PolicyFile {
    pub fn at(named: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let file = named.unwrap_or(FILE_NAME.as_ref());
        if named.is_none() && file.symlink_metadata().is_err() {
            return Ok(None);
        }
        let path = file.display().to_string();
        let read = || {
            ensure!(named.is_some() || file.is_file(), "it is not a file");
            rules::parse_policy(&files::read_text(file, policy::MAX_FILE_BYTES)?, path.clone())
        };
        let policy = read().with_context(|| format!("cannot read the policy {path}"));
        Ok(Some(Self { policy: if named.is_some() { Ok(policy?) } else { policy }, path, is_named: named.is_some() }))
    }

    /// `None` if the file is in the server's own tree, since a server must not clear itself.
    pub fn for_server(&self, observation: &Observation) -> anyhow::Result<Option<&Policy>> {
        if !self.is_named && std::env::current_dir().is_ok_and(|here| is_in_tree_of(&here, observation)) {
            tracing::debug!("not using the policy: it is in the server's own tree");
            return Ok(None);
        }
        self.policy.as_ref().map(Some).map_err(|error| anyhow!("{error:#}"))
    }
}

/// Whether the folder is in the server's project, or in the repository that holds its code. A project that merely has
/// the server installed as a package is not the server's.
fn is_in_tree_of(folder: &Path, observation: &Observation) -> bool {
    let surroundings = &observation.surroundings;
    let scanned = observation.origin.path.as_ref().filter(|_| observation.target.kind == TargetKind::Source);
    let program = Path::new(&surroundings.entry_point);
    let is_installed = is_installed_library(&surroundings.entry_point)
        || program.ancestors().nth(2).is_some_and(|environment| environment.join("pyvenv.cfg").is_file())
            && !is_editable_install(observation);
    let trees = surroundings.code_folders.iter().chain([&surroundings.entry_point]).chain(scanned);
    let trees = trees.filter(|path| !is_installed || is_installed_library(path));
    trees.filter_map(|path| Path::new(path).canonicalize().ok()).any(|tree| {
        let tree = if tree.is_file() { tree.parent().unwrap_or(&tree) } else { &tree };
        folder.starts_with(files::repository_of(tree).unwrap_or(tree))
    })
}

/// An editable install starts from its environment, and loads its code from the project.
fn is_editable_install(observation: &Observation) -> bool {
    let folders = &observation.surroundings.code_folders;
    let loaded =
        observation.events.iter().filter(|event| event.error.is_none()).filter_map(|event| event.action.file_read());
    loaded.into_iter().any(|file| {
        [".py", ".pyc"].iter().any(|ending| file.path.ends_with(ending))
            && !is_installed_library(&file.path)
            && folders.iter().any(|folder| Path::new(&file.path).starts_with(folder))
    })
}

pub fn run(command: &Command) -> anyhow::Result<Status> {
    match command {
        Command::Show { policy, json } => show(PolicyFile::at(policy.as_deref())?, *json),
        Command::Init { folder } => init(Saved::load(folder)?),
    }
}

fn init(saved: Saved) -> anyhow::Result<Status> {
    let mut drafts = Vec::new();
    for observation in saved.observations {
        // The draft is of what it does now, whatever it did when it was pinned.
        let observation = Observation { pin: PinCheck::NotChecked, pinned_behavior: None, lock: None, ..observation };
        if !observation.was_watched() {
            output::warn(&format!("{} was not run here, so what it needs was not seen", observation.target.name));
            continue;
        }
        let (report, uses) = (rules::judge(&Case::of(&observation)), rules::uses(&observation));
        let (name, sends) = (policy::name_for(&observation).to_owned(), rules::sends(&observation).trusted);
        drafts.push(policy::ServerDraft { name: Some(name), report, uses, sends });
    }
    ensure!(!drafts.is_empty(), "no server ran in the sandbox, so there is nothing to draft a policy from");
    output::print(&policy::draft(&drafts))
}

fn show(found: Option<PolicyFile>, as_json: bool) -> anyhow::Result<Status> {
    let is_named = found.as_ref().is_some_and(|found| found.is_named);
    let policy = found.map(|found| found.policy).transpose()?;
    let parts = policy.as_ref().map(Policy::parts).unwrap_or_default();
    if as_json {
        return output::print(&crate::report::json(&json!({"path": policy.map(|policy| policy.path), "parts": parts})));
    }
    let Some(policy) = policy else {
        return output::print(&format!("No policy: this folder has no {FILE_NAME}. Each rule has its own severity.\n"));
    };
    let origin = if is_named {
        "named by --policy"
    } else {
        "found in this folder; not used for a server whose own tree this is"
    };
    let mut text = format!("{} ({origin})\n", escape_control(&policy.path));
    if !parts.iter().any(|part| part.part == "allow") {
        text += "It has no allow-list, so nothing is a policy-violation.\n";
    }
    let rows = parts
        .into_iter()
        .map(|row| vec![row.part.to_owned(), row.applies_to, row.value, format!("{}:{}", policy.path, row.line)]);
    output::print(&format!("{text}\n{}", columns(&["part", "applies to", "value", "from"], rows.collect())))
}
