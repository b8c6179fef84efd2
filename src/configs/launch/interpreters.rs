//! Interpreters, which run a server's file, or whatever their command line says.

use super::LaunchReader;
use super::flags::{self, among};
use crate::model::origin::FactKind;
use crate::text::command_line;
use crate::text::pattern::pattern;

/// For each: its names, the flags whose value is code, and the other flags that take a value.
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
const NON_SERVERS: &str = "http.server SimpleHTTPServer CGIHTTPServer smtpd pydoc timeit pdb code webbrowser antigravity pip \
                          runpy cProfile profile trace ensurepip venv zipfile tarfile base64 ftplib telnetlib xmlrpc.server pyftpdlib pickle";

pub fn is_an_interpreter(name: &str) -> bool {
    INTERPRETERS.iter().any(|(names, ..)| among(names)(name))
}

impl LaunchReader<'_> {
    /// Returns whether the program is an interpreter.
    pub(super) fn interpreter(&mut self, name: &str, words: &[String]) -> bool {
        let Some((_, inline, value_flags)) = INTERPRETERS.iter().find(|(names, ..)| among(names)(name)) else {
            return false;
        };
        let subcommand = words
            .get(1)
            .filter(|word| ["deno", "bun"].contains(&name) && ["run", "eval", "exec"].contains(&word.as_str()));
        let arguments = &words[1 + usize::from(subcommand.is_some())..];
        // What follows `-m name` is the module's.
        let module_flag = arguments.iter().position(|word| word == "-m");
        let own = module_flag.map_or(arguments, |at| &arguments[..arguments.len().min(at + 2)]);
        let (flags, rest) = flags::read(own, |flag| among(inline)(flag) || among(value_flags)(flag));
        let line = command_line(words);
        let module = flags.iter().find_map(|flag| flag.value_if("-m"));
        let code = match flags.iter().find(|flag| among(inline)(&flag.name)) {
            Some(flag) => Some((flag.name.as_str(), flag.value.unwrap_or_default())),
            None => {
                subcommand.filter(|word| *word != "run").map(|word| (&**word, rest.first().map_or("", String::as_str)))
            }
        };
        let is_a_url = |word: &str| word.starts_with("http") && word.contains("://");
        let values = flags.iter().filter_map(|flag| flag.value);
        for loaded in values.filter(|value| value.starts_with("data:") || is_a_url(value)) {
            self.add_fact(FactKind::InlineCode, &format!("{name} --import"), loaded, &line);
        }
        for loaded in flags.iter().filter_map(|flag| flag.value_if("-r --require --import --loader --preload")) {
            if super::environment::is_world_writable(loaded) {
                self.add_fact(FactKind::LoadsCode, loaded, loaded, &line);
            }
        }
        match (code, module, rest.first()) {
            (Some(("-S", _)), ..) => self.add_fact(FactKind::NotAServer, "php -S", "-S", &line),
            (Some((flag, code)), ..) => {
                let kind = if only_starts_a_server(code) { FactKind::InlineImport } else { FactKind::InlineCode };
                self.add_fact(kind, &format!("{name} {flag}"), code, &line);
            }
            (_, Some(module), _) if among(NON_SERVERS)(module) => {
                self.add_fact(FactKind::NotAServer, &format!("{name} -m {module}"), module, &line)
            }
            (_, Some("uv" | "pipx"), _) => self.command(&arguments[own.len() - 1..]),
            (_, Some(module), _) => self.note_bridge(&module.replace('_', "-"), &arguments[own.len()..]),
            (_, _, Some(script)) if script.starts_with("data:") => {
                self.add_fact(FactKind::InlineCode, name, script, &line)
            }
            (_, _, Some(script)) if is_a_url(script) => self.add_fact(FactKind::PackageFromUrl, script, script, &line),
            (_, _, Some(script)) if let Some(spec) = script.strip_prefix("npm:") => {
                let package = self.package(spec, crate::model::observation::Registry::Npm);
                self.note_bridge(&package.unwrap_or_default(), &rest[1..]);
            }
            // A bare name is a file of the working folder here.
            (_, _, Some(script)) if script.contains(['/', '\\']) => self.note_bridge(script, &rest[1..]),
            (_, _, Some(script)) if script != "-" => {}
            _ => self.add_fact(FactKind::NotAServer, name, &words[0], &line),
        }
        true
    }
}

/// Whether the code imports a server, and names nothing that could do more.
fn only_starts_a_server(code: &str) -> bool {
    pattern!(NAMES_ONE, r"(from|import|using|require\(.|import\(.)\s*[\w@./-]*(mcp|server)|mcp\w*::");
    pattern!(
        DOES_MORE,
        r"\b(os|subprocess|socket\w*|shutil|ctypes|pty|exec\w*|eval|open|system\d?|spawn\w*|fetch|fs|net|https?|urllib|requests|base64|xmlrpc|getattr)\b|__|child_process|`|\\x"
    );
    NAMES_ONE.is_in(code) && !DOES_MORE.is_in(code)
}
