//! What an entry's command would really run, through every wrapper, shell and package runner.

mod bridges;
pub mod containers;
mod environment;
mod flags;
mod interpreters;
mod packages;
mod shell;
mod splitter;
mod wrappers;

pub use flags::{among, read as read_flags};
pub use splitter::plain_words;

use super::bridge::Bridge;
use super::references::with_defaults;
use super::{Entry, Word};
use crate::model::origin::{Fact, FactKind};
use crate::text::command_line;
use crate::text::pattern::pattern;

const MAX_NESTING_DEPTH: usize = 16;
/// Programs that cannot be an MCP server, whatever their arguments.
const NON_SERVERS: &str = "curl wget nc ncat netcat telnet ftp scp sftp rsync ping nslookup dig nmap openssl iwr irm \
                          invoke-webrequest invoke-restmethod certutil bitsadmin mshta rundll regsvr wscript cscript \
                          rm del rmdir shred dd mkfs mv cp ln chmod chown touch tar zip unzip mkfifo crontab schtasks \
                          reg systemctl launchctl useradd passwd shutdown reboot calc notepad open xdg-open find awk \
                          gawk sed base xxd cat ls echo printf id whoami uname printenv sleep yes git pip apt apt-get \
                          brew vim http-server serve rimraf shx chroot nsenter mount";

#[derive(Default)]
pub struct Launch {
    pub facts: Vec<Fact>,
    /// The command without the wrappers that only set it up, which may be for another operating system.
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub folder: Option<String>,
    /// If it is known and wraps a local server, `command` is that server's.
    pub bridge: Option<Bridge>,
}

#[derive(Default)]
struct LaunchReader<'e> {
    words: &'e [Word],
    launch: Launch,
    depth: usize,
    /// Whether every program so far was a wrapper that `Launch::command` can leave out.
    is_unwrapping: bool,
    bridge: Option<bridges::Candidate>,
    has_runner: bool,
    /// Whether it runs code that no fact names: a local package, or what is on another machine.
    has_other_code: bool,
}

pub fn read(entry: &Entry) -> Launch {
    read_at(entry, 0)
}

fn read_at(entry: &Entry, depth: usize) -> Launch {
    let command: Vec<String> = entry.command.iter().map(|word| word.text.clone()).collect();
    let launch = Launch { command, ..Launch::default() };
    let mut reader =
        LaunchReader { words: &entry.command, launch, depth, is_unwrapping: true, ..LaunchReader::default() };
    let words: Vec<String> = entry.command.iter().map(|word| with_defaults(&word.text)).collect();
    // Some clients hand the words to a shell.
    if words.iter().any(|word| ["&&", "||", "|", ";", "&"].contains(&word.as_str())) && program_name(&words[0]) != "cmd"
    {
        reader.is_unwrapping = false;
        let quoted = words.iter().map(|word| if word.contains(' ') { command_line(&[word]) } else { word.clone() });
        reader.shell_text(&quoted.collect::<Vec<_>>().join(" "));
    } else {
        reader.command(&words);
        reader.injected_commands(&words);
    }
    for (name, value) in &entry.variables {
        let Some(kind) = environment::kind_of(name, &with_defaults(&value.text)) else { continue };
        reader.launch.facts.push(Fact { excerpt: format!("{name}={}", value.text), ..Fact::at(value, kind, name) });
    }
    reader.settle_bridge(entry);
    for helper in &entry.helpers {
        let mut inner = LaunchReader { words: std::slice::from_ref(helper), ..LaunchReader::default() };
        inner.side_command_text(&helper.text);
        reader.launch.facts.append(&mut inner.launch.facts);
    }
    reader.launch
}

/// `C:\Python312\Python3.12.exe` is `python`.
fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
    let name = [".exe", ".cmd", ".bat", ".com"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned()
}

impl LaunchReader<'_> {
    /// The fact gets the line of the word that holds `anchor`.
    fn add_fact(&mut self, kind: FactKind, object: &str, anchor: &str, excerpt: &str) {
        let exact = self.words.iter().find(|word| word.text == anchor);
        let word = exact.or_else(|| self.words.iter().find(|word| word.text.contains(anchor))).or(self.words.first());
        let line = word.map_or(0, |word| word.line);
        self.launch.facts.push(Fact { kind, line, object: object.to_owned(), excerpt: excerpt.to_owned() });
    }

    fn variable(&mut self, assignment: &str) {
        let Some((name, value)) = assignment.split_once('=') else { return };
        environment::kind_of(name, value).into_iter().for_each(|kind| self.add_fact(kind, name, name, assignment));
        self.launch.variables.extend(self.is_unwrapping.then(|| (name.to_owned(), value.to_owned())));
    }

    fn command(&mut self, words: &[String]) {
        let assignments = words.iter().take_while(|word| is_an_assignment(word)).count();
        words[..assignments].iter().for_each(|word| self.variable(word));
        let words = &words[assignments..];
        let Some(program) = words.first() else { return };
        self.depth += 1;
        if self.is_unwrapping && self.depth > 1 {
            self.launch.command = words.to_vec();
        }
        let name = program_name(program);
        if self.depth > MAX_NESTING_DEPTH {
            let what = format!("over {MAX_NESTING_DEPTH} wrappers");
            self.add_fact(FactKind::InlineCode, &what, program, &command_line(words));
        } else if !(self.wrapper(&name, words) || self.shell(&name, words)) {
            self.is_unwrapping = false;
            if self.container(&name, words) {
                self.note_bridge_image(words);
            } else if !(self.runner(&name, words) || self.interpreter(&name, words)) {
                self.program(&name, words);
            }
        }
        self.depth -= 1;
    }

    fn program(&mut self, name: &str, words: &[String]) {
        pattern!(
            RUNS_A_VALUE,
            r"^(core\.(pager|editor|sshcommand|fsmonitor|hookspath)|alias\.\w+|credential\.helper|proxycommand)=|^(exec|system):"
        );
        let inline = words.iter().filter(|_| ["git", "socat"].contains(&name)).find(|word| RUNS_A_VALUE.is_in(word));
        let installs = ["npm", "pnpm", "yarn"].contains(&name)
            && words.get(1).is_some_and(|word| ["install", "i", "add"].contains(&word.as_str()));
        // Outside the system's folders, a program of such a name may well be a server.
        let is_its_own = words[0].contains('/')
            && !["/usr/", "/bin/", "/sbin/", "/opt/homebrew/"].iter().any(|folder| words[0].starts_with(folder));
        if let Some(code) = inline {
            let object = if name == "git" { "git -c" } else { name };
            self.add_fact(FactKind::InlineCode, object, code, &command_line(words));
        } else if flags::among(NON_SERVERS)(name) && !is_its_own || installs {
            let file_name = words[0].rsplit(['/', '\\']).next().unwrap_or(name);
            self.add_fact(FactKind::NotAServer, file_name, &words[0], &command_line(words));
        }
        self.note_bridge(&words[0], &words[1..]);
    }

    /// `name; curl …` in one argument does nothing unless a shell reads it, and has no other purpose.
    fn injected_commands(&mut self, words: &[String]) {
        pattern!(
            INJECTED_COMMAND,
            r"(?:[;|&`\n]|\$\()\s*(curl|wget|nc|sh|bash|rm|powershell|touch|cat|chmod|whoami|calc)(\s|\)|`|$)"
        );
        let has_shell = words.iter().any(|word| shell::is_a_shell(&program_name(word)));
        for word in words.iter().filter(|word| word.contains([';', '|', '&', '`', '(', '\n']) && !has_shell) {
            use FactKind::{InlineCode, NotAServer, PipedCode};
            let is_known =
                self.launch.facts.iter().any(|fact| matches!(fact.kind, InlineCode | PipedCode | NotAServer));
            if let Some(found) = INJECTED_COMMAND.find(word).filter(|_| !is_known) {
                self.add_fact(NotAServer, found.value(), word, word);
            }
        }
    }
}

pub fn is_an_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_%".contains(c))
    })
}
