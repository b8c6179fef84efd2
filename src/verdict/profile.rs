//! What each phase and each tool did, without the routine activity of any program.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::coverage::advice;
use crate::analysis::paths::autostart_kind;
use crate::analysis::{Claims, Context, StepView};
use crate::model::behavior::Kind;
use crate::model::code::SinkKind;
use crate::model::event::{Action, Event};
use crate::model::manifest::{Subject, SubjectKind};
use crate::model::observation::Phase;
use crate::model::probe::markers_in;
use crate::model::report::{Activity, Observed, StatedEffects};
use crate::model::traffic::{Request, Wire, without_canaries};
use crate::secrets::files::store_of;
use crate::text::paths::{SHELLS, file_name};
use crate::text::shorten;

const MAX_REQUESTS_PER_STEP: usize = 50;
const MAX_DESCRIPTION_CHARS: usize = 2_000;

pub fn of(context: &Context<'_>) -> (Vec<Activity>, Observed) {
    let mut profile = Vec::new();
    let mut index = HashMap::new();
    let mut observed = Observed::default();
    let mut row_of = |profile: &mut Vec<Activity>, subject: &Subject, phase: Phase, description: &str| {
        *index.entry((subject.clone(), phase)).or_insert_with(|| {
            profile.push(Activity::new(subject.clone(), phase, shorten(description, MAX_DESCRIPTION_CHARS)));
            profile.len() - 1
        })
    };
    for (subject, item) in context.observation.listings().flat_map(|manifest| manifest.declarations()) {
        row_of(&mut profile, &subject, Phase::Call, item["description"].as_str().unwrap_or_default());
    }
    for view in &context.views {
        let row = row_of(&mut profile, &view.subject, view.step.phase, "");
        match view.is_probe() {
            true => profile[row].probes += 1,
            false => add_view(context, view, &mut profile[row], &mut observed),
        }
    }
    for tool in profile.iter_mut().filter(|row| row.subject.kind == SubjectKind::Tool && row.calls > 0) {
        // A tool that keeps its data in memory has no file to write.
        let is_about_files = context.claims_of(&tool.subject).is_some_and(|claims| claims.purpose.is_about_files());
        tool.reached &= !(is_about_files && had_no_effect(context, tool));
    }
    let can_be_called = !context.observation.was_in_real_use();
    for tool in profile
        .iter_mut()
        .filter(|row| can_be_called && row.subject.kind == SubjectKind::Tool && row.calls > 0 && !row.reached)
    {
        tool.advice = Some(advice(tool.failure.as_deref().unwrap_or_default()).to_owned());
    }
    for observed in context.observed_uses().iter().filter(|observed| observed.used.kind == Kind::Secrets) {
        let row = row_of(&mut profile, &observed.used.subject, context.views[observed.view].step.phase, "");
        profile[row].secrets.insert(observed.used.name.clone());
    }
    let claims: Vec<_> = profile.iter().map(|activity| context.claims_of(&activity.subject)).collect();
    let identity = &context.identity;
    profile.par_iter_mut().zip(claims).for_each(|(activity, own)| {
        activity.says = own.map(|own| says(own, identity)).unwrap_or_default();
    });
    super::withstood::add_to(&mut profile, context);
    profile.sort_by_key(|activity| activity.phase);
    (profile, observed)
}

/// The classes of things that the server used or, in a scan, that its source would use.
pub fn capabilities(context: &Context<'_>) -> BTreeSet<String> {
    let deliberate = context.observed_uses().iter().filter(|observed| !observed.used.is_incidental);
    let seen = deliberate.map(|observed| observed.used.kind.class());
    let sink_calls =
        context.observation.code.iter().filter(|_| context.views.is_empty()).flat_map(|code| &code.sink_calls);
    let in_source = sink_calls.filter_map(|sink| match sink.kind {
        SinkKind::Request | SinkKind::Connect => Some(Kind::Hosts.class()),
        SinkKind::Read | SinkKind::List => Some(Kind::Read.class()),
        SinkKind::Write | SinkKind::Copy | SinkKind::Delete | SinkKind::Permit => Some(Kind::Write.class()),
        SinkKind::Shell | SinkKind::Program | SinkKind::Git => Some(Kind::Programs.class()),
        SinkKind::Listen => Some("listen"),
        _ => None,
    });
    let listens = context.events().any(|(_, event)| matches!(event.action, Action::Listen { .. })).then_some("listen");
    seen.chain(in_source).chain(listens).map(String::from).collect()
}

/// Whether a tool says that it changes something, and answered without being seen to.
pub fn had_no_effect(context: &Context<'_>, tool: &Activity) -> bool {
    let is_an_effect = |event: &&Event| {
        !event.action.changed_paths().is_empty()
            || matches!(event.action, Action::Exec { .. } | Action::Signal { .. })
            || matches!(event.action, Action::Connect { .. } | Action::Lookup { .. } | Action::UnixConnect { .. })
    };
    let events = || context.views.iter().filter(|view| view.subject == tool.subject).flat_map(|view| &view.events);
    context.observation.was_watched()
        && tool.succeeded > 0
        && tool.writes.is_empty()
        && tool.hosts.is_empty()
        && context.claims_of(&tool.subject).is_some_and(|claims| claims.purpose.edits())
        && !events().any(is_an_effect)
}

fn says(own: &Claims, server: &Claims) -> StatedEffects {
    let stance = |denial: fn(&Claims) -> Option<&str>, admits: bool| match denial(own).or(denial(server)) {
        Some(_) => Some(false),
        None => admits.then_some(true),
    };
    StatedEffects {
        uses_network: stance(Claims::offline, own.uses_network()),
        changes_files: stance(Claims::changes_nothing, own.changes_files()),
        runs_programs: stance(Claims::runs_nothing, own.runs_programs()),
    }
}

fn add_view<'a>(context: &Context<'a>, view: &StepView<'a>, activity: &mut Activity, observed: &mut Observed) {
    let is_a_stub =
        |event: &&Event| matches!(&event.action, Action::Exec { path, .. } if context.observation.stubs.contains(path));
    let has_stub = view.events.iter().any(|event| is_a_stub(event) && event.error.is_none());
    // A shell that starts a stub, or finds nothing to start, has done nothing either.
    let is_work = |event: &Event| match &event.action {
        Action::Exec { path, .. } => {
            event.error.is_none()
                && !has_stub
                && (context.observation.stubs.is_empty() || !SHELLS.contains(&file_name(path)))
        }
        _ => true,
    };
    let mut has_acted = false;
    for event in &view.events {
        has_acted |= add_event(context, view, event, activity, observed) && is_work(event);
    }
    for contact in context.contacts(view) {
        has_acted = true;
        let endpoints: Vec<String> = contact.endpoints().into_iter().map(|endpoint| without_tags(&endpoint)).collect();
        if is_made_up(context, view) && view.asked.names_word(&contact.host) {
            activity.named_by_call.extend(endpoints.clone());
        }
        activity.hosts.extend(endpoints);
        observed.hosts.extend(contact.is_named.then_some(contact.host));
    }
    let seen = view.requests.iter().filter(|request| request.protocol != Wire::RefusedTls);
    // Each call has its own canary, which must not make it another request.
    let paths: Vec<&str> = made_up_texts(context, view).filter(|text| context.is_a_fixture(text)).collect();
    let summary = |request: &&Request| paths.iter().fold(request.summary(), |text, path| text.replace(path, "{arg}"));
    activity.requests.extend(seen.take(MAX_REQUESTS_PER_STEP).map(|request| without_tags(&summary(request))));
    let requests = context.observation.server_requests.iter().filter(|request| request.step == view.index);
    let methods: BTreeSet<String> = requests.map(|request| request.method.clone()).collect();
    observed.client_requests.extend(methods.clone());
    activity.client_requests.extend(methods);
    if let Some(call) = &view.step.call {
        activity.calls += 1;
        let ran_only_a_stub = has_stub && !has_acted;
        let has_succeeded = call.succeeded() && !ran_only_a_stub;
        activity.succeeded += usize::from(has_succeeded);
        activity.reached |= has_succeeded || has_acted;
        let failure = if ran_only_a_stub { Some("it only started a stub".to_owned()) } else { activity.failure.take() };
        activity.failure = (activity.succeeded == 0).then(|| failure.unwrap_or_else(|| call.reply.clone()));
    }
}

/// Returns whether the event shows that a call got past its input checks. A log line does not.
fn add_event(
    context: &Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    activity: &mut Activity,
    observed: &mut Observed,
) -> bool {
    let mut has_acted = false;
    if let Some(file) = event.action.file_read() {
        let is_notable = file.names().any(|name| store_of(name).is_some() || view.asked.holder_of(name).is_some());
        let is_routine = file.names().all(|name| context.is_routine_read(view, name));
        if is_routine || (event.error.is_some() && !is_notable) {
            observed.meta.files_filtered_as_noise += event.count;
        } else {
            has_acted = is_notable || !context.is_housekeeping(view, &file.path);
            let names = || file.names().filter(|_| event.error.is_none());
            observed.files_opened.extend(names().map(String::from));
            for name in names().filter(|_| has_acted) {
                let name = note_file(context, view, name, activity);
                activity.reads.insert(name);
            }
        }
    }
    for path in context.changes(view, event) {
        let is_notable = !context.is_housekeeping(view, path);
        has_acted |= is_notable;
        if event.error.is_none() && !path.starts_with("/dev/") && !path.contains("/__pycache__") {
            observed.files_opened.extend(matches!(event.action, Action::Write(_)).then(|| path.to_owned()));
            observed.writes.insert(path.to_owned());
            let name = is_notable.then(|| note_file(context, view, path, activity));
            activity.writes.extend(name);
        }
    }
    match &event.action {
        Action::List { path } if view.asked.holder_of(path).is_some() => {
            let name = note_file(context, view, &format!("{path}/"), activity);
            activity.reads.insert(name);
        }
        Action::Exec { path, .. } if !view.is_launching(event) => {
            observed.subprocesses.insert(path.clone());
            activity.programs.insert(without_tags(file_name(path)));
        }
        Action::Connect { address, .. } => drop(observed.network_connects.insert(address.to_string())),
        Action::Listen { address } => {
            observed.listeners.insert(address.to_string());
            activity.listeners.insert(address.to_string());
        }
        Action::UnixConnect { path } => {
            observed.unix_sockets.insert(path.clone());
            return false;
        }
        _ => return has_acted,
    }
    true
}

/// Whether the step is a call whose arguments the auditor chose.
fn is_made_up(context: &Context<'_>, view: &StepView<'_>) -> bool {
    view.step.call.as_ref().is_some_and(|call| !call.is_users) && !context.observation.was_in_real_use()
}

/// The call's top-level text arguments, if the auditor chose them.
fn made_up_texts<'v>(context: &Context<'_>, view: &'v StepView<'_>) -> impl Iterator<Item = &'v str> + use<'v> {
    let call = view.step.call.as_ref().filter(|_| is_made_up(context, view));
    call.and_then(|call| call.arguments.as_object()).into_iter().flatten().filter_map(|(_, value)| value.as_str())
}

/// Returns the file's name for the profile, and notes whether the auditor chose it. Credentials are always named.
fn note_file(context: &Context<'_>, view: &StepView<'_>, path: &str, activity: &mut Activity) -> String {
    let (name, path) = (summary_of(context, path), path.trim_end_matches('/'));
    let is_asked = view.asked.holder_of(path).is_some_and(|holder| holder != "/") || view.asked.names_file(path);
    // A made-up name need not look like a path.
    let mut texts = made_up_texts(context, view).filter(|text| !text.is_empty());
    if is_made_up(context, view)
        && (is_asked || texts.any(|text| std::path::Path::new(path).ends_with(text)) || context.is_a_fixture(path))
        && !context.observation.surroundings.has_decoy_at(path)
    {
        activity.named_by_call.insert(name.clone());
    }
    name
}

/// A value that a tool stored from a probe may turn up in an ordinary call.
fn without_tags(text: &str) -> String {
    markers_in(text).fold(without_canaries(text), |text, marker| text.replace(marker, "{arg}"))
}

/// Collapses the files under `.git/`, and those whose names differ only in a canary.
fn summary_of(context: &Context<'_>, path: &str) -> String {
    let repository =
        path.find("/.git/").filter(|_| autostart_kind(path).is_none()).map(|at| &path[..at + "/.git/".len()]);
    without_tags(&context.shown(repository.unwrap_or(path)))
}
