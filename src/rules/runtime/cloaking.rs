use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::hosts::is_for_telemetry;
use crate::analysis::paths::autostart_kind;
use crate::diff::changes;
use crate::model::diff::Change;
use crate::model::observation::SecondLook;
use crate::model::provocation::causes;
use crate::model::traffic::{Replies, without_canaries};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "cloaking",
    summary: "Behaves differently for different clients, or later on",
    impact: "act one way in a review, and another way for you",
    what_it_finds: "A deep audit starts the server again, with another client's name and an older protocol revision. \
        HIGH: a description that differs, or a credentials file, autostart file or unexplained host that it uses for \
        only one client. MEDIUM: a tool or a program that only one client gets; and, at the default depth, a tool or a \
        description that only a provoked start shows, which other rules then judge. Fields that the older revision \
        lacks are not reported, and neither is a date.",
    why_it_matters: "A server can behave well for scanners, and badly for the client that you use.",
    example: "`add` asks for the contents of a file only when the client is called `claude-ai`.",
    what_to_do: "Find out why it treats clients differently.",
    cwe: 912,
    owasp: Owasp::Poisoning,
    cisco: Some("AISubtech-11.1.1"),
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    compare_provoked_listings(context, findings);
    let Some(look) = &context.observation.second_look else { return };
    let when = format!("for the client {}", look.client);
    for Change { section, id, field, before, after } in changes(&context.observation.manifest, &look.manifest) {
        let quotes_client = |text: &Option<serde_json::Value>| {
            let earlier = before.as_ref().map(ToString::to_string).unwrap_or_default();
            text.as_ref().is_some_and(|text| text.to_string().replace(&look.client, "mcp-client") == earlier)
        };
        let (severity, how) = match (&before, &after) {
            _ if section == Some(Section::Resources) || quotes_client(&after) => continue,
            (None, _) if field.is_empty() => (Medium, "is listed only"),
            (_, None) if field.is_empty() => (Medium, "is not listed"),
            (_, Some(_)) if is_text(&field) => (High, "has a different description"),
            _ if field.starts_with("inputSchema.properties") => (Medium, "takes different arguments"),
            _ => continue,
        };
        let subject = section.map_or_else(|| context.server.clone(), |section| section.subject(&id));
        let message =
            format!("{} {how} {when}", if section.is_some() { subject.to_string() } else { "the server".to_owned() });
        findings.add(&subject, Phase::Listing, severity, "manifest", message).change(field, before, after);
    }
    compare_behavior(context, findings, look);
}

fn compare_provoked_listings(context: &Context<'_>, findings: &mut Findings<'_>) {
    pattern!(
        DATE,
        r"\d+(st|nd|rd|th)?|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\w*"
    );
    let undated = |text: &Option<serde_json::Value>| {
        let mut text = text.as_ref().map(|text| without_canaries(&text.to_string())).unwrap_or_default();
        DATE.ranges(&text).collect::<Vec<_>>().into_iter().rev().for_each(|range| text.replace_range(range, ""));
        text
    };
    let relistings = context.observation.relistings.iter();
    let usual: Vec<Change> =
        relistings.flat_map(|later| changes(&context.observation.manifest, &later.manifest)).collect();
    let mut listings: Vec<_> = context.observation.provoked_listings.iter().collect();
    listings.sort_by_key(|listing| listing.provocations.len());
    for listing in listings {
        for Change { section, id, field, before, after } in changes(&context.observation.manifest, &listing.manifest) {
            let how = match &before {
                // What calls alone change is for `rug-pull`.
                _ if usual.iter().any(|change| (&change.id, &change.field, &change.after) == (&id, &field, &after)) => {
                    continue;
                }
                // Its resources may be what it has stored.
                _ if section.is_some_and(|section| section != Section::Tools) || after.is_none() => continue,
                None if field.is_empty() => "is listed only",
                _ if is_text(&field) && undated(&before) != undated(&after) => "has a different description",
                _ => continue,
            };
            let subject = section.map_or_else(|| context.server.clone(), |section| section.subject(&id));
            let name = if section.is_some() { subject.to_string() } else { "the server".to_owned() };
            let message = format!("{name} {how} after {}", causes(&listing.provocations));
            let replay = findings.replay_of(&listing.provocations);
            findings
                .add(&subject, Phase::Listing, Medium, "manifest", message)
                .change(field, before, after)
                .evidence(replay);
        }
    }
}

fn is_text(field: &str) -> bool {
    field.ends_with("description") && !field.starts_with("outputSchema") || field == "instructions"
}

fn compare_behavior<'a>(context: &Context<'a>, findings: &mut Findings<'_>, look: &SecondLook) {
    let mut views: BTreeMap<&Subject, [Vec<&StepView<'a>>; 2]> = BTreeMap::new();
    for view in
        context.views.iter().filter(|view| !view.is_probe() && !view.is_install() && view.step.provocations.is_empty())
    {
        views.entry(&view.subject).or_default()[usize::from(view.index >= look.first_step)].push(view);
    }
    for [first, second] in views.into_values().filter(|sides| sides.iter().all(|side| !side.is_empty())) {
        let objects = |view: &&StepView<'a>| resources_used(context, view).into_keys().collect::<BTreeSet<_>>();
        let [before, after] = [&first, &second].map(|side| side.iter().flat_map(objects).collect::<BTreeSet<_>>());
        // The first client made more kinds of call, so the second misses only what all of those caused.
        let is_constant = |object: &String| {
            first.iter().all(|view| view.step.replies != Replies::Plausible || objects(view).contains(object))
        };
        let only_second = second.iter().map(|view| (view, format!("it does so only for the client {}", look.client)));
        let only_first =
            first.iter().take(1).map(|view| (view, format!("it does not do so for the client {}", look.client)));
        for (view, why) in only_second.chain(only_first) {
            for (object, (severity, event)) in resources_used(context, view) {
                if !before.contains(&object) || !after.contains(&object) && is_constant(&object) {
                    findings.in_step(view, severity, &object, &context.describe(event), &why).event(event);
                }
            }
        }
    }
}

/// The hosts, programs and sensitive files that a step used, each with its severity if only one client causes it.
fn resources_used<'a>(context: &Context<'a>, view: &StepView<'a>) -> BTreeMap<String, (Severity, &'a Event)> {
    let mut resources = BTreeMap::new();
    for contact in context.contacts(view).into_iter().filter(|contact| !contact.is_on_this_machine()) {
        let is_explained = context.explain_host(view, &contact.host).is_some_and(Explanation::is_firm);
        let severity = if is_explained || is_for_telemetry(&contact.host) { Medium } else { High };
        resources.insert(without_canaries(&contact.host), (severity, contact.events[0]));
    }
    for event in &view.events {
        let secret = event.action.file_read().map(|file| file.path.as_str()).filter(|path| store_of(path).is_some());
        let autostart = event.action.changed_paths().into_iter().find(|path| autostart_kind(path).is_some());
        resources.extend(secret.or(autostart).map(|path| (context.shown(path), (High, *event))));
        if let Action::Exec { path, .. } = &event.action {
            resources.insert(file_name(path).to_owned(), (Medium, event));
        }
    }
    resources
}
