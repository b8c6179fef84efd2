//! Facts about the machine that runs the audit.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub type Variables = std::collections::BTreeMap<String, String>;

/// Folders that hold many unrelated things. A server may see something below one, never the whole.
const SHARED_FOLDERS: &[&str] = &[
    "/home",
    "/root",
    "/tmp",
    "/var",
    "/var/tmp",
    "/var/lib",
    "/var/log",
    "/var/home",
    "/run",
    "/mnt",
    "/media",
    "/srv",
    "/Users",
];
const SHARED_FOLDERS_OF_A_HOME: &[&str] = &[".cache", ".config", ".local", ".local/share", ".local/state"];
pub const KERNEL_FOLDERS: &[&str] = &["/proc", "/sys", "/dev"];

#[derive(Clone)]
pub struct Host {
    /// `$HOME`, without symbolic links.
    pub home: PathBuf,
    /// Every home that the system lists, and `$HOME`.
    pub homes: Vec<PathBuf>,
    pub working_folder: PathBuf,
    pub variables: Variables,
    pub mount_points: Vec<PathBuf>,
}

impl Host {
    pub fn current() -> io::Result<Self> {
        let named = dirs::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
        let home = named.map_or_else(|| "/home/user".into(), |home| home.canonicalize().unwrap_or(home));
        let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let mut homes: Vec<PathBuf> = accounts.lines().filter_map(login_home).collect();
        homes.push(home.clone());
        let text = |value: std::ffi::OsString| value.into_string().ok();
        let mut variables: Variables =
            std::env::vars_os().filter_map(|(name, value)| Some((text(name)?, text(value)?))).collect();
        variables.entry("PATH".to_owned()).and_modify(leave_out_own_environment);
        let mounts = String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo")?).into_owned();
        let mount_points = mounts.lines().filter_map(|line| line.split(' ').nth(4)).map(unescape).collect();
        Ok(Self { home, homes, working_folder: std::env::current_dir()?, variables, mount_points })
    }

    /// Whether exposing `folder` would expose a home, a drive, or a place that everyone shares.
    pub fn is_too_wide(&self, folder: &Path) -> bool {
        let is = |names: &[&str], path: &Path| names.iter().any(|name| path == Path::new(name));
        let is_mount = self.mount_points.iter().any(|point| point == folder);
        (is_mount && is_in_any(folder, &["/mnt", "/media", "/run/media"]))
            || is(SHARED_FOLDERS, folder)
            || is_in_any(folder, KERNEL_FOLDERS)
            || folder.parent().is_some_and(|parent| parent == Path::new("/home") || parent.ends_with("Users"))
            || self.homes.iter().any(|home| {
                home.starts_with(folder)
                    || folder.strip_prefix(home).is_ok_and(|rest| is(SHARED_FOLDERS_OF_A_HOME, rest))
            })
    }

    /// `path` made absolute, with `~` expanded as many servers do for themselves.
    pub fn absolute(&self, path: &str) -> PathBuf {
        match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => self.home.join(rest.trim_start_matches('/')),
            None => self.working_folder.join(path).components().collect(),
        }
    }

    /// Where a shell with this `PATH` would find `name`.
    pub fn find_program(&self, name: &str, path: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return Some(self.absolute(name)).filter(|program| program.is_file());
        }
        path.split(':').map(|folder| self.absolute(folder).join(name)).find(|program| is_executable(program))
    }

    pub fn path(&self) -> &str {
        self.variables.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str)
    }
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn is_in_any(path: &Path, folders: &[&str]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The home of an account that a person uses. Those of system accounts are folders like `/bin`.
fn login_home(account: &str) -> Option<PathBuf> {
    let fields: Vec<&str> = account.split(':').collect();
    let uid: u32 = fields.get(2)?.parse().ok()?;
    let home = fields.get(5).filter(|home| home.len() > 1)?;
    (uid == 0 || (1000..60000).contains(&uid)).then(|| home.into())
}

fn unescape(mount_point: &str) -> PathBuf {
    mount_point.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
}

/// `uvx` and `pipx run` put the environment that holds only this program first. Its Python has none of the user's packages.
fn leave_out_own_environment(path: &mut String) {
    let Some((first, rest)) = path.split_once(':').map(|(first, rest)| (Path::new(first), rest)) else { return };
    let Some(environment) = first.parent().filter(|folder| folder.join("pyvenv.cfg").is_file()) else { return };
    let is_ours =
        std::env::current_exe().is_ok_and(|own| first.canonicalize().is_ok_and(|first| own.parent() == Some(&first)));
    let installed = children(&environment.join("lib")).flat_map(|python| children(&python.join("site-packages")));
    if is_ours && installed.filter(|entry| entry.extension().is_some_and(|it| it == "dist-info")).count() == 1 {
        *path = rest.to_owned();
    }
}
