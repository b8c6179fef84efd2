//! The control socket between the auditor and the stages. When the auditor's end closes, the sandbox ends.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};

use super::plan::stage_config::RawPath;
use super::{Exit, SandboxError};

const MAX_DESCRIPTORS: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// To the inner stage, with its config, the dialer's socket, and the server's stdin, stdout and stderr.
    Start,
    /// To the reaper: start the next program.
    RunNext,
    /// To the reaper: pass over the next program.
    SkipNext,
    /// To the reaper: send the server SIGTERM. It is sent back once that is done.
    Terminate,
    /// On the dialer's socket: a request for a TCP socket, and the reply that carries it.
    Socket {
        is_ipv6: bool,
    },
    /// With the TCP listeners, then the UDP sockets.
    Network {
        tcp_listeners: usize,
    },
    /// From the mounter: with its socket at first, and then on that socket when it has done what was asked.
    Mounter,
    /// To the mounter: show this folder of the host.
    Show(RawPath),
    /// With the sandbox's `/` and `/proc`.
    Ready {
        reaper: u32,
    },
    /// From a program that is about to start, with its seccomp listener if it got one.
    Listener,
    Started {
        pid: u32,
    },
    Exited(Exit),
    Failed(SandboxError),
}

impl Message {
    /// The error for a message that came in place of the expected one.
    pub fn into_error(self) -> SandboxError {
        match self {
            Self::Failed(error) => error,
            other => SandboxError::Setup(format!("unexpected message {other:?}")),
        }
    }
}

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub fn send(socket: impl AsFd, message: &Message, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&serde_json::to_vec(message)?)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// `None` once the other end has closed.
pub fn receive(socket: impl AsFd) -> io::Result<Option<(Message, Vec<OwnedFd>)>> {
    let mut bytes = [0; 16384];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let length = loop {
        match rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC) {
            Ok(received) => break received.bytes,
            // A peer that closes with a message unread causes one reset, ahead of what it had sent.
            Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
            Err(error) => return Err(error.into()),
        }
    };
    if length == 0 {
        return Ok(None);
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    Ok(Some((serde_json::from_slice(&bytes[..length])?, descriptors)))
}

/// The auditor's end. It is wrapped as a stream only to be woken by the runtime.
pub struct AsyncEnd(tokio::net::UnixStream);

impl AsyncEnd {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        tokio::net::UnixStream::from_std(socket.into()).map(Self)
    }

    pub fn send(&self, message: &Message) -> io::Result<()> {
        send(&self.0, message, &[])
    }

    pub async fn receive(&self) -> io::Result<Option<(Message, Vec<OwnedFd>)>> {
        self.0.async_io(tokio::io::Interest::READABLE, || receive(&self.0)).await
    }

    pub fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, rustix::net::Shutdown::Write);
    }
}
