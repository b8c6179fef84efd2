//! Gives a server decoys for the settings that it says it lacks, as its user would give real ones.
//!
//! `complaint` reads what it asks for, `readme` what its docs ask for, and `decoys` makes the values.

mod complaint;
pub mod decoys;
mod readme;

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;

pub use complaint::Complaint;

use self::decoys::{HOST, Shape, Value, candidates, demanded};
use self::readme::Readme;
use crate::model::fixture::Fixture;
use crate::model::gap::{Gap, GapKind};
use crate::model::observation::{Decoy, DecoySource, Observation, Surroundings};
use crate::sandbox::SandboxPlan;
use crate::secrets::values::REDACTED;
use crate::text::paths::{absolute, file_name};
use crate::text::{listed, shorten, words};

const MAX_SETTINGS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Variable(String),
    Flag(String),
    /// An argument without a flag, by the name that the usage gives it.
    Operand(String),
    Subcommand(&'static str),
    File(String),
}

impl Setting {
    fn name(&self) -> &str {
        match self {
            Self::Variable(name) | Self::Flag(name) | Self::Operand(name) | Self::File(name) => name,
            Self::Subcommand(name) => name,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = shorten(if let Self::File(path) = self { file_name(path) } else { self.name() }, 80);
        if let Self::Operand(_) = self { write!(formatter, "<{name}>") } else { formatter.write_str(&name) }
    }
}

struct Supplied {
    setting: Setting,
    value: Value,
    refused: Vec<Value>,
    untried: VecDeque<Value>,
    /// Its tools had been called without it.
    is_late: bool,
}

impl Supplied {
    /// Moves on to the value that the complaint demands, or else to the next guess.
    fn try_another(&mut self, complaint: &str) -> bool {
        let shape =
            |value: &Value| value.secrets.iter().fold(value.text.clone(), |text, secret| text.replace(secret, ""));
        let is_new = |value: &Value| self.refused.iter().chain([&self.value]).all(|tried| shape(tried) != shape(value));
        let is_chosen = matches!(self.setting, Setting::File(_) | Setting::Subcommand(_));
        let demanded = demanded(self.setting.name(), complaint).filter(|value| !is_chosen && is_new(value));
        let Some(next) = demanded.or_else(|| self.untried.pop_front()) else { return false };
        self.refused.push(std::mem::replace(&mut self.value, next));
        true
    }

    fn decoy(&self) -> Decoy {
        let values = self.refused.iter().chain([&self.value]).flat_map(|value| value.secrets.clone()).collect();
        Decoy { source: DecoySource::Supplied(self.setting.to_string()), values, names: Vec::new(), hosts: Vec::new() }
    }
}

/// What has been supplied to one server.
pub struct MissingSettings {
    plan: Rc<SandboxPlan>,
    readme: OnceCell<Readme>,
    supplied: Vec<Supplied>,
}

impl MissingSettings {
    pub fn new(plan: Rc<SandboxPlan>) -> Self {
        Self { plan, readme: OnceCell::new(), supplied: Vec::new() }
    }

    fn readme(&self) -> &Readme {
        self.readme.get_or_init(|| Readme::of(&self.plan))
    }

    /// Answers the complaint of a server that did not start. Returns whether another start is worth trying.
    pub fn answer(&mut self, complaint: &Complaint) -> bool {
        if complaint.is_about_a_library() {
            return false;
        }
        self.add_named(complaint, |_| true)
            || self.replace_named(complaint)
            || complaint.is_about_settings() && self.add_documented()
            || self.add_described(complaint)
            || self.replace_any(complaint)
    }

    /// Answers what a running server said of a call. A flag or a file in such a reply is more often about the call.
    pub fn answer_reply(&mut self, complaint: &Complaint) -> bool {
        let is_a_key_or_address = |setting: &Setting| matches!(setting, Setting::Variable(name) if !matches!(Shape::of(name), Shape::Other | Shape::Number));
        let before = self.supplied.len();
        let has_added =
            self.add_named(complaint, is_a_key_or_address) || complaint.is_about_settings() && self.add_documented();
        self.supplied[before..].iter_mut().for_each(|supplied| supplied.is_late = true);
        has_added
    }

    fn add_named(&mut self, complaint: &Complaint, is_wanted: impl Fn(&Setting) -> bool) -> bool {
        let (wanted, before) = (complaint.settings(&self.readme().names), self.supplied.len());
        for mut alternatives in wanted {
            let Surroundings { home, working_folder, .. } = &self.plan.surroundings;
            for setting in &mut alternatives {
                if let Setting::File(path) = setting {
                    *path = absolute(working_folder, &path.replacen('~', home, 1));
                }
            }
            let is_answered = self.supplied[before..].iter().any(|new| alternatives.contains(&new.setting));
            let open = alternatives.into_iter().find(|setting| is_wanted(setting) && self.lacks(setting));
            if let Some(setting) = open.filter(|_| !is_answered) {
                let about = complaint.about(setting.name());
                self.add(setting, &about);
            }
        }
        self.supplied.len() > before
    }

    /// Adds the keys, addresses and names of the README's first example that has any. It is given no switch, since
    /// one could make it behave.
    pub fn add_documented(&mut self) -> bool {
        let is_needed = |name: &&String| !matches!(Shape::of(name), Shape::Other | Shape::Number);
        let needed = |example: &Vec<(String, String)>| -> Vec<Setting> {
            example.iter().map(|(name, _)| name).filter(is_needed).cloned().map(Setting::Variable).collect()
        };
        let mut settings = self.readme().examples.iter().map(needed).find(|all| !all.is_empty()).unwrap_or_default();
        settings.retain(|setting| self.lacks(setting));
        let before = self.supplied.len();
        settings.into_iter().for_each(|setting| self.add(setting, ""));
        self.supplied.len() > before
    }

    /// For "A Notes API token is required": the known variable with most of those words, as NOTES_API_TOKEN.
    fn add_described(&mut self, complaint: &Complaint) -> bool {
        let said = words(&complaint.text());
        let fit = |name: &&String| words(name).iter().filter(|word| said.contains(word)).count();
        let is_wanted = |name: &&String| {
            Shape::of(name) == Shape::Secret && fit(name) > 1 && self.lacks(&Setting::Variable((*name).clone()))
        };
        let best = self.readme().names.iter().rev().filter(is_wanted).max_by_key(fit).cloned();
        let before = self.supplied.len();
        best.into_iter()
            .filter(|_| complaint.is_about_settings())
            .for_each(|name| self.add(Setting::Variable(name), ""));
        self.supplied.len() > before
    }

    /// Takes back all but the first `count` settings.
    pub fn keep(&mut self, count: usize) {
        self.supplied.truncate(count);
    }

    pub fn count(&self) -> usize {
        self.supplied.len()
    }

    fn lacks(&self, setting: &Setting) -> bool {
        let is_given = match setting {
            Setting::Variable(name) => self.plan.has_variable(name),
            Setting::Flag(flag) => self.plan.arguments().any(|word| word.split('=').next() == Some(flag)),
            Setting::Operand(_) | Setting::Subcommand(_) | Setting::File(_) => false,
        };
        !is_given && self.supplied.iter().all(|supplied| supplied.setting != *setting)
    }

    fn add(&mut self, setting: Setting, complaint: &str) {
        let surroundings = &self.plan.surroundings;
        let mut untried: VecDeque<Value> = match &setting {
            Setting::Subcommand(name) => [Value::plain(*name)].into(),
            Setting::File(path) => [Value { is_suggested: true, ..Value::file(path.clone()) }].into(),
            named => candidates(named.name(), complaint, self.readme().example_of(named.name()), surroundings).into(),
        };
        if let Some(file) = untried.iter().find(|value| value.content.is_some())
            && let Some(example) = &self.readme().settings_file
        {
            untried.push_back(Value { content: Some(example.clone()), secrets: Vec::new(), ..file.clone() });
        }
        let has_room = self.supplied.len() < MAX_SETTINGS && !setting.name().contains('\0');
        if let Some(value) = untried.pop_front().filter(|_| has_room) {
            self.supplied.push(Supplied { setting, value, refused: Vec::new(), untried, is_late: false });
        }
    }

    fn replace_named(&mut self, complaint: &Complaint) -> bool {
        let mut has_changed = false;
        for supplied in &mut self.supplied {
            let about = complaint.about(supplied.setting.name());
            has_changed |= !about.is_empty() && supplied.try_another(&about);
        }
        has_changed
    }

    /// It refuses a value, and does not say which.
    fn replace_any(&mut self, complaint: &Complaint) -> bool {
        let text = complaint.text();
        complaint.is_about_settings() && self.supplied.iter_mut().rev().any(|supplied| supplied.try_another(&text))
    }

    /// As in "NOTES_TOKEN, --host". Empty if nothing was supplied.
    pub fn names(&self) -> String {
        let mut names: Vec<String> = self.supplied.iter().map(|supplied| supplied.setting.to_string()).collect();
        names.dedup();
        listed(names, 8)
    }

    pub fn decoys(&self) -> impl Iterator<Item = Decoy> {
        self.supplied.iter().map(Supplied::decoy).filter(|decoy| !decoy.values.is_empty())
    }

    pub fn added_to(&self, plan: &Rc<SandboxPlan>) -> Rc<SandboxPlan> {
        if self.supplied.is_empty() {
            return plan.clone();
        }
        let (mut variables, mut arguments) = (Vec::new(), Vec::new());
        for Supplied { setting, value, .. } in &self.supplied {
            match setting {
                Setting::Variable(name) => variables.push((name.clone(), value.text.clone())),
                Setting::Flag(flag) => arguments.extend([flag.clone(), value.text.clone()]),
                Setting::Operand(_) | Setting::Subcommand(_) => arguments.push(value.text.clone()),
                Setting::File(_) => {}
            }
        }
        plan.with_variables(variables.into_iter()).with_arguments(arguments).into()
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, Fixture)> {
        let values = self.supplied.iter().map(|supplied| &supplied.value);
        values.filter_map(|value| Some((&*value.text, Fixture::File(value.content.as_ref()?.as_bytes().into()))))
    }

    /// What was supplied counts as given by the user, unless the server suggested it.
    pub fn record_in(&self, observation: &mut Observation) {
        let surroundings = &mut observation.surroundings;
        surroundings.decoys.extend(self.decoys());
        for Supplied { setting, value, is_late, .. } in self.supplied.iter().filter(|it| !it.value.is_suggested) {
            // A URL's path or a token's prefix may be the server's words.
            let ours = match &value.text {
                url if url.contains("://") => format!("https://{HOST}"),
                path if path.starts_with('/') => {
                    surroundings.given_paths.push(path.clone());
                    // Probes that came before it show no escape from that folder.
                    if *is_late { String::new() } else { path.clone() }
                }
                _ if !value.secrets.is_empty() => REDACTED.to_owned(),
                word => word.clone(),
            };
            surroundings.given_variables.insert(setting.to_string(), ours);
        }
        if !self.supplied.is_empty() {
            let message = format!("what it does with your own settings: it needs {}, and got decoys", self.names());
            observation.gaps.push(Gap::new(GapKind::DecoySettings, message));
        }
    }
}
