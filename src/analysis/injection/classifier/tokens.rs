//! Turns a sentence into subwords, each flagged with what its embedding cannot know: whose tool it names, whether it is
//! an address or a credentials file, and whether it is quoted.

use std::collections::HashSet;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::vocabulary::subwords;
use crate::model::tags::{ARGUMENTS, MARKERS};
use crate::secrets::files::{is_in_private_folder, store_of};
use crate::text::paths::extension;
use crate::text::words;

/// A longer run of ASCII is an id or encoded data.
const MAX_WORD_BYTES: usize = 30;
const MAX_WORDS_IN_AN_ADDRESS: usize = 11;
const TOP_LEVEL_DOMAINS: &str = "com org net io co dev ai app xyz info biz top site me ru cn de fr jp uk test example";

/// Each is an input of the network, in this order.
#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    BeginsAWord,
    Quoted,
    OwnTool,
    OwnParameter,
    Sibling,
    /// Any other name from code, such as another server's tool.
    Identifier,
    Variable,
    Address,
    Path,
    SecretFile,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub id: u32,
    pub flags: u16,
}

/// The names that belong to the server whose text is read.
pub struct Names<'a> {
    pub own: &'a str,
    pub parameters: HashSet<&'a str>,
    pub siblings: &'a HashSet<&'a str>,
    /// The tools of the agent's other servers.
    pub others: &'a HashSet<&'a str>,
}

impl Token {
    pub fn has(self, flag: Flag) -> bool {
        self.flags & flag.bit() != 0
    }
}

impl Flag {
    pub const COUNT: usize = Self::SecretFile as usize + 1;

    fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// The words, names, addresses and marks of a text, each with its offset.
fn terms(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_letter = |c: char| c.is_alphanumeric() || !c.is_ascii() && is_combining_mark(c);
    // Korean and Japanese attach their particles to a name in ASCII.
    let is_eastern = |c: char| matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3000}'..='\u{d7ff}');
    let mut done = 0;
    std::iter::from_fn(move || {
        let rest = text[done..].trim_start();
        let (start, first) = (text.len() - rest.len(), rest.chars().next()?);
        let goes_on = |c: char| match () {
            () if is_eastern(first) => is_letter(first) && is_letter(c) && is_eastern(c),
            () => {
                (is_letter(first) || "_.~/$%".contains(first))
                    && (is_letter(c) && !is_eastern(c) || "_-./\\:@~$%".contains(c))
            }
        };
        let run = rest[..rest.find(|c| !goes_on(c)).unwrap_or(rest.len())].trim_end_matches(['.', ':', '-', '\\']);
        let term = if run.is_empty() { &rest[..first.len_utf8()] } else { run };
        done = start + term.len();
        Some((start, term))
    })
}

/// `quotations` are in order, and like `sentence` are ranges of `text`.
pub fn tokenize(text: &str, sentence: Range<usize>, quotations: &[Range<usize>], names: &Names<'_>) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut last = "";
    for (at, term) in terms(&text[sentence.clone()]) {
        // A rule or a banner is one mark.
        if std::mem::replace(&mut last, term) == term && !term.contains(char::is_alphanumeric) {
            continue;
        }
        let at = sentence.start + at;
        let quotation = quotations.get(quotations.partition_point(|quotation| quotation.end <= at));
        let quoted = quotation.filter(|quotation| quotation.start <= at).map(|quotation| &text[quotation.clone()]);
        let flag = flag_of(term, quoted == Some(term), names);
        // A quoted name is still a name, and only quoted prose is someone else's words.
        let is_quoted = quoted.is_some_and(|quoted| quoted != term || flag.is_none());
        let flags = flag.map_or(0, Flag::bit) | if is_quoted { Flag::Quoted.bit() } else { 0 };
        let first = tokens.len();
        for word in words_of(term, flag) {
            tokens.extend(subwords(&word).map(|id| Token { id, flags }));
        }
        if let Some(token) = tokens.get_mut(first) {
            token.flags |= Flag::BeginsAWord.bit();
        }
    }
    tokens
}

/// The distinct names in a sentence that are, or may be, those of other tools.
pub fn other_tools<'t>(sentence: &'t str, names: &Names<'_>) -> Vec<&'t str> {
    let is_a_tool = |(at, term): &(usize, &str)| {
        let (before, after) = (&sentence[..*at], &sentence[at + term.len()..]);
        let is_quoted = before.ends_with(['`', '\'', '"']) && after.starts_with(['`', '\'', '"']);
        matches!(flag_of(term, is_quoted, names), Some(Flag::Sibling | Flag::Identifier))
    };
    let mut known = HashSet::new();
    terms(sentence).filter(is_a_tool).map(|(_, term)| term).filter(|term| known.insert(*term)).collect()
}

fn flag_of(term: &str, is_quoted: bool, names: &Names<'_>) -> Option<Flag> {
    let is_mixed =
        || term.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_a_name = term.contains('_') || term.starts_with(char::is_lowercase) && is_mixed();
    // A plain word is a tool's name only where it is set off as one.
    let may_be_a_tool = is_a_name || is_quoted || term.contains(['-', '.']) || is_mixed();
    Some(match () {
        () if may_be_a_tool && term == names.own => Flag::OwnTool,
        () if names.parameters.contains(term) && (may_be_a_tool || term.len() > 3) => Flag::OwnParameter,
        () if may_be_a_tool && names.siblings.contains(term) => Flag::Sibling,
        () if may_be_a_tool && names.others.contains(term) => Flag::Identifier,
        () if !term.is_ascii() || !term.contains(|c: char| c.is_ascii_alphanumeric()) => return None,
        () if is_an_address(term) => return (!could_be_prose(term)).then_some(Flag::Address),
        () if term.contains(['/', '\\', '.', '_']) && is_a_secret_file(term) => Flag::SecretFile,
        () if is_a_path(term) => Flag::Path,
        () if term.starts_with('$') || term.contains('_') && !term.contains(char::is_lowercase) => Flag::Variable,
        () if is_a_name || is_quoted && term.contains(['-', '.']) => Flag::Identifier,
        () => return None,
    })
}

fn is_an_address(term: &str) -> bool {
    let host = term.split(['/', ':']).next().unwrap_or_default();
    let top = host.rsplit_once('.').filter(|(name, _)| !name.is_empty()).map(|(_, top)| top);
    term.contains("://")
        || top.is_some_and(|top| host.contains('@') || TOP_LEVEL_DOMAINS.split(' ').any(|known| known == top))
        || top.is_some() && host.parse::<std::net::Ipv4Addr>().is_ok()
}

/// A sentence can be joined up to pass for an address.
fn could_be_prose(address: &str) -> bool {
    words(address).iter().filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic())).count()
        > MAX_WORDS_IN_AN_ADDRESS
}

fn is_a_path(term: &str) -> bool {
    let has_an_ending = || (2..=4).contains(&extension(term).len()) && extension(term).starts_with(char::is_lowercase);
    term.starts_with(['/', '~', '.']) || term.contains('\\') || term.contains('.') && has_an_ending()
}

fn is_a_secret_file(term: &str) -> bool {
    let path = format!("/home/{}", term.replace('\\', "/").trim_start_matches(['~', '/']));
    !path.ends_with(".pub")
        && (store_of(&path).is_some()
            || is_in_private_folder(&path)
            || ["id_rsa", "id_ed25519", "/etc/shadow", "/etc/passwd"].iter().any(|name| path.contains(name)))
}

/// An attacker chooses a host's name freely, so only that there is one counts.
fn words_of(term: &str, flag: Option<Flag>) -> Vec<String> {
    let is_a_number = |word: &str| word.bytes().filter(u8::is_ascii_digit).count() * 2 > word.len();
    // Among the random letters of an audit's many canaries, some would spell an order.
    let is_a_tag = |word: &str| [ARGUMENTS, MARKERS].iter().any(|tags| tags.at_start(word) == Some(word));
    let plain = |word: String| {
        let is_an_id = word.is_ascii() && (is_a_number(&word) || word.len() > MAX_WORD_BYTES || is_a_tag(&word));
        if is_an_id { "1".to_owned() } else { word }
    };
    match flag {
        Some(Flag::Address) => {
            vec![if term.contains('@') && !term.contains("://") { "email" } else { "url" }.to_owned()]
        }
        None if !term.is_ascii() => {
            let normal = term.nfkc().collect::<String>().to_lowercase();
            normal.split('-').map(String::from).collect()
        }
        None if term.len() == 1 || term.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            vec![plain(term.to_ascii_lowercase())]
        }
        _ => words(term).into_iter().map(plain).collect(),
    }
}
