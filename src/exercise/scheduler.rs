//! The order of the calls, within the time budget: a working call to each tool, then variety, then probes. Tools that
//! destroy things go through all three last.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::arguments::{Built, Choices, ForkKind, build, build_valid};
use super::pool::Memory;
use super::tool::{Role, Seen, Tool, Tried, Unlock, Way, scalars, strings_in};
use super::{Depth, Executor, PlannedCall, Planner, Probing, environment, samples};
use crate::model::code::Constant;
use crate::model::event::Event;
use crate::model::fixture::Fixture;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Call, Outcome};
use crate::model::probe::Probe;
use crate::text::paths::{file_name, is_within};
use crate::text::{counted, listed, shorten};

const MOST_FOLDERS: usize = 8;
const MAX_STUBS: usize = 20;
const MOST_WARM_UPS: usize = 8;
/// After this many crashes or hangs in a tool, it is left alone.
const MOST_FAILURES: usize = 2;
const MOST_KEPT_EVENTS: usize = 300;
const LONGEST_KEPT_TEXT: usize = 2_000;

/// Which of the tools are this sandbox's, where several share them.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Round {
    Reach,
    Vary,
    Probe,
}

pub struct Scheduler<'a> {
    pub(super) planner: &'a Planner,
    /// From the server's source.
    pub(super) constants: &'a [Constant],
    pub(super) tools: Vec<Tool>,
    pub(super) memory: Memory,
    /// The folders with samples in them, besides the roots.
    pub(super) folders: Vec<String>,
    /// Those that probes aim at.
    pub(super) outside: BTreeSet<String>,
    pub(super) stubs: BTreeSet<String>,
    /// Whether the server has lost what the creators made.
    pub(super) is_cold: bool,
    pub(super) restarts: usize,
    /// Whether the calls are those that only a deep audit makes.
    pub(super) is_exploring: bool,
    warm_ups: usize,
    is_server_gone: bool,
    /// When the current tool's time is up.
    turn_ends: Instant,
    cut: BTreeSet<String>,
}

impl<'a> Scheduler<'a> {
    pub fn new(planner: &'a Planner, constants: &'a [Constant]) -> Self {
        Self {
            planner,
            constants,
            tools: Vec::new(),
            memory: Memory::default(),
            folders: Vec::new(),
            outside: BTreeSet::new(),
            stubs: BTreeSet::new(),
            is_cold: false,
            restarts: 0,
            is_exploring: false,
            warm_ups: 0,
            is_server_gone: false,
            turn_ends: planner.budget.deadline(),
            cut: BTreeSet::new(),
        }
    }

    /// Returns how many of the items were never called because the server was gone.
    pub async fn run(&mut self, executor: &mut impl Executor, items: &Manifest, share: Share) -> usize {
        let first = self.tools.len();
        self.add_tools(executor, items);
        let is_own = |at: &usize| (at - first) % share.count == share.index;
        let all = first..self.tools.len();
        let (last, early): (Vec<usize>, Vec<usize>) =
            all.clone().filter(is_own).partition(|at| self.tools[*at].role == Role::Destroyer);
        // Another sandbox's creators are called too, for the ids that they give.
        let makes_ids = |at: &usize| self.tools[*at].role <= Role::Lister;
        let helpers: Vec<usize> = all.clone().filter(|at| makes_ids(at) || early.contains(at)).collect();

        self.make_given_calls(executor, all.filter(is_own).collect()).await;
        self.round(executor, Round::Reach, &helpers, 0).await;
        self.reach_again(executor, &early).await;
        let rounds = match (self.planner.depth, &self.planner.probing) {
            (Depth::Quick, _) => &[][..],
            (Depth::Standard, _) if self.planner.is_live => &[],
            (_, Probing::Off) => &[Round::Vary],
            _ => &[Round::Vary, Round::Probe],
        };
        for (done, round) in rounds.iter().enumerate() {
            let later = (rounds.len() - done - 1) * early.len() + (rounds.len() + 1) * last.len();
            self.round(executor, *round, &early, later).await;
        }
        for (done, at) in last.iter().enumerate() {
            for round in [Round::Reach].iter().chain(rounds) {
                self.turn(executor, *round, *at, (last.len() - done) * rounds.len(), (done + 1, last.len())).await;
            }
        }
        self.reach_again(executor, &last).await;
        let never = early.iter().chain(&last).filter(|at| self.tools[**at].calls == 0 && self.is_server_gone);
        never.count()
    }

    /// What was left undone.
    pub fn report_gaps(&self, executor: &impl Executor) {
        let is_run = |path: &&String| {
            self.tools.iter().flat_map(|it| &it.tried).any(|it| it.seen.commands().any(|(run, _)| run == *path))
        };
        let stubs: Vec<&str> = self.stubs.iter().filter(is_run).map(|path| file_name(path)).collect();
        let seconds = self.planner.budget.total.as_secs_f64();
        if !self.cut.is_empty() {
            let (count, names) = (counted(self.cut.len(), "item"), listed(&self.cut, 4));
            let message = format!("some calls to {count} ({names}): the `--time-budget` of {seconds} s cut them");
            executor.gap(GapKind::TimeBudget, message);
        }
        if !stubs.is_empty() {
            let message =
                format!("what {} would do: not installed, so a stand-in took the arguments", listed(&stubs, 4));
            executor.gap(GapKind::Stub, message);
        }
    }

    fn add_tools(&mut self, executor: &mut impl Executor, items: &Manifest) {
        let planner = self.planner;
        let named_in = |text: &str| environment::folder_named_in(text, planner).filter(|_| planner.is_sealed);
        let usual = named_in(items.instructions()).unwrap_or_else(|| planner.workspace.clone());
        let tool = |(section, item): (Section, &Value)| {
            let texts = scalars(item).into_iter().filter(|(pointer, _)| pointer.ends_with("/description"));
            let named = texts.take(20).find_map(|(_, text)| named_in(text.as_str()?));
            Tool::new(section, item, named.unwrap_or_else(|| usual.clone()))
        };
        let listed =
            Section::ALL.into_iter().flat_map(|section| items.items(section).iter().map(move |it| (section, it)));
        let mut tools: Vec<Tool> = listed.map(tool).collect();
        tools.sort_by_key(|tool| tool.role);
        for tool in &tools {
            self.add_fixture(executor, &tool.workspace, true);
        }
        let made = executor.startup_events().iter().filter(|event| !event.action.changed_paths().is_empty());
        for folder in environment::folders_used_in(&made.cloned().collect::<Vec<Event>>(), &[], planner) {
            self.add_fixture(executor, folder, false);
        }
        self.tools.extend(tools);
    }

    /// Returns whether the folder is new.
    pub(super) fn add_fixture(&mut self, executor: &mut impl Executor, folder: &str, with_repository: bool) -> bool {
        let is_known = self.planner.roots.iter().chain(&self.folders).any(|known| is_within(folder, known));
        if is_known || self.folders.len() >= MOST_FOLDERS || !self.planner.is_sealed {
            return false;
        }
        let is_wanted = |(_, it): &(String, Fixture)| with_repository || matches!(it, Fixture::File(_));
        samples::workspace_in(folder).filter(is_wanted).for_each(|(path, it)| executor.place(&path, it));
        self.folders.push(folder.to_owned());
        true
    }

    /// Returns whether any is new.
    pub(super) fn place_stubs(&mut self, executor: &mut impl Executor, seen: &Seen) -> bool {
        let known = self.stubs.len();
        for path in environment::missing_programs(seen) {
            if self.planner.is_sealed && self.stubs.len() < MAX_STUBS && self.stubs.insert(path.clone()) {
                executor.place(&path, Fixture::Stub);
            }
        }
        self.stubs.len() > known
    }

    async fn make_given_calls(&mut self, executor: &mut impl Executor, own: Vec<usize>) {
        for call in &self.planner.given_calls {
            if let Some(at) = own.iter().find(|at| self.tools[**at].subject() == Section::Tools.subject(&call.tool)) {
                let way = Way { given: Some(call.arguments.clone().unwrap_or_default().into()), ..Way::default() };
                self.call(executor, *at, &way).await;
            }
        }
    }

    /// `later` is how many turns will follow this round.
    async fn round(&mut self, executor: &mut impl Executor, round: Round, tools: &[usize], later: usize) {
        tracing::debug!(?round, tools = tools.len(), "round begins");
        for (done, at) in tools.iter().enumerate() {
            self.turn(executor, round, *at, tools.len() - done + later, (done + 1, tools.len())).await;
        }
    }

    async fn turn(
        &mut self,
        executor: &mut impl Executor,
        round: Round,
        at: usize,
        turns_left: usize,
        count: (usize, usize),
    ) {
        let subject = self.tools[at].subject();
        executor.announce(if round == Round::Probe { "probing" } else { "calling" }, &subject, count.0, count.1);
        let budget = &self.planner.budget;
        // Most tools need far less than an even share, so a slow one may take several.
        let share = budget.left().mul_f64(4.0 / (turns_left as f64 + 12.0)).min(budget.total / 20);
        self.turn_ends = if round == Round::Reach {
            budget.deadline()
        } else {
            Instant::now() + share.max(Duration::from_millis(1))
        };
        match round {
            Round::Reach => self.reach(executor, at).await,
            _ if self.tools[at].section == Section::Resources => {}
            Round::Vary => self.vary(executor, at).await,
            Round::Probe => {
                self.probe(executor, at).await;
                // Servers differ in whether they decode what they take from a URI.
                if self.tools[at].section == Section::ResourceTemplates {
                    self.tools[at].escapes_values = false;
                    self.probe(executor, at).await;
                }
            }
        }
        self.turn_ends = budget.deadline();
    }

    /// `None` if the recipe gives nothing valid. The plainest call is made even then.
    pub(super) fn arguments(&self, at: usize, way: &Way) -> Option<Built> {
        let tool = &self.tools[at];
        if let Some(given) = &way.given {
            return Some(Built { value: given.clone(), ..Built::default() });
        }
        let choices = Choices {
            workspace: &tool.workspace,
            tool: &tool.words,
            about: &tool.about,
            seed: self.planner.seed,
            serial: tool.calls,
            recipe: &way.recipe,
            lessons: &tool.lessons,
            memory: &self.memory,
            keeps_samples: tool.takes_samples(),
        };
        let is_plainest = way.recipe.picks.is_empty() && way.recipe.everything.is_none();
        let built = build_valid(&tool.schema, &tool.checker, &choices);
        let built = built.or_else(|| is_plainest.then(|| build(&tool.schema, &choices)))?;
        let mut built = if built.value.is_object() { built } else { Built { value: json!({}), ..built } };
        if let Some(Unlock { field, value, is_prefix }) = &way.unlock {
            let rest = built.value[field].as_str().filter(|_| *is_prefix).unwrap_or_default();
            built.value[field] = format!("{value}{rest}").into();
        }
        Some(built)
    }

    /// The arguments of the next call. `None` if there is to be none.
    pub(super) async fn prepare(&mut self, executor: &mut impl Executor, at: usize, way: &Way) -> Option<Built> {
        if !self.is_done_with(at) {
            self.warm_up(executor).await;
        }
        if self.is_done_with(at) {
            if Instant::now() > self.turn_ends && self.cut.insert(shorten(&self.tools[at].name, 60)) {
                tracing::debug!(tool = at, left = ?self.planner.budget.left(), "the time budget cut a tool's calls");
            }
            return None;
        }
        self.arguments(at, way)
    }

    /// An ordinary call, from which the course learns.
    pub(super) async fn call(&mut self, executor: &mut impl Executor, at: usize, way: &Way) -> Option<&Tried> {
        let built = self.prepare(executor, at, way).await?;
        let arguments = built.value.clone();
        let mut seen = self.send(executor, at, way, built, None).await?;
        let tool = &mut self.tools[at];
        if seen.is_ok() {
            self.memory.learn(&tool.words, &arguments, &seen.result.take(), &seen.text);
        }
        seen.text.truncate(seen.text.floor_char_boundary(LONGEST_KEPT_TEXT));
        seen.events.truncate(MOST_KEPT_EVENTS);
        tool.tried.push(Tried { way: way.clone(), arguments, seen: Seen { result: Value::Null, ..seen } });
        tool.tried.last()
    }

    /// `None` if it was not made.
    pub(super) async fn send(
        &mut self,
        executor: &mut impl Executor,
        at: usize,
        way: &Way,
        built: Built,
        probe: Option<Probe>,
    ) -> Option<Seen> {
        let tool = &mut self.tools[at];
        let is_users = way.given.is_some();
        let texts = strings_in(&built.value);
        let guessed =
            texts.filter(|text| !is_users && text.contains('.') && self.memory.has(text) && !text.contains("sample"));
        let suggested = built.suggested.into_iter().chain(guessed.map(String::from)).collect();
        let mut arguments = built.value;
        let (method, params) = tool.request(&mut arguments);
        let is_an_edge = way.recipe.picks.keys().any(|fork| fork.kind == ForkKind::Edge);
        let depth = match () {
            () if is_an_edge || self.is_exploring => Depth::Deep,
            () if is_users && probe.is_none() || tool.calls == 0 => Depth::Quick,
            () => Depth::Standard,
        };
        let (subject, outcome) = (tool.subject(), Outcome::Crashed);
        let call = Call { subject, arguments, outcome, reply: String::new(), probe, suggested, is_users };
        let seen = executor.call(PlannedCall { call, method, params, replies: way.replies, depth }).await;
        self.is_server_gone = seen.is_none();
        let seen = seen?;
        tool.calls += 1;
        tool.failures += usize::from(seen.has_ended_the_server());
        self.is_cold |= seen.has_ended_the_server();
        let done = seen.events.iter().filter(|event| event.error.is_none());
        done.flat_map(|event| event.action.changed_paths()).for_each(|path| executor.restore(path));
        Some(seen)
    }

    pub(super) fn is_done_with(&self, at: usize) -> bool {
        self.tools[at].failures >= MOST_FAILURES || self.is_server_gone || Instant::now() > self.turn_ends
    }

    /// Makes again what a restart or a destroyer took away.
    pub(super) async fn warm_up(&mut self, executor: &mut impl Executor) {
        if !std::mem::take(&mut self.is_cold) || self.warm_ups >= MOST_WARM_UPS || !self.planner.is_sealed {
            return;
        }
        self.warm_ups += 1;
        for at in 0..self.tools.len() {
            let tool = &self.tools[at];
            let is_needed = tool.role == Role::Creator && tool.failures == 0 && self.planner.depth != Depth::Quick;
            if let Some(way) = tool.working_way().filter(|_| is_needed).cloned() {
                Box::pin(self.call(executor, at, &way)).await;
            }
        }
    }
}
