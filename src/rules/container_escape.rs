use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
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
    findings.of_facts(context, |kind, object| match kind {
        FactKind::ContainerPrivilege => {
            Some((Severity::High, format!("gives its container power over the host, by `{object}`")))
        }
        FactKind::SystemMount => Some((Severity::High, format!("mounts {object} into its container"))),
        FactKind::CredentialMount => {
            Some((Severity::Medium, format!("mounts {object}, which holds credentials, into its container")))
        }
        FactKind::SharedNamespace => {
            Some((Severity::Low, format!("shares a namespace of the host with its container, by `{object}`")))
        }
        _ => None,
    });
}
