//! Fetches one commit of a Git repository, and runs nothing of it: no hook, filter or remote helper. The user's own
//! settings, such as credentials and `insteadOf`, serve the fetch. The checkout is made without them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::downloader::{Job, Outcome, is_unreachable, quoted};
use super::{Downloader, Origin, PackageError, archive, refused};
use crate::sandbox::{Host, children};
use crate::secrets::values::redact_url;
use crate::text::escape_control;
use crate::text::paths::file_name;

const MAX_SUBMODULES: usize = 100;
const FETCHED_REF: &str = "refs/fetched";
const SAFE_SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.logAllRefUpdates=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.recurseSubmodules=false",
    "submodule.recurse=false",
];
const USER_VARIABLES: &[&str] = &[
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "GH_TOKEN",
    "GITHUB_TOKEN",
];

/// Checks `reference` (a branch, tag or commit; else the default branch) out in `folder`, with its `.git` and its
/// submodules, and returns the commit. `url` is as Git takes it, without `git+`. `folder` must be new or empty.
pub(super) async fn fetch(
    url: &str,
    reference: Option<&str>,
    origin: Origin,
    folder: &Path,
    downloader: &Downloader<'_>,
) -> Result<String, PackageError> {
    check(url, origin)?;
    let commit = Repository { url, folder, downloader }.check_out(reference).await?;
    let mut pending = Repository { url, folder, downloader }.submodules().await?;
    let mut count = 0;
    while let Some(Submodule { url, folder, commit }) = pending.pop() {
        count += 1;
        let too_many = (count > MAX_SUBMODULES).then_some("there are too many");
        if let Some(fault) = fault_of(&url, Origin::Package).or(too_many) {
            downloader.note(format!("the submodule {}, which was not fetched: {fault}", shown(&url)), None);
            continue;
        }
        let repository = Repository { url: &url, folder: &folder, downloader };
        repository.check_out(Some(&commit)).await?;
        pending.extend(repository.submodules().await?);
    }
    archive::remove_escaping_links(folder)?;
    Ok(commit)
}

/// The names of a repository's tags. `folder` is made, and stays empty.
pub(super) async fn tags(
    url: &str,
    origin: Origin,
    folder: &Path,
    downloader: &Downloader<'_>,
) -> Result<Vec<String>, PackageError> {
    check(url, origin)?;
    fs::create_dir_all(folder)?;
    let repository = Repository { url, folder, downloader };
    let listed = repository.as_user(&["ls-remote", "--tags", "--refs", url], &repository.settings().await?).await?;
    let names = listed.stdout.lines().filter_map(|line| Some(line.split_once("\trefs/tags/")?.1.to_owned()));
    if listed.succeeded { Ok(names.collect()) } else { repository.explain_failure(&listed.stderr) }
}

fn check(url: &str, origin: Origin) -> Result<(), PackageError> {
    let Some(fault) = fault_of(url, origin) else { return Ok(()) };
    let help = "clone it yourself if you trust it, and name that folder instead";
    refused(format!("the repository {} is not fetched: {fault}", shown(url)), help)
}

fn shown(url: &str) -> String {
    escape_control(&redact_url(url)).into_owned()
}

fn fault_of(url: &str, origin: Origin) -> Option<&'static str> {
    let has_known_scheme = ["https://", "http://", "ssh://", "git://"].iter().any(|scheme| url.starts_with(scheme));
    if local_path(url).is_some() {
        (origin == Origin::Package).then_some("a package may not ask for a repository of this machine")
    } else if url.starts_with('-') || url.contains(char::is_control) || !(has_known_scheme || is_scp_like(url)) {
        Some("only HTTP, SSH and Git's own protocol are used")
    } else {
        // With an `insteadOf`, it could lead out of the user's mirror.
        url.replace("%2e", ".").replace("%2E", ".").contains("..").then_some("its path holds `..`")
    }
}

/// As in `git@host:owner/name`.
fn is_scp_like(url: &str) -> bool {
    url.split_once(':').is_some_and(|(host, path)| !host.contains('/') && !path.starts_with([':', '/']))
}

fn local_path(url: &str) -> Option<PathBuf> {
    let from_url = || url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok();
    if url.starts_with('/') { Some(url.into()) } else { from_url() }
}

struct Submodule {
    url: String,
    folder: PathBuf,
    commit: String,
}

struct Repository<'a> {
    url: &'a str,
    folder: &'a Path,
    downloader: &'a Downloader<'a>,
}

impl Repository<'_> {
    async fn check_out(&self, reference: Option<&str>) -> Result<String, PackageError> {
        let wanted = reference.filter(|reference| !reference.is_empty()).unwrap_or("HEAD");
        if wanted.starts_with(['-', '+']) || wanted.contains(|c: char| c.is_control() || " :*?[\\".contains(c)) {
            return refused(format!("`{}` is no branch, tag or commit", escape_control(wanted)), "check the URL");
        }
        fs::create_dir_all(self.folder)?;
        self.locally(&["init", "--quiet", "--template="]).await?;
        let settings = self.settings().await?;

        let refspec = format!("{wanted}:{FETCHED_REF}");
        let mut fetched = self.as_user(&["fetch", "--quiet", "--depth=1", self.url, &refspec], &settings).await?;
        let mut revision = FETCHED_REF;
        // A short commit id is found only in the whole history, and a plain file server cannot cut the history.
        if !fetched.succeeded && !is_unreachable(&fetched.stderr) {
            let is_id = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
            let refspec = if is_id { "refs/heads/*:refs/remotes/origin/*" } else { &refspec };
            fetched = self.as_user(&["fetch", "--quiet", "--tags", self.url, refspec], &settings).await?;
            revision = if is_id { wanted } else { revision };
        }
        if !fetched.succeeded {
            return self.explain_failure(&fetched.stderr);
        }
        // It holds the URL, and so perhaps a password.
        let _ = fs::remove_file(self.folder.join(".git/FETCH_HEAD"));
        let Ok(commit) = self.locally(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).await else {
            return self.explain_failure(&format!("couldn't find remote ref {wanted}"));
        };
        self.locally(&["checkout", "--quiet", "--detach", commit.trim()]).await?;
        Ok(commit.trim().to_owned())
    }

    async fn settings(&self) -> Result<Vec<PathBuf>, PackageError> {
        let settings = settings(self.downloader.host);
        let real_url = self.as_user(&["ls-remote", "--get-url", self.url], &settings).await?.stdout;
        Ok([settings, needed_to_reach(real_url.trim(), self.downloader.host)].concat())
    }

    /// `git submodule` is not used, since it would check out with the user's filters.
    async fn submodules(&self) -> Result<Vec<Submodule>, PackageError> {
        if !self.folder.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let list = ["config", "--blob", "HEAD:.gitmodules", "--no-includes", "--null", "--list"];
        let config = self.locally(&list).await.unwrap_or_default();
        let entries = || config.split('\0').filter_map(|entry| entry.split_once('\n'));
        let files = self.locally(&["ls-files", "--stage", "-z"]).await?;
        let submodule = |line: &str| {
            let (commit, path) = line.strip_prefix("160000 ")?.split_once(" 0\t")?;
            let name = entries().find_map(|(key, value)| key.strip_suffix(".path").filter(|_| value == path))?;
            let (_, url) = entries().find(|(key, _)| key.strip_suffix(".url") == Some(name))?;
            let folder = self.folder.join(path);
            let is_plain = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
                && folder.canonicalize().ok()? == self.folder.canonicalize().ok()?.join(path);
            is_plain.then(|| Submodule { url: relative_to(self.url, url), folder, commit: commit.to_owned() })
        };
        Ok(files.split('\0').filter_map(submodule).collect())
    }

    /// With no settings, Git knows no filter that `.gitattributes` could name.
    async fn locally(&self, arguments: &[&str]) -> Result<String, PackageError> {
        let variables = [("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ALLOW_PROTOCOL", "none")];
        let nowhere = ["GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME"].map(|name| (name, "/dev/null"));
        let outcome = self.git(arguments, variables.into_iter().chain(nowhere), &[]).await?;
        if outcome.succeeded { Ok(outcome.stdout) } else { self.explain_failure(&outcome.stderr) }
    }

    async fn as_user(&self, arguments: &[&str], settings: &[PathBuf]) -> Result<Outcome, PackageError> {
        let given = &self.downloader.host.variables;
        let theirs = USER_VARIABLES.iter().filter_map(|name| Some((*name, given.get(*name)?.as_str())));
        // `file` is for what the user typed, or put in an `insteadOf`.
        let ours = [
            ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_LAZY_FETCH", "1"),
        ];
        self.git(arguments, theirs.chain(ours), settings).await
    }

    async fn git(
        &self,
        arguments: &[&str],
        variables: impl Iterator<Item = (&'static str, &str)>,
        settings: &[PathBuf],
    ) -> Result<Outcome, PackageError> {
        let safe = SAFE_SETTINGS.iter().flat_map(|setting| ["-c", *setting]);
        let command = ["git"].into_iter().chain(safe).chain(arguments.iter().copied()).map(String::from).collect();
        let variables = variables.chain([("LC_ALL", "C")]).map(|(name, value)| (name, value.to_owned())).collect();
        self.downloader.attempt(Job { command, folder: self.folder, variables, settings: settings.to_vec() }).await
    }

    fn explain_failure<T>(&self, output: &str) -> Result<T, PackageError> {
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        let (cause, help) = if is_unreachable(output) {
            ("its host cannot be reached", "check your network and proxy; or clone it elsewhere, and name that folder")
        } else if mentions(&["couldn't find remote ref", "not our ref"]) {
            ("it has no such branch, tag or commit", "check that part of the URL")
        } else {
            ("it is missing, private or damaged", "check the URL; if `git clone` takes it, name the clone's folder")
        };
        refused(format!("git could not fetch {}: {cause}{}", shown(self.url), quoted(output.lines())), help)
    }
}

/// A submodule's URL may start with `./` or `../`.
fn relative_to(base: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut base = base.trim_end_matches('/');
    let host_start = base.find("://").map_or(0, |at| at + 3);
    url = url.trim_start_matches("./");
    while let Some(rest) = url.strip_prefix("../") {
        // Never past the host, which the user's credentials in the URL are for.
        base = base.rfind('/').filter(|at| *at >= host_start).map_or(base, |at| &base[..at]);
        url = rest;
    }
    format!("{base}/{url}")
}

fn settings(host: &Host) -> Vec<PathBuf> {
    let config = host.variables.get("XDG_CONFIG_HOME").map_or_else(|| host.home.join(".config"), PathBuf::from);
    let named = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(|name| host.variables.get(name));
    let at_home = [".gitconfig", ".git-credentials", ".netrc"].map(|name| host.home.join(name));
    let in_config = ["git/config", "git/credentials", "gh/hosts.yml", "gh/config.yml"].map(|name| config.join(name));
    let all = named.map(PathBuf::from).chain(at_home).chain(in_config).chain(["/etc/gitconfig".into()]);
    all.filter(|path| path.is_file()).collect()
}

fn needed_to_reach(url: &str, host: &Host) -> Vec<PathBuf> {
    if let Some(path) = local_path(url) {
        return vec![format!("{}.git", path.display()).into(), path].into_iter().filter(|path| path.exists()).collect();
    }
    let is_for_ssh = |name: &str| ["config", "known_hosts"].contains(&name) || name.starts_with("id_");
    let files = children(&host.home.join(".ssh")).filter(|path| is_for_ssh(file_name(&path.to_string_lossy())));
    files.filter(|_| url.starts_with("ssh://") || is_scp_like(url)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_user_may_name_a_local_repository_and_nobody_a_remote_helper() {
        for (url, by_user, by_package) in [
            ("https://git.test/a/b.git", true, true),
            ("git@git.test:a/b", true, true),
            ("file:///srv/a", true, false),
            ("/srv/a", true, false),
            ("ext::sh -c id", false, false),
            ("helper://git.test/a", false, false),
            ("--upload-pack=a:b", false, false),
            ("https://git.test/../a", false, false),
        ] {
            let fetched = [Origin::User, Origin::Package].map(|origin| fault_of(url, origin).is_none());
            assert_eq!(fetched, [by_user, by_package], "{url}");
        }
    }

    #[test]
    fn a_relative_submodule_stays_on_its_host() {
        assert_eq!(relative_to("https://git.test/a/b.git", "../c.git"), "https://git.test/a/c.git");
        assert_eq!(relative_to("https://git.test/a", "../../../other.test/c"), "https://git.test/other.test/c");
    }
}
