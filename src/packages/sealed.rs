//! Runs a package's own code before the audit, to get what it makes. It is confined as a server is, with decoys and
//! the imitation network. Nothing that it does is recorded here, so the audit must run it again.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::downloader::TIMEOUT;
use super::{Downloader, PackageError};
use crate::model::observation::NetworkMode;
use crate::model::traffic::Replies;
use crate::network::{Mocks, Network};
use crate::sandbox::{Exit, Limits, Request, Sandbox, SandboxPlan};
use crate::trace::{Strace, Tracer};

const MAX_OUTPUT_BYTES: u64 = 512 << 20;
const MAX_ERROR_BYTES: u64 = 1 << 20;
const CHECK_PERIOD: Duration = Duration::from_millis(200);

impl Downloader<'_> {
    /// Gives its stdout; or if it fails, its stderr and why it ended. It starts in `folder`.
    pub(super) async fn run_sealed(
        &self,
        command: Vec<String>,
        folder: &Path,
        code: Vec<PathBuf>,
    ) -> Result<Result<Vec<u8>, String>, PackageError> {
        let request = Request {
            command,
            code,
            isolation: self.isolation,
            network: NetworkMode::Sealed,
            limits: Limits { disk_mib: 8192, memory_mib: 8192, ..Limits::default() },
            ..Request::default()
        };
        let mut host = self.host.clone();
        host.working_folder = folder.to_owned();
        let network = Network::new(Mocks::default())?;
        network.set_replies(Replies::Scripts);
        let plan = SandboxPlan::with_authority(&host, &request, || network.certificate().to_owned())?;
        // With the audit's usual tracer, a package cannot tell this run from the audit.
        let strace = Strace::probe(host.find_program("strace", host.path()));
        let stages = plan.stages(&strace.map(|strace| strace.command(self.isolation)).unwrap_or_default())?;
        let discard = |mut trace| drop(std::thread::spawn(move || io::copy(&mut trace, &mut io::sink())));
        let (mut sandbox, pipes) = plan.launch(stages, discard).await?;
        let _serving = network.serve(pipes.sockets)?;
        sandbox.run_next().await?;
        drop(pipes.stdin);
        let ended = async {
            let failure = supervise(&sandbox).await;
            sandbox.stop().await;
            failure
        };
        let (failure, output, errors) =
            tokio::join!(ended, read_start(pipes.stdout, MAX_OUTPUT_BYTES), read_start(pipes.stderr, MAX_ERROR_BYTES));
        Ok(failure.map_or(Ok(output), |failure| Err(format!("{}\n{failure}", String::from_utf8_lossy(&errors)))))
    }
}

/// `None` if it ends well; else what to add to its output.
async fn supervise(sandbox: &Sandbox) -> Option<String> {
    let breach = async {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            if let Some((_, what)) = sandbox.breach() {
                break format!("(it {what})");
            }
        }
    };
    tokio::select! {
        exit = sandbox.exited() => (exit != Exit::Code(0)).then(String::new),
        what = breach => Some(what),
        () = tokio::time::sleep(TIMEOUT) => Some(format!("(it did not finish within {} s)", TIMEOUT.as_secs())),
    }
}

/// The rest is read too, so that the writer does not block.
async fn read_start(mut pipe: impl AsyncRead + Unpin, max_bytes: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = (&mut pipe).take(max_bytes).read_to_end(&mut bytes).await;
    let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    bytes
}
