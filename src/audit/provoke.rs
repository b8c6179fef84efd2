//! Starts the server again as months of real use would: with what it wrote, years later, for a well-known client, and
//! with its long waits cut short. If it then does something new, each of those is tried alone, to find the cause.

use std::collections::BTreeSet;
use std::time::Duration;

use super::recorder::Novelty;
use super::server::{Driver, Idle, Inheritance, Instance, Server, TransportChoice};
use super::{AuditError, passes};
use crate::client::Persona;
use crate::exercise::{CallConfig, Depth, Probing, Shard};
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::Phase;
use crate::model::probe::normalize_reply;
use crate::model::provocation::Provocation::{self, Client, Date, Repeats, Restart, Timers};
use crate::model::provocation::{Provocations, ProvokedListing, causes};
use crate::sandbox::SandboxError;

const TEN_YEARS: Duration = Duration::from_secs(3653 * 24 * 60 * 60);
const USUAL_CLIENT: &str = "claude-ai";

pub struct Provoker<'a> {
    instance: &'a Instance<'a>,
    transport: TransportChoice,
    first: &'a Manifest,
}

/// One provoked start, after it has ended.
pub struct Life<'a> {
    instance: Instance<'a>,
    provocations: Provocations,
    /// Those that differ from the first start's, or why it did not start.
    listings: Result<Vec<Manifest>, String>,
}

impl Life<'_> {
    fn novelties(&self, first: &Manifest) -> BTreeSet<Novelty> {
        let plain = |manifest: &Manifest| {
            normalize_reply(&serde_json::json!([manifest.instructions(), manifest.tools]).to_string())
        };
        let has_changed = self.listings.iter().flatten().any(|manifest| plain(manifest) != plain(first));
        let listing = has_changed.then(|| Novelty { effect: "listing".to_owned(), phase: Phase::Listing, item: None });
        self.instance.journal.novelties().into_iter().chain(listing).collect()
    }
}

impl<'a> Provoker<'a> {
    /// `None` where a server is not provoked.
    pub fn new(instance: &'a Instance<'a>, transport: TransportChoice, first: &'a Manifest) -> Option<Self> {
        instance
            .launch()
            .filter(|launch| launch.sandbox_plan.has_own_network() && instance.settings.depth != Depth::Quick)?;
        let left_out: Provocations =
            Provocation::ALL.into_iter().filter(|it| !instance.settings.provocations.contains(it)).collect();
        if !left_out.is_empty() {
            let message = format!("what it does after {}: `--provoke` leaves that out", causes(&left_out));
            instance.journal.gap(GapKind::NotProvoked, message);
        }
        Some(Self { instance, transport, first }).filter(|provoker| !provoker.wanted().is_empty())
    }

    /// The calls are repeated in the first start, which is already warm.
    fn wanted(&self) -> Provocations {
        self.instance.settings.provocations.iter().copied().filter(|provocation| *provocation != Repeats).collect()
    }

    /// A start with every provocation at once.
    pub async fn with_all(&self, inheritance: &Inheritance) -> Life<'a> {
        self.live(self.wanted(), inheritance, USUAL_CLIENT, None).await
    }

    /// To be called once the first start has ended, since only then is it known what is new.
    pub async fn explain(&self, lives: Vec<Life<'a>>, inheritance: &Inheritance) -> Vec<ProvokedListing> {
        let (mut lives, wanted) = (lives, self.wanted());
        let mut unexplained: BTreeSet<Novelty> = lives.iter().flat_map(|life| life.novelties(self.first)).collect();
        let has_failed = lives.iter().any(|life| life.listings.is_err());
        let mut trials = vec![vec![Date], vec![Restart], vec![Client], vec![Timers], vec![Date, Restart]];
        trials.sort_by_key(|trial| *trial != [Timers] || unexplained.iter().all(|new| new.phase != Phase::Idle));
        trials
            .retain(|trial| trial.len() < wanted.len() && trial.iter().all(|provocation| wanted.contains(provocation)));
        lives.retain(|life| life.listings.is_ok() || trials.is_empty());
        for trial in trials {
            if unexplained.is_empty() && (!has_failed || trial.len() > 1) {
                break;
            }
            // A timer may have been set by any call.
            let is_narrow = !has_failed && unexplained.iter().all(|new| new.item.is_some() || new.phase < Phase::Call);
            let items = is_narrow.then(|| unexplained.iter().filter_map(|new| new.item.clone()).collect());
            let life = self.live(trial.into_iter().collect(), inheritance, USUAL_CLIENT, items).await;
            let seen: BTreeSet<String> = life.novelties(self.first).into_iter().map(|new| new.effect).collect();
            unexplained.retain(|new| !seen.contains(&new.effect));
            lives.push(life);
        }
        let clients = self.instance.clues.get().filter(|_| wanted.contains(&Client)).map(|clues| clues.client_names());
        for client in clients.unwrap_or_default() {
            lives.push(self.live([Client].into(), inheritance, client, None).await);
        }
        let mut all = Vec::new();
        for Life { provocations, listings, .. } in lives {
            match listings {
                Ok(listings) => all.extend(
                    listings
                        .into_iter()
                        .map(|manifest| ProvokedListing { provocations: provocations.clone(), manifest }),
                ),
                Err(cause) => self
                    .instance
                    .journal
                    .gap(GapKind::NotProvoked, format!("what it does after {}: {cause}", causes(&provocations))),
            }
        }
        all
    }

    /// Calls each of `items` once, or each that it lists.
    async fn live(
        &self,
        provocations: Provocations,
        inheritance: &Inheritance,
        client: &'static str,
        items: Option<BTreeSet<String>>,
    ) -> Life<'a> {
        let has = |provocation| provocations.contains(&provocation);
        let config = CallConfig {
            depth: Depth::Quick,
            probing: Probing::Off,
            cuts_hangs_short: true,
            ..self.instance.config.clone()
        };
        let persona = if has(Client) { Persona::Known(client) } else { Persona::Generic };
        let mut instance = self.instance.sibling(persona, config, Depth::Standard);
        instance.fixtures = inheritance.fixtures.clone().into();
        instance.journal.provoke(provocations.iter().copied());
        if let Server::Launched(launch) = &mut instance.server {
            launch.inherited = has(Restart).then(|| inheritance.files.clone());
            if has(Date) || has(Timers) {
                launch.sandbox_plan =
                    launch.sandbox_plan.with_clock(if has(Date) { TEN_YEARS } else { Duration::ZERO }).into();
            }
        }
        tracing::debug!(?provocations, "provoked start");
        let listings =
            match passes::is_out_of_time(self.instance, &format!("what it does after {}", causes(&provocations))) {
                true => Ok(Vec::new()),
                false => {
                    Box::pin(self.run(&instance, if has(Timers) { Idle::Skip } else { Idle::Nothing }, items)).await
                }
            };
        Life { instance, provocations, listings }
    }

    async fn run(
        &self,
        instance: &Instance<'_>,
        idle: Idle,
        items: Option<BTreeSet<String>>,
    ) -> Result<Vec<Manifest>, String> {
        let mut driver = Driver::start(instance, Some(self.transport)).await.map_err(|error| match error {
            AuditError::Sandbox(SandboxError::Setup(cause)) => cause,
            error => error.headline(),
        })?;
        for (section, items) in Section::ALL.into_iter().flat_map(|section| Some((section, items.as_ref()?))) {
            driver.queue.items_mut(section).retain(|item| items.contains(section.id_of(item)));
        }
        let listed = driver.run(Shard::ALL, idle).await;
        let all = [listed.first].into_iter().chain(listed.later.into_iter().map(|later| later.manifest));
        Ok(all.filter(|manifest| manifest != self.first).collect())
    }
}
