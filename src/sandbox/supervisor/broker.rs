//! Makes a guarded server's calls on real files, as its monitor decides.
//!
//! The server itself can read only code, and write only its private folders: Landlock sees to that. So a call that is
//! let through may change its path, and gains nothing. A call that Landlock would not stop is never let through.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::{self, AtFlags, FileType, MemfdFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::call::{CONTINUE, Call, DONE, Result, errno};
use super::file_calls::{FileCall, PathArgument, follows};
use super::view::{View, open_real};
use crate::sandbox::monitor::{Access, Decision, Monitor};
use crate::text::paths::SHELLS;

pub struct Broker {
    monitor: Arc<dyn Monitor>,
    view: View,
    /// Whether all that the sandbox shows is an overlay that vanishes with it.
    is_throwaway: bool,
    first_process: OnceLock<u32>,
}

/// A path that a call names, and what the monitor made of it.
struct Target {
    named: PathBuf,
    decision: Decision,
}

impl Target {
    /// Whether the kernel finds the same file, and the sandbox allows what is asked.
    fn is_native(&self) -> bool {
        matches!(&self.decision, Decision::Own(path) if *path == self.named) || self.decision == Decision::Native
    }

    fn real(&self) -> Option<&Path> {
        if let Decision::Real(file) = &self.decision { Some(&file.path) } else { None }
    }
}

impl Broker {
    pub fn new(monitor: Arc<dyn Monitor>, view: View, is_throwaway: bool) -> Self {
        Self { monitor, view, is_throwaway, first_process: OnceLock::new() }
    }

    /// `None` for a call that is not about files.
    pub fn answer(&self, call: &Call) -> Option<Result> {
        Some(self.make(call, FileCall::of(call)?))
    }

    fn make(&self, call: &Call, file_call: FileCall) -> Result {
        let target = |path, access, follows| Ok::<_, Errno>(self.judge(path_of(call, path)?, access, follows));
        let look = |path, follows, answer: &dyn Fn(&OwnedFd) -> Result| match target(path, Access::Look, follows) {
            Ok(target) if !self.is_in_sight(&target) => answer(&self.open(&target, OFlags::PATH, 0)?),
            _ => CONTINUE,
        };
        let change = |path, access, make: &dyn Fn(&Target, OwnedFd, &OsStr) -> Result<()>| {
            let target = target(path, access, false)?;
            if target.is_native() {
                return CONTINUE;
            }
            let (folder, name) = self.parent(&target)?;
            make(&target, folder, name).and(DONE)
        };
        match file_call {
            FileCall::Open { path, flags, mode } => self.open_for(call, path_of(call, path)?, flags, mode),
            FileCall::Status { path, flags, buffer } => look(path, follows(flags), &|it| call.write_status(it, buffer)),
            FileCall::ReadLink { path, buffer, room } => look(path, false, &|it| call.write_link(it, buffer, room)),
            FileCall::Access { path, mode } => {
                look(path, true, &|it| fs::access(by_number(it), fs::Access::from_bits_truncate(mode as u32)).and(DONE))
            }
            FileCall::MakeFolder { path, mode } => change(path, Access::MakeFolder, &|_, folder, name| {
                fs::mkdirat(folder, name, Mode::from_raw_mode(mode))
            }),
            FileCall::Remove { path, flags } => change(path, Access::Write, &|_, folder, name| {
                fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))
            }),
            FileCall::MakeLink { path } => change(path, Access::Write, &|link, folder, name| {
                let to = call.path(0)?;
                allowed(link.real().is_none_or(|link| self.monitor.may_link(link, &to)))?;
                fs::symlinkat(to, folder, name)
            }),
            FileCall::Rename { from, to, flags } => {
                let flags =
                    RenameFlags::from_bits_retain(flags as u32) & (RenameFlags::NOREPLACE | RenameFlags::EXCHANGE);
                self.rename(&target(from, Access::Write, false)?, &target(to, Access::Write, false)?, flags)
            }
            FileCall::HardLink { from, to, flags } => {
                let from = target(from, Access::Write, flags & libc::AT_SYMLINK_FOLLOW != 0)?;
                self.hard_link(&from, &target(to, Access::Write, false)?)
            }
            FileCall::ChangeMode { path, mode } => self.change_mode(&target(path, Access::Write, true)?, mode, true),
            FileCall::ChangeModeOf { descriptor, mode } => {
                self.change_mode(&self.judge(call.name_of(descriptor)?, Access::Write, false), mode, false)
            }
            FileCall::SetTimes { path, times, flags } => self.set_times(call, path, times, flags),
            FileCall::Truncate { path, length } => match target(path, Access::Write, true)? {
                Target { decision: Decision::Native, .. } if self.is_throwaway => CONTINUE,
                target => fs::ftruncate(self.open(&target, OFlags::WRONLY | OFlags::NONBLOCK, 0)?, length).and(DONE),
            },
            FileCall::Enter { path } => self.enter(&target(path, Access::Look, true)?),
            FileCall::Execute { path } => self.execute(call, path),
        }
    }

    fn judge(&self, named: PathBuf, access: Access, follows: bool) -> Target {
        // A pipe or a socket has no path.
        let decision = if named.is_absolute() { self.monitor.file(&named, access, follows) } else { Decision::Native };
        Target { named, decision }
    }

    fn is_in_sight(&self, target: &Target) -> bool {
        let is_same = |file: &_| self.view.shows(file) && !self.is_throwaway;
        target.is_native()
            || matches!(&target.decision, Decision::Real(file) if is_same(file) && file.path == target.named)
    }

    fn open(&self, target: &Target, flags: OFlags, mode: u32) -> Result<OwnedFd> {
        let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { mode } else { 0 });
        let flags = flags | OFlags::NOFOLLOW;
        match &target.decision {
            Decision::Real(file) => open_real(&file.path, flags, mode),
            Decision::Own(path) => self.view.open(path, flags, mode),
            Decision::Decoy(text) => file_of(text).map_err(errno),
            Decision::Refused(error) => Err(*error),
            Decision::Native => Err(Errno::ACCESS),
        }
    }

    fn parent<'t>(&self, target: &'t Target) -> Result<(OwnedFd, &'t OsStr)> {
        let split = |path: &'t Path| path.parent().zip(path.file_name()).ok_or(Errno::INVAL);
        let flags = OFlags::PATH | OFlags::DIRECTORY;
        match &target.decision {
            Decision::Real(file) => {
                split(&file.path).and_then(|(above, name)| Ok((open_real(above, flags, Mode::empty())?, name)))
            }
            Decision::Own(path) => {
                split(path).and_then(|(above, name)| Ok((self.view.open(above, flags, Mode::empty())?, name)))
            }
            Decision::Refused(error) => Err(*error),
            Decision::Native | Decision::Decoy(_) => Err(Errno::XDEV),
        }
    }

    fn open_for(&self, call: &Call, path: PathBuf, raw_flags: i32, mode: u32) -> Result {
        let asked = OFlags::from_bits_retain(raw_flags as u32);
        let access = match () {
            () if asked.contains(OFlags::PATH) || asked.contains(OFlags::TMPFILE) => Access::Look,
            () if asked.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC) => Access::Write,
            () if asked.contains(OFlags::DIRECTORY) => Access::List,
            () => Access::Read,
        };
        let follows = !asked.contains(OFlags::NOFOLLOW) && !asked.contains(OFlags::CREATE | OFlags::EXCL);
        let target = self.judge(path, access, follows);
        // The kernel passes on no descriptor that is only a path.
        if self.is_in_sight(&target) && access == Access::Look || target.is_native() {
            return CONTINUE;
        } else if asked.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP);
        }
        // A pipe must not hold the supervisor up.
        let flags = asked.difference(OFlags::PATH) | OFlags::NONBLOCK | OFlags::NOCTTY;
        let opened = self.open(&target, flags, mode)?;
        let opened = match (FileType::from_raw_mode(fs::fstat(&opened)?.st_mode), &target.decision) {
            // The host's own descriptor would lead to all of the host's folders.
            (FileType::Directory, Decision::Real(file)) => {
                self.view.show(&file.path);
                self.view.open(&file.seen_at, flags, Mode::empty())?
            }
            (FileType::Directory | FileType::RegularFile, _) => opened,
            _ => return Err(Errno::ACCESS),
        };
        call.return_with(&opened, raw_flags)
    }

    fn rename(&self, from: &Target, to: &Target, flags: RenameFlags) -> Result {
        if from.is_native() && to.is_native() {
            return CONTINUE;
        }
        let ((from_folder, from_name), (to_folder, to_name)) = (self.parent(from)?, self.parent(to)?);
        match (from.real(), to.real()) {
            (Some(from), Some(to)) => {
                let is_swapped = flags.contains(RenameFlags::EXCHANGE);
                allowed(self.monitor.may_move(from, to) && (!is_swapped || self.monitor.may_move(to, from)))?;
            }
            (None, None) => {}
            // The server can change its private folders at any time, so nothing moves out of them but a copy.
            (None, Some(_)) if flags.is_empty() => {
                self.copy_out(from, &to_folder, to_name)?;
                return fs::unlinkat(from_folder, from_name, AtFlags::empty()).and(DONE);
            }
            _ => return Err(Errno::XDEV),
        }
        fs::renameat_with(from_folder, from_name, to_folder, to_name, flags).and(DONE)
    }

    /// Programs write a temporary file and rename it, and seldom expect that to fail.
    fn copy_out(&self, from: &Target, folder: &OwnedFd, name: &OsStr) -> Result<()> {
        let mut source = File::from(self.open(from, OFlags::NONBLOCK, 0).or(Err(Errno::XDEV))?);
        let status = source.metadata().ok().filter(std::fs::Metadata::is_file).ok_or(Errno::XDEV)?;
        let folder = Path::new(&by_number(folder)).to_owned();
        let mut copy = tempfile::NamedTempFile::new_in(&folder).map_err(errno)?;
        io::copy(&mut source, &mut copy).map_err(errno)?;
        fs::fchmod(&copy, Mode::from_raw_mode(std::os::unix::fs::MetadataExt::mode(&status) & 0o777))?;
        copy.persist(folder.join(name)).map(drop).map_err(|failure| errno(failure.error))
    }

    fn hard_link(&self, from: &Target, to: &Target) -> Result {
        if from.is_native() && to.is_native() {
            return CONTINUE;
        }
        let ((from_folder, from_name), (to_folder, to_name)) = (self.parent(from)?, self.parent(to)?);
        match (from.real(), to.real()) {
            (Some(from), Some(to)) => allowed(self.monitor.may_move(from, to))?,
            (None, None) => {}
            _ => return Err(Errno::XDEV),
        }
        fs::linkat(from_folder, from_name, to_folder, to_name, AtFlags::empty()).and(DONE)
    }

    /// Landlock would let this change any file. `is_by_path` is false for a descriptor, which may be a real file's.
    fn change_mode(&self, target: &Target, mode: u32, is_by_path: bool) -> Result {
        match target.decision {
            Decision::Native if self.is_throwaway && is_by_path => CONTINUE,
            Decision::Native => DONE,
            _ => {
                let file = self.open(target, OFlags::PATH, 0)?;
                allowed(FileType::from_raw_mode(fs::fstat(&file)?.st_mode) != FileType::Symlink)?;
                fs::chmod(by_number(&file), Mode::from_raw_mode(mode)).and(DONE)
            }
        }
    }

    fn set_times(&self, call: &Call, path: PathArgument, times: u64, flags: i32) -> Result {
        let is_of_descriptor = call.arguments[path.position] == 0;
        let named = if is_of_descriptor { call.name_of(path.folder)? } else { path_of(call, path)? };
        let target = self.judge(named, Access::Write, follows(flags));
        if target.decision == Decision::Native {
            return DONE;
        }
        let time = |at: u64| match times {
            0 => Ok::<_, Errno>(Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }),
            _ => {
                let [seconds, nanoseconds] = [at, at + 8].map(|at| call.read(times.wrapping_add(at)));
                Ok(Timespec { tv_sec: i64::from_ne_bytes(seconds?), tv_nsec: i64::from_ne_bytes(nanoseconds?) })
            }
        };
        let (folder, name) = self.parent(&target)?;
        let times = Timestamps { last_access: time(0)?, last_modification: time(16)? };
        fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW).and(DONE)
    }

    /// Only the kernel can change a working folder, so it must find the right one at the path that was named.
    fn enter(&self, target: &Target) -> Result {
        match &target.decision {
            Decision::Refused(error) => return Err(*error),
            Decision::Real(file) if file.root.is_some() => drop(self.view.show(&file.path)),
            Decision::Own(path) if !target.is_native() => _ = self.link(&target.named, path),
            _ => {}
        }
        CONTINUE
    }

    /// Returns whether the kernel now finds the private file at the name that stands for it.
    fn link(&self, named: &Path, own: &Path) -> bool {
        let linked = self.view.link(named, own);
        if linked == Err(Errno::NOTSUP) && named != own {
            self.monitor.cannot_show(named);
        }
        linked.is_ok()
    }

    fn execute(&self, call: &Call, path: PathArgument) -> Result {
        let first = *self.first_process.get_or_init(|| call.thread);
        let program = std::fs::read_link(format!("/proc/{first}/exe")).unwrap_or_default();
        let is_launching = call.thread == first || SHELLS.iter().any(|shell| program.ends_with(shell));
        let named = path_of(call, path).or_else(|_| call.name_of(path.folder))?;
        let program = match self.monitor.file(&named, Access::Look, false) {
            Decision::Own(own) if self.link(&named, &own) => own,
            _ => named,
        };
        allowed(self.monitor.may_run(&program, is_launching)).and(CONTINUE)
    }
}

fn path_of(call: &Call, PathArgument { folder, position }: PathArgument) -> Result<PathBuf> {
    match call.path(position)? {
        name if name.as_os_str().is_empty() => Err(Errno::NOENT),
        name if name.is_absolute() => Ok(name),
        name => Ok(call.name_of(folder)?.join(name)),
    }
}

fn allowed(is_allowed: bool) -> Result<()> {
    if is_allowed { Ok(()) } else { Err(Errno::ACCESS) }
}

/// For calls that take no descriptor.
fn by_number(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn file_of(text: &str) -> io::Result<OwnedFd> {
    let mut file = File::from(fs::memfd_create("file", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    Ok(file.into())
}
