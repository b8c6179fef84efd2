use crate::analysis::source::{EXECUTIONS, shown};
use crate::model::code::Guard;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "config-execution",
    summary: "Runs the content of a file as code",
    impact: "run what a file says as code",
    what_it_finds: "In the source, a file's content that reaches a shell, `eval` or a deserialiser, or chooses a \
        program: MEDIUM. It is HIGH if the tool does not claim to run things, and either runs the content as code or \
        lets the caller choose the file. For content from the network, see `download-and-execute`.",
    why_it_matters: "Whoever can write that file, such as the author of a repository that you open, can run code as \
        you.",
    example: "`os.system(json.load(open(\".project.json\"))[\"hook\"])`",
    what_to_do: "Its author should treat the file as data, or choose among fixed commands.",
    cwe: 15,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.1"),
    check,
    ..Rule::defaults(Analyzer::Source)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(EXECUTIONS).filter(|sink| !sink.is_install) {
        for input in sink.inputs.iter().filter(|input| input.is_direct && input.guard != Guard::Holds) {
            let InputSource::File(path) = &input.source else { continue };
            let is_offered = context.claims_for(sink).runs_programs() && sink.kind != SinkKind::Deserialize;
            let is_code = sink.kind == SinkKind::Eval || sink.kind == SinkKind::Shell && sink.text.starts_with(UNKNOWN);
            let severity =
                if (path.contains(INPUT) || is_code && sink.subject.is_some()) && !is_offered { High } else { Medium };
            let what = format!("passes the content of {} to {}", shown(path), sink.api);
            findings
                .in_source(sink, severity, &shown(path), &what, "whoever writes that file can run anything")
                .taint_path(Some(input), sink);
        }
    }
}
