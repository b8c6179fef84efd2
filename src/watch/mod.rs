//! Observes servers that are already running, and changes nothing. Each gives an Observation, as an audit does.
//!
//! `process` describes a server. Its `recording` takes the `messages` on its stdio, gives each event to the call in
//! hand, keeps of the `arguments` only what explains one, and learns the `names` of its peers.

mod arguments;
mod messages;
mod names;
mod process;
mod recording;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use self::messages::listings_mut;
pub use self::process::own_ancestors;
use self::recording::Recording;
use crate::configs::Entry;
use crate::model::behavior::Behavior;
use crate::model::gap::{Gap, GapKind};
use crate::model::manifest::Section;
use crate::model::observation::{Observation, PinCheck};
use crate::pins::{Candidate, PinFolder, Record};
use crate::text::counted;
use crate::trace::{EbpfError, Probes, Running};

pub struct Watch {
    probes: Probes,
    /// By tree, and so in the order in which they were found.
    servers: BTreeMap<u32, Server>,
    /// Picks the behaviour that a pin is compared on. That is a judgement, so the caller supplies it.
    behavior_of: fn(&Observation) -> Option<Behavior>,
}

struct Server {
    process: procfs::process::Process,
    running: Running,
    recording: Recording,
    pin: Option<Record>,
}

impl Watch {
    pub fn new(behavior_of: fn(&Observation) -> Option<Behavior>) -> Result<Self, EbpfError> {
        Ok(Self { probes: Probes::load(true)?, servers: BTreeMap::new(), behavior_of })
    }

    /// Returns its name, or `None` if it is watched already, as itself or as another's child.
    pub fn attach(&mut self, pid: u32, found: Option<Entry>) -> anyhow::Result<Option<String>> {
        if self.probes.is_following(pid) {
            return Ok(None);
        }
        let process = procfs::process::Process::new(pid.try_into()?)
            .ok()
            .with_context(|| format!("no process has the id {pid}"))?;
        ensure!(process.status()?.tgid == process.pid, "{pid} is a thread, and not a process");
        ensure!(!own_ancestors().contains(&process.pid), "process {pid} is this one, or started it");
        let (observation, secrets) =
            process::describe(&process, found).with_context(|| format!("cannot inspect process {pid}"))?;
        let running = Running::follow(&mut self.probes, pid)?;
        let (name, pin) = (observation.target.name.clone(), PinFolder::from_environment().of_running(&observation));
        let recording = Recording::new(observation, secrets, running.writes_own_input);
        self.servers.insert(running.tree, Server { process, running, recording, pin });
        Ok(Some(name))
    }

    /// Takes in all that has happened. `show` gets a line for each new event that is not routine.
    pub fn catch_up(&mut self, show: &mut dyn FnMut(&str)) {
        self.probes.drain(|record, at| {
            if let Some(Server { running, recording, .. }) = self.servers.get_mut(&record.tree) {
                running.decode(record, at, |seen| recording.take(seen, show));
            }
        });
    }

    pub fn has_a_live_server(&self) -> bool {
        self.servers.values().any(|server| server.process.is_alive())
    }

    /// Each server that has done something since this was last asked, with its pid.
    pub fn changed(&mut self) -> Vec<(u32, Observation)> {
        let changed = self.servers.values_mut().filter_map(|server| server.recording.take_change().then_some(server));
        changed.map(|server| (server.pid(), server.observation(self.behavior_of))).collect()
    }

    pub fn finish(mut self) -> Vec<(u32, Observation)> {
        let finish = |(tree, server): (u32, Server)| {
            let mut observation = server.observation(self.behavior_of);
            let counts = [
                (GapKind::TraceLost, self.probes.end_tree(tree), "that the ring buffer lost"),
                (GapKind::UnreadableTrace, server.running.unreadable(), "that could not be read"),
            ];
            for (kind, count, what) in counts.into_iter().filter(|(_, count, _)| *count > 0) {
                observation.gaps.push(Gap::new(kind, format!("{} {what}", counted(count as usize, "event"))));
            }
            (server.pid(), observation)
        };
        self.servers.into_iter().map(finish).collect()
    }
}

impl Server {
    fn pid(&self) -> u32 {
        self.process.pid.unsigned_abs()
    }

    /// What it was not seen to list comes from its pin, which is only read.
    fn observation(&self, behavior_of: fn(&Observation) -> Option<Behavior>) -> Observation {
        let mut observation = self.recording.observation();
        let has_seen_tools = !observation.partial_sections.contains(&Section::Tools);
        let Some((pin, pinned)) = self.pin.as_ref().and_then(|pin| Some((pin, pin.manifest.as_ref()?))) else {
            let unseen = "what it declares: no listing passed while it was watched, and it has no pin";
            observation.gaps.extend((!has_seen_tools).then(|| Gap::new(GapKind::Listing, unseen)));
            return observation;
        };
        let unseen = std::mem::take(&mut observation.partial_sections);
        for manifest in listings_mut(&mut observation.manifest, &mut observation.relistings) {
            for section in &unseen {
                *manifest.items_mut(*section) = pinned.items(*section).to_vec();
            }
            if manifest.server.is_null() {
                manifest.server = pinned.server.clone();
            }
        }
        let (behavior, as_typed) =
            (behavior_of(&observation), (&observation.target.command[..], &observation.manifest));
        let compared = Candidate { observation: &observation, behavior, as_typed, accept: false, name_in_lock: None }
            .compared_with(pin.clone());
        observation.pinned_behavior = compared.behavior;
        if has_seen_tools || compared.check != PinCheck::Unchanged {
            observation.pin = compared.check;
        } else {
            let unseen =
                "whether its tools are as pinned: no listing passed while it was watched, so the pin's were used";
            observation.gaps.push(Gap::new(GapKind::NotCompared, unseen));
        }
        observation
    }
}
