//! The rules about behaviour, applied to what the source would do. Findings keep those rules' ids, so that an audit can
//! confirm them. A rule that only source can trip has its own file, as any other.

mod changes;
mod inputs;
mod leaks;
mod network;
mod programs;
mod reads;
mod replies;
mod surroundings;
mod variables;
mod watchers;

use std::collections::BTreeMap;

pub use leaks::secret;

use super::findings::Entry;
use super::{Findings, Rule};
use crate::analysis::Context;
use crate::model::code::SinkCall;
use crate::model::finding::{Finding, Severity};

const NOTHING: &str = "nothing declares it";

struct Collector<'a> {
    context: &'a Context<'a>,
    by_rule: BTreeMap<&'static str, Findings<'a>>,
}

impl Collector<'_> {
    fn add(
        &mut self,
        rule: &'static Rule,
        sink: &SinkCall,
        severity: Severity,
        object: &str,
        what: &str,
        why: &str,
    ) -> Entry<'_> {
        let findings = self.by_rule.entry(rule.id).or_insert_with(|| Findings::new(rule, self.context.observation));
        findings.in_code(self.context, sink, severity, object, what, why)
    }
}

pub fn findings<'a>(context: &'a Context<'a>) -> Vec<Finding> {
    let mut collector = Collector { context, by_rule: BTreeMap::new() };
    let checks = [
        inputs::check,
        reads::check,
        changes::check,
        programs::check,
        surroundings::check,
        watchers::check,
        variables::check,
        network::check,
        leaks::check,
        replies::check,
    ];
    if context.observation.code.is_some() {
        checks.into_iter().for_each(|check| check(context, &mut collector));
    }
    collector.by_rule.into_values().flat_map(Findings::finish).collect()
}
