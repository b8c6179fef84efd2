//! Tries the real sandbox and tracer on a program that does nothing.

use crate::model::observation::Isolation;
use crate::sandbox::{Host, Request, SandboxError, SandboxPlan};
use crate::trace::Tracer;

/// Returns whether the sandbox's own network, if it has one, answers on every port.
pub async fn try_sandbox(host: &Host, tracer: &dyn Tracer, isolation: Isolation) -> Result<bool, SandboxError> {
    let request = Request { command: ["/bin/sh", "-c", ":"].map(String::from).into(), isolation, ..Request::default() };
    let discard = |mut pipe| drop(std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink())));
    let command = tracer.command(isolation);
    let sandbox_plan = SandboxPlan::new(host, &request)?;
    let (mut sandbox, pipes) = sandbox_plan.launch(sandbox_plan.stages(&command)?, discard).await?;
    let ran = sandbox.run_next().await;
    sandbox.stop().await;
    ran.map(|()| {
        pipes.sockets.tcp.iter().all(|listener| listener.local_addr().is_ok_and(|address| address.ip().is_loopback()))
    })
}
