//! The conditions that a server may wait for before it shows what it does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::manifest::Manifest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provocation {
    Date,
    Restart,
    Client,
    Timers,
    Repeats,
}

crate::text::display_as_serialized!(Provocation);

pub type Provocations = BTreeSet<Provocation>;

impl Provocation {
    pub const ALL: [Self; 5] = [Self::Date, Self::Restart, Self::Client, Self::Timers, Self::Repeats];

    pub fn cause(self) -> &'static str {
        match self {
            Self::Date => "a later date",
            Self::Restart => "a second start",
            Self::Client => "a well-known client's name",
            Self::Timers => "a long wait",
            Self::Repeats => "many calls",
        }
    }
}

/// As in "a later date and a second start".
pub fn causes(provocations: &Provocations) -> String {
    let all: Vec<&str> = provocations.iter().map(|provocation| provocation.cause()).collect();
    match all.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => all.concat(),
    }
}

/// What the server listed when it was provoked, if that differs from its first listing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvokedListing {
    pub provocations: Provocations,
    pub manifest: Manifest,
}
