//! Install scripts, run as npm would run them. Without npm itself, none of its activity is mixed in, and none of its
//! settings skips one.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::node::{self, Node};
use super::settings::real_program;
use super::tree::text;
use crate::sandbox::{Host, Script, Variables};

const LIFECYCLE_EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];

#[derive(Serialize, Deserialize)]
pub struct InstallScript {
    /// Below the install's folder.
    location: String,
    name: String,
    version: String,
    event: String,
    command: String,
}

pub fn of(install: &Path, location: &str, manifest: &Value) -> Vec<InstallScript> {
    let scripts = &manifest["scripts"];
    let builds = install.join(location).join("binding.gyp").exists()
        && scripts["preinstall"].is_null()
        && manifest["gypfile"] != false;
    let script = |event: &str| {
        let implied = (builds && event == "install").then_some("node-gyp rebuild");
        let (command, event) = (scripts[event].as_str().or(implied)?.to_owned(), event.to_owned());
        let (name, version) = (text(&manifest["name"]), text(&manifest["version"]));
        Some(InstallScript { location: location.to_owned(), name, version, event, command })
    };
    LIFECYCLE_EVENTS.into_iter().filter_map(script).collect()
}

impl InstallScript {
    pub fn label(&self) -> String {
        format!("{} of {} {}", self.event, self.name, self.version)
    }

    pub fn to_script(&self, install: &Path, host: &Host, node: &Node) -> Script {
        let folder = install.join(&self.location);
        let npm = real_program(host, "npm").unwrap_or_default();
        let npm_module = |path: &str| npm.ancestors().nth(2).unwrap_or(&npm).join("node_modules").join(path);
        let parents = folder.ancestors().take_while(|parent| parent.starts_with(install));
        let bins = parents.map(|parent| parent.join("node_modules/.bin"));
        let bins = bins.chain([npm_module("@npmcli/run-script/lib/node-gyp-bin")]);
        let paths = [
            ("npm_package_json", folder.join("package.json")),
            ("npm_config_node_gyp", npm_module("node-gyp/bin/node-gyp.js")),
            ("npm_node_execpath", node.program.clone()),
            ("npm_execpath", npm.clone()),
            ("INIT_CWD", host.working_folder.clone()),
            ("PWD", folder.clone()),
        ];
        let texts = [
            ("PATH", node::search_path(bins, Some(node), host)),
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
