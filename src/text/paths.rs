//! Paths inside a sandbox, as text. None of this looks at a disk.

pub const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ash", "ksh", "fish"];

/// What a runtime reads from a project in order to load it.
const LOADED_EXTENSIONS: &[&str] = &["pyc", "pyi", "so", "node", "wasm", "map", "pth", "class"];
const LOADED_NAMES: &[&str] = &["package.json", "pyproject.toml", "pyvenv.cfg", "tsconfig.json", ".python-version"];

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn file_name(path: &str) -> &str {
    &path[memchr::memrchr(b'/', path.as_bytes()).map_or(0, |slash| slash + 1)..]
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) | None => "/",
        Some((folder, _)) => folder,
    }
}

pub fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Whether the name is that of a file which an interpreter runs.
pub fn is_script(path: &str) -> bool {
    ["py", "pyz", "js", "mjs", "cjs", "ts", "mts", "rb", "php", "pl", "sh", "jar", "dll"].contains(&extension(path))
}

/// Whether a runtime loads a file of this name in order to run a program.
pub fn is_code(path: &str) -> bool {
    is_script(path) || LOADED_EXTENSIONS.contains(&extension(path)) || LOADED_NAMES.contains(&file_name(path))
}

/// `path` made absolute against `base`, without `.`, `..` or doubled slashes.
pub fn absolute(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut whole = String::with_capacity(base.len() + path.len() + 2);
    for half in [base, path].map(|half| half.trim_matches('/')).into_iter().filter(|half| !half.is_empty()) {
        if !half.ends_with('.') && !half.contains("./") && !half.contains("//") {
            whole.extend(["/", half]);
            continue;
        }
        for part in half.split('/') {
            match part {
                "" | "." => {}
                ".." => whole.truncate(whole.rfind('/').unwrap_or(0)),
                name => whole.extend(["/", name]),
            }
        }
    }
    if whole.is_empty() { "/".to_owned() } else { whole }
}

/// `path` with `~` for the home folder.
pub fn with_tilde(path: &str, home: &str) -> String {
    if home.len() > 1 && is_within(path, home) { format!("~{}", &path[home.len()..]) } else { path.to_owned() }
}

/// Matches a name against a pattern with at most one `*`.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    // Most names differ from a pattern at its first or last byte.
    let differ = |wanted: Option<&u8>, found| wanted != found && wanted != Some(&b'*');
    if differ(pattern.first(), name.first()) || differ(pattern.last(), name.last()) {
        return false;
    }
    match pattern.iter().position(|byte| *byte == b'*') {
        Some(star) => name.strip_prefix(&pattern[..star]).is_some_and(|rest| rest.ends_with(&pattern[star + 1..])),
        None => name == pattern,
    }
}

/// Files of some names, at any depth below a folder that may itself be anywhere.
pub struct Place {
    /// With both slashes, as in `/.ssh/`. `/` alone is any folder.
    pub folder: &'static str,
    pub names: &'static [&'static str],
}

impl Place {
    pub const fn new(folder: &'static str, names: &'static [&'static str]) -> Self {
        Self { folder, names }
    }

    pub fn has_folder_named(&self, name: &str) -> bool {
        !self.folder.starts_with("/etc/") && self.folder.split('/').any(|part| part == name)
    }

    /// Makes a test of whether any of some places holds `path`.
    pub fn any_holds(path: &str) -> impl Fn(&[Self]) -> bool {
        let name = file_name(path);
        // Each system has one /etc. A project's folder of that name is not it.
        let is_in =
            |folder: &str| if folder.starts_with("/etc/") { path.starts_with(folder) } else { path.contains(folder) };
        let has_name = move |place: &Self| place.names.iter().any(|pattern| name_matches(pattern, name));
        move |places| places.iter().any(|place| has_name(place) && is_in(place.folder))
    }
}

/// Whether a package manager put the file there, as part of a library.
pub fn is_installed_library(path: &str) -> bool {
    ["/node_modules/", "/site-packages/", "/dist-packages/"].iter().any(|folder| path.contains(folder))
}

/// The link to the program that a process runs.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

pub fn is_chromium(path: &str) -> bool {
    super::pattern::pattern!(NAME, r"^((google-)?chrom(e|ium)(-\w+)*|headless_shell|msedge)$");
    NAME.is_in(file_name(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_prefix_is_not_containment() {
        assert!(is_within("/srv/data/a", "/srv/data"));
        assert!(is_within("/srv/data", "/srv/data/"));
        assert!(is_within("/srv", "/"));
        assert!(!is_within("/srv/data-private", "/srv/data"));
    }

    #[test]
    fn a_star_stands_for_any_stretch_of_a_name() {
        for (pattern, name) in [("*", ""), ("", ""), ("a*", "a"), ("*.pem", ".pem"), ("a*z", "az"), ("é*é", "été")]
        {
            assert!(name_matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("", "a"), ("a", ""), ("a*a", "a"), ("*.pem", "a.pum"), ("abc", "adc")] {
            assert!(!name_matches(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn dots_are_folded() {
        assert_eq!(absolute("/a/b", "../c//./d"), "/a/c/d");
        assert_eq!(absolute("/a", "/../../x"), "/x");
    }
}
