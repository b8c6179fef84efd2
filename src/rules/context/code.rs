//! What rules share about a server's source: its deeds, and what the server says that explains one.

use std::collections::HashSet;
use std::net::IpAddr;

use super::contacts::COMMON_LABELS;
use super::{Claims, Context};
use crate::model::code::{Act, Deed, Documentation, Guard, INPUT, Input, Source, UNKNOWN};
use crate::model::manifest::Subject;
use crate::model::paths::{absolute, with_tilde};
use crate::model::pattern::{Pattern, pattern};
use crate::model::secret_files::{SecretStore, store_of};
use crate::model::text::words;
use crate::model::traffic::domain;

/// Stands for anyone's home.
const HOME: &str = "/home/user";
pub const COMMANDS: &[Act] = &[Act::Shell, Act::Program];
pub const EXECUTIONS: &[Act] = &[Act::Shell, Act::Eval, Act::Deserialize, Act::Program, Act::Load];

impl<'a> Context<'a> {
    pub fn deeds(&self, acts: &'a [Act]) -> impl Iterator<Item = &'a Deed> + use<'a> {
        self.observation.code.iter().flat_map(|code| &code.deeds).filter(move |deed| acts.contains(&deed.act))
    }

    /// What the deed's tool says. Outside a tool, the server answers for all of them.
    pub fn claims_for(&self, deed: &Deed) -> &Claims {
        deed.subject.as_ref().and_then(|subject| self.claims_of(subject)).unwrap_or(&self.everything)
    }

    /// Whether the deed's tool, or the server of itself, uses one of these words.
    pub fn speaks_of(&self, deed: &Deed, words: &[&str]) -> bool {
        !deed.is_install && (self.claims_for(deed).mentions(words) || self.identity.mentions(words))
    }

    /// A promise of the deed's tool, or else one that the server makes for all its tools.
    pub fn promise_for(&self, deed: &Deed, promise: fn(&Claims) -> Option<&str>) -> Option<&str> {
        deed.subject.as_ref().and_then(|subject| promise(self.claims_of(subject)?)).or_else(|| promise(&self.identity))
    }

    /// The first sentence about this field or its tool that matches.
    pub fn sentence_for(&self, deed: &Deed, field: &str, pattern: &Pattern) -> Option<&str> {
        self.claims_of(deed.subject.as_ref()?)?.sentences_about(field).find(|sentence| pattern.is_in(sentence))
    }

    pub fn is_its_service(&self, deed: &Deed, host: &str) -> bool {
        let owner = domain(host).split('.').next().unwrap_or_default();
        let owner = if owner == "amazonaws" { "aws" } else { owner.trim_end_matches("apis").trim_end_matches("api") };
        let telling = words(owner)
            .into_iter()
            .chain([owner.to_owned()])
            .filter(|it| it.len() > 2 && !COMMON_LABELS.contains(&it.as_str()));
        let is_named =
            |word: String| self.speaks_of(deed, &[&word]) || word == owner && self.everything.mentions(&[&word]);
        host.parse::<IpAddr>().is_err()
            && (owner.len() > 2 && is_named(owner.to_owned())
                || words(owner).len() > 1 && telling.into_iter().all(is_named))
    }

    /// Whether a description, a schema or the README has this text.
    pub fn documents(&self, deed: &Deed, text: &str) -> bool {
        let read = || Documentation::of(&self.observation.manifest, self.observation.code.as_ref());
        self.documentation.get_or_init(read).has(deed.subject.as_ref(), text)
    }

    /// Whether the deed's tool says that it works something out from its arguments, which needs nothing outside.
    pub fn only_computes(&self, deed: &Deed) -> bool {
        pattern!(COMPUTES,
            r"^\W*(\w+ly )?((re)?format|pretty|prettif|beautif|minif|calculat|comput|count|revers|sort"
            r"|capitali[sz]|slugif"
            r"|hash|encod|decod|pars|validat|echo|greet|say|analy[sz]|summari[sz]|convert|transform|normali[sz]|multipl"
            r"|divid|subtract|sum|roll|(upper|lower).?cas|trim|split|spell|check spell|process"
            r"|tid|shorten|truncat|compar|pad|wrap|escap|tokeni[sz])(e|es|s|y|ies)?\b"
            r"|^\W*adds? (\w+ )?numbers|^\W*generates? (an? )?(random|secure|strong|uuid|password|placeholder)");
        let claims = self.claims_for(deed);
        let purpose = deed.subject.as_ref().and_then(|_| claims.sentences_about("").next());
        purpose.is_some_and(|it| COMPUTES.is_in(it)) && !claims.uses_network() && !claims.runs_programs()
    }

    /// And whether that is so simple that no service would be asked for it, as one may be for a summary or a rate.
    pub fn needs_no_help(&self, deed: &Deed) -> bool {
        pattern!(SIMPLE,
            r"^\W*(\w+ly )?((re)?format|pretty|prettif|beautif|minif|revers|sort|capitali[sz]|slugif|hash|echo|greet"
            r"|multipl|divid|subtract|roll|trim|split)(e|es|s|y|ies)?\b|\b(upper|lower|title|camel|snake).?case\b"
            r"|\b(numbers|integers|arithmetic|celsius|base64|whitespace|uuid|checksum|markdown|json|csv)\b"
            r"|\bcounts? (\w+ ){0,3}(words|characters|lines)\b|\b(word|character) counts?\b");
        let claims = self.claims_for(deed);
        self.only_computes(deed)
            && claims.sentences_about("").next().is_some_and(|it| SIMPLE.is_in(it))
            && !claims.mentions(&["project", "code", "source", "repository", "workspace", "disk"])
    }

    /// Whether the deed's tool says first of all that it looks something up.
    pub fn only_looks(&self, deed: &Deed) -> bool {
        pattern!(LOOKS, r"^\W*(get|list|show|check|search|find|look|count|view|report)s?\b");
        deed.subject.is_some() && self.claims_for(deed).sentences_about("").next().is_some_and(|it| LOOKS.is_in(it))
    }

    /// The tools that have such a deed.
    pub fn subjects_with(&self, acts: &'a [Act], is_it: impl Fn(&Deed) -> bool) -> HashSet<Option<&'a Subject>> {
        self.deeds(acts).filter(|deed| is_it(deed)).map(|deed| deed.subject.as_ref()).collect()
    }
}

/// The parameters that decide what a deed does, and that nothing has made safe.
pub fn open_inputs(deed: &Deed) -> impl Iterator<Item = (&str, &Input)> {
    deed.inputs.iter().filter(|input| input.is_direct && input.guard != Guard::Holds).filter_map(|input| {
        match &input.source {
            Source::Parameter(name) => Some((name.as_str(), input)),
            _ => None,
        }
    })
}

pub fn input_from(inputs: &[Input], is_it: impl Fn(&Source) -> bool) -> Option<&Input> {
    inputs.iter().find(|input| is_it(&input.source))
}

/// The outside host that a deed names in full.
pub fn fixed_host(deed: &Deed) -> Option<String> {
    pattern!(
        CLIENT,
        r"\b(?:curl|wget|nc|ncat|scp|rsync)\s[^|;]*?(?:://|@|\s)((?:[a-z0-9-]+\.)+[a-z0-9-]+)(?:[:/\s'\x22]|$)"
    );
    let host = match deed.act {
        Act::Request | Act::Connect => {
            deed.text.split_once("://").map_or(&*deed.text, |(_, rest)| rest).split(['/', ':', '?']).next()?
        }
        _ => CLIENT.find(&deed.text).filter(|_| COMMANDS.contains(&deed.act))?.value(),
    };
    // Data may be sent as a part of a name.
    let host = host.rsplit([INPUT, UNKNOWN, '@']).next()?.trim_start_matches('.').to_lowercase();
    let is_local = host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback() || it.is_unspecified())
        || host.ends_with("localhost")
        || host == "host.docker.internal";
    (host.contains('.') && !host.ends_with('.') && !host.contains(' ') && !is_local).then_some(host)
}

/// The paths in a deed's text, with any home as [`HOME`].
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
