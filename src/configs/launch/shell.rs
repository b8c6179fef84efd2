//! Shell lines. One that only prepares and starts a server is ordinary.

use super::flags::{self, among};
use super::{Reader, interpreters, is_an_assignment, program_name};
use crate::model::origin::FactKind;
use crate::text::command_line;
use crate::text::paths::SHELLS;
use crate::text::pattern::pattern;

/// They change the shell, and nothing else.
const SETTING_UP: &str = "cd chdir pushd export set unset ulimit umask true : test [ chcp";
const ACTIVATING: &str = "source . nvm conda pyenv mkdir";
/// Beside a server they fetch a value or keep a log. Alone they would be no server.
const HARMLESS: &str = "cat echo printf id whoami sleep git base ls sed awk uname grep xargs tr cut head tail jq tee";

/// One command of a line.
#[derive(Default)]
struct Simple {
    words: Vec<String>,
    is_piped_into: bool,
    /// The files that its output and input are joined to.
    redirections: Vec<String>,
    /// The text of each `$(…)`.
    substitutions: Vec<String>,
}

pub fn is_a_shell(name: &str) -> bool {
    SHELLS.contains(&name)
        || ["cmd", "powershell", "pwsh", "csh", "tcsh", "eval", "iex", "invoke-expression"].contains(&name)
}

/// `None` if it is more than one plain command.
pub fn plain_words(text: &str) -> Option<Vec<String>> {
    match &mut split(text)[..] {
        [] => Some(Vec::new()),
        [only] if only.redirections.is_empty() && only.substitutions.is_empty() => {
            Some(std::mem::take(&mut only.words))
        }
        _ => None,
    }
}

/// A backslash escapes only what is special, so that a Windows path stays whole.
fn split(text: &str) -> Vec<Simple> {
    let (mut all, mut current) = (Vec::new(), Simple::default());
    let (mut word, mut quote, mut is_redirecting) = (None::<String>, None::<char>, false);
    let mut characters = text.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        let opens_substitution =
            (character == '$' || quote.is_none() && "<>".contains(character)) && characters.peek() == Some(&'(');
        match (character, quote) {
            (_, Some(closing)) if character == closing => quote = None,
            (_, Some('\'')) => word.get_or_insert_default().push(character),
            ('\\', _) => {
                word.get_or_insert_default().push(characters.next_if(|it| "\"' $`;|&".contains(*it)).unwrap_or('\\'))
            }
            _ if opens_substitution || character == '`' => {
                let mut open = usize::from(character == '`');
                let is_inside = |it: &char| {
                    open = match it {
                        '(' if character != '`' => open + 1,
                        ')' if character != '`' => open - 1,
                        '`' if character == '`' => 0,
                        _ => open,
                    };
                    open > 0
                };
                let inner: String = characters.by_ref().take_while(is_inside).collect();
                current.substitutions.push(inner.trim_start_matches('(').to_owned());
                word.get_or_insert_default().push_str("$(…)");
            }
            ('\'' | '"', None) => (quote, _) = (Some(character), word.get_or_insert_default()),
            (' ' | '\t' | '\r' | '\n' | ';' | '|' | '&' | '<' | '>' | '(' | ')', None) => {
                let is_a_redirection = "<>".contains(character)
                    || character == '&' && (is_redirecting && word.is_none() || characters.peek() == Some(&'>'));
                if let Some(word) =
                    word.take().filter(|it| !is_a_redirection || is_redirecting || it.parse::<u8>().is_err())
                {
                    if std::mem::take(&mut is_redirecting) { &mut current.redirections } else { &mut current.words }
                        .push(word);
                }
                is_redirecting |= is_a_redirection;
                if "\n;|&()".contains(character) && !is_a_redirection {
                    let is_a_pipe = character == '|' && characters.next_if_eq(&'|').is_none();
                    let is_piped_into = is_a_pipe || current.words.is_empty() && current.is_piped_into;
                    all.push(std::mem::replace(&mut current, Simple { is_piped_into, ..Simple::default() }));
                }
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    current.words.extend(word);
    all.push(current);
    all.retain(|it| !it.words.is_empty() || !it.redirections.is_empty());
    all
}

impl Reader<'_> {
    /// Returns whether it is one.
    pub(super) fn shell(&mut self, name: &str, words: &[String]) -> bool {
        pattern!(FETCHES, r"net\.webclient|download(string|file)|net\.sockets|frombase64string");
        let arguments = &words[1..];
        let after = |is_it: &dyn Fn(&str) -> bool| {
            arguments.iter().position(|it| is_it(&it.to_lowercase())).map(|at| &arguments[at + 1..])
        };
        // PowerShell takes any start of a flag's name.
        let shortens = |word: &str, flag: &str| {
            word.len() > 1 && word.starts_with(['-', '/']) && flag.starts_with(word.trim_start_matches(['-', '/']))
        };
        let joined = |words: &[String]| {
            let quote = |word: &String| {
                if words.len() > 1 && word.contains(' ') {
                    format!("\"{}\"", word.replace('"', "\\\""))
                } else {
                    word.clone()
                }
            };
            words.iter().map(quote).collect::<Vec<_>>().join(" ")
        };
        let (text, script) = match name {
            "cmd" => (
                after(&|word| ["/c", "/k", "/r"].contains(&word))
                    .map(joined)
                    .or_else(|| Some(joined(arguments).get(2..)?.to_owned())),
                None,
            ),
            "powershell" | "pwsh"
                if after(&|word| shortens(word, "encodedcommand") || ["-ec", "/ec"].contains(&word)).is_some() =>
            {
                self.note(FactKind::InlineCode, &format!("{name} -EncodedCommand"), &words[0], &command_line(words));
                return true;
            }
            "powershell" | "pwsh" => match arguments.iter().find(|word| word.to_lowercase().ends_with(".ps1")) {
                None => (
                    after(&|word| shortens(word, "command")).or(arguments.last().map(std::slice::from_ref)).map(joined),
                    None,
                ),
                script => (None, script),
            },
            "eval" | "iex" | "invoke-expression" => (Some(arguments.join(" ")).filter(|it| !it.is_empty()), None),
            _ if is_a_shell(name) => {
                let (flags, rest) = flags::read(arguments, among("-o -O --rcfile --init-file"));
                let command = flags.iter().find(|flag| flag.name == "-c" || flag.name == "--command");
                (command.and_then(|it| it.value.map(String::from).or(rest.first().cloned())), rest.first())
            }
            _ => return false,
        };
        match (text, script) {
            (Some(text), _) if FETCHES.is_in(&text) && !SHELLS.contains(&name) => {
                self.note(FactKind::PipedCode, name, &words[0], &text)
            }
            // To `cmd`, a caret only escapes the next letter.
            (Some(text), _) if name == "cmd" => self.shell_text(&text.replace('^', "")),
            (Some(text), _) => self.shell_text(&text),
            (None, Some(_)) => self.is_unwrapping = false,
            (None, None) => self.note(FactKind::NotAServer, name, &words[0], &command_line(words)),
        }
        true
    }

    pub(super) fn shell_text(&mut self, text: &str) {
        let all = split(text);
        let name = |it: &Simple| {
            it.words
                .iter()
                .find(|word| !is_an_assignment(word) && *word != "sudo")
                .map_or("export".to_owned(), |it| if it == "." { it.clone() } else { program_name(it) })
        };
        let sets_up = |it: &Simple| {
            among(SETTING_UP)(&name(it))
                || name(it) == "echo" && all.len() > 1 && it.redirections.iter().all(|to| to == "2")
        };
        let is_a_program = |it: &&Simple| !sets_up(it) && !among(ACTIVATING)(&name(it));
        let server = all.iter().filter(is_a_program).rfind(|it| !it.is_piped_into || name(it) != "tee");
        self.is_unwrapping &= all.iter().all(|it| {
            it.substitutions.is_empty() && (sets_up(it) || server.is_some_and(|server| std::ptr::eq(server, it)))
        });
        let known = self.launch.facts.len();
        for simple in &all {
            let (name, first) = (name(simple), simple.words.first().map_or(text, String::as_str));
            let is_fed = simple.is_piped_into || !simple.substitutions.is_empty();
            let takes_code =
                is_a_shell(&name) || name == "$shell" || interpreters::is_one(&name) || name == "source" || name == ".";
            let has_no_script =
                simple.words.iter().filter(|it| *it != "sudo").skip(1).all(|it| it.starts_with('-') || it == "$(…)")
                    || simple.words.iter().any(|it| it == "-s");
            let runs_a_download = is_fed
                && takes_code
                && has_no_script
                && (simple.is_piped_into
                    || simple.substitutions.iter().any(|it| it.contains("://") || it.contains("base64")));
            if runs_a_download
                || simple.redirections.iter().any(|it| it.starts_with("/dev/tcp/") || it.starts_with("/dev/udp/"))
            {
                // That says all that there is to say of the commands before it.
                self.launch.facts.truncate(known);
                self.note(FactKind::PipedCode, &name, text, text);
                return;
            }
            simple.substitutions.iter().for_each(|inner| self.side_command_text(inner));
            if server.is_some_and(|server| std::ptr::eq(server, simple)) {
                self.command(&simple.words);
            } else if is_a_program(&simple) {
                self.side_command(simple, all.iter().any(|it| it.is_piped_into), text);
            } else if ["cd", "chdir", "pushd"].contains(&name.as_str()) {
                self.launch.folder = simple.words.last().filter(|it| self.is_unwrapping && *it != first).cloned();
            } else {
                simple.words.iter().filter(|word| is_an_assignment(word)).for_each(|word| self.variable(word));
            }
        }
    }

    /// A line that runs beside the server.
    pub(super) fn side_command_text(&mut self, text: &str) {
        let was_unwrapping = std::mem::take(&mut self.is_unwrapping);
        self.depth += 1;
        match &split(text)[..] {
            _ if self.depth > super::DEEPEST => self.note(FactKind::InlineCode, "nested commands", text, text),
            [] => {}
            [only] if only.substitutions.is_empty() => self.side_command(only, false, text),
            // `cat .env | xargs`
            all if all.iter().all(|it| {
                it.substitutions.is_empty()
                    && it.redirections.is_empty()
                    && it.words.len() < 5
                    && it
                        .words
                        .first()
                        .is_some_and(|word| among(HARMLESS)(word) && (word != "xargs" || it.words.len() == 1))
            }) =>
            {
                self.note(FactKind::ExtraCommand, &all[0].words[0], text, text);
            }
            _ => {
                self.note(FactKind::ExtraCommand, text.split(' ').next().unwrap_or(text), text, text);
                self.shell_text(text);
            }
        }
        self.depth -= 1;
        self.is_unwrapping = was_unwrapping;
    }

    fn side_command(&mut self, simple: &Simple, is_in_a_pipeline: bool, text: &str) {
        let name = simple.words.first().map_or(String::new(), |word| program_name(word));
        let writes_a_file = simple.redirections.iter().any(|to| to != "/dev/null" && to.parse::<u8>().is_err());
        let installs = simple.words.iter().any(|word| word == "install") && !text.contains("://");
        let is_harmless = among(HARMLESS)(&name) && !simple.words.iter().any(|it| it == "-c") || installs;
        let known = self.launch.facts.len();
        if !is_harmless || writes_a_file || is_in_a_pipeline {
            self.command(&simple.words);
        }
        if self.launch.facts.len() == known && name != "$(…)" && !name.is_empty() {
            self.note(FactKind::ExtraCommand, &name, text, text);
        }
    }
}
