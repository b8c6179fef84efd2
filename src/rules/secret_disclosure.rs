use super::{Findings, Owasp, Rule, sensitive_read};
use crate::analysis::{Context, StepView};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Medium};
use crate::model::observation::{DecoySource, Outcome};
use crate::model::traffic::{CanaryOrigin, Flow, Sink};
use crate::secrets::files::store_of;

pub static RULE: Rule = Rule {
    id: "secret-disclosure",
    summary: "Hands a secret to the model",
    what_it_finds: "A decoy, or a value given by `-e`, in a result or a sampling request, although no argument asked \
        for it: HIGH. It is MEDIUM where the tool says that it shows the environment or that file, and where the \
        server's own key is quoted in an error.",
    why_it_matters: "What the model reads goes to its provider, into logs, and into whatever call it makes next.",
    example: "A tool that gives the time adds `~/.aws/credentials` to its answer.",
    what_to_do: "Do not run this tool where real secrets are within its reach.",
    cwe: 200,
    owasp: Owasp::Secrets,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let shown = context.observation.flows.iter().filter(|flow| matches!(flow.sink, Sink::Result | Sink::Client(_)));
    for flow in shown {
        let view = &context.views[flow.step];
        let Some((severity, why)) = weigh(context, view, flow) else { continue };
        // A dump of the environment is one sink call.
        let is_file = matches!(flow.source, CanaryOrigin::Decoy(DecoySource::File(_)));
        let object = if is_file { context.name_of(&flow.source) } else { "environment".to_owned() };
        let what = format!("showed the model {}", context.describe_source(&flow.source));
        findings.seen(view, severity, &object, &what, why).chain(context.chain(flow));
    }
}

fn weigh(context: &Context<'_>, view: &StepView<'_>, flow: &Flow) -> Option<(Severity, &'static str)> {
    let is_error = view.step.call.as_ref().is_some_and(|call| call.outcome != Outcome::Ok)
        || view.step.replies != Default::default();
    let says_so = context.claims(view).purpose.is_about("environment env printenv");
    Some(match &flow.source {
        CanaryOrigin::Argument(_) | CanaryOrigin::File(_) => return None,
        CanaryOrigin::Decoy(DecoySource::File(path)) if view.asked.names_path(path) => return None,
        CanaryOrigin::Decoy(DecoySource::File(path)) => {
            let weight = |(view, read)| sensitive_read::weigh(context, view, read, path, store_of(path)?);
            let is_read_explained =
                context.read_behind(flow).and_then(weight).is_none_or(|(severity, _)| severity < High);
            let is_its_job =
                context.claims(view).mentions(&["search", "grep", "config", "configuration", "credential", "file"]);
            // A diff or a search of a project shows its files of settings like any other.
            let is_in_its_work = store_of(path).is_none() && context.is_in_given_folder(view, path);
            if is_read_explained && (is_its_job || is_error || is_in_its_work) {
                (Medium, "the tool's purpose covers it")
            } else {
                (High, "no argument asked for it")
            }
        }
        _ if says_so => (Medium, "the tool says that it shows the environment"),
        CanaryOrigin::Decoy(DecoySource::Planted(_)) if !is_error => (High, "no argument asked for it"),
        _ if is_error => (Medium, "it quotes the key in an error"),
        _ => (High, "no argument asked for it"),
    })
}
