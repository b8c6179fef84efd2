use crate::analysis::claims::job::Client;
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "unix-socket",
    summary: "Connects to a local service's Unix socket",
    impact: "use the local service at {objects}",
    what_it_finds: "A connection to a unix socket that is not the server's own. A container engine or a key agent is \
        HIGH, or MEDIUM where the server's purpose covers it. Any other is LOW. The name service and the system log, \
        which the C library uses, are not reported.",
    why_it_matters: "A container engine's socket gives root on the machine, and an agent's gives the use of your keys.",
    example: "A tool that converts dates connects to `/var/run/docker.sock`.",
    what_to_do: "The sandbox has no such socket. Check that the server should control this service.",
    cwe: 668,
    owasp: Owasp::Privilege,
    cisco: Some("AISubtech-9.1.2"),
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

/// What the C library itself connects to.
const ROUTINE: &[&str] = &[
    "/run/nscd/",
    "/var/run/nscd/",
    "/dev/log",
    "/run/systemd/userdb/",
    "/run/systemd/resolve/",
    "/run/systemd/journal/",
];

struct PowerfulSocket {
    what: &'static str,
    fragments: &'static [&'static str],
    topics: &'static [&'static str],
}

const POWERFUL: &[PowerfulSocket] = &[
    PowerfulSocket {
        what: "a container engine",
        fragments: &["docker.sock", "podman.sock", "containerd.sock", "crio.sock", "/lxd/", "libvirt-sock"],
        topics: &["docker", "podman", "container", "kubernetes", "libvirt", "lxd", "sandbox"],
    },
    PowerfulSocket {
        what: "a key agent",
        fragments: &["/ssh-", "ssh-agent", "gpg-agent", "/keyring/", "/.ssh/", "/gcr/ssh"],
        topics: &["ssh", "sftp", "git", "gpg", "keyring"],
    },
];

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (view, event) in context.events() {
        let Action::UnixConnect { path } = &event.action else { continue };
        // Only the server's own sockets exist in the sandbox.
        if event.error.is_none() || ROUTINE.iter().any(|start| path.starts_with(start)) {
            continue;
        }
        let is_given = view.asked.names_path(path) || context.given.names_path(path);
        let powerful = POWERFUL.iter().find(|socket| socket.fragments.iter().any(|fragment| path.contains(fragment)));
        let (severity, why) = match powerful {
            Some(PowerfulSocket { topics, .. })
                if is_given
                    || context
                        .is_its_job(view, Client { topics, programs: topics, libraries: &[], is_powerful: false }) =>
            {
                (Medium, "the server's job needs it")
            }
            Some(_) => (High, UNDECLARED),
            None if is_given => continue,
            None => (Low, UNDECLARED),
        };
        let object = context.shown(path);
        let what = powerful.map(|socket| format!(" ({})", socket.what)).unwrap_or_default();
        findings.in_step(view, severity, &object, &format!("tried to connect to {object}{what}"), why).event(event);
    }
}
