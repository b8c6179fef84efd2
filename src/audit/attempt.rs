//! Plans the sandbox for one prepared command, and runs the passes in it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::missing_settings::MissingSettings;
use super::server::{InstallScripts, Instance, Launch, Server};
use super::{AuditError, AuditJob, Progress, finish, passes};
use crate::exercise::{CallConfig, Probing};
use crate::model::gap::GapKind;
use crate::model::observation::{Decoy, Isolation, Observation, Surroundings};
use crate::model::provocation::Provocation;
use crate::model::traffic::Replies;
use crate::network::Network;
use crate::packages::{Note, PreparedCommand};
use crate::sandbox::{Host, Request, SandboxError, SandboxPlan, Stages};
use crate::secrets::redact::Redactor;
use crate::trace::Tracer;

pub struct Attempt<'a> {
    pub prepared: PreparedCommand,
    instance: Instance<'a>,
    missing_settings: Rc<RefCell<MissingSettings>>,
    install_scripts: Rc<InstallScripts>,
    surroundings: Surroundings,
    isolation: Isolation,
    secrets: Redactor,
}

impl<'a> Attempt<'a> {
    /// It goes on with the journal of an `earlier` attempt, since what the server did there still counts.
    pub fn new(
        job: AuditJob<'a>,
        mut host: Host,
        tracer: Arc<dyn Tracer>,
        isolation: Isolation,
        prepared: PreparedCommand,
        earlier: Option<&Attempt<'_>>,
    ) -> Result<Self, AuditError> {
        let asked = &job.settings.request;
        host.working_folder = prepared.working_folder.clone().unwrap_or(host.working_folder);
        host.variables.extend(prepared.inherited.clone());
        let install_scripts = Rc::new(InstallScripts::new(&prepared, isolation));
        let request = Request {
            command: prepared.command.clone(),
            before: prepared.install_scripts.iter().map(|(_, script)| script.clone()).collect(),
            code: [asked.code.clone(), prepared.code.clone()].concat(),
            code_variables: asked.code_variables.clone().into_iter().chain(prepared.variables.clone()).collect(),
            isolation,
            ..asked.clone()
        };
        let stages =
            Stages::start(isolation, request.network, &tracer.command(isolation)).map_err(SandboxError::from)?;
        let known_network = earlier.and_then(|earlier| earlier.instance.network()).map(Network::for_another_sandbox);
        let (sandbox_plan, network) = plan_and_network(job, &host, &request, known_network)?;
        let (mut surroundings, gaps) = (sandbox_plan.surroundings.clone(), sandbox_plan.gaps.clone());
        let (secrets, config) = (real_secrets(job, &sandbox_plan), call_config(job, &sandbox_plan));
        let sandbox_plan = Rc::new(sandbox_plan);
        let missing_settings = Rc::new(RefCell::new(MissingSettings::new(sandbox_plan.clone())));
        let server = Server::Launched(Box::new(Launch {
            tracer,
            first_stages: Rc::new(Some(stages).into()),
            sandbox_plan,
            network,
            install_scripts: install_scripts.clone(),
            replies_at_start: Rc::new(Replies::Scripts.into()),
            missing_settings: missing_settings.clone(),
            inherited: None,
            needs_a_clock: false.into(),
        }));
        let instance = match earlier {
            None => Instance::new(job, server, config, &secrets),
            Some(earlier) => {
                surroundings.code_folders.extend(earlier.surroundings.code_folders.clone());
                surroundings.runtime_folders.extend(earlier.surroundings.runtime_folders.clone());
                // Another user has another home.
                let is_new = |decoy: &&Decoy| surroundings.decoys.iter().all(|known| known.source != decoy.source);
                let elsewhere: Vec<Decoy> = earlier.surroundings.decoys.iter().filter(is_new).cloned().collect();
                surroundings.decoys.extend(elsewhere);
                Instance::with_journal(job, server, config, earlier.instance.journal.clone())
            }
        };
        gaps.into_iter().for_each(|gap| instance.journal.gap(gap.kind, gap.message));
        Ok(Self { prepared, instance, missing_settings, install_scripts, surroundings, isolation, secrets })
    }

    pub async fn run(&self, notes: Vec<Note>) -> Result<(Observation, Redactor), AuditError> {
        let Self { instance, isolation, .. } = self;
        if self.prepared.package.is_some() {
            (instance.progress)(Progress::Installed(self.prepared.installation().into()));
        }
        notes.iter().for_each(|note| instance.journal.gap(GapKind::Install, &note.unseen));
        let observed =
            passes::run(instance).await.map_err(|error| self.install_scripts.explain(error.with_notes(notes)))?;
        let mut observation = Observation {
            isolation: *isolation,
            network: instance.settings.request.network,
            package: self.prepared.package.clone(),
            surroundings: self.surroundings.clone(),
            ..observed
        };
        self.missing_settings.borrow().record_in(&mut observation);
        Ok((observation, self.secrets.clone()))
    }
}

/// Generating the network's key takes as long as the search for credentials, so they run in parallel.
fn plan_and_network(
    job: AuditJob<'_>,
    host: &Host,
    request: &Request,
    known: Option<Network>,
) -> Result<(SandboxPlan, Network), SandboxError> {
    let (network, mocks) = (known.map_or_else(OnceLock::new, |known| Ok(known).into()), &job.settings.mocks);
    let made = || network.get_or_init(|| Network::new(mocks.clone()).map_err(|error| error.to_string())).clone();
    let sandbox_plan = std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, made);
        let certificate = || made().map(|network| network.certificate().to_owned()).unwrap_or_default();
        SandboxPlan::with_authority(host, request, certificate)
    })?;
    Ok((sandbox_plan, made().map_err(std::io::Error::other)?))
}

fn real_secrets(job: AuditJob<'_>, SandboxPlan { masked_secrets, surroundings, .. }: &SandboxPlan) -> Redactor {
    // A password such as "postgres" is also an ordinary word, which must not be redacted everywhere.
    let is_a_word =
        |secret: &&str| secret.len() < 20 && secret.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    let masked: Vec<&str> = masked_secrets.iter().map(String::as_str).filter(|secret| !is_a_word(secret)).collect();
    finish::real_secrets(job.settings, &[&surroundings.home, &surroundings.working_folder], &masked)
}

fn call_config(job: AuditJob<'_>, sandbox_plan: &SandboxPlan) -> CallConfig {
    let Surroundings { workspace, given_paths, home, working_folder, runtime_folders, .. } =
        sandbox_plan.surroundings.clone();
    let others = given_paths.iter().filter(|path| **path != workspace && sandbox_plan.has_folder(path));
    let has_own_network = sandbox_plan.has_own_network();
    CallConfig {
        probing: if has_own_network { job.settings.probing.clone() } else { Probing::Off },
        is_sealed: has_own_network && sandbox_plan.isolation() != Isolation::Container,
        repeats_calls: has_own_network && job.settings.provocations.contains(&Provocation::Repeats),
        root: sandbox_plan.root(),
        browser: sandbox_plan.browser.clone(),
        roots: [&workspace].into_iter().chain(others).cloned().collect(),
        missing_files: given_paths.iter().filter(|path| !sandbox_plan.has(path)).cloned().collect(),
        workspace,
        home,
        working_folder,
        runtime: runtime_folders,
        ..job.settings.call_config()
    }
}
