//! Progress on stderr: one changing line at a terminal, and a few plain ones in a log.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use super::output::{info, note};
use crate::audit::Progress;
use crate::secrets::values::redact_url;
use crate::text::{escape_control, shorten};

const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Display {
    is_live: bool,
    is_verbose: bool,
}

impl Display {
    pub fn new(verbosity: u8) -> Self {
        let can_redraw = io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|terminal| terminal != "dumb");
        Self { is_live: can_redraw && verbosity == 0 && !super::logging::is_on(), is_verbose: verbosity > 0 }
    }

    pub fn show(&self, progress: &Progress<'_>) {
        let text = match progress {
            Progress::Downloading(what) => format!("downloading {}", redact_url(what)),
            Progress::Installed(_) => return,
            Progress::Building(script) => format!("running the {script}"),
            Progress::LogIn(page) => {
                self.clear();
                note(&format!("log in at {page}"));
                return super::http::open_in_browser(page);
            }
            Progress::Starting { is_remote: false } => "starting the server".to_owned(),
            Progress::Starting { is_remote: true } => "connecting to the server".to_owned(),
            Progress::Supplying(names) => format!("starting it again, with decoys for {names}"),
            _ if !self.is_live && !self.is_verbose => return,
            Progress::Calling { verb, subject, number, total } => format!("[{number}/{total}] {verb} {subject}"),
            Progress::ShuttingDown => "watching it shut down".to_owned(),
        };
        self.step(&text);
    }

    pub fn step(&self, text: &str) {
        if self.is_live {
            let _ = write!(io::stderr(), "{CLEAR_LINE}{}", shorten(&escape_control(text), 58));
        } else {
            info(text);
        }
    }

    /// Prints a line that the next step does not overwrite.
    pub fn line(&self, text: &str) {
        self.clear();
        info(text);
    }

    pub fn clear(&self) {
        if self.is_live {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }

    pub fn saved_in(&self, folder: &Path) {
        let dim = anstyle::Style::new().dimmed();
        let label = if self.is_live { "saved in  " } else { "mcp-behave: saved in " };
        note(&format!("{dim}{label}{}{dim:#}", escape_control(&folder.to_string_lossy())));
    }
}
