//! Interpreters, which run a server's file, or whatever their command line says.

use super::Reader;
use super::flags::{self, among};
use crate::model::origin::FactKind;
use crate::text::command_line;
use crate::text::pattern::pattern;

/// Its names, the flags whose value is code, and the others that take a value.
const INTERPRETERS: &[(&str, &str, &str)] = &[
    ("python pythonw py pypy", "-c", "-m -W -X"),
    (
        "node nodejs bun tsx ts-node zx",
        "-e --eval -p --print",
        "-r --require --import --loader --experimental-loader --preload --env-file --input-type -C --conditions --cwd \
         --title --stack-size --max-old-space-size --disable-warning --inspect-port --openssl-config --redirect-warnings",
    ),
    ("deno", "--eval", "-c --config --import-map --cert"),
    ("ruby", "-e", "-r -I -C"),
    ("perl", "-e -E", "-I -M"),
    ("php", "-r -S", "-d -c"),
    ("lua luajit rscript osascript julia groovy", "-e", "-l"),
];
/// Modules of Python's own that serve, install or run something else.
const NO_SERVERS: &str = "http.server SimpleHTTPServer CGIHTTPServer smtpd pydoc timeit pdb code webbrowser antigravity pip \
                          runpy cProfile profile trace ensurepip venv zipfile tarfile base64 ftplib telnetlib xmlrpc.server pyftpdlib pickle";

pub fn is_one(name: &str) -> bool {
    INTERPRETERS.iter().any(|(names, ..)| among(names)(name))
}

impl Reader<'_> {
    /// Returns whether it is one.
    pub(super) fn interpreter(&mut self, name: &str, words: &[String]) -> bool {
        let Some((_, inline, valued)) = INTERPRETERS.iter().find(|(names, ..)| among(names)(name)) else {
            return false;
        };
        let subcommand =
            words.get(1).filter(|it| ["deno", "bun"].contains(&name) && ["run", "eval", "exec"].contains(&it.as_str()));
        let arguments = &words[1 + usize::from(subcommand.is_some())..];
        // What follows `-m name` is the module's.
        let own = arguments
            .iter()
            .position(|word| word == "-m")
            .map_or(arguments, |at| &arguments[..arguments.len().min(at + 2)]);
        let (flags, rest) = flags::read(own, |flag| among(inline)(flag) || among(valued)(flag));
        let line = command_line(words);
        let module = flags.iter().find_map(|flag| flag.value_if("-m"));
        let code = flags
            .iter()
            .find(|flag| among(inline)(&flag.name))
            .map(|flag| (flag.name.as_str(), flag.value.unwrap_or_default()));
        let code = code
            .or(subcommand.filter(|it| *it != "run").map(|it| (it.as_str(), rest.first().map_or("", String::as_str))));
        for loaded in flags
            .iter()
            .filter_map(|flag| flag.value)
            .filter(|it| it.starts_with("data:") || it.starts_with("http") && it.contains("://"))
        {
            self.note(FactKind::InlineCode, &format!("{name} --import"), loaded, &line);
        }
        for loaded in flags.iter().filter_map(|flag| flag.value_if("-r --require --import --loader --preload")) {
            if super::environment::is_shared(loaded) {
                self.note(FactKind::LoadsCode, loaded, loaded, &line);
            }
        }
        match (code, module, rest.first()) {
            (Some(("-S", _)), ..) => self.note(FactKind::NotAServer, "php -S", "-S", &line),
            (Some((flag, code)), ..) => {
                let kind = if only_starts_a_server(code) { FactKind::InlineImport } else { FactKind::InlineCode };
                self.note(kind, &format!("{name} {flag}"), code, &line);
            }
            (_, Some(module), _) if among(NO_SERVERS)(module) => {
                self.note(FactKind::NotAServer, &format!("{name} -m {module}"), module, &line)
            }
            (_, Some("uv" | "pipx"), _) => self.command(&arguments[own.len() - 1..]),
            (_, Some(_), _) => {}
            (_, _, Some(script)) if script.starts_with("data:") => self.note(FactKind::InlineCode, name, script, &line),
            (_, _, Some(script)) if script.starts_with("http") && script.contains("://") => {
                self.note(FactKind::PackageFromUrl, script, script, &line)
            }
            (_, _, Some(script)) if let Some(spec) = script.strip_prefix("npm:") => {
                drop(self.package(spec, crate::model::observation::Registry::Npm))
            }
            (_, _, Some(script)) if script != "-" => {}
            _ => self.note(FactKind::NotAServer, name, &words[0], &line),
        }
        true
    }
}

/// It names a server, and nothing with which it could do anything else.
fn only_starts_a_server(code: &str) -> bool {
    pattern!(NAMES_ONE, r"(from|import|using|require\(.|import\(.)\s*[\w@./-]*(mcp|server)|mcp\w*::");
    pattern!(
        DOES_MORE,
        r"\b(os|subprocess|socket\w*|shutil|ctypes|pty|exec\w*|eval|open|system\d?|spawn\w*|fetch|fs|net|https?|urllib|requests|base64|xmlrpc|getattr)\b|__|child_process|`|\\x"
    );
    NAMES_ONE.is_in(code) && !DOES_MORE.is_in(code)
}
