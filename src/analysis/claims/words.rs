//! The words of a text, found in any inflection.

use foldhash::HashSet;

use crate::text::words;

const NEGATIONS: &[&str] = &["no", "not", "never", "without", "nothing", "t", "nor", "cannot"];

#[derive(Default)]
pub struct Words(HashSet<String>);

impl Words {
    pub fn of(text: &str) -> Self {
        let mut all = Self::default();
        all.add(text);
        all
    }

    /// Stops at a negation: "never reads SSH keys" does not mention SSH.
    pub fn add(&mut self, sentence: &str) {
        // A link to its documentation says nothing of what it does.
        let prose = sentence.split_whitespace().filter(|word| !word.contains("://") || sentence.trim() == *word);
        let runs = prose.flat_map(|word| word.split(|c: char| !c.is_alphanumeric())).filter(|run| !run.is_empty());
        for run in runs.take_while(|run| !NEGATIONS.iter().any(|negation| run.eq_ignore_ascii_case(negation))) {
            // Both "github" and its parts, for "GitHub".
            self.0.extend(words(run).into_iter().chain([run.to_lowercase()]));
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether it has this word or an inflection of it. It inflects `word` and stems nothing, since that must work one
    /// way only: a server that says "word" has not named the host `words.test`.
    pub fn has(&self, word: &str) -> bool {
        let stem = word.trim_end_matches('e');
        let last = &word[word.floor_char_boundary(word.len().saturating_sub(1))..];
        let (root, plural) = word.strip_suffix('y').map_or((word, "s"), |root| (root, "ies"));
        let forms: [&[&str]; 7] = [
            &[word],
            &[word, "s"],
            &[word, "es"],
            &[root, plural],
            &[stem, "ed"],
            &[stem, "ing"],
            &[word, last, "ing"],
        ];
        let mut form = String::new();
        forms.iter().any(|parts| {
            form.clear();
            form.extend(parts.iter().copied());
            self.0.contains(&form)
        })
    }

    pub fn has_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.has(word))
    }

    /// How many words of a space-separated list it has.
    pub fn count(&self, list: &str) -> usize {
        list.split_whitespace().filter(|word| self.has(word)).count()
    }

    pub fn has_one_of(&self, list: &str) -> bool {
        list.split_whitespace().any(|word| self.has(word))
    }
}
