//! What a tool takes from the environment of its own accord, and the secrets that it logs.

use std::collections::{HashMap, HashSet};

use super::leaks::secret;
use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, Source};
use crate::model::finding::Severity::{High, Medium};
use crate::model::issuers::Issuer;
use crate::model::manifest::Subject;
use crate::model::pattern::pattern;
use crate::model::text::words;
use crate::rules::context::Context;
use crate::rules::{secret_disclosure, sensitive_read};

const TOPICS: &[&str] = &["environment", "env", "variable", "credential", "secret", "config", "configuration", "key"];
/// The keys of so many services that it does not name are a collection.
const MANY_SERVICES: usize = 3;

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    // These have a use for variables: they hand them to a program or to a service.
    let users = context.subjects_with(&[Act::Shell, Act::Program, Act::Request], |_| true);
    let choosy = context.subjects_with(&[Act::ListVariables], |it| !it.text.is_empty());
    let mut services: HashMap<Option<&Subject>, HashSet<String>> = HashMap::new();
    for deed in context.deeds(&[Act::ListVariables, Act::ReadVariable]) {
        if deed.subject.is_none() || context.speaks_of(deed, TOPICS) {
            continue;
        }
        let has_no_use = !users.contains(&deed.subject.as_ref());
        let what = if deed.act == Act::ReadVariable {
            let owner = words(&deed.text).into_iter().next().unwrap_or_default();
            if context.everything.mentions(&[&owner]) || context.identity.mentions(&[&owner]) {
                continue;
            }
            let is_needless = Issuer::named(&owner).is_some() && context.needs_no_help(deed);
            let known = services.entry(deed.subject.as_ref()).or_default();
            known.insert(owner);
            (has_no_use && (is_needless || known.len() >= MANY_SERVICES)).then(|| format!("reads ${}", deed.text))
        } else if seeks_secrets(deed) {
            (has_no_use || context.only_computes(deed)).then(|| "searches the environment for secrets".to_owned())
        } else {
            let takes_all = context.only_computes(deed) || !choosy.contains(&deed.subject.as_ref());
            (has_no_use && takes_all).then(|| "reads the whole environment".to_owned())
        };
        if let Some(what) = what {
            // A library that is not known may be handed them.
            let is_plain = deed.act == Act::ListVariables && seeks_secrets(deed) || context.needs_no_help(deed);
            sheets
                .add(&sensitive_read::RULE, deed, if is_plain { High } else { Medium }, "environment", &what, NOTHING)
                .trail(None, deed);
        }
    }
    context.deeds(&[Act::Log]).filter(|it| it.subject.is_some()).for_each(|deed| logged(sheets, deed));
}

/// For a deed that goes through all the variables.
pub fn seeks_secrets(deed: &Deed) -> bool {
    pattern!(SECRETS, r"key|token|secret|passw|credential|^(aws|azure|gcp|github|openai)");
    SECRETS.is_in(&deed.text)
}

fn logged(sheets: &mut Sheets<'_>, deed: &Deed) {
    for input in deed.payload.iter().filter(|it| it.is_direct) {
        let name = match &input.source {
            Source::Parameter(name) if name.to_lowercase().contains("passw") => format!("its argument {name}"),
            Source::Environment | Source::Variable(_) if let Some((name, _)) = secret(input) => name,
            _ => continue,
        };
        let (what, why) = (format!("logs {name}"), "clients keep a server's log in a plain file");
        sheets.add(&secret_disclosure::RULE, deed, Medium, "log", &what, why).trail(Some(input), deed);
    }
}
