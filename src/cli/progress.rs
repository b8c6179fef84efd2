//! Progress on stderr: one changing line at a terminal, and a few plain ones in a log.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::consts::SIGINT;

use super::output::{info, note};
use crate::audit::Progress;
use crate::exercise::{INTERRUPTED, Turn};
use crate::secrets::values::redact_url;
use crate::text::{escape_control, shorten};

const CLEAR_LINE: &str = "\r\x1b[K";

/// Between the lines of a long audit in a log.
const LOG_PERIOD: Duration = Duration::from_secs(15);

pub struct Display {
    is_live: bool,
    is_verbose: bool,
    last_line: Mutex<Instant>,
}

/// From now on Ctrl-C ends the calls, so that the report is still printed. A second one ends the program.
pub fn catch_interrupt() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let second = signal_hook::flag::register_conditional_default(SIGINT, INTERRUPTED.clone());
        let _ = second.and_then(|_| signal_hook::flag::register(SIGINT, INTERRUPTED.clone()));
    });
}

fn describe(Turn { verb, subject, number, total, time_left }: &Turn<'_>) -> String {
    let left = time_left.map(|left| match left.as_secs() {
        seconds @ ..90 => format!(", about {} s left", (seconds + 1).next_multiple_of(5)),
        seconds => format!(", about {} min left", (seconds + 30) / 60),
    });
    format!("[{number}/{total}{}] {verb} {subject}", left.unwrap_or_default())
}

impl Display {
    pub fn new(verbosity: u8) -> Self {
        let can_redraw = io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|terminal| terminal != "dumb");
        Self {
            is_live: can_redraw && verbosity == 0 && !super::logging::is_on(),
            is_verbose: verbosity > 0,
            last_line: Instant::now().into(),
        }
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
            Progress::Calling(turn)
                if self.is_live || self.is_verbose || self.last_line.lock().elapsed() > LOG_PERIOD =>
            {
                describe(turn)
            }
            Progress::Calling(_) => return,
            _ if !self.is_live && !self.is_verbose => return,
            Progress::ShuttingDown => "watching it shut down".to_owned(),
        };
        self.step(&text);
    }

    pub fn step(&self, text: &str) {
        *self.last_line.lock() = Instant::now();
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
