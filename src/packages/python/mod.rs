//! Packages of Python, as wheels only: building anything else runs its code.

mod flags;
mod project;

use std::fs;
use std::path::{Path, PathBuf};

use super::cache::Entry;
use super::downloader::Job;
use super::{BUILD_IT_YOURSELF, Downloader, PackageError, PreparedCommand, path_with, refuse_unregistered, refused};
use crate::model::observation::{Package, Registry};
use crate::sandbox::{Host, children};
use crate::text::paths::file_name;
use crate::text::{listed, sha256};
pub use flags::{Invocation, parse};

const ENVIRONMENT: &str = "environment";

pub async fn prepare(run: &Invocation, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    if run.is_project {
        return project::prepare(run, downloader).await;
    }
    let (first, arguments) = (&run.command[0], &run.command[1..]);
    let main = requirement(downloader.host, run.packages.first().unwrap_or(first))?;
    let entry = install(run, vec![main.clone()], downloader).await?;
    let environment = entry.path.join(ENVIRONMENT);
    let name = project_name(&main);
    let Some(dist_info) = distributions(&environment).find(|folder| name_and_version(folder).0 == name) else {
        return refused(format!("{name} is not among what was installed"), "check the package's name");
    };
    let programs = programs_of(&dist_info);
    let program = match &programs[..] {
        _ if !run.packages.is_empty() => first,
        [only] => only,
        all if let Some(program) = all.iter().find(|program| normalized(program) == name) => program,
        all => {
            let problem = format!("{name} has no program of its name; it has: {}", listed(all, 8));
            return refused(problem, format!("name one: `uvx --from {name} PROGRAM`"));
        }
    };
    let version = name_and_version(&dist_info).1;
    Ok(PreparedCommand {
        command: [std::slice::from_ref(program), arguments].concat(),
        package: Some(Package {
            registry: Registry::Pypi,
            name,
            version,
            integrity: integrity(&dist_info),
            is_local: main.starts_with('/'),
            platform: platform(&dist_info),
        }),
        ..in_cache_entry(entry, downloader)
    })
}

pub fn in_environment(environment: &Path, downloader: &Downloader<'_>) -> PreparedCommand {
    let venv = ("VIRTUAL_ENV".to_owned(), environment.display().to_string());
    PreparedCommand {
        variables: [path_with(&environment.join("bin"), downloader), venv].into(),
        ..PreparedCommand::default()
    }
}

pub fn in_cache_entry(entry: Entry, downloader: &Downloader<'_>) -> PreparedCommand {
    let prepared = in_environment(&entry.path.join(ENVIRONMENT), downloader);
    PreparedCommand { _cache_entry: Some(entry), ..prepared }
}

/// In the form that an installer takes: `name@1.0` is uvx's own spelling.
fn requirement(host: &Host, spec: &str) -> Result<String, PackageError> {
    if spec.contains("://") || spec.starts_with('-') || spec.starts_with("git+") {
        return refuse_unregistered();
    }
    if spec.ends_with(".whl") {
        return match host.absolute(spec).canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => refused(format!("cannot read the wheel {spec}: {error}"), "check its path"),
        };
    }
    if spec.starts_with(['.', '/', '~']) || spec.ends_with(".tar.gz") || spec.ends_with(".zip") {
        let help =
            "for a project of yours, use `uv run --directory FOLDER PROGRAM`; else build a wheel where that is safe";
        return refused(format!("{spec} is source, and building it runs its code"), help);
    }
    Ok(spec.trim_end_matches("@latest").replace('@', "=="))
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

fn project_name(requirement: &str) -> String {
    let ends =
        |c: char| if requirement.starts_with('/') { c == '-' } else { !c.is_alphanumeric() && !"-_.".contains(c) };
    normalized(file_name(requirement).split(ends).next().unwrap_or_default())
}

/// Makes a virtual environment in the cache. `specs` may also be `-r` and a file.
pub async fn install(
    run: &Invocation,
    mut specs: Vec<String>,
    downloader: &Downloader<'_>,
) -> Result<Entry, PackageError> {
    let host = downloader.host;
    let is_pinned = specs.iter().all(|spec| spec.contains("==") && !spec.contains('*') || spec.ends_with(".whl"));
    for extra in &run.extra_packages {
        specs.push(requirement(host, extra)?);
    }
    let wheels: Vec<String> =
        specs.iter().filter(|spec| spec.ends_with(".whl")).flat_map(fs::read).map(sha256).collect();
    let key =
        format!("python {specs:?} {wheels:?} {:?} {}", run.options, downloader.registry_settings(&settings(host)));
    if let Some(entry) = downloader.cache.find(&key).filter(|_| is_pinned) {
        return Ok(entry);
    }
    (downloader.announce)(&specs.join(" "));
    let entry = downloader.cache.begin()?;
    let environment = entry.path.join(ENVIRONMENT);
    let options = |about_python: bool| {
        let pairs = run.options.chunks(2).filter(move |pair| ["-p", "--python"].contains(&&*pair[0]) == about_python);
        pairs.flatten().map(String::as_str)
    };
    let (mut python_options, index_options) = (options(true), options(false));
    let (create, populate): (Vec<&str>, Vec<&str>) = if run.uses_pip {
        let python = python_options.next_back().unwrap_or("python3");
        let pip = [python, "-m", "pip", "--python", "environment/bin/python"];
        let populate = [&pip[..], &["install", "--only-binary=:all:", "--no-compile"]].concat();
        (vec![python, "-m", "venv", "--without-pip", ENVIRONMENT], populate)
    } else {
        let create = ["uv", "venv", "--no-project", ENVIRONMENT].into_iter().chain(python_options);
        (create.collect(), vec!["uv", "pip", "install", "--python", ENVIRONMENT, "--no-build"])
    };
    run_tool(downloader, &entry.path, create).await?;
    // Taken now, since a wheel can replace the environment's own `python`.
    let interpreter = environment.join("bin/python").canonicalize()?.display().to_string();
    let rest = index_options.chain(specs.iter().map(String::as_str));
    if !specs.is_empty() {
        run_tool(downloader, &entry.path, populate.into_iter().chain(rest).collect()).await?;
    }
    let mut installed = Vec::new();
    for dist_info in distributions(&environment) {
        if fs::read_to_string(dist_info.join("direct_url.json")).is_ok_and(|origin| !origin.contains("\"file:")) {
            return refused(
                format!("it needs {} from Git or a URL", name_and_version(&dist_info).0),
                BUILD_IT_YOURSELF,
            );
        }
        installed.push(integrity(&dist_info));
    }
    installed.sort();
    let key = if is_pinned { key } else { format!("python {interpreter} {installed:?}") };
    if let Some(known) = downloader.cache.find(&key) {
        return Ok(known);
    }
    // A server cannot keep its bytecode, and would compile on every start. `-I -S` keeps `.pth` files from running.
    let compile = vec![&*interpreter, "-I", "-S", "-m", "compileall", "-qq", "-j0", ENVIRONMENT];
    let _ = run_tool(downloader, &entry.path, compile).await;
    Ok(downloader.cache.publish(&key, entry))
}

pub async fn run_tool(downloader: &Downloader<'_>, folder: &Path, command: Vec<&str>) -> Result<(), PackageError> {
    let downloads = downloader.cache.downloads()?;
    let variables = vec![
        ("UV_CACHE_DIR", downloads.join("uv").display().to_string()),
        ("PIP_CACHE_DIR", downloads.join("pip").display().to_string()),
        ("UV_PYTHON_DOWNLOADS", "never".to_owned()),
        // uv compiles with the environment's own interpreter, which would run a package's `.pth` file.
        ("UV_COMPILE_BYTECODE", "0".to_owned()),
        ("UV_LINK_MODE", "copy".to_owned()),
        ("PIP_RETRIES", "1".to_owned()),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1".to_owned()),
    ];
    let command = command.into_iter().map(String::from).collect();
    downloader.run(Job { command, folder, variables, settings: settings(downloader.host) }).await
}

fn settings(host: &Host) -> Vec<PathBuf> {
    let below = |variable: &str, default: &str| {
        host.variables.get(variable).map_or_else(|| host.home.join(default), PathBuf::from)
    };
    let (config, data) = (below("XDG_CONFIG_HOME", ".config"), below("XDG_DATA_HOME", ".local/share"));
    let named = ["UV_CONFIG_FILE", "PIP_CONFIG_FILE", "NETRC"].into_iter().filter_map(|name| host.variables.get(name));
    let usual = [
        config.join("uv/uv.toml"),
        config.join("pip/pip.conf"),
        host.home.join(".pip/pip.conf"),
        host.home.join(".netrc"),
        data.join("uv/python"),
        "/etc/uv/uv.toml".into(),
        "/etc/pip.conf".into(),
    ];
    named.map(PathBuf::from).chain(usual).filter(|path| path.exists()).collect()
}

/// The `.dist-info` folder of each installed package.
fn distributions(environment: &Path) -> impl Iterator<Item = PathBuf> {
    let installed = children(&environment.join("lib")).flat_map(|python| children(&python.join("site-packages")));
    installed.filter(|path| path.extension().is_some_and(|extension| extension == "dist-info"))
}

fn name_and_version(dist_info: &Path) -> (String, String) {
    let stem = dist_info.file_stem().unwrap_or_default().to_string_lossy();
    let (name, version) = stem.split_once('-').unwrap_or((&stem, ""));
    (normalized(name), version.to_owned())
}

fn record_lines(dist_info: &Path) -> Vec<String> {
    fs::read_to_string(dist_info.join("RECORD")).unwrap_or_default().lines().map(String::from).collect()
}

fn programs_of(dist_info: &Path) -> Vec<String> {
    let program = |line: &String| Some(line.split(',').next()?.strip_prefix("../../../bin/")?.to_owned());
    record_lines(dist_info).iter().filter_map(program).collect()
}

/// As in `x86_64-python3.12`, from `lib/python3.12/site-packages/NAME.dist-info`.
fn platform(dist_info: &Path) -> Option<String> {
    Some(format!("{}-{}", std::env::consts::ARCH, dist_info.ancestors().nth(2)?.file_name()?.to_str()?))
}

/// A hash of the wheel's own list of its files and their hashes. Installers keep no hash of the wheel itself.
fn integrity(dist_info: &Path) -> String {
    let is_from_wheel = |line: &String| {
        let is_from_installer = ["/INSTALLER,", "/REQUESTED,", "/direct_url.json,", "/uv_cache.json,"]
            .iter()
            .any(|name| line.contains(name));
        !is_from_installer && !line.starts_with("../") && line.contains(",sha")
    };
    let mut lines: Vec<String> = record_lines(dist_info).into_iter().filter(is_from_wheel).collect();
    lines.sort();
    format!("record-sha256-{}", sha256(lines.join("\n")))
}
