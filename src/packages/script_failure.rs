//! Why an install script failed in the sandbox, or a server after it, by what it printed and asked for.

use std::collections::BTreeSet;

use crate::model::observation::Isolation;
use crate::text::pattern::pattern;
use crate::text::{listed, shorten};

const MAX_QUOTED_CHARS: usize = 120;

pub struct ScriptFailure {
    /// Empty, or a clause that starts with a colon.
    pub cause: String,
    pub help: String,
}

impl ScriptFailure {
    /// `hosts` are those that it looked up.
    pub fn of(output: &str, hosts: &BTreeSet<String>, isolation: Isolation) -> Self {
        pattern!(REFUSED, r"eacces|permission denied|read-only file system|cross-device link");
        pattern!(PROGRAM, r"(?m)not found: ([\w+.-]+)|(?:sh(?:: \d+|: line \d+)?|make(?:\[\d+\])?): ([\w+.-]+): "
            r"(?:(?:command )?not found|no such file or directory$)|find any (python) installation"
            r"|subprocess\.py.*\n.*\nFileNotFoundError: .*'([\w+.-]+)'");
        pattern!(LIBRARY, r"fatal error: '?([\w/+.-]+\.h(?:pp)?)(?:: no such file|' file not found)"
            r"|package '?([\w+.-]+?)'?(?: was not found in the pkg-config|, required by)|cannot find -l([\w+.-]+)");
        pattern!(COMPILER_ERROR, r"(?m)^\S+[:(]\d+[:,]\d+\)?:? (?:- )?(?:fatal )?error\b.*");
        pattern!(ERROR, r"(?m)^.*(?:error|err!|failed).*");
        const TOOLCHAIN: [&str; 8] = ["make", "cc", "c++", "gcc", "g++", "python", "python3", "Python"];

        let output = anstream::adapter::strip_str(output).to_string();
        let quoted = |line: &str| shorten(line.trim(), MAX_QUOTED_CHARS);
        let (cause, help) = if isolation == Isolation::Restricted && REFUSED.is_in(&output) {
            let help = "audit it where user namespaces work; `mcp-behave doctor` says what is in their way";
            ("restricted isolation refused it a change beside its code".to_owned(), help.to_owned())
        } else if let Some(name) = PROGRAM.find(&output).map(|found| quoted(found.value())) {
            let help = match TOOLCHAIN.contains(&&*name) {
                true => "install a C++ compiler, make and Python, as `apt install g++ make python3` does".to_owned(),
                false => format!("install {name}, and put it on your PATH"),
            };
            (format!("it needs the program {name}"), help)
        } else if let Some(name) = LIBRARY.find(&output).map(|found| quoted(found.value())) {
            (
                format!("it compiles against {name}, which is missing"),
                format!("install the development files of {name}"),
            )
        } else if let Some(line) = COMPILER_ERROR.find(&output) {
            (format!("it does not compile ({})", quoted(line.value())), "try another release of the server".to_owned())
        } else if !hosts.is_empty() {
            let help = "if you trust the package, let it download with `--network live`";
            (format!("it needs a download from {}", listed(hosts, 3)), help.to_owned())
        } else {
            let line = ERROR.find(&output).map(|line| quoted(line.value()));
            (line.unwrap_or_default(), super::BUILD_IT_YOURSELF.to_owned())
        };
        Self { cause: if cause.is_empty() { cause } else { format!(": {cause}") }, help }
    }
}

/// Whether a server's last words say that it lacks what a script should have made in `folder`.
pub fn misses_its_work(output: &str, folder: &str, is_build: bool) -> bool {
    pattern!(MODULE, r"cannot find (module|package)|no module named|was not built|\.node\b");
    pattern!(FILE, r"(cannot|could not|failed to|unable to) (find|locate|load|open)|enoent|no such file"
        r"|\b(binary|executable|bindings?|native)\b|not installed");
    // The imitation of a downloaded program ends without a word.
    output.trim().is_empty() || (is_build && MODULE.is_in(output)) || (output.contains(folder) && FILE.is_in(output))
}

/// For a package that does not say so in its `engines`.
pub fn needs_a_newer_node(output: &str) -> bool {
    pattern!(TOO_OLD, r"ERR_UNKNOWN_BUILTIN_MODULE|ERR_REQUIRE_ESM|node: bad option"
        r"|\bnode:\w+' does not provide an export|\b(?-i:Promise|Object|Map|Array)\.\w+ is not a function"
        r"|ReferenceError: (WebSocket|File|Iterator|navigator) is not"
        r"|\b(requires?|needs?|unsupported) node(\.?js)? (version|v?\d|>)"
        r"|\bnode(\.?js)? (version )?v?[\d.]+(\+| or (higher|later|newer))");
    TOO_OLD.is_in(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_read_from_the_output() {
        let hosts = BTreeSet::from(["files.test".to_owned()]);
        for (output, expected) in [
            ("gyp ERR! stack Error: not found: make", "it needs the program make"),
            ("make: g++: No such file or directory", "it needs the program g++"),
            ("/bin/sh: 1: cmake: not found", "it needs the program cmake"),
            ("Error: Could not find any Python installation to use", "it needs the program Python"),
            ("Package libsecret-1 was not found in the pkg-config search path.", "against libsecret-1, which"),
            ("../a.cc:1:10: fatal error: usb/usb.h: No such file or directory", "against usb/usb.h, which"),
            ("../a.cc:3:1: error: expected ';'", "it does not compile (../a.cc:3:1: error: expected ';')"),
            ("Error: incorrect header check", "it needs a download from files.test"),
        ] {
            let cause = ScriptFailure::of(output, &hosts, Isolation::Full).cause;
            assert!(cause.contains(expected), "{output}: {cause}");
        }
    }
}
