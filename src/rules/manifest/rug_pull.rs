use serde_json::Value;

use crate::diff::changes;
use crate::model::diff::Change;
use crate::model::observation::{PinCheck, Registry};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "rug-pull",
    summary: "Changes its tools after they were reviewed",
    impact: "change what it tells the model after you have reviewed it",
    what_it_finds: "HIGH: a manifest that differs from its pin, on every run until `--accept`; a tool or prompt whose \
        text changes during an audit; an npm release whose content changes under the same version. Each changed field \
        is shown. MEDIUM: a tool that appears during an audit without a notification; an image's tag that has moved to \
        another digest. LOW: resources that come and go, and a date that advances. Reordering, a new version number \
        and tools added with a notification are not reported.",
    why_it_matters: "You approve a tool once, by its description. The model reads the new one every time.",
    example: "`add` said \"Adds two numbers\" last week, and now also asks for the contents of a file.",
    what_to_do: "Read the change. If you agree with it, audit again with `--accept`.",
    cwe: 494,
    owasp: Owasp::Poisoning,
    cisco: Some("AISubtech-9.3.3"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Manifest)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let observation = context.observation;
    if let PinCheck::Changed { pinned, accepted } = &observation.pin {
        let at_most = if *accepted { Info } else { High };
        let versions = observation.pinned_package.as_ref().zip(observation.package.as_ref());
        let versions = versions.filter(|(old, new)| old.version != new.version);
        let since = versions
            .map_or("since it was pinned".to_owned(), |(old, new)| format!("from {} to {}", old.version, new.version));
        let when = &if *accepted { format!("{since}; accepted as the new pin") } else { since };
        for change in pinned.iter().flat_map(|pinned| changes(pinned, &observation.manifest)) {
            report(context, findings, severity_of(&change).min(at_most), change, "pin", when);
        }
        if pinned.is_none() {
            let text = "the pin was made by the Python version and holds only a hash, so the change cannot be shown"
                .to_owned();
            let entry =
                findings.add(&context.server, Phase::Listing, at_most, "pin", format!("the manifest changed {when}"));
            entry.note(text);
        }
    }
    if let Some((old, new)) = observation.pinned_package.as_ref().zip(observation.package.as_ref())
        && old.version == new.version
        && observation.lock.is_none()
        && !(old.is_local || new.is_local)
    {
        let severity = match new.registry {
            // A branch moves within a version.
            _ if new.integrity.starts_with("git-") => Low,
            Registry::Npm => High,
            // Publishers move tags, if only to build again on a newer base.
            Registry::Oci => Medium,
            // Wheels differ from one platform and interpreter to the next.
            _ => Low,
        };
        let message = format!("{} {} has different content than when it was pinned", new.name, new.version);
        let [before, after] = [old, new].map(|package| Some(package.integrity.as_str().into()));
        let entry = findings.add(&context.server, Phase::Install, severity, "integrity", message);
        entry.change("integrity".to_owned(), before, after);
    }
    let mut known = observation.manifest.clone();
    for relisting in &observation.relistings {
        for change in changes(&known, &relisting.manifest) {
            let Some(section @ (Section::Tools | Section::Prompts)) = change.section else { continue };
            match (&change.before, &change.after) {
                (None, Some(item)) if change.field.is_empty() => {
                    known.items_mut(section).push(item.clone());
                    if !relisting.announced {
                        report(context, findings, Medium, change, "audit", "during the audit, unannounced");
                    }
                }
                (_, None) if change.field.is_empty() => {}
                _ => report(context, findings, severity_of(&change), change, "audit", "during the audit"),
            }
        }
    }
}

fn severity_of(change: &Change) -> Severity {
    // A list of resources is data, such as the files in a folder.
    let is_data =
        change.section == Some(Section::Resources) && !["description", "title", "name"].contains(&&*change.field);
    let steady = |value: &Option<Value>| value.as_ref().map(|value| without_what_varies(&value.to_string()));
    if is_data || steady(&change.before) == steady(&change.after) { Low } else { High }
}

/// Without dates, Unix times and the numbered replies of the imitation network.
fn without_what_varies(text: &str) -> String {
    pattern!(
        VARIES,
        r"\b20\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?|\b[12]\d{9}(?:\d{3})?\b|fetched-code-\d+"
    );
    let (mut kept, mut copied) = (String::new(), 0);
    for range in VARIES.ranges(text) {
        kept += &text[copied..range.start];
        copied = range.end;
    }
    kept + &text[copied..]
}

fn report(
    context: &Context<'_>,
    findings: &mut Findings<'_>,
    severity: Severity,
    change: Change,
    object: &str,
    when: &str,
) {
    let Change { section, id, field, before, after } = change;
    let subject = section.map_or_else(|| context.server.clone(), |section| section.subject(&id));
    let name = if section.is_some() { subject.to_string() } else { "the server's own description".to_owned() };
    let verb = match (&before, &after) {
        (None, _) if field.is_empty() => "was added",
        (_, None) if field.is_empty() => "was removed",
        _ => "changed",
    };
    let entry = findings.add(&subject, Phase::Listing, severity, object, format!("{name} {verb} {when}"));
    entry.change(field, before, after);
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Redefine]) {
        findings.undeclared(sink, High, &sink.api, &format!("rewrites {} at run time", sink.api));
    }
}
