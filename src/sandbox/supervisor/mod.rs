//! Answers the system calls that a seccomp listener hands to the auditor.
//!
//! Little here confines the server: a call that is let through meets Landlock and the filter, whatever its arguments
//! have become. The calls that those could not stop (`socket`, `connect` and `chmod`) are never let through.

mod addresses;
mod broker;
mod call;
mod clock;
mod file_calls;
mod overlay;
mod overlay_calls;
mod sockets;
mod vdso;
mod view;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::{CapabilitySet, CapabilitySets};
use tokio::sync::mpsc;

use self::broker::Broker;
use self::call::{Answer, Call};
pub use self::clock::Clock;
use self::overlay::Overlay;
use self::sockets::Sockets;
pub use self::view::View;
use super::monitor::Monitor;
use super::plan::stage_config::{FileSystem, StageConfig};
use super::sys;
use crate::network::Relayed;

pub struct Supervisor {
    sockets: Option<Mutex<Sockets>>,
    overlay: Option<Overlay>,
    broker: Option<Broker>,
    pub clock: Option<Clock>,
    listeners: Mutex<Vec<Weak<OwnedFd>>>,
    calls_in_hand: AtomicUsize,
    /// What the server needed and could not be given.
    shortfall: Mutex<Option<&'static str>>,
}

fn wait_for_call(listener: &OwnedFd, timeout: Option<&Timespec>) -> PollFlags {
    let mut watched = [PollFd::new(listener, PollFlags::IN)];
    let _ = poll(&mut watched, timeout);
    watched[0].revents()
}

/// For this thread alone. Some systems ask for the one that stays before they show a process's memory.
fn drop_capabilities() -> io::Result<()> {
    let all = rustix::thread::capabilities(None)?;
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: all.effective & CapabilitySet::SYS_PTRACE, ..all },
    )?)
}

impl Supervisor {
    /// `network` gets the far end of each socket that leads out.
    pub fn new(
        config: &StageConfig,
        network: mpsc::Sender<Relayed>,
        guard: Option<(Arc<dyn Monitor>, View)>,
    ) -> io::Result<Arc<Self>> {
        let overlay = match &config.files {
            FileSystem::Shared { scratch, grants, .. } if config.has_overlay() => Some(Overlay::new(scratch, grants)?),
            _ => None,
        };
        let monitor = guard.as_ref().map(|(monitor, _)| monitor.clone());
        let sockets = config.has_relayed_sockets().then(|| Sockets::new(network, monitor).into());
        let broker = guard.map(|(monitor, view)| Broker::new(monitor, view, config.image.is_some()));
        let (listeners, calls_in_hand, shortfall) = Default::default();
        Ok(Arc::new(Self {
            sockets,
            overlay,
            broker,
            clock: config.clock.map(Clock::new),
            listeners,
            calls_in_hand,
            shortfall,
        }))
    }

    /// Answers one program and its offspring, until the last of them has ended.
    pub fn serve(self: &Arc<Self>, listener: Option<OwnedFd>) -> io::Result<()> {
        let Some(listener) = listener.map(Arc::new) else {
            if self.sockets.is_some() || self.overlay.is_some() {
                self.fall_short(
                    "what it would send or write: this system allows no seccomp listener, so both were refused",
                );
            }
            return Ok(());
        };
        sys::wake_on_same_core(&listener);
        self.listeners.lock().push(Arc::downgrade(&listener));
        let supervisor = self.clone();
        let serve = move || {
            // It opens files for the server, so it must not have root's rights to them.
            if drop_capabilities().is_err() {
                return;
            }
            while !wait_for_call(&listener, None).intersects(PollFlags::HUP | PollFlags::NVAL) {
                supervisor.calls_in_hand.fetch_add(1, Ordering::SeqCst);
                if wait_for_call(&listener, Some(&Timespec::default())).contains(PollFlags::IN)
                    && let Ok(call) = Call::receive(&listener)
                {
                    call.answer(supervisor.answer(&call));
                }
                supervisor.calls_in_hand.fetch_sub(1, Ordering::SeqCst);
            }
        };
        std::thread::Builder::new().spawn(serve).map(drop)
    }

    fn answer(&self, call: &Call) -> call::Result {
        let by_clock = || self.clock.as_ref()?.answer(call, self);
        let by_sockets = || self.sockets.as_ref()?.lock().answer(call);
        let by_overlay = || overlay_calls::answer(self.overlay.as_ref()?, call, self);
        let by_broker = || self.broker.as_ref()?.answer(call);
        by_clock().or_else(by_sockets).or_else(by_overlay).or_else(by_broker).unwrap_or(Err(rustix::io::Errno::NOSYS))
    }

    /// Whether a thread that seems to sleep is only waiting for an answer.
    pub fn is_answering(&self) -> bool {
        let has_call =
            |listener: Arc<OwnedFd>| wait_for_call(&listener, Some(&Timespec::default())).contains(PollFlags::IN);
        self.listeners.lock().iter().filter_map(Weak::upgrade).any(has_call)
            || self.calls_in_hand.load(Ordering::SeqCst) > 0
    }

    /// A connection to a port that the server listens on. `None` where its sockets are the kernel's.
    pub fn dial(&self, port: u16) -> Option<io::Result<OwnedFd>> {
        Some(self.sockets.as_ref()?.lock().dial(port).map_err(Into::into))
    }

    /// Those that the server listens on, where its sockets are not the kernel's.
    pub fn ports(&self) -> Vec<u16> {
        self.sockets.iter().flat_map(|sockets| sockets.lock().ports()).collect()
    }

    fn fall_short(&self, unseen: &'static str) -> Answer {
        self.shortfall.lock().get_or_insert(unseen);
        Answer::Continue
    }

    pub fn shortfall(&self) -> Option<&'static str> {
        *self.shortfall.lock()
    }
}
