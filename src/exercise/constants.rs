//! Sends the values that a tool's source compares its arguments with, which no schema would suggest.

use super::Executor;
use super::scheduler::Scheduler;
use super::tool::{Unlock, Way};
use crate::model::code::Constant;
use crate::model::gap::GapKind;

const MOST_CONSTANTS: usize = 32;

impl Scheduler<'_> {
    pub(super) async fn send_constants(&mut self, executor: &mut impl Executor, at: usize) {
        let tool = &self.tools[at];
        let fields = tool.schema["properties"].as_object().into_iter().flatten();
        // Each value of an enum has been sent already.
        let open = fields.filter(|(_, schema)| schema.get("enum").is_none());
        let mut wanted: Vec<(String, &Constant)> = Vec::new();
        for (field, _) in open {
            let own =
                self.constants.iter().filter(|it| it.tool == tool.name && it.parameter.eq_ignore_ascii_case(field));
            wanted.extend(own.map(|it| (field.clone(), it)));
        }
        wanted.sort_by_key(|(_, constant)| !constant.unlocks_execution);
        if wanted.len() > MOST_CONSTANTS {
            let message = format!("the values in the source of {} past its first {MOST_CONSTANTS}", tool.subject());
            executor.gap(GapKind::Source, message);
        }
        let way = tool.working_way().cloned().unwrap_or_default();
        for (field, constant) in wanted.into_iter().take(MOST_CONSTANTS) {
            if constant.unlocks_execution {
                // As ordinary calls, so that they are probed.
                let spaced = format!("{} ", constant.value.trim_end());
                let mut forms = vec![(constant.value.clone(), false), (constant.value.clone(), true), (spaced, true)];
                forms.dedup();
                for (value, is_prefix) in forms {
                    let unlock = Some(Unlock { field: field.clone(), value, is_prefix });
                    self.call(executor, at, &Way { unlock, ..way.clone() }).await;
                }
                continue;
            }
            let Some(mut built) = self.prepare(executor, at, &way).await else { return };
            built.value[field] = constant.value.clone().into();
            built.suggested.push(constant.value.clone());
            self.send(executor, at, &way, built, None).await;
        }
    }
}
