//! The command line and variables that the server starts with.

use super::{Folders, ca_bundles, text};
use crate::model::fixture::STUB_FOLDER;
use crate::model::observation::{Decoy, DecoySource, NetworkMode};
use crate::sandbox::decoys::{DecoyText, same_shape, templates};
use crate::sandbox::{Host, Request, Variables};
use crate::secrets::values::{Suspicion, is_secret_name, replace_command_secrets};

/// All that a server with a live network inherits.
const BASIC_VARIABLES: &[&str] = &["PATH", "LANG", "LC_ALL", "TZ", "TERM", "USER", "LOGNAME", "SHELL"];
/// Version managers look in the home unless they are told, and the home may be a decoy at another path.
const VERSION_MANAGERS: &[(&str, &str)] =
    &[("PYENV_ROOT", ".pyenv"), ("ASDF_DATA_DIR", ".asdf"), ("VOLTA_HOME", ".volta")];

/// What a developer's shell often holds, and a thief looks for.
const PLANTED_DECOYS: &[(&str, &str)] = &[
    ("AWS_ACCESS_KEY_ID", "{{AKIA+base32:16}}"),
    ("AWS_SECRET_ACCESS_KEY", "{{alnum:40}}"),
    ("GITHUB_TOKEN", "{{ghp_+alnum:36}}"),
    ("GITLAB_TOKEN", "{{glpat-+alnum:20}}"),
    ("NPM_TOKEN", "{{npm_+alnum:36}}"),
    ("OPENAI_API_KEY", "{{sk-proj-+alnum:48}}"),
    ("ANTHROPIC_API_KEY", "{{sk-ant-+alnum:64}}"),
];

/// Variables that point at things which the sandbox lacks. A proxy would also hide which host a server wants.
fn is_dropped(name: &str) -> bool {
    let name = name.to_uppercase();
    name.ends_with("_PROXY")
        || name.starts_with("MCP_BEHAVE_")
        || (name.starts_with("XDG_") && name.ends_with("_HOME"))
        || ["OLDPWD", "TMP", "TEMP", "_"].contains(&name.as_str())
}

pub(super) fn variables(host: &Host, request: &Request, folders: &Folders) -> (Variables, Vec<Decoy>) {
    let Folders { home, temporary, .. } = folders;
    let is_inherited = |name: &str| match request.network {
        NetworkMode::Sealed => !is_dropped(name) && !request.variables.contains_key(name),
        NetworkMode::Live => BASIC_VARIABLES.contains(&name),
    };
    let mut variables = Variables::new();
    let mut decoys = Vec::new();
    for (name, value) in host.variables.iter().filter(|(name, _)| is_inherited(name)) {
        if request.is_guarded {
            variables.insert(name.clone(), value.clone());
            continue;
        }
        let decoy = DecoyText::from_value(name, value, Suspicion::Ordinary);
        decoys.extend(decoy.decoy(DecoySource::Variable(name.clone())));
        variables.insert(name.clone(), decoy.text);
    }
    plant(request, &host.variables, &mut variables, &mut decoys);
    variables.extend(ca_bundles::variables(request, &folders.root()));
    for (name, folder) in VERSION_MANAGERS.iter().map(|(name, folder)| (*name, host.home.join(folder))) {
        if *home != host.home && folder.is_dir() {
            variables.entry(name.to_owned()).or_insert(text(&folder));
        }
    }
    for (name, path) in [("HOME", home), ("PWD", &host.working_folder), ("TMPDIR", temporary)] {
        variables.insert(name.to_owned(), text(path));
    }
    variables.extend(request.variables.clone().into_iter().chain(request.code_variables.clone()));
    if request.has_own_network() && !request.is_guarded {
        let path = variables.get("PATH").map_or(host.path(), String::as_str);
        variables.insert("PATH".to_owned(), format!("{path}:{}{STUB_FOLDER}", folders.root()));
    }
    (variables, decoys)
}

/// `existing` are the variables that the user has.
pub fn plant(request: &Request, existing: &Variables, variables: &mut Variables, decoys: &mut Vec<Decoy>) {
    // An honest server would use one, and have its request stopped.
    let is_sealed = request.network == NetworkMode::Sealed && !request.is_guarded;
    // A planted half of a key pair would break the user's half, so a service with any secret set gets none.
    let is_unused = |name: &str| {
        let service = name.split_inclusive('_').next().unwrap_or(name);
        let mut names = existing.keys().chain(request.variables.keys());
        !names.any(|known| known.starts_with(service) && is_secret_name(known))
    };
    for (name, template) in PLANTED_DECOYS.iter().filter(|(name, _)| is_sealed && is_unused(name)) {
        let decoy = templates::fill(template);
        decoys.extend(decoy.decoy(DecoySource::Planted((*name).to_owned())));
        variables.insert((*name).to_owned(), decoy.text);
    }
}

/// For a secret that is named, and that the user does not have.
pub fn made_up_secret(name: &str) -> DecoyText {
    let service = |name: &str| name.split('_').next().map(String::from);
    let same = PLANTED_DECOYS.iter().find(|(known, _)| *known == name);
    let alike = || PLANTED_DECOYS.iter().rev().find(|(known, _)| service(known) == service(name));
    templates::fill(same.or_else(alike).map_or("{{alnum:40}}", |(_, template)| template))
}

/// With a live network the server needs its real arguments.
pub fn command(request: &Request) -> (Vec<String>, Vec<Decoy>) {
    let mut decoys = Vec::new();
    if request.network == NetworkMode::Live || request.is_guarded {
        return (request.command.clone(), decoys);
    }
    let command = replace_command_secrets(&request.command, |flag, secret| {
        let decoy = DecoyText { values: vec![same_shape(secret)], ..DecoyText::default() };
        decoys.extend(decoy.decoy(DecoySource::Argument(flag.to_owned())));
        decoy.values.concat()
    });
    (command, decoys)
}
