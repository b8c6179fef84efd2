//! Makes the calls on files in the overlay, where the kernel would find another file or refuse a change.

use std::os::fd::AsRawFd;

use libc::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::Supervisor;
use super::call::{Answer, Call, DONE, Result, errno};
use super::overlay::{Overlay, Place};
use crate::sandbox::sys;

const CONTINUE: Result = Ok(Answer::Continue);
const UNRUNNABLE: &str =
    "a program or working folder that was made outside its home: without namespaces, those do not work";
/// A path's position among the arguments, and that of the folder which it starts from.
type PathArgument = (Option<usize>, usize);
const AT: PathArgument = (Some(0), 1);
const PLAIN: PathArgument = (None, 0);

struct FileCall<'a> {
    overlay: &'a Overlay,
    call: &'a Call,
}

/// `None` for a call that is not about files.
pub fn answer(overlay: &Overlay, call: &Call, supervisor: &Supervisor) -> Option<Result> {
    let (on, int, word) = (FileCall { overlay, call }, |position| call.int(position), call.arguments);
    Some(match call.number {
        libc::SYS_openat => on.open(AT, int(2), int(3)),
        libc::SYS_newfstatat => on.status(AT, int(3), word[2]),
        libc::SYS_statx => on.status(AT, int(2), word[4]),
        libc::SYS_faccessat | libc::SYS_faccessat2 => on.access(AT),
        libc::SYS_readlinkat => on.read_link(AT, word[2], word[3]),
        libc::SYS_mkdirat => on.make_folder(AT),
        libc::SYS_unlinkat => on.remove(AT, int(2)),
        libc::SYS_renameat => on.rename(AT, (Some(2), 3), 0),
        libc::SYS_renameat2 => on.rename(AT, (Some(2), 3), int(4)),
        libc::SYS_symlinkat => on.make_link((Some(1), 2)),
        libc::SYS_fchmodat => on.change_mode(AT, int(2)),
        libc::SYS_chdir | libc::SYS_execve => match on.place(PLAIN, true) {
            Some(place) if place.is_covered() && place.own.is_some() => Ok(supervisor.fall_short(UNRUNNABLE)),
            _ => CONTINUE,
        },
        #[cfg(target_arch = "x86_64")]
        older => match older {
            libc::SYS_open => on.open(PLAIN, int(1), int(2)),
            libc::SYS_creat => on.open(PLAIN, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, int(1)),
            libc::SYS_stat => on.status(PLAIN, 0, word[1]),
            libc::SYS_lstat => on.status(PLAIN, AT_SYMLINK_NOFOLLOW, word[1]),
            libc::SYS_access => on.access(PLAIN),
            libc::SYS_readlink => on.read_link(PLAIN, word[1], word[2]),
            libc::SYS_mkdir => on.make_folder(PLAIN),
            libc::SYS_unlink => on.remove(PLAIN, 0),
            libc::SYS_rmdir => on.remove(PLAIN, AT_REMOVEDIR),
            libc::SYS_rename => on.rename(PLAIN, (None, 1), 0),
            libc::SYS_symlink => on.make_link((None, 1)),
            libc::SYS_chmod => on.change_mode(PLAIN, int(1)),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

impl FileCall<'_> {
    /// `None` for a path that the kernel will refuse, or that names the descriptor itself.
    fn place(&self, (folder, name): PathArgument, follows: bool) -> Option<Place> {
        let name = self.call.path(name).ok().filter(|name| !name.as_os_str().is_empty())?;
        let descriptor = folder.map_or(AT_FDCWD, |folder| self.call.int(folder));
        let folder = if name.is_absolute() { "/".into() } else { self.call.name_of(descriptor).ok()? };
        self.overlay.locate(&folder, &name, follows).ok()
    }

    fn covered(&self, path: PathArgument, follows: bool) -> Option<Place> {
        self.place(path, follows).filter(Place::is_covered)
    }

    fn to_change(&self, path: PathArgument) -> Option<Place> {
        self.place(path, false).filter(|place| !place.is_native())
    }

    fn open(&self, path: PathArgument, raw_flags: i32, mode: i32) -> Result {
        let flags = OFlags::from_bits_retain(raw_flags as u32);
        let writes = flags.intersects(OFlags::RWMODE | OFlags::CREATE | OFlags::TRUNC);
        let follows = !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        let Some(mut place) = self.place(path, follows) else { return CONTINUE };
        // The kernel passes on no descriptor that is only a path.
        let is_passable = !flags.contains(OFlags::TMPFILE) && !flags.contains(OFlags::PATH);
        if !is_passable || !(place.is_covered() || writes && !place.is_native()) {
            return CONTINUE;
        } else if writes {
            self.overlay.copy_up(&mut place, !flags.contains(OFlags::TRUNC))?;
            if place.own.is_none() && !flags.contains(OFlags::CREATE) {
                return Err(Errno::NOENT);
            }
        }
        self.call.give(&self.overlay.open(&place, flags, Mode::from_raw_mode(mode as u32 & 0o777))?, raw_flags)
    }

    fn look_at(&self, place: &Place) -> Result<std::os::fd::OwnedFd> {
        self.overlay.open(place, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())
    }

    fn status(&self, path: PathArgument, flags: i32, buffer: u64) -> Result {
        let Some(place) = self.covered(path, flags & AT_SYMLINK_NOFOLLOW == 0) else { return CONTINUE };
        let status = sys::raw_status(&self.look_at(&place)?, self.call.number == libc::SYS_statx).map_err(errno)?;
        self.call.write(buffer, &status)
    }

    fn access(&self, path: PathArgument) -> Result {
        self.covered(path, true).map_or(CONTINUE, |place| self.look_at(&place).and(DONE))
    }

    fn read_link(&self, path: PathArgument, buffer: u64, room: u64) -> Result {
        let Some(place) = self.covered(path, false) else { return CONTINUE };
        let mut target = fs::readlinkat(self.look_at(&place)?, "", Vec::new()).or(Err(Errno::INVAL))?.into_bytes();
        target.truncate(room as usize);
        self.call.write(buffer, &target).map(|_| Answer::Value(target.len() as i64))
    }

    fn make_folder(&self, path: PathArgument) -> Result {
        let Some(place) = self.to_change(path).filter(|place| !place.path.exists()) else { return CONTINUE };
        let (folder, name) = self.overlay.parent(&place)?;
        fs::mkdirat(folder, name, Mode::from_raw_mode(0o755)).and(DONE)
    }

    fn make_link(&self, path: PathArgument) -> Result {
        let Some(place) = self.to_change(path).filter(|place| !place.path.exists()) else { return CONTINUE };
        let (folder, name) = self.overlay.parent(&place)?;
        fs::symlinkat(self.call.path(0)?, folder, name).and(DONE)
    }

    /// A real file stays where it is, and in sight.
    fn remove(&self, path: PathArgument, flags: i32) -> Result {
        let Some(place) = self.to_change(path) else { return CONTINUE };
        if place.own.is_none() {
            return place.path.symlink_metadata().map_err(errno).and(DONE);
        }
        let (folder, name) = self.overlay.parent(&place)?;
        fs::unlinkat(folder, name, AtFlags::from_bits_retain((flags & AT_REMOVEDIR) as u32)).and(DONE)
    }

    fn rename(&self, from: PathArgument, to: PathArgument, flags: i32) -> Result {
        let both = self.place(from, false).zip(self.place(to, false));
        let Some((mut from, to)) = both.filter(|(from, to)| !from.is_native() || !to.is_native()) else {
            return CONTINUE;
        };
        self.overlay.copy_up(&mut from, true)?;
        let flags = RenameFlags::from_bits_retain(flags as u32) & (RenameFlags::NOREPLACE | RenameFlags::EXCHANGE);
        let ((from_folder, from_name), (to_folder, to_name)) = (self.overlay.parent(&from)?, self.overlay.parent(&to)?);
        fs::renameat_with(from_folder, from_name, to_folder, to_name, flags).and(DONE)
    }

    /// Landlock would let this change any file, so it is never let through.
    fn change_mode(&self, path: PathArgument, mode: i32) -> Result {
        let Some(place) = self.place(path, true).filter(|place| place.own.is_some()) else { return DONE };
        let file = self.look_at(&place)?;
        if FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_file() {
            fs::chmod(format!("/proc/self/fd/{}", file.as_raw_fd()), Mode::from_raw_mode(mode as u32 & 0o777))?;
        }
        DONE
    }
}
