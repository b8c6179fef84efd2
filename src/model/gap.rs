//! What an audit did not see, and what that does to its result.

use schemars::JsonSchema;
use serde::de::value::{Error, U32Deserializer};
use serde::{Deserialize, Serialize};

use crate::text::display_as_serialized;

/// Something that the audit did not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub message: String,
}

impl Gap {
    pub fn new(kind: GapKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn with(self, effect: Effect) -> ReportedGap {
        ReportedGap { kind: self.kind, message: self.message, effect, accepted: None }
    }
}

/// Something that the audit did not see, and what follows from that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportedGap {
    pub kind: GapKind,
    pub message: String,
    #[serde(default)]
    pub effect: Effect,
    /// The policy's reason, if it accepts the gap.
    #[serde(default)]
    pub accepted: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// It is only stated.
    #[default]
    Stated,
    /// The verdict is at best INCONCLUSIVE.
    Inconclusive,
    /// The verdict is at best INCONCLUSIVE, and the exit code is 4.
    Fails,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    Listing,
    TraceLost,
    NothingReached,
    UnderMinimumCoverage,
    FewReached,
    NotStarted,
    NotObserved,
    NotRun,
    Source,
    UnreadSource,
    Opinion,
    OtherScanner,
    Traffic,
    Isolation,
    NotCalled,
    NotProbed,
    NotListed,
    NoEffect,
    Depth,
    TimeBudget,
    #[serde(rename = "stand-in")]
    Stub,
    Install,
    UnreadableTrace,
    BlindSpot,
    Call,
    Manifest,
    Sandbox,
    DamagedPin,
    NotCompared,
    NotStored,
    DecoySettings,
    NotProvoked,
    Interrupted,
}

display_as_serialized!(GapKind);

impl GapKind {
    /// Serde also reads a variant by its index, which saves keeping a second list.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|index| Self::deserialize(U32Deserializer::<Error>::new(index)).ok())
    }
}

/// A gap that fails the audit shows its kind, since that is the name by which a policy accepts it.
impl std::fmt::Display for ReportedGap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.accepted, self.effect) {
            (Some(reason), _) => write!(formatter, "{} (accepted: {reason})", self.message),
            (None, Effect::Fails) => write!(formatter, "{} (gap `{}`)", self.message, self.kind),
            (None, _) => write!(formatter, "{}", self.message),
        }
    }
}
