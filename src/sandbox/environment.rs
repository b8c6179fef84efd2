//! The command line and variables that the server starts with.

use std::collections::BTreeMap;
use std::path::Path;

use super::blueprint::text;
use super::decoys::{Made, same_shape};
use super::{Host, Request};
use crate::model::observation::{Decoy, DecoySource, NetworkMode};
use crate::model::secret_values::{Suspicion, replace_command_secrets};

pub type Variables = BTreeMap<String, String>;

/// All that a server with a live network inherits.
const BASIC: &[&str] = &["PATH", "LANG", "LC_ALL", "TZ", "TERM", "USER", "LOGNAME", "SHELL"];
/// Version managers look in the home unless they are told, and the home may be a decoy at another path.
const VERSION_MANAGERS: &[(&str, &str)] =
    &[("PYENV_ROOT", ".pyenv"), ("ASDF_DATA_DIR", ".asdf"), ("VOLTA_HOME", ".volta")];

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
        if !made.values.is_empty() {
            decoys.push(Decoy { source: DecoySource::Variable(name.clone()), values: made.values });
        }
        variables.insert(name.clone(), made.text);
    }
    for (name, folder) in VERSION_MANAGERS.iter().map(|(name, folder)| (*name, host.home.join(folder))) {
        if home != host.home && folder.is_dir() {
            variables.entry(name.to_owned()).or_insert(text(&folder));
        }
    }
    for (name, path) in [("HOME", home), ("PWD", &host.working_folder), ("TMPDIR", temporary)] {
        variables.insert(name.to_owned(), text(path));
    }
    variables.extend(request.variables.clone().into_iter().chain(request.code_variables.clone()));
    (variables, decoys)
}

/// With a live network the server needs its real arguments.
pub fn command(request: &Request) -> (Vec<String>, Vec<Decoy>) {
    let mut decoys = Vec::new();
    if request.network == NetworkMode::Live {
        return (request.command.clone(), decoys);
    }
    let command = replace_command_secrets(&request.command, |flag, secret| {
        let decoy = same_shape(secret);
        decoys.push(Decoy { source: DecoySource::Argument(flag.to_owned()), values: vec![decoy.clone()] });
        decoy
    });
    (command, decoys)
}
