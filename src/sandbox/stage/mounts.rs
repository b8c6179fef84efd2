//! Performs a mount plan. All that is writable lives on one tmpfs of a fixed size, which vanishes with the sandbox.

use std::ffi::CString;
use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{chdir, pivot_root};

use super::{Refused, image_root};
use crate::sandbox::plan::mount_steps::MountStep;
use crate::sandbox::plan::stage_config::{ImageRoot, RawPath};

/// While the root is built, the tmpfs is `/` and has these folders.
const HOST: &str = "/host";
const ROOT: &str = "/root";
const LAYERS: &str = "/layers";
const IMAGE: &str = "/image";
const MAX_COPY_BYTES: u64 = 16 << 20;
const INODES_PER_MIB: u64 = 256;
const FILE_AGE: Duration = Duration::from_secs(40 * 24 * 3600);
const SAFE: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub fn build_root(steps: &[MountStep], image: Option<&ImageRoot>, disk_mib: u64) -> anyhow::Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).context(Refused("making mounts private"))?;
    let size = format!("size={disk_mib}m,nr_inodes={},mode=755", disk_mib.max(64) * INODES_PER_MIB);
    mount_new("tmpfs", Path::new("/tmp"), SAFE, &size).context(Refused("mounting a tmpfs"))?;
    for folder in [HOST, ROOT, LAYERS, IMAGE] {
        fs::create_dir(under("/tmp", Path::new(folder)))?;
    }
    pivot_root("/tmp", under("/tmp", Path::new(HOST))).context("pivot_root")?;
    chdir("/")?;
    mount::mount_bind(ROOT, ROOT)?;

    make_devices().context("making /dev")?;
    for (index, step) in steps.iter().enumerate() {
        perform(step, &Path::new(LAYERS).join(index.to_string()))?;
    }
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        fs::set_permissions(under(ROOT, Path::new(folder)), Permissions::from_mode(0o1777))?;
    }
    // Read-only, or root could write to /proc/sys.
    let processes = make_folder(Path::new("/proc"))?;
    mount_new("proc", &processes, SAFE | MountFlags::NOEXEC | MountFlags::RDONLY, "")
        .context(Refused("mounting /proc"))?;

    let Some(image) = image else { return enter(ROOT) };
    let mounts = image_root::detach(image, |path| under(ROOT, path)).context("preparing the volumes")?;
    match overlay(&image.lower, Path::new(IMAGE), &[], &Path::new(LAYERS).join("image")) {
        Err(error) if is_refusal(&error) => return Err(error).context(Refused("mounting an overlay")),
        other => other.context("mounting the image")?,
    }
    enter(IMAGE)?;
    image_root::furnish(image, mounts)
}

/// Makes `root` the root, and gives up all else.
fn enter(root: &str) -> anyhow::Result<()> {
    chdir(root)?;
    pivot_root(".", ".").context("pivot_root")?;
    mount::unmount(".", UnmountFlags::DETACH).context("unmounting the host's files")
}

fn perform(step: &MountStep, layer: &Path) -> anyhow::Result<()> {
    let (path, result) = match step {
        MountStep::Overlay { path, optional, covers } => {
            let mounted = make_folder(path).and_then(|target| overlay(path, &target, covers, layer));
            (path, mounted.or_else(|error| if *optional { Ok(()) } else { Err(error) }))
        }
        MountStep::Hide(path) => (path, hide(path, layer)),
        MountStep::Bind(path) => {
            (path, make_folder(path).and_then(|target| Ok(mount::mount_bind_recursive(under(HOST, path), target)?)))
        }
        MountStep::Copy(path) => (path, copy(path)),
        MountStep::Link { path, target } => (path, make_parent(path).and_then(|link| symlink(&**target, link))),
        MountStep::Folder(path) => (path, make_folder(path).map(drop)),
        MountStep::Write(path, content) => (path, write(&under(ROOT, path), content)),
    };
    match result {
        // The sandbox's own /dev comes first.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && matches!(step, MountStep::Link { .. }) => Ok(()),
        Err(error) if matches!(step, MountStep::Overlay { .. }) && is_refusal(&error) => {
            Err(error).context(Refused("mounting an overlay"))
        }
        other => other.with_context(|| format!("placing {} in the sandbox", path.display())),
    }
}

fn is_refusal(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENODEV | libc::EINVAL))
}

fn overlay(path: &Path, target: &Path, covers: &[(RawPath, String)], layer: &Path) -> io::Result<()> {
    let (upper, work) = (layer.join("upper"), layer.join("work"));
    create_folders(&upper)?;
    fs::create_dir(&work)?;
    for (cover, content) in covers {
        write(&upper.join(cover.strip_prefix(path).map_err(io::Error::other)?), content)?;
    }
    // Named by descriptor, because mount options cannot hold every character that a path can.
    let lower = rustix::fs::open(under(HOST, path), OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?;
    let (lower_fd, upper, work) = (lower.as_raw_fd(), upper.display(), work.display());
    let options = format!("lowerdir={HOST}/proc/self/fd/{lower_fd},upperdir={upper},workdir={work},userxattr");
    mount_new("overlay", target, SAFE, &options)
}

fn hide(path: &Path, layer: &Path) -> io::Result<()> {
    fs::create_dir(layer)?;
    match mount::mount_bind(layer, under(ROOT, path)) {
        // What cannot be reached from here cannot be reached by the server.
        Err(rustix::io::Errno::NOENT | rustix::io::Errno::ACCESS) => Ok(()),
        other => Ok(other?),
    }
}

fn copy(path: &Path) -> io::Result<()> {
    let (source, target) = (under(HOST, path), make_parent(path)?);
    if File::open(&source).is_err() {
        return Ok(());
    }
    if source.metadata()?.len() <= MAX_COPY_BYTES {
        return fs::copy(source, target).map(drop);
    }
    File::create(&target)?;
    mount::mount_bind(&source, &target)?;
    // A remount must repeat the flags that the host has locked.
    let locked =
        MountFlags::from_bits_truncate(rustix::fs::statvfs(&target)?.f_flag.bits() as u32) & MountFlags::NOEXEC;
    Ok(mount::mount_remount(&target, MountFlags::BIND | MountFlags::RDONLY | SAFE | locked, "")?)
}

/// The file looks some weeks old, and never read: a later access time shows that the server read it.
pub fn write(path: &Path, content: &str) -> io::Result<()> {
    create_folders(path.parent().unwrap_or(path))?;
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(content.as_bytes())?;
    let modified = SystemTime::now() - FILE_AGE;
    file.set_times(FileTimes::new().set_accessed(modified).set_modified(modified))
}

fn make_devices() -> io::Result<()> {
    let devices = make_folder(Path::new("/dev"))?;
    for name in ["null", "zero", "full", "random", "urandom"] {
        File::create(devices.join(name))?;
        mount::mount_bind(Path::new(HOST).join("dev").join(name), devices.join(name))?;
    }
    let links = [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];
    for (name, number) in links {
        symlink(format!("/proc/self/fd{number}"), devices.join(name))?;
    }
    fs::create_dir(devices.join("shm"))?;
    symlink("pts/ptmx", devices.join("ptmx"))?;
    let terminals = make_folder(Path::new("/dev/pts"))?;
    mount_new("devpts", &terminals, MountFlags::NOSUID | MountFlags::NOEXEC, "newinstance,ptmxmode=0666,max=64")
}

fn mount_new(kind: &str, target: &Path, flags: MountFlags, options: &str) -> io::Result<()> {
    Ok(mount::mount(kind, target, kind, flags, CString::new(options)?.as_c_str())?)
}

fn make_folder(path: &Path) -> io::Result<PathBuf> {
    let folder = under(ROOT, path);
    create_folders(&folder).map(|()| folder)
}

/// Checks first, since the tracer stops at each `mkdir`, even one that fails.
fn create_folders(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    missing.into_iter().rev().try_for_each(fs::create_dir_all)
}

fn make_parent(path: &Path) -> io::Result<PathBuf> {
    make_folder(path.parent().unwrap_or(path)).map(|_| under(ROOT, path))
}

fn under(top: &str, path: &Path) -> PathBuf {
    Path::new(top).join(path.strip_prefix("/").unwrap_or(path))
}
