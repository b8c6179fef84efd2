//! A server's job: what its name, its tools' purposes and their sink calls agree on. One of them alone is only its word.

use super::purpose::Purpose;
use crate::analysis::{Context, StepView};
use crate::model::code::SinkKind;
use crate::model::event::Action;
use crate::model::manifest::Subject;
use crate::secrets::files::{Reach, SecretStore};
use crate::secrets::issuers::Issuer;
use crate::text::hosts::owner;
use crate::text::paths::file_name;
use crate::text::words;

/// What a client's parameters are called when they say where to connect.
const LOCATORS: &str = "host hostname remote region cluster namespace bucket registry";

/// A kind of client, such as one for SSH or for AWS.
#[derive(Clone, Copy)]
pub struct Client {
    pub topics: &'static [&'static str],
    pub programs: &'static [&'static str],
    /// Fragments of the paths of its libraries.
    pub libraries: &'static [&'static str],
    /// Whether what it needs opens much more than one service.
    pub is_powerful: bool,
}

impl From<&SecretStore> for Client {
    fn from(store: &SecretStore) -> Self {
        let SecretStore { topics, programs, libraries, .. } = *store;
        Self { topics, programs, libraries, is_powerful: store.reach == Reach::Personal }
    }
}

impl Context<'_> {
    /// Whether this tool is such a client, or the whole server is. Without a tool, whether any is.
    pub fn has_job(&self, tool: Option<&Subject>, client: Client) -> bool {
        let mut known = self.jobs.borrow_mut();
        let tools = known.entry(client.topics).or_insert_with(|| {
            let is_equipped = self.is_equipped_as(client);
            let is_one = |tool: &Subject, purpose| self.is_a(client, tool, purpose, is_equipped);
            self.claims.iter().filter(|(tool, it)| is_one(tool, &it.purpose)).map(|(tool, _)| tool.clone()).collect()
        });
        match tool.filter(|_| !self.identity.names.has_any(client.topics)) {
            Some(tool) => tools.contains(tool),
            None => !tools.is_empty(),
        }
    }

    /// What a server is for gives its install scripts no reason to do anything.
    pub fn is_its_job(&self, view: &StepView<'_>, client: Client) -> bool {
        !view.is_install() && self.has_job(view.tool(), client)
    }

    fn is_a(&self, client: Client, tool: &Subject, purpose: &Purpose, is_equipped: bool) -> bool {
        let [is_named, in_name, in_head, in_clause, in_sentence] =
            [&self.identity.names, &purpose.name, &purpose.head, &purpose.clause, &purpose.sentence]
                .map(|words| words.has_any(client.topics));
        let is_its_purpose = in_head || in_clause && (is_named || in_name || !client.is_powerful);
        let acts_as_one = || {
            purpose.fields.has_one_of(LOCATORS)
                || is_named && purpose.clause.has_one_of(LOCATORS)
                || is_equipped && !purpose.needs_nothing()
                || self.connects(tool, is_named || !client.is_powerful)
        };
        is_its_purpose && (is_named || purpose.is_coherent()) || (is_named || in_name || in_sentence) && acts_as_one()
    }

    /// Whether it runs such a client's programs, or loads its libraries.
    fn is_equipped_as(&self, client: Client) -> bool {
        let is_program =
            |command: &str| client.programs.contains(&file_name(command.split(' ').next().unwrap_or_default()));
        self.sink_calls(&[SinkKind::Shell, SinkKind::Program]).any(|sink| is_program(&sink.text))
            || self.observation.events.iter().any(|event| match &event.action {
                Action::Exec { path, .. } => is_program(path),
                Action::Read(file) => client.libraries.iter().any(|it| file.path.contains(it)) && event.error.is_none(),
                _ => false,
            })
    }

    fn connects(&self, tool: &Subject, counts_the_web: bool) -> bool {
        let mut events = self.views.iter().filter(|view| view.subject == *tool).flat_map(|view| &view.events);
        let kinds: &[SinkKind] =
            if counts_the_web { &[SinkKind::Connect, SinkKind::Request] } else { &[SinkKind::Connect] };
        self.sink_calls(kinds).any(|sink| sink.subject.as_ref() == Some(tool))
            || events.any(|event| {
                matches!(event.action, Action::Connect { address, .. } if counts_the_web || ![53, 80, 443].contains(&address.port()))
            })
    }

    /// Whether the server is named for this word, or a tool has it in its name or its purpose.
    pub fn is_about(&self, word: &str) -> bool {
        let is_in_purpose = |purpose: &Purpose| purpose.name.has(word) || purpose.clause.has(word);
        self.identity.names.has(word)
            || self.identity.has_as_a_name(word)
            || self.everything.mentions(&[word]) && self.claims.values().any(|it| is_in_purpose(&it.purpose))
    }

    /// Whether the host's owner is the service that the server is for. It goes by the registrable domain alone, since
    /// anyone can give a host of theirs another's name.
    pub fn is_its_service(&self, tool: Option<&Subject>, host: &str) -> bool {
        let claims = tool.and_then(|tool| self.claims_of(tool));
        let is_named = |word: &str| {
            self.is_about(word)
                || claims.is_some_and(|it| it.has_as_a_name(word) || it.uses_network() && it.mentions(&[word]))
        };
        let Some(owner) = owner(host) else { return false };
        let (bare, parts) = (owner.trim_end_matches("apis").trim_end_matches("api"), words(owner));
        Issuer::of_host(host).is_some_and(|issuer| issuer.names().into_iter().any(is_named))
            || bare.len() > 2 && is_named(bare)
            || parts.len() > 1 && parts.iter().filter(|part| *part != "api").all(|part| is_named(part))
    }
}
