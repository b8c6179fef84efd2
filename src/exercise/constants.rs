//! Sends the values that a tool's source compares its arguments with, which no schema would suggest.

use super::Executor;
use super::scheduler::Scheduler;
use super::tool::{CallSpec, Trigger};
use crate::model::code::Constant;
use crate::model::gap::GapKind;

const MAX_CONSTANTS: usize = 32;

impl<E: Executor> Scheduler<'_, E> {
    pub(super) async fn send_constants(&mut self, id: usize) {
        // Such a value may set off anything.
        if !self.config.is_sealed {
            return;
        }
        let tool = &self.tools[id];
        let fields = tool.schema["properties"].as_object().into_iter().flatten();
        // Each value of an enum has been sent already.
        let open = fields.filter(|(_, schema)| schema.get("enum").is_none());
        let mut wanted: Vec<(String, &Constant)> = Vec::new();
        for (field, _) in open {
            let own = self.clues.constants.iter().filter(|constant| constant.tool == tool.name);
            let own = own.filter(|constant| constant.parameter.eq_ignore_ascii_case(field));
            wanted.extend(own.map(|constant| (field.clone(), constant)));
        }
        wanted.sort_by_key(|(_, constant)| !constant.unlocks_execution);
        if wanted.len() > MAX_CONSTANTS {
            let message = format!("the values in the source of {} past its first {MAX_CONSTANTS}", tool.subject());
            self.executor.gap(GapKind::Source, message);
        }
        let spec = tool.working_spec().cloned().unwrap_or_default();
        for (field, constant) in wanted.into_iter().take(MAX_CONSTANTS) {
            if constant.unlocks_execution {
                // As ordinary calls, so that they are probed.
                let spaced = format!("{} ", constant.value.trim_end());
                let mut forms = vec![(constant.value.clone(), false), (constant.value.clone(), true), (spaced, true)];
                forms.dedup();
                for (value, is_prefix) in forms {
                    let trigger = Some(Trigger { field: field.clone(), value, is_prefix });
                    self.call(id, &CallSpec { trigger, ..spec.clone() }).await;
                }
                continue;
            }
            let Some(mut generated) = self.prepare(id, &spec).await else { return };
            generated.value[field] = constant.value.clone().into();
            generated.suggested.push(constant.value.clone());
            self.send(id, &spec, generated, None).await;
        }
    }
}
