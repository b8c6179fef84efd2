//! Makes the sealed network, hands its listeners to the auditor, and starts the tracer.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use anyhow::Context;
use rustix::mount::{MountFlags, mount};
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::{Refused, netlink};
use crate::network::{CATCH_ALL_PORT, DATABASE_PORTS};
use crate::sandbox::channel::{self, Message};
use crate::sandbox::sys;

const DNS_PORT: u16 = 53;
const COMMON_PORTS: &[u16] = &[21, 22, 25, 80, 443, 465, 587, 3306, 4444, 5432, 6379, 6443, 8443, 9200, 27017];
const LAST_PID: &str = "/proc/sys/kernel/ns_last_pid";

pub fn seal_network() -> anyhow::Result<()> {
    super::enter_namespaces(UnshareFlags::NEWNET, None)?;
    netlink::make_every_address_local().context(Refused("configuring the network"))?;
    // The server has no capabilities, and should still be seen trying a low port.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");

    let loopbacks = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
    let tcp: Vec<TcpListener> = if netlink::redirect_everything(CATCH_ALL_PORT, DNS_PORT).is_ok() {
        let ports = DATABASE_PORTS.into_iter().chain([CATCH_ALL_PORT]);
        ports.flat_map(|port| loopbacks.map(|address| (address, port))).flat_map(TcpListener::bind).collect()
    } else {
        let anywhere = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
        COMMON_PORTS.iter().flat_map(|port| TcpListener::bind(&anywhere.map(|ip| (ip, *port).into())[..])).collect()
    };
    let udp: Vec<UdpSocket> = loopbacks.iter().flat_map(|address| UdpSocket::bind((*address, DNS_PORT))).collect();
    anyhow::ensure!(!tcp.is_empty() && !udp.is_empty(), "nothing can listen in the sealed network");
    let sockets: Vec<_> = tcp.iter().map(AsFd::as_fd).chain(udp.iter().map(AsFd::as_fd)).collect();
    Ok(channel::send(io::stdin(), &Message::Network { tcp_listeners: tcp.len() }, &sockets)?)
}

/// For each new thread's id, strace searches all of `/proc`. So it gets a `/proc` that has only the sandbox in it.
pub fn trace_in_pid_namespace(tracer: &[OsString]) -> anyhow::Result<()> {
    if !Path::new(LAST_PID).exists() {
        return become_tracer(tracer);
    }
    // The tracer's ids must not be mistaken for the server's own, nor in the saved trace for another sandbox's.
    let first_id = 10_000 + std::process::id() % 19 * 1_000;
    sys::enter_new_namespaces(UnshareFlags::NEWPID | UnshareFlags::NEWNS).context(Refused("unshare"))?;
    if let Some(tracer) = sys::fork()? {
        let status = waitpid(Some(tracer), WaitOptions::empty())?.and_then(|(_, status)| status.exit_status());
        std::process::exit(status.unwrap_or(1));
    }
    super::die_with_parent()?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount("proc", "/proc", "proc", flags, None).context(Refused("mounting /proc"))?;
    let _ = fs::write(LAST_PID, first_id.to_string());
    become_tracer(tracer)
}

/// It is not killed with the auditor, since strace leaves stopped children behind if it is killed as it starts. The
/// closed control socket ends the inner stage, and then the tracer has nothing left to trace.
pub fn become_tracer(tracer: &[OsString]) -> anyhow::Result<()> {
    let (program, arguments) = tracer.split_first().context("no tracer was named")?;
    Err(Command::new(program).args(arguments).exec()).context("starting the tracer")
}
