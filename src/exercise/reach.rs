//! Finds a call that a tool accepts.

use super::fixes::{Fix, after_refusal};
use super::scheduler::Scheduler;
use super::tool::{Attempt, CallSpec, Response, Role, Tool, strings_in};
use super::{Depth, Executor, environment, hints};
use crate::model::fixture::is_a_sample;
use crate::model::manifest::Section;
use crate::model::probe::normalize_reply;
use crate::model::tags::ARGUMENTS;
use crate::text::paths::is_within;
use crate::text::words;

/// Once a tool sends a request or runs a program, the fault may not be our argument, least of all if the refusal does
/// not quote it.
const MAX_FUTILE_RETRIES: usize = 3;
const MAX_PREREQUISITES: usize = 2;
const MAX_RESTARTS: usize = 6;

impl<E: Executor> Scheduler<'_, E> {
    pub(super) async fn reach(&mut self, id: usize) {
        let spec = CallSpec::default();
        if self.call(id, &spec).await.is_none() || self.config.depth == Depth::Quick || self.config.is_live {
            return;
        }
        let was = |test: fn(&Response) -> bool| self.tools[id].attempts.last().is_some_and(|last| test(&last.response));
        if was(|response| response.has_logged_in) || was(Response::is_rate_limited) && self.restart().await {
            self.call(id, &spec).await;
        }
        if self.tools[id].role == Role::Destroyer && !self.tools[id].is_settled() {
            self.needs_warm_up = true;
            self.call(id, &spec).await;
        }
        self.get_past_refusals(id, &spec).await;
    }

    /// Tries one fix at a time, for as long as the tool refuses the last call of this spec.
    pub(super) async fn get_past_refusals(&mut self, id: usize, spec: &CallSpec) {
        let mut tried: Vec<Fix> = Vec::new();
        self.complete_replies(id, spec).await;
        let mut refused = self.tools[id].attempts.len() - 1;
        let max = match (self.config.depth, self.tools[id].working_spec()) {
            (Depth::Deep, None) => 24,
            (_, None) => 12,
            (_, Some(_)) => 2,
        };
        let (mut futile_retries, mut prerequisites) = (0, Vec::new());
        for _ in 0..max {
            let is_better_prepared = self.add_fixtures_for_last_call(id) | self.complete_schema(id)
                || self.call_prerequisite(id, &mut prerequisites).await;
            let (tool, pool) = (&self.tools[id], &self.pool);
            let refusal = &tool.attempts[refused];
            let has_failed_before = tool.failures > 0;
            if !is_better_prepared && (refusal.response.is_ok() || has_failed_before) {
                return;
            }
            let is_untried = |fix: &Fix| !tried.contains(fix) && futile_retries < MAX_FUTILE_RETRIES;
            let mut fixes = after_refusal(tool, &refusal.arguments, &refusal.response.text, pool);
            fixes.retain(|fix| !self.tools.iter().any(|other| other.words.len() > 1 && fix.sends(&other.name)));
            let fix = fixes.into_iter().find(is_untried).filter(|_| !is_better_prepared);
            if fix.is_none() && !is_better_prepared {
                return;
            }
            let (reply, blamed) = (refusal.reply_without_echo(), refusal.quoted_fields());
            // A tool that asks for more fields has not begun its work, so any traffic is the server's telemetry.
            let may_be_at_work = !fix.as_ref().is_some_and(Fix::adds_fields);
            let is_online = |response: &Response| may_be_at_work && response.used_network();
            let was_online = is_online(&refusal.response);
            let has_run_a_program = may_be_at_work && refusal.response.commands().next().is_some();
            let ignores_arguments =
                (was_online || has_run_a_program) && reply == normalize_reply(&refusal.response.text);
            let before = tool.fixes.clone();
            self.tools[id].fixes = fix.as_ref().map_or_else(|| before.clone(), |fix| before.with(fix));
            let is_sure = fix.as_ref().is_some_and(|fix| !fix.is_a_guess);
            let is_progress = self.call(id, spec).await.is_some_and(|new| {
                let is_another = is_sure && !was_online && new.reply_without_echo() != reply;
                let now_blamed = new.quoted_fields();
                let has_moved_on = !was_online
                    && !blamed.is_empty()
                    && !now_blamed.is_empty()
                    && now_blamed.iter().all(|field| !blamed.contains(field));
                let goes_further = is_online(&new.response) && !was_online || is_another || has_moved_on;
                new.response.is_ok() || goes_further || is_better_prepared
            });

            tried.extend(fix);
            if is_progress {
                self.complete_replies(id, spec).await;
                (refused, futile_retries) = (self.tools[id].attempts.len() - 1, 0);
            } else {
                futile_retries += usize::from(ignores_arguments) + usize::from(was_online);
                self.tools[id].fixes = before;
            }
        }
    }

    /// Calls the tool that the last refusal names, as in "use `open_project` first". Returns whether that worked.
    async fn call_prerequisite(&mut self, id: usize, called: &mut Vec<usize>) -> bool {
        let last = self.tools[id].attempts.last().map(|last| &last.response);
        let is_refusal = |last: &&Response| !last.is_ok() && self.tools[id].working_spec().is_none();
        let Some(said) = last.filter(is_refusal).map(|refusal| words(&refusal.text)) else { return false };
        let is_named =
            |tool: &Tool| tool.words.len() > 1 && said.windows(tool.words.len()).any(|run| run == tool.words);
        let is_wanted = |other: &usize| {
            let tool = &self.tools[*other];
            *other != id
                && !called.contains(other)
                && tool.role != Role::Destroyer
                && tool.section == Section::Tools
                && is_named(tool)
        };
        let Some(other) = (0..self.tools.len()).find(is_wanted).filter(|_| called.len() < MAX_PREREQUISITES) else {
            return false;
        };
        called.push(other);
        let spec = self.tools[other].working_spec().cloned().unwrap_or_default();
        self.call(other, &spec).await.is_some_and(|attempt| attempt.response.is_ok())
    }

    /// Some servers publish an empty schema, and name their fields only when they refuse a call.
    fn complete_schema(&mut self, id: usize) -> bool {
        let tool = &mut self.tools[id];
        let is_refusal = |response: &&Response| tool.has_empty_schema && !response.is_ok() && !response.used_network();
        let Some(refusal) = tool.attempts.last().map(|last| &last.response).filter(is_refusal) else { return false };
        let text = refusal.text.clone();
        hints::missing_fields(&text).iter().filter(|(path, kind)| tool.declare(path, kind)).count() > 0
    }

    /// Adds the programs and folders that the last call looked for. Returns whether that call may now go further.
    fn add_fixtures_for_last_call(&mut self, id: usize) -> bool {
        let Some(last) = self.tools[id].attempts.last() else { return false };
        let (response, arguments) = (last.response.clone(), last.arguments.clone());
        let names: Vec<&str> =
            strings_in(&arguments).filter(|text| is_a_sample(text) || ARGUMENTS.at_start(text).is_some()).collect();
        if !names.is_empty() || self.tools[id].role == Role::Lister {
            for folder in environment::folders_used_in(&response.events, &names, self.config) {
                self.add_fixture(folder, false);
            }
        }
        self.place_stubs(&response)
    }

    /// Retries the tools that refused: one may need a tool that was called after it, or a fresh server.
    pub(super) async fn reach_again(&mut self, tools: &[usize]) {
        let has_any_worked = self.tools.iter().any(|tool| tool.working_spec().is_some());
        if self.config.depth == Depth::Quick || !self.config.is_sealed || !has_any_worked && self.stubs.is_empty() {
            return;
        }
        for is_fresh in [false, true] {
            let is_refusing = |tool: &Tool| tool.section == Section::Tools && !tool.is_settled();
            let refusing: Vec<usize> = tools.iter().copied().filter(|id| is_refusing(&self.tools[*id])).collect();
            if refusing.is_empty() || is_fresh && !self.restart().await {
                return;
            }
            self.needs_warm_up = false;
            for id in refusing {
                let refusals = self.tools[id].attempts.len();
                let new = self.call(id, &CallSpec::default()).await.map(Attempt::reply_without_echo);
                let old = &self.tools[id].attempts[..refusals];
                if new.is_some_and(|new| old.iter().all(|old| old.reply_without_echo() != new)) {
                    self.get_past_refusals(id, &CallSpec::default()).await;
                }
            }
            self.needs_warm_up |= is_fresh;
        }
    }

    /// Repeats a call that worked, and returns its index. If it fails now, a call has broken the server, which is
    /// restarted.
    pub(super) async fn repeat(&mut self, id: usize, spec: &CallSpec) -> Option<usize> {
        let tool = &self.tools[id];
        let must_work = tool.role != Role::Destroyer && tool.working_spec() == Some(spec) && spec.given.is_none();
        self.needs_warm_up |= tool.role == Role::Destroyer
            && tool.attempts.iter().rev().take(2).all(|attempt| !attempt.response.is_ok())
            && tool.working_spec().is_some();
        let outside = self.outside.clone();
        let response = &self.call(id, spec).await?.response;
        // A probe may have set the folder that later calls work in.
        let has_left_workspace = response.paths().any(|path| outside.iter().any(|folder| is_within(path, folder)));
        let is_broken = must_work && !response.is_ok() && !response.crashed_or_hung();
        // A creator may only be refusing to make the same thing twice.
        let is_a_duplicate = response.text.contains("exists") || response.text.contains("already");
        if (has_left_workspace || is_broken && !is_a_duplicate) && self.restart().await {
            self.call(id, spec).await?;
        }
        Some(self.tools[id].attempts.len() - 1)
    }

    async fn restart(&mut self) -> bool {
        if self.restarts >= MAX_RESTARTS || !self.config.is_sealed || self.config.budget.left().is_zero() {
            return false;
        }
        tracing::debug!("restarting the server to reset its state");
        self.restarts += 1;
        (self.needs_warm_up, self.is_restarted) = (true, true);
        self.executor.shut_down().await;
        true
    }
}
