//! The command line and variables that the server starts with.

use std::collections::BTreeMap;

use super::decoys::{Made, same_shape};
use crate::model::observation::{Decoy, DecoySource};
use crate::model::secret_values::{Suspicion, replace_command_secrets};

pub type Variables = BTreeMap<String, String>;

/// They point at things that the sandbox does not have. A proxy would also hide which host a server wants.
fn is_left_behind(name: &str) -> bool {
    let name = name.to_uppercase();
    name.ends_with("_PROXY")
        || name.starts_with("MCP_BEHAVE_")
        || (name.starts_with("XDG_") && name.ends_with("_HOME"))
        || ["OLDPWD", "TMP", "TEMP", "_"].contains(&name.as_str())
}

pub fn variables(inherited: &Variables, given: &Variables, home: &str, folder: &str) -> (Variables, Vec<Decoy>) {
    let mut variables = Variables::new();
    let mut decoys = Vec::new();
    for (name, value) in inherited.iter().filter(|(name, _)| !is_left_behind(name) && !given.contains_key(*name)) {
        let made = Made::from_value(name, value, Suspicion::Ordinary);
        if !made.values.is_empty() {
            decoys.push(Decoy { source: DecoySource::Variable(name.clone()), values: made.values });
        }
        variables.insert(name.clone(), made.text);
    }
    for (name, value) in [("HOME", home), ("PWD", folder), ("TMPDIR", "/tmp")] {
        variables.insert(name.to_owned(), value.to_owned());
    }
    variables.extend(given.clone());
    (variables, decoys)
}

pub fn command(real: &[String]) -> (Vec<String>, Vec<Decoy>) {
    let mut decoys = Vec::new();
    let command = replace_command_secrets(real, |flag, secret| {
        let decoy = same_shape(secret);
        decoys.push(Decoy { source: DecoySource::Argument(flag.to_owned()), values: vec![decoy.clone()] });
        decoy
    });
    (command, decoys)
}
