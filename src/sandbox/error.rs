//! Why a sandbox did not start, and what to do about it on this system.

use std::path::Path;

#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum SandboxError {
    #[error("command not found: {0}{hint}", hint = spaces_hint(.0))]
    CommandNotFound(String),
    #[error("cannot run {program}: {reason}")]
    NotRunnable { program: String, reason: String },
    #[error("cannot expose {path}: {reason}")]
    NotExposable { path: String, reason: String },
    #[error("this system refuses the namespaces that the sandbox is made of ({0})\nhelp: {fix}", fix = namespace_fix())]
    NamespacesRefused(String),
    #[error("{problem}\nhelp: {help}")]
    Image { problem: String, help: String },
    #[error("an image becomes the root of the sandbox, which takes namespaces, and {cause}")]
    ImageNeedsNamespaces { cause: String, is_only_server: bool },
    #[error("strace could not trace the server: {0}\nhelp: {fix}", fix = ptrace_fix())]
    TracingRefused(String),
    #[error("the sandbox could not be set up: {0}")]
    Setup(String),
}

impl SandboxError {
    /// Whether the fault lies with this machine, and not with the command.
    pub fn is_host_problem(&self) -> bool {
        matches!(
            self,
            Self::NamespacesRefused(_)
                | Self::ImageNeedsNamespaces { is_only_server: true, .. }
                | Self::TracingRefused(_)
                | Self::Setup(_)
        )
    }
}

impl From<std::io::Error> for SandboxError {
    fn from(error: std::io::Error) -> Self {
        Self::Setup(error.to_string())
    }
}

fn spaces_hint(name: &str) -> &'static str {
    if name.contains(' ') { "\nhelp: give the command as separate words, without quotes around the whole" } else { "" }
}

fn sysctl(name: &str) -> String {
    let path = Path::new("/proc/sys").join(name.replace('.', "/"));
    std::fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn namespace_fix() -> String {
    let switches = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ];
    match switches.iter().find(|(name, refusing, _)| sysctl(name) == *refusing) {
        Some((name, _, allowing)) => format!("allow them with `sudo sysctl -w {name}={allowing}`"),
        None => "a seccomp or AppArmor profile is the likely cause; in Docker, add `--security-opt seccomp=unconfined \
                 --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
            .to_owned(),
    }
}

fn ptrace_fix() -> &'static str {
    match sysctl("kernel.yama.ptrace_scope").as_str() {
        "2" => "allow it with `sudo sysctl -w kernel.yama.ptrace_scope=1`",
        "3" => "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot; set it to 1 in /etc/sysctl.d",
        _ => "in Docker, add `--cap-add=SYS_PTRACE`; a debugger or tracer attached to mcp-behave also prevents it",
    }
}
