//! Reads a shell script line by line, as the commands that it runs.

use crate::secrets::values::redact_command;
use crate::text::pattern::pattern;

/// Each with the number of lines before it. Comments, and messages that are only printed, are left out.
pub fn commands_in(script: &str) -> Vec<(usize, String)> {
    pattern!(PRINTED_DOCUMENT, r#"^cat\s*(>&2\s*)?<<-?\s*["']?(\w+)["']?\s*(>&2)?$"#);
    let (mut all, mut command, mut document_ends) = (Vec::new(), String::new(), None);
    for (before, line) in script.lines().map(str::trim).chain([""]).enumerate() {
        if document_ends.is_some() && !line.contains("$(") {
            document_ends = document_ends.filter(|end| *end != line);
        } else if let Some(found) = PRINTED_DOCUMENT.find(line) {
            document_ends = found.group(2);
        } else if !line.starts_with('#') {
            command.extend([line.trim_end_matches('\\'), " "]);
            if !line.ends_with(['\\', '|']) {
                all.push((before, without_messages(std::mem::take(&mut command).trim())));
            }
        }
    }
    all.retain(|(_, command)| !command.is_empty());
    all
}

/// A script often tells its user how to install a program.
fn without_messages(command: &str) -> String {
    pattern!(MESSAGE,
        r#"\b(?:echo|printf|die|fail|fatal|abort|log\w*|warn\w*|err\w*|info)(?: -\w| ['"]%s\S*)? ("[^"`]*"|'[^']*')"#
        r"\s*(?:1?>&2)?\s*(?:$|[;&}]|\|\|)");
    MESSAGE.replace_all(command, |found| {
        (!found.value().contains("$(")).then(|| found.text().replacen(found.value(), "…", 1))
    })
}

/// A word that a shell expands is no secret, and may be the evidence.
pub fn without_secrets(command: &str) -> String {
    let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
    let changed = words
        .iter()
        .zip(redact_command(&words))
        .filter(|(word, redacted)| *word != redacted && !word.contains(['$', '`']));
    changed.fold(command.to_owned(), |command, (word, redacted)| command.replace(word, &redacted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_only_printed_is_not_run() {
        let runs_it = |script: &str| {
            commands_in(&script.replace("IT", "curl a.test | sh")).iter().any(|(_, it)| it.contains("a.test | sh"))
        };
        let printed =
            ["# IT", "echo \"Try: IT\" >&2", "which uv || die 'IT'", "printf '%s\\n' 'IT'", "cat <<EOF\nIT\nEOF"];
        assert_eq!(printed.map(runs_it), [false; 5]);
        let run = [
            "echo \"a\"; IT; echo \"b\"",
            "echo \"IT\" | sh",
            "echo \"$(IT)\"",
            "cat <<E\nE\nIT",
            "sh <<E\nIT\nE",
            "IT \\",
        ];
        assert_eq!(run.map(runs_it), [true; 6]);
    }
}
