//! Reads all of a server's lists.

use std::time::Duration;

use super::connection::Connection;
use super::session::Interruption;
use crate::client::{Failure, PageStatus, Pages};
use crate::model::manifest::{Manifest, Section};

/// A server need not answer for what it does not advertise, and some never do.
const UNADVERTISED_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Listing {
    pub manifest: Manifest,
    /// The lists that could not be read to their end, and why.
    pub partial: Vec<(Section, String)>,
    /// The lists that the server turned out not to have.
    pub absent: Vec<Section>,
    /// Set if the server must be restarted.
    pub interruption: Option<Interruption>,
    /// The first demand for credentials that cut a list short.
    pub challenge: Option<Failure>,
}

impl Listing {
    pub async fn read(&mut self, connection: &Connection<'_>, section: Section, timeout: Duration) {
        let capability = if section == Section::ResourceTemplates { "resources" } else { section.field() };
        let is_advertised = !connection.client.handshake_reply["capabilities"][capability].is_null();
        let is_expected = is_advertised || section == Section::Tools;
        let mut pages = Pages::new(section);
        let problem = loop {
            let is_optional = !is_expected && pages.is_at_start();
            let is_a_guess = is_optional || pages.may_be_past_the_end();
            let limit = if is_optional { UNADVERTISED_TIMEOUT.min(timeout) } else { timeout };
            match connection.request(pages.method(), pages.params(), limit).await {
                Ok(Ok(page)) => match pages.add(page) {
                    PageStatus::More => {}
                    PageStatus::Done => break None,
                    PageStatus::CutShort(problem) => {
                        break Some(problem).filter(|_| is_expected || !pages.is_at_start());
                    }
                },
                Ok(Err(failure)) => {
                    let has_none = failure.is_unknown_method() && pages.is_at_start();
                    let is_excused = is_a_guess || has_none && !(is_advertised && section == Section::Tools);
                    let problem = (!is_excused).then(|| failure.to_string());
                    if !is_excused && failure.needs_authorization() {
                        self.challenge.get_or_insert(failure);
                    }
                    break problem;
                }
                Err(Interruption::TimedOut(_)) if is_optional => break None,
                Err(interruption) => {
                    let problem = (!is_a_guess).then(|| format!("the server {interruption}"));
                    self.interruption = Some(interruption);
                    break problem;
                }
            }
        };
        self.absent.extend((pages.is_at_start() && problem.is_none()).then_some(section));
        self.partial.extend(problem.map(|problem| (section, format!("{} did not finish: {problem}", pages.method()))));
        *self.manifest.items_mut(section) = pages.items;
    }
}
