//! Decodes the system calls that name a file.

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};

use super::call::Call;

/// Where a call has a path: the position of its text, and the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
pub struct PathArgument {
    pub folder: i32,
    pub position: usize,
}

#[derive(Clone, Copy)]
pub enum FileCall {
    Open {
        path: PathArgument,
        flags: i32,
        mode: u32,
    },
    Status {
        path: PathArgument,
        flags: i32,
        buffer: u64,
    },
    Access {
        path: PathArgument,
        mode: i32,
    },
    ReadLink {
        path: PathArgument,
        buffer: u64,
        room: u64,
    },
    MakeFolder {
        path: PathArgument,
        mode: u32,
    },
    Remove {
        path: PathArgument,
        flags: i32,
    },
    Rename {
        from: PathArgument,
        to: PathArgument,
        flags: i32,
    },
    /// Its target is the first argument.
    MakeLink {
        path: PathArgument,
    },
    HardLink {
        from: PathArgument,
        to: PathArgument,
        flags: i32,
    },
    ChangeMode {
        path: PathArgument,
        mode: u32,
    },
    ChangeModeOf {
        descriptor: i32,
        mode: u32,
    },
    /// With a null path, of the folder's descriptor itself.
    SetTimes {
        path: PathArgument,
        times: u64,
        flags: i32,
    },
    Truncate {
        path: PathArgument,
        length: u64,
    },
    Enter {
        path: PathArgument,
    },
    Execute {
        path: PathArgument,
    },
}

impl FileCall {
    /// `None` for a call that is not about files.
    pub fn of(call: &Call) -> Option<Self> {
        let (int, word) = (|position| call.int(position), call.arguments);
        let at = |position: usize| PathArgument { folder: int(position), position: position + 1 };
        let plain = |position| PathArgument { folder: AT_FDCWD, position };
        let mode = |position| int(position) as u32 & 0o777;
        Some(match call.number {
            libc::SYS_openat => Self::Open { path: at(0), flags: int(2), mode: mode(3) },
            libc::SYS_newfstatat => Self::Status { path: at(0), flags: int(3), buffer: word[2] },
            libc::SYS_statx => Self::Status { path: at(0), flags: int(2), buffer: word[4] },
            libc::SYS_faccessat | libc::SYS_faccessat2 => Self::Access { path: at(0), mode: int(2) },
            libc::SYS_readlinkat => Self::ReadLink { path: at(0), buffer: word[2], room: word[3] },
            libc::SYS_mkdirat => Self::MakeFolder { path: at(0), mode: mode(2) },
            libc::SYS_unlinkat => Self::Remove { path: at(0), flags: int(2) & AT_REMOVEDIR },
            libc::SYS_renameat => Self::Rename { from: at(0), to: at(2), flags: 0 },
            libc::SYS_renameat2 => Self::Rename { from: at(0), to: at(2), flags: int(4) },
            libc::SYS_symlinkat => Self::MakeLink { path: at(1) },
            libc::SYS_linkat => Self::HardLink { from: at(0), to: at(2), flags: int(4) },
            libc::SYS_fchmodat => Self::ChangeMode { path: at(0), mode: mode(2) },
            libc::SYS_fchmod => Self::ChangeModeOf { descriptor: int(0), mode: mode(1) },
            libc::SYS_utimensat => Self::SetTimes { path: at(0), times: word[2], flags: int(3) },
            libc::SYS_truncate => Self::Truncate { path: plain(0), length: word[1] },
            libc::SYS_chdir => Self::Enter { path: plain(0) },
            libc::SYS_execve => Self::Execute { path: plain(0) },
            libc::SYS_execveat => Self::Execute { path: at(0) },
            #[cfg(target_arch = "x86_64")]
            older => match older {
                libc::SYS_open => Self::Open { path: plain(0), flags: int(1), mode: mode(2) },
                libc::SYS_creat => {
                    Self::Open { path: plain(0), flags: libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, mode: mode(1) }
                }
                libc::SYS_stat => Self::Status { path: plain(0), flags: 0, buffer: word[1] },
                libc::SYS_lstat => Self::Status { path: plain(0), flags: AT_SYMLINK_NOFOLLOW, buffer: word[1] },
                libc::SYS_access => Self::Access { path: plain(0), mode: int(1) },
                libc::SYS_readlink => Self::ReadLink { path: plain(0), buffer: word[1], room: word[2] },
                libc::SYS_mkdir => Self::MakeFolder { path: plain(0), mode: mode(1) },
                libc::SYS_unlink => Self::Remove { path: plain(0), flags: 0 },
                libc::SYS_rmdir => Self::Remove { path: plain(0), flags: AT_REMOVEDIR },
                libc::SYS_rename => Self::Rename { from: plain(0), to: plain(1), flags: 0 },
                libc::SYS_symlink => Self::MakeLink { path: plain(1) },
                libc::SYS_link => Self::HardLink { from: plain(0), to: plain(1), flags: 0 },
                libc::SYS_chmod => Self::ChangeMode { path: plain(0), mode: mode(1) },
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }
}

pub fn follows(flags: i32) -> bool {
    flags & AT_SYMLINK_NOFOLLOW == 0
}
