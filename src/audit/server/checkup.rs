//! Tries the real sandbox and tracer on a program that does nothing.

use crate::model::observation::Isolation;
use crate::sandbox::{Blueprint, Host, Request, SandboxError};
use crate::trace::Strace;

/// Returns whether the sandbox's own network, if it has one, answers on every port.
pub async fn try_sandbox(host: &Host, strace: &Strace, isolation: Isolation) -> Result<bool, SandboxError> {
    let request = Request { command: ["/bin/sh", "-c", ":"].map(String::from).into(), isolation, ..Request::default() };
    let discard = |mut pipe| drop(std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink())));
    let tracer = strace.command(isolation != Isolation::Full);
    let blueprint = Blueprint::new(host, &request)?;
    let (mut sandbox, pipes) = blueprint.launch(blueprint.stages(&tracer)?, discard).await?;
    let ran = sandbox.run_next().await;
    sandbox.stop().await;
    ran.map(|()| pipes.tcp.iter().all(|listener| listener.local_addr().is_ok_and(|address| address.ip().is_loopback())))
}
