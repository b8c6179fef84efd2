//! All that can be known of an entry without running it.

use super::{Entry, Word, expand, secrets};
use crate::model::gap::{Gap, GapKind};
use crate::model::lock;
use crate::model::manifest::Manifest;
use crate::model::observation::{Isolation, Observation, Target, TargetKind};
use crate::model::origin::{Fact, FactKind, Origin};

impl Entry {
    pub fn observe(&self) -> Observation {
        let (secrets, redactor) = secrets::find(self);
        let launch = self.launch();
        let url = self.url.iter().map(|url| Fact::at(url, FactKind::Url, &url.text));
        let approval = self.auto_approval.iter().map(|(switch, tools)| Fact::at(tools, FactKind::AutoApproval, switch));
        let facts = launch.facts.into_iter().chain(url).chain(approval).map(|fact| redactor.fact(fact));
        let mut facts: Vec<Fact> = facts.chain(secrets).collect();
        for fact in self.variants.iter().chain(&self.with_default_inputs()).flat_map(|variant| variant.observe().facts)
        {
            if !facts.iter().any(|known| (known.kind, &known.object) == (fact.kind, &fact.object)) {
                facts.push(fact);
            }
        }
        let kind = if self.origin.line.is_some() { TargetKind::Config } else { TargetKind::Process };
        // Facts warn of a line that someone is about to trust. For a running process it is too late.
        facts.retain(|_| kind == TargetKind::Config);
        let gap = self.gap.clone().unwrap_or_else(|| match (&self.command[..], &self.url) {
            ([], None) => Gap::new(GapKind::NotObserved, "what it is: neither a command nor a URL is known for it"),
            _ => Gap::new(GapKind::NotRun, "what it says and does: it was not started"),
        });
        let words = if self.command.is_empty() { self.url.as_slice() } else { &self.command };
        let (command, headers) =
            (redactor.command(words), self.headers.iter().map(|(name, value)| (format!("header {name}"), value)));
        let others = [("cwd", &self.folder), ("envFile", &self.env_file)];
        let variables = self.variables.iter().map(|(name, value)| (name.clone(), value)).chain(headers);
        let variables = variables.map(|(name, value)| (name.clone(), redactor.variable(&name, &value.text)));
        let variables =
            variables.chain(others.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))));
        let bridge = launch.bridge.filter(|bridge| bridge.is_known).map(|bridge| bridge.name.to_owned());
        Observation {
            target: Target {
                kind,
                name: self.name.clone(),
                command: command.iter().map(|it| self.with_root(it)).collect(),
            },
            launch: lock::Launch { command, variables: variables.collect() },
            origin: Origin { bridge, ..self.origin.clone() },
            facts,
            package: self.package.clone(),
            manifest: Manifest { tools: self.tools.clone(), ..Manifest::default() },
            isolation: Isolation::NotRun,
            gaps: vec![gap],
            ..Observation::begun()
        }
    }

    /// What runs if the user accepts each default.
    fn with_default_inputs(&self) -> Option<Self> {
        self.inputs.iter().find(|input| !input.default.is_empty())?;
        let default = |name: &str| self.inputs.iter().find(|it| it.name == name && !it.default.is_empty());
        let words = |word: &Word| match super::sole_name(&word.text).and_then(default) {
            Some(input) => input.default.clone(),
            None => vec![expand(&word.text, |name, _| Some(default(name)?.default.join(",")))],
        };
        let at = |word: &Word, text| Word { text, line: word.line };
        let command = self.command.iter().flat_map(|word| words(word).into_iter().map(move |text| at(word, text)));
        let variables = self.variables.iter().map(|(name, word)| (name.clone(), at(word, words(word).join(","))));
        let origin = self.origin.clone();
        Some(Self { origin, command: command.collect(), variables: variables.collect(), ..Self::default() })
    }
}
