//! Where a value comes from, what it has been made safe against, and what a condition shows of it.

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
pub enum Source {
    /// The request around a call's arguments.
    Request,
    Arguments,
    ToolName,
    Parameter(Name),
    Variable(Name),
    Environment,
    File(Name),
    /// The answer to the sink call of this number.
    Network(usize),
    Output(Name),
    /// With the call that tells of it.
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

/// What an input has been made safe against, and which checks on it only look like guards.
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

    /// What holds on both of two ways. A false guard on either is worth telling.
    pub fn common(self, other: Self) -> Self {
        // A look at the program limits nothing if the other way lets any program by.
        let limits = |it: Self| it.has(Self::PROGRAM_ONLY) || it.has(Self::against(&[Danger::Shell]));
        let told = if limits(self) && limits(other) { 0xff00 } else { 0xff00 & !Self::PROGRAM_ONLY.0 };
        Self(self.0 & other.0 | (self.0 | other.0) & told)
    }
}

#[derive(Clone, Debug)]
pub struct Taint {
    pub source: Source,
    pub safety: Safety,
    pub is_direct: bool,
    pub is_resolved: bool,
    pub is_split: bool,
    /// It is one of the pieces that it was split into.
    pub is_piece: bool,
    pub trail: Arc<[Span]>,
}

/// What is so wherever a condition is `when`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub when: bool,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Guard(Name, Safety),
    Trigger(Trigger),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub span: Span,
    pub kind: TriggerKind,
    pub name: Name,
    pub value: Name,
}

impl Effect {
    pub fn is_about_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Guard(one, _), Self::Guard(another, _)) => one == another,
            _ => self == other,
        }
    }
}

impl Taint {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            safety: Safety::NONE,
            is_direct: true,
            is_resolved: false,
            is_split: false,
            is_piece: false,
            trail: Arc::default(),
        }
    }

    pub fn is_input(&self) -> bool {
        matches!(self.source, Source::Parameter(_) | Source::Arguments)
    }

    /// The parameter that it is. All the arguments at once have no name.
    pub fn parameter(&self) -> Option<Name> {
        match &self.source {
            Source::Parameter(name) => Some(name.clone()),
            Source::Arguments => Some("arguments".into()),
            _ => None,
        }
    }
}
