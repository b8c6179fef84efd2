//! What explains an event, and on whose word that rests. Rules read this, and decide none of it.

use std::net::IpAddr;

use super::claims::job::Client;
use super::contacts::is_for_telemetry;
use super::{Context, StepView};
use crate::model::event::{Action, Event};
use crate::secrets::files::SecretStore;
use crate::secrets::issuers::Issuer;
use crate::text::hosts::is_address;
use crate::text::paths::file_name;

/// The firmest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// An argument, the command line or a setting.
    User,
    /// Something that the server does not control.
    Fact,
    /// Its name, its tools and their sink calls agree on what it is for.
    Job,
    /// Names are alike, or it is the only candidate. That may be so, and cannot be told.
    Guess,
    /// Only the server says so.
    Sentence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub basis: Basis,
    pub why: &'static str,
}

impl Basis {
    pub const fn because(self, why: &'static str) -> Explanation {
        Explanation { basis: self, why }
    }
}

impl Explanation {
    pub const ARGUMENT: Self = Basis::User.because("an argument names it");
    pub const CONFIGURED: Self = Basis::User.because("the server was configured with it");
    pub const SERVICE: Self = Basis::Job.because("it is the service that the server is for");
    pub const DESCRIBED: Self = Basis::Sentence.because("its description names it");

    pub fn is_firm(self) -> bool {
        self.basis <= Basis::Job
    }
}

impl<'a> Context<'a> {
    /// Why the step view would reach this host.
    pub fn explain_host(&self, view: &StepView<'_>, host: &str) -> Option<Explanation> {
        let is_link_local = matches!(host.parse(), Ok(IpAddr::V4(address)) if address.is_link_local());
        let (claims, naming) = (self.claims(view), self.sentence_naming(view, host));
        Some(match () {
            () if view.asked.names_word(host) => Explanation::ARGUMENT,
            () if self.given.names_word(host) => Explanation::CONFIGURED,
            () if is_for_telemetry(host) || view.is_install() => return None,
            () if self.is_its_service(view.tool(), host) => Explanation::SERVICE,
            () if naming == Some(&claims.purpose.text) => Basis::Job.because("the tool's purpose names it"),
            () if naming.is_some() => Explanation::DESCRIBED,
            () if is_link_local && self.mentions(view, &["aws", "azure", "gcp", "google", "cloud"]) => {
                Basis::Guess.because("a cloud's own library looks for credentials there")
            }
            () if !is_address(host) && view.is_call() && claims.uses_network() => {
                let basis = if claims.purpose.is_online() { Basis::Guess } else { Basis::Sentence };
                basis.because("the tool says that it uses the network")
            }
            () => return None,
        })
    }

    /// Of the step view's tool, or of the server about itself.
    pub fn sentence_naming(&self, view: &StepView<'_>, host: &str) -> Option<&str> {
        let own = self.claims_of(&view.subject).and_then(|claims| claims.sentence_naming(host));
        let of_any =
            || self.claims.values().filter(|_| !view.is_call()).filter_map(|it| it.sentence_naming(host)).min();
        own.or_else(|| self.identity.sentence_naming(host)).or_else(of_any)
    }

    /// Why the step view would use this file of credentials.
    pub fn explain_credentials(
        &self,
        view: &StepView<'a>,
        event: &'a Event,
        path: &str,
        store: &SecretStore,
    ) -> Option<Explanation> {
        let is_owner = self.installed_program(event).is_some_and(|name| store.programs.contains(&name));
        Some(match () {
            () if is_owner && !is_named_to_its_reader(view, event, path) => {
                Basis::Fact.because("the program that it belongs to did")
            }
            () if self.is_its_job(view, Client::from(store)) => Basis::Job.because("the server's job needs it"),
            () if event.action.changed_paths().is_empty() && self.goes_on_to_its_registry(view, event, store) => {
                Basis::Fact.because("it names the registry that the server then asks")
            }
            () if self.mentions(view, store.topics) => {
                Basis::Sentence.because("its job has no need of it, whatever it says")
            }
            () => return None,
        })
    }

    /// Whether a package manager's settings are read, and then that registry is asked and no stranger.
    fn goes_on_to_its_registry(&self, view: &StepView<'a>, read: &Event, store: &SecretStore) -> bool {
        let Some(issuer) = store.registry.and_then(Issuer::named) else { return false };
        let is_registry = |host: &str| issuer.owns(host) || self.is_configured_for(issuer, host, &read.action.paths());
        let later =
            |view| self.contacts(view).into_iter().filter(|it| it.events.iter().any(|event| event.at >= read.at));
        let is_known =
            |host: &str| is_registry(host) || self.explain_host(view, host).is_some_and(Explanation::is_firm);
        let next = self.views[view.index..].iter().take(MAX_STEPS_TO_REGISTRY);
        next.flat_map(later).any(|it| is_registry(&it.host)) && later(view).all(|it| is_known(&it.host))
    }
}

/// What a start began may end during the listing or the first calls.
const MAX_STEPS_TO_REGISTRY: usize = 50;

/// `curl` reads `~/.netrc` by itself. If its command line asks for the file, the server chose it.
pub fn is_named_to_its_reader(view: &StepView<'_>, event: &Event, path: &str) -> bool {
    let pid = |event: &Event| event.actor.as_ref().map(|actor| actor.pid);
    let asks = |word: &String| word.contains(file_name(path)) || word.starts_with("credential");
    let by_reader = view.events.iter().filter(|other| pid(other) == pid(event) && !view.is_launching(other));
    by_reader.into_iter().any(|other| matches!(&other.action, Action::Exec { argv, .. } if argv.iter().any(asks)))
}
