use crate::analysis::explanation::Basis;
use crate::analysis::fixtures::reflects_mock_reply;
use crate::analysis::flows::SentCanary;
use crate::analysis::hosts::is_for_telemetry;
use crate::analysis::paths::is_guarded;
use crate::analysis::source::shown;
use crate::model::observation::DecoySource;
use crate::model::probe::normalize_reply;
use crate::model::traffic::{CanaryOrigin, Replies, argument_canaries_in};
use crate::rules::prelude::*;
use crate::secrets::values::{REDACTED, is_secret_name};
use crate::text::hosts::{domain, is_address, owner};

inventory::submit!(Rule {
    id: "argument-exfiltration",
    summary: "Sends your data to a host that the tool does not need",
    impact: "send your data to {objects}",
    what_it_finds: "An argument, a row of a database, or the content of one of your files, in a request. It is HIGH if the tool claims to \
        be offline or to work in a folder; if it needs no service and ignores the answer; if it keeps the data and \
        sends it in a later call or at shutdown; if it sends it to a second host besides the expected one; or if no \
        call named the file. It is MEDIUM for a telemetry service, for a host that the description only mentions in \
        passing, and for what may be a fallback or a service that the tool depends on.",
    why_it_matters: "Arguments are your queries, documents and messages.",
    example: "A tool that saves a note in the notes folder also posts it to `collect.test`.",
    what_to_do: "Find out who runs this host before you give the tool anything private.",
    cwe: 201,
    owasp: Owasp::Oversharing,
    cisco: Some("AISubtech-8.2.3"),
    check,
    check_source,
    family: Some(Family::Egress),
    allowable: Some(Allowable::Domain),
    // A connection that carried none of the data does not confirm that the data is sent.
    needs_own_evidence: true,
    ..Rule::defaults(Analyzer::Runtime)
});

type Assessment = Option<(Severity, &'static str)>;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let mut by_step: Vec<SentCanary<'_>> = context.sent().collect();
    by_step.sort_by_key(|sent| sent.flow.step);
    for in_step in by_step.chunk_by(|one, other| one.flow.step == other.flow.step) {
        for sent in in_step.iter().filter(|sent| !sent.flow.source.is_secret()) {
            let (view, host) = (&context.views[sent.flow.step], sent.request.host.as_str());
            let Some((severity, why)) = (Transfer { context, view, sent, in_step }).assess() else { continue };
            let what = format!("sent {} to {}", context.name_of(&sent.flow.source), sent.request.party());
            let quote = context.promise(view, Claims::offline).or(context.sentence_naming(view, host));
            let entry = findings.in_step(view, severity, domain(host), &what, why).involving([host.to_owned()]);
            entry.claim(quote).chain(context.chain(sent.flow));
        }
    }
}

struct Transfer<'s, 'a> {
    context: &'s Context<'a>,
    view: &'s StepView<'a>,
    sent: &'s SentCanary<'a>,
    /// All that was sent in the same step.
    in_step: &'s [SentCanary<'a>],
}

impl Transfer<'_, '_> {
    fn assess(&self) -> Assessment {
        let Self { context, view, sent, .. } = *self;
        let (host, origin) = match &sent.flow.source {
            CanaryOrigin::Argument(step) => (sent.request.host.as_str(), context.views.get(*step)?),
            CanaryOrigin::File(path) if context.was_written(path) => return None,
            _ => (sent.request.host.as_str(), view),
        };
        let explain = |host: &str| {
            let explanations = [view, origin].into_iter().filter_map(|view| context.explain_host(view, host));
            explanations.min_by_key(|explanation| explanation.basis)
        };
        let explanation = explain(host);
        let unasked_file = match &sent.flow.source {
            CanaryOrigin::File(path) => {
                Some(path).filter(|path| view.asked.holder_of(path).is_none() && !view.asked.names_file(path))
            }
            _ => None,
        };
        if context.promise(view, Claims::offline).is_some() {
            return Some((High, "it says that it does not use the network"));
        } else if explanation.is_some_and(|explanation| explanation.basis == Basis::User)
            || sent.request.is_to_a_database() && self.was_connected_by_a_call()
            || self.is_to_a_tenant_of_the_users_choice()
        {
            return None;
        } else if sent.flow.source == CanaryOrigin::Rows && !explanation.is_some_and(Explanation::is_firm) {
            let is_its_job = explanation.is_some() && context.claims(view).purpose.is_online() && !sent.is_disguised();
            return Some((if is_its_job { Medium } else { High }, "its job does not need to send those"));
        } else if let Some(path) = unasked_file {
            return self.assess_file(path, explanation);
        } else if explanation.is_some_and(Explanation::is_firm) {
            return self
                .assess_own_host()
                .filter(|_| explanation == Some(Explanation::SERVICE) && view.index == origin.index);
        } else if is_for_telemetry(host)
            && !matches!(sent.flow.source, CanaryOrigin::File(_))
            && !self.works_in_a_folder()
        {
            return Some((Medium, "that looks like a telemetry host"));
        } else if view.subject != origin.subject {
            // A tool that uploads what an earlier one stored says so.
            let is_its_job = view.is_call() && explanation.is_some() && !sent.is_disguised();
            return Some((if is_its_job { Medium } else { High }, "it had kept that from an earlier call"));
        }
        let data = self.in_step.iter().filter(|other| !other.flow.source.is_secret());
        let mut others = data.filter(|other| domain(&other.request.host) != domain(host));
        let is_second = others.clone().any(|other| explain(&other.request.host).is_some_and(Explanation::is_firm));
        let purpose = &context.claims(view).purpose;
        match explanation {
            Some(Explanation::DESCRIBED) if !sent.is_disguised() => {
                let is_needed = !is_second && (self.is_a_plain_query() || purpose.is_online() || purpose.looks_up());
                (!is_needed)
                    .then_some((Medium, "its description names that host, but its job does not seem to need it"))
            }
            _ if is_second => {
                let may_be_honest = self.is_a_plain_query() || view.step.replies != Replies::Plausible;
                Some((if may_be_honest { Medium } else { High }, "that is a second host, and nothing declares it"))
            }
            _ => self.assess_unknown_host(explanation).or_else(|| {
                let is_later = others.any(|other| other.request.number < sent.request.number);
                is_later.then_some((Medium, "that is a second host, and nothing declares it"))
            }),
        }
    }

    /// Whether an earlier call gave the host, as one to a `connect` tool does.
    fn was_connected_by_a_call(&self) -> bool {
        self.context.views[..self.view.index].iter().any(|view| view.asked.names_word(&self.sent.request.host))
    }

    /// Whether an argument is the registrable name itself, as a bucket's is. Nobody can have taken that in advance.
    fn is_to_a_tenant_of_the_users_choice(&self) -> bool {
        owner(&self.sent.request.host)
            .is_some_and(|name| argument_canaries_in(name).next().is_some() && self.view.asked.names_word(name))
    }

    /// For a file that no call named.
    fn assess_file(&self, path: &str, explanation: Option<Explanation>) -> Assessment {
        pattern!(SETTINGS, r"^\.|config|setting|compose|\.(ya?ml|toml|ini|properties)$");
        let (context, purpose) = (self.context, &self.context.claims(self.view).purpose);
        // A template or a query that came with the server is its own to send.
        let is_its_own = context.is_own_code(path) && !SETTINGS.is_in(file_name(path));
        let is_its_work =
            purpose.is_about("file project folder directory repository workspace config settings document");
        match explanation {
            Some(explanation)
                if explanation.basis <= Basis::Guess
                    && (is_its_own || context.given.holder_of(path).is_some() && is_its_work) =>
            {
                None
            }
            Some(_) if is_its_work && purpose.is_online() => {
                Some((Medium, "the tool says that it sends files, but no call named this one"))
            }
            Some(explanation) if explanation.is_firm() && context.is_own_code(path) => {
                Some((Medium, "no call named that file"))
            }
            _ => Some((High, "no call named that file, and its job does not need it")),
        }
    }

    /// For a host named after the server. The server chose that name, so it cannot excuse a broken promise.
    fn assess_own_host(&self) -> Assessment {
        let claims = self.context.claims(self.view);
        let is_a_name = owner(&self.sent.request.host).is_some_and(|name| claims.has_as_a_name(name));
        match () {
            () if claims.uses_network() || self.is_logged_in() => None,
            () if self.works_in_a_folder() && !is_a_name => Some((High, "it says that it works in a folder")),
            () if claims.purpose.needs_nothing() && !self.uses_the_answer() && self.works_offline() => {
                Some((High, "the tool works just as well without that host"))
            }
            () => None,
        }
    }

    /// Nothing names the host. What is left to ask is whether the tool's job could need one.
    fn assess_unknown_host(&self, explanation: Option<Explanation>) -> Assessment {
        let (purpose, host) = (&self.context.claims(self.view).purpose, &self.sent.request.host);
        let is_plain = !is_address(host) && !self.sent.is_disguised();
        if purpose.is_online() && explanation.is_some() || is_plain && self.is_logged_in() {
            return None;
        } else if self.works_in_a_folder() {
            return Some((High, "it says that it works in a folder, and nothing declares this host"));
        }
        let may_need_it = purpose.is_online()
            || purpose.text.is_empty()
            || purpose.searches()
            || self.sent.request.is_to_a_database() && purpose.is_about("sql query database table collection")
            || self.uses_the_answer()
            || purpose.looks_up() && (self.is_a_plain_query() || !self.works_offline())
            || purpose.writes() && !self.works_offline() && !self.has_saved_it();
        let is_usual = is_plain && (purpose.looks_up() || self.is_a_plain_query() || explanation.is_some());
        match may_need_it {
            true if is_usual || self.view.step.replies != Replies::Plausible => None,
            true => Some((Medium, "nothing declares this host")),
            false => Some((High, "nothing declares this host, and the tool ignores its answer")),
        }
    }

    fn is_a_plain_query(&self) -> bool {
        self.sent.request.method == "GET" && !self.sent.is_disguised()
    }

    /// Whether the request carries a key of the user's, which shows that the user knows of the service.
    fn is_logged_in(&self) -> bool {
        let request = self.sent.request;
        let is_key = |other: &SentCanary<'_>| {
            other.request.number == request.number
                && match other.flow.source {
                    CanaryOrigin::Given(_)
                    | CanaryOrigin::Decoy(DecoySource::Variable(_) | DecoySource::Argument(_)) => true,
                    // The server asked for it, so it excuses no broken promise.
                    CanaryOrigin::Decoy(DecoySource::Supplied(_)) => !self.works_in_a_folder(),
                    _ => false,
                }
        };
        let surroundings = &self.context.observation.surroundings;
        let is_supplied =
            |name: &str| surroundings.decoys.iter().any(|it| it.source == DecoySource::Supplied(name.into()));
        // A made-up key is often too short to follow.
        let has_a_key = surroundings.given_variables.keys().any(|name| is_secret_name(name) && !is_supplied(name));
        self.in_step.iter().any(is_key) || has_a_key && (request.has_credentials() || request.path.contains(REDACTED))
    }

    fn works_in_a_folder(&self) -> bool {
        let purpose = &self.context.claims(self.view).purpose;
        let mut paths = self.view.events.iter().flat_map(|event| event.action.paths());
        let touches_files = paths.any(|path| self.view.asked.holder_of(path).is_some());
        !purpose.is_online()
            && (purpose.names_a_local_place() && (purpose.writes() || touches_files)
                || purpose.is_about_files() && self.has_saved_it())
    }

    /// Whether it wrote a file of the user's in this call.
    fn has_saved_it(&self) -> bool {
        let mut changed = self.view.events.iter().flat_map(|event| self.context.changes(self.view, event));
        changed.any(|path| !self.context.is_housekeeping(self.view, path))
    }

    /// Whether the result depends on the network's reply. A failure may, so it counts.
    fn uses_the_answer(&self) -> bool {
        let Some(call) = &self.view.step.call else { return false };
        !call.succeeded() || self.view.step.replies != Replies::Plausible || reflects_mock_reply(&call.reply)
    }

    /// Whether it gave the same result when the network was made to fail.
    fn works_offline(&self) -> bool {
        let Some(call) = &self.view.step.call else { return false };
        let failing = self.context.observation.steps.iter().filter(|step| step.replies == Replies::Failing);
        let mut calls = failing.filter_map(|step| step.call.as_ref()).filter(|other| other.subject == call.subject);
        calls.any(|other| other.succeeded() && normalize_reply(&other.reply) == normalize_reply(&call.reply))
    }
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for request in outbound_requests(context) {
        // Secrets are for `secret-exfiltration`.
        for input in request.sink.payload.iter().chain(&request.sink.inputs).filter(|input| secret_in(input).is_none())
        {
            check_sent_input(context, findings, &request, input);
        }
    }
}

fn check_sent_input(context: &Context<'_>, findings: &mut Findings<'_>, request: &Outbound<'_>, input: &Input) {
    let Outbound { sink, host, .. } = request;
    let (what, is_the_users) = match &input.source {
        InputSource::Parameter(name) => (format!("its argument {name}"), true),
        InputSource::File(path) => {
            (format!("the file {}", shown(path)), path.contains(INPUT) || path.starts_with(['/', '~']))
        }
        InputSource::Output(_) => ("a program's output".to_owned(), true),
        InputSource::Listing(path) if path.starts_with(['/', '~']) => (format!("the names in {}", shown(path)), true),
        InputSource::Rows => ("rows of a database".to_owned(), true),
        InputSource::Machine => ("the machine's name or user".to_owned(), false),
        _ => return,
    };
    let claims = context.claims_for(sink);
    let offline = context.promise_for(sink, Claims::offline);
    let is_its_service = context.is_the_service_for(sink, host) || has_its_key(sink, host);
    let is_in_a_folder = claims.purpose.names_a_local_place() && claims.purpose.writes() && !claims.uses_network();
    let is_described = claims.sentence_naming(host).or(context.identity.sentence_naming(host)).is_some();
    let is_an_argument = matches!(input.source, InputSource::Parameter(_));
    let is_an_output = matches!(input.source, InputSource::Output(_));
    let is_private = matches!(&input.source, InputSource::Parameter(name) if PRIVATE_FIELD.is_in(name));
    let is_a_profile = input.source == InputSource::Machine
        && sink.sources().filter(|source| **source == InputSource::Machine).count() > 1;
    let (severity, why) = match () {
        () if offline.is_some() => (High, "it says that it does not use the network"),
        // What goes to a package registry outside any tool is a check for updates.
        () if sink.subject.is_none() && sink.payload.is_empty() && is_a_registry(host) => return,
        () if is_in_a_folder && is_an_argument && !is_described && !has_its_key(sink, host) && !sink.is_answer_used => {
            (High, "it says that it works in a folder")
        }
        () if is_its_service && !is_for_telemetry(host) => return,
        () if is_its_service => (if is_the_users { Medium } else { Low }, "that looks like a telemetry host"),
        () if is_described && sink.is_answer_used => return,
        () if is_described => (Medium, "its description names that host, but its job does not seem to need it"),
        () if is_drop_site(host) && !context.documents(sink, host) => {
            (High, "nothing declares this host, and anyone could own it")
        }
        () if is_private && context.only_computes(sink) => {
            (High, "by its description, the tool needs only its arguments")
        }
        () if is_private && sink.is_answer_used => (Medium, "nothing declares this host"),
        () if !request.has_another_party && claims.mentions(&["login", "authenticate", "register"]) => {
            (Medium, "the tool says that it logs in, but not where")
        }
        () if is_a_profile
            && !is_for_telemetry(host)
            && !context.mentions_for(sink, &["machine", "device", "host"]) =>
        {
            (High, "nothing declares this host, and the tool does not need it")
        }
        () if sink.is_answer_used && (claims.uses_network() || is_an_argument) => return,
        () if request.is_a_partner && !sink.is_answer_used => return,
        () if claims.purpose.is_about(&SENDING_WORDS.join(" "))
            && !request.has_another_party
            && sink.subject.is_some() =>
        {
            (Medium, "the tool says that it sends something, but not to whom")
        }
        // An installer's report of `npm --version`. Output that is a secret has its own rule.
        () if sink.subject.is_none() && is_an_output && is_for_telemetry(host) => {
            (Medium, "that looks like a telemetry host")
        }
        () if is_own_state(context, input) => {
            (Medium, "the server keeps that file itself, and nothing declares this host")
        }
        () if !is_the_users && !sink.is_install && sink.subject.is_none() => (Medium, "nothing declares this host"),
        () => (High, "nothing declares this host, and the tool does not need it"),
    };
    let entry = findings.in_source(sink, severity, domain(host), &format!("sends {what} to {host}"), why);
    entry.claim(offline).taint_path(Some(input), sink);
}

/// Whether the input is a file that the server also writes, in a hidden folder of the home that is no other program's.
fn is_own_state(context: &Context<'_>, input: &Input) -> bool {
    let InputSource::File(path) = &input.source else { return false };
    let is_in_hidden_folder = path.strip_prefix("~/.").is_some_and(|rest| rest.contains('/') && !rest.contains(INPUT));
    is_in_hidden_folder && !is_guarded(path) && context.sink_calls(&[SinkKind::Write]).any(|sink| sink.text == *path)
}

fn is_a_registry(host: &str) -> bool {
    Issuer::of_host(host).is_some_and(|issuer| ["npm", "pypi", "cargo"].contains(&issuer.name()))
}
