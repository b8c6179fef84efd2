//! Starts a command in a guarded sandbox, with decoys for its secrets and the forwarder for its network.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::JoinSet;
use url::Url;

use super::calls::NamedHost;
use super::code::Code;
use super::enforcer::{Enforcer, Recorder};
use super::files::{Files, resolve};
use super::grants::{Grants, Placeholders};
use super::secrets::Secrets;
use super::store::make_private_folder;
use crate::client::http;
use crate::configs::Entry;
use crate::model::behavior::Kind;
use crate::model::endpoint::Transport;
use crate::model::observation::{Isolation, Observation, Surroundings};
use crate::network::forward::{Forwarder, Trust};
use crate::packages::{self, Installation};
use crate::policy::{self, Allowance};
use crate::sandbox::{Exit, Host, Limits, Pipes, Request, Sandbox, SandboxError, SandboxPlan, Script, Variables};
use crate::secrets::values::redact_command;
use crate::text::paths::is_script;
use crate::text::sha256;

/// Of its temporary files, which are kept in memory.
const DISK_MIB: u64 = 4096;
const INSTALL_TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// A server's command, without the wrappers that only set it up. It holds real secrets.
#[derive(Clone, Default)]
pub struct Command {
    pub words: Vec<String>,
    pub variables: Variables,
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct HttpSettings {
    pub options: http::Options,
    pub transport: Option<Transport>,
    /// For a remote server its URL, and for one that listens, where.
    pub url: Option<Url>,
    pub is_remote: bool,
}

/// What is the same at each start of one server.
#[derive(Clone)]
pub struct Launcher {
    pub command: Command,
    pub host: Host,
    /// To be tried in turn.
    pub isolations: Vec<Isolation>,
    /// The variables whose paths count as `{given}`.
    pub given: Vec<String>,
    /// The server's private folder.
    pub home: PathBuf,
    pub guards_files: Vec<PathBuf>,
    pub recorder: Arc<Recorder>,
}

/// Dropping it ends the server.
pub struct Running {
    pub enforcer: Arc<Enforcer>,
    pub sandbox: Sandbox,
    pub surroundings: Surroundings,
    _network: JoinSet<()>,
}

impl Command {
    pub fn of(typed: &[String]) -> Self {
        let launch = Entry::of_command(typed, &Variables::new()).launch();
        Self {
            words: launch.command,
            variables: launch.variables.into_iter().collect(),
            folder: launch.folder.map(PathBuf::from),
        }
    }

    /// What makes it the same server: it has no secret, and `server.py` is told from another folder's.
    pub fn identity(&self) -> Vec<String> {
        self.with_whole_paths(&self.words)
    }

    /// These words with no secret, and with each script's path from the root.
    pub fn with_whole_paths(&self, words: &[String]) -> Vec<String> {
        let whole = |(at, word): (usize, String)| {
            let path = self.folder.clone().unwrap_or_default().join(&word);
            let is_a_file = (is_script(&word) || at == 0 && word.contains('/')) && path.is_file();
            let whole = std::path::absolute(path).ok().filter(|_| is_a_file);
            whole.map_or(word, |path| resolve(&path, false).display().to_string())
        };
        redact_command(words).into_iter().enumerate().map(whole).collect()
    }

    pub fn host(&self) -> anyhow::Result<Host> {
        let mut host = Host::current()?;
        if let Some(folder) = &self.folder {
            host.working_folder =
                folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
        }
        host.variables.extend(self.variables.clone());
        Ok(host)
    }
}

impl Launcher {
    /// What the sandbox is asked for, before any secret is replaced.
    pub fn request(&self, code: Option<&Code>) -> Request {
        // The sandbox sets these itself.
        let is_ours = |name: &str| {
            ["_PROXY", "_CERT", "_CA_", "CAINFO"].iter().any(|part| name.to_uppercase().contains(part))
                || ["HOME", "TMPDIR"].contains(&name)
        };
        let given = self.given.iter().chain(self.command.variables.keys()).filter(|name| !is_ours(name));
        Request {
            command: code.map_or_else(|| self.command.words.clone(), |code| code.command(&self.command.words)),
            variables: given.filter_map(|name| Some((name.clone(), self.host.variables.get(name)?.clone()))).collect(),
            code: code.map(|code| code.folders.clone()).unwrap_or_default(),
            code_variables: code.map(|code| code.variables.clone()).unwrap_or_default(),
            limits: Limits { disk_mib: DISK_MIB, ..Limits::default() },
            is_guarded: true,
            ..Request::default()
        }
    }

    pub async fn start(
        &self,
        request: &Request,
        code: Option<&Code>,
        allowance: &Allowance<'_>,
    ) -> anyhow::Result<(Running, Pipes)> {
        let mut host = self.host.clone();
        host.working_folder = code.and_then(|code| code.working_folder.clone()).unwrap_or(host.working_folder);
        let package = code.and_then(|code| code.entries.first()).filter(|_| request.container.is_none());
        let files = || Files {
            package: package.map(|entry| (entry.clone(), self.home.join("package"))),
            // Images are kept beside the packages.
            read_only: packages::cache_folder()
                .parent()
                .into_iter()
                .map(PathBuf::from)
                .chain(std::env::current_exe())
                .map(|path| resolve(&path, true))
                .collect(),
            ..Files::default()
        };
        self.start_with(request, &host, allowance, &files).await
    }

    async fn start_with(
        &self,
        request: &Request,
        host: &Host,
        allowance: &Allowance<'_>,
        files: &dyn Fn() -> Files,
    ) -> anyhow::Result<(Running, Pipes)> {
        let mut isolations =
            self.isolations.iter().filter(|it| request.container.is_none() || **it == Isolation::Full).peekable();
        while let Some(&isolation) = isolations.next() {
            match self.start_in(Request { isolation, ..request.clone() }, host.clone(), allowance, files()).await {
                Err(error)
                    if isolations.peek().is_some()
                        && matches!(error.downcast_ref(), Some(SandboxError::NamespacesRefused(_))) => {}
                result => return result,
            }
        }
        Err(SandboxError::ImageNeedsNamespaces {
            cause: "`--isolation restricted` has none".to_owned(),
            is_only_server: true,
        }
        .into())
    }

    async fn start_in(
        &self,
        mut request: Request,
        mut host: Host,
        allowance: &Allowance<'_>,
        files: Files,
    ) -> anyhow::Result<(Running, Pipes)> {
        // Making the authority's key takes as long as planning.
        let trust = std::thread::Builder::new().spawn(Trust::from_environment)?;
        let given_texts = self.command.words.iter().filter(|word| !is_script(word)).chain(request.variables.values());
        let given_hosts = given_texts
            .flat_map(|text| {
                NamedHost::all_in(
                    text.split_once('=').map_or(text, |(flag, value)| if flag.starts_with('-') { value } else { text }),
                )
            })
            .collect();
        let secrets = conceal(&mut request, &mut host, allowance);
        let home = make_private_folder(&self.home.join("home"))?;
        if files.package.is_some() {
            // The package is never written to, and Python would compile it at each start.
            host.variables.insert("PYTHONPYCACHEPREFIX".to_owned(), home.join(".cache/python").display().to_string());
        }
        for volume in
            request.container.iter_mut().flat_map(|it| &mut it.volumes).filter(|volume| volume.source.is_none())
        {
            volume.source = Some(make_private_folder(&self.home.join("volumes").join(&sha256(&volume.target)[..16]))?);
        }
        request.programs = Grants::new(allowance, Placeholders::default(), &host).program_files();
        let mut made = None;
        let bundle = || {
            made.insert(trust.join().ok())
                .as_ref()
                .and_then(|trust| trust.as_ref().ok())
                .map(Trust::bundle)
                .unwrap_or_default()
        };
        let (plan, layout) = SandboxPlan::guarded(&host, &request, &home, bundle)?;
        let trust = made.flatten().context("cannot make a certificate authority")??;

        let given_paths = match &request.container {
            Some(container) => container
                .volumes
                .iter()
                .filter_map(|it| Some((resolve(it.source.as_ref()?, true), !it.is_read_only)))
                .collect(),
            None => plan.surroundings.given_paths.iter().map(|path| (path.into(), true)).collect(),
        };
        let placeholders =
            Placeholders { own_folders: layout.code.clone(), given_paths, given_hosts, roots: Vec::new() };
        let grants = Grants::new(allowance, placeholders, &host);
        plan.surroundings.decoys.iter().for_each(|decoy| secrets.watch("a decoy of the image's home", &decoy.values));
        let files = Files { layout, home, container: request.container, guards: self.guards_files.clone(), ..files };
        let enforcer = Arc::new(Enforcer::new(self.recorder.clone(), host, secrets, files, grants));
        let plan = plan.with_monitor(enforcer.clone());
        let (mut sandbox, mut pipes) = plan.launch(plan.stages(&[])?, drop).await?;
        let forwarder = Arc::new(Forwarder::new(enforcer.clone(), enforcer.names.clone(), trust));
        let _network =
            pipes.sockets.relayed.take().into_iter().map(|relayed| forwarder.clone().serve(relayed)).collect();
        sandbox.run_next().await?;
        Ok((Running { enforcer, sandbox, surroundings: plan.surroundings, _network }, pipes))
    }

    /// It can change only `folder`, and reach no host. As in an audit, the server is tried even if a script fails.
    pub async fn run_install_script(
        &self,
        label: &str,
        script: &Script,
        folder: &Path,
        installation: &Installation,
    ) -> anyhow::Result<()> {
        let policy = crate::rules::parse_policy(
            &policy::with_entry("", &["allow"], Kind::Write, &folder.to_string_lossy())?,
            label.to_owned(),
        )?;
        let request = Request {
            command: script.command.clone(),
            code: installation.code.clone(),
            code_variables: installation.variables.clone().into_iter().chain(script.variables.clone()).collect(),
            variables: Variables::new(),
            ..self.request(None)
        };
        let host = Host { working_folder: script.folder.clone().into(), ..self.host.clone() };
        let (mut running, Pipes { stdin, mut stdout, mut stderr, .. }) =
            self.start_with(&request, &host, &policy.allowance_of(&Observation::default()), &Files::default).await?;
        drop(stdin);
        let ended = async {
            let exit = tokio::time::timeout(INSTALL_TIMEOUT, running.sandbox.exited()).await;
            running.sandbox.stop().await;
            exit
        };
        let (mut output, mut errors) = (tokio::io::sink(), tokio::io::sink());
        let (exit, ..) =
            tokio::join!(ended, tokio::io::copy(&mut stdout, &mut output), tokio::io::copy(&mut stderr, &mut errors));
        ensure!(exit.is_ok(), "the {label} did not finish within {} s", INSTALL_TIMEOUT.as_secs());
        if let Some(exit) = exit.ok().filter(|exit| *exit != Exit::Code(0)) {
            let _ = writeln!(
                std::io::stderr(),
                "mcp-behave: the {} {exit}; it had no network",
                crate::text::escape_control(label)
            );
        }
        Ok(())
    }
}

/// Puts decoys in place of the secrets in the server's variables and its command.
fn conceal(request: &mut Request, host: &mut Host, allowance: &Allowance<'_>) -> Secrets {
    let (mut secrets, sends) = (Secrets::default(), allowance.sends().cloned().collect::<Vec<_>>());
    if let Some(container) = &mut request.container {
        let passed = std::mem::take(&mut container.passed).into_iter();
        request.variables.extend(passed.filter_map(|(name, value)| Some((name, value?))));
        host.variables.clear();
    }
    host.variables.retain(|name, _| !request.variables.contains_key(name));
    for (name, value) in host.variables.iter_mut().chain(&mut request.variables) {
        *value = secrets.variable(name, value, &sends);
    }
    request.command = secrets.command(&request.command, &sends);
    secrets
}
