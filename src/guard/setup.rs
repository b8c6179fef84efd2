//! Finds what a guarded server is held to: its policy, its code and its pin. Without a policy it does not start.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

use super::code::Code;
use super::denial::Remedies;
use super::enforcer::{Enforcer, Recorder};
use super::files::{Files, resolve};
use super::grants::Grants;
use super::launch::{Command, HttpSettings, Launcher, Running};
use super::log::{Log, Source};
use super::pin::Pin;
use super::secrets::Secrets;
use super::server::Connection;
use super::store::{Approval, Store, make_private_folder};
use crate::images::{self, Fetcher};
use crate::model::observation::{Isolation, Observation, Target};
use crate::packages::{self, Downloader, Installation, PackageError, PreparedCommand};
use crate::pins::{LockFile, PinFolder};
use crate::policy::{self, Policy};
use crate::sandbox::{Request, SandboxError};
use crate::secrets::values::redact_command;
use crate::text::command_line;

/// What the user asks of the guard, already validated.
pub struct Settings {
    pub command: Command,
    pub name: Option<String>,
    pub policy: Option<PathBuf>,
    pub lock: Option<PathBuf>,
    pub log: Option<PathBuf>,
    pub given: Vec<String>,
    pub is_observing: bool,
    pub isolation: Option<Isolation>,
    pub http: HttpSettings,
    pub store: Store,
}

pub struct Setup {
    launcher: Launcher,
    request: Request,
    code: Option<Code>,
    http: HttpSettings,
    approval: Approval,
    lock: Option<PathBuf>,
    /// As much of an audit as names the server to a policy, a pin or a lock.
    identity: Observation,
    pub policy: Policy,
    policy_time: Option<SystemTime>,
    /// What is not in the cache for good.
    _temporary: (Option<PreparedCommand>, Option<TempDir>),
}

pub struct Started {
    pub enforcer: Arc<Enforcer>,
    pub connection: Connection,
    /// `None` for a remote server.
    pub running: Option<Running>,
}

fn read_policy(path: &Path) -> anyhow::Result<Policy> {
    let read = || {
        crate::rules::parse_policy(&crate::files::read_text(path, policy::MAX_FILE_BYTES)?, path.display().to_string())
    };
    read().with_context(|| format!("cannot read the policy {}", path.display()))
}

fn time_of(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl Settings {
    /// The words that run `subcommand` for this server.
    pub fn words_for(&self, subcommand: &[&str]) -> Vec<String> {
        let named = self.name.iter().flat_map(|name| ["--name".to_owned(), name.clone()]);
        subcommand.iter().map(|word| (*word).to_owned()).chain(named).chain(self.store.flags()).collect()
    }

    fn command_to_approve(&self, flags: &[&str]) -> String {
        let mut words = self.words_for(&[&["mcp-behave", "approve"], flags].concat());
        for lock in self.lock.iter().flat_map(std::path::absolute).filter(|_| !flags.is_empty()) {
            words.extend(["--lock".to_owned(), lock.display().to_string()]);
        }
        command_line(&[words, self.command.identity()].concat())
    }

    pub(super) fn launcher(&self, approval: &Approval) -> anyhow::Result<Launcher> {
        make_private_folder(self.store.folder())?;
        let absolute = |path: &PathBuf| std::path::absolute(path);
        let policy = absolute(self.policy.as_ref().unwrap_or(&approval.policy()))?;
        let log = Log::open([self.store.log()].into_iter().chain(self.log.iter().flat_map(absolute)).collect())?;
        let folders = [self.store.folder().into(), PinFolder::from_environment().path().into(), policy.clone()];
        let own = folders.into_iter().chain(log.files()).chain(self.lock.clone()).flat_map(|path| absolute(&path));
        let guards_files = own.flat_map(|path| [resolve(&path, false), resolve(&path, true)]).collect();
        let command = redact_command(&self.command.words);
        let server = self.name.clone().or(approval.name.clone()).unwrap_or_else(|| command.join(" "));
        let remedies = Remedies {
            policy: policy.display().to_string(),
            allow_flags: self.store.flags().iter().map(|word| format!(" {}", command_line(&[word]))).collect(),
            approve: self.command_to_approve(&["--accept"]),
        };
        let source = Source { server, command, policy, is_policy_shared: self.policy.is_some() };
        Ok(Launcher {
            command: self.command.clone(),
            host: self.command.host()?,
            isolations: self.isolation.map_or(vec![Isolation::Full, Isolation::Restricted], |only| vec![only]),
            given: approval.variables.keys().chain(&self.given).cloned().collect(),
            home: self.store.home_of(approval)?,
            guards_files,
            recorder: Arc::new(Recorder { log, source, remedies, is_observing: self.is_observing }),
        })
    }
}

impl Setup {
    pub async fn new(settings: Settings) -> anyhow::Result<Self> {
        let is_confined = matches!(settings.isolation, None | Some(Isolation::Full | Isolation::Restricted));
        ensure!(is_confined, "the guard needs `full` or `restricted` isolation");
        let approval = settings.store.find(settings.name.as_deref(), &settings.command)?;
        if settings.policy.is_none() && !approval.policy().exists() {
            if let ([word], host) = (&settings.command.words[..], settings.command.host()?) {
                let is_known = settings.http.is_remote || host.find_program(word, host.path()).is_some();
                ensure!(
                    is_known,
                    "`{word}` is no program, and no command of the guard's\nhelp: see `mcp-behave guard --help`"
                );
            }
            bail!(
                "this server has no policy, since it was never approved\nhelp: run `{}`",
                settings.command_to_approve(&[])
            );
        }
        let launcher = settings.launcher(&approval)?;
        let Source { server, command, policy: path, .. } = launcher.recorder.source.clone();
        let (policy_time, policy) = (time_of(&path), read_policy(&path)?);
        let mut identity =
            Observation { is_named: settings.name.is_some() || approval.name.is_some(), ..Observation::default() };
        identity.launch.command.clone_from(&command);
        identity.surroundings.working_folder = launcher.host.working_folder.display().to_string();
        identity.target = Target { name: server, command, ..Target::default() };
        let mut http = settings.http;
        http.transport = http.transport.or(approval.transport);
        http.url = http.url.or_else(|| url::Url::parse("http://localhost").ok()?.join(approval.path.as_ref()?).ok());
        let (request, code, lock, _temporary) = (launcher.request(None), None, settings.lock, (None, None));
        let mut setup =
            Self { launcher, request, code, http, approval, lock, identity, policy, policy_time, _temporary };
        if !setup.http.is_remote {
            setup.find_code().await?;
        }
        Ok(setup)
    }

    pub fn source(&self) -> &Source {
        &self.launcher.recorder.source
    }

    /// The approved code. Where none is, what is fetched now stays for later starts.
    async fn find_code(&mut self) -> anyhow::Result<()> {
        let approved = self.approval.code.clone();
        let is_gone = approved.as_ref().is_some_and(|code| !code.entries.iter().all(|entry| entry.exists()));
        ensure!(
            !is_gone,
            "the approved code is no longer in the cache\nhelp: run `{}`",
            self.launcher.recorder.remedies.approve
        );
        let installation = match images::parse(&self.request.command)? {
            Some(run) => {
                let kept = approved.as_ref().and_then(|code| Some((&**code.entries.first()?, code.package.as_ref()?)));
                let (host, certificates) = (&self.launcher.host, &self.http.options.certificates);
                let fetcher = Fetcher { host, certificates, is_typed_by_user: true, announce: &|_| (), approved: kept };
                let image = images::prepare(&run, &self.request, &fetcher).await?;
                let (entries, package) = (image.entry().into_iter().collect(), Some(image.package));
                self.request = image.request;
                approved.is_none().then(|| Installation {
                    entries,
                    package,
                    is_lasting: true,
                    ..Installation::default()
                })
            }
            None if approved.is_some() => None,
            None => self.fetch_package().await?,
        };
        self.code = approved;
        if let Some(installation) = installation {
            let is_lasting = installation.is_lasting;
            let (code, copy) = Code::of(installation, &self.launcher).await?;
            self.code = Some(code.clone());
            self.identity.package.clone_from(&code.package);
            self.locked()?;
            if is_lasting {
                code.keep(copy)?;
                self.approval.code = Some(code);
                self.approval.save()?;
            } else {
                self._temporary.1 = copy;
            }
        }
        self.identity.package = self.code.as_ref().and_then(|code| code.package.clone());
        if self.request.container.is_none() {
            self.request = self.launcher.request(self.code.as_ref());
        }
        self.locked().map(drop)
    }

    async fn fetch_package(&mut self) -> anyhow::Result<Option<Installation>> {
        let Some(runner) = packages::parse(&self.request.command)? else { return Ok(None) };
        let mut isolations = self.launcher.isolations.iter().peekable();
        let prepared = loop {
            let downloader =
                Downloader::new(&self.launcher.host, isolations.next().copied().unwrap_or_default(), &|_| ())?;
            match packages::prepare(&runner, &downloader).await {
                Err(PackageError::Sandbox(SandboxError::NamespacesRefused(_))) if isolations.peek().is_some() => {}
                result => break result?,
            }
        };
        self.launcher.host.variables.extend(prepared.inherited.clone());
        Ok(Some(self._temporary.0.insert(prepared).installation()))
    }

    /// The lock file's pin, if one was named. Fails if the lock has another server.
    fn locked(&self) -> anyhow::Result<Option<Pin>> {
        let Some(path) = &self.lock else { return Ok(None) };
        let help = format!("help: review the server, and audit it with `--lock {} --accept`", path.display());
        ensure!(path.exists(), "the lock file {} does not exist\n{help}", path.display());
        let (manifest, check) = LockFile::at(path, false)?.manifest_of(&self.identity)?;
        // A client passes its variables among many others, so those are not compared.
        if let Some(other) = check.mismatches.iter().find(|mismatch| !mismatch.field.starts_with("variable")) {
            let [locked, found] = [&other.locked, &other.found].map(|side| side.as_deref().unwrap_or("none"));
            bail!("its {} is {found}, and the lock has {locked}\n{help}", other.field);
        }
        let manifest = manifest.with_context(|| format!("the lock has no audit of this server\n{help}"))?;
        Ok(Some(Pin::of([&manifest].into_iter(), None)))
    }

    /// The lock's, the guard's own, an audit's, or else an empty one.
    pub fn pin(&mut self, started: &Started) -> anyhow::Result<Pin> {
        if let Some(pin) = self.locked().transpose().or_else(|| Pin::read(self.approval.pin()).transpose()) {
            return pin;
        }
        self.identity.surroundings = started.running.as_ref().map(|it| it.surroundings.clone()).unwrap_or_default();
        let audited = PinFolder::from_environment().manifest_of(&self.identity)?;
        make_private_folder(&self.approval.folder)?;
        Ok(Pin::of(audited.iter(), audited.is_none().then(|| self.approval.pin())))
    }

    pub async fn start(&self) -> anyhow::Result<Started> {
        if let Some(url) = self.http.url.clone().filter(|_| self.http.is_remote) {
            let Launcher { recorder, host, .. } = self.launcher.clone();
            let mut secrets = Secrets::default();
            secrets.command(&self.launcher.command.words, &[]);
            let enforcer = Arc::new(Enforcer::new(recorder, host, secrets, Files::default(), Grants::default()));
            return Ok(Started { enforcer, connection: Connection::to_remote(url, &self.http).await?, running: None });
        }
        let (running, pipes) =
            self.launcher.start(&self.request, self.code.as_ref(), &self.policy.allowance_of(&self.identity)).await?;
        Ok(Started {
            enforcer: running.enforcer.clone(),
            connection: Connection::over(pipes, self.http.clone()),
            running: Some(running),
        })
    }

    /// Takes a changed policy on. Returns whether the server must be started again for it.
    pub fn reload(&mut self, enforcer: &Enforcer) -> anyhow::Result<bool> {
        let path = &self.launcher.recorder.source.policy;
        let time = time_of(path);
        if std::mem::replace(&mut self.policy_time, time) == time {
            return Ok(false);
        }
        self.policy = read_policy(path)?;
        Ok(enforcer.set_policy(&self.policy.allowance_of(&self.identity)) && !self.http.is_remote)
    }
}
