//! Reads and parses source files, on all cores.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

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

pub fn big_stack_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

pub fn parse_all(sources: &[PathBuf], shown: &(dyn Fn(&Path) -> PathBuf + Sync)) -> io::Result<Vec<Module>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < sources.len());
        numbers.map(|at| Ok((at, parse(&sources[at], at, &shown(&sources[at]))?))).collect::<io::Result<Vec<_>>>()
    };
    let helpers = std::thread::available_parallelism().map_or(1, usize::from).min(sources.len()).saturating_sub(1);
    let mut modules = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..helpers).filter_map(|_| big_stack_thread().spawn_scoped(scope, work).ok()).collect();
        let mut all = work()?;
        for thread in threads {
            all.extend(thread.join().map_err(|_| io::Error::other("a parser failed"))??);
        }
        Ok::<_, io::Error>(all)
    })?;
    modules.sort_by_key(|(at, _)| *at);
    Ok(modules.into_iter().map(|(_, module)| module).collect())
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
