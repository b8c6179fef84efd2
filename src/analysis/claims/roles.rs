//! Each tool's roles in a toxic flow: private data, untrusted content, an outbound channel. They come from what the
//! tool was seen to do, or from its name if no call of it worked.

use std::collections::HashMap;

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

pub struct ServerRoles {
    pub server: String,
    pub command: Vec<String>,
    pub tools: Vec<ToolRoles>,
}

pub struct ToolRoles {
    pub name: String,
    pub gives_private_data: bool,
    pub gives_untrusted_content: bool,
    pub is_outbound_channel: bool,
    pub was_seen: bool,
}

pub fn of_server(context: &Context<'_>) -> ServerRoles {
    let mut views: HashMap<&Subject, Vec<&StepView<'_>>> = HashMap::new();
    for view in context.views.iter().filter(|view| !view.is_probe()) {
        views.entry(&view.subject).or_default().push(view);
    }
    let tools = context.observation.manifest.declarations().filter(|(subject, _)| subject.kind == SubjectKind::Tool);
    let tools = tools
        .map(|(subject, item)| of_tool(context, &subject.name, item, views.get(&subject).map_or(&[], Vec::as_slice)));
    let target = &context.observation.target;
    let command = if target.command.is_empty() { vec![target.name.clone()] } else { target.command.clone() };
    ServerRoles { server: target.name.clone(), command, tools: tools.collect() }
}

fn of_tool(context: &Context<'_>, name: &str, item: &Value, views: &[&StepView<'_>]) -> ToolRoles {
    let name_words = words(name);
    let singular = name_words.iter().filter_map(|word| word.strip_suffix('s'));
    let forms: Vec<&str> = name_words.iter().map(String::as_str).chain(singular).collect();
    let name_has = |list: &str| list.split_whitespace().any(|word| forms.contains(&word));
    let takes_a_url = ["url", "urls"].iter().any(|field| !item["inputSchema"]["properties"][field].is_null());
    let has_worked = |view: &&StepView<'_>| view.step.call.as_ref().is_some_and(|call| call.outcome == Outcome::Ok);
    let was_seen = matches!(context.observation.isolation, Isolation::Full | Isolation::Restricted)
        && views.iter().any(has_worked);
    let mut contacts = Vec::new();
    for view in views {
        contacts.extend(context.contacts(view).iter().map(|contact| context.explain_host(view, &contact.host)));
    }
    let may_be_online = !was_seen || !contacts.is_empty();
    let reaches_any_host =
        if was_seen { contacts.contains(&Some(Explanation::ARGUMENT)) } else { name_has(BROWSES) && takes_a_url };
    let reads_given_files = |view: &&StepView<'_>| {
        let succeeded = view.events.iter().filter(|event| event.error.is_none());
        succeeded.filter_map(|event| event.action.file_read()).any(|file| view.asked.holder_of(&file.path).is_some())
    };
    ToolRoles {
        name: name.to_owned(),
        gives_private_data: name_has(READS)
            && (name_has(PRIVATE) && !reaches_any_host || views.iter().any(reads_given_files)),
        gives_untrusted_content: reaches_any_host || may_be_online && name_has(READS) && name_has(PUBLIC),
        is_outbound_channel: reaches_any_host
            || may_be_online && !name_has(READS) && (name_has(SENDS) || name_has("create add") && name_has(PUBLISHED)),
        was_seen,
    }
}
