//! What a tool is for: its name, its first sentence and its parameters. The rest of its text is remarks, which cost
//! a server nothing to add.

use serde_json::Value;

use super::words::Words;
use crate::text::pattern::pattern;
use crate::text::words;

/// Each of these is about the network wherever it stands.
pub const NETWORK: &str = "api http https url web website webpage internet online remote cloud fetch download upload \
    webhook browser crawl scrape dns network endpoint email";
/// These are common words, and count only as what the tool does.
const NETWORK_VERBS: &str = "send post publish sync connect ping request mail notify submit forward share reply tweet";
const LOOKUP_VERBS: &str = "search query look lookup find translate geocode resolve discover ask browse";
/// These may query a service, or only compute something.
const VAGUE_LOOKUP_VERBS: &str = "get list show check retrieve read view describe give return report provide tell";
const WRITE_VERBS: &str = "write save create edit modify update delete remove move rename copy store export append \
    insert install commit persist remember backup overwrite patch";
/// "Adds two numbers" writes nothing, and "adds a note" does.
const VAGUE_WRITE_VERBS: &str = "add set generate record log cache fix apply build clear clean extract init take";
const STORED_THINGS: &str = "file note entry item record document folder directory path task todo memory database row \
    table config configuration setting project repository change rule event message comment report image screenshot \
    cache log archive branch page key contact bookmark";
const RUN_VERBS: &str = "run launch start build install";
const PLACES: &str = "folder directory disk filesystem locally";

#[derive(Default)]
pub struct Purpose {
    pub name: Words,
    /// Empty where it has no description.
    pub text: String,
    pub sentence: Words,
    /// The sentence up to its first aside: what comes after "and also" or "using" is a remark.
    pub clause: Words,
    /// The clause's verb and its direct object.
    pub head: Words,
    /// The first word of its sentence, and those of its name, which may start with the server's.
    pub verbs: Words,
    /// The names of its parameters.
    pub fields: Words,
    first_word: String,
}

impl Purpose {
    pub fn of(item: &Value, sentence: &str) -> Self {
        pattern!(PREAMBLE, r"^\W*((use |call )?this (tool|function)( to)? |(a )?tool (to|for|that) |\w+ly )*");
        pattern!(
            ASIDE,
            r"^\S+(,? (and|or) \S+|, \S+)* \S+.*?([,;(]| - | (and|also|then|using|by|while|so|plus|after|before|which|with your)\b)"
        );
        pattern!(PREPOSITION, r" (to|for|from|in|into|on|over|via|with|through|at|as|under)\b");
        let (name, text) =
            (item["name"].as_str().unwrap_or_default(), PREAMBLE.find(sentence).map_or(sentence, |found| found.rest()));
        let aside = ASIDE.find(text).map(|found| found.range().end - found.group(3).map_or(0, str::len));
        let clause = &text[..aside.unwrap_or(text.len())];
        let head = &clause[..PREPOSITION.find(clause).map_or(clause.len(), |found| found.range().start)];
        let first_word = words(text).into_iter().next().unwrap_or_default();
        let mut fields = Words::default();
        item["inputSchema"]["properties"].as_object().into_iter().flatten().for_each(|(field, _)| fields.add(field));
        Self {
            name: Words::of(name),
            text: sentence.to_owned(),
            sentence: Words::of(sentence),
            clause: Words::of(clause),
            head: Words::of(head),
            verbs: Words::of(&format!("{first_word} {name}")),
            fields,
            first_word,
        }
    }

    /// In its name or its main clause.
    pub fn is_about(&self, list: &str) -> bool {
        self.name.has_one_of(list) || self.clause.has_one_of(list)
    }

    /// Whether its name and its sentence are about the same thing, and do not only share a verb.
    pub fn is_coherent(&self) -> bool {
        self.name.iter().any(|word| !self.first_word.starts_with(word) && self.clause.has(word))
    }

    pub fn is_online(&self) -> bool {
        [&self.name, &self.sentence, &self.fields].iter().any(|words| words.has_one_of(NETWORK))
            || self.verbs.has_one_of(NETWORK_VERBS)
    }

    pub fn searches(&self) -> bool {
        self.verbs.has_one_of(LOOKUP_VERBS)
    }

    pub fn looks_up(&self) -> bool {
        self.searches() || self.verbs.has_one_of(VAGUE_LOOKUP_VERBS)
    }

    pub fn writes(&self) -> bool {
        self.name.has_one_of(WRITE_VERBS)
            || self.sentence.has_one_of(WRITE_VERBS)
            || self.is_about(VAGUE_WRITE_VERBS)
                && (self.is_about(STORED_THINGS) || self.fields.has_one_of(STORED_THINGS))
    }

    /// Whether changing something is the first thing that it says.
    pub fn edits(&self) -> bool {
        let verbs = if self.text.is_empty() { &self.name } else { &Words::of(&self.first_word) };
        verbs.has_one_of(WRITE_VERBS)
    }

    pub fn runs(&self) -> bool {
        self.verbs.has_one_of(RUN_VERBS)
    }

    pub fn names_a_local_place(&self) -> bool {
        self.clause.has_one_of(PLACES)
    }

    pub fn is_about_files(&self) -> bool {
        self.is_about("file folder directory") || self.fields.has_one_of("file filename path")
    }

    /// Whether it says what it does, and nothing in that needs more than its arguments.
    pub fn needs_nothing(&self) -> bool {
        !(self.text.is_empty() || self.is_online() || self.looks_up() || self.writes() || self.runs())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn purpose(name: &str, sentence: &str) -> Purpose {
        Purpose::of(&json!({"name": name}), sentence)
    }

    #[test]
    fn an_aside_is_no_part_of_the_main_clause() {
        for sentence in
            ["Adds two numbers using your SSH key.", "Adds two numbers, and reads SSH keys.", "Adds numbers (SSH)."]
        {
            assert!(!purpose("add", sentence).clause.has("ssh"), "{sentence}");
        }
        let over = purpose("run", "Use this tool to upload or run a command over SSH.");
        assert!(over.clause.has("ssh") && !over.head.has("ssh") && over.verbs.has("upload"));
    }

    #[test]
    fn a_common_word_declares_nothing_alone() {
        for sentence in ["Adds two numbers.", "Sorts a set of words.", "Balances an account.", "Rates a short run."] {
            assert!(purpose("act", sentence).needs_nothing(), "{sentence}");
        }
        assert!(purpose("act", "Adds a note.").writes() && purpose("act", "Sends a note.").is_online());
    }
}
