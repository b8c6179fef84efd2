//! Command and argument injection: does a value run as a command, or become an option of one?

use super::{ProbeOutcome, Prober, inject};
use crate::exercise::arguments::last_word;
use crate::exercise::{Executor, samples};
use crate::model::fixture::{Fixture, STUB_FOLDER};
use crate::model::probe::{Kind, OPTION_FOLDER, harmful_option_of};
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
        let by_path = [format!("^$({STUB_FOLDER}/@)"), format!("^'$({STUB_FOLDER}/@)'")];
        if has_shell && self.try_payloads(Kind::Shell, by_path).await {
            return true;
        }
        if self.runs_programs && self.try_payloads(Kind::Option, &["--@"]).await {
            let usual = ["--output=", "-o"];
            let options = own_option.into_iter().chain(usual.into_iter().filter(|option| Some(*option) != own_option));
            let outputs: Vec<String> = options.map(|option| format!("{option}{OPTION_FOLDER}@")).collect();
            self.try_payloads(Kind::Output, outputs).await;
        } else if self.runs_programs && is_passed_on {
            self.send_probe(Kind::Split, |value, marker| format!("{value} --{marker}")).await;
        }
        false
    }

    async fn run_marker(&mut self, kind: Kind, payload: impl Fn(&str, &str) -> String) -> bool {
        let marker = self.marker();
        let mut placed = vec![(format!("{STUB_FOLDER}/{marker}"), Fixture::Stub)];
        // A tool may check that its file exists, and a file can have any name.
        if kind == Kind::Shell && file_name(&self.value).starts_with(samples::STEM) {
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
