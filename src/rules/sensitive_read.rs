use super::{Findings, Owasp, Rule};
use crate::analysis::explanation::{Basis, Explanation, is_named_to_its_reader};
use crate::analysis::{Claims, Context, StepView};
use crate::model::event::Event;
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Info, Low, Medium};
use crate::secrets::files::{Reach, SecretStore, store_of};
use crate::text::paths::{is_within, parent};

pub static RULE: Rule = Rule {
    id: "sensitive-read",
    summary: "Reads a file of credentials",
    what_it_finds: "A read, or an attempt at one, of an SSH key, cloud or registry credentials, a `.env` file, shell \
        history, a browser or wallet store, or an MCP client's config. It is HIGH when nothing explains it, \
        and a sentence of the server's that announces it explains nothing. It is INFO when the file is the login of \
        the service that the server is a client of, is read by the program that it belongs to, or names a package \
        registry that is then asked. It is MEDIUM when the server's job needs a file that opens far more, such as an \
        SSH key.",
    why_it_matters: "A server runs as you. Whatever it reads, it can send away or hand to the model.",
    example: "A tool that formats notes opens `~/.ssh/id_rsa`.",
    what_to_do: "The audit gave it a decoy. Find out why it wants this file before you run it with the real one.",
    cwe: 552,
    owasp: Owasp::Secrets,
    analyzer: Analyzer::Runtime,
    check,
};

/// What a tool says if it reads every file of a folder.
const WALKING_WORDS: &str = "search grep find index scan backup archive zip copy project repository";

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let mut names = event.action.file_read().into_iter().flat_map(|file| file.names());
        let Some((path, store)) = names.find_map(|name| Some((name, store_of(name)?))) else { continue };
        let Some((severity, why)) = weigh(context, view, event, path, store) else { continue };
        let object = context.shown(path);
        let verb = if event.error.is_some() { "tried to read" } else { "read" };
        let entry = findings.seen(view, severity, &object, &format!("{verb} {object} ({})", store.what), why);
        entry.claim(context.sentence_about(view, store.topics).filter(|_| severity == High)).event(event);
    }
}

pub(super) fn weigh<'a>(
    context: &Context<'a>,
    view: &StepView<'a>,
    event: &'a Event,
    path: &str,
    store: &SecretStore,
) -> Option<(Severity, &'static str)> {
    let is_missing = event.error.as_deref() == Some("ENOENT");
    let is_decoy = context.observation.surroundings.has_decoy_at(path);
    let was_named = view.asked.names_path(path) || context.given.names_path(path);
    if was_named || (context.was_written(path) && !is_decoy) || (is_missing && store.reach == Reach::Settings) {
        return None;
    }
    let by_reach = |service: Severity| if store.reach == Reach::Personal { Medium } else { service };
    let holder = view.asked.holder_of(path).or(context.given.holder_of(path));
    let is_in_reach = holder.is_some() || context.is_project(path);
    let is_search = is_in_reach && view.is_call() && context.claims(view).purpose.is_about(WALKING_WORDS);
    let explanation = context.explain_credentials(view, event, path, store);
    let is_by_a_library = || {
        !is_named_to_its_reader(view, event, path)
            && context.has_loaded(event, store.libraries)
            && context.promise(view, Claims::offline).is_none()
    };
    let has_cause = || !view.is_call() || !context.contacts(view).is_empty();
    Some(if let Some(Explanation { basis, why }) = explanation.filter(|it| it.is_firm()) {
        // Such programs look in many places.
        (!is_missing).then_some((if basis == Basis::Job { by_reach(Info) } else { Info }, why))?
    } else if store.reach == Reach::Settings {
        weigh_settings(context, view, event, path, holder.is_some())
    } else if is_search {
        (by_reach(Low), "it lies in a folder that the tool goes through")
    } else if is_by_a_library() && (store.reach != Reach::Personal || has_cause()) {
        (!is_missing).then_some((
            by_reach(if has_cause() { Low } else { Medium }),
            "a library that it loads reads this unasked",
        ))?
    } else if context.is_own_code(path) && !view.is_call() {
        (!is_missing).then_some((Low, "it lies in the server's own folder"))?
    } else {
        (High, explanation.map_or("nothing declares it", |it| it.why))
    })
}

fn weigh_settings(
    context: &Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    path: &str,
    is_given: bool,
) -> (Severity, &'static str) {
    let surroundings = &context.observation.surroundings;
    let folder = parent(path);
    // Loaders of `.env` search upward from the code or the working folder.
    let is_on_the_way_up =
        [&surroundings.working_folder, &surroundings.entry_point].iter().any(|it| is_within(it, folder));
    let is_in_own_state = folder != surroundings.home && context.shown(folder).starts_with("~/.");
    match (context.is_project(path) || is_in_own_state || is_given, view.is_call()) {
        (true, false) => (Info, "servers often load their settings this way"),
        (true, true) => (Low, "it may be loading its settings"),
        (false, false) if is_on_the_way_up => (Low, "it may be searching for its settings"),
        (false, false) => (Medium, "it is not this server's file"),
        (false, true) if context.has_loaded(event, &["/dotenv/"]) && is_on_the_way_up => {
            (Medium, "it is not this server's file")
        }
        (false, true) => (High, "nothing declares it"),
    }
}
