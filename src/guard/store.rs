//! The guard's private folder: each approved server's policy, pin and code, its home, and the log.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::code::Code;
use super::launch::Command;
use super::log::Source;
use crate::configs::names_in;
use crate::model::endpoint::Transport;
use crate::sandbox::{Variables, children};
use crate::text::{command_line, sha256};

const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "mcp-behave/guard";
const APPROVAL: &str = "approval.json";

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
}

/// What is remembered of one server, besides its policy and its pin.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Approval {
    format_version: u32,
    pub name: Option<String>,
    /// As `Command::identity` spells it. A word with a client's reference in it stands for any word.
    pub command: Vec<String>,
    /// The name of its private folder, which is the same in every version.
    pub home: String,
    /// Those that it was audited with, without their secrets. Their paths count as `{given}`.
    pub variables: Variables,
    /// Where it was audited.
    pub working_folder: Option<PathBuf>,
    pub code: Option<Code>,
    pub transport: Option<Transport>,
    /// The endpoint's path, for a server that listens on a port.
    pub path: Option<String>,
    /// The hash of the policy as it was drafted, which tells whether it has been edited.
    pub draft_sha256: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// When a server was last started under the guard.
#[derive(Serialize, Deserialize)]
pub struct Start {
    format_version: u32,
    pub at: String,
    #[serde(flatten)]
    pub source: Source,
}

pub fn make_private_folder(folder: &Path) -> anyhow::Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| folder.canonicalize());
    made.with_context(|| format!("cannot make the folder {}", folder.display()))
}

impl Store {
    pub fn at(named: Option<&Path>) -> anyhow::Result<Self> {
        let state = std::env::var_os("MCP_BEHAVE_STATE_DIR").filter(|folder| !folder.is_empty());
        let usual =
            || state.map(|state| Path::new(&state).join("guard")).or_else(|| Some(dirs::data_dir()?.join(FOLDER)));
        let folder = named.map(PathBuf::from).or_else(usual).context("there is no home folder to keep approvals in")?;
        Ok(Self { folder: std::path::absolute(folder)? })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Copies the guard's own binary to a place that lasts.
    pub fn keep_program(&self, program: &Path) -> anyhow::Result<PathBuf> {
        let copy = make_private_folder(&self.folder().join("bin"))?.join("mcp-behave");
        let copied = std::fs::read(program).and_then(|bytes| crate::files::replace(&copy, &bytes, 0o700));
        copied.with_context(|| format!("cannot copy {} to {}", program.display(), copy.display()))?;
        Ok(copy)
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log.jsonl")
    }

    pub fn note_start(&self, source: &Source) -> anyhow::Result<()> {
        let path = make_private_folder(&self.folder.join("starts"))?.join(&sha256(&source.server)[..16]);
        let at = format!("{:.0}", jiff::Timestamp::now());
        Ok(std::fs::write(
            path,
            serde_json::to_vec(&Start { format_version: FORMAT_VERSION, at, source: source.clone() })?,
        )?)
    }

    pub fn starts(&self) -> Vec<Start> {
        children(&self.folder.join("starts"))
            .filter_map(|path| crate::pins::read(&path, FORMAT_VERSION).ok()?)
            .collect()
    }

    /// The flag that finds it again. Clients pass on few variables, so none but `HOME` can be relied on.
    pub fn flags(&self) -> Vec<String> {
        let is_usual = dirs::home_dir().is_some_and(|home| self.folder == home.join(".local/share").join(FOLDER));
        if is_usual { Vec::new() } else { vec!["--state".to_owned(), self.folder.display().to_string()] }
    }

    pub fn home_of(&self, approval: &Approval) -> anyhow::Result<PathBuf> {
        make_private_folder(&self.folder.join("homes").join(&approval.home))
    }

    /// Where the original of a config is kept.
    pub fn backup_of(&self, config: &Path) -> anyhow::Result<PathBuf> {
        let name = config.file_name().unwrap_or_default().to_string_lossy();
        let key = &sha256(config.canonicalize()?.as_os_str().as_encoded_bytes())[..16];
        Ok(make_private_folder(&self.folder.join("backups"))?.join(format!("{key}-{name}")))
    }

    /// The stored one of exactly this name and command, or else a new one.
    pub fn approval(&self, name: Option<&str>, command: Vec<String>) -> anyhow::Result<Approval> {
        let key = sha256(json!([name, command]).to_string())[..16].to_owned();
        let (folder, name) = (self.folder.join("servers").join(&key), name.map(String::from));
        let new = || Approval {
            format_version: FORMAT_VERSION,
            name,
            command,
            home: key,
            folder: folder.clone(),
            ..Approval::default()
        };
        Ok(Approval::read(&folder)?.unwrap_or_else(new))
    }

    /// The approval that fits best. It has no policy if the server was never approved.
    pub fn find(&self, name: Option<&str>, command: &Command) -> anyhow::Result<Approval> {
        let exact = self.approval(name, command.identity())?;
        if exact.policy().exists() {
            return Ok(exact);
        }
        let is_same = |(stored, word): (&String, &String)| stored == word || names_in(stored).next().is_some();
        let fits = |other: &Approval| {
            (other.name.is_none() || name.is_none() || other.name == exact.name)
                && other.command.len() == exact.command.len()
                && other.command.iter().zip(&exact.command).all(is_same)
                && other.policy().exists()
        };
        let others = children(&self.folder.join("servers")).filter_map(|folder| Approval::read(&folder).ok()?);
        let mut others: Vec<Approval> = others.filter(fits).collect();
        if let Some(at) = others.iter().position(|other| other.name == exact.name) {
            return Ok(others.swap_remove(at));
        }
        anyhow::ensure!(
            others.len() < 2,
            "`{}` is approved under several names\nhelp: give one with `--name`",
            command_line(&exact.command)
        );
        Ok(others.pop().unwrap_or(exact))
    }
}

impl Approval {
    fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let read = crate::pins::read::<Self>(&folder.join(APPROVAL), FORMAT_VERSION)?;
        Ok(read.map(|approval| Self { folder: folder.to_owned(), ..approval }))
    }

    pub fn policy(&self) -> PathBuf {
        self.folder.join("policy.toml")
    }

    pub fn pin(&self) -> PathBuf {
        self.folder.join("pin.json")
    }

    pub fn save(&self) -> anyhow::Result<()> {
        let path = make_private_folder(&self.folder)?.join(APPROVAL);
        write_json(&path, self).with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    crate::files::replace(path, &serde_json::to_vec_pretty(value)?, 0o600)
}
