//! What the user asks of an audit, already validated.

use std::time::Duration;

use url::Url;

use crate::client::http;
use crate::exercise::{Depth, Selection};
use crate::model::endpoint::Transport;
use crate::model::manifest::Subject;
use crate::model::observation::Isolation;
use crate::network::Mocks;
use crate::sandbox::Request;

#[derive(Clone)]
pub struct Settings {
    /// For a remote server, only its command counts: the URL as it was typed.
    pub request: Request,
    pub remote: Option<Url>,
    /// `None` takes the best that the machine allows.
    pub isolation: Option<Isolation>,
    pub transport: Option<Transport>,
    /// Where a launched server's endpoint is.
    pub url: Option<Url>,
    pub http: http::Options,
    pub login: bool,
    pub mocks: Mocks,
    pub selection: Selection,
    pub depth: Depth,
    pub seed: u64,
    pub call_timeout: Duration,
    pub startup_timeout: Duration,
    pub reverse_dns: bool,
    pub accept: bool,
}

pub enum Progress<'a> {
    Downloading(&'a str),
    /// The user must visit this page.
    LogIn(&'a Url),
    Starting {
        is_remote: bool,
    },
    Calling {
        subject: &'a Subject,
        number: usize,
        total: usize,
    },
    ShuttingDown,
}
