//! A throwaway machine for one server. It knows nothing of MCP, and of the tracer only its command line.

mod channel;
mod decoy_home;
mod decoys;
mod environment;
mod error;
mod host;
mod launch;
mod layout;
mod masks;
mod needs;
mod plan;
mod processes;
mod quiet;
pub mod stage;
mod sys;
mod timers;

use std::path::{Path, PathBuf};

pub use environment::Variables;
pub use error::SandboxError;
pub use host::Host;
pub use launch::{Exit, Sandbox};
pub use quiet::Quiet;
use serde::{Deserialize, Serialize};

use self::layout::Layout;
use self::needs::{Finder, Role};
use crate::model::observation::{Gap, Surroundings};
use crate::model::secret_values::{REDACTED, Suspicion, replace_secrets};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub memory_mib: u64,
    pub disk_mib: u64,
    pub processes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mib: 2048, disk_mib: 1024, processes: 256 }
    }
}

impl Limits {
    fn threads(&self) -> u64 {
        self.processes.saturating_mul(16)
    }
}

/// What the user asks to run.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub command: Vec<String>,
    /// Passed on as they are.
    pub variables: Variables,
    pub expose: Vec<PathBuf>,
    pub limits: Limits,
}

/// Everything that the inner stage needs to build the sandbox and start the server.
#[derive(Debug, Serialize, Deserialize)]
struct Spec {
    steps: Vec<plan::Step>,
    program: String,
    command: Vec<String>,
    variables: Variables,
    working_folder: plan::RawPath,
    limits: Limits,
}

/// A planned sandbox. Each launch gives a fresh one with the same decoys.
pub struct Blueprint {
    spec: Spec,
    pub surroundings: Surroundings,
    pub gaps: Vec<Gap>,
}

impl Blueprint {
    /// `samples` are files for tools to work on, placed in the workspace.
    pub fn new(host: &Host, request: &Request, samples: &[(&str, &str)]) -> Result<Self, SandboxError> {
        let (home, working_folder) = (text(&host.home), text(&host.working_folder));
        let (variables, mut decoys) =
            environment::variables(&host.variables, &request.variables, &home, &working_folder);
        let (command, argument_decoys) = environment::command(&request.command);
        let name = command.first().map_or("", String::as_str);
        let program = host.find_program(name, variables.get("PATH").map_or(host.path(), String::as_str));
        let program = program.ok_or_else(|| SandboxError::CommandNotFound(name.to_owned()))?;

        let mut finder = Finder::new(host, &variables);
        finder.add_working_folder();
        finder.add_command(&program, &command[1..]);
        request.variables.values().for_each(|value| finder.add_given(value));
        for path in &request.expose {
            finder.add_given(&text(&exposable(host, path)?));
        }
        let needs = finder.finish();
        let mut layout = Layout::new(host, &needs);
        let workspace = layout.add_workspace(host, &needs, samples);
        decoys.extend(argument_decoys.into_iter().chain(layout.decoys));

        let folders =
            |roles: &[Role]| needs.paths.iter().filter(|it| roles.contains(it.1)).map(|it| text(it.0)).collect();
        let redacted = |(name, value): (&String, &String)| {
            (name.clone(), replace_secrets(name, value, Suspicion::High, |_| REDACTED.to_owned()))
        };
        let surroundings = Surroundings {
            home,
            working_folder,
            workspace: text(&workspace),
            entry_point: text(&needs.entry_point),
            code_folders: folders(&[Role::Code]),
            runtime_folders: folders(&[Role::Searched, Role::System, Role::Runtime]),
            given_paths: needs.given_paths.iter().map(|path| text(path)).collect(),
            given_variables: request.variables.iter().map(redacted).collect(),
            decoys,
        };
        let spec = Spec {
            steps: plan::plan(&layout.wishes),
            program: text(&program),
            command,
            variables,
            working_folder: host.working_folder.as_path().into(),
            limits: request.limits,
        };
        Ok(Self { spec, surroundings, gaps: layout.gaps })
    }
}

fn exposable(host: &Host, path: &Path) -> Result<PathBuf, SandboxError> {
    let refuse = |reason: String| SandboxError::NotExposable { path: path.to_owned(), reason };
    let real = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
    if host.is_too_wide(&real) || crate::model::secret_files::is_in_private_folder(&text(&real)) {
        return Err(refuse("a home, a drive, a shared folder or a folder of credentials is never shown".to_owned()));
    }
    Ok(path.to_owned())
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
