//! A server's job: what its name, its tools' purposes and their behaviour agree on. Any one alone is only a claim.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::purpose::Purpose;
use crate::analysis::Context;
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
    /// Whether its credentials open much more than one service.
    pub is_powerful: bool,
}

impl From<&SecretStore> for Client {
    fn from(store: &SecretStore) -> Self {
        let SecretStore { topics, programs, libraries, .. } = *store;
        Self { topics, programs, libraries, is_powerful: store.reach == Reach::Personal }
    }
}

/// For each kind of client, by its topics, the tools that are one. It is filled on demand.
#[derive(Default)]
pub struct Jobs(RefCell<HashMap<&'static [&'static str], HashSet<Subject>>>);

impl Jobs {
    /// Whether this tool is such a client, or the whole server is. Without a tool, whether any is.
    pub fn includes(&self, context: &Context<'_>, tool: Option<&Subject>, client: Client) -> bool {
        let mut cache = self.0.borrow_mut();
        let tools = cache.entry(client.topics).or_insert_with(|| {
            let is_equipped = is_equipped_as(context, client);
            let mut items: Vec<_> = context.item_claims.iter().collect();
            items.retain(|(tool, claims)| is_client(context, client, tool, &claims.purpose, is_equipped));
            items.into_iter().map(|(tool, _)| tool.clone()).collect()
        });
        match tool.filter(|_| !context.identity.names.has_any(client.topics)) {
            Some(tool) => tools.contains(tool),
            None => !tools.is_empty(),
        }
    }
}

fn is_client(context: &Context<'_>, client: Client, tool: &Subject, purpose: &Purpose, is_equipped: bool) -> bool {
    let [is_named, in_name, in_head, in_clause, in_sentence] =
        [&context.identity.names, &purpose.name, &purpose.head, &purpose.clause, &purpose.sentence]
            .map(|words| words.has_any(client.topics));
    let is_purpose = in_head || in_clause && (is_named || in_name || !client.is_powerful);
    let acts_as_client = || {
        purpose.fields.has_one_of(LOCATORS)
            || is_named && purpose.clause.has_one_of(LOCATORS)
            || is_equipped && !purpose.needs_nothing()
            || connects(context, tool, is_named || !client.is_powerful)
    };
    is_purpose && (is_named || purpose.is_coherent()) || (is_named || in_name || in_sentence) && acts_as_client()
}

/// Whether it runs such a client's programs, or loads its libraries.
fn is_equipped_as(context: &Context<'_>, client: Client) -> bool {
    let is_program =
        |command: &str| client.programs.contains(&file_name(command.split(' ').next().unwrap_or_default()));
    context.sink_calls(&[SinkKind::Shell, SinkKind::Program]).any(|sink| is_program(&sink.text))
        || context.observation.events.iter().any(|event| match &event.action {
            Action::Exec { path, .. } => is_program(path),
            Action::Read(file) => {
                client.libraries.iter().any(|library| file.path.contains(library)) && event.error.is_none()
            }
            _ => false,
        })
}

fn connects(context: &Context<'_>, tool: &Subject, includes_http: bool) -> bool {
    let mut events = context.views.iter().filter(|view| view.subject == *tool).flat_map(|view| &view.events);
    let kinds: &[SinkKind] = if includes_http { &[SinkKind::Connect, SinkKind::Request] } else { &[SinkKind::Connect] };
    context.sink_calls(kinds).any(|sink| sink.subject.as_ref() == Some(tool))
        || events.any(|event| {
            matches!(event.action, Action::Connect { address, .. } if includes_http || ![53, 80, 443].contains(&address.port()))
        })
}

/// Whether the server is named for this word, or a tool has it in its name or its purpose.
pub fn is_about(context: &Context<'_>, word: &str) -> bool {
    let is_in_purpose = |purpose: &Purpose| purpose.name.has(word) || purpose.clause.has(word);
    context.identity.names.has(word)
        || context.identity.has_as_a_name(word)
        || context.everything.mentions(&[word])
            && context.item_claims.values().any(|claims| is_in_purpose(&claims.purpose))
}

/// Whether the host's owner is the service that the server is for. It goes by the registrable domain alone, since
/// anyone can name a subdomain after another service.
pub fn is_own_service(context: &Context<'_>, tool: Option<&Subject>, host: &str) -> bool {
    let claims = tool.and_then(|tool| context.claims_of(tool));
    let is_named = |word: &str| {
        is_about(context, word)
            || claims
                .is_some_and(|claims| claims.has_as_a_name(word) || claims.uses_network() && claims.mentions(&[word]))
    };
    let Some(owner) = owner(host) else { return false };
    let (bare, parts) = (owner.trim_end_matches("apis").trim_end_matches("api"), words(owner));
    Issuer::of_host(host).is_some_and(|issuer| issuer.names().into_iter().any(is_named))
        || bare.len() > 2 && is_named(bare)
        || parts.len() > 1 && parts.iter().filter(|part| *part != "api").all(|part| is_named(part))
}
