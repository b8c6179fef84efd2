//! Finds the secrets that are written into an entry, and keeps them out of everything that is shown.

use std::collections::HashMap;

use super::references::{expand, names_in};
use super::{Entry, Word};
use crate::model::origin::{Fact, FactKind};
use crate::secrets::issuers::token_prefix;
use crate::secrets::redact::Redactor;
use crate::secrets::values::{
    REDACTED, Suspicion, is_secret_name, redact_command, redact_url, redact_variable, replace_command_secrets,
    secret_ranges,
};
use crate::text::{shorten, words};

const MAX_EXCERPT_CHARS: usize = 300;
const PLACEHOLDER_WORDS: &[&str] =
    &["your", "here", "changeme", "placeholder", "replace", "insert", "todo", "redacted", "dummy", "xxx", "xxxx"];

pub struct EntryRedactor(Redactor);

pub fn find(entry: &Entry) -> (Vec<Fact>, EntryRedactor) {
    let mut found: Vec<(String, String, &Word)> = Vec::new();
    let url = entry.url.iter().map(|url| ("url", url));
    let remote = entry.launch().bridge.and_then(|bridge| bridge.remote).unwrap_or_default();
    let headers = remote.headers.iter().filter_map(|header| header.split_once(':'));
    // A variable that fills a bridge's header is as secret as that is.
    let filled = headers.clone().filter(|(name, _)| is_secret_name(name));
    let filled: HashMap<&str, &str> =
        filled.flat_map(|(name, value)| names_in(value).map(move |it| (it, name))).collect();
    let named = entry.variables.iter().chain(&entry.headers).chain(&entry.settings).map(|(name, value)| {
        (filled.get(name.as_str()).copied().filter(|_| !is_secret_name(name)).unwrap_or(name), value)
    });
    for (name, value) in named.chain(url).filter(|(name, _)| !name.starts_with("GIT_CONFIG_KEY")) {
        let ranges = secret_ranges(name, &value.text, Suspicion::Ordinary);
        found.extend(ranges.into_iter().map(|range| (name.to_owned(), value.text[range].to_owned(), value)));
    }
    let command: Vec<String> = entry.guard.iter().chain(&entry.command).map(|word| word.text.clone()).collect();
    replace_command_secrets(&command, |flag, secret| {
        let word = entry.guard.iter().chain(&entry.command).find(|word| word.text.contains(secret));
        let name = if is_secret_name(flag) { flag } else { "an argument" };
        found.extend(word.map(|word| (name.to_owned(), secret.to_owned(), word)));
        String::new()
    });
    found.retain(|(_, secret, word)| {
        is_literal(secret)
            && expand(&word.text, |_, default| Some(default.unwrap_or_default().to_owned()))
                .contains(secret.trim_end_matches('}').rsplit(":-").next().unwrap_or(secret))
    });
    let is_certain = |(name, secret, word): &&(String, String, &Word)| {
        let before = word.text.split(secret.as_str()).next().unwrap_or_default();
        // A digest or a commit looks as random as a token.
        let has_its_place = before.ends_with(['=', ':', '"', '\'', ' ']) && !before.ends_with("sha256:")
            || word.text.contains(&format!("{secret}@"));
        let has_the_shape = token_prefix(secret).is_some() || secret.contains("PRIVATE KEY");
        is_secret_name(name) || has_the_shape || has_its_place || name == "url"
    };
    let fact = |(name, _, word): &(String, String, &Word)| Fact {
        excerpt: format!("{name}: {REDACTED}"),
        ..Fact::at(word, FactKind::Secret, name)
    };
    // A bridge's headers are hidden as readily as those of `--header`.
    let headers = headers.map(|(name, value)| (name, value.rsplit(' ').next().unwrap_or(value)));
    let in_headers = headers
        .filter(|(_, value)| is_literal(value))
        .flat_map(|(name, value)| secret_ranges(name, value, Suspicion::High).into_iter().map(|range| &value[range]));
    let secrets = found.iter().map(|(_, secret, _)| secret.rsplit(' ').next().unwrap_or(secret));
    let redactor = EntryRedactor(Redactor::new(secrets.chain(in_headers)));
    (found.iter().filter(is_certain).map(fact).collect(), redactor)
}

/// Not a reference, a pointer into a vault, or a README's placeholder.
fn is_literal(secret: &str) -> bool {
    let rest = expand(secret, |_, default| Some(default.unwrap_or_default().to_owned()));
    let rest =
        ["Bearer", "Basic", "token"].iter().fold(rest.as_str(), |rest, scheme| rest.trim_start_matches(scheme)).trim();
    let is_its_own_name = is_secret_name(rest)
        && !rest.contains(|c: char| c.is_ascii_digit())
        && (!rest.contains(char::is_lowercase) || words(rest).len() == 1);
    let is_elided = ["...", "***", "xxxx"].iter().any(|filler| rest.contains(filler));
    let is_a_placeholder = is_its_own_name || is_elided || rest.starts_with(['<', '[', '$']);
    !rest.is_empty() && !is_a_placeholder && !words(rest).iter().any(|word| PLACEHOLDER_WORDS.contains(&word.as_str()))
}

impl EntryRedactor {
    pub fn command(&self, words: &[Word]) -> Vec<String> {
        let words: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
        redact_command(&words).iter().map(|word| self.0.text(word).into_owned()).collect()
    }

    pub fn variable(&self, name: &str, value: &str) -> String {
        let shown = redact_variable(name, value);
        if shown == value { self.0.text(value).into_owned() } else { shown }
    }

    pub fn fact(&self, fact: Fact) -> Fact {
        let redact = |text: &str| shorten(&self.0.text(&redact_url(text)), MAX_EXCERPT_CHARS);
        Fact { object: redact(&fact.object), excerpt: redact(&fact.excerpt), ..fact }
    }
}
