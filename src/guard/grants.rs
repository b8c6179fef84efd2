//! A policy's lists for one server on this machine, and whether they cover something, given the calls in hand.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::calls::{Call, NamedHost};
use super::files::resolve;
use crate::analysis::paths::is_guarded;
use crate::model::behavior::{ARGUMENT, GIVEN, Kind, OWN_FOLDER, ROOTS};
use crate::policy::{Allowance, Pattern, Send};
use crate::sandbox::Host;
use crate::secrets::files::is_in_private_folder;
use crate::text::paths::{file_name, is_within};
use crate::text::pattern::pattern;

/// What a policy's placeholders stand for.
#[derive(Default)]
pub struct Placeholders {
    pub own_folders: Vec<PathBuf>,
    /// Each with whether it may be written.
    pub given_paths: Vec<(PathBuf, bool)>,
    pub given_hosts: Vec<NamedHost>,
    pub roots: Vec<PathBuf>,
}

enum Grant {
    Class,
    Argument,
    Given,
    Roots,
    /// For a path, with the folder or file that all its matches lie in.
    Pattern(Pattern, PathBuf),
}

#[derive(Default)]
pub struct Grants {
    /// By tool. The whole server's are under `None`.
    lists: HashMap<Option<String>, Vec<(Kind, Grant)>>,
    pub sends: Vec<Send>,
    pub placeholders: Placeholders,
}

impl Grants {
    pub fn new(allowance: &Allowance<'_>, placeholders: Placeholders, host: &Host) -> Self {
        let mut lists = HashMap::<_, Vec<_>>::new();
        for (tool, list) in allowance.lists() {
            let grants = lists.entry(tool.map(String::from)).or_default();
            grants.extend(list.classes.iter().map(|class| (class.value, Grant::Class)));
            for pattern in list.patterns.iter().map(|entry| &entry.value) {
                grants.extend(grants_of(pattern, &placeholders, host).into_iter().map(|grant| (pattern.kind, grant)));
            }
        }
        Self { lists, sends: allowance.sends().cloned().collect(), placeholders }
    }

    /// Each with the calls whose arguments it may stand for.
    fn in_force<'s>(&'s self, calls: &'s [Call]) -> impl Iterator<Item = (Kind, &'s Grant, &'s [Call])> {
        let of_tools =
            calls.iter().filter(|call| call.tool.is_some()).map(|call| (&call.tool, std::slice::from_ref(call)));
        [(&None, calls)].into_iter().chain(of_tools).flat_map(|(tool, calls)| {
            self.lists.get(tool).into_iter().flatten().map(move |(kind, grant)| (*kind, grant, calls))
        })
    }

    fn all(&self, wanted: Kind) -> impl Iterator<Item = &Grant> {
        self.lists.values().flatten().filter(move |(kind, _)| *kind == wanted).map(|(_, grant)| grant)
    }

    pub fn has_argument_paths(&self) -> bool {
        self.all(Kind::Read).chain(self.all(Kind::Write)).any(|grant| matches!(grant, Grant::Argument))
    }

    /// The files and folders that are allowed for `wanted`, each with its pattern if it has one.
    fn places<'s>(
        &'s self,
        wanted: Kind,
        calls: &'s [Call],
        host: &'s Host,
    ) -> impl Iterator<Item = (&'s Path, Option<&'s Pattern>)> {
        let is_for_it =
            move |kind| kind == wanted || wanted == Kind::Read && matches!(kind, Kind::Write | Kind::Secrets);
        let grants = self.in_force(calls).filter(move |(kind, ..)| is_for_it(*kind));
        grants.flat_map(move |(kind, grant, calls)| -> Vec<(&Path, _)> {
            let Placeholders { given_paths, roots, .. } = &self.placeholders;
            let whole = |path: &'s PathBuf| (path.as_path(), None);
            match grant {
                Grant::Pattern(pattern, root) => vec![(root, Some(pattern))],
                _ if kind == Kind::Secrets => Vec::new(),
                Grant::Class => vec![(Path::new("/"), None)],
                Grant::Given => given_paths
                    .iter()
                    .filter(|(_, may_write)| *may_write || wanted == Kind::Read)
                    .map(|(path, _)| whole(path))
                    .collect(),
                Grant::Roots => roots.iter().map(whole).collect(),
                Grant::Argument => calls
                    .iter()
                    .flat_map(|call| &call.paths)
                    .filter(|path| !host.is_too_wide(path))
                    .map(whole)
                    .collect(),
            }
        })
    }

    /// The deepest allowed folder or file that holds the path. `is_protected` asks for an entry that names it.
    pub fn root_of(
        &self,
        path: &Path,
        wanted: Kind,
        is_protected: bool,
        calls: &[Call],
        host: &Host,
    ) -> Option<PathBuf> {
        let text = path.to_string_lossy();
        let covers = |(root, pattern): &(&Path, Option<&Pattern>)| match pattern {
            Some(pattern) if is_protected => pattern.matches(&text) && names_protected_files(pattern),
            Some(pattern) => {
                pattern.matches(&text) || is_within(&text, &pattern.text) || is_beside(&text, &pattern.text)
            }
            None => !is_protected && (path.starts_with(root) || is_beside(&text, &root.to_string_lossy())),
        };
        self.places(wanted, calls, host)
            .filter(covers)
            .map(|(root, _)| root)
            .max_by_key(|root| root.as_os_str().len())
            .map(PathBuf::from)
    }

    /// Whether something that is allowed lies below the folder.
    pub fn has_below(&self, folder: &Path, wanted: Kind, calls: &[Call], host: &Host) -> bool {
        self.places(wanted, calls, host).any(|(root, _)| root.starts_with(folder))
    }

    /// Whether a pattern such as `~/notes/*.md` needs the folder to be listed.
    pub fn is_searched(&self, folder: &Path, calls: &[Call], host: &Host) -> bool {
        self.places(Kind::Read, calls, host).any(|(root, _)| root == folder && root.parent().is_some())
    }

    /// With no `port`, whether the host is allowed on some port.
    pub fn covers_host(&self, host: &str, port: Option<u16>, calls: &[Call]) -> bool {
        let is_among = |named: &[NamedHost]| named.iter().any(|named| named.is(host, port));
        self.in_force(calls).filter(|(kind, ..)| *kind == Kind::Hosts).any(|(_, grant, calls)| match grant {
            Grant::Class => true,
            Grant::Argument => calls.iter().any(|call| is_among(&call.hosts)),
            Grant::Given => is_among(&self.placeholders.given_hosts),
            Grant::Roots => false,
            Grant::Pattern(pattern, _) => pattern.covers_host(host, port),
        })
    }

    /// Whether the policy has this very address, with no wildcard.
    pub fn names_address(&self, address: &str, port: u16, calls: &[Call]) -> bool {
        self.in_force(calls).filter(|(kind, ..)| *kind == Kind::Hosts).any(|(_, grant, _)| match grant {
            Grant::Given => self.placeholders.given_hosts.iter().any(|named| named.is(address, Some(port))),
            Grant::Pattern(pattern, _) => !pattern.text.contains('*') && pattern.covers_host(address, Some(port)),
            _ => false,
        })
    }

    /// `paths` are one program's, as it was named and with its links followed.
    pub fn covers_program(&self, paths: [&Path; 2], calls: &[Call]) -> bool {
        let paths = paths.map(Path::to_string_lossy);
        let mut grants = self.in_force(calls).filter(|(kind, ..)| *kind == Kind::Programs);
        self.all(Kind::Programs).next().is_none()
            || grants.any(|(_, grant, calls)| match grant {
                Grant::Class => true,
                Grant::Argument => {
                    calls.iter().flat_map(|call| &call.words).any(|word| file_name(word) == file_name(&paths[0]))
                }
                Grant::Given | Grant::Roots => false,
                Grant::Pattern(pattern, _) => {
                    paths.iter().any(|path| pattern.matches(path) || pattern.matches(file_name(path)))
                }
            })
    }

    /// The programs that are listed by their whole path.
    pub fn program_files(&self) -> Vec<PathBuf> {
        let files = self
            .all(Kind::Programs)
            .filter_map(|grant| if let Grant::Pattern(_, root) = grant { Some(root) } else { None });
        let mut files: Vec<PathBuf> = files.filter(|file| file.is_file()).cloned().collect();
        files.sort();
        files
    }
}

fn grants_of(pattern: &Pattern, placeholders: &Placeholders, host: &Host) -> Vec<Grant> {
    let text = pattern.text.as_str();
    let below = |folder: &Path, rest: &str| format!("{}{rest}", folder.to_string_lossy().trim_end_matches('/'));
    let whole: Vec<String> = match text {
        ARGUMENT => return vec![Grant::Argument],
        GIVEN => return vec![Grant::Given],
        ROOTS => return vec![Grant::Roots],
        _ if pattern.kind == Kind::Hosts => return vec![Grant::Pattern(pattern.clone(), PathBuf::new())],
        _ if text.starts_with('$') => Vec::new(),
        _ if let Some(rest) = text.strip_prefix(OWN_FOLDER) => {
            placeholders.own_folders.iter().map(|own| below(own, rest)).collect()
        }
        _ if text == "~" || text.starts_with("~/") => vec![below(&host.home, &text[1..])],
        // A client may start its servers anywhere, even in the home.
        "." | "./" | "./*" | "./**" if host.is_too_wide(&host.working_folder) => Vec::new(),
        _ if text == "." || text.starts_with("./") => vec![below(&host.working_folder, &text[1..])],
        _ if text.starts_with('/') || text.starts_with("**") => vec![text.to_owned()],
        _ => return vec![Grant::Pattern(pattern.clone(), PathBuf::new())],
    };
    let with_links_followed = |text: String| {
        let fixed =
            text.find('*').map_or(text.trim_end_matches('/').len(), |star| text[..star].rfind('/').unwrap_or(0));
        let (root, rest) = text.split_at(fixed);
        let real = if root.is_empty() { "/".into() } else { resolve(Path::new(root), true) };
        let text = if root.is_empty() { text.clone() } else { below(&real, rest) };
        Some(Grant::Pattern(Pattern::new(pattern.kind, &text).ok()?, real))
    };
    whole.into_iter().filter_map(with_links_followed).collect()
}

/// `~/.aws/*` and `./.github/workflows/*` do, and `./*.md` does not.
fn names_protected_files(pattern: &Pattern) -> bool {
    let text = &pattern.text;
    pattern.kind == Kind::Secrets
        || !text.ends_with('/') && !file_name(text).contains('*')
        || is_in_private_folder(text)
        || is_guarded(&text.replace('*', "x"))
}

/// Whether the path is a journal, a lock or a temporary copy of the file.
fn is_beside(path: &str, file: &str) -> bool {
    pattern!(SUFFIX, r"^(-journal|-wal|-shm|\.wal|\.lock|(\.[^/]*)?\.tmp|\.\d{6,})$");
    path.strip_prefix(file).is_some_and(|suffix| SUFFIX.is_in(suffix))
}
