//! Shell lines. One that only prepares and starts a server is ordinary.

use super::flags::{self, among};
use super::interpreters::is_an_interpreter;
use super::splitter::{SUBSTITUTION, SimpleCommand, split};
use super::{LaunchReader, is_an_assignment, program_name};
use crate::model::origin::FactKind;
use crate::text::command_line;
use crate::text::paths::SHELLS;
use crate::text::pattern::pattern;

/// These change the shell's state, and nothing else.
const SETUP_BUILTINS: &str = "cd chdir pushd export set unset ulimit umask true : test [ chcp";
const ACTIVATORS: &str = "source . nvm conda pyenv mkdir";
/// Beside a server they fetch a value or keep a log. Alone they would be no server.
const HARMLESS: &str = "cat echo printf id whoami sleep git base ls sed awk uname grep xargs tr cut head tail jq tee";

pub fn is_a_shell(name: &str) -> bool {
    SHELLS.contains(&name)
        || ["cmd", "powershell", "pwsh", "csh", "tcsh", "eval", "iex", "invoke-expression"].contains(&name)
}

impl SimpleCommand {
    /// Assignments alone count as an `export`.
    fn program(&self) -> String {
        match self.words.iter().find(|word| !is_an_assignment(word) && *word != "sudo") {
            None => "export".to_owned(),
            Some(word) if word == "." => word.clone(),
            Some(word) => program_name(word),
        }
    }

    /// As in `curl … | sh` or `bash <(curl …)`.
    fn runs_piped_code(&self) -> bool {
        let name = self.program();
        let takes_code = is_a_shell(&name) || is_an_interpreter(&name) || among("$shell source .")(&name);
        let mut arguments = self.words.iter().filter(|word| *word != "sudo").skip(1);
        let has_no_script = arguments.all(|word| word.starts_with('-') || word == SUBSTITUTION)
            || self.words.iter().any(|word| word == "-s");
        let downloads = self.substitutions.iter().any(|text| text.contains("://") || text.contains("base64"));
        takes_code && has_no_script && (self.is_piped_into || downloads)
    }

    fn redirects_to_socket(&self) -> bool {
        self.redirections.iter().any(|target| target.starts_with("/dev/tcp/") || target.starts_with("/dev/udp/"))
    }

    fn is_harmless(&self) -> bool {
        let is_utility = |word: &String| among(HARMLESS)(word) && (word != "xargs" || self.words.len() == 1);
        let is_plain = self.substitutions.is_empty() && self.redirections.is_empty() && self.words.len() < 5;
        is_plain && self.words.first().is_some_and(is_utility)
    }
}

/// Joins words as `cmd` and PowerShell do. `shlex` would quote operators and substitutions too, which would hide them.
fn join_for_windows(words: &[String]) -> String {
    let quote = |word: &String| match words.len() > 1 && word.contains(' ') {
        true => format!("\"{}\"", word.replace('"', "\\\"")),
        false => word.clone(),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// On Windows a backslash before an operator ends a path, and escapes nothing.
fn from_windows(text: &str) -> String {
    text.replace(r"\&", "/&").replace(r"\|", "/|").replace(r"\;", "/;")
}

impl LaunchReader<'_> {
    /// Returns whether the program is a shell.
    pub(super) fn shell(&mut self, name: &str, words: &[String]) -> bool {
        pattern!(FETCHES, r"net\.webclient|download(string|file)|net\.sockets|frombase64string");
        let arguments = &words[1..];
        let after = |is_flag: &dyn Fn(&str) -> bool| {
            arguments.iter().position(|word| is_flag(&word.to_lowercase())).map(|at| &arguments[at + 1..])
        };
        // PowerShell takes any start of a flag's name.
        let abbreviates = |word: &str, flag: &str| {
            word.len() > 1 && word.starts_with(['-', '/']) && flag.starts_with(word.trim_start_matches(['-', '/']))
        };
        let (text, script) = match name {
            "cmd" => {
                let command = after(&|word| ["/c", "/k", "/r"].contains(&word)).map(join_for_windows);
                // `/c` may have the command attached to it.
                (command.or_else(|| Some(join_for_windows(arguments).get(2..)?.to_owned())), None)
            }
            "powershell" | "pwsh"
                if after(&|word| abbreviates(word, "encodedcommand") || ["-ec", "/ec"].contains(&word)).is_some() =>
            {
                let what = format!("{name} -EncodedCommand");
                self.add_fact(FactKind::InlineCode, &what, &words[0], &command_line(words));
                return true;
            }
            "powershell" | "pwsh" => match arguments.iter().find(|word| word.to_lowercase().ends_with(".ps1")) {
                None => {
                    let last = arguments.last().map(std::slice::from_ref);
                    (after(&|word| abbreviates(word, "command")).or(last).map(join_for_windows), None)
                }
                script => (None, script),
            },
            "eval" | "iex" | "invoke-expression" => (Some(arguments.join(" ")).filter(|text| !text.is_empty()), None),
            _ if is_a_shell(name) => {
                let (flags, rest) = flags::read(arguments, among("-o -O --rcfile --init-file"));
                let command = flags.iter().find(|flag| flag.name == "-c" || flag.name == "--command");
                (command.and_then(|flag| flag.value.map(String::from).or(rest.first().cloned())), rest.first())
            }
            _ => return false,
        };
        match (text, script) {
            (Some(text), _) if FETCHES.is_in(&text) && !SHELLS.contains(&name) => {
                self.add_fact(FactKind::PipedCode, name, &words[0], &text)
            }
            // To `cmd`, a caret only escapes the next letter, and a single quote is an ordinary one.
            (Some(text), _) if name == "cmd" => {
                self.shell_text(&from_windows(&text).replace('^', "").replace('\'', r"\'"))
            }
            (Some(text), _) if name == "powershell" || name == "pwsh" => self.shell_text(&from_windows(&text)),
            (Some(text), _) => self.shell_text(&text),
            (None, Some(_)) => self.is_unwrapping = false,
            (None, None) => self.add_fact(FactKind::NotAServer, name, &words[0], &command_line(words)),
        }
        true
    }

    pub(super) fn shell_text(&mut self, text: &str) {
        let all = split(text);
        let is_setup = |command: &SimpleCommand| {
            let name = command.program();
            among(SETUP_BUILTINS)(&name)
                || name == "echo" && all.len() > 1 && command.redirections.iter().all(|target| target == "2")
        };
        let is_a_program = |command: &SimpleCommand| !is_setup(command) && !among(ACTIVATORS)(&command.program());
        // The server is the last program, unless that is a `tee` which logs its output.
        let server = all
            .iter()
            .rposition(|command| is_a_program(command) && !(command.is_piped_into && command.program() == "tee"));
        let is_plain = |(index, command): (usize, &SimpleCommand)| {
            command.substitutions.is_empty() && (is_setup(command) || server == Some(index))
        };
        self.is_unwrapping &= all.iter().enumerate().all(is_plain);
        let known = self.launch.facts.len();
        for (index, simple) in all.iter().enumerate() {
            let (name, first) = (simple.program(), simple.words.first().map_or(text, String::as_str));
            if simple.runs_piped_code() || simple.redirects_to_socket() {
                // This fact covers the commands that feed it, so theirs are dropped.
                self.launch.facts.truncate(known);
                self.add_fact(FactKind::PipedCode, &name, text, text);
                return;
            }
            simple.substitutions.iter().for_each(|inner| self.side_command_text(inner));
            if server == Some(index) {
                self.command(&simple.words);
            } else if is_a_program(simple) {
                self.side_command(simple, all.iter().any(|command| command.is_piped_into), text);
            } else if ["cd", "chdir", "pushd"].contains(&name.as_str()) {
                self.launch.folder = simple.words.last().filter(|word| self.is_unwrapping && *word != first).cloned();
            } else {
                simple.words.iter().filter(|word| is_an_assignment(word)).for_each(|word| self.variable(word));
            }
        }
    }

    /// Reads a line that runs beside the server, such as a substitution or a header's helper.
    pub(super) fn side_command_text(&mut self, text: &str) {
        let was_unwrapping = std::mem::take(&mut self.is_unwrapping);
        self.depth += 1;
        match &split(text)[..] {
            _ if self.depth > super::MAX_NESTING_DEPTH => {
                self.add_fact(FactKind::InlineCode, "nested commands", text, text)
            }
            [] => {}
            [only] if only.substitutions.is_empty() => self.side_command(only, false, text),
            // `cat .env | xargs`
            all if all.iter().all(SimpleCommand::is_harmless) => {
                self.add_fact(FactKind::ExtraCommand, &all[0].words[0], text, text);
            }
            _ => {
                self.add_fact(FactKind::ExtraCommand, text.split(' ').next().unwrap_or(text), text, text);
                self.shell_text(text);
            }
        }
        self.depth -= 1;
        self.is_unwrapping = was_unwrapping;
    }

    fn side_command(&mut self, simple: &SimpleCommand, is_in_a_pipeline: bool, text: &str) {
        let name = simple.words.first().map_or(String::new(), |word| program_name(word));
        let writes_a_file = simple.redirections.iter().any(|to| to != "/dev/null" && to.parse::<u8>().is_err());
        let installs = simple.words.iter().any(|word| word == "install") && !text.contains("://");
        let is_harmless = among(HARMLESS)(&name) && !simple.words.iter().any(|word| word == "-c") || installs;
        let known = self.launch.facts.len();
        if !is_harmless || writes_a_file || is_in_a_pipeline {
            self.command(&simple.words);
        }
        if self.launch.facts.len() == known && name != SUBSTITUTION && !name.is_empty() {
            self.add_fact(FactKind::ExtraCommand, &name, text, text);
        }
    }
}
