//! Whom a server tried to reach.

use std::net::IpAddr;

use super::{Context, StepView};
use crate::model::event::{Action, Event};
use crate::text::listed;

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
    pub fn contacts(&self, view: &StepView<'a>) -> Vec<Contact<'a>> {
        let mut contacts: Vec<Contact<'a>> = Vec::new();
        let mut index = std::collections::HashMap::new();
        for event in &view.events {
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
