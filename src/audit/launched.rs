//! Observes a server that is started by its command: fetches its package, and picks the isolation.

use std::path::Path;
use std::rc::Rc;
use std::sync::OnceLock;

use super::server::{Audit, Launch, Server};
use super::{AuditError, Order, Progress, finish, passes};
use crate::exercise::{Planner, Probing};
use crate::model::observation::{Isolation, Observation, Surroundings};
use crate::network::{Mocks, Network};
use crate::packages::{self, Downloader, Launcher, Prepared};
use crate::sandbox::{Blueprint, Host, Request, SandboxError, Stages, automatic_isolations};
use crate::secrets::redact::Redactor;
use crate::trace::{Strace, StraceError};

pub fn find_strace(host: &Host) -> Result<Strace, StraceError> {
    Strace::probe(host.find_program("strace", host.path()))
}

pub async fn observe(order: Order<'_>) -> Result<(Observation, Redactor), AuditError> {
    let mut host = Host::current().map_err(SandboxError::from)?;
    host.working_folder = order.settings.working_folder.clone().unwrap_or(host.working_folder);
    let launcher = packages::parse(&order.settings.request.command)?;
    let strace = find_strace(&host)?;
    let mut isolations =
        order.settings.isolation.map_or_else(|| automatic_isolations(&host), |only| vec![only]).into_iter().peekable();
    loop {
        let isolation = isolations.next().unwrap_or_default();
        tracing::debug!(?isolation, network = ?order.settings.request.network, "trying this isolation");
        match observe_in(order, host.clone(), &strace, launcher.as_ref(), isolation).await {
            Err(AuditError::Sandbox(SandboxError::NamespacesRefused(_))) if isolations.peek().is_some() => {}
            result => return result,
        }
    }
}

async fn observe_in(
    order: Order<'_>,
    mut host: Host,
    strace: &Strace,
    launcher: Option<&Launcher>,
    isolation: Isolation,
) -> Result<(Observation, Redactor), AuditError> {
    let settings = order.settings;
    let announce = |what: &str| (order.progress)(Progress::Downloading(what));
    let prepared = match launcher {
        Some(launcher) => packages::prepare(launcher, &Downloader::new(&host, isolation, &announce)?).await?,
        None => Prepared::as_it_is(&settings.request.command),
    };
    host.working_folder = prepared.working_folder.clone().unwrap_or(host.working_folder);
    let (install_scripts, before) = prepared.install_scripts.iter().cloned().unzip();
    let request = Request {
        command: prepared.command.clone(),
        before,
        code: prepared.code.clone(),
        code_variables: prepared.variables.clone(),
        isolation,
        ..settings.request.clone()
    };
    let tracer = strace.command(isolation != Isolation::Full);
    let stages = Stages::start(isolation, request.network, &tracer).map_err(SandboxError::from)?;
    let (blueprint, network) = blueprint_and_network(&host, &request, &settings.mocks)?;
    let (surroundings, gaps) = (blueprint.surroundings.clone(), blueprint.gaps.clone());
    // A password such as "postgres" is also a word, which must stay wherever else it stands.
    let is_a_word =
        |secret: &&str| secret.len() < 20 && secret.chars().all(|it| it.is_ascii_lowercase() || "-_".contains(it));
    let masked: Vec<&str> = blueprint.masked_secrets.iter().map(String::as_str).filter(|it| !is_a_word(it)).collect();
    let secrets = finish::real_secrets(settings, &[&surroundings.home, &surroundings.working_folder], &masked);
    let planner = planner(order, &blueprint);
    let first_stages = Rc::new(Some(stages).into());
    let launch = Launch { tracer, first_stages, blueprint: blueprint.into(), network, install_scripts };
    let audit = Audit::new(order, Server::Launched(Box::new(launch)), planner, &secrets);
    gaps.into_iter().for_each(|gap| audit.journal.gap(gap.kind, gap.message));
    let (network, package) = (request.network, prepared.package.clone());
    let observation = Observation { isolation, network, package, surroundings, ..passes::run(&audit).await? };
    Ok((observation, secrets))
}

/// The first key takes as long to make as the search for credentials does, so they are done side by side.
fn blueprint_and_network(host: &Host, request: &Request, mocks: &Mocks) -> Result<(Blueprint, Network), SandboxError> {
    let network = OnceLock::new();
    let made = || network.get_or_init(|| Network::new(mocks.clone()).map_err(|error| error.to_string())).clone();
    let blueprint = std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, made);
        Blueprint::trusting(host, request, || made().map(|it| it.certificate().to_owned()).unwrap_or_default())
    })?;
    Ok((blueprint, made().map_err(std::io::Error::other)?))
}

fn planner(order: Order<'_>, blueprint: &Blueprint) -> Planner {
    let Surroundings { workspace, given_paths, home, working_folder, runtime_folders, .. } =
        blueprint.surroundings.clone();
    let others = given_paths.iter().filter(|path| **path != workspace && Path::new(path).is_dir());
    let is_sealed = blueprint.has_own_network();
    Planner {
        probing: if is_sealed { order.settings.probing.clone() } else { Probing::Off },
        is_sealed,
        roots: [&workspace].into_iter().chain(others).cloned().collect(),
        unmade_files: given_paths.iter().filter(|path| !Path::new(path).exists()).cloned().collect(),
        workspace,
        home,
        working_folder,
        runtime: runtime_folders,
        ..order.settings.planner()
    }
}
