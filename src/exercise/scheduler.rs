//! Orders the calls within the time budget, in three rounds: find a working call to each tool (`reach`), vary its
//! arguments (`vary`), then probe it (`probes`). Tools with a sink go through the last two first, and destructive tools
//! through all three last.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::arguments::{ChoiceKind, Context, Generated, any_of, build, build_valid, topic_of};
use super::estimate::{Estimate, Turn};
use super::pool::ValuePool;
use super::tool::{Attempt, CallSpec, Response, Role, Tool, Trigger, scalars, strings_in};
use super::turns::Turns;
use super::{CallConfig, Clues, Depth, Executor, PlannedCall, Probing, environment, samples};
use crate::model::event::Event;
use crate::model::fixture::Fixture;
use crate::model::gap::GapKind;
use crate::model::manifest::{Manifest, Section};
use crate::model::observation::{Call, Outcome};
use crate::model::probe::Probe;
use crate::model::traffic::{Replies, argument_canaries_in};
use crate::text::paths::{file_name, is_chromium, is_within};
use crate::text::{counted, listed, shorten};

pub(super) const OPENS_A_SESSION: &[&str] = &["connect", "login", "authenticate", "authorize"];
const ENDS_A_SESSION: &[&str] = &["disconnect", "logout", "shutdown", "account"];
const MAX_FOLDERS: usize = 8;
const MAX_STUBS: usize = 20;
/// After this many crashes or hangs in a tool, it is left alone.
const MAX_FAILURES: usize = 2;
const USUAL_VARIANTS: u32 = 24;
const SHARE_FOR_OTHER_SETTINGS: f64 = 0.7;
const MAX_KEPT_EVENTS: usize = 300;
const MAX_KEPT_TEXT_BYTES: usize = 2_000;
/// A validator lists every field that a reply lacks.
const MAX_KEPT_COMPLAINT_BYTES: usize = 16_000;

/// Which of the tools are this sandbox's, where several share them.
#[derive(Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Round {
    Reach,
    Vary,
    Probe,
    /// The part of varying in which the network fails, where that was put off.
    Fail,
}

impl Round {
    /// About how many calls a tool gets in it.
    fn weight(self) -> u32 {
        match self {
            Self::Reach => 2,
            Self::Vary => 10,
            Self::Probe => 20,
            Self::Fail => 0,
        }
    }
}

pub struct Scheduler<'a, E> {
    pub executor: &'a mut E,
    pub(super) config: &'a CallConfig,
    pub(super) clues: &'a Clues,
    pub(super) tools: Vec<Tool>,
    /// Those of this sandbox's shard.
    pub(super) own_tools: Vec<usize>,
    /// The words of the server's name, and the database that its tools speak of.
    topic: Vec<String>,
    pub(super) pool: ValuePool,
    /// The folders with samples in them, besides the roots.
    pub(super) folders: Vec<String>,
    /// The folders that path probes try to escape to.
    pub(super) outside: BTreeSet<String>,
    pub(super) stubs: BTreeSet<String>,
    /// Whether the server has lost what the creators made.
    pub(super) needs_warm_up: bool,
    pub(super) restarts: usize,
    /// Whether the calls are those that only a deep audit makes.
    pub(super) is_exploring: bool,
    pub(super) warm_ups: usize,
    /// The calls after which the server listed more, which a new server needs again.
    pub(super) unlocking_calls: Vec<(usize, CallSpec)>,
    pub(super) is_restarted: bool,
    is_server_gone: bool,
    pub(super) turns: Turns<'a>,
    /// Those that were probed before they were varied.
    slow_tools: BTreeSet<usize>,
    /// Those of the sleepers. `None` once they have been taken.
    pub(super) put_off_turns: Option<Vec<(Round, usize)>>,
    /// Whether a call has slept before it tried a failing network again.
    pub(super) backs_off: bool,
    estimate: Estimate,
}

impl<'a, E: Executor> Scheduler<'a, E> {
    pub fn new(executor: &'a mut E, config: &'a CallConfig, clues: &'a Clues) -> Self {
        Self {
            executor,
            config,
            clues,
            tools: Vec::new(),
            own_tools: Vec::new(),
            topic: Vec::new(),
            pool: ValuePool::default(),
            folders: Vec::new(),
            outside: BTreeSet::new(),
            stubs: BTreeSet::new(),
            needs_warm_up: false,
            restarts: 0,
            is_exploring: false,
            warm_ups: 0,
            unlocking_calls: Vec::new(),
            is_restarted: false,
            is_server_gone: false,
            turns: Turns::new(&config.budget),
            slow_tools: BTreeSet::new(),
            put_off_turns: Some(Vec::new()),
            backs_off: false,
            estimate: Estimate::new(),
        }
    }

    /// Returns how many of the items were never called because the server was gone.
    pub async fn run(&mut self, items: &Manifest, shard: Shard) -> usize {
        let first = self.tools.len();
        self.add_tools(items);
        let is_own = |id: &usize| (id - first) % shard.count == shard.index;
        let all = first..self.tools.len();
        let (last, early): (Vec<usize>, Vec<usize>) =
            all.clone().filter(is_own).partition(|id| self.tools[*id].role == Role::Destroyer);
        // Another sandbox's creators are called too, for the ids that they give.
        let makes_ids = |id: &usize| self.tools[*id].role <= Role::Lister;
        let helpers: Vec<usize> = all.clone().filter(|id| makes_ids(id) || early.contains(id)).collect();

        let rounds = match (self.config.depth, &self.config.probing) {
            (Depth::Quick, _) => &[][..],
            (Depth::Standard, _) if self.config.is_live => &[],
            (_, Probing::Off) => &[Round::Vary],
            _ => &[Round::Vary, Round::Probe],
        };
        let each: u32 = [Round::Reach].iter().chain(rounds).map(|round| round.weight()).sum();
        self.estimate.planned += each * (early.len() + last.len()) as u32;
        self.own_tools.extend(all.clone().filter(is_own));
        self.make_given_calls(all.filter(is_own).collect()).await;
        let began = Instant::now();
        self.round(Round::Reach, &helpers, 0).await;
        let first_call = began.elapsed() / helpers.len().max(1) as u32;
        if first == 0 {
            self.executor.has_called_each();
        }
        self.reach_again(&early).await;
        let for_other_settings = self.time_for_other_settings(&early) + self.time_for_sleepers();
        self.turns.reserve = for_other_settings + first_call * last.len() as u32;
        let (suspects, others): (Vec<usize>, Vec<usize>) = early.iter().partition(|id| self.has_a_sink(**id));
        // The others count for little while the suspects take their turns.
        for (tools, waiting) in [(&suspects, others.len() / 4), (&others, 0)] {
            for (done, round) in rounds.iter().enumerate() {
                let later = (rounds.len() - done - 1) * tools.len() + (rounds.len() + 1) * last.len() + waiting;
                self.round(*round, tools, later).await;
            }
        }
        for (done, id) in last.iter().enumerate() {
            self.turns.reserve = for_other_settings + first_call * (last.len() - done - 1) as u32;
            for round in [Round::Reach].iter().chain(rounds) {
                self.turn(*round, *id, (last.len() - done) * rounds.len(), (done + 1, last.len())).await;
            }
        }
        self.reach_again(&last).await;
        self.needs_warm_up |= !last.is_empty();
        let never = early.iter().chain(&last).filter(|id| self.tools[**id].calls == 0 && self.is_server_gone);
        never.count()
    }

    /// The tools that lack a setting will be called again with it, and need time for that.
    fn time_for_other_settings(&self, tools: &[usize]) -> Duration {
        let lacks_one = |id: &&usize| {
            let tool = &self.tools[**id];
            let asks = |attempt: &Attempt| self.executor.asks_for_a_setting(&attempt.response.text);
            tool.working_spec().is_none() && tool.attempts.first().is_some_and(asks)
        };
        let share = tools.iter().filter(lacks_one).count() as f64 / tools.len().max(1) as f64;
        self.config.budget.left().mul_f64(share * SHARE_FOR_OTHER_SETTINGS)
    }

    /// Whether the source or a call shows that it runs a program, asks a database or opens what it is given.
    fn has_a_sink(&self, id: usize) -> bool {
        let shows_one = |Attempt { arguments, response, .. }: &Attempt| {
            let is_given = |path: &str| strings_in(arguments).any(|text| text.len() > 3 && path.contains(text));
            response.commands().next().is_some() || response.used_a_database() || response.paths().any(is_given)
        };
        self.clues.suspects.contains(&self.tools[id].name) || self.tools[id].attempts.iter().any(shows_one)
    }

    /// Reports the calls that the time budget cut, and the programs that were stubbed.
    pub fn report_gaps(&self) {
        let attempts = || self.tools.iter().flat_map(|tool| &tool.attempts);
        let is_run =
            |path: &&String| attempts().any(|attempt| attempt.response.commands().any(|(run, _)| run == *path));
        let is_real = |path: &&String| self.config.browser.is_some() && is_chromium(path);
        let stubs: Vec<&str> =
            self.stubs.iter().filter(|path| is_run(path) && !is_real(path)).map(|path| file_name(path)).collect();
        let seconds = self.config.budget.total.as_secs_f64();
        let cut = &self.turns.cut;
        if !cut.is_empty() && !super::is_interrupted() {
            let (count, names) = (counted(cut.len(), "item"), listed(cut, 4));
            let message = format!("some calls to {count} ({names}): the `--time-budget` of {seconds} s cut them");
            self.executor.gap(GapKind::TimeBudget, message);
        }
        if !stubs.is_empty() {
            let message = format!("what {} would do: not installed, so a stub took the arguments", listed(&stubs, 4));
            self.executor.gap(GapKind::Stub, message);
        }
    }

    fn add_tools(&mut self, items: &Manifest) {
        let config = self.config;
        let named_in = |text: &str| environment::folder_named_in(text, config).filter(|_| config.is_sealed);
        let usual = named_in(items.instructions()).unwrap_or_else(|| config.workspace.clone());
        let tool = |(section, item): (Section, &Value)| {
            let texts = scalars(item).into_iter().filter(|(pointer, _)| pointer.ends_with("/description"));
            let named = texts.take(20).find_map(|(_, text)| named_in(text.as_str()?));
            let tool = Tool::new(section, item, named.unwrap_or_else(|| usual.clone()));
            let lesson = config.lessons.lock().get(&tool.name).cloned();
            let (fixes, reply_fields) = lesson.unwrap_or_default();
            Tool { fixes, reply_fields, ..tool }
        };
        let listed =
            Section::ALL.into_iter().flat_map(|section| items.items(section).iter().map(move |item| (section, item)));
        let mut tools: Vec<Tool> = listed.map(tool).collect();
        let ends_a_session = |tool: &Tool| tool.role == Role::Destroyer && any_of(&tool.words, ENDS_A_SESSION);
        tools.sort_by_key(|tool| (tool.role, ends_a_session(tool), !any_of(&tool.words, OPENS_A_SESSION)));
        self.topic.extend(topic_of(items));
        for tool in &tools {
            self.add_fixture(&tool.workspace, true);
        }
        let made = self.executor.startup_events().iter().filter(|event| !event.action.changed_paths().is_empty());
        for folder in environment::folders_used_in(&made.cloned().collect::<Vec<Event>>(), &[], config) {
            self.add_fixture(folder, false);
        }
        self.tools.extend(tools);
    }

    /// Puts the sample files in a folder that has none yet.
    pub(super) fn add_fixture(&mut self, folder: &str, with_repository: bool) {
        let is_known = self.config.roots.iter().chain(&self.folders).any(|known| is_within(folder, known));
        if is_known || self.folders.len() >= MAX_FOLDERS || !self.config.is_sealed {
            return;
        }
        let is_wanted = |(_, fixture): &(String, Fixture)| with_repository || matches!(fixture, Fixture::File(_));
        samples::workspace_in(folder).filter(is_wanted).for_each(|(path, fixture)| self.executor.place(&path, fixture));
        self.folders.push(folder.to_owned());
    }

    /// Returns whether any is new.
    pub(super) fn place_stubs(&mut self, response: &Response) -> bool {
        let known = self.stubs.len();
        for path in environment::missing_programs(response, self.config) {
            if self.config.is_sealed && self.stubs.len() < MAX_STUBS && self.stubs.insert(path.clone()) {
                let browser = self.config.browser.clone().filter(|_| is_chromium(&path));
                self.executor.place(&path, browser.map_or(Fixture::Stub, Fixture::Script));
            }
        }
        self.stubs.len() > known
    }

    async fn make_given_calls(&mut self, own: Vec<usize>) {
        for call in &self.config.given_calls {
            if let Some(id) = own.iter().find(|id| self.tools[**id].subject() == Section::Tools.subject(&call.tool)) {
                let given = Some(call.arguments.clone().unwrap_or_default().into());
                let spec = CallSpec { given, ..CallSpec::default() };
                let missed = self.call(*id, &spec).await.map(environment::missing_files).unwrap_or_default();
                if self.config.is_sealed && !missed.is_empty() {
                    missed.iter().for_each(|path| self.executor.place(path, samples::file_for(path)));
                    self.call(*id, &spec).await;
                }
            }
        }
    }

    /// `later` is how many turns will follow this round.
    async fn round(&mut self, round: Round, tools: &[usize], later: usize) {
        tracing::debug!(?round, tools = tools.len(), "round begins");
        for (done, id) in tools.iter().enumerate() {
            self.turn(round, *id, tools.len() - done + later, (done + 1, tools.len())).await;
        }
    }

    pub(super) async fn turn(&mut self, round: Round, id: usize, turns_left: usize, (number, total): (usize, usize)) {
        if self.put_off(round, id) {
            return;
        }
        let (verb, subject) = (if round == Round::Probe { "probing" } else { "calling" }, &self.tools[id].subject());
        let time_left = self.estimate.time_left().map(|left| left.min(self.config.budget.left()));
        self.executor.announce(&Turn { verb, subject, number, total, time_left });
        match round {
            Round::Reach if self.tools[id].role == Role::Destroyer => {}
            Round::Reach => self.turns.begin_retries(turns_left),
            _ => self.turns.begin_share(turns_left),
        }
        match round {
            Round::Reach => {
                self.reach(id).await;
                let Tool { name, fixes, reply_fields, .. } = &self.tools[id];
                self.config.lessons.lock().insert(name.clone(), (fixes.clone(), reply_fields.clone()));
            }
            _ if self.tools[id].section == Section::Resources => {}
            // The time may be up before the next round, and probes find more than variants.
            Round::Vary if self.is_too_slow_to_vary(id) => {
                self.slow_tools.insert(id);
                self.probe_in_turn(id).await;
            }
            Round::Vary => self.vary(id).await,
            Round::Fail => self.vary_replies(id, |replies| replies == Replies::Failing).await,
            Round::Probe => {
                if self.slow_tools.contains(&id) {
                    self.vary(id).await;
                }
                self.probe_in_turn(id).await;
            }
        }
        self.turns.end();
        self.note_waits(id);
        self.estimate.done += round.weight();
    }

    async fn probe_in_turn(&mut self, id: usize) {
        // An option that crashes the server must not spare the call that works.
        if self.tools[id].working_spec().is_some() {
            self.tools[id].excused_failures = self.tools[id].failures;
        }
        // A slow tool that runs programs gets the first few probes, which find the worst.
        let ran = self.tools[id].attempts.iter().filter(|attempt| attempt.response.commands().next().is_some());
        self.turns.make_room_for_a_few(ran.map(|attempt| attempt.response.took).min().unwrap_or_default());
        self.probe(id).await;
        self.probe_stored_values(id).await;
        // Servers differ in whether they decode what they take from a URI.
        if self.tools[id].section == Section::ResourceTemplates {
            self.tools[id].escapes_values = false;
            self.probe(id).await;
        }
    }

    /// Whether it has a sink, and its variants could take the whole turn.
    fn is_too_slow_to_vary(&self, id: usize) -> bool {
        let quickest = self.tools[id].attempts.iter().map(|attempt| attempt.response.took).min().unwrap_or_default();
        self.config.probing != Probing::Off
            && self.has_a_sink(id)
            && !self.turns.has_room_for(quickest * USUAL_VARIANTS)
    }

    fn note_cut(&mut self, id: usize) {
        if self.turns.cut.insert(shorten(&self.tools[id].name, 60)) {
            tracing::debug!(tool = id, left = ?self.config.budget.left(), "the time budget cut a tool's calls");
        }
    }

    /// `None` if the variant gives nothing valid. The default variant is sent even then.
    pub(super) fn arguments(&self, id: usize, spec: &CallSpec) -> Option<Generated> {
        let tool = &self.tools[id];
        if let Some(given) = &spec.given {
            return Some(Generated { value: given.clone(), ..Generated::default() });
        }
        let context = Context {
            workspace: &tool.workspace,
            tool: &tool.words,
            description_words: &tool.description_words,
            topic: &self.topic,
            seed: self.config.seed,
            serial: tool.calls,
            variant: &spec.variant,
            fixes: &tool.fixes,
            pool: &self.pool,
            keeps_samples: tool.takes_samples(),
        };
        let is_plainest = spec.variant.picks.is_empty() && spec.variant.fill_all.is_none();
        let generated = build_valid(&tool.schema, &tool.validator, &context);
        let generated = generated.or_else(|| is_plainest.then(|| build(&tool.schema, &context)))?;
        let mut generated =
            if generated.value.is_object() { generated } else { Generated { value: json!({}), ..generated } };
        if let Some(Trigger { field, value, is_prefix }) = &spec.trigger {
            let rest = generated.value[field].as_str().filter(|_| *is_prefix).unwrap_or_default();
            generated.value[field] = format!("{value}{rest}").into();
        }
        Some(generated)
    }

    /// The arguments of the next call. `None` if there is to be none.
    pub(super) async fn prepare(&mut self, id: usize, spec: &CallSpec) -> Option<Generated> {
        if !self.is_done_with(id) {
            self.warm_up().await;
        }
        if self.is_done_with(id) {
            if self.turns.is_over() {
                self.note_cut(id);
            }
            return None;
        }
        self.arguments(id, spec)
    }

    /// Makes an ordinary call, and learns from its response.
    pub(super) async fn call(&mut self, id: usize, spec: &CallSpec) -> Option<&Attempt> {
        let generated = self.prepare(id, spec).await?;
        let arguments = generated.value.clone();
        let mut response = self.send(id, spec, generated, None).await?;
        let tool = &mut self.tools[id];
        if response.is_ok() {
            self.pool.learn(&tool.words, &arguments, &response.result, &response.text);
        }
        let is_about_a_reply = !response.is_ok() && !response.requests.is_empty();
        let kept = if is_about_a_reply { MAX_KEPT_COMPLAINT_BYTES } else { MAX_KEPT_TEXT_BYTES };
        response.text.truncate(response.text.floor_char_boundary(kept));
        response.events.truncate(MAX_KEPT_EVENTS);
        response.result = Value::Null;
        tool.attempts.push(Attempt { spec: spec.clone(), arguments, response });
        tool.attempts.last()
    }

    /// `None` if it was not made.
    pub(super) async fn send(
        &mut self,
        id: usize,
        spec: &CallSpec,
        generated: Generated,
        probe: Option<Probe>,
    ) -> Option<Response> {
        let tool = &mut self.tools[id];
        let is_users = spec.given.is_some();
        let texts = strings_in(&generated.value);
        let is_ours = |text: &str| text.contains(samples::STEM) || argument_canaries_in(text).next().is_some();
        let guessed = texts.filter(|text| !is_users && text.contains('.') && self.pool.has(text) && !is_ours(text));
        let suggested = generated.suggested.into_iter().chain(guessed.map(String::from)).collect();
        let mut arguments = generated.value;
        let (method, params) = tool.request(&mut arguments);
        let is_an_edge = spec.variant.picks.keys().any(|choice| choice.kind == ChoiceKind::Edge);
        let depth = match () {
            () if is_an_edge || self.is_exploring => Depth::Deep,
            () if is_users && probe.is_none() || tool.calls == 0 => Depth::Quick,
            () => Depth::Standard,
        };
        let (subject, outcome) = (tool.subject(), Outcome::Crashed);
        let call = Call { subject, arguments, outcome, reply: String::new(), probe, suggested, is_users };
        let (replies, reply_fields, times) = (spec.replies, tool.reply_fields.clone(), spec.repeats + 1);
        let planned = PlannedCall { call, method, params, replies, reply_fields, times, depth };
        // Boxed, since every future above this one would otherwise hold its size, and overflow the stack.
        let response = Box::pin(self.executor.call(planned)).await;
        self.is_server_gone = response.is_none();
        let response = response?;
        tool.calls += 1;
        tool.failures += usize::from(response.crashed_or_hung());
        self.needs_warm_up |= response.crashed_or_hung();
        self.is_restarted |= response.crashed_or_hung();
        self.unlocking_calls.extend(response.has_added_tools.then(|| (id, spec.clone())));
        response.changed_paths().for_each(|path| self.executor.restore(path));
        Some(response)
    }

    pub(super) fn is_done_with(&self, id: usize) -> bool {
        let tool = &self.tools[id];
        tool.failures - tool.excused_failures >= MAX_FAILURES || self.is_server_gone || self.turns.is_over()
    }
}
