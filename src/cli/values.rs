//! The values that flags take, and their help. They are listed here so that the types themselves need no clap.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::llm::Api;
use crate::model::endpoint::Transport;
use crate::model::finding::Severity;
use crate::model::observation::{Depth, Isolation, NetworkMode};
use crate::model::provocation::Provocation;
use crate::report::{Format, Grouping};
use crate::scanners::cisco::Engine;

const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// `None` takes the best that this machine allows.
#[derive(Clone, Copy, PartialEq)]
pub struct IsolationChoice(pub Option<Isolation>);

/// The lowest severity that fails a run. With `None`, nothing does.
#[derive(Clone, Copy, PartialEq)]
pub struct FailOn(pub Option<Severity>);

/// Implements [`ValueEnum`] from rows of `"name" => value`, each with an optional line of help.
macro_rules! flag_values {
    ($($type:ty { $($name:literal => $value:expr $(, $help:literal)?;)+ })+) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                &[$($value),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                let rows = [$(($value, PossibleValue::new($name)$(.help($help))?)),+];
                rows.into_iter().find(|(value, _)| value == self).map(|(_, possible)| possible)
            }
        }
    )+};
}

flag_values! {
    IsolationChoice {
        "auto" => Self(None);
        "full" => Self(Some(Isolation::Full));
        "restricted" => Self(Some(Isolation::Restricted));
        "container" => Self(Some(Isolation::Container));
        "none" => Self(Some(Isolation::None));
    }
    NetworkMode {
        "sealed" => Self::Sealed;
        "live" => Self::Live;
    }
    Depth {
        "quick" => Self::Quick, "One valid call each";
        "standard" => Self::Standard, "At least 5 calls a tool, through every option and optional field; probes; and a provoked start";
        "deep" => Self::Deep, "More calls, guided by new behaviour; an idle watch; and a second start as another client";
    }
    Provocation {
        "date" => Self::Date, "Set its date ten years ahead";
        "restart" => Self::Restart, "Start it again with what it wrote";
        "client" => Self::Client, "Give a well-known client's name";
        "timers" => Self::Timers, "End its long waits";
        "repeats" => Self::Repeats, "Call its cheap tools many times";
    }
    Transport {
        "stdio" => Self::Stdio;
        "sse" => Self::Sse;
        "streamable-http" => Self::StreamableHttp;
    }
    Severity {
        "info" => Self::Info;
        "low" => Self::Low;
        "medium" => Self::Medium;
        "high" => Self::High;
        "critical" => Self::Critical;
    }
    FailOn {
        "never" => Self(None);
        "info" => Self(Some(Severity::Info));
        "low" => Self(Some(Severity::Low));
        "medium" => Self(Some(Severity::Medium));
        "high" => Self(Some(Severity::High));
        "critical" => Self(Some(Severity::Critical));
    }
    Format {
        "text" => Self::Text, "For a person at a terminal";
        "summary" => Self::Summary, "The verdict and the counts";
        "table" => Self::Table, "A finding a line";
        "json" => Self::Json, "For a program";
        "jsonl" => Self::Jsonl, "A report a line";
        "markdown" => Self::Markdown, "For a pull request";
        "sarif" => Self::Sarif, "For code scanning";
        "html" => Self::Html, "One page that needs no other file";
        "secuaudit-json" => Self::SecuauditJson, "For SecuAudit";
        "cef" => Self::Cef, "For a SIEM";
        "junit" => Self::Junit, "For GitLab and Jenkins";
    }
    Grouping {
        "severity" => Self::Severity;
        "tool" => Self::Tool;
        "analyzer" => Self::Analyzer;
    }
    Api {
        "openai" => Self::OpenAi, "Chat completions, as most gateways speak. The model's id is sent whole";
        "anthropic" => Self::Anthropic;
        "azure" => Self::Azure;
        "bedrock" => Self::Bedrock;
    }
    Engine {
        "yara" => Self::Yara;
        "schema" => Self::Schema;
        "llm" => Self::Llm;
        "api" => Self::Api;
        "behavioral" => Self::Behavioral, "Only in a `scan`. Sends the source to the scanner's model, so it needs that key";
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("it must be a number of seconds, above 0 and up to {MAX_TIMEOUT_SECONDS}")),
    }
}
