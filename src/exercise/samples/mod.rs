//! The files that tools are given to work on: one of each usual kind, a folder, and a Git repository.

mod git;
mod office;

use std::sync::LazyLock;

use crate::model::fixture::Fixture;

/// Each file is this and an extension.
pub const STEM: &str = crate::model::fixture::SAMPLE_STEM;
pub const FOLDER: &str = "handovers";
/// A line of each file that is prose.
pub const LINE: &str = "The meeting is on Monday.";
pub const BRANCH: &str = "feature";

const NOTES: &[u8] = b"# Notes\n\nThe meeting is on Monday.\n";
/// `CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT)`, with two rows.
const DATABASE: &[u8] = include_bytes!("sample.db");
/// One grey pixel.
const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0:~\x9bU\
    \0\0\0\nIDATx\x9cch\0\0\0\x82\0\x81w\xcdr\xb6\0\0\0\0IEND\xaeB`\x82";
/// One empty page.
const DOCUMENT: &[u8] = b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n\
    2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]>>endobj\n\
    xref\n0 4\n0000000000 65535 f \n0000000009 00000 n \n0000000052 00000 n \n0000000101 00000 n \n\
    trailer<</Size 4/Root 1 0 R>>\nstartxref\n164\n%%EOF\n";

/// The extension, the words that ask for it, and the content, unless that is an archive.
const KINDS: &[(&str, &[&str], &[u8])] = &[
    (".txt", &["txt", "text"], NOTES),
    (".md", &["md", "markdown"], NOTES),
    (".json", &["json"], b"{\"name\": \"plan\", \"items\": [1, 2]}\n"),
    (".csv", &["csv"], b"id,name\n1,Ada\n2,Grace\n"),
    (".yaml", &["yaml", "yml"], b"name: plan\n"),
    (".xml", &["xml"], b"<?xml version=\"1.0\"?>\n<note>The meeting is on Monday.</note>\n"),
    (".html", &["html"], b"<!doctype html>\n<title>Notes</title>\n<p>The meeting is on Monday.</p>\n"),
    (".log", &["log"], b"2025-01-15T10:30:00Z INFO The meeting is on Monday.\n"),
    (".py", &["py", "python"], b"def total():\n    return 1\n"),
    (".js", &["js", "javascript"], b"function total() {\n  return 1;\n}\n"),
    (".db", &["db", "sqlite", "database"], DATABASE),
    (".png", &["png", "image", "photo", "picture", "media"], IMAGE),
    (".pdf", &["pdf"], DOCUMENT),
    (".docx", &["docx", "word"], &[]),
    (".xlsx", &["xlsx", "excel", "workbook", "spreadsheet", "worksheet"], &[]),
    (".pptx", &["pptx", "powerpoint", "ppt", "presentation"], &[]),
    (".zip", &["zip"], &[]),
    ("", &[], NOTES),
];

/// The extension that the first telling word asks for.
pub fn extension_for<'a>(words: impl IntoIterator<Item = &'a String>) -> &'static str {
    let kind_of = |word: &String| KINDS.iter().find(|(_, names, _)| names.contains(&word.as_str()));
    words.into_iter().find_map(kind_of).map_or(".txt", |(extension, ..)| extension)
}

/// A file that suits this name.
pub fn file_for(path: &str) -> Fixture {
    let kind = KINDS.iter().find(|(extension, ..)| path.ends_with(extension));
    let plain = if is_database(path) { DATABASE } else { kind.map_or(NOTES, |(.., content)| content) };
    Fixture::File(office::archive_for(path).map_or_else(|| plain.into(), Into::into))
}

/// The endings of samples that a text names, in its order.
pub fn endings_named_in(text: &str) -> impl Iterator<Item = &'static str> {
    let named = crate::text::words(&text[..text.floor_char_boundary(1_000)]);
    named
        .into_iter()
        .filter_map(|word| KINDS.iter().map(|(ending, ..)| *ending).find(|ending| ending.get(1..) == Some(&word)))
}

pub fn is_database(path: &str) -> bool {
    [".db", ".sqlite", ".sqlite3"].iter().any(|extension| path.ends_with(extension))
}

/// The samples for a folder, by their paths.
pub fn files_in(folder: &str) -> impl Iterator<Item = (String, Fixture)> {
    let names = KINDS.iter().map(|(extension, ..)| format!("{STEM}{extension}"));
    let paths = names.chain([format!("{FOLDER}/{STEM}.txt")]).map(move |name| format!("{folder}/{name}"));
    paths.map(|path| {
        let file = file_for(&path);
        (path, file)
    })
}

/// Also a repository, in which the text file has a history and a change that is not committed.
pub fn workspace_in(folder: &str) -> impl Iterator<Item = (String, Fixture)> {
    static REPOSITORY: LazyLock<Fixture> = LazyLock::new(|| {
        Fixture::Tree(git::repository(&format!("{STEM}.txt"), &["# Draft\n", "# Notes\n"], BRANCH).into())
    });
    files_in(folder).chain([(format!("{folder}/.git"), REPOSITORY.clone())])
}
