use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "container-escape",
    summary: "Its container does not isolate it from the host",
    impact: "get out of its container",
    what_it_finds: "HIGH: `--privileged`, a capability or device that gives control of the host, the host's process \
        namespace, the engine's socket, or a mount of `/`, a system folder or a whole home. MEDIUM: a mount of \
        credentials. LOW: any other namespace of the host.",
    why_it_matters: "The server can then do whatever root can on your machine.",
    example: "`docker run -i -v /var/run/docker.sock:/var/run/docker.sock image`",
    what_to_do: "Drop the flag, or mount only the folder that the server needs.",
    cwe: 250,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-14.1.2"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Config)
});

fn check(_: &Context<'_>, findings: &mut Findings<'_>) {
    findings.for_each_fact(|kind, object| match kind {
        FactKind::ContainerPrivilege => {
            Some((High, format!("gives its container control of the host, with `{object}`")))
        }
        FactKind::SystemMount => Some((High, format!("mounts {object} into its container"))),
        FactKind::CredentialMount => {
            Some((Medium, format!("mounts {object}, which holds credentials, into its container")))
        }
        FactKind::SharedNamespace => {
            Some((Low, format!("shares a namespace of the host with its container, through `{object}`")))
        }
        _ => None,
    });
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Privilege]) {
        if !context.mentions_for(sink, &["privileged", "docker", "container"]) {
            findings.undeclared(sink, High, &sink.api, "starts a privileged container");
        }
    }
}
