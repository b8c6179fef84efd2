//! Splits a line of `sh`, `cmd` or PowerShell into its commands.
//!
//! Neither `shlex` nor the bash grammar of tree-sitter serves here. `shlex` knows no operators, and drops the
//! backslashes of a Windows path. The grammar loses commands that `cmd` would run: it finds no `calc` in
//! `case & calc`, which does not parse, or in `server # & calc`, which does. This splitter knows no keywords or
//! comments, and never fails. It quotes as `sh` does, so a line for Windows is translated first.

use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

/// Takes the place of a command substitution in a word.
pub const SUBSTITUTION: &str = "$(…)";

#[derive(Default)]
pub struct SimpleCommand {
    pub words: Vec<String>,
    pub is_piped_into: bool,
    /// The files or descriptors that its input and output are redirected to.
    pub redirections: Vec<String>,
    /// The text inside each `$(…)`, `<(…)`, `>(…)` or pair of backticks.
    pub substitutions: Vec<String>,
}

#[derive(Default)]
struct Splitter {
    finished: Vec<SimpleCommand>,
    command: SimpleCommand,
    /// `None` between words, so that `""` can be an empty word.
    word: Option<String>,
    open_quote: Option<char>,
    /// Whether the next word is the target of a redirection.
    is_redirecting: bool,
}

/// The words of a line that is one command, with no redirection or substitution.
pub fn plain_words(text: &str) -> Option<Vec<String>> {
    match &mut split(text)[..] {
        [] => Some(Vec::new()),
        [only] if only.redirections.is_empty() && only.substitutions.is_empty() => Some(take(&mut only.words)),
        _ => None,
    }
}

/// A quote that is never closed leaves a newline at the end of the last word.
pub fn split(text: &str) -> Vec<SimpleCommand> {
    let (line, mut splitter) = (format!("{text}\n"), Splitter::default());
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        splitter.read(c, &mut rest);
    }
    let Splitter { mut finished, mut command, word, .. } = splitter;
    command.words.extend(word);
    finished.push(command);
    finished.retain(|command| !command.words.is_empty() || !command.redirections.is_empty());
    finished
}

impl Splitter {
    fn read(&mut self, c: char, rest: &mut Peekable<Chars<'_>>) {
        let next = rest.peek().copied();
        match (c, self.open_quote) {
            (_, Some(quote)) if c == quote => self.open_quote = None,
            (_, Some('\'')) => self.word().push(c),
            // A backslash escapes only what is special, so that a Windows path stays whole.
            ('\\', _) => self.word().push(rest.next_if(|c| "\"' $`;|&".contains(*c)).unwrap_or('\\')),
            ('`', _) => self.add_substitution(&rest.take_while(|c| *c != '`').collect::<String>()),
            ('$', _) | ('<' | '>', None) if next == Some('(') => self.add_substitution(&take_parenthesized(rest)),
            ('\'' | '"', None) => {
                self.word();
                self.open_quote = Some(c);
            }
            ('<' | '>', None) => self.start_redirection(),
            // `&>file` and `>&2`
            ('&', None) if next == Some('>') || self.is_redirecting && self.word.is_none() => self.start_redirection(),
            (' ' | '\t' | '\r', None) => self.end_word(),
            ('|', None) => self.end_command(rest.next_if_eq(&'|').is_none()),
            ('\n' | ';' | '&' | '(' | ')', None) => self.end_command(false),
            _ => self.word().push(c),
        }
    }

    fn word(&mut self) -> &mut String {
        self.word.get_or_insert_default()
    }

    fn add_substitution(&mut self, text: &str) {
        self.command.substitutions.push(text.trim_start_matches('(').to_owned());
        self.word().push_str(SUBSTITUTION);
    }

    fn start_redirection(&mut self) {
        // The 2 of `2>` is a descriptor, and no argument.
        self.word.take_if(|word| !self.is_redirecting && word.parse::<u8>().is_ok());
        self.end_word();
        self.is_redirecting = true;
    }

    fn end_word(&mut self) {
        match self.word.take() {
            Some(target) if take(&mut self.is_redirecting) => self.command.redirections.push(target),
            word => self.command.words.extend(word),
        }
    }

    fn end_command(&mut self, is_pipe: bool) {
        self.end_word();
        // A pipe reaches past an empty command, as in `a | (b)`.
        let is_piped_into = is_pipe || self.command.words.is_empty() && self.command.is_piped_into;
        self.finished.push(take(&mut self.command));
        self.command.is_piped_into = is_piped_into;
    }
}

/// Consumes from a `(` to the `)` that matches it, and returns all but that `)`.
fn take_parenthesized(rest: &mut impl Iterator<Item = char>) -> String {
    let mut depth = 0;
    let is_inside = |c: &char| {
        depth += i32::from(*c == '(') - i32::from(*c == ')');
        depth > 0
    };
    rest.take_while(is_inside).collect()
}
