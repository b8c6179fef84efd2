//! Reads and parses source files, on all cores.

use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::file_tree::language_of;
use super::syntax::{self, Expr, Language};
use super::taint::RawSinkCall;
use super::text_search;
use crate::text::decode_saved;

/// A file whose average line is longer was minified.
const MIN_MINIFIED_LINE_BYTES: usize = 400;
/// Deeply nested code needs deep recursion. Only the pages that are used cost memory.
const STACK_BYTES: usize = 1 << 30;

pub struct Module {
    /// Absolute.
    pub path: String,
    pub shown: String,
    pub text: String,
    pub language: &'static Language,
    pub body: Expr,
    pub problem: Option<String>,
    pub found_in_text: Vec<RawSinkCall>,
    pub secrets: Vec<String>,
}

pub fn big_stack_threads(most: usize) -> io::Result<rayon::ThreadPool> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(most.max(1));
    rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().map_err(io::Error::other)
}

pub fn parse_all(sources: &[PathBuf], shown: &(dyn Fn(&Path) -> PathBuf + Sync)) -> io::Result<Vec<Module>> {
    sources.par_iter().enumerate().map(|(file, path)| parse(path, file, &shown(path))).collect()
}

fn parse(path: &Path, file: usize, shown: &Path) -> io::Result<Module> {
    let (bytes, language) = (std::fs::read(path)?, language_of(path).ok_or(io::ErrorKind::InvalidInput)?);
    let (text, encoding) = match decode_saved(&bytes) {
        Ok(text) => (text.into_owned(), None),
        Err(_) => (
            bytes.iter().map(|byte| char::from(*byte)).collect(),
            Some("not UTF-8, so it was read as Latin-1".to_owned()),
        ),
    };
    let text = language.with_plain_line_ends(text);
    let minified = (text.len() > MIN_MINIFIED_LINE_BYTES * (text.lines().count() + 10))
        .then(|| "minified, so its names say little".to_owned());
    let syntax::Parsed { body, problem } = syntax::parse(&text, language, file);
    if problem.is_some() {
        tracing::debug!(file = ?shown, problem, "parsed only in part");
    }
    let (path, shown, (found_in_text, secrets)) =
        (path.display().to_string(), shown.display().to_string(), text_search::search(&text, file));
    Ok(Module { path, shown, text, language, body, problem: problem.or(encoding).or(minified), found_in_text, secrets })
}
