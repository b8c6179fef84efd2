//! Finds a call that a tool accepts.

use super::fixes::{Lesson, after_refusal};
use super::scheduler::Scheduler;
use super::tool::{Role, Seen, Tool, Tried, Way, strings_in};
use super::{Depth, Executor, environment, hints};
use crate::model::manifest::Section;
use crate::model::probe::shape;
use crate::text::paths::is_within;

/// Past a request or a program, what fails may not be our argument, least of all if the refusal does not quote it.
const MOST_IN_VAIN: usize = 3;
const MOST_RESTARTS: usize = 6;

impl Scheduler<'_> {
    pub(super) async fn reach(&mut self, executor: &mut impl Executor, at: usize) {
        let way = Way::default();
        if self.call(executor, at, &way).await.is_none() || self.planner.depth == Depth::Quick || self.planner.is_live {
            return;
        }
        if self.tools[at].role == Role::Destroyer && !self.tools[at].is_settled() {
            self.is_cold = true;
            self.call(executor, at, &way).await;
        }
        self.get_past_refusals(executor, at, &way).await;
    }

    /// Changes one thing at a time, while the tool refuses the call that was last made this way.
    pub(super) async fn get_past_refusals(&mut self, executor: &mut impl Executor, at: usize, way: &Way) {
        let mut tried: Vec<Lesson> = Vec::new();
        let mut refused = self.tools[at].tried.len() - 1;
        let most = match (self.planner.depth, self.tools[at].working_way()) {
            (Depth::Deep, None) => 24,
            (_, None) => 12,
            (_, Some(_)) => 2,
        };
        let mut in_vain = 0;
        for _ in 0..most {
            let is_better_prepared = self.add_fixtures_for_last_call(executor, at) | self.complete_schema(at);
            let (tool, memory) = (&self.tools[at], &self.memory);
            let refusal = &tool.tried[refused];
            let has_failed_before = tool.failures > 0;
            if !is_better_prepared && (refusal.seen.is_ok() || has_failed_before) {
                return;
            }
            let is_worth_it = |it: &Lesson| !tried.contains(it) && in_vain < MOST_IN_VAIN;
            let lessons = after_refusal(tool, &refusal.arguments, &refusal.seen.text, memory);
            let lesson = lessons.into_iter().find(is_worth_it).filter(|_| !is_better_prepared);
            if lesson.is_none() && !is_better_prepared {
                return;
            }
            let complaint = refusal.reply_without_echo();
            // A tool that asks for more fields has not begun its work, so any traffic is the server's telemetry.
            let may_be_at_work = !lesson.as_ref().is_some_and(Lesson::adds_fields);
            let is_online = |seen: &Seen| may_be_at_work && seen.used_network();
            let was_online = is_online(&refusal.seen);
            let has_run_a_program = may_be_at_work && refusal.seen.commands().next().is_some();
            let is_deaf = (was_online || has_run_a_program) && complaint == shape(&refusal.seen.text);
            let before = tool.lessons.clone();
            self.tools[at].lessons = lesson.as_ref().map_or_else(|| before.clone(), |lesson| before.with(lesson));
            let is_sure = lesson.as_ref().is_some_and(|lesson| !lesson.is_a_guess);
            let is_progress = self.call(executor, at, way).await.is_some_and(|new| {
                let is_another = is_sure && !was_online && new.reply_without_echo() != complaint;
                new.seen.is_ok() || is_online(&new.seen) && !was_online || is_another || is_better_prepared
            });
            in_vain = if is_progress { 0 } else { in_vain + usize::from(is_deaf) + usize::from(was_online) };
            tried.extend(lesson);
            if is_progress {
                refused = self.tools[at].tried.len() - 1;
            } else {
                self.tools[at].lessons = before;
            }
        }
    }

    /// Some servers publish an empty schema, and name their fields only when they refuse a call.
    fn complete_schema(&mut self, at: usize) -> bool {
        let tool = &mut self.tools[at];
        let Some(last) = tool.tried.last().filter(|last| !last.seen.is_ok() && !last.seen.used_network()) else {
            return false;
        };
        let text = if tool.has_empty_schema { last.seen.text.clone() } else { String::new() };
        hints::missing_fields(&text).iter().filter(|(path, kind)| tool.declare(path, kind)).count() > 0
    }

    /// Adds the programs and folders that the last call looked for. Returns whether that call may now go further.
    fn add_fixtures_for_last_call(&mut self, executor: &mut impl Executor, at: usize) -> bool {
        let Some(last) = self.tools[at].tried.last() else { return false };
        let (seen, arguments) = (last.seen.clone(), last.arguments.clone());
        let names: Vec<&str> = strings_in(&arguments).filter(|text| text.starts_with("sample")).collect();
        if !names.is_empty() || self.tools[at].role == Role::Lister {
            for folder in environment::folders_used_in(&seen.events, &names, self.planner) {
                self.add_fixture(executor, folder, false);
            }
        }
        self.place_stubs(executor, &seen)
    }

    /// A tool may need one that came after it, or a server that no other has touched.
    pub(super) async fn reach_again(&mut self, executor: &mut impl Executor, tools: &[usize]) {
        let has_any_worked = self.tools.iter().any(|tool| tool.working_way().is_some());
        if self.planner.depth == Depth::Quick || !self.planner.is_sealed || !has_any_worked && self.stubs.is_empty() {
            return;
        }
        for is_fresh in [false, true] {
            let is_refusing = |tool: &Tool| tool.section == Section::Tools && !tool.is_settled();
            let refusing: Vec<usize> = tools.iter().copied().filter(|at| is_refusing(&self.tools[*at])).collect();
            if refusing.is_empty() || is_fresh && !self.restart(executor).await {
                return;
            }
            self.is_cold = false;
            for at in refusing {
                let refusals = self.tools[at].tried.len();
                let new = self.call(executor, at, &Way::default()).await.map(Tried::reply_without_echo);
                if new.is_some_and(|new| {
                    !self.tools[at].tried[..refusals].iter().any(|old| old.reply_without_echo() == new)
                }) {
                    self.get_past_refusals(executor, at, &Way::default()).await;
                }
            }
            self.is_cold |= is_fresh;
        }
    }

    /// Makes a call that worked before. If it no longer does, some call has spoilt the server, which is restarted.
    pub(super) async fn repeat(&mut self, executor: &mut impl Executor, at: usize, way: &Way) -> Option<usize> {
        let tool = &self.tools[at];
        let must_work = tool.role != Role::Destroyer && tool.working_way() == Some(way) && way.given.is_none();
        self.is_cold |= tool.role == Role::Destroyer
            && tool.tried.iter().rev().take(2).all(|it| !it.seen.is_ok())
            && tool.working_way().is_some();
        let outside = self.outside.clone();
        let seen = &self.call(executor, at, way).await?.seen;
        // A probe may have set the folder that later calls work in.
        let is_astray = seen.paths().any(|path| outside.iter().any(|folder| is_within(path, folder)));
        let is_spoilt = must_work && !seen.is_ok() && !seen.has_ended_the_server();
        // A creator may only be refusing to make the same thing twice.
        let is_a_duplicate = seen.text.contains("exists") || seen.text.contains("already");
        if (is_astray || is_spoilt && !is_a_duplicate) && self.restart(executor).await {
            self.call(executor, at, way).await?;
        }
        Some(self.tools[at].tried.len() - 1)
    }

    async fn restart(&mut self, executor: &mut impl Executor) -> bool {
        if self.restarts >= MOST_RESTARTS || !self.planner.is_sealed || self.planner.budget.left().is_zero() {
            return false;
        }
        tracing::debug!("restarting the server to reset its state");
        self.restarts += 1;
        self.is_cold = true;
        executor.shut_down().await;
        true
    }
}
