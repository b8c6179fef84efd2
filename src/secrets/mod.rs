//! Finds and redacts secrets: by their name, their shape, or the file that they are kept in.

pub mod files;
pub mod issuers;
pub mod password_flag;
pub mod redact;
pub mod settings;
pub mod values;

/// Whether a list of words with spaces between them has this one.
fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}
