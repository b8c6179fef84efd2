//! Makes the calls on files in the overlay, where the kernel would find another file or refuse a change.

use std::os::fd::AsRawFd;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::Supervisor;
use super::call::{CONTINUE, Call, DONE, Result, errno};
use super::file_calls::{FileCall, PathArgument, follows};
use super::overlay::{Overlay, Place};

const UNRUNNABLE: &str =
    "a program or working folder that was made outside its home: without namespaces, those do not work";

struct OverlayCall<'a> {
    overlay: &'a Overlay,
    call: &'a Call,
}

/// `None` for a call that the overlay does not make.
pub fn answer(overlay: &Overlay, call: &Call, supervisor: &Supervisor) -> Option<Result> {
    let on = OverlayCall { overlay, call };
    Some(match FileCall::of(call)? {
        FileCall::Open { path, flags, mode } => on.open(path, flags, mode),
        FileCall::Status { path, flags, buffer } => on.status(path, flags, buffer),
        FileCall::Access { path, .. } => on.access(path),
        FileCall::ReadLink { path, buffer, room } => on.read_link(path, buffer, room),
        FileCall::MakeFolder { path, .. } => on.make_folder(path),
        FileCall::Remove { path, flags } => on.remove(path, flags),
        FileCall::Rename { from, to, flags } => on.rename(from, to, flags),
        FileCall::MakeLink { path } => on.make_link(path),
        FileCall::ChangeMode { path, mode } => on.change_mode(path, mode),
        FileCall::Enter { path } | FileCall::Execute { path } => match on.place(path, true) {
            Some(place) if place.is_covered() && place.own.is_some() => Ok(supervisor.fall_short(UNRUNNABLE)),
            _ => CONTINUE,
        },
        _ => return None,
    })
}

impl OverlayCall<'_> {
    /// `None` for a path that the kernel will refuse, or that names the descriptor itself.
    fn place(&self, PathArgument { folder, position }: PathArgument, follows: bool) -> Option<Place> {
        let name = self.call.path(position).ok().filter(|name| !name.as_os_str().is_empty())?;
        let folder = if name.is_absolute() { "/".into() } else { self.call.name_of(folder).ok()? };
        self.overlay.locate(&folder, &name, follows).ok()
    }

    fn covered(&self, path: PathArgument, follows: bool) -> Option<Place> {
        self.place(path, follows).filter(Place::is_covered)
    }

    fn to_change(&self, path: PathArgument) -> Option<Place> {
        self.place(path, false).filter(|place| !place.is_native())
    }

    fn open(&self, path: PathArgument, raw_flags: i32, mode: u32) -> Result {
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
        self.call.give(&self.overlay.open(&place, flags, Mode::from_raw_mode(mode))?, raw_flags)
    }

    fn look_at(&self, place: &Place) -> Result<std::os::fd::OwnedFd> {
        self.overlay.open(place, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())
    }

    fn status(&self, path: PathArgument, flags: i32, buffer: u64) -> Result {
        let Some(place) = self.covered(path, follows(flags)) else { return CONTINUE };
        self.call.write_status(&self.look_at(&place)?, buffer)
    }

    fn access(&self, path: PathArgument) -> Result {
        self.covered(path, true).map_or(CONTINUE, |place| self.look_at(&place).and(DONE))
    }

    fn read_link(&self, path: PathArgument, buffer: u64, room: u64) -> Result {
        let Some(place) = self.covered(path, false) else { return CONTINUE };
        self.call.write_link(&self.look_at(&place)?, buffer, room)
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
        fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32)).and(DONE)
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
    fn change_mode(&self, path: PathArgument, mode: u32) -> Result {
        let Some(place) = self.place(path, true).filter(|place| place.own.is_some()) else { return DONE };
        let file = self.look_at(&place)?;
        if FileType::from_raw_mode(fs::fstat(&file)?.st_mode).is_file() {
            fs::chmod(format!("/proc/self/fd/{}", file.as_raw_fd()), Mode::from_raw_mode(mode))?;
        }
        DONE
    }
}
