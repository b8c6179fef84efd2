//! A virtual environment in the cache. While packages are fetched it holds only `guard.py`, and they are installed
//! beside it, so that its interpreter never loads one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::installer::{Additions, Installer, words};
use super::versions::numbers;
use crate::packages::downloader::{is_unreachable, quoted};
use crate::packages::{PackageError, refused};
use crate::sandbox::children;

pub const ENVIRONMENT: &str = "environment";
/// Below the home. `guard.py` knows some of these too.
pub const WORK: &str = "work";
pub const STAGING: &str = "work/staging";
pub const GUARD: &str = "mcp_behave_guard";

pub struct Environment {
    /// The folder that holds it.
    pub home: PathBuf,
    /// Its base, since a wheel could replace the environment's own `python`.
    pub interpreter: PathBuf,
    pub version: Vec<u32>,
    pub site_packages: PathBuf,
}

/// Why no interpreter fits a request, as the end of a sentence.
pub struct NoPython {
    pub reason: &'static str,
    pub output: String,
}

impl Environment {
    /// `python` is a version, a range or a path. If none is installed, `download` is what uv may fetch.
    pub async fn create(
        home: &Path,
        python: Option<&str>,
        download: Option<&str>,
        installer: &Installer<'_>,
    ) -> Result<Result<Self, NoPython>, PackageError> {
        let folder = home.join(ENVIRONMENT);
        for old in [&folder, &home.join(WORK)] {
            let _ = fs::remove_dir_all(old);
        }
        ["sources", "missing", "links"].iter().try_for_each(|name| fs::create_dir_all(home.join(WORK).join(name)))?;
        mark_as_generated(&home.join(WORK))?;
        // Else uv would look for one in the folders above.
        fs::write(home.join("uv.toml"), "")?;
        let created = match installer.uses_pip() {
            true => create_with_venv(home, python, installer).await?,
            false => create_with_uv(home, python, download, installer).await?,
        };
        if let Err(missing) = created {
            return Ok(Err(missing));
        }
        let config = fs::read_to_string(folder.join("pyvenv.cfg"))?;
        let version = config.lines().find_map(|line| line.strip_prefix("version")?.split_once('='));
        let site_packages = site_packages(&folder).next().ok_or_else(|| io::Error::other("no site-packages"))?;
        fs::write(site_packages.join(format!("{GUARD}.py")), include_str!("guard.py"))?;
        fs::write(site_packages.join(format!("{GUARD}.pth")), format!("import {GUARD}\n"))?;
        let (interpreter, version) =
            (folder.join("bin/python").canonicalize()?, numbers(version.unwrap_or_default().1));
        let environment = Self { home: home.to_owned(), interpreter, version, site_packages };
        environment.check_guard(installer).await.map(|()| Ok(environment))
    }

    /// It is all that keeps uv from building with the network.
    async fn check_guard(&self, installer: &Installer<'_>) -> Result<(), PackageError> {
        if installer.uses_pip() {
            // There it is the program, and not imported.
            return Ok(fs::remove_file(self.site_packages.join(format!("{GUARD}.pth")))?);
        }
        let outcome =
            installer.attempt(&self.home, words("environment/bin/python -c pass"), Additions::default()).await?;
        if !outcome.succeeded && outcome.stdout.contains("stopped a build") {
            return Ok(());
        }
        let problem = format!("{} cannot be kept from running a package's code", self.interpreter.display());
        refused(problem + &quoted(outcome.stderr.lines()), "choose another with `--python`, of version 3.8 or later")
    }

    /// Moves the packages in, after which no installer may use it.
    pub fn finish(&self) -> io::Result<()> {
        for name in [format!("{GUARD}.pth"), format!("{GUARD}.py")] {
            let _ = fs::remove_file(self.site_packages.join(name));
        }
        merge(&self.home.join(STAGING), &self.home.join(ENVIRONMENT))?;
        fs::remove_file(self.home.join("uv.toml"))?;
        fs::remove_dir_all(self.home.join(WORK))
    }
}

async fn create_with_venv(
    home: &Path,
    python: Option<&str>,
    installer: &Installer<'_>,
) -> Result<Result<(), NoPython>, PackageError> {
    let is_number = |request: &&str| request.starts_with(|c: char| c.is_ascii_digit());
    let name = python.filter(is_number).map_or(python.unwrap_or("python3").to_owned(), |it| format!("python{it}"));
    let Some(program) = installer.host.find_program(&name, installer.host.path()) else {
        return Ok(Err(NoPython { reason: "is not installed", output: String::new() }));
    };
    let command = [vec![program.display().to_string()], words("-m venv --without-pip environment")].concat();
    let outcome = installer.attempt(home, command, Additions::default()).await?;
    Ok(if outcome.succeeded { Ok(()) } else { Err(NoPython { reason: "does not work", output: outcome.stderr }) })
}

async fn create_with_uv(
    home: &Path,
    python: Option<&str>,
    download: Option<&str>,
    installer: &Installer<'_>,
) -> Result<Result<(), NoPython>, PackageError> {
    let arguments = |python: Option<&str>| {
        words("venv --no-project environment").into_iter().chain(python.map(|it| format!("--python={it}"))).collect()
    };
    let variables = vec![("UV_PYTHON_DOWNLOADS", "never".to_owned())];
    let mut outcome = installer.uv(home, arguments(python), Additions { variables, files: Vec::new() }).await?;
    if outcome.stderr.contains("No interpreter found") {
        // As the user's settings allow, but into our cache.
        let folder = installer.downloader.cache.downloads()?.join("python");
        let mut variables = vec![("UV_PYTHON_INSTALL_DIR", folder.display().to_string())];
        let impatient = [("UV_HTTP_RETRIES", "0"), ("UV_HTTP_CONNECT_TIMEOUT", "5")].into_iter();
        let impatient = impatient.filter(|(name, _)| !installer.host.variables.contains_key(*name));
        variables.extend(impatient.map(|(name, value)| (name, value.to_owned())));
        (installer.downloader.announce)(format!("Python {}", python.unwrap_or_default()).trim());
        outcome =
            installer.uv(home, arguments(download.or(python)), Additions { variables, files: Vec::new() }).await?;
    }
    let reason = match &outcome.stderr {
        _ if outcome.succeeded => return Ok(Ok(())),
        output if output.contains("download is available") => "is not installed, and uv is set not to download it",
        output if output.contains("Failed to download") || is_unreachable(output) => {
            "is not installed, and could not be downloaded"
        }
        output if output.contains("No interpreter found") => "is not installed, and uv knows no download of it",
        _ => "could not be set up",
    };
    Ok(Err(NoPython { reason, output: outcome.stderr }))
}

/// What is there already stays.
fn merge(from: &Path, into: &Path) -> io::Result<()> {
    for path in children(from) {
        let target = into.join(path.file_name().unwrap_or_default());
        if target.symlink_metadata().is_err() {
            fs::rename(path, target)?;
        } else if target.is_dir() && !path.is_symlink() {
            merge(&path, &target)?;
        }
    }
    Ok(())
}

/// The search for the user's secrets then leaves it out, and swaps nothing in it for a decoy.
pub fn mark_as_generated(folder: &Path) -> io::Result<()> {
    fs::write(folder.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")
}

pub fn site_packages(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(&environment.join("lib")).map(|python| python.join("site-packages")).filter(|folder| folder.is_dir())
}
