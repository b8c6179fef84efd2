//! The account that an image runs as, from its own `/etc/passwd` and `/etc/group`.

use std::path::{Path, PathBuf};

use super::layout::Layout;
use crate::sandbox::SandboxError;
use crate::sandbox::host::{KERNEL_FOLDERS, is_in_any};

const PASSWD: &str = "/etc/passwd";
/// For an account that has none, since the decoys need a place.
const HOME: &str = "/home/user";

pub struct Account {
    /// The user and the group.
    pub ids: (u32, u32),
    pub home: PathBuf,
    /// The image's accounts, if this is not among them.
    other_accounts: Option<String>,
}

impl Account {
    pub fn find(layout: &Layout<'_>, wanted: &str, home: Option<&String>) -> Result<Self, SandboxError> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        let user = if user.is_empty() { "0" } else { user };
        let (accounts, groups) = (layout.read(Path::new(PASSWD)), layout.read(Path::new("/etc/group")));
        let account = entry(&accounts, user);
        let field = |index: usize| account.as_ref().and_then(|fields| fields.get(index).copied());
        let unknown = |kind: &str, name: &str| SandboxError::Image {
            problem: format!("the image has no {kind} `{name}`"),
            help: "name one that it has, or give numbers, as in `--user 1000:1000`".to_owned(),
        };
        let uid = id(field(2).unwrap_or(user)).ok_or_else(|| unknown("user", user))?;
        let gid = match entry(&groups, group) {
            _ if group.is_empty() => field(3).and_then(id).unwrap_or(0),
            listed => id(listed.map_or(group, |fields| fields[2])).ok_or_else(|| unknown("group", group))?,
        };
        let named = home.map(String::as_str).or(field(5)).or((uid == 0).then_some("/root"));
        let is_usable = |home: &PathBuf| {
            let is_a_file = layout.on_host(home).is_some_and(|path| path.is_file());
            home.parent().is_some() && !is_in_any(home, KERNEL_FOLDERS) && !is_a_file
        };
        let home = named.filter(|home| home.starts_with('/')).map(|home| layout.resolve(Path::new(home)));
        let home = home.filter(is_usable).unwrap_or_else(|| layout.resolve(Path::new(HOME)));
        let is_listed = account.is_some();
        Ok(Self { ids: (uid, gid), home, other_accounts: (!is_listed).then_some(accounts) })
    }

    /// Many runtimes fail for a user who has no entry, so one is added, as Podman does.
    pub fn passwd_file(&self) -> Option<(&'static str, String)> {
        let (uid, gid) = self.ids;
        let own = format!("{}:x:{uid}:{gid}::{}:/bin/sh", if uid == 0 { "root" } else { "user" }, self.home.display());
        let lines = self.other_accounts.as_ref()?.lines().chain([own.as_str()]);
        Some((PASSWD, lines.flat_map(|line| [line, "\n"]).collect()))
    }
}

fn id(text: &str) -> Option<u32> {
    if text == "root" { Some(0) } else { text.parse().ok().filter(|id| *id < u32::MAX) }
}

/// The fields of the line that has this name or number.
fn entry<'a>(file: &'a str, wanted: &str) -> Option<Vec<&'a str>> {
    let mut entries = file.lines().map(|line| line.split(':').collect::<Vec<_>>());
    entries.find(|fields| fields.len() > 2 && (fields[0] == wanted || fields[2] == wanted))
}
