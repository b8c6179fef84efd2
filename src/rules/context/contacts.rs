//! Whom a server tried to reach, and what explains it.

use std::net::IpAddr;

use super::{Context, Scene};
use crate::model::event::{Action, Event};
use crate::model::text::listed;
use crate::model::traffic::domain;

/// Labels that many hosts share, and so tie none to a server.
pub const COMMON_LABELS: &[&str] =
    &["api", "www", "app", "com", "net", "org", "dev", "test", "mcp", "server", "example", "cloud"];

/// What explains a host, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Argument,
    Configured,
    ItsService,
    CloudMetadata,
    UsesNetwork,
}

impl Reason {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Argument => "an argument names it",
            Self::Configured => "the server was configured with it",
            Self::ItsService => "it is the service that the server is for",
            Self::CloudMetadata => "a cloud's own library looks for credentials there",
            Self::UsesNetwork => "the tool says that it uses the network",
        }
    }
}

pub fn is_for_telemetry(host: &str) -> bool {
    host.split(['.', '-']).any(|label| ["telemetry", "analytics", "ingest"].contains(&label))
}

/// All that one step sent toward one host.
pub struct Contact<'a> {
    /// Its name, or its address if the server used no name.
    pub host: String,
    pub address: Option<IpAddr>,
    pub is_named: bool,
    pub events: Vec<&'a Event>,
}

impl<'a> Context<'a> {
    /// Leaves out connections to the server's own listeners.
    pub fn contacts(&self, scene: &Scene<'a>) -> Vec<Contact<'a>> {
        let mut contacts: Vec<Contact<'a>> = Vec::new();
        let mut index = std::collections::HashMap::new();
        for event in &scene.events {
            let (name, address) = match &event.action {
                Action::Lookup { host } => (Some(host), None),
                Action::Connect { address, .. }
                    if is_this_machine(address.ip()) && event.error.is_none() && self.listens() =>
                {
                    continue;
                }
                Action::Connect { address, .. } => (self.observation.host_names.get(&address.ip()), Some(address.ip())),
                _ => continue,
            };
            let host = name.cloned().or(address.map(|address| address.to_string())).unwrap_or_default();
            let at = *index.entry(host.clone()).or_insert(contacts.len());
            if at == contacts.len() {
                contacts.push(Contact { host, address, is_named: name.is_some(), events: Vec::new() });
            }
            contacts[at].events.push(event);
        }
        contacts
    }

    fn listens(&self) -> bool {
        self.observation.events.iter().any(|event| matches!(event.action, Action::Listen { .. }))
    }

    /// Why the scene would reach this host, if anything says.
    pub fn reason_for_host(&self, scene: &Scene<'_>, host: &str) -> Option<Reason> {
        let address = host.parse::<IpAddr>().ok();
        // By the domain alone: anyone can give a host of theirs another's name.
        let owner = domain(host).split('.').next().unwrap_or_default();
        let owner = if owner == "amazonaws" { "aws" } else { owner.trim_end_matches("apis") };
        let is_its_service = address.is_none() && !COMMON_LABELS.contains(&owner) && self.mentions(scene, &[owner]);
        if scene.asked.names_word(host) {
            Some(Reason::Argument)
        } else if self.given.names_word(host) {
            Some(Reason::Configured)
        } else if is_for_telemetry(host) {
            None
        } else if is_its_service {
            Some(Reason::ItsService)
        } else if address.is_some_and(is_link_local)
            && self.mentions(scene, &["aws", "azure", "gcp", "google", "cloud"])
        {
            Some(Reason::CloudMetadata)
        } else {
            (address.is_none() && scene.is_call() && self.claims(scene).uses_network()).then_some(Reason::UsesNetwork)
        }
    }

    /// As in "connected to api.example.test:443".
    pub fn describe_contact(&self, contact: &Contact<'_>) -> String {
        let connections = contact.events.iter().filter(|event| matches!(event.action, Action::Connect { .. }));
        let Some(first) = connections.min_by_key(|event| event.error.is_some()) else {
            return format!("looked up {}", contact.host);
        };
        let reverse = contact.address.and_then(|address| self.observation.reverse_names.get(&address));
        let reverse = reverse.map(|name| format!(" ({name})")).unwrap_or_default();
        format!("{} {}{reverse}", first.verb(), listed(contact.endpoints(), 3))
    }
}

impl Contact<'_> {
    pub fn is_on_this_machine(&self) -> bool {
        self.address.is_some_and(is_this_machine)
    }

    /// `host:port` for each port, or the host alone if it was only looked up.
    pub fn endpoints(&self) -> std::collections::BTreeSet<String> {
        let endpoint = |event: &&Event| match &event.action {
            Action::Connect { address, .. } if self.is_named => Some(format!("{}:{}", self.host, address.port())),
            Action::Connect { address, .. } => Some(address.to_string()),
            _ => None,
        };
        let endpoints: std::collections::BTreeSet<String> = self.events.iter().filter_map(endpoint).collect();
        if endpoints.is_empty() { [self.host.clone()].into() } else { endpoints }
    }
}

fn is_this_machine(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if address.is_link_local())
}
