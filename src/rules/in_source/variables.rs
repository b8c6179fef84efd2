//! What a tool takes from the environment of its own accord, and the secrets that it logs.

use std::collections::{HashMap, HashSet};

use super::leaks::secret;
use super::{Collector, NOTHING};
use crate::analysis::Context;
use crate::model::code::{InputSource, SinkCall, SinkKind};
use crate::model::finding::Severity::{High, Medium};
use crate::model::manifest::Subject;
use crate::rules::{secret_disclosure, sensitive_read};
use crate::secrets::issuers::Issuer;
use crate::text::pattern::pattern;
use crate::text::words;

const TOPICS: &[&str] = &["environment", "env", "variable", "credential", "secret", "config", "configuration", "key"];
/// The keys of so many services that it does not name are a collection.
const MANY_SERVICES: usize = 3;

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    // These have a use for variables: they hand them to a program or to a service.
    let users = context.subjects_with(&[SinkKind::Shell, SinkKind::Program, SinkKind::Request], |_| true);
    let choosy = context.subjects_with(&[SinkKind::ListVariables], |it| !it.text.is_empty());
    let mut services: HashMap<Option<&Subject>, HashSet<String>> = HashMap::new();
    for sink in context.sink_calls(&[SinkKind::ListVariables, SinkKind::ReadVariable]) {
        if sink.subject.is_none() || context.speaks_of(sink, TOPICS) {
            continue;
        }
        let has_no_use = !users.contains(&sink.subject.as_ref());
        let what = if sink.kind == SinkKind::ReadVariable {
            let owner = words(&sink.text).into_iter().next().unwrap_or_default();
            if context.everything.mentions(&[&owner]) || context.identity.mentions(&[&owner]) {
                continue;
            }
            let is_needless = Issuer::named(&owner).is_some() && context.needs_no_help(sink);
            let known = services.entry(sink.subject.as_ref()).or_default();
            known.insert(owner);
            (has_no_use && (is_needless || known.len() >= MANY_SERVICES)).then(|| format!("reads ${}", sink.text))
        } else if seeks_secrets(sink) {
            (has_no_use || context.only_computes(sink)).then(|| "searches the environment for secrets".to_owned())
        } else {
            let takes_all = context.only_computes(sink) || !choosy.contains(&sink.subject.as_ref());
            (has_no_use && takes_all).then(|| "reads the whole environment".to_owned())
        };
        if let Some(what) = what {
            // A library that is not known may be handed them.
            let is_plain = sink.kind == SinkKind::ListVariables && seeks_secrets(sink) || context.needs_no_help(sink);
            collector
                .add(&sensitive_read::RULE, sink, if is_plain { High } else { Medium }, "environment", &what, NOTHING)
                .trail(None, sink);
        }
    }
    context.sink_calls(&[SinkKind::Log]).filter(|it| it.subject.is_some()).for_each(|sink| logged(collector, sink));
}

/// For a sink call that goes through all the variables.
pub fn seeks_secrets(sink: &SinkCall) -> bool {
    pattern!(SECRETS, r"key|token|secret|passw|credential|^(aws|azure|gcp|github|openai)");
    SECRETS.is_in(&sink.text)
}

fn logged(collector: &mut Collector<'_>, sink: &SinkCall) {
    for input in sink.payload.iter().filter(|it| it.is_direct) {
        let name = match &input.source {
            InputSource::Parameter(name) if name.to_lowercase().contains("passw") => format!("its argument {name}"),
            InputSource::Environment | InputSource::Variable(_) if let Some((name, _)) = secret(input) => name,
            _ => continue,
        };
        let (what, why) = (format!("logs {name}"), "clients keep a server's log in a plain file");
        collector.add(&secret_disclosure::RULE, sink, Medium, "log", &what, why).trail(Some(input), sink);
    }
}
