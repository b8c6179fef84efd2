use super::context::Context;
use super::{Findings, Owasp, Rule};
use crate::model::finding::{Analyzer, Severity};
use crate::model::origin::FactKind;

pub static RULE: Rule = Rule {
    id: "container-escape",
    summary: "Its container holds nothing back",
    what_it_finds: "`--privileged`, a capability or a device that gives the host away, the host's process namespace, \
        the engine's socket, or a mount of `/`, a system folder or a whole home: HIGH. A mount of credentials is \
        MEDIUM, and another of the host's namespaces LOW.",
    why_it_matters: "The server can then do whatever root can on your machine.",
    example: "`docker run -i -v /var/run/docker.sock:/var/run/docker.sock image`",
    what_to_do: "Drop the flag, or mount only the folder that the server needs.",
    cwe: 250,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Config,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for fact in &context.observation.facts {
        let object = &fact.object;
        let (severity, message) = match fact.kind {
            FactKind::ContainerPrivilege => (Severity::High, format!("gives its container power over the host, by `{object}`")),
            FactKind::SystemMount => (Severity::High, format!("mounts {object} into its container")),
            FactKind::CredentialMount => (Severity::Medium, format!("mounts {object}, which holds credentials, into its container")),
            FactKind::SharedNamespace => (Severity::Low, format!("shares a namespace of the host with its container, by `{object}`")),
            _ => continue,
        };
        findings.of_fact(context, fact, severity, message);
    }
}
