//! Observes a server that is started by its command: fetches its package, and picks the isolation.

use std::sync::Arc;

use super::attempt::Attempt;
use super::{AuditError, AuditJob, Progress, Settings};
use crate::model::observation::{Isolation, Observation};
use crate::packages::{self, Downloader, Launcher, Note, PreparedCommand};
use crate::sandbox::{Host, SandboxError, automatic_isolations};
use crate::secrets::redact::Redactor;
use crate::trace::{Ebpf, Strace, StraceError, Tracer};

pub fn find_strace(host: &Host) -> Result<Strace, StraceError> {
    Strace::probe(host.find_program("strace", host.path()))
}

pub fn tracer_for(settings: &Settings, host: &Host) -> Result<Arc<dyn Tracer>, AuditError> {
    Ok(if settings.uses_ebpf { Arc::new(Ebpf::load()?) } else { Arc::new(find_strace(host)?) })
}

/// Other settings to try if the server does not start, and what the audit then lacks.
pub type Fallback<'a> = Option<(&'a Settings, Note)>;

pub async fn observe(job: AuditJob<'_>, fallback: Fallback<'_>) -> Result<(Observation, Redactor), AuditError> {
    let mut host = Host::current().map_err(SandboxError::from)?;
    host.working_folder = job.settings.working_folder.clone().unwrap_or(host.working_folder);
    let request = &job.settings.request;
    let launcher = if request.container.is_some() { None } else { packages::parse(&request.command)? };
    let tracer = tracer_for(job.settings, &host)?;
    let mut isolations =
        job.settings.isolation.map_or_else(|| automatic_isolations(&host), |only| vec![only]).into_iter().peekable();
    loop {
        let isolation = isolations.next().unwrap_or_default();
        tracing::debug!(?isolation, network = ?job.settings.request.network, "trying this isolation");
        match observe_in(job, host.clone(), tracer.clone(), launcher.as_ref(), isolation, fallback.clone()).await {
            Err(AuditError::Sandbox(SandboxError::NamespacesRefused(_))) if isolations.peek().is_some() => {}
            result => return result,
        }
    }
}

async fn observe_in(
    job: AuditJob<'_>,
    host: Host,
    tracer: Arc<dyn Tracer>,
    launcher: Option<&Launcher>,
    isolation: Isolation,
    fallback: Fallback<'_>,
) -> Result<(Observation, Redactor), AuditError> {
    let attempt = |prepared, earlier| Attempt::new(job, host.clone(), tracer.clone(), isolation, prepared, earlier);
    let Some(launcher) = launcher else {
        let unchanged = || PreparedCommand::unchanged(&job.settings.request.command);
        let first = attempt(unchanged(), None)?;
        return match (first.run(Vec::new()).await, fallback) {
            (Err(error @ AuditError::Start(_)), Some((settings, note))) => {
                let second =
                    Attempt::new(AuditJob { settings, ..job }, host, tracer, isolation, unchanged(), Some(&first))?;
                second.run(vec![note]).await.or(Err(error))
            }
            (result, _) => result,
        };
    };
    let announce = |what: &str| (job.progress)(Progress::Downloading(what));
    let downloader = Downloader::new(&host, isolation, &announce)?;
    let first = attempt(packages::prepare(launcher, &downloader).await?, None)?;
    let error = match first.run(downloader.notes()).await {
        Err(AuditError::Start(error)) => error,
        result => return result,
    };
    let second = if error.may_need_a_newer_node() {
        packages::prepare_on_newer_node(launcher, &downloader).await
    } else if error.is_about_a_library() {
        // A package that sets no upper bounds stops working when a library changes.
        packages::prepare_as_released(launcher, &first.prepared, &downloader).await
    } else {
        None
    };
    attempt(second.ok_or(error)?, Some(&first))?.run(downloader.notes()).await
}
