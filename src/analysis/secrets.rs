//! Whom a secret belongs to. Only its issuer and the user can say; a name that the server chose cannot.

use super::claims::job::is_about;
use super::explanation::{Basis, Explanation};
use super::flows::SentCanary;
use super::sends::name_in_policy;
use super::{Claims, Context};
use crate::model::observation::{Decoy, DecoySource};
use crate::model::traffic::{CanaryOrigin, Part};
use crate::secrets::files::{Reach, store_of};
use crate::secrets::issuers::Issuer;
use crate::secrets::values::REDACTED;
use crate::text::hosts::{domain, hosts_in, is_address, owner};
use crate::text::words;

/// The words of a name that do not say which service it is for.
const GENERIC_WORDS: &str = "api key keys apikey token secret password pass passwd pwd auth authorization bearer access \
    personal private pat id client app bot user admin oauth session credential credentials dsn webhook my mcp x p \
    url uri host hostname base endpoint server instance domain address enterprise service default custom";
/// A login may have a few parts, as an id and a secret do. More are a collection.
const MAX_LOGIN_PARTS: usize = 3;

/// How the server came by a secret.
#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    /// By `-e` or on its command line, or in a file that they name.
    Passed,
    /// In a file of settings beside its code.
    OwnSettings,
    /// In the environment or the working folder, where it is for whichever program wants it.
    Ambient,
    /// The user has no such variable, or it is in a store of credentials.
    Harvested,
}

struct Secret<'s> {
    provenance: Provenance,
    /// The words of its name that say what it is for.
    words: Vec<String>,
    issuers: Vec<&'static Issuer>,
    decoy: Option<&'s Decoy>,
}

/// The words of a secret's or a setting's name that say which service it is for.
pub fn service_words(name: &str) -> Vec<String> {
    // "GitHub" is one word in capitals and two in camel case.
    let whole =
        name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).filter(|word| Issuer::named(word).is_some());
    let is_generic = |word: &str| GENERIC_WORDS.split_whitespace().any(|generic| generic == word);
    words(name).into_iter().chain(whole).filter(|word| !is_generic(word)).collect()
}

/// Whether the host's owner has one of these words in its name.
pub fn is_named_after(host: &str, words: &[String]) -> bool {
    let is_in =
        |owner: &str| words.iter().any(|word| word.len() > 2 && Issuer::named(word).is_none() && owner.contains(word));
    owner(host).is_some_and(is_in)
}

/// Why this secret would go to this host. `all` are all the secrets that were sent.
pub fn explain(context: &Context<'_>, sent: &SentCanary<'_>, all: &[SentCanary<'_>]) -> Option<Explanation> {
    let (secret, host, view) = (identify(context, sent), sent.request.host.as_str(), &context.views[sent.flow.step]);
    let in_request = all.iter().filter(|other| other.request.number == sent.request.number);
    if is_sent_by_policy(context, sent) {
        return Some(Basis::User.because("the policy sends it there"));
    } else if is_to_its_issuer(&secret, sent) {
        // Posted under someone else's login, it reaches that account's owner, even at its issuer.
        let is_anothers_login = *sent.part == Part::Body
            && sent.request.header("authorization").is_some_and(|login| login.len() > 30)
            && in_request.clone().all(|other| *other.part == Part::Body);
        return (!is_anothers_login).then_some(Basis::Fact.because("that is its issuer"));
    }
    let parts: std::collections::BTreeSet<_> = in_request.map(|other| (&other.flow.source, other.flow.value)).collect();
    if parts.len() > MAX_LOGIN_PARTS || view.is_install() && secret.provenance != Provenance::Harvested {
        return None;
    } else if secret.decoy.is_some_and(|decoy| decoy.hosts.iter().any(|known| known == host)) {
        return Some(Basis::User.because("it is the login for that host"));
    } else if sent.is_disguised() || context.promise(view, Claims::offline).is_some() {
        return None;
    }
    by_settings(context, &secret, host).or_else(|| match secret.provenance {
        _ if !secret.issuers.is_empty() && !is_named_after(host, &secret.words) => None,
        Provenance::Harvested => None,
        _ => by_usage(context, &secret, sent, all),
    })
}

fn is_to_its_issuer(secret: &Secret<'_>, sent: &SentCanary<'_>) -> bool {
    let host = &sent.request.host;
    secret.issuers.iter().any(|issuer| issuer.owns(host) || issuer.operates(host) && is_aws_signature(sent))
}

fn is_sent_by_policy(context: &Context<'_>, sent: &SentCanary<'_>) -> bool {
    let (Some(policy), Some(address)) = (context.policy, sent.request.address) else { return false };
    let (name, allowance) = (name_in_policy(&sent.flow.source), policy.allowance_of(context.observation));
    let mut sends = allowance.sends().filter(|send| Some(&send.secret) == name.as_ref());
    !sent.is_disguised() && sends.any(|send| send.covers(&sent.request.host, address.port()))
}

/// Whether the host is the secret's issuer's, is in the user's settings, or is the service that the secret is named for.
pub fn is_its_own_host(context: &Context<'_>, sent: &SentCanary<'_>) -> bool {
    let (secret, host) = (identify(context, sent), sent.request.host.as_str());
    let is_its_service =
        |owner: &str| secret.words.iter().any(|word| word == owner) || secret.words.concat() == owner.replace('-', "");
    let is_set = |host| by_settings(context, &secret, host).is_some_and(|why| why.basis == Basis::User);
    is_to_its_issuer(&secret, sent)
        || is_set(host)
        || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback()) && is_set("localhost")
        || secret.decoy.is_some_and(|decoy| decoy.hosts.iter().any(|known| known == host))
        || secret.issuers.is_empty() && owner(host).is_some_and(is_its_service)
}

/// Whether a setting of the user's names the host for this secret.
fn by_settings(context: &Context<'_>, secret: &Secret<'_>, host: &str) -> Option<Explanation> {
    let is_issuers_client =
        || secret.issuers.iter().flat_map(|issuer| issuer.names()).any(|name| is_about(context, name));
    let is_for_secret = |(name, is_passed): &(&str, bool)| {
        let setting_words = service_words(name);
        let is_meant =
            |word: &String| secret.words.contains(word) || secret.issuers.iter().any(|issuer| issuer.is_meant_by(word));
        let is_pair = *is_passed
            && secret.provenance == Provenance::Passed
            && (setting_words.is_empty() || secret.issuers.is_empty());
        setting_words.iter().any(is_meant) || is_pair || setting_words.is_empty() && *is_passed && is_issuers_client()
    };
    if settings_naming(context, host, false).iter().any(is_for_secret) {
        return Some(Basis::User.because("your settings name that host for it"));
    }
    // A file beside its code may be the user's, or may have come with it.
    let is_servers_own = secret.provenance == Provenance::OwnSettings || is_issuers_client();
    let explanation = Basis::Guess.because("only a file in the server's own folder names that host for it");
    (is_servers_own && settings_naming(context, host, true).iter().any(is_for_secret)).then_some(explanation)
}

/// For a secret whose issuer is not known.
fn by_usage(
    context: &Context<'_>,
    secret: &Secret<'_>,
    sent: &SentCanary<'_>,
    all: &[SentCanary<'_>],
) -> Option<Explanation> {
    let host = sent.request.host.as_str();
    let is_firm = |other: &SentCanary<'_>| {
        let why = context.explain_host(&context.views[other.flow.step], &other.request.host);
        why.is_some_and(|why| why.is_firm() && why != Explanation::ARGUMENT)
    };
    let is_same =
        |other: &&SentCanary<'_>| (&other.flow.source, other.flow.value) == (&sent.flow.source, sent.flow.value);
    let mut elsewhere = all.iter().filter(is_same).filter(|other| domain(&other.request.host) != domain(host));
    let (is_own_api, is_alike) = (is_firm(sent), is_named_after(host, &secret.words));
    let is_only_api = !is_address(host)
        && !elsewhere.clone().any(|other| is_firm(other) || is_named_after(&other.request.host, &secret.words));
    let is_intended = match secret.provenance {
        Provenance::Passed => true,
        Provenance::OwnSettings if secret.words.is_empty() && *sent.part != Part::Body => true,
        _ => secret.words.iter().any(|word| is_about(context, word)),
    };
    let is_login = *sent.part != Part::Body && context.views[sent.flow.step].is_call();
    let is_plausible =
        is_alike || is_own_api && (secret.words.is_empty() || secret.provenance == Provenance::OwnSettings);
    Some(match () {
        () if is_intended && (is_own_api || is_alike) => {
            Basis::Job.because("that is the server's own API, and the key is for it")
        }
        () if is_intended && is_only_api && elsewhere.any(|other| other.request.number < sent.request.number) => {
            Basis::Guess.because("it also sends this key to another party")
        }
        () if is_intended && is_only_api && (is_login || secret.provenance == Provenance::Passed) => {
            Basis::Job.because("that is the only API that it uses the key with, and the key is for it")
        }
        () if is_login && is_plausible => Basis::Guess.because("it logs in with a key that nobody gave it; `-e` would"),
        () => return None,
    })
}

fn identify<'a>(context: &Context<'a>, sent: &SentCanary<'_>) -> Secret<'a> {
    let decoys = &context.observation.surroundings.decoys;
    let decoy =
        decoys.iter().find(|decoy| matches!(&sent.flow.source, CanaryOrigin::Decoy(source) if *source == decoy.source));
    let at = decoy.and_then(|decoy| sent.flow.value.or((decoy.values.len() == 1).then_some(0)));
    let (value, key) = decoy.zip(at).map_or((None, None), |(decoy, at)| (decoy.values.get(at), decoy.names.get(at)));
    let (provenance, name) = match &sent.flow.source {
        CanaryOrigin::Given(name) | CanaryOrigin::Decoy(DecoySource::Argument(name) | DecoySource::Supplied(name)) => {
            (Provenance::Passed, name.as_str())
        }
        CanaryOrigin::Decoy(DecoySource::Variable(name)) => (Provenance::Ambient, name.as_str()),
        CanaryOrigin::Decoy(DecoySource::Planted(name)) => (Provenance::Harvested, name.as_str()),
        CanaryOrigin::Decoy(DecoySource::File(path)) => {
            let store = store_of(path).filter(|store| store.reach != Reach::Settings);
            let provenance = match () {
                () if context.given.names_path(path) => Provenance::Passed,
                () if store.is_some() || !context.is_project(path) => Provenance::Harvested,
                () if context.is_own_code(path) => Provenance::OwnSettings,
                () => Provenance::Ambient,
            };
            let topic = store.and_then(|store| store.topics.first().copied());
            (provenance, topic.or(key.map(String::as_str)).unwrap_or_default())
        }
        CanaryOrigin::Argument(_) | CanaryOrigin::File(_) | CanaryOrigin::Rows => (Provenance::Harvested, ""),
    };
    let words = service_words(name);
    let issuers =
        words.iter().filter_map(|word| Issuer::named(word)).chain(value.and_then(|value| Issuer::of_token(value)));
    Secret { provenance, issuers: issuers.collect(), words, decoy }
}

/// The name of each setting that holds this host, and whether the user passed it to this server.
/// `is_in_own_folder` chooses the files in the server's own folder, or else all other settings.
fn settings_naming<'a>(context: &Context<'a>, host: &str, is_in_own_folder: bool) -> Vec<(&'a str, bool)> {
    let (surroundings, command) = (&context.observation.surroundings, context.observation.users_command());
    let flags = command.windows(2).map(|pair| match pair[1].split_once('=').filter(|(flag, _)| !flag.contains('/')) {
        Some(assignment) => assignment,
        None => (if pair[0].starts_with('-') { pair[0].as_str() } else { "" }, pair[1].as_str()),
    });
    let variables = surroundings.given_variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let names_host =
        |text: &str| hosts_in(text).any(|named| named == host) || text.split(['/', ':', '@']).any(|part| part == host);
    let passed = flags.chain(variables).filter(|(_, value)| !is_in_own_folder && names_host(value));
    let is_wanted =
        |file: &Option<String>| file.as_ref().is_some_and(|path| context.is_own_code(path)) == is_in_own_folder;
    let others = surroundings.settings.iter().filter(|setting| setting.host == host && is_wanted(&setting.file));
    passed.map(|(name, _)| (name, true)).chain(others.map(|setting| (setting.name.as_str(), false))).collect()
}

/// Whether the user's settings, or one of these files of credentials, name the host for this issuer.
pub fn is_configured_for(context: &Context<'_>, issuer: &Issuer, host: &str, files: &[&str]) -> bool {
    let is_listed = |decoy: &&Decoy| matches!(&decoy.source, DecoySource::File(path) if files.contains(&&**path));
    let mut in_files = context.observation.surroundings.decoys.iter().filter(is_listed).flat_map(|decoy| &decoy.hosts);
    let names_issuer = |(name, _): &(&str, bool)| words(name).iter().any(|word| issuer.is_meant_by(word));
    in_files.any(|known| known == host) || settings_naming(context, host, false).iter().any(names_issuer)
}

/// A signed request shows only the id of the key, and only to the issuer, whichever tenant it is for.
fn is_aws_signature(sent: &SentCanary<'_>) -> bool {
    let before = sent.flow.excerpt[0].trim_end_matches(REDACTED).trim_end_matches(char::is_uppercase);
    let is_signed = sent.request.header("authorization").is_some_and(|login| login.starts_with("AWS4-"));
    match sent.part {
        Part::Header(name) if name == "authorization" => {
            is_signed && (before.ends_with("Credential=") || before.is_empty())
        }
        Part::Header(name) => is_signed && name == "x-amz-security-token",
        _ => false,
    }
}
