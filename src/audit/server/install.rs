//! The phase `install`: the scripts that run before the server, in each of its sandboxes.
//!
//! A build runs once for the whole audit, and later sandboxes get every file that the trace shows it to have changed.
//! It runs again wherever files would not tell its whole effect.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use super::session::{Interruption, Session};
use crate::audit::{AuditError, Progress};
use crate::model::gap::GapKind;
use crate::model::observation::{Isolation, NetworkMode, Phase};
use crate::packages::{self, Note, PreparedCommand, ScriptFailure};
use crate::sandbox::{Exit, SandboxError, Snapshot};
use crate::text::listed;
use crate::text::paths::file_name;

const BUILD_TIMEOUT: Duration = Duration::from_secs(20 * 60);

pub struct InstallScripts {
    scripts: Vec<InstallScript>,
    isolation: Isolation,
}

struct InstallScript {
    label: String,
    /// The name of the folder that it runs in.
    folder: String,
    is_build: bool,
    made: OnceCell<Snapshot>,
    failure: RefCell<Option<Note>>,
    /// It ended well, but may have taken an imitation for what it asked for.
    download: RefCell<Option<Note>>,
}

impl InstallScripts {
    pub fn new(prepared: &PreparedCommand, isolation: Isolation) -> Self {
        let scripts = prepared.install_scripts.iter().enumerate().map(|(index, (label, script))| InstallScript {
            label: label.clone(),
            folder: file_name(&script.folder).to_owned(),
            is_build: prepared.builds.contains(&index),
            made: OnceCell::new(),
            failure: RefCell::default(),
            download: RefCell::default(),
        });
        Self { scripts: scripts.collect(), isolation }
    }

    pub(super) async fn run(&self, session: &mut Session<'_>) -> Result<(), SandboxError> {
        for script in &self.scripts {
            match script.made.get() {
                Some(made) if session.sandbox.restore(made).is_ok() => session.sandbox.skip_next()?,
                _ => script.run(session, self.isolation).await?,
            }
        }
        Ok(())
    }

    /// Adds the scripts that failed to a failure to start. One gives the help if the server misses what it makes.
    pub fn explain(&self, mut error: AuditError) -> AuditError {
        if let AuditError::Start(error) = &mut error {
            for script in &self.scripts {
                let is_cause = packages::misses_its_work(&error.output_tail, &script.folder, script.is_build);
                let failure = script.failure.take().map(|note| Note { help: note.help.filter(|_| is_cause), ..note });
                error.notes.extend(failure.or(script.download.take().filter(|_| is_cause)));
            }
        }
        error
    }
}

impl InstallScript {
    async fn run(&self, session: &mut Session<'_>, isolation: Isolation) -> Result<(), SandboxError> {
        let (instance, label) = (session.instance, &self.label);
        if self.is_build {
            (instance.progress)(Progress::Building(label));
        }
        instance.journal.begin(Phase::Install, Some(label));
        session.reset_limits();
        session.sandbox.is_building = self.is_build;
        session.sandbox.run_next().await?;
        let usual = instance.settings.startup_timeout * 4;
        let limit = if self.is_build { usual.max(BUILD_TIMEOUT) } else { usual };
        let ended = tokio::select! {
            ended = session.supervise(limit, session.sandbox.exited()) => ended,
            // The longer limit is for work, and not for waiting.
            () = session.sandbox.stalled(usual, |_| true), if self.is_build => Err(Interruption::Stalled),
        };
        let is_stopped = ended.is_err();
        let problem = match ended {
            Ok(Exit::Code(0)) => session.settle().await.err(),
            Ok(exit) => session.settle().await.err().or(Some(Interruption::Exited(exit))),
            Err(interruption) => Some(interruption),
        };
        session.sandbox.is_building = false;

        let (output, mut effects) = (session.take_script_output().await, instance.journal.effects_of_step());
        // On a live network it got what it asked for.
        effects.hosts.retain(|_| instance.settings.request.network == NetworkMode::Sealed);
        if let Some(problem) = problem {
            let ScriptFailure { cause, help } = ScriptFailure::of(&output, &effects.hosts, isolation);
            let unseen = format!("the rest of the {label}, which {problem}{}", instance.journal.redact(&cause));
            instance.journal.gap(GapKind::Install, format!("{unseen}; {help}"));
            self.failure.replace(Some(Note { unseen, help: Some(help) }));
        } else if !effects.hosts.is_empty() {
            let unseen = format!("what the {label} downloads from {}", listed(&effects.hosts, 3));
            if self.is_build {
                instance.journal.gap(GapKind::Install, format!("{unseen}: it did without"));
            }
            let help = ScriptFailure::of("", &effects.hosts, isolation).help;
            self.download.replace(Some(Note { unseen, help: Some(help) }));
        }
        // One that had to be stopped would only use up its limit again.
        if self.is_build
            && (is_stopped || session.is_empty())
            && let Some(made) = effects.changed_paths.map(|paths| session.sandbox.snapshot(paths))
            && made.is_whole
        {
            self.made.get_or_init(|| made);
        }
        Ok(())
    }
}
