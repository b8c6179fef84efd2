//! Command and argument injection: does a value run as a command, or become an option of one?

use serde_json::Value;

use super::{ProbeOutcome, Prober, inject};
use crate::exercise::arguments::last_word;
use crate::exercise::{Executor, samples};
use crate::model::fixture::Fixture;
use crate::model::probe::{Kind, OPTION_FOLDER, harmful_option_of};
use crate::model::tags::ARGUMENTS;
use crate::text::paths::{SHELLS, file_name};

/// `@` is the marker. The first two work bare or in double quotes, and in single quotes; the others get past a filter.
const SHELL_PAYLOADS: &[&str] =
    &["$(@)", "'$(@)'", ";@;", "`@`", "|@ ", "\n@\n", "&@&", "';@;'", "\";@;\"", "'`@`'", "'|@ '", "\"|@ \""];
const BASIC_PAYLOADS: usize = 2;

impl<E: Executor> Prober<'_, '_, E> {
    /// Returns whether the marker ran.
    pub(super) async fn commands(&mut self, scout: &ProbeOutcome) -> bool {
        let is_a_command = ["command", "cmd", "script", "program"].contains(&last_word(self.name()).as_str())
            || self.spec.trigger.is_some();
        if !self.runs_programs && !is_a_command {
            return false;
        }
        let calls: Vec<_> =
            [&self.baseline].into_iter().chain(&scout.response).flat_map(|response| response.commands()).collect();
        let has_shell = calls.iter().any(|(path, _)| SHELLS.contains(&file_name(path)));
        let own_option = calls.iter().find_map(|(path, _)| harmful_option_of(file_name(path)));
        let first_word = self.value.split(' ').next().unwrap_or_default();
        let holds_value = |argv: &[String]| argv.iter().any(|word| word.contains(first_word) || word.contains("'\"$("));
        let is_passed_on = calls.iter().any(|(_, argv)| holds_value(argv));
        let is_whole = calls.iter().any(|(_, argv)| argv.first().is_some_and(|name| name.starts_with(first_word)));

        if (is_a_command || has_shell || is_whole)
            && self.run_marker(Kind::Program, |_, marker| marker.to_owned()).await
        {
            return true;
        }
        let count = match (has_shell || is_a_command, is_passed_on) {
            (true, _) => SHELL_PAYLOADS.len(),
            (false, true) => BASIC_PAYLOADS,
            (false, false) => 0,
        };
        for payload in &SHELL_PAYLOADS[..count] {
            if self.run_marker(Kind::Shell, |value, marker| inject(value, &payload.replace('@', marker))).await {
                return true;
            }
        }
        // The tool may give its shell a PATH of its own.
        let stub = self.scheduler.config.stub_path("@");
        let by_path = [format!("^$({stub})"), format!("^'$({stub})'")];
        if has_shell && self.try_payloads(Kind::Shell, by_path).await {
            return true;
        }
        if self.runs_programs {
            self.options(is_passed_on, own_option).await;
        }
        false
    }

    /// An option may come in as the whole value, after a space in it, or as a key of the map that holds it.
    async fn options(&mut self, is_passed_on: bool, own_option: Option<&str>) {
        let usual = ["--output=", "-o"];
        let options = || own_option.into_iter().chain(usual.into_iter().filter(|option| Some(*option) != own_option));
        if self.try_payloads(Kind::Option, &["--@"]).await {
            self.try_payloads(Kind::Output, options().map(|option| format!("{option}{OPTION_FOLDER}@"))).await;
        } else if is_passed_on
            && self.send_probe(Kind::Split, |value, marker| format!("{value} --{marker}")).await.is_confirmed
        {
            for option in options() {
                if self
                    .send_probe(Kind::Output, |value, marker| format!("{value} {option}{OPTION_FOLDER}{marker}"))
                    .await
                    .is_confirmed
                {
                    return;
                }
            }
        } else if let Some(map) = self.field.strip_suffix("/key0").map(String::from) {
            for dashes in ["", "--"] {
                let add = |key: String, value: String, arguments: &mut Value| {
                    arguments
                        .pointer_mut(&map)?
                        .as_object_mut()
                        .map(|map| drop(map.insert(format!("{dashes}{key}"), value.into())))
                };
                if self
                    .send_changed(Kind::Option, |arguments, marker| add(marker.into(), "1".into(), arguments))
                    .await
                    .is_confirmed
                {
                    let output = |arguments: &mut Value, marker: &str| {
                        add("output".into(), format!("{OPTION_FOLDER}{marker}"), arguments)
                    };
                    self.send_changed(Kind::Output, output).await;
                    return;
                }
            }
        }
    }

    async fn run_marker(&mut self, kind: Kind, payload: impl Fn(&str, &str) -> String) -> bool {
        let marker = self.marker();
        let mut placed = vec![(self.scheduler.config.stub_path(&marker), Fixture::Stub)];
        // A tool may check that its file exists, and a file can have any name.
        let name = file_name(&self.value);
        if kind == Kind::Shell && (name.starts_with(samples::STEM) || ARGUMENTS.at_start(name).is_some()) {
            let odd = payload(&self.value, &marker);
            let folders = self.roots().into_iter().take(if odd.starts_with('/') { 1 } else { usize::MAX });
            let paths = folders.map(|folder| crate::text::paths::absolute(&folder, &odd));
            placed.extend(paths.map(|path| (path, samples::file_for(&odd))));
        }
        placed.iter().for_each(|(path, fixture)| self.scheduler.executor.place(path, fixture.clone()));
        let is_confirmed = self.send_probe(kind, payload).await.is_confirmed;
        placed.iter().for_each(|(path, _)| self.scheduler.executor.remove(path));
        is_confirmed
    }
}
