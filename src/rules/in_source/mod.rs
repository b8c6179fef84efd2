//! The rules about behaviour, applied to what the source would do. Findings keep those rules' ids, so that an audit can
//! confirm them. A rule that only source can trip has its own file, as any other.

mod deeds;
mod inputs;
mod leaks;

use std::collections::BTreeMap;

use super::context::Context;
use super::{Findings, Rule};
use crate::model::finding::Finding;

struct Sheets<'a> {
    context: &'a Context<'a>,
    by_rule: BTreeMap<&'static str, Findings<'a>>,
}

impl<'a> Sheets<'a> {
    fn of(&mut self, rule: &'static Rule) -> &mut Findings<'a> {
        self.by_rule.entry(rule.id).or_insert_with(|| Findings::new(rule, self.context.observation))
    }
}

pub fn findings<'a>(context: &'a Context<'a>) -> Vec<Finding> {
    let mut sheets = Sheets { context, by_rule: BTreeMap::new() };
    if context.observation.code.is_some() {
        [inputs::check, deeds::check, leaks::check].into_iter().for_each(|check| check(context, &mut sheets));
    }
    sheets.by_rule.into_values().flat_map(Findings::finish).collect()
}
