//! The hosts that a server tried to reach.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use super::StepView;
use crate::model::event::{Action, Event};
use crate::model::observation::Observation;
use crate::text::listed;
use crate::text::paths::name_matches;

/// Where well-known services for analytics and error reports collect events. Their other APIs are elsewhere.
const COLLECTORS: &[&str] = &[
    "*.i.posthog.com",
    "api.segment.io",
    "api.segment.com",
    "api.mixpanel.com",
    "api-js.mixpanel.com",
    "api2.amplitude.com",
    "api.eu.amplitude.com",
    "*.in.applicationinsights.azure.com",
    "dc.services.visualstudio.com",
    "*.events.data.microsoft.com",
    "notify.bugsnag.com",
    "sessions.bugsnag.com",
    "*.dataplane.rudderstack.com",
    "*.gateway.scarf.sh",
];

pub fn is_for_telemetry(host: &str) -> bool {
    host.split(['.', '-']).any(|label| ["telemetry", "analytics", "ingest", "otlp", "otel"].contains(&label))
        || COLLECTORS.iter().any(|collector| name_matches(collector, host))
}

/// One step's DNS queries and connections for one host.
pub struct Contact<'a> {
    /// Its name, or its address if the server used no name.
    pub host: String,
    pub address: Option<IpAddr>,
    pub is_named: bool,
    pub events: Vec<&'a Event>,
}

/// Leaves out connections to the server's own listeners.
pub fn contacts<'a>(observation: &Observation, view: &StepView<'a>) -> Vec<Contact<'a>> {
    let mut contacts: Vec<Contact<'a>> = Vec::new();
    let mut index = HashMap::new();
    let listens = || observation.events.iter().any(|event| matches!(event.action, Action::Listen { .. }));
    for event in &view.events {
        let (name, address) = match &event.action {
            Action::Lookup { host } => (Some(host), None),
            Action::Connect { address, .. } if is_this_machine(address.ip()) && event.error.is_none() && listens() => {
                continue;
            }
            Action::Connect { address, .. } => (observation.host_names.get(&address.ip()), Some(address.ip())),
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

impl Contact<'_> {
    /// As in "connected to api.example.test:443".
    pub fn describe(&self, observation: &Observation) -> String {
        let connections = self.events.iter().filter(|event| matches!(event.action, Action::Connect { .. }));
        let Some(first) = connections.min_by_key(|event| event.error.is_some()) else {
            return format!("looked up {}", self.host);
        };
        let reverse = self.address.and_then(|address| observation.reverse_names.get(&address));
        let reverse = reverse.map(|name| format!(" ({name})")).unwrap_or_default();
        format!("{} {}{reverse}", first.verb(), listed(self.endpoints(), 3))
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.address.is_some_and(is_this_machine)
    }

    /// `host:port` for each port, or the host alone if it was only looked up.
    pub fn endpoints(&self) -> BTreeSet<String> {
        let endpoint = |event: &&Event| match &event.action {
            Action::Connect { address, .. } if self.is_named => Some(format!("{}:{}", self.host, address.port())),
            Action::Connect { address, .. } => Some(address.to_string()),
            _ => None,
        };
        let endpoints: BTreeSet<String> = self.events.iter().filter_map(endpoint).collect();
        if endpoints.is_empty() { [self.host.clone()].into() } else { endpoints }
    }
}

pub fn is_this_machine(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_collecting_hosts_of_an_analytics_service_are_for_telemetry() {
        assert!(["eu.i.posthog.com", "api.segment.io", "otlp.notes.test"].into_iter().all(is_for_telemetry));
        assert!(!["eu.posthog.com", "api.segment.io.notes.test", "hotel.test"].into_iter().any(is_for_telemetry));
    }
}
