//! Keeps a rename or a link from making a protected file of a plain one, or a plain one of a protected one.

use std::path::{Component, Path};

use super::resolve;
use crate::guard::denial::Refusal;
use crate::guard::enforcer::Enforcer;
use crate::guard::protected;
use crate::sandbox::{Access, Decision, children};

/// Below a folder that is renamed.
const MAX_MOVED_FILES: usize = 500_000;

impl Enforcer {
    fn may_change(&self, path: &Path) -> bool {
        matches!(self.decide_real(path, Access::Write, false), Decision::Real(_))
    }

    pub fn allows_move(&self, from: &Path, to: &Path) -> bool {
        let mut pending = vec![(from.to_owned(), to.to_owned())];
        for _ in 0..MAX_MOVED_FILES {
            let Some((old, new)) = pending.pop() else { return true };
            let is_allowed = match old.read_link() {
                Ok(target) => self.allows_link(&new, &target),
                // What cannot be listed cannot be checked.
                Err(_) if old.is_dir() => {
                    pending.extend(
                        children(&old).map(|child| (child.clone(), new.join(child.file_name().unwrap_or_default()))),
                    );
                    old.read_dir().is_ok()
                }
                Err(_) => true,
            };
            let is_a_folder = old.is_dir() && !old.is_symlink();
            if !is_allowed || !is_a_folder && [old, new].iter().any(|path| !self.may_change(path)) {
                return false;
            }
        }
        self.refuse(Refusal::Protected, &self.shown(from), &format!("it holds over {MAX_MOVED_FILES} files"));
        false
    }

    /// Other programs follow the link too, so it may lead only to what the server could change itself.
    pub fn allows_link(&self, link: &Path, target: &Path) -> bool {
        let mut parts = target.components().skip_while(|part| matches!(part, Component::ParentDir | Component::CurDir));
        if protected::leads_to_protected_files(link) || parts.any(|part| part == Component::ParentDir) {
            self.refuse(Refusal::Protected, &self.shown(link), "a link there could stand for a protected file");
            return false;
        }
        self.may_change(&resolve(&link.parent().unwrap_or(link).join(target), true))
    }
}
