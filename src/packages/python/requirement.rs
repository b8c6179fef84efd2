//! One requirement, as PEP 508 or a command line spells it. An installer is given only what was understood here.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::packages::{PackageError, refused};
use crate::secrets::values::redact_url;
use crate::text::pattern::pattern;
use crate::text::{escape_control, shorten};

const ARCHIVE_ENDINGS: &[&str] = &[".whl", ".tar.gz", ".tgz", ".tar", ".zip"];

/// Who asks for something, which decides what it may name.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Asker {
    #[default]
    User,
    /// A project, script or list on this machine. It may be the server's own.
    LocalFile,
    /// A fetched package, with the folder that holds all of it.
    Fetched(PathBuf),
    /// Code that ran in a build, and could put what it saw into a URL.
    Build,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Git {
        url: String,
        reference: Option<String>,
        subdirectory: String,
    },
    Url {
        url: String,
        sha256: Option<String>,
        subdirectory: String,
    },
    Path {
        path: PathBuf,
        is_editable: bool,
    },
    /// By name, but only from the index with this URL.
    Index(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirement {
    /// Normalized. It is empty for a bare URL or path.
    pub name: String,
    pub extras: Vec<String>,
    pub versions: String,
    pub marker: String,
    pub hashes: Vec<String>,
    /// `None` for a name that is looked up in the indexes.
    pub location: Option<Location>,
    pub asker: Asker,
}

impl Requirement {
    /// Paths are relative to `base`. It also takes uvx's `name@1.0` and `name@latest`.
    pub fn parse(text: &str, base: &Path, asker: &Asker) -> Result<Self, PackageError> {
        Self::understand(text.trim(), base).map(|it| Self { asker: asker.clone(), ..it }).map_or_else(
            || {
                let problem = format!("`{}` is no requirement", escape_control(&shorten(&redact_url(text), 200)));
                refused(problem, "write it as `name`, `name==1.0`, `name @ git+https://…`, a URL or a path")
            },
            Ok,
        )
    }

    fn understand(text: &str, base: &Path) -> Option<Self> {
        pattern!(
            NAMED,
            r"^([a-z0-9][\w.-]*)\s*(?:\[([\w\s,.-]*)\])?\s*(?:@\s*(.+)|\(?([<>=!~][\w\s.,<>=!~*+-]*)?\)?)$"
        );
        pattern!(UNNAMED, r"^(.+?)(?:\[([\w\s,.-]*)\])?$");
        pattern!(MARKER, r#"^(.*?)\s*;\s*([\w .,<>=!~*+()-]*["'][\w .,<>=!~*+()"'-]*)$"#);
        let marked = MARKER.find(text).and_then(|found| found.group(1).zip(found.group(2)));
        let (text, marker) = marked.unwrap_or((text, ""));
        let mut requirement = Self { marker: marker.to_owned(), ..Self::default() };
        let found = match NAMED.find(text).filter(|found| !is_archive(found.value())) {
            Some(found) => {
                requirement.name = normalized(found.value());
                match found.group(3) {
                    None => requirement.versions = found.group(4).unwrap_or_default().split_whitespace().collect(),
                    Some("latest") => {}
                    Some(version) if is_version(version) => requirement.versions = format!("=={version}"),
                    Some(place) => requirement.locate(place, base)?,
                }
                found
            }
            None => {
                let found = UNNAMED.find(text)?;
                requirement.locate(found.value(), base)?;
                found
            }
        };
        requirement.add_extras(found.group(2).unwrap_or_default());
        Some(requirement)
    }

    fn add_extras(&mut self, list: &str) {
        self.extras.extend(list.split([',', ' ', '\t']).filter(|extra| is_name(extra)).map(normalized));
    }

    fn locate(&mut self, text: &str, base: &Path) -> Option<()> {
        if !text.contains("://") && !text.starts_with("file:") {
            let is_path = text.starts_with('.') || text.contains('/') || is_archive(text);
            self.location = Some(Location::Path { path: base.join(text).components().collect(), is_editable: false });
            return is_path.then_some(());
        }
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        let option = |name: &str| fragment.split('&').find_map(|part| part.strip_prefix(name)).map(decoded);
        let subdirectory = option("subdirectory=").unwrap_or_default();
        if let Some(egg) = option("egg=") {
            self.add_extras(egg.split(['[', ']']).nth(1).unwrap_or_default());
        }
        self.location = Some(if let Some(url) = git_url(url) {
            // An `@` before the path belongs to the login.
            let path_start = url.find("://").and_then(|at| Some(at + 3 + url[at + 3..].find('/')?))?;
            let at = url.rfind('@').filter(|at| *at > path_start);
            let reference = at.map(|at| decoded(&url[at + 1..]));
            Location::Git { url: url[..at.unwrap_or(url.len())].to_owned(), reference, subdirectory }
        } else if let Some(path) = url.strip_prefix("file:") {
            let path = path.strip_prefix("//localhost").or(path.strip_prefix("//")).unwrap_or(path);
            let path = base.join(decoded(path)).join(subdirectory).components().collect();
            Location::Path { path, is_editable: false }
        } else if url.starts_with("https://") || url.starts_with("http://") {
            Location::Url { url: url.to_owned(), sha256: option("sha256="), subdirectory }
        } else {
            return None;
        });
        Some(())
    }

    pub fn editable(mut self) -> Self {
        if let Some(Location::Path { is_editable, .. }) = &mut self.location {
            *is_editable = true;
        }
        self
    }

    /// The same, where `marker` holds as well.
    pub fn only_if(mut self, marker: &str) -> Self {
        self.marker = match (self.marker.as_str(), marker) {
            ("", only) | (only, "") => only.to_owned(),
            (one, other) => format!("({one}) and ({other})"),
        };
        self.marker.retain(|c| !c.is_control() && !"#$\\".contains(c));
        self
    }

    pub fn is_exact(&self) -> bool {
        self.location.is_none() && self.versions.starts_with("==") && !self.versions.contains('*')
    }

    /// For an installer, by name or else from this file.
    pub fn line(&self, file: Option<&Path>) -> String {
        let extras = if self.extras.is_empty() { String::new() } else { format!("[{}]", self.extras.join(",")) };
        let url = file.and_then(|file| url::Url::from_file_path(file).ok());
        let from = url.map_or_else(|| self.versions.clone(), |url| format!(" @ {url}"));
        let marker = if self.marker.is_empty() { "" } else { " ; " };
        format!("{}{extras}{from}{marker}{}", self.name, self.marker)
    }
}

/// For people, without secrets.
impl std::fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = match &self.location {
            None | Some(Location::Index(_)) => return write!(formatter, "{}{}", self.name, self.versions),
            Some(Location::Git { url, reference: Some(reference), .. }) => format!("git+{url}@{reference}"),
            Some(Location::Git { url, .. }) => format!("git+{url}"),
            Some(Location::Url { url, .. }) => url.clone(),
            Some(Location::Path { path, .. }) => path.display().to_string(),
        };
        let at = if self.name.is_empty() { "" } else { " @ " };
        write!(formatter, "{}{at}{}", self.name, escape_control(&shorten(&redact_url(&place), 200)))
    }
}

/// uv also takes a repository's plain address.
fn git_url(url: &str) -> Option<&str> {
    pattern!(REPOSITORY, r"^git://|^https?://.*\.git(@[^@]*)?$");
    url.strip_prefix("git+").or(REPOSITORY.is_in(url).then_some(url))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn is_archive(name: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub fn is_version(text: &str) -> bool {
    pattern!(VERSION, r"^v?\d[\w.!+*-]*$");
    VERSION.is_in(text) && !is_archive(text)
}

pub fn is_name(text: &str) -> bool {
    pattern!(NAME, r"^[a-z0-9][\w.-]*$");
    NAME.is_in(text) && !is_archive(text)
}

pub fn normalized(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// `--with a,b`. A comma also divides extras, and the bounds of a version.
pub fn split_list(list: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, sign) in list.char_indices() {
        depth += i32::from(sign == '[') - i32::from(sign == ']');
        if sign == ',' && depth == 0 && !list[at + 1..].trim_start().starts_with(['<', '>', '=', '!', '~']) {
            items.push(&list[start..at]);
            start = at + 1;
        }
    }
    items.into_iter().chain([&list[start..]]).map(str::trim).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_understood() {
        for (text, line, shown) in [
            ("A_b[X, y]@1.0", "a-b[x,y]==1.0", "a-b==1.0"),
            ("a@latest", "a", "a"),
            ("a (>=1, <2) ; extra == 'x'", "a>=1,<2 ; extra == 'x'", "a>=1,<2"),
            ("a@git+ssh://git@git.test/a@v/1#subdirectory=b", "a", "a @ git+ssh://git@git.test/a@v/1"),
            ("git+https://git.test/a#egg=a[x]", "[x]", "git+https://git.test/a"),
            (
                "a @ https://files.test/a;1.zip ; os_name == 'nt'",
                "a ; os_name == 'nt'",
                "a @ https://files.test/a;1.zip",
            ),
            (".[x]", "[x]", "/base"),
            ("a-1.0.tar.gz", "", "/base/a-1.0.tar.gz"),
            ("a @ file:///my%20a", "a", "a @ /my a"),
        ] {
            let requirement = Requirement::parse(text, Path::new("/base"), &Asker::User).unwrap();
            assert_eq!((&*requirement.line(None), &*requirement.to_string()), (line, shown), "{text}");
        }
        for text in ["--index-url=x", "a\n-e b", "a b", "a @ hg+https://hg.test/a", "a==${TOKEN}", ""] {
            assert!(Requirement::parse(text, Path::new("/"), &Asker::User).is_err(), "{text}");
        }
    }

    #[test]
    fn a_list_is_split_only_between_requirements() {
        assert_eq!(split_list("a,b[x,y], c>=1,<2"), ["a", "b[x,y]", "c>=1,<2"]);
    }
}
