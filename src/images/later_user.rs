//! Many entry points start as root, give some folders away, and change to a user of their own. The sandbox has only one.

use std::path::Path;

use crate::files::read_start;
use crate::sandbox::{Container, locate_in};
use crate::text::pattern::pattern;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// Where an engine looks for a program unless the image says otherwise.
const USUAL_FOLDERS: &str = "/usr/local/bin:/usr/bin:/bin";

/// The user that the command, or a script among its first words, changes to or gives files to.
pub fn find(container: &Container, command: &[String]) -> Option<String> {
    pattern!(
        CHANGE,
        r#"\b(?:gosu +|su-exec +|runuser +-u +|setpriv .*--reuid[= ]|chown +(?:-\S+ +)*)["']?(\w[\w-]*(?::[\w-]+)?)"#
    );
    let search_path = container.variables.get("PATH").map_or(USUAL_FOLDERS, String::as_str);
    let folders = || [container.working_folder.as_str()].into_iter().chain(search_path.split(':'));
    let script = |word: &String| {
        let mut files = folders().flat_map(|folder| locate_in(&container.root, &Path::new(folder).join(word)));
        files.find_map(|file| read_start(&file, MAX_SCRIPT_BYTES)).filter(|text| text.starts_with("#!"))
    };
    let texts: Vec<String> = command.iter().take(3).filter_map(script).chain([command.join(" ")]).collect();
    let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| !line.trim_start().starts_with('#'));
    let users = lines.flat_map(|line| CHANGE.find_all(line)).map(|found| found.value());
    users.filter(|user| !is_root(user)).last().map(String::from)
}

pub fn is_root(user: &str) -> bool {
    matches!(user.split(':').next(), Some("" | "0" | "root"))
}
