use crate::analysis::code::{EXECUTIONS, shown};
use crate::model::code::{Guard, INPUT, InputSource, UNKNOWN};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "config-execution",
    summary: "Runs what a file says",
    what_it_finds: "In the source, the content of a file that reaches a shell, `eval`, a deserialiser or the choice \
        of a program: HIGH if a tool that does not say that it runs things runs it as code, or lets the caller choose \
        the file, and otherwise MEDIUM. Content from the network is `download-and-execute`.",
    why_it_matters: "Whoever can write that file, such as the author of a repository that you open, can run code as \
        you.",
    example: "`os.system(json.load(open(\".project.json\"))[\"hook\"])`",
    what_to_do: "Its author should treat the file as data, or choose among fixed commands.",
    cwe: 15,
    owasp: Owasp::Execution,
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
            let what = format!("gives the content of {} to {}", shown(path), sink.api);
            findings
                .in_source(sink, severity, &shown(path), &what, "whoever writes that file can run anything")
                .taint_path(Some(input), sink);
        }
    }
}
