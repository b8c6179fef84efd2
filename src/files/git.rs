//! Which commit a folder has checked out. Git itself is not run: a repository's own settings can make it run code.

use std::path::Path;

use super::read_start;

const MAX_REF_BYTES: u64 = 4 << 10;
const MAX_PACKED_REFS_BYTES: u64 = 16 << 20;

/// The checkout that holds an absolute path. An installed library is no part of the project that installed it.
pub fn repository_of(path: &Path) -> Option<&Path> {
    let mut folders =
        path.ancestors().take_while(|folder| !folder.ends_with("node_modules") && !folder.ends_with("site-packages"));
    folders.find(|folder| folder.join(".git").exists())
}

/// The commit of the repository that holds `path`, if one does.
pub fn commit_of(path: &Path) -> Option<String> {
    let first_line = |file: &Path| Some(read_start(file, MAX_REF_BYTES)?.lines().next()?.to_owned());
    let absolute = std::path::absolute(path).ok()?;
    let root = repository_of(&absolute)?;
    // A worktree or a submodule has a file that says where its repository is.
    let linked = first_line(&root.join(".git")).and_then(|line| Some(root.join(line.strip_prefix("gitdir: ")?)));
    let own = linked.unwrap_or_else(|| root.join(".git"));
    let common = own.join(first_line(&own.join("commondir")).unwrap_or_default());
    let head = first_line(&own.join("HEAD"))?;
    let commit = match head.strip_prefix("ref: ") {
        None => head,
        Some(name) => first_line(&common.join(name)).or_else(|| {
            let packed = read_start(&common.join("packed-refs"), MAX_PACKED_REFS_BYTES)?;
            packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
        })?,
    };
    ([40, 64].contains(&commit.len()) && commit.bytes().all(|b| b.is_ascii_hexdigit())).then_some(commit)
}
