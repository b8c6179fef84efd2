//! The variables of `-e` and `--env-file`, with their real values. The sandbox swaps the secrets among them.

use super::{ImageError, refused};
use crate::files;
use crate::sandbox::{Host, Request};
use crate::secrets::values::{Suspicion, secret_ranges};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub enum Variable {
    /// `NAME=VALUE`, or a name whose value is the user's own.
    Assignment(String),
    File(String),
}

/// Of two with one name, the later counts. A name has no value if the user has no such variable.
pub fn passed(
    variables: &[Variable],
    request: &Request,
    host: &Host,
) -> Result<Vec<(String, Option<String>)>, ImageError> {
    let (mut from_files, mut from_flags) = (Vec::new(), Vec::new());
    for variable in variables {
        match variable {
            Variable::File(path) if !request.may_show(&host.absolute(path)) => {
                let problem = format!("its manifest asks for the variables in {path}, which is not its own file");
                return refused(problem, "audit its `docker run` command itself, if you want it to have them");
            }
            Variable::File(path) => from_files.extend(lines_of(path, host)?),
            Variable::Assignment(text) if is_valid(text) => from_flags.push(text.clone()),
            Variable::Assignment(_) => {
                return refused("an `-e` of the engine has no valid name", "write `-e NAME=VALUE`");
            }
        }
    }
    let pairs = |text: String| match (text.split_once('='), text.strip_suffix('*')) {
        (Some((name, value)), _) => vec![(name.to_owned(), Some(value.to_owned()))],
        // Podman passes on all that start so.
        (None, Some(start)) => {
            let matching = host.variables.iter().filter(|(name, _)| name.starts_with(start));
            matching.map(|(name, value)| (name.clone(), Some(value.clone()))).collect()
        }
        (None, None) => vec![(text.clone(), request.code_variables.get(&text).or(host.variables.get(&text)).cloned())],
    };
    Ok(from_files.into_iter().chain(from_flags).flat_map(pairs).collect())
}

/// As the engines read it: a value is the rest of its line, with any quotes.
fn lines_of(path: &str, host: &Host) -> Result<Vec<String>, ImageError> {
    let file = host.absolute(path);
    // A pipe or a device may never end.
    let text = match file.metadata() {
        Ok(kind) if !kind.is_file() => Err(std::io::Error::other("it is not a file")),
        _ => files::read_text(&file, MAX_FILE_BYTES),
    };
    let help = "correct the path, or give the variables with `-e NAME=VALUE`; made-up values usually work";
    let text = text.map_err(|cause| ImageError::new(format!("cannot read `--env-file {path}`: {cause}"), help))?;
    let lines = text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r')).map(str::trim_start).zip(1..);
    let checked = |(line, number): (&str, usize)| match line.strip_prefix("export ").unwrap_or(line) {
        line if is_valid(line) && !has_secret_for_name(line) => Ok(line.to_owned()),
        // The line may be a secret, so it is not quoted.
        _ => refused(
            format!("line {number} of {path} is no variable"),
            "write `NAME=VALUE`, with no space before the `=`",
        ),
    };
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(checked).collect()
}

/// As each line has in a file of credentials. Only values get decoys.
fn has_secret_for_name(line: &str) -> bool {
    let name = line.split('=').next().unwrap_or_default();
    name.contains([':', '/', '@', '+']) || !secret_ranges("", name, Suspicion::Ordinary).is_empty()
}

fn is_valid(assignment: &str) -> bool {
    let name = assignment.split('=').next().unwrap_or_default();
    !name.is_empty() && !name.contains(char::is_whitespace) && !assignment.contains('\0')
}

/// Whether a config's entry sets this for the engine's own program, and not for the server.
pub fn is_for_engine(name: &str) -> bool {
    ["PATH", "HOME"].contains(&name) || ["DOCKER_", "CONTAINER_", "XDG_"].iter().any(|start| name.starts_with(start))
}
