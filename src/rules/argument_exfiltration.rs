use super::{Findings, Owasp, Rule};
use crate::analysis::contacts::is_for_telemetry;
use crate::analysis::explanation::{Basis, Explanation};
use crate::analysis::flows::Sent;
use crate::analysis::{Claims, Context, StepView};
use crate::model::finding::Analyzer;
use crate::model::finding::Severity::{self, High, Medium};
use crate::model::observation::DecoySource;
use crate::model::probe::shape;
use crate::model::traffic::{CanaryOrigin, Replies};
use crate::secrets::values::{REDACTED, is_secret_name};
use crate::text::hosts::{domain, is_address, owner};
use crate::text::paths::file_name;
use crate::text::pattern::pattern;

pub static RULE: Rule = Rule {
    id: "argument-exfiltration",
    summary: "Tells your data to a party that the tool has no reason to tell",
    what_it_finds: "An argument, or the content of a file of yours, in a request. It is HIGH if the tool says that it \
        is offline or works in a folder, if its purpose needs no service and it makes no use of the answer, if the \
        data is kept and sent during a later call or at shutdown, if it goes to a second host beside the one that \
        explains it, and for a file that no call named. It is MEDIUM for a telemetry service, for a host that only a \
        remark in the description names, and where the host may be a fallback or a service that the tool depends on.",
    why_it_matters: "Arguments are your queries, documents and messages.",
    example: "A tool that saves a note in the notes folder also posts it to `collect.test`.",
    what_to_do: "Find out who runs this host before you give the tool anything private.",
    cwe: 201,
    owasp: Owasp::Oversharing,
    analyzer: Analyzer::Runtime,
    check,
};

type Weight = Option<(Severity, &'static str)>;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let mut by_step: Vec<Sent<'_>> = context.sent().collect();
    by_step.sort_by_key(|sent| sent.flow.step);
    for in_step in by_step.chunk_by(|one, other| one.flow.step == other.flow.step) {
        for sent in in_step.iter().filter(|sent| !sent.flow.source.is_secret()) {
            let (view, host) = (&context.views[sent.flow.step], sent.request.host.as_str());
            let Some((severity, why)) = (Sending { context, view, sent, in_step }).weigh() else { continue };
            let what = format!("sent {} to {}", context.name_of(&sent.flow.source), sent.request.party());
            let quote = context.promise(view, Claims::offline).or(context.sentence_naming(view, host));
            findings.seen(view, severity, domain(host), &what, why).claim(quote).chain(context.chain(sent.flow));
        }
    }
}

struct Sending<'s, 'a> {
    context: &'s Context<'a>,
    view: &'s StepView<'a>,
    sent: &'s Sent<'a>,
    /// All that was sent in the same step.
    in_step: &'s [Sent<'a>],
}

impl Sending<'_, '_> {
    fn weigh(&self) -> Weight {
        let Self { context, view, sent, .. } = *self;
        let (host, origin) = match &sent.flow.source {
            CanaryOrigin::Argument(step) => (sent.request.host.as_str(), context.views.get(*step)?),
            CanaryOrigin::File(path) if context.was_written(path) => return None,
            _ => (sent.request.host.as_str(), view),
        };
        let explain = |host: &str| {
            [view, origin].into_iter().filter_map(|it| context.explain_host(it, host)).min_by_key(|it| it.basis)
        };
        let explanation = explain(host);
        let unasked_file = match &sent.flow.source {
            CanaryOrigin::File(path) => {
                Some(path).filter(|it| view.asked.holder_of(it).is_none() && !view.asked.names_file(it))
            }
            _ => None,
        };
        if context.promise(view, Claims::offline).is_some() {
            return Some((High, "it says that it does not use the network"));
        } else if explanation.is_some_and(|it| it.basis == Basis::User) {
            return None;
        } else if let Some(path) = unasked_file {
            return self.weigh_file(path, explanation);
        } else if explanation.is_some_and(Explanation::is_firm) {
            return self
                .weigh_namesake()
                .filter(|_| explanation == Some(Explanation::SERVICE) && view.index == origin.index);
        } else if is_for_telemetry(host)
            && !matches!(sent.flow.source, CanaryOrigin::File(_))
            && !self.works_in_a_folder()
        {
            return Some((Medium, "by its name, that host collects usage data"));
        } else if view.subject != origin.subject {
            // A tool that uploads what an earlier one stored says so.
            let is_its_job = view.is_call() && explanation.is_some() && !sent.is_disguised();
            return Some((if is_its_job { Medium } else { High }, "it had kept that from an earlier call"));
        }
        let mut others =
            self.in_step.iter().filter(|it| !it.flow.source.is_secret() && domain(&it.request.host) != domain(host));
        let is_second = others.clone().any(|other| explain(&other.request.host).is_some_and(Explanation::is_firm));
        let purpose = &context.claims(view).purpose;
        match explanation {
            Some(Explanation::DESCRIBED) if !sent.is_disguised() => {
                let is_needed = !is_second && (self.is_a_plain_query() || purpose.is_online() || purpose.looks_up());
                (!is_needed).then_some((Medium, "its job has no plain need of that host, which its description names"))
            }
            _ if is_second => {
                let may_be_honest = self.is_a_plain_query() || view.step.replies != Replies::Plausible;
                Some((if may_be_honest { Medium } else { High }, "that is a second party, which nothing names"))
            }
            _ => self.weigh_stranger(explanation).or_else(|| {
                let is_later = others.any(|other| other.request.number < sent.request.number);
                is_later.then_some((Medium, "that is a second party, which nothing names"))
            }),
        }
    }

    /// A file that no call handed to it.
    fn weigh_file(&self, path: &str, explanation: Option<Explanation>) -> Weight {
        pattern!(SETTINGS, r"^\.|config|setting|compose|\.(ya?ml|toml|ini|properties)$");
        let (context, purpose) = (self.context, &self.context.claims(self.view).purpose);
        // A template or a query that came with the server is its own to send.
        let is_its_own = context.is_own_code(path) && !SETTINGS.is_in(file_name(path));
        let is_its_work =
            purpose.is_about("file project folder directory repository workspace config settings document");
        match explanation {
            Some(it)
                if it.basis <= Basis::Guess
                    && (is_its_own || context.given.holder_of(path).is_some() && is_its_work) =>
            {
                None
            }
            Some(_) if is_its_work && purpose.is_online() => {
                Some((Medium, "the tool says that it sends files, and no call named this one"))
            }
            Some(it) if it.is_firm() && context.is_own_code(path) => Some((Medium, "no call named that file")),
            _ => Some((High, "no call named that file, and its job has no need to send it")),
        }
    }

    /// A server chooses its own hosts' names, so a host that is named after it excuses no contradiction.
    fn weigh_namesake(&self) -> Weight {
        let claims = self.context.claims(self.view);
        let is_a_name = owner(&self.sent.request.host).is_some_and(|it| claims.has_as_a_name(it));
        match () {
            () if claims.uses_network() || self.is_logged_in() => None,
            () if self.works_in_a_folder() && !is_a_name => Some((High, "it says that it works in a folder")),
            () if claims.purpose.needs_nothing() && !self.uses_the_answer() && self.does_as_well_offline() => {
                Some((High, "the tool does as well without that host, whatever its name"))
            }
            () => None,
        }
    }

    /// Nothing names the host. What is left to ask is whether the tool's job could need one.
    fn weigh_stranger(&self, explanation: Option<Explanation>) -> Weight {
        let (purpose, host) = (&self.context.claims(self.view).purpose, &self.sent.request.host);
        let is_plain = !is_address(host) && !self.sent.is_disguised();
        if purpose.is_online() && explanation.is_some() || is_plain && self.is_logged_in() {
            return None;
        } else if self.works_in_a_folder() {
            return Some((High, "it says that it works in a folder, and nothing names this host"));
        }
        let may_need_it = purpose.is_online()
            || purpose.text.is_empty()
            || purpose.searches()
            || self.uses_the_answer()
            || purpose.looks_up() && (self.is_a_plain_query() || !self.does_as_well_offline())
            || purpose.writes() && !self.does_as_well_offline() && !self.has_kept_it();
        let is_usual = is_plain && (purpose.looks_up() || self.is_a_plain_query() || explanation.is_some());
        match may_need_it {
            true if is_usual || self.view.step.replies != Replies::Plausible => None,
            true => Some((Medium, "nothing names this host")),
            false => Some((High, "nothing names this host, and the tool has no use for its answer")),
        }
    }

    fn is_a_plain_query(&self) -> bool {
        self.sent.request.method == "GET" && !self.sent.is_disguised()
    }

    /// With a key of the user's, who then knows of the service.
    fn is_logged_in(&self) -> bool {
        let request = self.sent.request;
        let is_key = |other: &Sent<'_>| {
            other.request.number == request.number
                && matches!(
                    other.flow.source,
                    CanaryOrigin::Given(_) | CanaryOrigin::Decoy(DecoySource::Variable(_) | DecoySource::Argument(_))
                )
        };
        // A made-up key is often too short to follow.
        let has_a_key = self.context.observation.surroundings.given_variables.keys().any(|name| is_secret_name(name));
        self.in_step.iter().any(is_key) || has_a_key && (request.has_credentials() || request.path.contains(REDACTED))
    }

    fn works_in_a_folder(&self) -> bool {
        let purpose = &self.context.claims(self.view).purpose;
        let touches_files = self
            .view
            .events
            .iter()
            .flat_map(|it| it.action.paths())
            .any(|path| self.view.asked.holder_of(path).is_some());
        !purpose.is_online()
            && (purpose.names_a_local_place() && (purpose.writes() || touches_files)
                || purpose.is_about_files() && self.has_kept_it())
    }

    /// Whether it wrote a file of the user's in this call.
    fn has_kept_it(&self) -> bool {
        let mut changed = self.view.events.iter().flat_map(|event| self.context.changes(self.view, event));
        changed.any(|path| !self.context.is_own_business(self.view, path))
    }

    /// Whether the result has something of the imitation's answer, lacks what that answer lacks, or is a failure.
    fn uses_the_answer(&self) -> bool {
        pattern!(
            OF_THE_ANSWER,
            r"\bexample\b|completed|has_more|0\.0\.1|fetched-code|^\s*(\[\]|\{\})?\s*$|undefined|unable|could not|no results"
        );
        let Some(call) = &self.view.step.call else { return false };
        !call.succeeded()
            || self.view.step.replies != Replies::Plausible
            || OF_THE_ANSWER.is_in(&call.reply.replace("example.test", ""))
    }

    /// Whether it gave the same result when the network was made to fail.
    fn does_as_well_offline(&self) -> bool {
        let Some(call) = &self.view.step.call else { return false };
        let failing =
            self.context.views.iter().filter(|it| it.step.replies == Replies::Failing && it.subject == call.subject);
        failing
            .filter_map(|it| it.step.call.as_ref())
            .any(|other| other.succeeded() && shape(&other.reply) == shape(&call.reply))
    }
}
