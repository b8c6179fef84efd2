//! One run of the installer: its input, and why it failed.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::environment::{GUARD, STAGING, WORK};
use super::indexes::pinning_project;
use super::installed::distributions;
use super::installer::words;
use super::requirement::{Asker, Requirement};
use super::resolution::{Resolution, Supplied, placeholder_id};
use crate::packages::downloader::{Outcome, is_unreachable, quoted};
use crate::packages::{PackageError, refused};
use crate::sandbox::children;
use crate::secrets::values::redact_url;
use crate::text::escape_control;

/// uv builds for its own backend without an interpreter, which could pack any file that uv sees. This rules that out.
const NO_BUILT_IN_BACKEND: &str = "uv-build==0";

impl Resolution<'_> {
    pub async fn run_installer(&self) -> Result<Outcome, PackageError> {
        let (installer, home) = (self.installer, &self.environment.home);
        let _ = fs::remove_dir_all(home.join(STAGING));
        self.write_input()?;
        let mut more = installer.for_indexes(self.index_urls());
        more.files.extend([home.join("uv.toml"), home.join("work/pins/pyproject.toml")]);
        let mut arguments = words("install --no-build-isolation --prefix work/staging");
        arguments
            .extend(words("-r work/requirements.in -c work/constraints.in").into_iter().chain(installer.options()));
        if self.made.supplied.iter().any(|supplied| supplied.location.is_none()) {
            // The flag would replace the user's variable.
            let theirs =
                installer.host.variables.get("UV_FIND_LINKS").filter(|_| !installer.run.has("-f --find-links"));
            let theirs = theirs.filter(|_| !installer.uses_pip()).into_iter().flat_map(|list| list.split(','));
            arguments.extend(theirs.chain(["work/links"]).map(|links| format!("--find-links={links}")));
        }
        if installer.uses_pip() {
            let guard = self.environment.site_packages.join(format!("{GUARD}.py")).display().to_string();
            let options =
                words("--verbose --ignore-installed --no-compile --no-warn-conflicts --no-warn-script-location");
            let command = [words("environment/bin/python -I"), vec![guard], arguments, options].concat();
            return installer.attempt(home, command, more).await;
        }
        arguments.extend(words("--python environment --build-constraint work/build.in"));
        arguments.extend(words(if self.needs.overrides.is_empty() { "" } else { "--override work/overrides.in" }));
        arguments.extend(words(if self.pins.is_empty() { "" } else { "-r work/pins/pyproject.toml" }));
        let outcome = installer.uv(home, [words("pip"), arguments].concat(), more).await?;
        let has_built = outcome.stderr.lines().any(|line| line.trim_start().starts_with("Built "));
        if has_built || distributions(&home.join(STAGING)).any(|installed| installed.was_built_by_uv()) {
            let cached = children(&installer.downloader.cache.downloads()?.join("uv"));
            cached.filter(|it| it.to_string_lossy().contains("/sdists-")).try_for_each(fs::remove_dir_all)?;
            return refused("this uv is too old to leave the build of a package to the sandbox", "upgrade uv");
        }
        Ok(outcome)
    }

    fn index_urls(&self) -> impl Iterator<Item = &String> + Clone {
        self.needs.indexes.urls.iter().chain(self.pins.values())
    }

    /// Where the installer finds it. What was built for an index is offered as one version among others.
    pub fn file_of(&self, supplied: &Supplied) -> PathBuf {
        supplied.wheel.path_in(&self.environment.home.join(WORK).join(if supplied.location.is_some() {
            "wheels"
        } else {
            "links"
        }))
    }

    fn line(&self, requirement: &Requirement) -> String {
        if let Some(supplied) = self.supplied_for(requirement).filter(|_| requirement.location.is_some()) {
            let named = Requirement { name: supplied.wheel.name.clone(), ..requirement.clone() };
            return named.line(Some(&self.file_of(supplied)));
        }
        let placeholder = self.environment.home.join(format!("work/missing/{}.tar.gz", placeholder_id(requirement)));
        requirement.line(self.is_missing(requirement).then_some(&placeholder))
    }

    /// A source's hash was checked when it was fetched, and is not that of its wheel.
    fn line_with_hashes(&self, requirement: &Requirement) -> String {
        let is_built = self.made.supplied.iter().any(|supplied| supplied.wheel.name == requirement.name);
        let is_checked = !is_built && requirement.is_exact() && !self.installer.uses_pip();
        let is_hash =
            |hash: &&String| is_checked && hash.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b':');
        let hashes = requirement.hashes.iter().filter(is_hash);
        hashes.fold(self.line(requirement), |line, hash| format!("{line} --hash={hash}")) + "\n"
    }

    fn write_input(&self) -> io::Result<()> {
        let (needs, work) = (self.needs, self.environment.home.join(WORK));
        for supplied in &self.made.supplied {
            let lines = supplied.wheel.requirements.iter().map(|requirement| self.line(requirement));
            supplied.wheel.copy_to(&self.file_of(supplied), lines)?;
        }
        let by_name = |name: &str| Requirement { name: name.to_owned(), ..Requirement::default() };
        let is_replaced = |name: &str| self.supplied_for(&by_name(name)).is_some();
        let is_typed = |name: &str| needs.requirements.iter().any(|it| it.name == name && it.asker == Asker::User);
        let locked =
            needs.locked.iter().filter(|it| self.follows_lock && !is_replaced(&it.name) && !is_typed(&it.name));
        let locked = locked.filter(|it| it.location.is_none() || self.installer.run.has("--frozen"));
        let mut constraints: String =
            needs.constraints.iter().chain(locked).map(|it| self.line_with_hashes(it)).collect();
        // uv takes a URL from a wheel of an index only if it is named here too.
        for supplied in self.made.supplied.iter().filter_map(|it| self.supplied_for(&by_name(&it.wheel.name))) {
            constraints += &(by_name(&supplied.wheel.name).line(Some(&self.file_of(supplied))) + "\n");
        }
        let lines = |list: &[Requirement]| list.iter().map(|it| self.line_with_hashes(it)).collect::<String>();
        let pins = self.pins.clone().into_iter().filter(|(name, _)| !is_replaced(name)).collect();
        fs::create_dir_all(work.join("pins"))?;
        fs::write(work.join("pins/pyproject.toml"), pinning_project(&pins))?;
        fs::write(work.join("requirements.in"), lines(&needs.requirements))?;
        fs::write(work.join("constraints.in"), constraints)?;
        fs::write(work.join("overrides.in"), lines(&needs.overrides))?;
        fs::write(work.join("build.in"), NO_BUILT_IN_BACKEND)?;
        fs::write(self.environment.home.join("uv.toml"), needs.indexes.to_settings())
    }

    pub fn explain_failure(&self, output: &str) -> PackageError {
        let text = output.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let is_refused =
            mentions(&["unauthorized", "forbidden", "lack of valid authentication", "missing credentials"]);
        let mut own_help = String::new();
        let (cause, help) = match self.installer.foreign_index(self.index_urls()) {
            _ if mentions(&["no module named pip"]) => {
                ("this Python has no pip", "install pip, as with `apt install python3-pip`; or use `uvx`")
            }
            _ if mentions(&["hash mismatch"]) => (
                "a file is not the one whose hash the lock or the list holds",
                "use the index that the lock was made with; or if you trust the change, run `uv lock --upgrade`",
            ),
            Some(url) if is_refused => {
                let url = escape_control(&redact_url(url)).into_owned();
                own_help +=
                    &format!("if you trust that index, name it yourself: `--index {url}`, or `--index NAME={url}`");
                ("an index refused, and your logins are withheld since the project names one of its own", &*own_help)
            }
            _ if is_refused => ("the registry refused", "check the package's name, and your login to the registry"),
            _ if mentions(&["was included as a url dependency"]) => (
                "a package of the index needs one from a URL, which uv does not allow",
                "use `pipx run`, or a version of it that needs none",
            ),
            _ if mentions(&["no usable wheels"]) => {
                ("something has no wheel, and building is off", "leave out `--no-build`")
            }
            _ if mentions(&["failed to build", "preparing metadata"]) => (
                "a source distribution is damaged, or builds another version than it states",
                "ask for another version of it with `--with NAME==VERSION`",
            ),
            _ if is_unreachable(&text) => {
                ("the registry cannot be reached", "check your network, proxy and registry settings")
            }
            _ if mentions(&["not found in", "no version", "no matching distribution"]) => (
                "the registry has no such package or version",
                "check the name and version above; if they are a dependency's, try an older release",
            ),
            _ if mentions(&["no solution", "resolutionimpossible"]) => (
                "no set of versions meets all requirements on this machine",
                "loosen one that is named above, or try another `--python`",
            ),
            _ => ("it failed", "see its output above"),
        };
        let name = if self.installer.uses_pip() { "pip" } else { "uv" };
        let lines = quoted(output.lines().filter(|line| !line.starts_with("Using ") && !line.starts_with("warning: ")));
        PackageError::Refused {
            problem: format!("{name} could not download the package: {cause}{lines}"),
            help: help.into(),
        }
    }
}
