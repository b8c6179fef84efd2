//! What rules share about a server's source: its sink calls, and what the server says that explains one.

use std::collections::HashSet;
use std::net::IpAddr;

use super::claims::job::Client;
use super::{Claims, Context};
use crate::model::code::{Documentation, Guard, INPUT, Input, InputSource, SinkCall, SinkKind, UNKNOWN};
use crate::model::manifest::Subject;
use crate::secrets::files::{SecretStore, store_of};
use crate::text::paths::{absolute, with_tilde};
use crate::text::pattern::{Pattern, pattern};

/// Stands for anyone's home.
const HOME: &str = "/home/user";
pub const COMMANDS: &[SinkKind] = &[SinkKind::Shell, SinkKind::Program];
pub const EXECUTIONS: &[SinkKind] =
    &[SinkKind::Shell, SinkKind::Eval, SinkKind::Deserialize, SinkKind::Program, SinkKind::Load];

impl<'a> Context<'a> {
    pub fn sink_calls(&self, kinds: &'a [SinkKind]) -> impl Iterator<Item = &'a SinkCall> + use<'a> {
        self.observation.code.iter().flat_map(|code| &code.sink_calls).filter(move |sink| kinds.contains(&sink.kind))
    }

    /// What the sink call's tool says. Outside a tool, the server answers for all of them.
    pub fn claims_for(&self, sink: &SinkCall) -> &Claims {
        sink.subject.as_ref().and_then(|subject| self.claims_of(subject)).unwrap_or(&self.everything)
    }

    /// Whether the sink call's tool, or the server of itself, uses one of these words.
    pub fn speaks_of(&self, sink: &SinkCall, words: &[&str]) -> bool {
        !sink.is_install && (self.claims_for(sink).mentions(words) || self.identity.mentions(words))
    }

    /// A promise of the sink call's tool, or else one that the server makes for all its tools.
    pub fn promise_for(&self, sink: &SinkCall, promise: fn(&Claims) -> Option<&str>) -> Option<&str> {
        sink.subject.as_ref().and_then(|subject| promise(self.claims_of(subject)?)).or_else(|| promise(&self.identity))
    }

    /// The first sentence about this field or its tool that matches.
    pub fn sentence_for(&self, sink: &SinkCall, field: &str, pattern: &Pattern) -> Option<&str> {
        self.claims_of(sink.subject.as_ref()?)?.sentences_about(field).find(|sentence| pattern.is_in(sentence))
    }

    pub fn is_the_job_for(&self, sink: &SinkCall, store: &SecretStore) -> bool {
        !sink.is_install && self.has_job(sink.subject.as_ref(), Client::from(store))
    }

    pub fn is_the_service_for(&self, sink: &SinkCall, host: &str) -> bool {
        !sink.is_install && self.is_its_service(sink.subject.as_ref(), host)
    }

    /// Whether a description, a schema or the README has this text.
    pub fn documents(&self, sink: &SinkCall, text: &str) -> bool {
        let read = || Documentation::of(&self.observation.manifest, self.observation.code.as_ref());
        self.documentation.get_or_init(read).has(sink.subject.as_ref(), text)
    }

    /// Whether the sink call's tool takes arguments, and declares nothing that would need more than those.
    pub fn only_computes(&self, sink: &SinkCall) -> bool {
        let claims = self.claims_for(sink);
        claims.purpose.needs_nothing()
            && claims.purpose.fields.iter().next().is_some()
            && !claims.uses_network()
            && !claims.runs_programs()
    }

    /// And whether it hands them to no program and no service, so that it works on them itself.
    pub fn needs_no_help(&self, sink: &SinkCall) -> bool {
        let delegates = |other: &SinkCall| {
            other.subject == sink.subject && other.sources().any(|source| matches!(source, InputSource::Parameter(_)))
        };
        self.only_computes(sink)
            && !self.sink_calls(&[SinkKind::Shell, SinkKind::Program, SinkKind::Git, SinkKind::Request]).any(delegates)
    }

    /// Whether the sink call's tool says first of all that it looks something up.
    pub fn only_looks(&self, sink: &SinkCall) -> bool {
        pattern!(LOOKS, r"^\W*(get|list|show|check|search|find|look|count|view|report)s?\b");
        sink.subject.is_some() && self.claims_for(sink).sentences_about("").next().is_some_and(|it| LOOKS.is_in(it))
    }

    /// The tools that have such a sink call.
    pub fn subjects_with(
        &self,
        kinds: &'a [SinkKind],
        is_it: impl Fn(&SinkCall) -> bool,
    ) -> HashSet<Option<&'a Subject>> {
        self.sink_calls(kinds).filter(|sink| is_it(sink)).map(|sink| sink.subject.as_ref()).collect()
    }
}

/// The parameters that decide what a sink call does, and that nothing has made safe.
pub fn open_inputs(sink: &SinkCall) -> impl Iterator<Item = (&str, &Input)> {
    sink.inputs.iter().filter(|input| input.is_direct && input.guard != Guard::Holds).filter_map(|input| {
        match &input.source {
            InputSource::Parameter(name) => Some((name.as_str(), input)),
            _ => None,
        }
    })
}

pub fn input_from(inputs: &[Input], is_it: impl Fn(&InputSource) -> bool) -> Option<&Input> {
    inputs.iter().find(|input| is_it(&input.source))
}

/// The outside host that a sink call names in full.
pub fn fixed_host(sink: &SinkCall) -> Option<String> {
    pattern!(
        CLIENT,
        r"\b(?:curl|wget|nc|ncat|scp|rsync)\s[^|;]*?(?:://|@|\s)((?:[a-z0-9-]+\.)+[a-z0-9-]+)(?:[:/\s'\x22]|$)"
    );
    let host = match sink.kind {
        SinkKind::Request | SinkKind::Connect => {
            sink.text.split_once("://").map_or(&*sink.text, |(_, rest)| rest).split(['/', ':', '?']).next()?
        }
        _ => CLIENT.find(&sink.text).filter(|_| COMMANDS.contains(&sink.kind))?.value(),
    };
    // Data may be sent as a part of a name.
    let host = host.rsplit([INPUT, UNKNOWN, '@']).next()?.trim_start_matches('.').to_lowercase();
    let is_local = host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback() || it.is_unspecified())
        || host.ends_with("localhost")
        || host == "host.docker.internal";
    (host.contains('.') && !host.ends_with('.') && !host.contains(' ') && !is_local).then_some(host)
}

/// The paths in a sink call's text, with any home as [`HOME`].
pub fn paths(text: &str, is_a_command: bool) -> Vec<String> {
    let words = if is_a_command {
        text.split([' ', '"', '\'', '>', '<', ';', '|', '(', ')', '@', '=']).collect()
    } else {
        vec![text]
    };
    let resolved = |word: &str| {
        let word = word.replace('\\', "/");
        let in_home = ["~", "$HOME", "${HOME}"]
            .iter()
            .find_map(|home| word.strip_prefix(home))
            .or(word.strip_prefix(UNKNOWN).filter(|rest| rest.starts_with("/.")));
        in_home.map_or_else(|| absolute("/project", &word), |rest| absolute("/", &format!("{HOME}{rest}")))
    };
    words
        .into_iter()
        .filter(|word| word.contains(['/', '\\']) && !word.contains("://") || !is_a_command)
        .map(resolved)
        .collect()
}

pub fn shown(path: &str) -> String {
    with_tilde(path, HOME).trim_start_matches("/project/").replace(INPUT, "{…}").replace(UNKNOWN, "…")
}

/// The first file of credentials in a text. A folder of them counts as its best-known file.
pub fn credentials_in(text: &str, is_a_command: bool) -> Option<(String, &'static SecretStore)> {
    const FOLDERS: [(&str, &str); 2] = [("/.ssh", "id_rsa"), ("/.aws", "credentials")];
    let store = |path: &str| {
        let folder = path.trim_end_matches([UNKNOWN, '*', '/']);
        let best_known = FOLDERS.iter().find(|(name, _)| folder.ends_with(name));
        store_of(path).or_else(|| store_of(&format!("{folder}/{}", best_known?.1)))
    };
    paths(text, is_a_command)
        .into_iter()
        .filter(|path| !path.contains(INPUT))
        .find_map(|path| Some((shown(&path), store(&path)?)))
}
