//! What each tool gives an agent: private data, content that strangers wrote, a way out. It is what the tool was seen
//! to do where it was seen at work, and else what it is called.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use crate::analysis::explanation::Explanation;
use crate::analysis::{Context, StepView};
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::{Isolation, Outcome};
use crate::text::words;

const READS: &str = "read get list search query fetch find view retrieve export download execute run";
const PRIVATE: &str = "file email mail inbox message note calendar contact repository repo database table sql document drive \
                       secret customer invoice record history thread";
const PUBLIC: &str = "web url webpage issue comment ticket email mail inbox review feed tweet";
const BROWSES: &str = "fetch scrape crawl navigate browse http";
const SENDS: &str = "send post publish upload reply forward tweet push";
const PUBLISHED: &str = "issue comment gist pull";

pub struct Offer {
    pub server: String,
    pub command: Vec<String>,
    pub tools: Vec<Offered>,
}

pub struct Offered {
    pub name: String,
    pub gives_private_data: bool,
    pub gives_untrusted_content: bool,
    pub is_a_way_out: bool,
    pub was_seen: bool,
}

impl Context<'_> {
    pub fn offer(&self) -> Rc<Offer> {
        let mut views: HashMap<&Subject, Vec<&StepView<'_>>> = HashMap::new();
        self.views.iter().filter(|it| !it.is_probe()).for_each(|it| views.entry(&it.subject).or_default().push(it));
        let tools = self.observation.manifest.declarations().filter(|(subject, _)| subject.kind == SubjectKind::Tool);
        let tools = tools
            .map(|(subject, item)| self.offered(&subject.name, item, views.get(&subject).map_or(&[], Vec::as_slice)));
        let target = &self.observation.target;
        let command = if target.command.is_empty() { vec![target.name.clone()] } else { target.command.clone() };
        Rc::new(Offer { server: target.name.clone(), command, tools: tools.collect() })
    }

    fn offered(&self, name: &str, item: &Value, views: &[&StepView<'_>]) -> Offered {
        let said = words(name);
        let says = |list: &str| {
            said.iter().any(|word| list.split_whitespace().any(|it| it == word || Some(it) == word.strip_suffix('s')))
        };
        let takes_a_url = ["url", "urls"].iter().any(|field| !item["inputSchema"]["properties"][field].is_null());
        let has_worked = |view: &&StepView<'_>| view.step.call.as_ref().is_some_and(|call| call.outcome == Outcome::Ok);
        let was_seen = self.observation.isolation == Isolation::Full && views.iter().any(has_worked);
        let contacts = || {
            views.iter().flat_map(|view| self.contacts(view).into_iter().map(|it| self.explain_host(view, &it.host)))
        };
        let may_be_online = !was_seen || contacts().next().is_some();
        let goes_anywhere = if was_seen {
            contacts().any(|it| it == Some(Explanation::ARGUMENT))
        } else {
            says(BROWSES) && takes_a_url
        };
        let reads_given_files = |view: &&StepView<'_>| {
            view.events
                .iter()
                .filter(|it| it.error.is_none())
                .filter_map(|it| it.action.file_read())
                .any(|it| view.asked.holder_of(&it.path).is_some())
        };
        Offered {
            name: name.to_owned(),
            gives_private_data: says(READS) && (says(PRIVATE) && !goes_anywhere || views.iter().any(reads_given_files)),
            gives_untrusted_content: goes_anywhere || may_be_online && says(READS) && says(PUBLIC),
            is_a_way_out: goes_anywhere
                || may_be_online && !says(READS) && (says(SENDS) || says("create add") && says(PUBLISHED)),
            was_seen,
        }
    }
}
