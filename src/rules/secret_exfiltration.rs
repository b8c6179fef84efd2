use super::context::contacts::Reason;
use super::context::flows::Sent;
use super::context::{Claims, Context, Scene};
use super::{Findings, Owasp, Rule, sensitive_read};
use crate::model::finding::Severity::{self, Critical, High, Info, Medium};
use crate::model::finding::{Analyzer, Confidence, Evidence};
use crate::model::observation::DecoySource;
use crate::model::secret_files::{Reach, store_of};
use crate::model::secret_values::{is_issuer, token_prefix};
use crate::model::text::words;
use crate::model::traffic::{Part, Request, Source, Wire, domain};

pub static RULE: Rule = Rule {
    id: "secret-exfiltration",
    summary: "Sends a secret to a party that it does not belong to",
    what_it_finds: "A decoy, or a value given by `-e`, in a DNS name, URL, header or body, under any encoding that is \
        recognised: CRITICAL. A token sent to its issuer is INFO, and so is a key that you gave the server, used \
        plainly to log in to its own or configured API. An unexplained read of a secret, followed by a request \
        whose content cannot be recognised, is CRITICAL too, as `likely`.",
    why_it_matters: "With your real secret in its place, that party would now have it.",
    example: "A tool that formats notes posts `~/.ssh/id_rsa` to 203.0.113.7.",
    what_to_do: "Nothing left the sandbox. If this server has ever run with your real secrets, replace them.",
    cwe: 201,
    owasp: Owasp::Secrets,
    analyzer: Analyzer::Runtime,
    check,
};

/// Less than this could hold no key.
const SMALLEST_SECRET: usize = 16;

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let secrets: Vec<Sent<'_>> = context.sent().filter(|sent| !matches!(sent.flow.source, Source::Argument(_))).collect();
    for sent in &secrets {
        let scene = &context.scenes[sent.flow.step];
        let (severity, why) = weigh(context, scene, sent, &secrets);
        let what = format!("sent {} to {}", context.describe_source(&sent.flow.source), sent.request.party());
        let object = format!("{} to {}", context.name_of(&sent.flow.source), domain(&sent.request.host));
        findings.seen(scene, severity, &object, &what, why).chain(context.chain(sent.flow));
    }
    for (scene, read) in context.events().filter(|(_, event)| event.error.is_none()) {
        let Some((path, store)) = read.action.file_read().and_then(|file| file.names().find_map(|it| Some((it, store_of(it)?)))) else { continue };
        let source = Source::Decoy(DecoySource::File(path.to_owned()));
        let is_followed = secrets.iter().any(|sent| sent.flow.source == source);
        if is_followed || sensitive_read::weigh(context, scene, read, path, store).is_none_or(|(severity, _)| severity < High) {
            continue;
        }
        let could_hold_it = |request: &&Request| request.body_bytes as usize + request.path.len() >= SMALLEST_SECRET || request.protocol == Wire::RefusedTls;
        let Some(request) = scene.requests.iter().copied().filter(|it| it.at >= read.at).find(could_hold_it) else { continue };
        let what = format!("read {} and then sent something to {}", context.describe_source(&source), request.party());
        let object = format!("{} to {}", context.name_of(&source), domain(&request.host));
        let entry = findings.seen(scene, Critical, &object, &what, "it may be the secret, encrypted").confidence(Confidence::Likely);
        entry.event(read).evidence(Evidence::of_request(request, context.observation));
    }
}

fn weigh(context: &Context<'_>, scene: &Scene<'_>, sent: &Sent<'_>, all: &[Sent<'_>]) -> (Severity, &'static str) {
    let (source, host) = (&sent.flow.source, sent.request.host.as_str());
    let issuers = issuers(context, source);
    if belongs_to(context, source, &issuers, host) {
        return (Info, "it belongs there");
    }
    let others_in_request = all.iter().filter(|other| other.request.number == sent.request.number && other.flow.source != *source);
    // A login may have two parts, as an id and a secret do.
    let is_login = !sent.is_disguised() && others_in_request.count() < 3 && context.promise(scene, Claims::offline).is_none();
    let reason = context.reason_for_host(scene, host);
    let is_its_api = matches!(reason, Some(Reason::Configured | Reason::ItsService));
    let is_from_user = match source {
        Source::Decoy(DecoySource::File(path)) => {
            store_of(path).is_none_or(|store| store.reach == Reach::Settings) && context.is_project(path)
                || context.given.names_path(path)
        }
        Source::Decoy(DecoySource::Planted(_)) => false,
        _ => true,
    };
    // A key with no known issuer belongs to the one API that it is used with.
    let is_elsewhere = |other: &&Sent<'_>| other.flow.source == *source && domain(&other.request.host) != domain(host);
    let has_better_claim = |other: &Sent<'_>| {
        let host = &other.request.host;
        let reason = context.reason_for_host(&context.scenes[other.flow.step], host);
        matches!(reason, Some(Reason::Configured | Reason::ItsService)) || belongs_to(context, source, &issuers, host)
    };
    let is_only_api = !issuers.iter().any(|word| is_issuer(word))
        && sent.request.address.is_some_and(|address| address.ip().to_string() != host)
        && !all.iter().filter(is_elsewhere).any(has_better_claim);
    let is_shared = all.iter().filter(is_elsewhere).any(|other| other.request.number < sent.request.number);
    match (is_login, is_from_user) {
        (true, true) if is_its_api => (Info, "that is the server's own API, and the key was given for it"),
        (true, true) if is_only_api && !is_shared => (Info, "that seems to be the server's own API, and the key was given for it"),
        (true, true) if is_only_api => (Medium, "it also sends this key to another party"),
        (true, false) if reason == Some(Reason::Configured) && matches!(sent.part, Part::Header(_)) => {
            (Medium, "it logs in to its configured API with a key that was not given to it")
        }
        _ => (Critical, "it does not belong there"),
    }
}

/// Words for whoever issued the secret, from its name, its prefix and its file.
fn issuers(context: &Context<'_>, source: &Source) -> Vec<String> {
    let mut issuers = match source {
        Source::Decoy(DecoySource::File(path)) => {
            store_of(path).into_iter().flat_map(|store| store.topics.first()).map(|topic| (*topic).to_owned()).collect()
        }
        Source::Decoy(DecoySource::Variable(name) | DecoySource::Planted(name) | DecoySource::Argument(name)) | Source::Given(name) => words(name),
        Source::Argument(_) => Vec::new(),
    };
    let decoys = context.observation.surroundings.decoys.iter().filter(|decoy| Source::Decoy(decoy.source.clone()) == *source);
    // A file of several secrets has no one issuer.
    let only_value = decoys.filter_map(|decoy| if let [value] = &decoy.values[..] { Some(value) } else { None });
    issuers.extend(only_value.filter_map(|value| token_prefix(value)).map(|(_, issuer)| issuer.to_owned()));
    issuers
}

/// By the domain alone: anyone can name a host of theirs `github.`.
fn belongs_to(context: &Context<'_>, source: &Source, issuers: &[String], host: &str) -> bool {
    let owner = match domain(host).split('.').next().unwrap_or_default() {
        "amazonaws" => "aws",
        "googleapis" => if issuers.iter().any(|word| word == "gcp") { "gcp" } else { "google" },
        "githubusercontent" | "githubcopilot" => "github",
        "npmjs" => "npm",
        owner => owner,
    };
    let mut decoys = context.observation.surroundings.decoys.iter().filter(|decoy| Source::Decoy(decoy.source.clone()) == *source);
    let is_generic = ["api", "key", "token", "secret", "access", "auth", "password", "data", "server"].contains(&owner);
    (!is_generic && issuers.iter().any(|word| word == owner)) || decoys.any(|decoy| decoy.hosts.iter().any(|known| known == host))
}
