//! Packages of npm, also for `pnpm dlx`, `yarn dlx` and `bunx`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::Entry;
use super::downloader::Job;
use super::launcher::Run;
use super::{BUILD_IT_YOURSELF, Downloader, PackageError, Prepared, path_with, refused};
use crate::model::observation::{Package, Registry};
use crate::sandbox::{Host, Script, Variables};
use crate::text::paths::file_name;
use crate::text::{listed, sha256};

const SUMMARY: &str = "mcp-behave.json";
const EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];

/// What an install holds, worked out once.
#[derive(Serialize, Deserialize)]
struct Summary {
    package: Package,
    programs: Vec<String>,
    scripts: Vec<InstallScript>,
}

#[derive(Serialize, Deserialize)]
struct InstallScript {
    /// Below the install's folder.
    place: String,
    name: String,
    version: String,
    event: String,
    command: String,
}

pub async fn prepare(run: &Run, downloader: &Downloader<'_>) -> Result<Prepared, PackageError> {
    let host = downloader.host;
    let (first, arguments) = (&run.command[0], &run.command[1..]);
    if let Some(program) = installed_nearby(host, first).filter(|_| run.packages.is_empty()) {
        let variables = program.parent().map(|folder| path_with(folder, downloader)).into_iter().collect();
        return Ok(Prepared {
            command: [&[program.display().to_string()], arguments].concat(),
            variables,
            ..Prepared::default()
        });
    }
    let wanted = if run.packages.is_empty() { std::slice::from_ref(first) } else { &run.packages };
    let specs = wanted.iter().map(|spec| checked(host, spec)).collect::<Result<Vec<_>, _>>()?;
    let entry = install(&specs, &run.options, downloader).await?;
    let summary: Summary =
        serde_json::from_slice(&fs::read(entry.path.join(SUMMARY))?).map_err(std::io::Error::from)?;
    let program = if run.packages.is_empty() { default_program(&summary)? } else { first };
    let script = |script: &InstallScript| {
        let label = format!("{} of {} {}", script.event, script.name, script.version);
        (label, script.to_run(&entry.path, host))
    };
    Ok(Prepared {
        command: [std::slice::from_ref(program), arguments].concat(),
        install_scripts: summary.scripts.iter().map(script).collect(),
        code: vec![entry.path.clone()],
        variables: [path_with(&entry.path.join("node_modules/.bin"), downloader)].into(),
        working_folder: None,
        package: Some(summary.package.clone()),
        _throwaway: Some(entry),
    })
}

/// As `npx` does, a bare name is first looked for in the project.
fn installed_nearby(host: &Host, name: &str) -> Option<PathBuf> {
    let modules = host.working_folder.ancestors().map(|folder| folder.join("node_modules"));
    modules.filter(|_| !is_local(name) && split(name).1.is_empty()).find_map(|modules| {
        let own = programs_of(&read_json(&modules.join(name).join("package.json")));
        let program = if own.len() == 1 { own[0].as_str() } else { file_name(name) };
        Some(modules.join(".bin").join(program)).filter(|it| it.is_file() && (!own.is_empty() || !name.contains('/')))
    })
}

fn is_local(spec: &str) -> bool {
    spec.starts_with(['.', '/', '~'])
        || spec.starts_with("file:")
        || (spec.ends_with(".tgz") || spec.ends_with(".tar.gz")) && !spec.contains(':')
}

/// A name, and a version or range.
fn split(spec: &str) -> (&str, &str) {
    spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((spec, ""))
}

/// Git and URL dependencies can run code despite `--ignore-scripts`.
fn is_outside_registry(range: &str) -> bool {
    let range = range.strip_prefix("npm:").map_or(range, |alias| split(alias).1);
    !is_local(range) && (range.contains([':', '/']) && !range.starts_with("workspace:"))
}

fn checked(host: &Host, spec: &str) -> Result<String, PackageError> {
    if is_local(spec) {
        let path = host.absolute(spec.trim_start_matches("file:"));
        return match path.canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => refused(format!("cannot read the package {}: {error}", path.display()), "check its path"),
        };
    }
    let (name, range) = split(spec);
    if spec.starts_with('-')
        || name.contains(':')
        || name.contains('/') != name.starts_with('@')
        || is_outside_registry(range)
    {
        return refused(
            "that package is not from a registry, and fetching from Git or a URL can run its code",
            BUILD_IT_YOURSELF,
        );
    }
    Ok(spec.to_owned())
}

async fn install(specs: &[String], options: &[String], downloader: &Downloader<'_>) -> Result<Entry, PackageError> {
    let settings = settings(downloader.host);
    // Only an exact version or a file always means the same. Anything else is resolved again, or a new release is missed.
    let fixed = |spec: &String| match fs::read(spec).ok().filter(|_| is_local(spec)) {
        Some(tarball) => Some(sha256(tarball)),
        None => {
            let numbers: Vec<&str> = split(spec).1.splitn(3, '.').collect();
            (numbers.len() == 3
                && numbers.iter().all(|it| it.starts_with(|it: char| it.is_ascii_digit()) && !it.contains(' ')))
            .then(|| spec.clone())
        }
    };
    let key = specs.iter().map(fixed).collect::<Option<Vec<_>>>();
    let key = key.map(|fixed| format!("npm {fixed:?} {options:?} {}", downloader.registry_settings(&settings)));
    if let Some(entry) = key.as_deref().and_then(|key| downloader.cache.find(key)) {
        return Ok(entry);
    }
    downloader.announce(specs);
    let entry = downloader.cache.begin()?;
    fs::write(entry.path.join("package.json"), r#"{"name": "audit", "private": true}"#)?;
    let variables = [
        ("npm_config_ignore_scripts", "true"),
        // Older versions run a folder's or a repository's `prepare` script regardless, and lack the two settings after.
        ("npm_config_script_shell", "/bin/true"),
        ("npm_config_git", "/bin/false"),
        ("npm_config_allow_git", "none"),
        ("npm_config_allow_remote", "none"),
        ("npm_config_install_links", "true"),
        ("npm_config_install_strategy", "hoisted"),
        ("npm_config_package_lock", "true"),
        ("npm_config_save", "true"),
        ("npm_config_global", "false"),
        ("npm_config_audit", "false"),
        ("npm_config_fund", "false"),
        ("npm_config_update_notifier", "false"),
        ("npm_config_fetch_retries", "1"),
        ("npm_config_fetch_retry_mintimeout", "1000"),
        ("npm_config_prefer_online", "true"),
        ("npm_config_logs_max", "0"),
    ];
    let mut variables: Vec<_> = variables.map(|(name, value)| (name, value.to_owned())).into();
    variables.push(("npm_config_cache", downloader.cache.downloads()?.join("npm").display().to_string()));
    let command = ["npm", "install", "--ignore-scripts"]
        .map(String::from)
        .into_iter()
        .chain(options.iter().chain(specs).cloned());
    downloader.run(Job { command: command.collect(), folder: &entry.path, variables, settings }).await?;

    let lock = read_json(&entry.path.join("package-lock.json"));
    let summary = summarize(&entry.path, &lock["packages"], &specs[0])?;
    fs::write(entry.path.join(SUMMARY), serde_json::to_vec(&summary).map_err(std::io::Error::from)?)?;
    let has_folder = specs.iter().any(|spec| is_local(spec) && Path::new(spec).is_dir());
    let key = key.unwrap_or_else(|| format!("npm {specs:?} {}", lock["packages"]));
    Ok(if has_folder { entry } else { downloader.cache.publish(&key, entry) })
}

fn settings(host: &Host) -> Vec<PathBuf> {
    let named = host
        .variables
        .iter()
        .filter(|(name, _)| ["npm_config_userconfig", "npm_config_globalconfig"].contains(&&*name.to_lowercase()));
    let node = host.find_program("node", host.path()).and_then(|node| node.canonicalize().ok());
    let global = node.and_then(|node| Some(node.parent()?.parent()?.join("etc/npmrc")));
    let usual = [host.home.join(".npmrc"), "/etc/npmrc".into()].into_iter().chain(global);
    named.map(|(_, path)| host.absolute(path)).chain(usual).filter(|file| file.is_file()).collect()
}

fn read_json(path: &Path) -> Value {
    let bytes = fs::read(path).unwrap_or_default();
    serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)).unwrap_or_default()
}

fn programs_of(manifest: &Value) -> Vec<String> {
    match (&manifest["bin"], manifest["name"].as_str()) {
        (Value::Object(programs), _) => {
            // Several names for one file are one program.
            let mut files = BTreeSet::new();
            let distinct = programs.iter().filter(|(_, file)| files.insert(file.to_string()));
            distinct.map(|(name, _)| file_name(name).to_owned()).collect()
        }
        (Value::String(_), Some(name)) => vec![file_name(name).to_owned()],
        _ => Vec::new(),
    }
}

fn default_program(summary: &Summary) -> Result<&String, PackageError> {
    let name = &summary.package.name;
    match &summary.programs[..] {
        [only] => Ok(only),
        [] => refused(format!("the package {name} has no program"), "check that it is the server, and not a library"),
        all => match all.iter().find(|program| *program == file_name(name)) {
            Some(program) => Ok(program),
            None => refused(
                format!("{name} has several programs: {}", listed(all, 8)),
                format!("name one: `npx -p {name} PROGRAM`"),
            ),
        },
    }
}

fn dependencies(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    ["dependencies", "optionalDependencies"].into_iter().filter_map(|field| node[field].as_object()).flatten()
}

fn summarize(folder: &Path, tree: &Value, first_spec: &str) -> Result<Summary, PackageError> {
    let all = || tree.as_object().into_iter().flatten();
    for (place, node) in all() {
        if let Some((name, _)) =
            dependencies(node).find(|(_, range)| is_outside_registry(range.as_str().unwrap_or_default()))
        {
            let problem =
                format!("{} needs {name} from Git or a URL, and fetching that can run its code", file_name(place));
            return refused(problem, BUILD_IT_YOURSELF);
        }
    }
    let is_first = |(name, range): &(&String, &Value)| match range.as_str().and_then(|it| it.strip_prefix("file:")) {
        Some(path) => folder.join(path).canonicalize().is_ok_and(|path| path == Path::new(first_spec)),
        None => *name == split(first_spec).0,
    };
    let top = || dependencies(&tree[""]);
    let name = top().find(is_first).or(top().next()).map_or("", |(name, _)| name);
    let place = format!("node_modules/{name}");
    let manifest = read_json(&folder.join(&place).join("package.json"));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let package = Package {
        registry: Registry::Npm,
        name: name.to_owned(),
        version: text(&manifest["version"]),
        integrity: text(&tree[&place]["integrity"]),
        is_local: is_local(first_spec),
        platform: None,
    };
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    all().for_each(|(place, _)| visit(tree, place, &mut seen, &mut order));
    let scripts =
        order.into_iter().filter(|place| !place.is_empty()).flat_map(|place| scripts_of(folder, &place)).collect();
    Ok(Summary { package, programs: programs_of(&manifest), scripts })
}

/// A package's scripts run after those of what it needs.
fn visit(tree: &Value, place: &str, seen: &mut BTreeSet<String>, order: &mut Vec<String>) {
    if tree.get(place).is_some() && seen.insert(place.to_owned()) {
        for (name, _) in dependencies(&tree[place]) {
            visit(tree, &format!("{place}/node_modules/{name}"), seen, order);
            visit(tree, &format!("node_modules/{name}"), seen, order);
        }
        order.push(place.to_owned());
    }
}

/// Read from the package itself, since what a registry says of a package's scripts need not be true.
fn scripts_of(folder: &Path, place: &str) -> Vec<InstallScript> {
    let manifest = read_json(&folder.join(place).join("package.json"));
    let text = |field: &str| manifest[field].as_str().unwrap_or_default().to_owned();
    let scripts = &manifest["scripts"];
    let builds = folder.join(place).join("binding.gyp").exists()
        && scripts["preinstall"].is_null()
        && manifest["gypfile"] != false;
    let script = |event: &str| {
        let command =
            scripts[event].as_str().or((builds && event == "install").then_some("node-gyp rebuild"))?.to_owned();
        Some(InstallScript {
            place: place.to_owned(),
            name: text("name"),
            version: text("version"),
            event: event.to_owned(),
            command,
        })
    };
    EVENTS.into_iter().filter_map(script).collect()
}

impl InstallScript {
    /// As npm would run it. Without npm itself, none of its activity is mixed in, and none of its settings skips one.
    fn to_run(&self, install: &Path, host: &Host) -> Script {
        let folder = install.join(&self.place);
        let real =
            |name| host.find_program(name, host.path()).and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        let npm = real("npm");
        let of_npm = |path: &str| npm.ancestors().nth(2).unwrap_or(&npm).join("node_modules").join(path);
        let own = folder.ancestors().take_while(|it| it.starts_with(install)).map(|it| it.join("node_modules/.bin"));
        let path = own.chain([of_npm("@npmcli/run-script/lib/node-gyp-bin")]).map(|it| format!("{}:", it.display()));
        let paths = [
            ("npm_package_json", folder.join("package.json")),
            ("npm_config_node_gyp", of_npm("node-gyp/bin/node-gyp.js")),
            ("npm_node_execpath", real("node")),
            ("npm_execpath", npm.clone()),
            ("INIT_CWD", host.working_folder.clone()),
            ("PWD", folder.clone()),
        ];
        let texts = [
            ("PATH", path.collect::<String>() + host.path()),
            ("npm_lifecycle_event", self.event.clone()),
            ("npm_lifecycle_script", self.command.clone()),
            ("npm_package_name", self.name.clone()),
            ("npm_package_version", self.version.clone()),
            ("npm_config_user_agent", "npm/10 node linux".to_owned()),
        ];
        let paths = paths.into_iter().map(|(name, path)| (name, path.display().to_string()));
        let variables: Variables = paths.chain(texts).map(|(name, value)| (name.to_owned(), value)).collect();
        let command = vec!["/bin/sh".to_owned(), "-c".to_owned(), self.command.clone()];
        Script { command, folder: folder.display().to_string(), variables }
    }
}
