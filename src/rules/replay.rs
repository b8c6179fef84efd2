//! A command that repeats part of an audit, and runs as it is printed.

use crate::model::finding::Evidence;
use crate::model::observation::Observation;
use crate::secrets::values::REDACTED;
use crate::text::command_line;

/// Takes the place of each secret. In the sandbox no service checks one.
const MADE_UP_SECRET: &str = "MadeUp0ForAReplay1234567890";

pub fn replay(observation: &Observation, flag: &str, value: &str) -> Evidence {
    let typed = || observation.flags_to_repeat.chunks_exact(2).map(|pair| (&*pair[0], pair[1].clone()));
    // A saved flag has only the name of a secret, and an entry of a config has its variables in no flag.
    let variables = observation.launch.variables.iter().filter(|(name, value)| {
        let is_only_named = typed().any(|(flag, word)| flag == "-e" && word == **name) && value.contains(REDACTED);
        is_only_named || observation.origin.line.is_some() && observation.origin.extension.is_none()
    });
    let variables: Vec<(&String, &String)> = variables.collect();
    let is_spelled_out = |word: &str| variables.iter().any(|(name, _)| word.split('=').next() == Some(name));
    let flags = [(flag, value.to_owned())]
        .into_iter()
        .chain(variables.iter().map(|(name, value)| ("-e", format!("{name}={value}"))))
        .chain(typed().filter(|(flag, word)| *flag != "-e" || !is_spelled_out(word)));

    let mut words = vec!["mcp-behave".to_owned()];
    for (flag, value) in flags {
        words.extend(if value.starts_with('-') {
            vec![format!("{flag}={value}")]
        } else {
            vec![flag.to_owned(), value]
        });
    }
    words.extend(observation.target.command.iter().cloned());
    let words: Vec<String> = words.iter().map(|word| word.replace(REDACTED, MADE_UP_SECRET)).collect();
    Evidence::Replay { command: command_line(&words) }
}
