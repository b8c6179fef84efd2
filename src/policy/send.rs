//! Where each secret may go.

use std::collections::BTreeSet;

use super::allow::Pattern;

/// The name of a secret on the command line that no flag names.
pub const IN_THE_COMMAND: &str = "{command}";
pub const USUAL_HEADER: &str = "authorization";

#[derive(Clone)]
pub struct Send {
    /// `$VARIABLE`, `--flag` or `{command}`.
    pub secret: String,
    pub hosts: Vec<Pattern>,
    pub delivery: Delivery,
    pub line: usize,
}

/// How a guarded server's secret gets to its hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delivery {
    /// The server holds the real secret, and no decoy.
    pub is_as_is: bool,
    /// The fields in which the guard swaps the decoy: headers in lower case, and parameters of the query.
    pub headers: BTreeSet<String>,
    pub query: BTreeSet<String>,
}

/// One line of `[send]`, as an audit suggests it.
#[derive(Clone, Debug)]
pub struct SendDraft {
    pub secret: String,
    pub hosts: BTreeSet<String>,
    pub delivery: Delivery,
}

impl Send {
    pub fn covers(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|pattern| pattern.covers_host(host, Some(port)))
    }
}

impl std::fmt::Display for Delivery {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let headers = self.headers.iter().map(|name| format!("the {name} header"));
        let fields = headers.chain(self.query.iter().map(|name| format!("the parameter {name}")));
        match self.is_as_is {
            true => write!(formatter, "as it is"),
            false => write!(formatter, "in {}", fields.collect::<Vec<_>>().join(" or ")),
        }
    }
}
