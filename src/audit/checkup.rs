//! Tries the real sandbox and tracer on a program that does nothing.

use crate::sandbox::{Blueprint, Host, Request, SandboxError};
use crate::trace::Strace;

/// Returns whether the sealed network answers on every port.
pub async fn try_sandbox(host: &Host, strace: &Strace) -> Result<bool, SandboxError> {
    let request = Request { command: ["/bin/sh", "-c", ":"].map(String::from).into(), ..Request::default() };
    let discard = |mut pipe| drop(std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink())));
    let (mut sandbox, pipes) = Blueprint::new(host, &request, &[])?.launch(&strace.command(), discard).await?;
    sandbox.exited().await;
    sandbox.stop().await;
    Ok(pipes.tcp.iter().all(|listener| listener.local_addr().is_ok_and(|address| address.ip().is_loopback())))
}
