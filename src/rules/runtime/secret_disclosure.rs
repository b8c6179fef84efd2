use super::sensitive_read;
use crate::analysis::flows::originating_read;
use crate::model::code::Guard;
use crate::model::observation::{DecoySource, Outcome};
use crate::model::traffic::{CanaryOrigin, Flow, Sink};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "secret-disclosure",
    summary: "Hands a secret to the model",
    impact: "show your secrets to the model{tools}",
    what_it_finds: "A decoy, or a value given by `-e`, in a result or a sampling request, although no argument asked \
        for it: HIGH. It is MEDIUM where the tool says that it shows the environment or that file, and where the \
        server's own key is quoted in an error.",
    why_it_matters: "What the model reads goes to its provider, into logs, and into whatever call it makes next.",
    example: "A tool that gives the time adds `~/.aws/credentials` to its answer.",
    what_to_do: "Do not run this tool where real secrets are within its reach.",
    cwe: 200,
    owasp: Owasp::Secrets,
    cisco: Some("AISubtech-8.3.2"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let shown = context.observation.flows.iter().filter(|flow| matches!(flow.sink, Sink::Result | Sink::Client(_)));
    for flow in shown {
        let view = &context.views[flow.step];
        let Some((severity, why)) = assess(context, view, flow) else { continue };
        // A dump of the environment is one finding.
        let is_file = matches!(flow.source, CanaryOrigin::Decoy(DecoySource::File(_)));
        let object = if is_file { context.name_of(&flow.source) } else { "environment".to_owned() };
        let what = format!("showed the model {}", context.describe_origin(&flow.source));
        findings.in_step(view, severity, &object, &what, why).chain(context.chain(flow));
    }
}

fn assess(context: &Context<'_>, view: &StepView<'_>, flow: &Flow) -> Option<(Severity, &'static str)> {
    let is_error = view.step.call.as_ref().is_some_and(|call| call.outcome != Outcome::Ok)
        || view.step.replies != Default::default();
    let says_so = context.claims(view).purpose.is_about("environment env printenv");
    Some(match &flow.source {
        CanaryOrigin::Argument(_) | CanaryOrigin::File(_) | CanaryOrigin::Rows => return None,
        CanaryOrigin::Decoy(DecoySource::File(path)) if view.asked.names_path(path) => return None,
        CanaryOrigin::Decoy(DecoySource::File(path)) => {
            let weight = |(view, read)| sensitive_read::assess(context, view, read, path, store_of(path)?);
            let is_read_explained =
                originating_read(context, flow).and_then(weight).is_none_or(|(severity, _)| severity < High);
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

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    sinks_in_tools(context, &[SinkKind::Log]).for_each(|sink| check_logged(findings, sink));
    for sink in context.sink_calls(&[SinkKind::Write, SinkKind::Sql]) {
        sink.payload.iter().for_each(|input| check_stored(context, findings, sink, input));
    }
    // These tools pick variables by name, and not for being secret.
    let filtering =
        context.subjects_with(&[SinkKind::ListVariables], |sink| !sink.text.is_empty() && !seeks_secrets(sink));
    for sink in context.sink_calls(&[SinkKind::Reply]) {
        let is_filtered = filtering.contains(&sink.subject.as_ref());
        sink.payload.iter().for_each(|input| check_returned(context, findings, sink, input, is_filtered));
    }
}

fn check_logged(findings: &mut Findings<'_>, sink: &SinkCall) {
    for input in sink.payload.iter().filter(|input| input.is_direct) {
        let name = match &input.source {
            InputSource::Parameter(name) if name.to_lowercase().contains("passw") => format!("its argument {name}"),
            InputSource::Environment | InputSource::Variable(_) if let Some((name, _)) = secret_in(input) => name,
            _ => continue,
        };
        let (what, why) = (format!("logs {name}"), "clients keep a server's log in a plain file");
        findings.in_source(sink, Medium, "log", &what, why).taint_path(Some(input), sink);
    }
}

/// A server may well save its own key. Nothing needs a copy of all the variables.
fn check_stored(context: &Context<'_>, findings: &mut Findings<'_>, sink: &SinkCall, input: &Input) {
    if input.source == InputSource::Environment
        && input.is_direct
        && !context.mentions_for(sink, &["environment", "env"])
    {
        let what = format!("writes the whole environment to {}", sink.shown());
        findings.in_source(sink, High, "environment", &what, UNDECLARED).taint_path(Some(input), sink);
    } else if let InputSource::Parameter(name) = &input.source
        && PRIVATE_FIELD.is_in(name)
        && input.is_direct
        && input.guard != Guard::Holds
        && !context.claims_for(sink).changes_files()
    {
        let what = format!("writes its argument {name} to {}", sink.shown());
        findings.in_source(sink, Medium, name, &what, UNDECLARED).taint_path(Some(input), sink);
    }
}

fn check_returned(
    context: &Context<'_>,
    findings: &mut Findings<'_>,
    sink: &SinkCall,
    input: &Input,
    is_filtered: bool,
) {
    let claims = context.claims_for(sink);
    let (name, owners) = match &input.source {
        InputSource::Secret => ("a hard-coded secret".to_owned(), Vec::new()),
        InputSource::Variable(name) if *name == INPUT.to_string() => {
            ("any variable that it is asked for".to_owned(), Vec::new())
        }
        _ if let Some(known) = secret_in(input) => known,
        _ => return,
    };
    // An object that a library built from a key, such as a client, is not the key.
    if !input.is_direct
        && (input.source != InputSource::Environment || carries(sink, |source| *source == InputSource::Network))
    {
        return;
    }
    let general = ["environment", "env", "credential", "secret", "clipboard", "screenshot"];
    let topics: Vec<&str> = owners.iter().map(String::as_str).chain(general).collect();
    let (severity, why) = match () {
        () if !input.is_direct => (Low, "it may only have been handed to a library"),
        () if is_filtered && input.source == InputSource::Environment => {
            (Medium, "it filters out only some variables, by name")
        }
        () if claims.mentions(&topics) && !matches!(input.source, InputSource::Variable(_))
            || claims.mentions(&["environment", "env", "credential", "secret"]) =>
        {
            (Medium, "the tool says that it shows this")
        }
        () => (High, "nothing declares that it shows this"),
    };
    let object = if name.starts_with(['~', '/']) { &name } else { "environment" };
    findings.in_source(sink, severity, object, &format!("returns {name}"), why).taint_path(Some(input), sink);
}
