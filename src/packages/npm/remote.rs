//! A package that is no registry's: a Git repository or a tarball's URL, as npm-package-arg reads them.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::text::pattern::pattern;

/// Each by its shortcut.
const FORGES: [(&str, &str); 5] = [
    ("github", "github.com"),
    ("gitlab", "gitlab.com"),
    ("bitbucket", "bitbucket.org"),
    ("gist", "gist.github.com"),
    ("sourcehut", "git.sr.ht"),
];

#[derive(Debug, PartialEq)]
pub enum Remote {
    Git(Repository),
    Tarball(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct Repository {
    pub url: String,
    /// For one of the forges that npm knows, where it tries HTTPS first.
    pub ssh_url: Option<String>,
    pub reference: Option<String>,
    /// The highest tag in this range is meant.
    pub range: Option<String>,
    pub subfolder: Option<String>,
}

impl Remote {
    /// `spec` is without a name before it. `None` for a range, a tag, an alias or a path.
    pub fn parse(spec: &str) -> Option<Self> {
        pattern!(SHORTHAND, r"^[^\s/:@.~-][^\s/:@]*/[^\s/:@]+$");
        pattern!(SCP_LIKE, r"^(?:git\+ssh://)?((?:[^@/:]+@)?[^@/:]+\.[^@/:]+):([^/].*)$");
        pattern!(PORT, r"^\d+(/|$)");
        let (address, fragment) = spec.split_once('#').unwrap_or((spec, ""));
        let shortcut = |(name, host): &(&str, &str)| {
            Some(format!(
                "git+https://{host}/{}",
                address.strip_prefix(name)?.strip_prefix(':')?.trim_start_matches('/')
            ))
        };
        let scp_like = SCP_LIKE.find(address).and_then(|found| found.group(1).zip(found.group(2)));
        let scp_like = scp_like.filter(|(_, path)| !PORT.is_in(path));
        let url = match scp_like {
            _ if SHORTHAND.is_in(address) => format!("git+https://github.com/{address}"),
            Some((host, path)) => format!("git+ssh://{host}/{path}"),
            None => FORGES.iter().find_map(shortcut).unwrap_or(address.to_owned()),
        };
        let url = Url::parse(&url).ok()?;
        let is_git = url.scheme() == "git" || url.scheme() == "ssh" || url.scheme().starts_with("git+");
        let is_web = ["http", "https"].contains(&url.scheme());
        let mut repository = match on_forge(&url, is_git).filter(|_| is_git || is_web) {
            Some(repository) => repository,
            None if is_git => {
                let as_typed = scp_like.map(|(host, path)| format!("{host}:{path}"));
                let url = as_typed.unwrap_or(url.as_str().trim_start_matches("git+").to_owned());
                Repository { url, ..Repository::default() }
            }
            None => return is_web.then(|| Self::Tarball(url.into())),
        };
        for part in percent_decode_str(fragment).decode_utf8_lossy().split("::").filter(|part| !part.is_empty()) {
            match part.split_once(':') {
                None => repository.reference = Some(part.to_owned()),
                Some(("semver", range)) => repository.range = Some(range.to_owned()),
                Some(("path", path)) => repository.subfolder = Some(path.trim_matches('/').to_owned()),
                Some(_) => {}
            }
        }
        Some(Self::Git(repository))
    }
}

/// A forge's other URLs, such as those of its archives, are downloads.
fn on_forge(url: &Url, is_git: bool) -> Option<Repository> {
    let named = url.host_str()?.trim_start_matches("www.");
    let (forge, host) = FORGES.into_iter().find(|(_, host)| *host == named && url.port().is_none())?;
    let parts: Vec<&str> = url.path().trim_matches('/').split('/').collect();
    let is_archive = parts.contains(&"-") || parts.iter().any(|part| part.ends_with(".tgz") || part.contains(".tar"));
    let (parts, reference) = match (forge, &parts[..]) {
        ("github", [owner, name, "tree", reference, ..]) => (vec![*owner, *name], Some(reference.to_string())),
        ("gist", [id] | [_, id]) => (vec![*id], None),
        (_, [_, _]) => (parts, None),
        ("gitlab", [_, _, ..]) if is_git || !is_archive && parts[0] != "api" => (parts, None),
        _ => return None,
    };
    let path = parts.join("/");
    let path =
        format!("{}{}", path.strip_suffix(".git").unwrap_or(&path), if forge == "sourcehut" { "" } else { ".git" });
    let login = url.authority().rsplit_once('@').filter(|_| url.scheme().contains("http"));
    let login = login.map(|(login, _)| format!("{login}@")).unwrap_or_default();
    let (url, ssh_url) = (format!("https://{login}{host}/{path}"), Some(format!("git@{host}:{path}")));
    Some(Repository { url, ssh_url, reference, ..Repository::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_leads_to_its_repository_or_download() {
        for (spec, expected) in [
            ("a/b", "git https://github.com/a/b.git"),
            ("github:a/b#next", "git https://github.com/a/b.git next"),
            ("gitlab:a/b/c#semver:%5E1::path:d", "git https://gitlab.com/a/b/c.git ^1 d"),
            ("git@github.com:a/b.git", "git https://github.com/a/b.git"),
            ("git+ssh://git@github.com/a/b.git#1", "git https://github.com/a/b.git 1"),
            ("https://github.com/a/b/tree/next", "git https://github.com/a/b.git next"),
            ("git+https://user:word@github.com/a/b", "git https://user:word@github.com/a/b.git"),
            ("git+ssh://git@git.test:a/b.git", "git git@git.test:a/b.git"),
            ("git+ssh://git@git.test:2222/a.git", "git ssh://git@git.test:2222/a.git"),
            ("git+http://127.0.0.1:8/a.git#v1", "git http://127.0.0.1:8/a.git v1"),
            ("git+file:///srv/a", "git file:///srv/a"),
            ("https://github.com/a/b/archive/main.tar.gz", "get https://github.com/a/b/archive/main.tar.gz"),
            ("https://files.test/a@1", "get https://files.test/a@1"),
            ("^1.2", ""),
            ("npm:@a/b@1", ""),
            ("@a/b", ""),
            ("./a/b", ""),
            ("file:a/b", ""),
        ] {
            let described = match Remote::parse(spec) {
                Some(Remote::Git(Repository { url, reference, range, subfolder, .. })) => {
                    let words = [Some(url), reference, range, subfolder].into_iter().flatten();
                    format!("git {}", words.collect::<Vec<_>>().join(" "))
                }
                Some(Remote::Tarball(url)) => format!("get {url}"),
                None => String::new(),
            };
            assert_eq!(described, expected, "{spec}");
        }
    }
}
