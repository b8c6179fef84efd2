//! Loads the probes, tells them which processes to follow, and reads their records. Dropping it unloads them.

use std::os::unix::fs::MetadataExt;

use anyhow::Context;
use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::RawTracePoint;
use rustix::thread::CapabilitySet;
use rustix::time::{ClockId, clock_gettime};

use super::calls;
use super::record::{FileId, Record};
use crate::model::event::Micros;

const TRACEPOINTS: [&str; 5] =
    ["sched_process_exit", "sched_process_fork", "sched_process_exec", "sys_enter", "sys_exit"];
/// Where `pt_regs` has a call's six arguments, then its number.
#[cfg(target_arch = "x86_64")]
const REGISTERS: [u64; 7] = [112, 104, 96, 56, 72, 64, 120];
#[cfg(not(target_arch = "x86_64"))]
const REGISTERS: [u64; 7] = [272, 8, 16, 24, 32, 40, 280];

#[derive(Debug, thiserror::Error)]
pub enum EbpfError {
    #[error("eBPF needs root, and this process lacks {0}\nhelp: run it with `sudo`")]
    Rights(String),
    #[error(
        "the eBPF probes cannot be loaded: {0}\nhelp: they need Linux 5.8 with /sys/kernel/btf/vmlinux, and root \
         outside any user namespace"
    )]
    Load(String),
}

pub struct Probes {
    _programs: aya::Ebpf,
    ring: RingBuf<MapData>,
    processes: HashMap<MapData, u32, u32>,
    /// `struct tree` of `record.h`.
    trees: HashMap<MapData, u32, [u64; 5]>,
    last_tree: u32,
}

fn nanoseconds(clock: ClockId) -> u64 {
    std::time::Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_nanos() as u64
}

pub fn file_id(file: &std::fs::Metadata) -> FileId {
    [u64::from(rustix::fs::major(file.dev()) << 20 | rustix::fs::minor(file.dev())), file.ino()]
}

impl Probes {
    /// `reads_data` is for processes that are already running: their stdio is read, and `/proc` is asked about them.
    pub fn load(reads_data: bool) -> Result<Self, EbpfError> {
        let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let implied =
            if held.contains(CapabilitySet::SYS_ADMIN) { CapabilitySet::BPF | CapabilitySet::PERFMON } else { held };
        let of_others = if reads_data { CapabilitySet::SYS_PTRACE } else { CapabilitySet::empty() };
        let missing = (CapabilitySet::BPF | CapabilitySet::PERFMON | of_others) - held - implied;
        if !missing.is_empty() {
            return Err(EbpfError::Rights(crate::text::listed(
                missing.iter_names().map(|(name, _)| format!("CAP_{name}")),
                3,
            )));
        }
        Self::attach(reads_data).map_err(|error| EbpfError::Load(format!("{error:#}")))
    }

    fn attach(reads_data: bool) -> anyhow::Result<Self> {
        let namespace = file_id(&std::fs::metadata("/proc/self/ns/pid")?);
        let mut programs = aya::EbpfLoader::new()
            .override_global("namespace_file", &namespace, true)
            .override_global("registers", &REGISTERS, true)
            .load(aya::include_bytes_aligned!("probes.o"))?;
        for name in TRACEPOINTS {
            let program: &mut RawTracePoint = programs.program_mut(name).context("a program is missing")?.try_into()?;
            program.load()?;
            program.attach(name)?;
        }
        let mut map = |name| programs.take_map(name).context("a map is missing");
        let (mut table, ring): (Array<MapData, [u8; 8]>, _) = (map("calls")?.try_into()?, map("ring")?.try_into()?);
        let (processes, trees) = (map("processes")?.try_into()?, map("trees")?.try_into()?);
        calls::table(reads_data).try_for_each(|(number, call)| table.set(number, call, 0))?;
        Ok(Self { _programs: programs, ring, processes, trees, last_tree: 0 })
    }

    /// A number for one server's records. `stdio` are the files whose data they then have too.
    pub fn new_tree(&mut self, [input, output]: [FileId; 2]) -> std::io::Result<u32> {
        self.last_tree += 1;
        let tree = [0, input[0], input[1], output[0], output[1]];
        self.trees.insert(self.last_tree, tree, 0).map(|()| self.last_tree).map_err(std::io::Error::other)
    }

    /// Its later offspring join the tree by themselves.
    pub fn follow(&mut self, process: u32, tree: u32) -> std::io::Result<()> {
        self.processes.insert(process, tree, 0).map_err(std::io::Error::other)
    }

    pub fn is_following(&self, process: u32) -> bool {
        self.processes.get(&process, 0).is_ok()
    }

    /// Returns how many of its records the ring buffer had no room for.
    pub fn end_tree(&mut self, tree: u32) -> u64 {
        let lost = self.trees.get(&tree, 0).map_or(0, |tree| tree[0]);
        let _ = self.trees.remove(&tree);
        lost
    }

    /// Hands out each record that was made before now, with its time.
    pub fn drain(&mut self, mut take: impl FnMut(&Record<'_>, Micros)) {
        let began = nanoseconds(ClockId::Monotonic);
        let since_epoch = nanoseconds(ClockId::Realtime).saturating_sub(nanoseconds(ClockId::Monotonic));
        while let Some(bytes) = self.ring.next() {
            let Some(record) = Record::parse(&bytes) else { continue };
            take(&record, (record.time + since_epoch) / 1_000);
            if record.time > began {
                return;
            }
        }
    }
}
