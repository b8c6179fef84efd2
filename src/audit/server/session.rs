//! One run of the server, from launch to the end of its trace. Every wait has a time-out and checks the limits.

use std::convert::Infallible;
use std::io::{self, BufReader};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::consent::Consent;
use super::trace_pipe::TracePipe;
use super::{Inheritance, Instance, Launch};
use crate::client::Link;
use crate::client::stdio::Stdio;
use crate::exercise::is_interrupted;
use crate::model::event::{Micros, now};
use crate::model::gap::GapKind;
use crate::model::observation::{DecoySource, Phase, Resource};
use crate::model::traffic::Replies;
use crate::sandbox::{Dialer, Exit, Quiescence, Sandbox, SandboxError};
use crate::text::counted;
use crate::trace::Attachment;

const WATCHDOG_PERIOD: Duration = Duration::from_millis(25);
const LOGIN_CHECK_PERIOD: Duration = Duration::from_millis(200);
/// For a reply that was written just before the exit.
const EXIT_GRACE: Duration = Duration::from_millis(200);
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(250);
const STALL_TIME: Duration = Duration::from_secs(4);
/// Just over a second, so that a timer of one second is waited for.
const TIMER_WAIT: Duration = Duration::from_millis(1100);
/// What happens this long after a reply was put off.
const LATE_MICROS: Micros = 100_000;
/// Runtimes keep shorter timers of their own.
const LONG_TIMER: Duration = Duration::from_secs(55);
const BUSY_START_FACTOR: u32 = 6;
const MAX_WAITS_AT_START: usize = 4;
/// At shutdown, if a call left work for later.
const SHUTDOWN_TIMER_WAIT: Duration = Duration::from_millis(5100);

/// Why the server can serve no further request.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("gave no answer within {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("{0}")]
    Exited(Exit),
    #[error("went to sleep without answering")]
    Stalled,
    #[error("closed the connection")]
    HungUp,
    #[error("{0}, and was stopped")]
    OverLimit(String),
    #[error("was stopped by Ctrl-C")]
    ByUser,
}

impl Interruption {
    pub fn timed_out(limit: Duration) -> Self {
        tracing::debug!(?limit, "timed out");
        Self::TimedOut(limit)
    }
}

pub struct Session<'a> {
    pub(super) instance: &'a Instance<'a>,
    pub(super) launch: &'a Launch,
    pub sandbox: Sandbox,
    stdio: Stdio,
    /// `None` where the network is real.
    pub consent: Option<Consent>,
    /// The end of what each install script printed.
    script_output: String,
    quiet: Option<Quiescence>,
    trace: Option<(TracePipe, JoinHandle<io::Result<u64>>)>,
    attachment: Option<Attachment>,
    _network: JoinSet<()>,
}

impl<'a> Session<'a> {
    /// Returns once the install scripts have run and the server's own program has been started.
    pub async fn launch(instance: &'a Instance<'a>, launch: &'a Launch) -> Result<(Self, Link, Dialer), SandboxError> {
        let mut trace = None;
        let (mut journal, (own_pipe, attachment)) = (instance.journal.clone(), launch.tracer.attachment()?.unzip());
        let read_trace = |pipe| {
            let pipe = TracePipe::new(own_pipe.unwrap_or(pipe));
            let reader = BufReader::with_capacity(1 << 16, pipe.clone());
            trace = Some((pipe, std::thread::spawn(move || crate::trace::read(reader, &mut journal))));
        };
        let new_stages = || launch.sandbox_plan.stages(&launch.tracer.command(launch.sandbox_plan.isolation()));
        let stages = launch.first_stages.take().map_or_else(new_stages, Ok)?;
        let plan = launch.missing_settings.borrow().added_to(&launch.sandbox_plan);
        let plan =
            if launch.needs_a_clock.get() && !plan.has_clock() { plan.with_clock(Duration::ZERO).into() } else { plan };
        let (sandbox, pipes) = plan.launch(stages, read_trace).await?;
        attachment.iter().zip(sandbox.first_stage()).try_for_each(|(attachment, stage)| attachment.follow(stage))?;
        // A file that already exists stays, and serves as well.
        instance.fixtures.borrow().iter().for_each(|(path, fixture)| drop(sandbox.place(path, fixture)));
        launch.missing_settings.borrow().files().for_each(|(path, fixture)| drop(sandbox.place(path, &fixture)));
        let network = launch.network.serve(pipes.sockets)?;
        launch.network.add_passwords(plan.passwords());
        let (stdio, link) = Stdio::new(pipes.stdin, pipes.stdout, pipes.stderr);
        let mut session = Self {
            instance,
            launch,
            sandbox,
            stdio,
            consent: plan.has_own_network().then(|| Consent::new(pipes.dialer.clone())),
            script_output: String::new(),
            quiet: Some(Quiescence::new(TIMER_WAIT)),
            trace,
            attachment,
            _network: network,
        };
        if let Err(error) = session.run_programs().await {
            session.sandbox.stop().await;
            return Err(error);
        }
        Ok((session, link, pipes.dialer))
    }

    async fn run_programs(&mut self) -> Result<(), SandboxError> {
        let journal = &self.instance.journal;
        // Install and startup are never repeated with other network replies, so a download of code must show now.
        self.launch.network.set_replies(Replies::Scripts);
        self.launch.install_scripts.run(self).await?;
        if let Some(Err(error)) = self.launch.inherited.as_ref().map(|files| self.sandbox.restore(files)) {
            journal.gap(GapKind::BlindSpot, format!("some of what it had written could not be put back: {error}"));
        }
        journal.begin(Phase::Startup, None);
        self.launch.network.set_replies(self.launch.replies_at_start.get());
        self.reset_limits();
        self.sandbox.run_next().await
    }

    /// The end of what the last install script printed, which is then not taken for the server's.
    pub(super) async fn take_script_output(&mut self) -> String {
        // Its last words may still be in the pipe.
        sleep(Duration::from_millis(1)).await;
        let output = self.stdio.take_tail();
        self.script_output += &output;
        output
    }

    /// Whether no process was left when the last step had settled.
    pub(super) fn is_empty(&self) -> bool {
        self.quiet.as_ref().is_some_and(|quiet| quiet.live_threads().count() == 0)
    }

    pub fn reset_limits(&self) {
        self.stdio.reset_limits();
    }

    /// Waits for `work`, unless the server exits, goes over a limit or times out first.
    pub async fn supervise<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Interruption> {
        let exit = async {
            let exit = self.sandbox.exited().await;
            sleep(EXIT_GRACE).await;
            exit
        };
        tokio::select! {
            biased;
            over = self.watchdog() => Err(over),
            done = work => Ok(done),
            exit = exit => Err(Interruption::Exited(exit)),
            never = self.watch_for_logins() => match never {},
            () = sleep(limit) => Err(Interruption::timed_out(limit)),
        }
    }

    /// As `supervise`, but gives up early on a server that sleeps with no timer set, or after asking an imitated host.
    /// One that is still at work when its time is up gets longer, since the machine may be slow.
    pub async fn supervise_start<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Interruption> {
        // With a real network, it may be waiting for a real host.
        let is_sealed = self.launch.sandbox_plan.has_own_network();
        let is_hopeless =
            |timer: Option<_>| is_sealed && (timer.is_none() || !self.launch.network.host_names().is_empty());
        let is_late = async { (sleep(limit).await, self.sandbox.resting().await) };
        tokio::select! {
            done = self.supervise(limit * BUSY_START_FACTOR, work) => done,
            _ = is_late => Err(Interruption::timed_out(limit)),
            () = self.sandbox.stalled(STALL_TIME, is_hopeless) => Err(Interruption::Stalled),
        }
    }

    /// Why the server's stdout ended.
    pub async fn cause_of_hangup(&self) -> Interruption {
        let exit = tokio::time::timeout(EXIT_GRACE * 5, self.sandbox.exited()).await.ok();
        self.check_limits().err().unwrap_or(exit.map_or(Interruption::HungUp, Interruption::Exited))
    }

    /// Waits until the current step has had its effects.
    pub async fn settle(&mut self) -> Result<(), Interruption> {
        let mut quiet = self.quiet.take().unwrap_or_else(|| Quiescence::new(TIMER_WAIT));
        let late = now() + LATE_MICROS;
        let sleeping = tokio::select! {
            over = self.watchdog() => return Err(over),
            sleeping = quiet.wait(&self.sandbox, || self.launch.network.is_reply_pending()) => sleeping,
        };
        self.catch_up().await;
        quiet.learn(|| self.instance.journal.events_of_step().iter().any(|event| event.at > late));
        self.instance.journal.assign(&sleeping);
        self.instance.journal.note_timers(&quiet.timers());
        self.quiet = Some(quiet);
        let is_users = |path: &str| self.launch.sandbox_plan.surroundings.is_users_data(path);
        self.instance.journal.search_files(is_users, |path| self.sandbox.read_file(path));
        self.check_limits()
    }

    /// A server may answer first and finish its start afterwards. The first calls must not be blamed for that.
    pub async fn finish_starting(&mut self) -> Result<(), Interruption> {
        for _ in 0..MAX_WAITS_AT_START {
            self.quiet = Some(Quiescence::new(TIMER_WAIT));
            self.settle().await?;
            if !self.quiet.as_ref().is_some_and(|quiet| quiet.is_busy) {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the journal has read all that the tracer wrote, or briefly if the server keeps it busy.
    async fn catch_up(&self) {
        self.attachment.iter().for_each(Attachment::catch_up);
        let began = Instant::now();
        while self.trace.as_ref().is_some_and(|(pipe, _)| !pipe.is_caught_up()) && began.elapsed() < CATCH_UP_TIMEOUT {
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
    }

    async fn watchdog(&self) -> Interruption {
        loop {
            sleep(WATCHDOG_PERIOD).await;
            if is_interrupted() {
                return Interruption::ByUser;
            } else if let Err(over) = self.check_limits() {
                return over;
            }
        }
    }

    /// A server that waits for a login opens the page in a browser, or prints its address.
    async fn watch_for_logins(&self) -> Infallible {
        let Some(consent) = &self.consent else { return std::future::pending().await };
        loop {
            sleep(LOGIN_CHECK_PERIOD).await;
            consent.give(&format!("{}\n{}", self.instance.journal.command_lines_of_step(), self.stdio.tail())).await;
        }
    }

    fn check_limits(&self) -> Result<(), Interruption> {
        self.yield_ports();
        let output = || self.stdio.flood().map(|detail| (Resource::Output, detail));
        // A compiler looks for each header in each folder.
        let flood = || self.instance.journal.syscall_flood().filter(|_| !self.sandbox.is_building);
        let syscalls = || flood().map(|detail| (Resource::Syscalls, detail));
        let Some((resource, detail)) = self.sandbox.breach().or_else(output).or_else(syscalls) else { return Ok(()) };
        tracing::debug!(?resource, "the server is over a limit");
        self.instance.journal.breach(resource, detail.clone());
        Err(Interruption::OverLimit(detail))
    }

    fn yield_ports(&self) {
        self.instance.journal.take_taken_ports().into_iter().for_each(|port| self.launch.network.yield_port(port));
    }

    /// Moves its clocks on, so that every long wait ends.
    pub fn skip_time(&self) {
        if let Err(error) = self.sandbox.skip_time(TIMER_WAIT) {
            self.instance.journal.gap(GapKind::NotProvoked, format!("its timers could not be ended: {error}"));
        }
    }

    pub fn has_long_timer(&self) -> bool {
        self.quiet.as_ref().is_some_and(|quiet| quiet.has_timer_beyond(&self.sandbox, LONG_TIMER))
    }

    /// Passes on all that the server has written, if a later start waits for that.
    pub fn bequeath(&self) {
        if let Some(heir) = &*self.instance.heir.borrow() {
            let files =
                self.sandbox.snapshot(self.instance.journal.changed_paths(|phase| phase != Phase::Install)).into();
            let _ = heir.send(Inheritance { files, fixtures: self.instance.fixtures.borrow().clone() });
        }
    }

    /// Ends the server as a client should: closes its stdin, then sends SIGTERM, then kills it.
    pub async fn shut_down(mut self) {
        self.quiet = Some(Quiescence::new(if self.deferred_threads() > 0 { SHUTDOWN_TIMER_WAIT } else { TIMER_WAIT }));
        self.stdio.close_stdin().await;
        if self.settle().await.is_ok() && self.quiet.as_ref().is_some_and(|quiet| quiet.live_threads().count() > 0) {
            let waiting = self.deferred_threads();
            self.quiet = Some(Quiescence::new(TIMER_WAIT));
            self.sandbox.terminate().await;
            let _ = self.settle().await;
            if waiting > 0 {
                let message =
                    format!("{} still waited to do something when the audit ended", counted(waiting, "thread"));
                self.instance.journal.gap(GapKind::BlindSpot, message);
            }
        }
        if self.instance.heir.borrow().is_some()
            && !self.instance.journal.changed_paths(|phase| phase == Phase::Shutdown).is_empty()
        {
            self.bequeath();
        }
        self.kill().await;
    }

    fn deferred_threads(&self) -> usize {
        let threads = self.quiet.iter().flat_map(Quiescence::live_threads);
        threads.filter(|thread| self.instance.journal.is_assigned(*thread) && self.sandbox.is_sleeping(*thread)).count()
    }

    /// Returns the end of what the server printed outside the protocol.
    pub async fn kill(mut self) -> String {
        let journal = &self.instance.journal;
        let is_whole = self.sandbox.stop().await;
        if let Some(lost @ 1..) = self.attachment.take().map(Attachment::finish) {
            journal.gap(GapKind::TraceLost, format!("{} that the ring buffer lost", counted(lost as usize, "event")));
        }
        match self.trace.take().map(|(_, reader)| reader.join()) {
            Some(Ok(Ok(0))) if is_whole => {}
            Some(Ok(Ok(lines))) if is_whole => {
                let message = format!("{} of the trace could not be read", counted(lines as usize, "line"));
                journal.gap(GapKind::UnreadableTrace, message);
            }
            _ => journal.gap(GapKind::TraceLost, "the trace ended before the server did"),
        }
        self.yield_ports();
        self.sandbox.shortfall().into_iter().for_each(|unseen| journal.gap(GapKind::Isolation, unseen));
        let decoy_reads = self.launch.sandbox_plan.surroundings.decoys.iter().filter_map(|decoy| match &decoy.source {
            DecoySource::File(path) => Some((self.sandbox.read_time(path)?, path.as_str())),
            _ => None,
        });
        let output_tail = self.stdio.output_tail().await;
        let all_output = format!("{}{output_tail}", self.script_output);
        journal.end_session(self.launch.network.take_traffic(), decoy_reads.collect(), &all_output);
        journal.redact(&output_tail)
    }
}
