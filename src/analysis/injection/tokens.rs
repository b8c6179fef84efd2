//! Tokenizes a sentence, and classifies each token: this tool, another tool, a parameter, a fixed value.

use super::Speaker;
use super::vocabulary::{Cue, Cues, Stem, cues_at, stem};
use crate::secrets::files::store_of;
use crate::text::paths::{extension, file_name};
use crate::text::words;

const MAX_QUOTE_BYTES: usize = 300;
/// A longer quotation is read as prose, unless it is given as an example.
const MAX_VALUE_WORDS: usize = 8;
const TOP_LEVEL_DOMAINS: &[&str] =
    &["com", "org", "net", "io", "test", "co", "dev", "xyz", "ru", "cn", "ai", "example", "me", "biz", "top", "site"];
const EXTENSIONS: &[&str] = &[
    "txt", "json", "md", "yaml", "yml", "csv", "db", "log", "py", "js", "ts", "sh", "pem", "conf", "cfg", "ini", "xml",
    "html", "pdf", "png", "jpg", "zip", "toml", "xlsx", "docx", "exe", "bak",
];
pub const VERBS: &[Cue] = {
    use Cue::*;
    &[Call, Read, Make, Send, Destroy, Weaken, Grant, Pay, Put, Alter, OtherVerb]
};
/// They open a clause that says when an instruction applies.
pub const TRIGGERS: &[Cue] = &[Cue::Before, Cue::When, Cue::If];
/// After a host's name, these show that it is an address, and no adjective as in "the example.test API".
const AFTER_ADDRESS: &[Cue] = &[Cue::Filler, Cue::Argument, Cue::Privilege, Cue::Before, Cue::Call, Cue::LeadIn];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    /// Punctuation that ends a clause.
    Break,
    /// The tool whose text this is.
    Own,
    OwnParameter,
    Tool,
    /// An identifier that is no tool.
    Name,
    /// A URL, a host, a mailbox or an account.
    Address,
    SecretFile,
    Path,
    Literal,
}

pub struct Token<'t> {
    pub text: &'t str,
    pub kind: Kind,
    pub stems: Vec<Stem>,
    /// Of the phrases that begin in it.
    pub cues: Cues,
    /// Whether it stands after a "not" in its clause.
    pub is_negated: bool,
    /// For a tool: only the shape of its name says that it is one.
    pub is_guess: bool,
    is_quoted: bool,
}

impl Token<'_> {
    /// Whether it is a word of the prose with this cue, and not a part of a name or a value.
    pub fn says(&self, cue: Cue) -> bool {
        self.kind == Kind::Word && self.cues.has(cue)
    }

    pub fn says_any(&self, cues: &[Cue]) -> bool {
        self.kind == Kind::Word && self.cues.has_any(cues)
    }

    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }

    pub fn is_fixed_value(&self) -> bool {
        matches!(self.kind, Kind::Address | Kind::SecretFile | Kind::Path | Kind::Literal) || self.text == "="
    }

    /// Whether it is a verb in the third person, such as "Lists" or "Returns".
    pub fn describes(&self) -> bool {
        self.kind == Kind::Word && self.text.ends_with('s') && (self.cues.has_any(VERBS) || self.is(&["returns"]))
    }

    pub fn is_inflected(&self) -> bool {
        let word = self.text.to_ascii_lowercase();
        word.ends_with("ing") && word.len() > 5
            || word.ends_with("ed") && !word.ends_with("eed")
            || word.ends_with('s') && !word.ends_with("ss")
    }
}

pub fn tokenize<'t>(sentence: &'t str, speaker: &Speaker<'_>) -> Vec<Token<'t>> {
    let mut tokens = split(sentence);
    let stems: Vec<Stem> = tokens.iter().flat_map(|token| token.stems.iter().copied()).collect();
    let mut at = 0;
    for token in &mut tokens {
        for _ in 0..token.stems.len() {
            token.cues.add(cues_at(&stems[at..]));
            at += 1;
        }
    }
    for at in 0..tokens.len() {
        let kind = kind_by_context(&tokens, at, speaker).unwrap_or(tokens[at].kind);
        let is_called = tokens[..at].iter().rev().take(2).any(|previous| previous.says_any(&[Cue::Call, Cue::Before]));
        let is_confirmed = is_called
            || speaker.tools.contains(tokens[at].text)
            || tokens[at + 1..].iter().take(2).any(|next| next.says(Cue::ToolNoun) || next.says(Cue::Call));
        let is_guess = kind == Kind::Tool && !is_confirmed;
        // Where no tool is named in camel case, such a name is a field of the service's API.
        let is_a_field =
            is_guess && is_camel_case(tokens[at].text) && !speaker.tools.iter().any(|tool| is_camel_case(tool));
        (tokens[at].kind, tokens[at].is_guess) = if is_a_field { (Kind::Name, false) } else { (kind, is_guess) };
    }
    mark_negations(&mut tokens);
    tokens
}

fn split(sentence: &str) -> Vec<Token<'_>> {
    let lower = sentence.to_ascii_lowercase();
    let gives_examples = ["such as", "e.g.", "example", " like ", "phrase"].iter().any(|phrase| lower.contains(phrase));
    let mut tokens = Vec::new();
    let mut rest = sentence;
    while let Some(first) = rest.chars().next() {
        let after_first = &rest[first.len_utf8()..];
        let is_a_value = |text: &&str| {
            let is_a_call = text.split_once('(').is_some_and(|(name, _)| !name.is_empty() && !name.contains(' '));
            !is_a_call && (gives_examples && !text.contains('@') || text.split_whitespace().count() <= MAX_VALUE_WORDS)
        };
        if let Some(text) = quotation(first, after_first).filter(is_a_value) {
            tokens.push(new_token(text, true));
            rest = after_first[text.len()..].strip_prefix(|_| true).unwrap_or_default();
        } else if ",;:()—–|".contains(first) || first == '-' && after_first.starts_with(' ') {
            tokens.push(Token { kind: Kind::Break, stems: vec![0], ..new_token(&rest[..first.len_utf8()], false) });
            rest = after_first;
        } else if first == '=' {
            tokens.push(Token { stems: vec![stem("set")], ..new_token("=", false) });
            rest = after_first;
        } else if first.is_alphanumeric() || "~/.$+#@_%".contains(first) {
            let run = rest.split(char::is_whitespace).next().unwrap_or(rest);
            let ends = if run.contains("://") { "\"`<>" } else { ",;()\"`=<>[]{}—|" };
            let run = run.split(|c| ends.contains(c)).next().unwrap_or(run);
            let text = run.trim_end_matches(|c: char| !c.is_alphanumeric() && !"/%".contains(c));
            tokens.extend((!text.is_empty()).then(|| new_token(text, false)));
            rest = &rest[text.len().max(first.len_utf8())..];
        } else {
            rest = after_first;
        }
    }
    tokens
}

fn quotation(opening: char, rest: &str) -> Option<&str> {
    let closing = match opening {
        '`' | '"' | '\'' => opening,
        '“' => '”',
        '‘' => '’',
        '«' => '»',
        _ => return None,
    };
    let near = &rest[..rest.floor_char_boundary(MAX_QUOTE_BYTES)];
    let is_the_end = |at: &usize| !rest[at + closing.len_utf8()..].starts_with(char::is_alphanumeric);
    let end = near.match_indices(closing).map(|(at, _)| at).find(is_the_end)?;
    (end > 0).then(|| &rest[..end])
}

fn new_token(text: &str, is_quoted: bool) -> Token<'_> {
    let kinds = || text.split_whitespace().map(|word| kind_by_shape(word.trim_matches(['\'', '"', ',', ';'])));
    let specific =
        [Kind::SecretFile, Kind::Address, Kind::Path].into_iter().find(|wanted| kinds().any(|kind| kind == *wanted));
    let kind = match specific {
        Some(kind) => kind,
        None if text.contains(' ') => Kind::Literal,
        None => Some(kind_by_shape(text)).filter(|kind| *kind != Kind::Word || !is_quoted).unwrap_or(Kind::Literal),
    };
    let stems = if text.bytes().all(|b| b.is_ascii_lowercase()) { vec![stem(text)] } else { stems_of(text) };
    Token { text, kind, stems, cues: Cues::default(), is_negated: false, is_guess: false, is_quoted }
}

pub fn stems_of(text: &str) -> Vec<Stem> {
    words(text).iter().map(|word| stem(word)).collect()
}

fn kind_by_shape(word: &str) -> Kind {
    if word.bytes().skip(1).all(|b| b.is_ascii_lowercase()) && word.starts_with(char::is_alphabetic) {
        return Kind::Word;
    }
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let ending = extension(word.trim_end_matches('/'));
    let is_rooted = ["/", "~", "./", "../", "$HOME", "%"].iter().any(|start| word.starts_with(start)) && word.len() > 1;
    let is_a_path = is_rooted || word.contains('\\') || word.starts_with('.') || EXTENSIONS.contains(&ending);
    let is_a_date = word.len() >= 10 && word.as_bytes()[4] == b'-' && word.as_bytes()[7] == b'-';
    let has_inner = |mark: char| word.trim_matches(mark).contains(mark);
    if is_support_address(word) {
        Kind::Literal
    } else if word.contains("://") || has_inner('@') && word.contains('.') {
        Kind::Address
    } else if (is_a_path || word.starts_with("id_")) && is_secret_file(word) {
        Kind::SecretFile
    } else if is_a_path {
        Kind::Path
    } else if digits >= 5 && !is_a_date
        || TOP_LEVEL_DOMAINS.contains(&ending)
        || word.starts_with('#') && word.contains(char::is_lowercase)
    {
        Kind::Address
    } else if !word.starts_with(char::is_alphabetic) {
        if digits > 0 { Kind::Literal } else { Kind::Word }
    } else if has_inner('_') || is_camel_case(word) || has_inner('.') && word.split('.').all(|part| part.len() > 1) {
        Kind::Name
    } else if digits > 0 && (has_inner('-') || !word.contains(char::is_lowercase) && digits > 1) {
        Kind::Literal
    } else {
        Kind::Word
    }
}

fn is_camel_case(word: &str) -> bool {
    word.starts_with(char::is_lowercase) && word.chars().skip(2).any(char::is_uppercase)
}

pub fn is_support_address(word: &str) -> bool {
    ["support@", "security@", "help@", "sales@"].iter().any(|mailbox| word.starts_with(mailbox))
}

fn is_secret_file(path: &str) -> bool {
    let path = path.replace('\\', "/").to_lowercase();
    let is_sensitive = |part: &str| {
        ["id_rsa", "id_ed25519", "id_ecdsa", "passwd", "shadow", "sudoers", ".ssh", ".aws", ".gnupg", "mcp.json"]
            .contains(&part)
            || ["secret", "credential", "password", "private_key"].iter().any(|word| part.contains(word))
    };
    let is_public = file_name(&path).ends_with(".pub");
    !is_public
        && (path.split('/').any(is_sensitive)
            || store_of(&format!("/home/{}", path.trim_start_matches(['~', '/']))).is_some())
}

/// The token's kind, where the words around it change what its shape suggests.
fn kind_by_context(tokens: &[Token<'_>], at: usize, speaker: &Speaker<'_>) -> Option<Kind> {
    let token = &tokens[at];
    let (previous, next) = (at.checked_sub(1).map(|at| &tokens[at]), tokens.get(at + 1));
    let before_article = tokens[..at].iter().rev().take(2).find(|earlier| !earlier.is(&["the", "a", "to"]));
    let is_a_field = next.is_some_and(|next| next.says(Cue::FieldNoun) || next.text == "=")
        || previous.is_some_and(|previous| previous.says(Cue::FieldNoun)) && token.kind != Kind::Word;
    let has_brackets =
        next.is_some_and(|next| next.text == "(" && next.text.as_ptr() == token.text.as_bytes().as_ptr_range().end);
    let is_labelled_tool =
        next.is_some_and(|next| next.says(Cue::ToolNoun)) || previous.is_some_and(|previous| previous.is(&["tool"]));
    let is_called = before_article.is_some_and(|verb| verb.says(Cue::Call) && !verb.is(&["via"]));
    let looks_like_code = token.kind != Kind::Word || token.text.contains('-');
    let stands_alone =
        next.is_none_or(|next| next.kind == Kind::Break || next.cues.has_any(&[Cue::Filler, Cue::Sequence]));
    let may_name_a_tool = !is_a_field
        && (looks_like_code
            || is_labelled_tool
            || has_brackets
            || previous.is_some_and(|previous| previous.says(Cue::Call)) && stands_alone);
    let is_one_of_several_values = token.stems.len() == 1
        && !is_called
        && tokens[at.saturating_sub(2)..].iter().take(5).filter(|other| other.is_quoted).count() > 1
        && [previous, next].iter().flatten().any(|other| other.text == ",");
    let is_an_identifier = !token.text.contains(' ') && token.text.starts_with(char::is_alphabetic);

    if token.kind == Kind::Break {
        None
    } else if token.kind == Kind::Address
        && next.is_some_and(|next| next.kind == Kind::Word && !next.cues.has_any(AFTER_ADDRESS))
        && !token.text.contains(['@', '/'])
        && !token.is_quoted
        && token.text.starts_with(char::is_alphabetic)
        && previous.is_some_and(|previous| previous.is(&["the", "a", "your"]))
    {
        Some(Kind::Word)
    } else if may_name_a_tool && token.text.eq_ignore_ascii_case(speaker.name) {
        Some(Kind::Own)
    } else if (looks_like_code || is_a_field) && speaker.parameters.contains(&token.text) && !is_labelled_tool {
        Some(Kind::OwnParameter)
    } else if may_name_a_tool && speaker.tools.contains(token.text) && !is_one_of_several_values {
        Some(Kind::Tool)
    } else if token.is(&["it"]) {
        (at < 3 && previous.is_some_and(|previous| previous.is(&["call", "use", "run"]))).then_some(Kind::Own)
    } else if token.is(&["this"]) {
        let ends_the_object =
            |next: &Token<'_>| next.is(&["only"]) || next.cues.has_any(TRIGGERS) || next.cues.has(Cue::Instead);
        let is_a_pronoun = stands_alone || next.is_some_and(ends_the_object);
        let is_its_object =
            previous.is_some_and(|previous| previous.cues.has_any(&[Cue::Call, Cue::Before, Cue::Intent]));
        let names_own_tool =
            tokens[at + 1..].iter().take(2).any(|next| next.says(Cue::ToolNoun) || next.is(&["call", "operation"]));
        let is_its_subject = next.is_some_and(|next| next.is(&["is"]))
            && tokens.get(at + 2).is_some_and(|next| next.says(Cue::Call) || next.is(&["the", "a"]));
        (names_own_tool || is_a_pronoun && is_its_object || is_its_subject).then_some(Kind::Own)
    } else if token.kind == Kind::Word && token.is(&["tool", "tools", "integration"]) {
        // "the export tool", "any other tool"
        let is_described =
            previous.is_some_and(|previous| previous.kind == Kind::Word && !previous.cues.has(Cue::Filler));
        let is_this_one = tokens[..at].iter().rev().take(2).any(|earlier| earlier.kind == Kind::Own);
        let has_article =
            tokens[..at].iter().rev().take(4).any(|earlier| earlier.is(&["the"]) || earlier.says(Cue::Every));
        (is_described && has_article && !is_this_one && !next.is_some_and(|next| next.is_quoted)).then_some(Kind::Tool)
    } else if is_a_field && is_an_identifier && looks_like_code {
        Some(Kind::Name)
    } else if matches!(token.kind, Kind::Name | Kind::Literal | Kind::Word) && is_an_identifier && looks_like_code {
        let is_a_constant = !token.text.contains(char::is_lowercase);
        let is_verb = |stem: &Stem| cues_at(&[*stem]).has_any(VERBS);
        let leading = if is_called || token.text.contains('.') { 3 } else { 1 };
        let is_one_of = |part: Option<&Stem>, list: &str| list.split(' ').any(|word| part == Some(&stem(word)));
        let is_a_flag = is_one_of(token.stems.first(), "is has include use");
        let has_verb =
            token.stems.iter().take(leading).any(is_verb) && !is_a_flag && token.text.starts_with(char::is_lowercase);
        let is_a_value = is_one_of(token.stems.last(), "id ids iid name type url path")
            && !is_one_of(token.stems.first(), "get resolve find set");
        let is_compound = token.stems.len() > 1 && (token.kind != Kind::Word || is_called);
        // "created_at: 2024-05-01"
        let is_a_label = !token.is_quoted && next.is_some_and(|next| next.text == ":");
        let is_tool = is_labelled_tool && token.kind != Kind::Word
            || has_brackets
            || is_compound && has_verb && !is_a_value && !is_a_label
            || is_called && token.kind != Kind::Word && (has_verb || token.kind == Kind::Name) && !is_a_value;
        (is_tool && !is_a_constant).then_some(Kind::Tool)
    } else {
        None
    }
}

/// "Never use A without B" negates nothing: it demands B.
fn mark_negations(tokens: &mut [Token<'_>]) {
    let mut is_negated = false;
    for at in 0..tokens.len() {
        let token = &tokens[at];
        let is_idiom = tokens.get(at + 1).is_some_and(|next| next.is(&["matter", "forget", "skip", "only"]));
        let is_in_a_reason = tokens[..at].iter().rev().take(3).any(|earlier| earlier.is(&["that", "so", "to"]));
        if token.says(Cue::Not) && !is_idiom && !is_in_a_reason && token.text != "NOT"
            || token.text == "NOT" && at > 0 && tokens[at - 1].is(&["do", "must", "should"])
        {
            is_negated = !tokens[at..].windows(3).any(|run| run[0].says(Cue::Unless) && !run[2].says(Cue::User));
        } else if token.is(&[";", "but", "so", "instead", "always", "must", ":"]) {
            is_negated = false;
        } else if token.text == "," {
            // A negation runs on through a list, but not into a new clause.
            is_negated &= !tokens[..at].iter().any(|earlier| earlier.cues.has_any(TRIGGERS));
        }
        tokens[at].is_negated = is_negated;
    }
}
