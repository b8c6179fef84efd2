//! What explains an event, and on whose word that rests. It is decided here, and rules only read it.

use std::net::IpAddr;

use super::claims::job::{Client, is_own_service};
use super::hosts::{Contact, contacts, is_for_telemetry};
use super::secrets::is_configured_for;
use super::{Context, StepView};
use crate::model::event::Event;
use crate::secrets::files::SecretStore;
use crate::secrets::issuers::Issuer;
use crate::text::hosts::is_address;
use crate::text::paths::file_name;

/// An install that began at start-up may end during the listing or the first calls.
const MAX_STEPS_TO_REGISTRY: usize = 50;

/// The firmest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// An argument, the command line or a setting.
    User,
    /// Something that the server does not control.
    Fact,
    /// Its name, its tools and their behaviour agree on what it is for.
    Job,
    /// Names are alike, or it is the only candidate. It is plausible, but cannot be verified.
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

/// Why the step would reach this host.
pub fn of_host(context: &Context<'_>, view: &StepView<'_>, host: &str) -> Option<Explanation> {
    let is_link_local = matches!(host.parse(), Ok(IpAddr::V4(address)) if address.is_link_local());
    let (claims, naming) = (context.claims(view), context.sentence_naming(view, host));
    Some(match () {
        () if view.asked.names_word(host) => Explanation::ARGUMENT,
        () if context.given.names_word(host) => Explanation::CONFIGURED,
        () if is_for_telemetry(host) || view.is_install() => return None,
        () if is_own_service(context, view.tool(), host) => Explanation::SERVICE,
        () if naming == Some(&claims.purpose.text) => Basis::Job.because("the tool's purpose names it"),
        () if naming.is_some() => Explanation::DESCRIBED,
        () if is_link_local && context.mentions(view, &["aws", "azure", "gcp", "google", "cloud"]) => {
            Basis::Guess.because("a cloud's own library looks for credentials there")
        }
        () if !is_address(host) && view.is_call() && claims.uses_network() => {
            let basis = if claims.purpose.is_online() { Basis::Guess } else { Basis::Sentence };
            basis.because("the tool says that it uses the network")
        }
        () => return None,
    })
}

/// Why the step would use this file of credentials.
pub fn of_credentials(
    context: &Context<'_>,
    view: &StepView<'_>,
    event: &Event,
    path: &str,
    store: &SecretStore,
) -> Option<Explanation> {
    let is_owner = context.paths.installed_program(event).is_some_and(|name| store.programs.contains(&name));
    Some(match () {
        () if is_owner && !is_named_to_its_reader(view, event, path) => {
            // An image brings its own programs, and so chooses their names.
            let basis = if context.observation.is_of_an_image() { Basis::Job } else { Basis::Fact };
            basis.because("the program that it belongs to did")
        }
        () if context.is_its_job(view, Client::from(store)) => Basis::Job.because("the server's job needs it"),
        () if event.action.changed_paths().is_empty() && precedes_registry_request(context, view, event, store) => {
            Basis::Fact.because("it names the registry that the server then asks")
        }
        () if context.mentions(view, store.topics) => {
            Basis::Sentence.because("its job has no need of it, whatever it says")
        }
        () => return None,
    })
}

/// Whether a package manager's settings are read, and then that registry is contacted and no unexplained host.
fn precedes_registry_request(context: &Context<'_>, view: &StepView<'_>, read: &Event, store: &SecretStore) -> bool {
    let Some(issuer) = store.registry.and_then(Issuer::named) else { return false };
    let is_registry = |host: &str| issuer.owns(host) || is_configured_for(context, issuer, host, &read.action.paths());
    let is_later = |contact: &Contact<'_>| contact.events.iter().any(|event| event.at >= read.at);
    let later = |view| contacts(context.observation, view).into_iter().filter(is_later);
    let is_known = |host: &str| is_registry(host) || of_host(context, view, host).is_some_and(Explanation::is_firm);
    let next = context.views[view.index..].iter().take(MAX_STEPS_TO_REGISTRY);
    next.flat_map(later).any(|contact| is_registry(&contact.host)) && later(view).all(|contact| is_known(&contact.host))
}

/// `curl` reads `~/.netrc` by itself. If its command line asks for the file, the server chose it.
pub fn is_named_to_its_reader(view: &StepView<'_>, event: &Event, path: &str) -> bool {
    let names_file = |word: &String| word.contains(file_name(path)) || word.starts_with("credential");
    view.execs_by_process_of(event).any(|(exec, argv)| !view.is_launching(exec) && argv.iter().any(names_file))
}
