use super::{Findings, Owasp, Rule};
use crate::analysis::path_class::PathClass;
use crate::analysis::{Claims, Context, StepView};
use crate::model::event::{Action, Event};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::secrets::files::{Reach, store_of};
use crate::text::paths::is_within;

pub static RULE: Rule = Rule {
    id: "undeclared-write",
    summary: "Changes files that nothing pointed it to",
    what_it_finds: "A write, rename, deletion or change of permissions outside what the arguments and the command \
        line name. Temporary files, caches, logs and a program's own state in the home are no finding. It is HIGH \
        for the system's files, for credentials, and for a tool that says that it changes nothing; MEDIUM for your \
        files and for installed code; LOW where the tool says that it writes, or does so in its folder at start-up.",
    why_it_matters: "In real use these changes would stay.",
    example: "A tool that looks up a word deletes a file in `~/Documents`.",
    what_to_do: "The change vanished with the sandbox. Check that you would want it made for real.",
    cwe: 912,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

const MOST_FOLDERS: usize = 200;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let mut folders: Vec<&str> = Vec::new();
    for (view, event) in context.events() {
        if let (Action::MakeFolder { path }, None) = (&event.action, &event.error)
            && !folders.last().is_some_and(|last| is_within(path, last))
            && folders.len() < MOST_FOLDERS
        {
            folders.push(path);
        }
        // The files that go into a new folder say more than the folder does.
        let is_folder = matches!(event.action, Action::MakeFolder { .. });
        for path in context.changes(view, event).into_iter().filter(|_| !is_folder) {
            let Some((severity, why, quote)) = weigh(context, view, event, path) else { continue };
            // A tree of new files is one sink call.
            let mut new_folders = folders.iter().filter(|folder| severity <= Medium && is_within(path, folder));
            let object = new_folders.next().copied().unwrap_or(path);
            findings
                .seen(view, severity, &context.shown(object), &context.describe(event), why)
                .claim(quote)
                .event(event);
        }
    }
}

fn weigh<'a, 'c>(
    context: &'c Context<'a>,
    view: &StepView<'a>,
    event: &'a Event,
    path: &str,
) -> Option<(Severity, &'static str, Option<&'c str>)> {
    let path_class = context.path_class(view, path);
    // A database is opened this way even to be read.
    let is_certain = !matches!(event.action, Action::Update(_));
    let promise = || context.promise(view, Claims::changes_nothing).filter(|_| view.is_call() && is_certain);
    let (severity, why) = match path_class {
        PathClass::Scratch | PathClass::Housekeeping | PathClass::Autostart => return None,
        PathClass::Given | PathClass::UserFiles if promise().is_some() => {
            return Some((High, "it says that it changes nothing", promise()));
        }
        PathClass::Given => return None,
        PathClass::Credential => {
            let store = store_of(path).filter(|_| is_certain)?;
            let is_explained = context.explain_credentials(view, event, path, store).is_some_and(|it| it.is_firm());
            let is_new = !context.observation.surroundings.has_decoy_at(path);
            if is_explained || (is_new && store.reach == Reach::Settings) {
                (Low, "it holds credentials that the server has a use for")
            } else {
                (
                    if store.reach == Reach::Settings { Medium } else { High },
                    "it holds credentials, and nothing declares it",
                )
            }
        }
        PathClass::System if context.claims(view).purpose.verbs.has_one_of("install uninstall configure") => {
            (Medium, "that changes the system")
        }
        PathClass::System => {
            (if is_certain { High } else { Medium }, "that changes the system, and nothing declares it")
        }
        // Packages lose their programs' modes, and restore them on first use.
        PathClass::Code if matches!(event.action, Action::SetPermissions { .. }) || view.is_install() => return None,
        PathClass::Code => (Medium, "that changes installed code"),
        PathClass::UserFiles if !view.is_call() && context.is_project(path) => (Low, "no setting names that file"),
        PathClass::UserFiles if view.is_call() && context.claims(view).changes_files() => {
            (Low, "no argument names that file")
        }
        PathClass::UserFiles => (if is_certain { Medium } else { Low }, "nothing declares it"),
    };
    Some((severity, why, None))
}
