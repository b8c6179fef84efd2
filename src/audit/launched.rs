//! Observes a server that is started by its command: fetches its package, and picks the isolation.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::missing_settings::MissingSettings;
use super::server::{InstallScripts, Instance, Launch, Server};
use super::{AuditError, AuditJob, Progress, finish, passes};
use crate::exercise::{CallConfig, Probing};
use crate::model::gap::GapKind;
use crate::model::observation::{Isolation, Observation, Surroundings};
use crate::network::{Mocks, Network};
use crate::packages::{self, Downloader, Launcher, PreparedCommand};
use crate::sandbox::{Host, Request, SandboxError, SandboxPlan, Stages, automatic_isolations};
use crate::secrets::redact::Redactor;
use crate::trace::{Strace, StraceError, Tracer};

pub fn find_strace(host: &Host) -> Result<Strace, StraceError> {
    Strace::probe(host.find_program("strace", host.path()))
}

pub async fn observe(job: AuditJob<'_>) -> Result<(Observation, Redactor), AuditError> {
    let mut host = Host::current().map_err(SandboxError::from)?;
    host.working_folder = job.settings.working_folder.clone().unwrap_or(host.working_folder);
    let request = &job.settings.request;
    let launcher = if request.container.is_some() { None } else { packages::parse(&request.command)? };
    let tracer: Arc<dyn Tracer> = Arc::new(find_strace(&host)?);
    let mut isolations =
        job.settings.isolation.map_or_else(|| automatic_isolations(&host), |only| vec![only]).into_iter().peekable();
    loop {
        let isolation = isolations.next().unwrap_or_default();
        tracing::debug!(?isolation, network = ?job.settings.request.network, "trying this isolation");
        match observe_in(job, host.clone(), tracer.clone(), launcher.as_ref(), isolation).await {
            Err(AuditError::Sandbox(SandboxError::NamespacesRefused(_))) if isolations.peek().is_some() => {}
            result => return result,
        }
    }
}

async fn observe_in(
    job: AuditJob<'_>,
    mut host: Host,
    tracer: Arc<dyn Tracer>,
    launcher: Option<&Launcher>,
    isolation: Isolation,
) -> Result<(Observation, Redactor), AuditError> {
    let settings = job.settings;
    let announce = |what: &str| (job.progress)(Progress::Downloading(what));
    let (prepared, notes) = match launcher {
        Some(launcher) => {
            let downloader = Downloader::new(&host, isolation, &announce)?;
            (packages::prepare(launcher, &downloader).await?, downloader.notes())
        }
        None => (PreparedCommand::unchanged(&settings.request.command), Vec::new()),
    };
    host.working_folder = prepared.working_folder.clone().unwrap_or(host.working_folder);
    host.variables.extend(prepared.inherited.clone());
    let scripts = Rc::new(InstallScripts::new(&prepared, isolation));
    let (install_scripts, before) = (scripts.clone(), prepared.install_scripts.iter().map(|it| it.1.clone()).collect());
    let request = Request {
        command: prepared.command.clone(),
        before,
        code: [settings.request.code.clone(), prepared.code.clone()].concat(),
        code_variables: settings.request.code_variables.clone().into_iter().chain(prepared.variables.clone()).collect(),
        isolation,
        ..settings.request.clone()
    };
    let tracer_command = tracer.command(isolation != Isolation::Full);
    let stages = Stages::start(isolation, request.network, &tracer_command).map_err(SandboxError::from)?;
    let (sandbox_plan, network) = blueprint_and_network(&host, &request, &settings.mocks)?;
    let (surroundings, gaps) = (sandbox_plan.surroundings.clone(), sandbox_plan.gaps.clone());
    // A password such as "postgres" is also an ordinary word, which must not be redacted everywhere.
    let is_a_word =
        |secret: &&str| secret.len() < 20 && secret.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    let masked: Vec<&str> =
        sandbox_plan.masked_secrets.iter().map(String::as_str).filter(|secret| !is_a_word(secret)).collect();
    let secrets = finish::real_secrets(settings, &[&surroundings.home, &surroundings.working_folder], &masked);
    let config = call_config(job, &sandbox_plan);
    let first_stages = Rc::new(Some(stages).into());
    let sandbox_plan = Rc::new(sandbox_plan);
    let supplied = Rc::new(RefCell::new(MissingSettings::new(sandbox_plan.clone())));
    let missing_settings = supplied.clone();
    let launch =
        Launch { tracer, tracer_command, first_stages, sandbox_plan, network, install_scripts, missing_settings };
    let instance = Instance::new(job, Server::Launched(Box::new(launch)), config, &secrets);
    gaps.into_iter().for_each(|gap| instance.journal.gap(gap.kind, gap.message));
    let (network, package) = (request.network, prepared.package.clone());
    notes.iter().for_each(|note| instance.journal.gap(GapKind::Install, &note.unseen));
    let observed = passes::run(&instance).await.map_err(|error| scripts.explain(error.with_notes(notes)))?;
    let mut observation = Observation { isolation, network, package, surroundings, ..observed };
    supplied.borrow().record_in(&mut observation);
    Ok((observation, secrets))
}

/// Generating the network's key takes as long as the search for credentials, so they run in parallel.
fn blueprint_and_network(
    host: &Host,
    request: &Request,
    mocks: &Mocks,
) -> Result<(SandboxPlan, Network), SandboxError> {
    let network = OnceLock::new();
    let made = || network.get_or_init(|| Network::new(mocks.clone()).map_err(|error| error.to_string())).clone();
    let sandbox_plan = std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, made);
        let certificate = || made().map(|network| network.certificate().to_owned()).unwrap_or_default();
        SandboxPlan::with_authority(host, request, certificate)
    })?;
    Ok((sandbox_plan, made().map_err(std::io::Error::other)?))
}

fn call_config(job: AuditJob<'_>, sandbox_plan: &SandboxPlan) -> CallConfig {
    let Surroundings { workspace, given_paths, home, working_folder, runtime_folders, .. } =
        sandbox_plan.surroundings.clone();
    let others = given_paths.iter().filter(|path| **path != workspace && sandbox_plan.has_folder(path));
    let is_sealed = sandbox_plan.has_own_network();
    CallConfig {
        probing: if is_sealed { job.settings.probing.clone() } else { Probing::Off },
        is_sealed,
        roots: [&workspace].into_iter().chain(others).cloned().collect(),
        missing_files: given_paths.iter().filter(|path| !sandbox_plan.has(path)).cloned().collect(),
        workspace,
        home,
        working_folder,
        runtime: runtime_folders,
        ..job.settings.call_config()
    }
}
