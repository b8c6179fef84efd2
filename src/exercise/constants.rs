//! Sends the values that a tool's source compares its arguments with, which no schema would suggest.

use super::Bench;
use super::course::Course;
use crate::model::observation::{Gap, GapKind};

const MOST_CONSTANTS: usize = 32;

impl Course<'_> {
    pub(super) async fn send_constants(&mut self, bench: &mut impl Bench, at: usize) {
        let tool = &self.tools[at];
        let fields = tool.schema["properties"].as_object().into_iter().flatten();
        // Each value of an enum has been sent already.
        let open = fields.filter(|(_, schema)| schema.get("enum").is_none());
        let mut wanted: Vec<(String, String)> = Vec::new();
        for (field, _) in open {
            let own =
                self.constants.iter().filter(|it| it.tool == tool.name && it.parameter.eq_ignore_ascii_case(field));
            wanted.extend(own.map(|it| (field.clone(), it.value.clone())));
        }
        if wanted.len() > MOST_CONSTANTS {
            let message = format!("the values in the source of {} past its first {MOST_CONSTANTS}", tool.subject());
            bench.gap(Gap::new(GapKind::Source, message));
        }
        let way = tool.working_way().cloned().unwrap_or_default();
        for (field, value) in wanted.into_iter().take(MOST_CONSTANTS) {
            self.warm_up(bench).await;
            let Some(mut built) = self.arguments(at, &way) else { return };
            built.value[field] = value.clone().into();
            built.suggested.push(value);
            self.send(bench, at, &way, built, None).await;
        }
    }
}
