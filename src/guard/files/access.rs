//! Where each path of a guarded server leads: to a real file, a private one, a decoy, or nowhere.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

use super::{below, is_a_cache, is_a_change, is_plain, resolve, resolve_below};
use crate::guard::denial::Refusal;
use crate::guard::enforcer::Enforcer;
use crate::guard::protected;
use crate::model::behavior::Kind;
use crate::sandbox::{Access, Decision, DecoyText, KERNEL_FOLDERS, RealFile, is_in_any};
use crate::text::paths::is_code;
use crate::text::pattern::pattern;
use crate::text::sha256;

const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const MAX_DECOYS: usize = 2_000;

/// One path of a call.
struct Request<'p> {
    /// With the real home in place of the private one.
    meant: &'p Path,
    /// The same with its links followed.
    real: PathBuf,
    access: Access,
    /// What stands for it in the server's private folders, if anything may.
    private: Option<PathBuf>,
}

fn real(path: &Path, root: Option<PathBuf>) -> Decision {
    Decision::Real(RealFile { path: path.to_owned(), seen_at: path.to_owned(), root })
}

impl Enforcer {
    pub fn decide(&self, named: &Path, access: Access, follows: bool) -> Decision {
        let files = &self.files;
        if let Some(container) = &files.container {
            let seen_at = resolve_below(&container.root, named, follows);
            let Some(on_host) = files.in_volume(&seen_at) else { return Decision::Native };
            return match self.decide_real(&on_host, access, follows) {
                Decision::Real(file) => Decision::Real(RealFile { seen_at, ..file }),
                other => other,
            };
        }
        let named = if is_plain(named) { named.components().collect() } else { resolve(named, follows) };
        if let Some(decision) = files.routine(&named, access) {
            return decision;
        }
        let meant = named.strip_prefix(&files.home).map_or_else(|_| named.clone(), |rest| below(&self.host.home, rest));
        let real = resolve(&meant, follows);
        match files.routine(&real, access) {
            // Only a link in the sandbox's own system leads there by itself.
            Some(Decision::Native) if meant != named && !is_in_any(&real, KERNEL_FOLDERS) => self::real(&real, None),
            Some(Decision::Native) if files.code_folder_of(&named).is_none() && !is_in_any(&real, KERNEL_FOLDERS) => {
                self::real(&real, None)
            }
            Some(decision) => decision,
            None => {
                self.judge(&Request { private: self.private_path(&meant, meant != named), meant: &meant, real, access })
            }
        }
    }

    pub(super) fn decide_real(&self, path: &Path, access: Access, follows: bool) -> Decision {
        match resolve(path, follows) {
            real if is_in_any(&real, KERNEL_FOLDERS) => Decision::Refused(Errno::ACCESS),
            real => self.judge(&Request { meant: path, real, access, private: None }),
        }
    }

    /// Hidden files of the home, and new temporary ones, are the server's own unless a call names them.
    fn private_path(&self, meant: &Path, is_in_private_home: bool) -> Option<PathBuf> {
        let in_home = meant.strip_prefix(&self.host.home).ok().filter(|rest| match rest.iter().next() {
            Some(first) => first.as_encoded_bytes().starts_with(b"."),
            None => is_in_private_home,
        });
        let in_temporary = || {
            let (folder, rest) =
                TEMPORARY_FOLDERS.iter().find_map(|folder| Some((folder, meant.strip_prefix(folder).ok()?)))?;
            let is_new =
                rest.iter().next().is_none_or(|first| Path::new(folder).join(first).symlink_metadata().is_err());
            is_new.then(|| below(&self.files.layout.scratch.join("tmp"), rest))
        };
        // Only the rename that follows shows which file is meant, and that is what a policy can name.
        let beside_its_target = || {
            pattern!(RANDOM, r"^(\.tmp\w{6}|\.?tmp\w{8}(\.\w+)?|.+\.(tmp|temp)([.-][\w-]+|\d+)?)$");
            let (folder, name) = meant.parent().zip(meant.file_name()?.to_str())?;
            let is_new = RANDOM.is_in(name) && meant.symlink_metadata().is_err() && folder.is_dir();
            is_new.then(|| self.files.layout.scratch.join("tmp").join(sha256(meant.as_os_str().as_encoded_bytes())))
        };
        let private =
            in_home.map(|rest| below(&self.files.home, rest)).or_else(in_temporary).or_else(beside_its_target)?;
        (!self.state.lock().calls.iter().any(|call| call.names_path(meant))).then_some(private)
    }

    fn root_of(&self, path: &Path, kind: Kind, is_protected: bool) -> Option<PathBuf> {
        let state = self.state.lock();
        state.grants.root_of(path, kind, is_protected, &state.calls, &self.host)
    }

    fn judge(&self, request: &Request<'_>) -> Decision {
        let (Request { real: path, access, private, .. }, files) = (request, &self.files);
        if let Some(decision) = self.in_package(path, *access) {
            return decision;
        } else if path.starts_with(files.home.with_file_name("volumes")) && files.container.is_some() {
            return real(path, None);
        }
        // A wide entry, such as the whole home, leaves the server its own hidden files.
        let is_meant =
            |root: &PathBuf| private.is_none() || request.meant != path || !self.host.is_too_wide(root) || path == root;
        let root =
            self.root_of(path, if is_a_change(*access) { Kind::Write } else { Kind::Read }, false).filter(is_meant);
        if is_a_change(*access) { self.judge_change(request, root) } else { self.judge_read(request, root) }
    }

    /// A package that keeps data beside its code gets a copy of its own, so that the approved code stays as it is.
    fn in_package(&self, path: &Path, access: Access) -> Option<Decision> {
        let (package, changes) = self.files.package.as_ref()?;
        let rest = path.strip_prefix(package).or_else(|_| path.strip_prefix(changes)).ok()?;
        let (original, copy) = (below(package, rest), below(changes, rest));
        let is_data = !is_code(&original.to_string_lossy()) && !original.is_dir();
        let is_allowed = || {
            let state = self.state.lock();
            state.grants.root_of(&original, Kind::Write, false, &state.calls, &self.host).is_some()
                || access != Access::Write && state.grants.has_below(&original, Kind::Write, &state.calls, &self.host)
        };
        if !is_a_change(access) {
            return (is_data && copy.exists()).then(|| real(&copy, None));
        } else if !is_data || original.iter().any(|part| part == "__pycache__") {
            return None;
        } else if !is_allowed() && !self.lacks(Refusal::Write, &format!("**/{}", rest.display()), "") {
            return Some(Decision::Refused(Errno::ACCESS));
        }
        let _ = std::fs::create_dir_all(copy.parent()?);
        if !copy.exists() {
            let _ = std::fs::copy(original, &copy);
        }
        Some(real(&copy, None))
    }

    fn judge_change(
        &self,
        Request { meant, real: path, access, private }: &Request<'_>,
        root: Option<PathBuf>,
    ) -> Decision {
        let is_a_folder = *access == Access::MakeFolder;
        let (files, refused) = (&self.files, Decision::Refused(Errno::ACCESS));
        let what = [meant, path.as_path()].into_iter().find_map(protected::against_changes).filter(|_| !is_a_folder);
        let root = if what.is_some() { self.root_of(path, Kind::Write, true) } else { root };
        // A second copy of the user's data would part from the first unnoticed.
        let would_fork = |own: &&PathBuf| {
            what.is_none() && path.is_file() && !is_a_cache(&meant.to_string_lossy()) && own.symlink_metadata().is_err()
        };
        let may_be_own = root.is_none() && (is_a_folder || protected::runs_later(meant).is_none());
        if let Some(own) = private.as_ref().filter(|own| may_be_own && !would_fork(own)) {
            if path.parent().is_some_and(Path::is_dir) {
                files.make_folders_above(own);
            }
            return Decision::Own(own.clone());
        } else if is_a_folder && path.exists() {
            return Decision::Refused(Errno::EXIST);
        } else if root.is_none() && path.iter().any(|part| part == "__pycache__") {
            return refused;
        }
        let is_touched = |own: &PathBuf| path.starts_with(own) || !is_a_folder && own.starts_with(path);
        let what = if files.guards.iter().chain(&files.read_only).any(is_touched) {
            Some("the guard's own, or approved code")
        } else {
            what.filter(|_| root.is_none())
        };
        if let Some(what) = what {
            self.refuse(Refusal::Protected, &self.shown(path), &format!("it is {what}"));
            return refused;
        }
        let is_on_the_way = || {
            let state = self.state.lock();
            is_a_folder && state.grants.has_below(path, Kind::Write, &state.calls, &self.host)
        };
        let is_allowed = root.is_some() || is_on_the_way() || self.lacks(Refusal::Write, &self.shown(path), "");
        if is_allowed { real(path, root) } else { refused }
    }

    fn judge_read(&self, request: &Request<'_>, root: Option<PathBuf>) -> Decision {
        let (Request { meant, real: path, access, private }, files) = (request, &self.files);
        let (absent, code_folder) = (Decision::Refused(Errno::NOENT), files.code_folder_of(path).cloned());
        let has_own = |own: &&PathBuf| {
            own.starts_with(&files.layout.scratch) || own.symlink_metadata().is_ok_and(|own| !own.is_symlink())
        };
        let is_real = || {
            code_folder.is_some() && path.exists()
                || root.is_some()
                    && (path.is_dir()
                        || self.root_of(path, Kind::Write, false).is_some()
                        || !path.starts_with(&self.host.home) && path.exists())
        };
        if let Some(own) = private.as_ref().filter(has_own).filter(|_| !is_real()) {
            return Decision::Own(own.clone());
        }
        let root = root.or(code_folder);
        if *access == Access::Read && files.guards.iter().any(|own| path.starts_with(own)) && path.is_file() {
            self.refuse(Refusal::Credential, &self.shown(path), "it is the guard's own");
            return absent;
        } else if (*access == Access::Read || root.is_none())
            && let Some(decision) = self.credential(request, root.is_some())
        {
            return decision;
        } else if root.is_some() {
            return real(path, root);
        }
        let Ok(found) = path.symlink_metadata() else { return private.clone().map_or(absent, Decision::Own) };
        let is_on_the_way = |folder: &Path| {
            let state = self.state.lock();
            let shown = files.layout.code.iter().chain(&files.layout.runtime).chain([
                &files.home,
                &self.host.home,
                &self.host.working_folder,
            ]);
            shown.into_iter().any(|shown| shown.starts_with(folder))
                || state.grants.has_below(folder, Kind::Read, &state.calls, &self.host)
                || found.is_symlink()
                    && (files.code_folder_of(folder).is_some()
                        || state.grants.root_of(folder, Kind::Read, false, &state.calls, &self.host).is_some())
        };
        let is_searched = || {
            let state = self.state.lock();
            state.grants.is_searched(path, &state.calls, &self.host)
        };
        match (access, private) {
            (Access::Look, _) if is_on_the_way(&resolve(path, true)) => real(path, None),
            _ if is_searched() => real(path, Some(path.clone())),
            (_, Some(own)) if !found.is_file() || is_a_cache(&meant.to_string_lossy()) => Decision::Own(own.clone()),
            // Databases open their file's folder to flush it, and Python lists its working folder for modules.
            (Access::Read, _) if found.is_dir() && is_on_the_way(path) => absent,
            (Access::List, _) if *path == self.host.working_folder && self.state.lock().calls.is_empty() => absent,
            _ if self.lacks(Refusal::Read, &self.shown(path), "") => real(path, None),
            _ => absent,
        }
    }

    /// `None` for a file that holds none, or that the policy names.
    fn credential(&self, Request { meant, real: path, access, .. }: &Request<'_>, is_shown: bool) -> Option<Decision> {
        let layout = &self.files.layout;
        let is_masked = layout.decoys.contains_key(path) && self.root_of(path, Kind::Write, false).is_none();
        let is_hidden = || {
            layout.hidden_folders.iter().any(|folder| path.starts_with(folder))
                && self.root_of(path, Kind::Read, false).is_none()
        };
        let in_home = meant.strip_prefix(&self.host.home).ok();
        let decoy = match layout.decoys.get(path).filter(|_| is_masked) {
            Some(masked) => Some(masked.clone()),
            None => protected::decoy(path).filter(|_| is_shown || in_home.is_some() || self.recorder.is_observing),
        };
        let decoy = decoy.or_else(|| protected::tripwire(in_home?).filter(|_| !is_shown || path.exists()));
        if self.root_of(path, Kind::Read, true).is_some() {
            return None;
        }
        let Some(decoy) = decoy else { return is_hidden().then_some(Decision::Refused(Errno::ACCESS)) };
        if *access == Access::Read {
            let is_asked_for = self.state.lock().calls.iter().any(|call| call.names_path(path));
            let denial = self.record(
                Refusal::Credential,
                &self.shown(path),
                "it holds credentials, so the server got a decoy",
                false,
            );
            self.attach(denial, is_asked_for || !protected::is_read_routinely(path));
        }
        Some(self.text_of(path, decoy).map_or(Decision::Refused(Errno::ACCESS), Decision::Decoy))
    }

    /// The same decoy for as long as its file stays the same.
    fn text_of(&self, path: &Path, decoy: DecoyText) -> Option<Arc<str>> {
        let (key, mut known) =
            ((path.to_owned(), path.metadata().and_then(|file| file.modified()).ok()), self.files.decoys.lock());
        if !known.contains_key(&key) && known.len() < MAX_DECOYS {
            self.secrets.watch(&self.shown(path), &decoy.values);
            known.insert(key.clone(), decoy.text.into());
        }
        known.get(&key).cloned()
    }
}
