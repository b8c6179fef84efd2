//! The system calls that the probes report, and what each argument is.

use std::sync::LazyLock;

use Argument::*;
use libc::*;

#[derive(Clone, Copy)]
pub enum Argument {
    Text,
    Descriptor,
    Number,
    Mode,
    Signal,
    Flags(&'static [(&'static str, c_int)]),
    /// The first word of a struct.
    FlagsInMemory(&'static [(&'static str, c_int)]),
    SocketType,
    Protocol,
    /// Its length follows.
    Address,
    /// One that the kernel has written.
    OwnAddress,
    Payload,
    Message,
    Messages,
    Words,
}

macro_rules! named {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}
pub(super) use named;

macro_rules! calls {
    ($($($number:ident)* => $arguments:expr;)*) => { [$($(($number, stringify!($number), &$arguments as &[Argument])),*),*] };
}

const OPEN: &[(&str, c_int)] = named!(O_WRONLY O_RDWR O_CREAT O_EXCL O_TRUNC O_DIRECTORY O_PATH O_TMPFILE);
const AT: &[(&str, c_int)] = named!(AT_SYMLINK_NOFOLLOW);
const RENAME: &[(&str, c_int)] = &[("RENAME_EXCHANGE", RENAME_EXCHANGE as c_int)];
const SECCOMP: &[(&str, c_int)] = &[("SECCOMP_FILTER_FLAG_NEW_LISTENER", SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)];
const CLONE: &[(&str, c_int)] = named!(CLONE_UNTRACED CLONE_NEWUSER CLONE_NEWNS);

pub struct Call {
    pub name: &'static str,
    pub arguments: &'static [Argument],
}

/// By number.
static CALLS: LazyLock<foldhash::HashMap<i64, Call>> = LazyLock::new(|| {
    let everywhere = calls! {
        SYS_openat => [Descriptor, Text, Flags(OPEN)];
        SYS_openat2 => [Descriptor, Text, FlagsInMemory(OPEN)];
        SYS_truncate SYS_chdir SYS_chroot => [Text];
        SYS_mknodat SYS_mkdirat SYS_unlinkat => [Descriptor, Text];
        SYS_linkat => [Descriptor, Text, Descriptor, Text];
        SYS_renameat2 => [Descriptor, Text, Descriptor, Text, Flags(RENAME)];
        SYS_symlinkat => [Text, Descriptor, Text];
        SYS_fchmod => [Descriptor, Mode];
        SYS_fchmodat => [Descriptor, Text, Mode];
        SYS_fchown => [Descriptor, Number];
        SYS_fchownat => [Descriptor, Text, Number, Number, Flags(AT)];
        SYS_fchdir SYS_listen SYS_dup SYS_dup3 => [Descriptor];
        SYS_execve => [Text, Words];
        SYS_execveat => [Descriptor, Text, Words];
        SYS_clone SYS_unshare => [Flags(CLONE)];
        SYS_clone3 => [FlagsInMemory(CLONE)];
        SYS_socket => [Number, SocketType, Protocol];
        SYS_connect SYS_bind => [Descriptor, Address];
        SYS_getsockname => [Descriptor, OwnAddress];
        SYS_sendto => [Descriptor, Payload, Number, Number, Address];
        SYS_sendmsg => [Descriptor, Message];
        SYS_sendmmsg => [Descriptor, Messages];
        SYS_kill SYS_tkill SYS_rt_sigqueueinfo => [Number, Signal];
        SYS_tgkill SYS_rt_tgsigqueueinfo => [Number, Number, Signal];
        SYS_seccomp => [Number, Flags(SECCOMP)];
        SYS_ptrace SYS_process_vm_writev SYS_setns SYS_mount SYS_io_uring_setup SYS_io_uring_enter => [];
    };
    #[cfg(not(target_arch = "x86_64"))]
    let older = [(38, "SYS_renameat", &[Descriptor, Text, Descriptor, Text] as &[Argument])];
    #[cfg(target_arch = "x86_64")]
    let older = calls! {
        SYS_open => [Text, Flags(OPEN)];
        SYS_creat SYS_chmod => [Text, Mode];
        SYS_mknod SYS_mkdir SYS_unlink SYS_rmdir => [Text];
        SYS_rename SYS_link SYS_symlink => [Text, Text];
        SYS_renameat => [Descriptor, Text, Descriptor, Text];
        SYS_chown SYS_lchown => [Text, Number];
        SYS_dup2 => [Descriptor];
    };
    let call =
        |(number, name, arguments): (i64, &'static str, _)| (number, Call { name: &name["SYS_".len()..], arguments });
    everywhere.into_iter().chain(older).map(call).collect()
});

impl Call {
    pub fn of(number: i64) -> Option<&'static Self> {
        CALLS.get(&number)
    }

    pub fn opens(&self) -> bool {
        self.name.starts_with("open") || self.name == "creat"
    }
}

/// `struct call` of `probes.c` for each number, with the values of its `Shape` and `Flag`.
pub fn table(reads_data: bool) -> impl Iterator<Item = (u32, [u8; 8])> {
    const BUFFER: u8 = 5;
    const MESSAGE: u8 = 6;
    const VECTORS: u8 = 9;
    const READS: u8 = 16;
    const WRITES: u8 = 32;
    let shape = |argument: &Argument| match argument {
        Text => 1,
        Descriptor => 2,
        Address => 3,
        FlagsInMemory(_) | OwnAddress => 4,
        Payload => BUFFER,
        Message => MESSAGE,
        Messages => 7,
        Words => 8,
        Number | Mode | Signal | Flags(_) | SocketType | Protocol => 0,
    };
    let mut table = std::collections::BTreeMap::<i64, [u8; 8]>::new();
    for (number, call) in &*CALLS {
        let entry = table.entry(*number).or_default();
        entry.iter_mut().zip(call.arguments).for_each(|(byte, argument)| *byte = shape(argument));
        let is_timed = call.name == "connect" || call.name.starts_with("send");
        let gives_descriptor = call.opens() || call.name == "socket" || call.name.starts_with("dup");
        entry[6] = 1 | u8::from(is_timed) << 1 | u8::from(gives_descriptor) << 2 | u8::from(call.opens()) << 3;
    }
    let shapes = [BUFFER, BUFFER, VECTORS, MESSAGE];
    let reads = [SYS_read, SYS_recvfrom, SYS_readv, SYS_recvmsg].into_iter().zip(shapes).map(|call| (call, READS));
    let writes = [SYS_write, SYS_sendto, SYS_writev, SYS_sendmsg].into_iter().zip(shapes).map(|call| (call, WRITES));
    for ((number, shape), direction) in reads.chain(writes).filter(|_| reads_data) {
        let entry = table.entry(number).or_default();
        (entry[6], entry[7]) = (entry[6] | direction, shape);
    }
    table.into_iter().map(|(number, entry)| (number as u32, entry))
}
