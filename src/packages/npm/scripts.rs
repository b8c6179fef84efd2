//! Install scripts, run as npm would run them. Without npm itself, none of its activity is mixed in, and none of its
//! settings skips one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::node::{self, Node};
use super::settings::real_program;
use super::tree::text;
use crate::sandbox::{Host, Script, Variables};
use crate::text::pattern::pattern;

const INSTALL_EVENTS: &[&str] = &["preinstall", "install", "postinstall"];
const PREPARE_EVENTS: &[&str] = &["prepublish", "preprepare", "prepare", "postprepare"];
/// Each compiler can take most of a gibibyte.
const MAX_COMPILERS: usize = 4;
/// Only what is newer than the install, which is what the build made.
const COPY_COMMAND: &str = r#"for name in * .[!.]*; do case $name in node_modules | .npmrc) ;;
*) [ ! -e "$name" ] || cp -Ru -- "$name" "$DESTINATION" || exit ;; esac; done"#;

#[derive(Serialize, Deserialize)]
pub struct InstallScript {
    folder: PathBuf,
    name: String,
    version: String,
    event: String,
    command: String,
    /// It may take long, as a compiler does.
    pub is_build: bool,
    /// It compiles a native module, and no binary came with that.
    pub needs_headers: bool,
    destination: Option<PathBuf>,
}

pub fn of_package(folder: &Path, manifest: &Value) -> Vec<InstallScript> {
    pattern!(COMPILES, r"gyp|prebuild|cmake|\b(make|cargo|napi|neon|tsc)\b|\brun (re)?build\b");
    let (scripts, is_native) = (&manifest["scripts"], folder.join("binding.gyp").exists());
    let implies_gyp = is_native && scripts["preinstall"].is_null() && manifest["gypfile"] != false;
    let script = |event: &&str| {
        let command = scripts[event].as_str().or((implies_gyp && *event == "install").then_some("node-gyp rebuild"))?;
        let needs_headers = is_native && !folder.join("prebuilds").is_dir();
        let is_build = is_native && *event == "install" || COMPILES.is_in(command);
        Some(InstallScript { is_build, needs_headers, ..InstallScript::new(folder, manifest, event, command) })
    };
    INSTALL_EVENTS.iter().filter_map(script).collect()
}

/// What `npm install` runs in a repository.
pub fn of_repository(folder: &Path, manifest: &Value) -> Vec<InstallScript> {
    let script = |event: &&str| Some(InstallScript::new(folder, manifest, event, manifest["scripts"][event].as_str()?));
    let all = of_package(folder, manifest).into_iter().chain(PREPARE_EVENTS.iter().filter_map(script));
    all.map(|script| InstallScript { is_build: true, ..script }).collect()
}

/// In place of npm's packing of a built repository, which is installed already.
pub fn copying(repository: &Path, installed: &Path, manifest: &Value) -> InstallScript {
    let script = InstallScript::new(repository, manifest, "packing", COPY_COMMAND);
    InstallScript { destination: Some(installed.to_owned()), ..script }
}

impl InstallScript {
    fn new(folder: &Path, manifest: &Value, event: &str, command: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            name: text(&manifest["name"]),
            version: text(&manifest["version"]),
            event: event.to_owned(),
            command: command.to_owned(),
            is_build: false,
            needs_headers: false,
            destination: None,
        }
    }

    pub fn label(&self) -> String {
        format!("{} of {} {}", self.event, self.name, self.version)
    }

    pub fn to_script(&self, install: &Path, host: &Host, node: &Node) -> Script {
        let npm = real_program(host, "npm").unwrap_or_default();
        // Behind a version manager's shim, npm lies beside Node.
        let beside_node = node.program.ancestors().nth(2).map(|prefix| prefix.join("lib/node_modules/npm"));
        let homes = npm.ancestors().nth(2).map(Path::to_owned).into_iter().chain(beside_node);
        let mut modules = homes.map(|home| home.join("node_modules")).chain(["/usr/share/nodejs".into()]);
        let modules = modules.find(|modules| modules.join("node-gyp").is_dir()).unwrap_or_default();
        let parents = self.folder.ancestors().take_while(|parent| parent.starts_with(install));
        let bins = parents.map(|parent| parent.join("node_modules/.bin"));
        let bins = bins.chain([modules.join("@npmcli/run-script/lib/node-gyp-bin")]).filter(|bin| bin.is_absolute());
        let paths = [
            ("npm_package_json", self.folder.join("package.json")),
            ("npm_config_node_gyp", modules.join("node-gyp/bin/node-gyp.js")),
            ("npm_node_execpath", node.program.clone()),
            ("npm_execpath", npm.clone()),
            ("INIT_CWD", host.working_folder.clone()),
            ("PWD", self.folder.clone()),
        ];
        // Else node-gyp would download them.
        let headers = node.prefix_with_headers().map(|prefix| ("npm_config_nodedir", prefix.to_owned()));
        let destination = self.destination.clone().map(|folder| ("DESTINATION", folder));
        let compilers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_COMPILERS);
        let texts = [
            // The copy is ours, so no package's `cp` may make it.
            ("PATH", node::search_path(bins.filter(|_| destination.is_none()), Some(node), host)),
            ("JOBS", compilers.to_string()),
            ("npm_lifecycle_event", self.event.clone()),
            ("npm_lifecycle_script", self.command.clone()),
            ("npm_package_name", self.name.clone()),
            ("npm_package_version", self.version.clone()),
            ("npm_config_user_agent", "npm/10 node linux".to_owned()),
            // For an `npm run` inside the script.
            ("npm_config_update_notifier", "false".to_owned()),
        ];
        let paths = paths.into_iter().chain(headers).chain(destination);
        let paths = paths.map(|(name, path)| (name, path.display().to_string()));
        let variables: Variables = paths.chain(texts).map(|(name, value)| (name.to_owned(), value)).collect();
        let command = vec!["/bin/sh".to_owned(), "-c".to_owned(), self.command.clone()];
        Script { command, folder: self.folder.display().to_string(), variables }
    }
}
