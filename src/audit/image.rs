//! Observes a server that an engine's `run` would start: fetches its image, and launches that in the engine's place.

use super::server::checkup;
use super::{AuditError, AuditJob, Progress, Settings, launched};
use crate::images::{self, Fetcher, PreparedImage, Run};
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Isolation, Observation};
use crate::model::origin::Fact;
use crate::packages::{Installation, Note};
use crate::sandbox::{Host, SandboxError};
use crate::secrets::redact::Redactor;
use crate::secrets::values::{REDACTED, Suspicion, redact_command, replace_secrets};
use crate::text::listed;
use crate::text::pattern::pattern;

pub async fn observe(job: AuditJob<'_>, run: Run) -> Result<(Observation, Redactor), AuditError> {
    let mut host = Host::current().map_err(SandboxError::from)?;
    check_namespaces(&host, job.settings).await?;
    host.working_folder = job.settings.working_folder.clone().unwrap_or(host.working_folder);
    let fetcher = Fetcher {
        host: &host,
        certificates: &job.settings.http.certificates,
        is_typed_by_user: job.settings.found.is_none(),
        announce: &|what| (job.progress)(Progress::Downloading(what)),
        approved: None,
    };
    let image = images::prepare(&run, &job.settings.request, &fetcher).await?;
    let (entries, package) = (image.entry().into_iter().collect(), Some(image.package.clone()));
    let installation = Installation { entries, package, is_lasting: true, ..Installation::default() };
    (job.progress)(Progress::Installed(installation.into()));
    let PreparedImage { request, package, server_words, later_user } = image;
    let settings = Settings { request, isolation: Some(Isolation::Full), ..job.settings.clone() };
    let as_later_user = later_user.map(|user| {
        let mut settings = settings.clone();
        settings.request.container.iter_mut().for_each(|container| container.user.clone_from(&user));
        let unseen = format!("more of what it does as root: it started only as `{user}`, the user that it changes to");
        (settings, Note { unseen, help: None })
    });
    let fallback = as_later_user.as_ref().map(|(settings, note)| (settings, note.clone()));
    let observed = launched::observe(AuditJob { settings: &settings, ..job }, fallback).await;
    let (mut observation, secrets) = observed.map_err(|error| explained(error, &run, &settings.request.command))?;

    let redact = |text: &str| redacted(&secrets.text(text));
    let redact_fact = |fact: &Fact| Fact { object: redact(&fact.object), excerpt: redact(&fact.excerpt), ..*fact };
    observation.package = Some(package);
    observation.facts = run.facts.iter().map(redact_fact).collect();
    observation.surroundings.image_command =
        redact_command(&server_words).iter().map(|word| secrets.text(word).into_owned()).collect();
    observation.gaps.extend(withheld(&run).map(|unseen| Gap::new(GapKind::Sandbox, secrets.text(&unseen))));
    // In a container a server must listen on every address. The flags say who can reach it there.
    observation.endpoint.iter_mut().for_each(|endpoint| endpoint.is_loopback |= !run.is_published);
    Ok((observation, secrets))
}

fn redacted(text: &str) -> String {
    replace_secrets("", text, Suspicion::Ordinary, |_| REDACTED.to_owned())
}

fn withheld(run: &Run) -> Option<String> {
    let flags = listed(run.withheld.iter().map(|flag| format!("`{}`", redacted(flag))), 20);
    (!run.withheld.is_empty()).then(|| format!("what it would do with {flags}, which the sandbox does not honour"))
}

/// Adds the causes that only an image's failure to start can have.
fn explained(mut error: AuditError, run: &Run, command: &[String]) -> AuditError {
    pattern!(NEEDS_ANOTHER_USER, r"\b(chown|chgrp|gosu|su-exec|su|runuser|setpriv|sudo):|changing ownership");
    pattern!(RUNNER, r"\b(npx|uvx|bunx|pipx|dlx)\b");
    let AuditError::Start(start) = &mut error else { return error };
    let note = |unseen: &str, help: &str| Note { unseen: unseen.to_owned(), help: Some(help.to_owned()) };
    if NEEDS_ANOTHER_USER.is_in(&start.output_tail) {
        let help = "start it as the user that it changes to, with `--user NAME` after `run`";
        start.notes.push(note("a second user, and root's power to give files away", help));
    } else if !start.hosts.is_empty() && RUNNER.is_in(&command.join(" ")) {
        let help = "audit the package that it fetches, as in `mcp-behave npx -y PACKAGE` or `mcp-behave uvx PACKAGE`";
        start.notes.push(note("the package that the image fetches as it starts", help));
    }
    start.notes.extend(withheld(run).map(|unseen| Note { unseen, help: None }));
    error
}

/// Asked first, so that no image is fetched in vain.
async fn check_namespaces(host: &Host, settings: &Settings) -> Result<(), AuditError> {
    let cause = match settings.isolation.unwrap_or_default() {
        Isolation::Full => {
            // The check needs nothing of the folder that the user is in, which may be large.
            let host = Host { working_folder: "/".into(), ..host.clone() };
            match checkup::try_sandbox(&host, &*launched::tracer_for(settings, &host)?, Isolation::Full).await {
                Err(refusal @ SandboxError::NamespacesRefused(_)) => refusal.to_string(),
                other => return Ok(other.map(drop)?),
            }
        }
        other => format!("`--isolation {other}` has none\nhelp: leave out `--isolation`"),
    };
    // A config's other servers can do without.
    Err(SandboxError::ImageNeedsNamespaces { cause, is_only_server: settings.found.is_none() }.into())
}
