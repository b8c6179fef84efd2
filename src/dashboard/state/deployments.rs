//! Where a server is in real use, and what it did there beside what its audit predicted.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Standing, State};
use crate::dashboard::intake::Index;
use crate::diff::scope::Method;
use crate::text::{counted, shorten};

const UNNAMED_MACHINE: &str = "an unnamed machine";

/// The latest report of one kind from one machine and client.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Deployment {
    pub machine: String,
    pub client: Option<String>,
    pub method: Method,
    /// Null where the report cannot tell.
    pub is_guarded: Option<bool>,
    pub is_disabled: bool,
    pub audit_id: i64,
    pub at: String,
}

/// Something that a guard denied, or that was seen in real use.
#[derive(Serialize, JsonSchema)]
pub struct Sighting {
    pub machine: String,
    pub audit_id: i64,
    /// Of a denial's finding. Null for what a watch saw.
    pub fingerprint: Option<String>,
    pub what: String,
    pub during: String,
    /// Whether an audit saw the same. Null if there is no audit.
    pub was_predicted: Option<bool>,
}

fn machine_of(report: &Standing) -> String {
    shorten(report.scope.machine.as_deref().unwrap_or(UNNAMED_MACHINE), 100)
}

impl State {
    pub(super) fn note_deployment(&mut self, report: &Standing, index: &Index) {
        let is_in_real_use = matches!(report.scope.method, Method::Guard | Method::Watch);
        if !is_in_real_use && report.scope.machine.is_none() {
            return;
        }
        let new = Deployment {
            machine: machine_of(report),
            client: index.client.clone(),
            method: if is_in_real_use { report.scope.method } else { Method::Config },
            is_guarded: (index.is_guarded || index.client.is_some()).then_some(index.is_guarded),
            is_disabled: index.is_disabled,
            audit_id: report.audit,
            at: report.at.clone(),
        };
        let place = |it: &Deployment| (it.machine.clone(), it.client.clone(), it.method);
        match self.deployments.binary_search_by_key(&place(&new), place) {
            Ok(at) if (&*self.deployments[at].at, self.deployments[at].audit_id) > report.order() => {}
            Ok(at) => self.deployments[at] = new,
            Err(at) => self.deployments.insert(at, new),
        }
    }

    /// As in "guarded on 2 of 3 machines". A machine counts as guarded only if none of its clients is known not to be.
    pub fn in_use(&self) -> String {
        let mut machines: BTreeMap<&str, Option<bool>> = BTreeMap::new();
        for deployment in self.deployments.iter().filter(|deployment| !deployment.is_disabled) {
            let known = machines.entry(&deployment.machine).or_default();
            *known = known.iter().copied().chain(deployment.is_guarded).min();
        }
        let all = counted(machines.len(), "machine");
        match machines.values().filter(|is_guarded| **is_guarded == Some(true)).count() {
            _ if machines.is_empty() => String::new(),
            0 if machines.values().all(Option::is_none) => format!("runs on {all}"),
            0 => format!("unguarded on {all}"),
            guarded if guarded == machines.len() => format!("guarded on {all}"),
            guarded => format!("guarded on {guarded} of {all}"),
        }
    }

    /// Denials first, and then what no audit predicted.
    pub fn sightings(&self) -> Vec<Sighting> {
        let of_method = |method| self.standing.iter().rev().filter(move |report| report.scope.method == method);
        let is_audited = of_method(Method::Audit).next().is_some();
        let split =
            |keys: &str| keys.split('|').step_by(2).filter(|key| !key.is_empty()).map(String::from).collect::<Vec<_>>();
        let audited: HashSet<String> =
            of_method(Method::Audit).flat_map(|report| &report.uses).flat_map(|it| split(&it.keys)).collect();
        let was_predicted = |keys: &str| is_audited.then(|| split(keys).iter().any(|key| audited.contains(key)));

        let denials =
            of_method(Method::Guard).flat_map(|report| report.findings.iter().map(move |finding| (report, finding)));
        let denials = denials.map(|(report, finding)| Sighting {
            machine: machine_of(report),
            audit_id: report.audit,
            fingerprint: Some(finding.fingerprint.clone()),
            what: finding.message.clone(),
            during: finding.subject.strip_prefix("tool ").unwrap_or("no call").to_owned(),
            was_predicted: was_predicted(&finding.mentions),
        });
        let watched = of_method(Method::Watch).flat_map(|report| report.uses.iter().map(move |used| (report, used)));
        let watched = watched.map(|(report, used)| Sighting {
            machine: machine_of(report),
            audit_id: report.audit,
            fingerprint: None,
            what: format!("it {} {}", used.verb(), used.name),
            during: used.tool.clone().unwrap_or("no call".to_owned()),
            was_predicted: was_predicted(&used.keys),
        });
        let mut all: Vec<Sighting> = denials.chain(watched).collect();
        all.sort_by_key(|sighting| (sighting.fingerprint.is_none(), sighting.was_predicted));
        all
    }
}
