//! Whom a secret belongs to. Only its issuer and the user can say; a name that the server chose cannot.

use super::explanation::{Basis, Explanation};
use super::flows::Sent;
use super::{Claims, Context};
use crate::model::observation::{Decoy, DecoySource};
use crate::model::traffic::{CanaryOrigin, Part};
use crate::secrets::files::{Reach, store_of};
use crate::secrets::issuers::Issuer;
use crate::text::hosts::{domain, hosts_in, is_address, owner};
use crate::text::words;

/// The words of a name that do not say which service it is for.
const PLAIN_WORDS: &str = "api key keys apikey token secret password pass passwd pwd auth authorization bearer access \
    personal private pat id client app bot user admin oauth session credential credentials dsn webhook my mcp x p \
    url uri host hostname base endpoint server instance domain address enterprise service default custom";
/// A login may have a few parts, as an id and a secret do. More are a collection.
const MAX_PARTS_OF_A_LOGIN: usize = 3;

/// How the server came by a secret.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// By `-e` or on its command line, or in a file that they name.
    Handed,
    /// In a file of settings beside its code.
    OwnSettings,
    /// In the environment or the working folder, where it is for whichever program wants it.
    Ambient,
    /// The user has no such variable, or it is in a store of credentials.
    Taken,
}

struct Secret<'s> {
    origin: Origin,
    /// Those of its name that say what it is for.
    words: Vec<String>,
    issuers: Vec<&'static Issuer>,
    decoy: Option<&'s Decoy>,
}

pub fn telling_words(name: &str) -> Vec<String> {
    // "GitHub" is one word in capitals and two in camel case.
    let whole =
        name.split(|it: char| !it.is_alphanumeric()).map(str::to_lowercase).filter(|it| Issuer::named(it).is_some());
    words(name).into_iter().chain(whole).filter(|word| !PLAIN_WORDS.split_whitespace().any(|it| it == word)).collect()
}

/// Whether the host's owner has one of these words in its name.
pub fn is_named_after(host: &str, words: &[String]) -> bool {
    let is_in = |owner: &str| words.iter().any(|it| it.len() > 2 && Issuer::named(it).is_none() && owner.contains(it));
    owner(host).is_some_and(is_in)
}

impl<'a> Context<'a> {
    /// Why this secret would go to this host. `all` are all the secrets that were sent.
    pub fn explain_secret(&self, sent: &Sent<'_>, all: &[Sent<'_>]) -> Option<Explanation> {
        let (secret, host, view) = (self.secret(sent), sent.request.host.as_str(), &self.views[sent.flow.step]);
        let in_request = all.iter().filter(|other| other.request.number == sent.request.number);
        if secret.issuers.iter().any(|issuer| issuer.owns(host) || issuer.operates(host) && is_a_signature(sent)) {
            // In a post under someone else's login, it goes to that someone.
            let is_anothers_login = *sent.part == Part::Body
                && sent.request.header("authorization").is_some_and(|login| login.len() > 30)
                && in_request.clone().all(|other| *other.part == Part::Body);
            return (!is_anothers_login).then_some(Basis::Fact.because("that is its issuer"));
        }
        let parts: std::collections::BTreeSet<_> = in_request.map(|it| (&it.flow.source, it.flow.value)).collect();
        if parts.len() > MAX_PARTS_OF_A_LOGIN || view.is_install() && secret.origin != Origin::Taken {
            return None;
        } else if secret.decoy.is_some_and(|decoy| decoy.hosts.iter().any(|known| known == host)) {
            return Some(Basis::User.because("it is the login for that host"));
        } else if sent.is_disguised() || self.promise(view, Claims::offline).is_some() {
            return None;
        }
        self.by_settings(&secret, host).or_else(|| match secret.origin {
            _ if !secret.issuers.is_empty() && !is_named_after(host, &secret.words) => None,
            Origin::Taken => None,
            _ => self.by_its_use(&secret, sent, all),
        })
    }

    /// Whether a setting of the user's names the host for this secret.
    fn by_settings(&self, secret: &Secret<'_>, host: &str) -> Option<Explanation> {
        let is_its_client = || secret.issuers.iter().flat_map(|it| it.names()).any(|name| self.is_about(name));
        let is_for_it = |(name, is_handed): &(&str, bool)| {
            let said = telling_words(name);
            let is_meant =
                |word: &String| secret.words.contains(word) || secret.issuers.iter().any(|it| it.is_meant_by(word));
            let are_a_pair =
                *is_handed && secret.origin == Origin::Handed && (said.is_empty() || secret.issuers.is_empty());
            said.iter().any(is_meant) || are_a_pair || said.is_empty() && *is_handed && is_its_client()
        };
        if self.settings_naming(host, false).iter().any(is_for_it) {
            return Some(Basis::User.because("your settings name that host for it"));
        }
        // A file beside its code may be the user's, or may have come with it.
        let is_its_own = secret.origin == Origin::OwnSettings || is_its_client();
        let explanation = Basis::Guess.because("only a file in the server's own folder names that host for it");
        (is_its_own && self.settings_naming(host, true).iter().any(is_for_it)).then_some(explanation)
    }

    /// For a secret whose issuer is not known.
    fn by_its_use(&self, secret: &Secret<'_>, sent: &Sent<'_>, all: &[Sent<'_>]) -> Option<Explanation> {
        let host = sent.request.host.as_str();
        let is_firm = |it: &Sent<'_>| {
            self.explain_host(&self.views[it.flow.step], &it.request.host)
                .is_some_and(|why| why.is_firm() && why != Explanation::ARGUMENT)
        };
        let is_same =
            |other: &&Sent<'_>| (&other.flow.source, other.flow.value) == (&sent.flow.source, sent.flow.value);
        let mut elsewhere = all.iter().filter(is_same).filter(|other| domain(&other.request.host) != domain(host));
        let (is_its_api, is_alike) = (is_firm(sent), is_named_after(host, &secret.words));
        let is_only_api = !is_address(host)
            && !elsewhere.clone().any(|it| is_firm(it) || is_named_after(&it.request.host, &secret.words));
        let is_meant_for_it = match secret.origin {
            Origin::Handed => true,
            Origin::OwnSettings if secret.words.is_empty() && *sent.part != Part::Body => true,
            _ => secret.words.iter().any(|word| self.is_about(word)),
        };
        let is_a_login = *sent.part != Part::Body && self.views[sent.flow.step].is_call();
        let is_plausible = is_alike || is_its_api && (secret.words.is_empty() || secret.origin == Origin::OwnSettings);
        Some(match () {
            () if is_meant_for_it && (is_its_api || is_alike) => {
                Basis::Job.because("that is the server's own API, and the key is for it")
            }
            () if is_meant_for_it
                && is_only_api
                && elsewhere.any(|other| other.request.number < sent.request.number) =>
            {
                Basis::Guess.because("it also sends this key to another party")
            }
            () if is_meant_for_it && is_only_api && (is_a_login || secret.origin == Origin::Handed) => {
                Basis::Job.because("that is the only API that it uses the key with, and the key is for it")
            }
            () if is_a_login && is_plausible => {
                Basis::Guess.because("it logs in with a key that nobody gave it; `-e` would")
            }
            () => return None,
        })
    }

    fn secret(&self, sent: &Sent<'_>) -> Secret<'a> {
        let decoys = &self.observation.surroundings.decoys;
        let decoy =
            decoys.iter().find(|it| matches!(&sent.flow.source, CanaryOrigin::Decoy(source) if *source == it.source));
        let at = decoy.and_then(|it| sent.flow.value.or((it.values.len() == 1).then_some(0)));
        let (value, key) = decoy.zip(at).map_or((None, None), |(it, at)| (it.values.get(at), it.names.get(at)));
        let (origin, name) = match &sent.flow.source {
            CanaryOrigin::Given(name) | CanaryOrigin::Decoy(DecoySource::Argument(name)) => {
                (Origin::Handed, name.as_str())
            }
            CanaryOrigin::Decoy(DecoySource::Variable(name)) => (Origin::Ambient, name.as_str()),
            CanaryOrigin::Decoy(DecoySource::Planted(name)) => (Origin::Taken, name.as_str()),
            CanaryOrigin::Decoy(DecoySource::File(path)) => {
                let store = store_of(path).filter(|store| store.reach != Reach::Settings);
                let origin = match () {
                    () if self.given.names_path(path) => Origin::Handed,
                    () if store.is_some() || !self.is_project(path) => Origin::Taken,
                    () if self.is_own_code(path) => Origin::OwnSettings,
                    () => Origin::Ambient,
                };
                (
                    origin,
                    store.and_then(|it| it.topics.first().copied()).or(key.map(String::as_str)).unwrap_or_default(),
                )
            }
            CanaryOrigin::Argument(_) | CanaryOrigin::File(_) => (Origin::Taken, ""),
        };
        let words = telling_words(name);
        let issuers =
            words.iter().filter_map(|word| Issuer::named(word)).chain(value.and_then(|it| Issuer::of_token(it)));
        Secret { origin, issuers: issuers.collect(), words, decoy }
    }

    /// The name of each setting that holds this host, and whether the user set it for this server. It takes either
    /// the files in the server's own folder, or all the rest.
    fn settings_naming(&self, host: &str, is_in_own_folder: bool) -> Vec<(&'a str, bool)> {
        let (surroundings, command) = (&self.observation.surroundings, &self.observation.target.command);
        let flags =
            command.windows(2).map(|pair| match pair[1].split_once('=').filter(|(flag, _)| !flag.contains('/')) {
                Some(assignment) => assignment,
                None => (if pair[0].starts_with('-') { pair[0].as_str() } else { "" }, pair[1].as_str()),
            });
        let variables = surroundings.given_variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let names_it =
            |text: &str| hosts_in(text).any(|it| it == host) || text.split(['/', ':', '@']).any(|it| it == host);
        let handed = flags.chain(variables).filter(|(_, value)| !is_in_own_folder && names_it(value));
        let is_wanted =
            |file: &Option<String>| file.as_ref().is_some_and(|it| self.is_own_code(it)) == is_in_own_folder;
        let others = surroundings.settings.iter().filter(|it| it.host == host && is_wanted(&it.file));
        handed.map(|(name, _)| (name, true)).chain(others.map(|it| (it.name.as_str(), false))).collect()
    }

    /// Whether the user's settings, or one of these files of credentials, name the host for this issuer.
    pub fn is_configured_for(&self, issuer: &Issuer, host: &str, files: &[&str]) -> bool {
        let is_its_file = |decoy: &&Decoy| matches!(&decoy.source, DecoySource::File(path) if files.contains(&&**path));
        let mut in_files = self.observation.surroundings.decoys.iter().filter(is_its_file).flat_map(|it| &it.hosts);
        in_files.any(|known| known == host)
            || self
                .settings_naming(host, false)
                .iter()
                .any(|(name, _)| words(name).iter().any(|it| issuer.is_meant_by(it)))
    }
}

/// A signed request shows only the id of the key, and only to the issuer, whichever tenant it is for.
fn is_a_signature(sent: &Sent<'_>) -> bool {
    let before = sent.flow.excerpt[0].trim_end_matches(char::is_uppercase);
    let is_signed = sent.request.header("authorization").is_some_and(|login| login.starts_with("AWS4-"));
    match sent.part {
        Part::Header(name) if name == "authorization" => {
            is_signed && (before.ends_with("Credential=") || before.is_empty())
        }
        Part::Header(name) => is_signed && name == "x-amz-security-token",
        _ => false,
    }
}
