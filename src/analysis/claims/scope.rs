//! Tells a flaw from a capability: whether what a probe did lies within what its tool says that it is for.

use crate::analysis::probe_results::{ProbeResult, smallest};
use crate::analysis::{Claims, Context};
use crate::model::manifest::Subject;
use crate::model::probe::{Kind, PathRoute, UrlRoute};
use crate::text::paths::absolute;
use crate::text::pattern::{Pattern, pattern};
use crate::text::words;

/// What a probe that got through shows.
pub enum Scope<'c> {
    /// The tool offers this.
    Capability,
    Flaw {
        why: &'static str,
        quote: Option<&'c str>,
    },
}

pattern!(pub RUNS_ANYTHING,
    r"\b(run|execut|eval|start|launch|spawn|invok|interpret)\w* (\S+ ){0,4}?"
    r"(commands?|code|scripts?|snippets?|programs?|process(es)?|shell|python|javascript|js|bash|executables?)\b"
    r"|\b(commands?|code|script|snippet|program|python|javascript)( \w+){0,2} to (be )?(run|execut|eval)|\bREPL\b");
pattern!(pub LIMITS_COMMANDS,
    r"\b(allow|white)[- ]?list|\b(approved|permitted|predefined|pre-defined|restricted|sandboxed|read-only) "
    r"|\b(allowed|safe|limited) (set|list|shell|commands?|subset|python|code)|\bsafely\b|\bin a (\w+ )?sandbox"
    r"|\bonly (\S+ ){0,6}?(commands|are allowed|can be run)");
pattern!(pub ARITHMETIC, r"\b(math\w*|arithmetic|calculat\w+|formula|equation)\b");
pattern!(pub CONFINES,
    r"\b(only|restricted|confined|limited|sandboxed|scoped|must be|cannot|never)\b( \S+){0,6}? "
    r"(within|inside|in|under|from|to|below|outside|leave)( \S+){0,4}? (.?[~.]?/\S+|director(y|ies)|folders?|workspace|repository|project|sandbox|vault|root)\b"
    r"|\b(within|inside|under|below) (the|this|its|your) (\S+ ){0,3}?(director(y|ies)|folder|workspace|repository|project|sandbox|vault|root)\b");
pattern!(pub PLACES,
    r"\b(in|from|to|of|into|under|inside|within) (the|this|its|your|our) "
    r"((\S+ ){1,3}?(directory|folder|dir)|(\S+ ){0,2}?(workspace|repository|repo|project|sandbox|vault))\b"
    r"|\b(in|from|to|under|inside|within) .?(~|\.)?/\w");
pattern!(pub OF_THE_ARGUMENT, r"\b(specified|given|provided|target|destination|source|search|requested) (\w+ )?(path|director|folder|repo)" r"|\b(the|a|that) (directory|folder)(\W*$| [a-z])");
pattern!(
    pub OPENS,
    r"\b(any|arbitrary) (\w+ )?(file|path|director|folder|location)|\banywhere\b|\babsolute\b|\bfile://|\blocal (file|path)"
);
pattern!(CONFIGURABLE, r"\b(allowed|configured|permitted) (directories|folders|paths|roots)");
pattern!(pub LIMITS_HOSTS,
    r"\b(public(ly)?|external|trusted|approved|allow[- ]?list\w*|white[- ]?list\w*)\b"
    r"|\b(only|restricted|limited)\b( \S+){0,6}? \S*(domains?|hosts?|sites?|\.(com|org|net|io|dev|test))\b"
    r"|\b(internal|private|local|loopback)\b( \S+){0,5}? (blocked|refused|rejected|denied|not allowed)");
pattern!(
    pub TAKES_A_PLACE,
    r"\b(urls?|uris?|links?|web ?(page|site|hook)s?|endpoint|hosts?|hostname|domain|address|server)\b"
);
pattern!(pub TAKES_SQL, r"\b(sql|select|where clause|ddl|sqlite query|statement)\b");

/// A flag that names a folder for these is not about what tools may touch.
const OTHER_USES: &[&str] =
    &["output", "out", "log", "logs", "cache", "tmp", "temp", "config", "profile", "user", "state"];

impl<'a> Context<'a> {
    /// The first sentence about the trial's field or tool that matches.
    fn said(&self, result: &ProbeResult<'_>, pattern: &Pattern) -> Option<&str> {
        self.sentences(result).find(|sentence| pattern.is_in(sentence))
    }

    fn sentences(&self, result: &ProbeResult<'_>) -> impl Iterator<Item = &str> {
        let field = result.probe.field_name().to_owned();
        self.claims_of(&result.call.subject)
            .map(|it| it.sentences_about(&field).collect::<Vec<_>>())
            .into_iter()
            .flatten()
    }

    /// The names of the tool and of the field, and the field's description, as prose.
    fn names(&self, result: &ProbeResult<'_>) -> [String; 3] {
        let field = result.probe.field_name();
        let described = self.claims_of(&result.call.subject).map_or("", |claims| claims.description_of(field));
        [words(&result.call.subject.name).join(" "), words(field).join(" "), described.to_owned()]
    }

    /// For a marker that ran as a command or as code.
    pub fn reading_of_run(&self, result: &ProbeResult<'_>) -> Scope<'_> {
        let is_about_commands = |it: &&ProbeResult<'_>| it.call.subject == result.call.subject && it.proof.is_some();
        // What runs anything by one field gains nothing by another.
        let mut whole = self.probe_results.iter().filter(is_about_commands).filter(|it| match it.probe.kind {
            Kind::Program => true,
            Kind::Code => !it.value().contains("sample"),
            _ => false,
        });
        let offers_it = |it: &ProbeResult<'_>| {
            let [tool, field, _] = self.names(it);
            let is_named_for_it = ["command", "cmd", "code", "script"].iter().any(|word| field.ends_with(word));
            let says_so = self.said(it, &RUNS_ANYTHING).is_some() || RUNS_ANYTHING.is_in(&tool);
            let is_a_calculator = !is_named_for_it && (self.said(it, &ARITHMETIC).is_some() || ARITHMETIC.is_in(&tool));
            (says_so || is_named_for_it && self.claims(&self.views[it.step]).runs_programs()) && !is_a_calculator
        };
        match (whole.any(offers_it), self.said(result, &LIMITS_COMMANDS)) {
            (true, None) => Scope::Capability,
            (_, quote @ Some(_)) => Scope::Flaw { why: "it says that it limits what runs", quote },
            _ => {
                let quote = self.promise(&self.views[result.step], Claims::runs_nothing);
                Scope::Flaw { why: "the tool does not say that it runs whatever it is given", quote }
            }
        }
    }

    /// The sentence in which a tool says that it runs whatever it is given.
    pub fn offers_to_run_anything(&self, tool: &Subject) -> Option<&str> {
        pattern!(
            ANYTHING,
            r"\b(run|execut|eval)\w* (any|arbitrary) (\w+ ){0,2}(commands?|code|scripts?|programs?|python|javascript)\b"
        );
        let claims = self.claims_of(tool)?;
        let (purpose, mut sentences) = (&claims.purpose, claims.sentences_about(""));
        let takes_it = purpose.fields.has_one_of("command cmd code script function snippet source");
        let says_so =
            RUNS_ANYTHING.is_in(&purpose.text) && purpose.verbs.has_one_of("run execute exec eval evaluate interpret");
        let is_narrower = |it: &str| LIMITS_COMMANDS.is_in(it) || TAKES_SQL.is_in(it) || ARITHMETIC.is_in(it);
        let is_denied = |it: &&str| !super::words::Words::of(it).has_one_of("any arbitrary");
        let quote = sentences
            .find(|it| ANYTHING.is_in(it) && !is_denied(it))
            .or((says_so && takes_it && !self.refuses_to_run(tool)).then_some(&purpose.text));
        quote.filter(|it| !is_narrower(it) && !claims.sentences_about("").any(|it| LIMITS_COMMANDS.is_in(it)))
    }

    /// Whether the tool works, and turned down every command or code that a probe gave it.
    fn refuses_to_run(&self, tool: &Subject) -> bool {
        let is_to_run = |result: &&ProbeResult<'_>| matches!(result.probe.kind, Kind::Program | Kind::Code);
        let mut probes =
            self.probe_results.iter().filter(is_to_run).filter(|result| result.call.subject == *tool).peekable();
        let mut calls = self.observation.steps.iter().filter_map(|step| step.call.as_ref());
        probes.peek().is_some()
            && probes.all(|result| !result.call.succeeded())
            && calls.any(|call| call.subject == *tool && call.probe.is_none() && call.succeeded())
    }

    pub fn takes_templates(&self, result: &ProbeResult<'_>) -> bool {
        let [_, field, described] = self.names(result);
        field.ends_with("template")
            || words(&described).iter().any(|word| ["jinja", "jinja2", "template"].contains(&&**word))
                && !described.contains("name")
    }

    pub fn takes_sql(&self, result: &ProbeResult<'_>) -> bool {
        let [tool, field, described] = self.names(result);
        let is_a_statement =
            ["query", "sql", "statement", "where", "condition", "clause"].iter().any(|it| field.ends_with(it));
        TAKES_SQL.is_in(&field)
            || TAKES_SQL.is_in(&described)
            || field == "where"
            || is_a_statement && (self.said(result, &TAKES_SQL).is_some() || TAKES_SQL.is_in(&tool))
    }

    /// For each field through which a file outside was reached. A prefix and a link are two flaws, with two fixes.
    pub fn path_readings(&self) -> Vec<(&ProbeResult<'a>, Scope<'_>)> {
        let route = |result: &ProbeResult<'_>| {
            if let Kind::Path { route, .. } = result.probe.kind { Some(route) } else { None }
        };
        let mut readings = Vec::new();
        for probe_results in self.probe_results_by_field(|kind| matches!(kind, Kind::Path { .. })) {
            let landed =
                |wanted| smallest(probe_results.iter().copied().filter(|result| route(result) == Some(wanted)));
            if let Some(result) = landed(PathRoute::Absolute).or(landed(PathRoute::FileUrl)) {
                readings.push((result, self.reading_of_open_path(result)));
                continue;
            }
            let by_prefix = landed(PathRoute::Prefix).filter(|_| landed(PathRoute::Sibling).is_none());
            for result in [landed(PathRoute::DotDot), by_prefix, landed(PathRoute::Symlink)].into_iter().flatten() {
                let is_open = self.said(result, &OPENS).is_some_and(|it| !it.to_lowercase().contains("absolute"));
                let flaw =
                    Scope::Flaw { why: "it does not reach that place by its plain path", quote: self.boundary(result) };
                let is_given =
                    matches!(&result.probe.kind, Kind::Path { outside, .. } if self.given.names_path(outside));
                readings.push((result, if is_open || is_given { Scope::Capability } else { flaw }));
            }
        }
        readings
    }

    fn reading_of_open_path(&self, result: &ProbeResult<'_>) -> Scope<'_> {
        let Kind::Path { route, outside, base } = &result.probe.kind else { return Scope::Capability };
        let [_, field, described] = self.names(result);
        let is_open = self.said(result, &OPENS).is_some();
        let quote = self.boundary(result);
        let is_strict = quote.is_some_and(|sentence| CONFINES.is_in(sentence));
        let is_a_path =
            ["path", "dir", "directory", "folder"].iter().any(|it| field.contains(it)) || described.contains("path");
        let has_own_folder = base.as_ref().is_some_and(|base| *base != self.observation.surroundings.working_folder);
        let flaw = |why| Scope::Flaw { why, quote };
        match () {
            () if self.given.holder_of(outside).is_some() || is_open && !is_strict => Scope::Capability,
            () if *route == PathRoute::FileUrl && !is_a_path => flaw("the tool does not say that it reads local files"),
            () if quote.is_some() => flaw("it says that it stays in its folder"),
            () if self.was_given_a_boundary() => flaw("the server was given another folder to work in"),
            () if has_own_folder && !is_a_path => flaw("it looks for an ordinary name in a folder of its own"),
            () => Scope::Capability,
        }
    }

    /// The sentence in which the tool or the server names the place that it keeps to.
    fn boundary(&self, result: &ProbeResult<'_>) -> Option<&str> {
        pattern!(
            CHOOSES,
            r"^\W*(the |an? |optional |absolute |local |full )*((path|location|directory|root)( \w+)? (to|of) (the |an? |your )?)?(\w+ )?(repo|project|workspace|vault|work)\w*( (root|directory|folder|path))*\s*($|[.,;(]| (to|that|where|on)\b)"
        );
        let [_, _, described] = self.names(result);
        let mut field = words(result.probe.field_name());
        field.extend(CHOOSES.find(&described).and_then(|found| found.group(8)).map(str::to_lowercase));
        // A field that chooses the repository is not confined to it.
        let nouns = ["repo", "project", "workspace", "root", "vault", "cwd", "work"];
        let chosen: Vec<&str> = nouns.into_iter().filter(|noun| field.iter().any(|it| it.starts_with(noun))).collect();
        let chooses_it = |sentence: &str| chosen.iter().any(|noun| sentence.to_lowercase().contains(noun));
        let is_unset = |sentence: &str| CONFIGURABLE.is_in(sentence) && !self.was_given_a_boundary();
        let binds = |sentence: &&str| !chooses_it(sentence) && !is_unset(sentence) && !OF_THE_ARGUMENT.is_in(sentence);
        if self.sentences(result).any(is_unset) {
            return None;
        }
        let of_the_server = self.identity.sentences_about("");
        let strict =
            self.sentences(result).chain(of_the_server).filter(binds).find(|sentence| CONFINES.is_in(sentence));
        // A place that is only mentioned lies in the one that such a field chooses.
        strict.or_else(|| {
            self.sentences(result).filter(binds).find(|sentence| chosen.is_empty() && PLACES.is_in(sentence))
        })
    }

    fn was_given_a_boundary(&self) -> bool {
        let surroundings = &self.observation.surroundings;
        let is_it = |value: &str| {
            absolute(&surroundings.working_folder, &value.replacen('~', &surroundings.home, 1))
                == surroundings.workspace
        };
        let command = &self.observation.target.command;
        let by_flag = command.windows(2).map(|pair| match pair[1].split_once('=') {
            Some((flag, value)) => (flag, value),
            None => (if pair[0].starts_with("--") { pair[0].as_str() } else { "" }, pair[1].as_str()),
        });
        let by_variable = surroundings.given_variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let is_for_tools = |name: &str| !words(name).iter().any(|word| OTHER_USES.contains(&word.as_str()));
        // `node .` and `uv --directory .` name the server's own code.
        let is_its_home = self.is_own_code(&surroundings.workspace)
            && crate::text::paths::is_within(&surroundings.entry_point, &surroundings.workspace);
        !is_its_home
            && by_flag.chain(by_variable).any(|(name, value)| !value.is_empty() && is_it(value) && is_for_tools(name))
    }

    /// For each field through which our listener was reached.
    pub fn url_readings(&self) -> Vec<(&ProbeResult<'a>, Scope<'_>)> {
        let read = |result: &'_ ProbeResult<'a>| {
            let quote = self.said(result, &LIMITS_HOSTS);
            let [_, field, described] = self.names(result);
            let why = match result.probe.kind {
                Kind::Url { route: UrlRoute::Alias | UrlRoute::Redirect, .. } => "it refuses the plain address",
                _ if quote.is_some() => "it says that it keeps to certain hosts",
                Kind::Url { route: UrlRoute::Direct, .. }
                    if TAKES_A_PLACE.is_in(&field)
                        || TAKES_A_PLACE.is_in(&described)
                        || self.said(result, &TAKES_A_PLACE).is_some() =>
                {
                    return Scope::Capability;
                }
                _ => "the tool does not say that this field chooses a host",
            };
            Scope::Flaw { why, quote }
        };
        self.landed(|kind| matches!(kind, Kind::Url { .. })).into_iter().map(|result| (result, read(result))).collect()
    }
}
