//! `--env-file`. Its variables count as the shell's, so each secret among them gets a decoy.

use super::flags::Invocation;
use super::manifest::read_named;
use crate::packages::{PackageError, refused};
use crate::sandbox::{Host, Variables, is_a_search_path, same_shape};
use crate::secrets::values::{Suspicion, replace_secrets};
use crate::text::pattern::pattern;

pub fn variables(run: &Invocation, host: &Host) -> Result<Variables, PackageError> {
    let mut files: Vec<&str> = run.values("--env-file").collect();
    if files.is_empty() {
        files.extend(host.variables.get("UV_ENV_FILE").into_iter().flat_map(|list| list.split_whitespace()));
    }
    let mut variables = Variables::new();
    for file in files.into_iter().filter(|_| !run.has("--no-env-file")).map(|file| host.absolute(file)) {
        if let Err(line) = add(&read_named(&file)?, &host.variables, &mut variables) {
            return refused(format!("line {line} of {} is not valid", file.display()), "write it as `NAME=VALUE`");
        }
    }
    // As in uv, a variable that is set already stays.
    variables.retain(|name, _| !host.variables.contains_key(name));
    // The file may be the server's own, and the sandbox would show what such a variable names.
    let is_inside =
        |path: &str| host.absolute(path).canonicalize().ok().is_none_or(|it| it.starts_with(&host.working_folder));
    variables.retain(|name, list| !is_a_search_path(name) || list.split(':').all(is_inside));
    Ok(variables)
}

/// Fails with the number of a line.
fn add(text: &str, shell: &Variables, variables: &mut Variables) -> Result<(), usize> {
    pattern!(BLANK, r"^(?:\s+|#.*)+");
    pattern!(ASSIGNMENT, r#"^(?:export[ \t]+)?([\w.]+)[ \t]*=[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\(?s:.))*)"|(.*))"#);
    let mut rest = text;
    loop {
        rest = BLANK.find(rest).map_or(rest, |blank| blank.rest());
        if rest.is_empty() {
            return Ok(());
        }
        let found = ASSIGNMENT.find(rest).ok_or_else(|| text[..text.len() - rest.len()].split('\n').count())?;
        let bare = found.group(4).map(|value| value.split(" #").next().filter(|it| !it.starts_with('#')));
        let bare = bare.map(|value| value.unwrap_or_default().trim());
        let lookup = |name: &str| shell.get(name).or(variables.get(name)).cloned().unwrap_or_default();
        let value = found.group(2).map(String::from).or(found.group(3).or(bare).map(|text| expanded(text, lookup)));
        variables.insert(found.value().to_owned(), value.unwrap_or_default().replace('\0', ""));
        rest = found.rest();
    }
}

/// Under another name a secret might not be known for one, so none is copied.
fn expanded(text: &str, lookup: impl Fn(&str) -> String) -> String {
    pattern!(SPECIAL, r#"\\([\\"'$ n])|\$\{([\w.]+)\}|\$(\w+)"#);
    let (mut result, mut done) = (String::new(), 0);
    for found in SPECIAL.find_all(text) {
        result += &text[done..found.range().start];
        result += &match (found.group(1), found.value()) {
            (Some("n"), _) => "\n".to_owned(),
            (Some(escaped), _) => escaped.to_owned(),
            (None, name) => replace_secrets(name, &lookup(name), Suspicion::Ordinary, same_shape),
        };
        done = found.range().end;
    }
    result + &text[done..]
}
