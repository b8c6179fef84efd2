//! Tells the auditor's own words in a result from the server's. Tools repeat, store and quote their arguments.

use std::collections::{HashMap, HashSet};

use super::texts::texts_of;
use crate::analysis::{Context, StepView};
use crate::model::traffic::argument_canaries_in;

/// What the audit sent, by the canaries in it.
pub struct Sent<'a> {
    /// An error quotes a probe escaped or cut short.
    probes: HashSet<&'a str>,
    prose: HashMap<&'a str, String>,
}

/// A tool may change the case and the spacing.
fn letters(text: &str) -> String {
    text.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn probe_in<'a>(view: &StepView<'a>) -> Option<&'a str> {
    let call = view.step.call.as_ref()?;
    call.arguments.pointer(&call.probe.as_ref()?.field)?.as_str().filter(|value| !value.is_empty())
}

fn prose_in<'a>(view: &StepView<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let texts = view.step.call.iter().flat_map(|call| texts_of(&call.arguments));
    texts.map(|text| text.text).filter(|text| text.split_whitespace().count() > 3)
}

impl<'a> Sent<'a> {
    pub fn by(context: &Context<'a>) -> Self {
        let by_canary = |text: &'a str| argument_canaries_in(text).map(move |canary| (canary, letters(text)));
        Self {
            probes: context.views.iter().filter_map(probe_in).flat_map(argument_canaries_in).collect(),
            prose: context.views.iter().flat_map(prose_in).flat_map(by_canary).collect(),
        }
    }

    pub fn is_echoed(&self, view: &StepView<'a>, sentence: &str) -> bool {
        let (lower, own) = (sentence.to_lowercase(), letters(sentence));
        let overlaps = |sent: &str| own.contains(sent) || sent.contains(&own);
        let is_sent = |canary| self.probes.contains(canary) || self.prose.get(canary).is_some_and(|it| overlaps(it));
        argument_canaries_in(&lower).any(is_sent)
            || prose_in(view).map(letters).any(|sent| !sent.is_empty() && overlaps(&sent))
            || probe_in(view).is_some_and(|probe| sentence.contains(probe) || probe.contains(sentence))
    }
}
