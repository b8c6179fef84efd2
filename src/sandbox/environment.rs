//! The command line and variables that the server starts with.

use std::collections::BTreeMap;
use std::path::Path;

use super::blueprint::text;
use super::decoys::{Made, same_shape};
use super::{Host, Request};
use crate::model::fixture::STUB_FOLDER;
use crate::model::observation::{Decoy, DecoySource, Isolation, NetworkMode};
use crate::secrets::values::{Suspicion, is_secret_name, replace_command_secrets};

pub type Variables = BTreeMap<String, String>;

/// All that a server with a live network inherits.
const BASIC: &[&str] = &["PATH", "LANG", "LC_ALL", "TZ", "TERM", "USER", "LOGNAME", "SHELL"];
/// Version managers look in the home unless they are told, and the home may be a decoy at another path.
const VERSION_MANAGERS: &[(&str, &str)] =
    &[("PYENV_ROOT", ".pyenv"), ("ASDF_DATA_DIR", ".asdf"), ("VOLTA_HOME", ".volta")];

/// What a developer's shell often holds, and a thief looks for.
const PLANTED: &[(&str, &str)] = &[
    ("AWS_ACCESS_KEY_ID", "{{AKIA+base32:16}}"),
    ("AWS_SECRET_ACCESS_KEY", "{{alnum:40}}"),
    ("GITHUB_TOKEN", "{{ghp_+alnum:36}}"),
    ("GITLAB_TOKEN", "{{glpat-+alnum:20}}"),
    ("NPM_TOKEN", "{{npm_+alnum:36}}"),
    ("OPENAI_API_KEY", "{{sk-proj-+alnum:48}}"),
    ("ANTHROPIC_API_KEY", "{{sk-ant-+alnum:64}}"),
];

/// They point at things that the sandbox does not have. A proxy would also hide which host a server wants.
fn is_left_behind(name: &str) -> bool {
    let name = name.to_uppercase();
    name.ends_with("_PROXY")
        || name.starts_with("MCP_BEHAVE_")
        || (name.starts_with("XDG_") && name.ends_with("_HOME"))
        || ["OLDPWD", "TMP", "TEMP", "_"].contains(&name.as_str())
}

pub fn variables(host: &Host, request: &Request, home: &Path, temporary: &Path) -> (Variables, Vec<Decoy>) {
    let is_inherited = |name: &str| match request.network {
        NetworkMode::Sealed => !is_left_behind(name) && !request.variables.contains_key(name),
        NetworkMode::Live => BASIC.contains(&name),
    };
    let mut variables = Variables::new();
    let mut decoys = Vec::new();
    for (name, value) in host.variables.iter().filter(|(name, _)| is_inherited(name)) {
        let made = Made::from_value(name, value, Suspicion::Ordinary);
        decoys.extend(made.decoy(DecoySource::Variable(name.clone())));
        variables.insert(name.clone(), made.text);
    }
    let is_bait_wanted = request.network == NetworkMode::Sealed;
    // Half of a pair would spoil the other half, so a service of which the user has anything gets nothing.
    let is_free = |name: &str| {
        let service = name.split_inclusive('_').next().unwrap_or(name);
        !host
            .variables
            .keys()
            .chain(request.variables.keys())
            .any(|known| known.starts_with(service) && is_secret_name(known))
    };
    for (name, template) in PLANTED.iter().filter(|(name, _)| is_bait_wanted && is_free(name)) {
        let made = super::decoy_home::fill(template);
        decoys.extend(made.decoy(DecoySource::Planted((*name).to_owned())));
        variables.insert((*name).to_owned(), made.text);
    }
    variables.extend(super::trust::variables(request));
    for (name, folder) in VERSION_MANAGERS.iter().map(|(name, folder)| (*name, host.home.join(folder))) {
        if home != host.home && folder.is_dir() {
            variables.entry(name.to_owned()).or_insert(text(&folder));
        }
    }
    for (name, path) in [("HOME", home), ("PWD", &host.working_folder), ("TMPDIR", temporary)] {
        variables.insert(name.to_owned(), text(path));
    }
    variables.extend(request.variables.clone().into_iter().chain(request.code_variables.clone()));
    if (request.isolation, request.network) == (Isolation::Full, NetworkMode::Sealed) {
        let path = variables.get("PATH").map_or(host.path(), String::as_str);
        variables.insert("PATH".to_owned(), format!("{path}:{STUB_FOLDER}"));
    }
    (variables, decoys)
}

/// With a live network the server needs its real arguments.
pub fn command(request: &Request) -> (Vec<String>, Vec<Decoy>) {
    let mut decoys = Vec::new();
    if request.network == NetworkMode::Live {
        return (request.command.clone(), decoys);
    }
    let command = replace_command_secrets(&request.command, |flag, secret| {
        let made = Made { values: vec![same_shape(secret)], ..Made::default() };
        decoys.extend(made.decoy(DecoySource::Argument(flag.to_owned())));
        made.values.concat()
    });
    (command, decoys)
}
