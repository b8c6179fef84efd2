//! Packages of Python, as wheels only: building anything else runs its code.

use std::fs;
use std::path::{Path, PathBuf};

use super::cache::Entry;
use super::downloader::Job;
use super::launcher::Run;
use super::{BUILD_IT_YOURSELF, Downloader, PackageError, Prepared, path_with, refused};
use crate::model::observation::{Package, Registry};
use crate::sandbox::Host;
use crate::text::paths::file_name;
use crate::text::{listed, sha256};

const ENVIRONMENT: &str = "environment";

pub async fn prepare(run: &Run, downloader: &Downloader<'_>) -> Result<Prepared, PackageError> {
    let (first, arguments) = (&run.command[0], &run.command[1..]);
    let main = requirement(downloader.host, run.packages.first().unwrap_or(first))?;
    let (entry, environment) = install(run, vec![main.clone()], downloader).await?;
    let name = project_name(&main);
    let Some(record) = distributions(&environment).find(|folder| name_and_version(folder).0 == name) else {
        return refused(format!("{name} is not among what was installed"), "check the package's name");
    };
    let programs = programs_of(&record);
    let program = match &programs[..] {
        _ if !run.packages.is_empty() => first,
        [only] => only,
        all => match all.iter().find(|program| normalized(program) == name) {
            Some(program) => program,
            None => {
                let problem = format!("{name} has no program of its name; it has: {}", listed(all, 8));
                return refused(problem, format!("name one: `uvx --from {name} PROGRAM`"));
            }
        },
    };
    let version = name_and_version(&record).1;
    Ok(Prepared {
        command: [std::slice::from_ref(program), arguments].concat(),
        package: Some(Package {
            registry: Registry::Pypi,
            name,
            version,
            integrity: integrity(&record),
            is_local: main.starts_with('/'),
            platform: platform(&record),
        }),
        ..in_environment(&environment, Some(entry), downloader)
    })
}

pub fn in_environment(environment: &Path, entry: Option<Entry>, downloader: &Downloader<'_>) -> Prepared {
    let own = ("VIRTUAL_ENV".to_owned(), environment.display().to_string());
    Prepared {
        variables: [path_with(&environment.join("bin"), downloader), own].into(),
        _throwaway: entry,
        ..Prepared::default()
    }
}

/// In the form that an installer takes: `name@1.0` is uvx's own spelling.
fn requirement(host: &Host, spec: &str) -> Result<String, PackageError> {
    if spec.contains("://") || spec.starts_with('-') || spec.starts_with("git+") {
        return refused(
            "that package is not from a registry, and fetching from Git or a URL can run its code",
            BUILD_IT_YOURSELF,
        );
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
        |it: char| if requirement.starts_with('/') { it == '-' } else { !it.is_alphanumeric() && !"-_.".contains(it) };
    normalized(file_name(requirement).split(ends).next().unwrap_or_default())
}

/// `wanted` are requirements, or `-r` and a file. Returns the cache's entry, and the virtual environment in it.
pub async fn install(
    run: &Run,
    mut wanted: Vec<String>,
    downloader: &Downloader<'_>,
) -> Result<(Entry, PathBuf), PackageError> {
    let host = downloader.host;
    let is_fixed = wanted.iter().all(|it| it.contains("==") && !it.contains('*') || it.ends_with(".whl"));
    for extra in &run.extra_packages {
        wanted.push(requirement(host, extra)?);
    }
    let wheels: Vec<String> = wanted.iter().filter(|it| it.ends_with(".whl")).flat_map(fs::read).map(sha256).collect();
    let key =
        format!("python {wanted:?} {wheels:?} {:?} {}", run.options, downloader.registry_settings(&settings(host)));
    let with_environment = |entry: Entry| {
        let environment = entry.path.join(ENVIRONMENT);
        (entry, environment)
    };
    if let Some(entry) = downloader.cache.find(&key).filter(|_| is_fixed) {
        return Ok(with_environment(entry));
    }
    downloader.announce(&wanted);
    let (entry, environment) = with_environment(downloader.cache.begin()?);
    let options = |is_wanted: fn(&str) -> bool| {
        run.options.chunks(2).filter(move |it| is_wanted(&it[0])).flatten().map(String::as_str)
    };
    let is_interpreter = |flag: &str| ["-p", "--python"].contains(&flag);
    let (create, fill): (Vec<&str>, Vec<&str>) = if run.uses_pip {
        let python = options(is_interpreter).next_back().unwrap_or("python3");
        let fill = vec![
            python,
            "-m",
            "pip",
            "--python",
            "environment/bin/python",
            "install",
            "--only-binary=:all:",
            "--no-compile",
        ];
        (vec![python, "-m", "venv", "--without-pip", ENVIRONMENT], fill)
    } else {
        let create = ["uv", "venv", "--no-project", ENVIRONMENT].into_iter().chain(options(is_interpreter));
        (create.collect(), vec!["uv", "pip", "install", "--python", ENVIRONMENT, "--no-build"])
    };
    run_tool(downloader, &entry.path, create).await?;
    // Taken now, since a wheel can replace the environment's own `python`.
    let interpreter = environment.join("bin/python").canonicalize()?.display().to_string();
    let rest = options(|flag| !["-p", "--python"].contains(&flag)).chain(wanted.iter().map(String::as_str));
    if !wanted.is_empty() {
        run_tool(downloader, &entry.path, fill.into_iter().chain(rest).collect()).await?;
    }
    let mut installed = Vec::new();
    for record in distributions(&environment) {
        if fs::read_to_string(record.join("direct_url.json")).is_ok_and(|origin| !origin.contains("\"file:")) {
            return refused(format!("it needs {} from Git or a URL", name_and_version(&record).0), BUILD_IT_YOURSELF);
        }
        installed.push(integrity(&record));
    }
    installed.sort();
    let key = if is_fixed { key } else { format!("python {interpreter} {installed:?}") };
    if let Some(known) = downloader.cache.find(&key) {
        return Ok(with_environment(known));
    }
    // A server cannot keep its bytecode, and would compile on every start. `-I -S` keeps a package's `.pth` from running.
    let _ = run_tool(
        downloader,
        &entry.path,
        vec![&interpreter, "-I", "-S", "-m", "compileall", "-qq", "-j0", ENVIRONMENT],
    )
    .await;
    Ok(with_environment(downloader.cache.publish(&key, entry)))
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
    let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let installed = children(environment.join("lib")).flat_map(move |python| children(python.join("site-packages")));
    installed.filter(|path| path.extension().is_some_and(|extension| extension == "dist-info"))
}

fn name_and_version(record: &Path) -> (String, String) {
    let stem = record.file_stem().unwrap_or_default().to_string_lossy();
    let (name, version) = stem.split_once('-').unwrap_or((&stem, ""));
    (normalized(name), version.to_owned())
}

fn recorded(record: &Path) -> Vec<String> {
    fs::read_to_string(record.join("RECORD")).unwrap_or_default().lines().map(String::from).collect()
}

fn programs_of(record: &Path) -> Vec<String> {
    let program = |line: &String| Some(line.split(',').next()?.strip_prefix("../../../bin/")?.to_owned());
    recorded(record).iter().filter_map(program).collect()
}

/// As in `x86_64-python3.12`, from `lib/python3.12/site-packages/NAME.dist-info`.
fn platform(record: &Path) -> Option<String> {
    Some(format!("{}-{}", std::env::consts::ARCH, record.ancestors().nth(2)?.file_name()?.to_str()?))
}

/// A hash of the wheel's own list of its files and their hashes. Installers keep no hash of the wheel itself.
fn integrity(record: &Path) -> String {
    let is_wheels = |line: &String| {
        let is_installers =
            ["/INSTALLER,", "/REQUESTED,", "/direct_url.json,", "/uv_cache.json,"].iter().any(|it| line.contains(it));
        !is_installers && !line.starts_with("../") && line.contains(",sha")
    };
    let mut lines: Vec<String> = recorded(record).into_iter().filter(is_wheels).collect();
    lines.sort();
    format!("record-sha256-{}", sha256(lines.join("\n")))
}
