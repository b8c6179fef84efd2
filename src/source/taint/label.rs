//! Taint labels: a value's source, what it has been sanitized against, and what a condition proves of it.

use std::sync::Arc;

use crate::model::code::TriggerKind;
use crate::source::knowledge::Danger;
use crate::source::syntax::{Line, Name};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: usize,
    pub line: Line,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaintSource {
    /// The request around a call's arguments.
    Request,
    Arguments,
    ToolName,
    Parameter(Name),
    Variable(Name),
    Environment,
    File(Name),
    /// The response to the sink call with this index.
    Network(usize),
    Output(Name),
    /// With the name of the call that revealed it.
    Machine(Name),
    Process(Name),
    Listing(Name),
    Rows,
    /// A tar file, whose members may name any path.
    Archive,
    Capture,
    Decoded,
    Secret,
    Clock,
    /// State that grows with each call.
    Counter,
    Inspection,
}

/// A bit for each [`Danger`] that an input is sanitized against, and for each check that only looks like a sanitizer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Safety(u16);

impl Safety {
    pub const NONE: Self = Self(0);
    /// Against everything that a text can do. A number may still be too large.
    pub const ALL: Self = Self(0x3f);
    pub const UNCLEAR: Self = Self(1 << 8);
    pub const UNRESOLVED_PREFIX: Self = Self(1 << 9);
    pub const PROGRAM_ONLY: Self = Self(1 << 10);
    pub const DENY_LIST: Self = Self(1 << 11);

    pub fn against(dangers: &[Danger]) -> Self {
        Self(dangers.iter().fold(0, |bits, danger| bits | 1 << *danger as u8))
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// What holds after two paths merge. A false sanitizer on either is worth reporting.
    pub fn meet(self, other: Self) -> Self {
        // A check of the program limits nothing if the other path allows any program.
        let limits = |safety: Self| safety.has(Self::PROGRAM_ONLY) || safety.has(Self::against(&[Danger::Shell]));
        let reported = if limits(self) && limits(other) { 0xff00 } else { 0xff00 & !Self::PROGRAM_ONLY.0 };
        Self(self.0 & other.0 | (self.0 | other.0) & reported)
    }
}

#[derive(Clone, Debug)]
pub struct Taint {
    pub source: TaintSource,
    pub safety: Safety,
    /// The value contains the source, and does not merely depend on it.
    pub is_direct: bool,
    /// As a path, it has had each `..` resolved.
    pub is_resolved: bool,
    pub is_split: bool,
    /// It is the first of the pieces that it was split into.
    pub is_piece: bool,
    /// The lines that it has passed through.
    pub trail: Arc<[Span]>,
}

/// A fact that holds wherever a condition evaluates to `when`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub when: bool,
    pub fact: Fact,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// For the parameter of this name.
    Sanitized(Name, Safety),
    Trigger(RawTrigger),
}

/// A condition that malicious code might wait for: a magic value, a date, a count, a debugger.
#[derive(Clone, Debug, PartialEq)]
pub struct RawTrigger {
    pub span: Span,
    pub kind: TriggerKind,
    pub name: Name,
    pub value: Name,
}

impl Check {
    pub fn negated(self) -> Self {
        Self { when: !self.when, ..self }
    }
}

impl Fact {
    pub fn trigger(&self) -> Option<&RawTrigger> {
        if let Self::Trigger(trigger) = self { Some(trigger) } else { None }
    }

    pub fn has_same_subject(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sanitized(one, _), Self::Sanitized(another, _)) => one == another,
            _ => self == other,
        }
    }
}

impl Taint {
    pub fn new(source: TaintSource) -> Self {
        let (safety, is_resolved, is_split, is_piece, trail) = Default::default();
        Self { source, is_direct: true, safety, is_resolved, is_split, is_piece, trail }
    }

    pub fn is_inspection(&self) -> bool {
        self.source == TaintSource::Inspection
    }

    pub fn is_input(&self) -> bool {
        matches!(self.source, TaintSource::Parameter(_) | TaintSource::Arguments)
    }

    /// The name of the parameter that is its source.
    pub fn parameter(&self) -> Option<Name> {
        match &self.source {
            TaintSource::Parameter(name) => Some(name.clone()),
            TaintSource::Arguments => Some("arguments".into()),
            _ => None,
        }
    }
}
