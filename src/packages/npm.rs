//! Packages of npm, also for `pnpm dlx`, `yarn dlx` and `bunx`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache::Entry;
use super::downloader::Job;
use super::launcher::Invocation;
use super::{BUILD_IT_YOURSELF, Downloader, PackageError, PreparedCommand, path_with, refuse_unregistered, refused};
use crate::model::observation::{Package, Registry};
use crate::sandbox::{Host, Script, Variables};
use crate::text::paths::file_name;
use crate::text::{listed, sha256};

const SUMMARY_FILE: &str = "mcp-behave.json";
const LIFECYCLE_EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];
const NPM_SETTINGS: &[(&str, &str)] = &[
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

/// What an install holds, saved in its cache entry.
#[derive(Serialize, Deserialize)]
struct Summary {
    package: Package,
    programs: Vec<String>,
    scripts: Vec<InstallScript>,
}

#[derive(Serialize, Deserialize)]
struct InstallScript {
    /// Below the install's folder.
    #[serde(rename = "place")]
    location: String,
    name: String,
    version: String,
    event: String,
    command: String,
}

pub async fn prepare(run: &Invocation, downloader: &Downloader<'_>) -> Result<PreparedCommand, PackageError> {
    let host = downloader.host;
    let (first, arguments) = (&run.command[0], &run.command[1..]);
    if let Some(program) = project_program(host, first).filter(|_| run.packages.is_empty()) {
        let variables = program.parent().map(|folder| path_with(folder, downloader)).into_iter().collect();
        let command = [&[program.display().to_string()], arguments].concat();
        return Ok(PreparedCommand { command, variables, ..PreparedCommand::default() });
    }
    let wanted = if run.packages.is_empty() { std::slice::from_ref(first) } else { &run.packages };
    let specs = wanted.iter().map(|spec| validate_spec(host, spec)).collect::<Result<Vec<_>, _>>()?;
    let entry = install(&specs, &run.options, downloader).await?;
    let summary: Summary =
        serde_json::from_slice(&fs::read(entry.path.join(SUMMARY_FILE))?).map_err(std::io::Error::from)?;
    let program = if run.packages.is_empty() { default_program(&summary)? } else { first };
    let script = |script: &InstallScript| {
        let label = format!("{} of {} {}", script.event, script.name, script.version);
        (label, script.to_script(&entry.path, host))
    };
    Ok(PreparedCommand {
        command: [std::slice::from_ref(program), arguments].concat(),
        install_scripts: summary.scripts.iter().map(script).collect(),
        code: vec![entry.path.clone()],
        variables: [path_with(&entry.path.join("node_modules/.bin"), downloader)].into(),
        working_folder: None,
        package: Some(summary.package.clone()),
        _cache_entry: Some(entry),
    })
}

/// As `npx` does, a bare name is first looked for in the project.
fn project_program(host: &Host, name: &str) -> Option<PathBuf> {
    let modules = host.working_folder.ancestors().map(|folder| folder.join("node_modules"));
    modules.filter(|_| !is_local(name) && split_spec(name).1.is_empty()).find_map(|modules| {
        let own = programs_of(&read_json(&modules.join(name).join("package.json")));
        let program = if own.len() == 1 { own[0].as_str() } else { file_name(name) };
        Some(modules.join(".bin").join(program))
            .filter(|path| path.is_file() && (!own.is_empty() || !name.contains('/')))
    })
}

fn is_local(spec: &str) -> bool {
    spec.starts_with(['.', '/', '~'])
        || spec.starts_with("file:")
        || (spec.ends_with(".tgz") || spec.ends_with(".tar.gz")) && !spec.contains(':')
}

/// The name, and the version or range.
fn split_spec(spec: &str) -> (&str, &str) {
    spec.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((spec, ""))
}

fn is_exact_version(range: &str) -> bool {
    !range.contains(' ')
        && range.splitn(3, '.').filter(|part| part.starts_with(|c: char| c.is_ascii_digit())).count() == 3
}

/// Git and URL dependencies can run code despite `--ignore-scripts`.
fn is_outside_registry(range: &str) -> bool {
    let range = range.strip_prefix("npm:").map_or(range, |alias| split_spec(alias).1);
    !is_local(range) && (range.contains([':', '/']) && !range.starts_with("workspace:"))
}

fn validate_spec(host: &Host, spec: &str) -> Result<String, PackageError> {
    if is_local(spec) {
        let path = host.absolute(spec.trim_start_matches("file:"));
        return match path.canonicalize() {
            Ok(path) => Ok(path.display().to_string()),
            Err(error) => refused(format!("cannot read the package {}: {error}", path.display()), "check its path"),
        };
    }
    let (name, range) = split_spec(spec);
    let is_registry_name = !name.contains(':') && name.contains('/') == name.starts_with('@');
    if spec.starts_with('-') || !is_registry_name || is_outside_registry(range) {
        return refuse_unregistered();
    }
    Ok(spec.to_owned())
}

async fn install(specs: &[String], options: &[String], downloader: &Downloader<'_>) -> Result<Entry, PackageError> {
    let settings = settings(downloader.host);
    // Only an exact version or a file is cached by name. Anything else is resolved again, to catch a new release.
    let pinned = |spec: &String| match fs::read(spec).ok().filter(|_| is_local(spec)) {
        Some(tarball) => Some(sha256(tarball)),
        None => is_exact_version(split_spec(spec).1).then(|| spec.clone()),
    };
    let key = specs.iter().map(pinned).collect::<Option<Vec<_>>>();
    let key = key.map(|pinned| format!("npm {pinned:?} {options:?} {}", downloader.registry_settings(&settings)));
    if let Some(entry) = key.as_deref().and_then(|key| downloader.cache.find(key)) {
        return Ok(entry);
    }
    (downloader.announce)(&specs.join(" "));
    let entry = downloader.cache.begin()?;
    fs::write(entry.path.join("package.json"), r#"{"name": "audit", "private": true}"#)?;
    let mut variables: Vec<_> = NPM_SETTINGS.iter().map(|(name, value)| (*name, value.to_string())).collect();
    variables.push(("npm_config_cache", downloader.cache.downloads()?.join("npm").display().to_string()));
    let command = [&["npm", "install", "--ignore-scripts"].map(String::from), options, specs].concat();
    downloader.run(Job { command, folder: &entry.path, variables, settings }).await?;

    let lock = read_json(&entry.path.join("package-lock.json"));
    let summary = summarize(&entry.path, &lock["packages"], &specs[0])?;
    fs::write(entry.path.join(SUMMARY_FILE), serde_json::to_vec(&summary).map_err(std::io::Error::from)?)?;
    let has_folder = specs.iter().any(|spec| is_local(spec) && Path::new(spec).is_dir());
    let key = key.unwrap_or_else(|| format!("npm {specs:?} {}", lock["packages"]));
    Ok(if has_folder { entry } else { downloader.cache.publish(&key, entry) })
}

fn settings(host: &Host) -> Vec<PathBuf> {
    let names = ["npm_config_userconfig", "npm_config_globalconfig"];
    let named = host.variables.iter().filter(|(name, _)| names.contains(&&*name.to_lowercase()));
    let node = real_program(host, "node");
    let global = node.and_then(|node| Some(node.parent()?.parent()?.join("etc/npmrc")));
    let usual = [host.home.join(".npmrc"), "/etc/npmrc".into()].into_iter().chain(global);
    named.map(|(_, path)| host.absolute(path)).chain(usual).filter(|file| file.is_file()).collect()
}

fn real_program(host: &Host, name: &str) -> Option<PathBuf> {
    host.find_program(name, host.path())?.canonicalize().ok()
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
        all if let Some(program) = all.iter().find(|program| *program == file_name(name)) => Ok(program),
        all => {
            let problem = format!("{name} has several programs: {}", listed(all, 8));
            refused(problem, format!("name one: `npx -p {name} PROGRAM`"))
        }
    }
}

fn dependencies(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    ["dependencies", "optionalDependencies"].into_iter().filter_map(|field| node[field].as_object()).flatten()
}

fn summarize(folder: &Path, tree: &Value, first_spec: &str) -> Result<Summary, PackageError> {
    let all = || tree.as_object().into_iter().flatten();
    for (location, node) in all() {
        if let Some((name, _)) = dependencies(node).find(|(_, range)| range.as_str().is_some_and(is_outside_registry)) {
            let problem =
                format!("{} needs {name} from Git or a URL, and fetching that can run its code", file_name(location));
            return refused(problem, BUILD_IT_YOURSELF);
        }
    }
    let is_first =
        |(name, range): &(&String, &Value)| match range.as_str().and_then(|range| range.strip_prefix("file:")) {
            Some(path) => folder.join(path).canonicalize().is_ok_and(|path| path == Path::new(first_spec)),
            None => *name == split_spec(first_spec).0,
        };
    let top = || dependencies(&tree[""]);
    let name = top().find(is_first).or(top().next()).map_or("", |(name, _)| name);
    let location = format!("node_modules/{name}");
    let manifest = read_json(&folder.join(&location).join("package.json"));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let package = Package {
        registry: Registry::Npm,
        name: name.to_owned(),
        version: text(&manifest["version"]),
        integrity: text(&tree[&location]["integrity"]),
        is_local: is_local(first_spec),
        platform: None,
    };
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    all().for_each(|(location, _)| add_in_dependency_order(tree, location, &mut seen, &mut order));
    order.retain(|location| !location.is_empty());
    let scripts = order.iter().flat_map(|location| scripts_of(folder, location)).collect();
    Ok(Summary { package, programs: programs_of(&manifest), scripts })
}

/// A package's scripts run after those of what it needs.
fn add_in_dependency_order(tree: &Value, location: &str, seen: &mut BTreeSet<String>, order: &mut Vec<String>) {
    if tree.get(location).is_some() && seen.insert(location.to_owned()) {
        for (name, _) in dependencies(&tree[location]) {
            add_in_dependency_order(tree, &format!("{location}/node_modules/{name}"), seen, order);
            add_in_dependency_order(tree, &format!("node_modules/{name}"), seen, order);
        }
        order.push(location.to_owned());
    }
}

/// Read from the package itself, since what a registry says of a package's scripts need not be true.
fn scripts_of(folder: &Path, location: &str) -> Vec<InstallScript> {
    let manifest = read_json(&folder.join(location).join("package.json"));
    let text = |field: &str| manifest[field].as_str().unwrap_or_default().to_owned();
    let scripts = &manifest["scripts"];
    let builds = folder.join(location).join("binding.gyp").exists()
        && scripts["preinstall"].is_null()
        && manifest["gypfile"] != false;
    let script = |event: &str| {
        let implied = (builds && event == "install").then_some("node-gyp rebuild");
        let (command, event) = (scripts[event].as_str().or(implied)?.to_owned(), event.to_owned());
        let (name, version) = (text("name"), text("version"));
        Some(InstallScript { location: location.to_owned(), name, version, event, command })
    };
    LIFECYCLE_EVENTS.into_iter().filter_map(script).collect()
}

impl InstallScript {
    /// As npm would run it. Without npm itself, none of its activity is mixed in, and none of its settings skips one.
    fn to_script(&self, install: &Path, host: &Host) -> Script {
        let folder = install.join(&self.location);
        let real = |name| real_program(host, name).unwrap_or_default();
        let npm = real("npm");
        let npm_module = |path: &str| npm.ancestors().nth(2).unwrap_or(&npm).join("node_modules").join(path);
        let parents = folder.ancestors().take_while(|parent| parent.starts_with(install));
        let bins = parents.map(|parent| parent.join("node_modules/.bin"));
        let bins = bins.chain([npm_module("@npmcli/run-script/lib/node-gyp-bin")]);
        let paths = [
            ("npm_package_json", folder.join("package.json")),
            ("npm_config_node_gyp", npm_module("node-gyp/bin/node-gyp.js")),
            ("npm_node_execpath", real("node")),
            ("npm_execpath", npm.clone()),
            ("INIT_CWD", host.working_folder.clone()),
            ("PWD", folder.clone()),
        ];
        let texts = [
            ("PATH", bins.map(|bin| format!("{}:", bin.display())).collect::<String>() + host.path()),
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
