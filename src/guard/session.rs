//! One client's use of a guarded server, from the first line to the end of either.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::message::{self, Fate, each_in, line_of};
use super::relay::Relay;
use super::server::MAX_LINE_BYTES;
use super::setup::{Settings, Setup, Started};
use crate::sandbox::Exit;

/// After the client has closed its end, for the replies that it may still read.
const LAST_REPLIES: Duration = Duration::from_secs(5);
/// After its input is closed, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// For a request that can carry the reason why the server did not start.
const FIRST_REQUEST: Duration = Duration::from_secs(2);
const RESTART_TIMEOUT: Duration = Duration::from_secs(60);

struct Session {
    setup: Setup,
    server: Started,
    relay: Relay,
    needs_restart: bool,
}

/// How a session ended.
enum End {
    ByClient,
    ByServer,
}

/// Until the client or the server ends. Fails if the server did not start, or ended in failure.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let mut lines = client_lines()?;
    let mut session = match Session::start(settings).await {
        Ok(session) => session,
        Err(error) => {
            tell_client(&mut lines, &format!("mcp-behave guard did not start the server: {error:#}")).await;
            return Err(error);
        }
    };
    let (mut terminated, mut interrupted) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let end = tokio::select! {
        end = session.serve(&mut lines) => end,
        _ = terminated.recv() => Ok(End::ByClient),
        _ = interrupted.recv() => Ok(End::ByClient),
    };
    let exit = session.shut_down().await;
    let why = match (&end, exit) {
        (Err(error), _) => format!("{error:#}"),
        (_, Some(exit)) => format!("the server {exit}"),
        (_, None) => "the server closed the connection".to_owned(),
    };
    session.relay.fail_all(&format!("mcp-behave guard: {why}."));
    let _ = session.flush();
    anyhow::ensure!(matches!(end, Ok(End::ByClient)) || end.is_ok() && exit == Some(Exit::Code(0)), why);
    Ok(())
}

/// A thread reads them, since stdin may be a file, a pipe or a socket.
fn client_lines() -> io::Result<mpsc::Receiver<Vec<u8>>> {
    let (sender, lines) = mpsc::channel(4);
    let read = move || {
        let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
        while (&mut stdin).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if line.len() as u64 == MAX_LINE_BYTES {
                let _ = writeln!(
                    io::stderr(),
                    "mcp-behave guard: a message of the client's is over {} MiB",
                    MAX_LINE_BYTES >> 20
                );
                return;
            }
            line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
            if sender.blocking_send(std::mem::take(&mut line)).is_err() {
                return;
            }
        }
    };
    std::thread::Builder::new().spawn(read).map(|_| lines)
}

/// Clients show the error of their first request, and seldom a server's stderr.
async fn tell_client(lines: &mut mpsc::Receiver<Vec<u8>>, why: &str) {
    if !io::stdin().is_terminal()
        && let Ok(Some(line)) = timeout(FIRST_REQUEST, lines.recv()).await
    {
        let refusal = each_in(&line, |request, _| Fate::Replaced(message::error(&request.id, why)));
        let _ = io::stdout().write_all(&refusal.unwrap_or_else(|| line_of(&message::error(&().into(), why))));
    }
}

impl Session {
    async fn start(settings: Settings) -> anyhow::Result<Self> {
        let store = settings.store.clone();
        let mut setup = Setup::new(settings).await?;
        let server = setup.start().await?;
        // Only a dashboard misses it.
        let _ = store.note_start(setup.source());
        let relay = Relay::new(server.enforcer.clone(), setup.pin(&server)?, setup.policy.withholds_injection);
        Ok(Self { setup, server, relay, needs_restart: false })
    }

    async fn serve(&mut self, lines: &mut mpsc::Receiver<Vec<u8>>) -> anyhow::Result<End> {
        loop {
            let Started { connection, running, .. } = &mut self.server;
            let exited = async { Some(running.as_ref()?.sandbox.exited().await) };
            tokio::select! {
                line = connection.incoming.recv() => match line {
                    Some(line) => self.relay.server_sent(&line),
                    None => return Ok(End::ByServer),
                },
                line = lines.recv() => match line {
                    Some(line) => {
                        self.follow_policy().await?;
                        self.relay.client_sent(line);
                    }
                    None => break,
                },
                Some(_) = exited => return Ok(End::ByServer),
            }
            if self.flush().is_err() {
                return Ok(End::ByClient);
            }
        }
        self.relay_until(Instant::now() + LAST_REPLIES, Relay::is_idle).await;
        Ok(End::ByClient)
    }

    /// Passes the server's lines on until they end, the time is up, or `is_done`.
    async fn relay_until(&mut self, deadline: Instant, is_done: fn(&Relay) -> bool) {
        while !is_done(&self.relay)
            && let Ok(Some(line)) = timeout_at(deadline, self.server.connection.incoming.recv()).await
        {
            self.relay.server_sent(&line);
            if self.flush().is_err() || Instant::now() > deadline {
                return;
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.relay.to_server.drain(..).for_each(|line| self.server.connection.send(line));
        let mut stdout = io::stdout().lock();
        self.relay.to_client.drain(..).try_for_each(|line| stdout.write_all(&line))?;
        stdout.flush()
    }

    async fn follow_policy(&mut self) -> anyhow::Result<()> {
        match self.setup.reload(&self.server.enforcer) {
            Ok(needs_restart) => self.needs_restart |= needs_restart,
            Err(error) => drop(writeln!(io::stderr(), "mcp-behave guard keeps the policy that it has: {error:#}")),
        }
        self.relay.withholds_injection = self.setup.policy.withholds_injection;
        if !self.needs_restart || !self.relay.is_idle() {
            return Ok(());
        }
        self.needs_restart = false;
        self.shut_down().await;
        self.server = self.setup.start().await?;
        for (at, line) in self.relay.restart(self.server.enforcer.clone()).into_iter().enumerate() {
            let is_a_handshake = at == 0 && memchr::memmem::find(&line, b"\"initialize\"").is_some();
            self.server.connection.send(line);
            // The client has had its own reply, so the relay drops this one.
            if is_a_handshake
                && let Some(line) = timeout(RESTART_TIMEOUT, self.server.connection.incoming.recv()).await?
            {
                self.relay.server_sent(&line);
            }
        }
        Ok(())
    }

    /// Ends the server as a client should: closes its input, then sends SIGTERM, then kills it.
    async fn shut_down(&mut self) -> Option<Exit> {
        self.server.connection.outgoing = None;
        self.relay_until(Instant::now() + EXIT_GRACE, |_| false).await;
        let sandbox = &mut self.server.running.as_mut()?.sandbox;
        let exit = timeout(EXIT_GRACE / 5, sandbox.exited()).await.ok();
        if exit.is_none() {
            sandbox.terminate().await;
            let _ = timeout(EXIT_GRACE, sandbox.exited()).await;
        }
        sandbox.stop().await;
        exit
    }
}
