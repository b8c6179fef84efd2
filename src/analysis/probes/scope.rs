//! Tells a flaw from a capability: whether what a probe did lies within what its tool says that it is for.

use super::{ProbeResult, smallest};
use crate::analysis::claims::words::Words;
use crate::analysis::{Claims, Context};
use crate::model::manifest::Subject;
use crate::model::probe::{Kind, PathRoute, UrlRoute};
use crate::model::traffic::argument_canaries_in;
use crate::text::paths::{absolute, is_chromium, is_within};
use crate::text::pattern::{Pattern, pattern};
use crate::text::words;

/// What a successful probe shows.
pub enum Scope<'c> {
    /// The tool declares this.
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
    r"|\bfile\W{0,2} (uris?|scheme)\b|\bfile:\W? urls?\b|\bhttps?:\S* (\S+ ){0,3}?\W?file:"
);
pattern!(PROMISES, r"\b(only|restricted|confined|limited|sandboxed|scoped|cannot|never|stays?|outside)\b");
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

/// A flag with one of these words names a folder for the server's own use, and no boundary for its tools.
const OTHER_USES: &[&str] =
    &["output", "out", "log", "logs", "cache", "tmp", "temp", "config", "profile", "user", "state"];

/// What a tool says about the field that a probe went into.
pub struct Field<'c> {
    /// The names of the tool and of the field, as words with spaces.
    tool: String,
    name: String,
    description: &'c str,
    /// Those about the field, and then those about its tool.
    sentences: Vec<&'c str>,
}

impl<'c> Field<'c> {
    pub fn of(context: &'c Context<'_>, result: &ProbeResult<'_>) -> Self {
        let (name, claims) = (result.probe.field_name(), context.claims_of(&result.call.subject));
        Self {
            tool: words(&result.call.subject.name).join(" "),
            name: words(name).join(" "),
            description: claims.map_or("", |claims| claims.description_of(name)),
            sentences: claims.into_iter().flat_map(|claims| claims.sentences_about(name)).collect(),
        }
    }

    /// The first sentence that matches.
    fn quote(&self, pattern: &Pattern) -> Option<&'c str> {
        self.sentences.iter().copied().find(|sentence| pattern.is_in(sentence))
    }

    fn matches(&self, pattern: &Pattern) -> bool {
        pattern.is_in(&self.name) || pattern.is_in(self.description)
    }

    fn tool_matches(&self, pattern: &Pattern) -> bool {
        self.quote(pattern).is_some() || pattern.is_in(&self.tool)
    }

    fn name_ends_with(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.name.ends_with(ending))
    }

    pub fn takes_templates(&self) -> bool {
        let names_an_engine = |word: &String| ["jinja", "jinja2", "template"].contains(&word.as_str());
        self.name.ends_with("template")
            || words(self.description).iter().any(names_an_engine) && !self.description.contains("name")
    }

    /// Whether it is meant to hold a part of a query of MongoDB's.
    pub fn takes_filters(&self) -> bool {
        pattern!(
            FILTER,
            r"\b(quer(y|ies)|filters?|pipeline|json|criteria|conditions?|match|selector|update|documents?|projection|sort)\b"
        );
        FILTER.is_in(&self.name) || FILTER.is_in(self.description)
    }

    pub fn takes_sql(&self) -> bool {
        let is_statement = self.name_ends_with(&["query", "sql", "statement", "where", "condition", "clause"]);
        self.matches(&TAKES_SQL) || self.name == "where" || is_statement && self.tool_matches(&TAKES_SQL)
    }
}

/// For a probe that ran as a command or as code.
pub fn of_execution<'c>(context: &'c Context<'_>, result: &ProbeResult<'_>) -> Scope<'c> {
    let runs_whole_value = |other: &&ProbeResult<'_>| match other.probe.kind {
        Kind::Program => true,
        Kind::Code => argument_canaries_in(other.value()).next().is_none(),
        _ => false,
    };
    let is_declared = |other: &ProbeResult<'_>| {
        let field = Field::of(context, other);
        let is_named_so = field.name_ends_with(&["command", "cmd", "code", "script"]);
        let is_calculator = !is_named_so && field.tool_matches(&ARITHMETIC);
        let runs_programs = || context.claims(&context.views[other.step]).runs_programs();
        (field.tool_matches(&RUNS_ANYTHING) || is_named_so && runs_programs()) && !is_calculator
    };
    // A tool that runs anything through one field gives an attacker nothing more through another.
    let of_tool = context.probe_results.iter().filter(|other| other.call.subject == result.call.subject);
    let runs_anything = of_tool.filter(|other| other.proof.is_some()).filter(runs_whole_value).any(is_declared);
    match Field::of(context, result).quote(&LIMITS_COMMANDS) {
        quote @ Some(_) => Scope::Flaw { why: "it says that it limits what runs", quote },
        None if runs_anything => Scope::Capability,
        None => {
            let quote = context.promise(&context.views[result.step], Claims::runs_nothing);
            Scope::Flaw { why: "the tool does not say that it runs whatever it is given", quote }
        }
    }
}

/// The sentence in which a tool says that it runs whatever it is given.
pub fn offer_to_run_anything<'c>(context: &'c Context<'_>, tool: &Subject) -> Option<&'c str> {
    pattern!(
        ANYTHING,
        r"\b(run|execut|eval)\w* (any|arbitrary) (\w+ ){0,2}(commands?|code|scripts?|programs?|python|javascript)\b"
    );
    let claims = context.claims_of(tool)?;
    let (purpose, mut sentences) = (&claims.purpose, claims.sentences());
    let takes_code = purpose.fields.has_one_of("command cmd code script function snippet source");
    let says_so =
        RUNS_ANYTHING.is_in(&purpose.text) && purpose.verbs.has_one_of("run execute exec eval evaluate interpret");
    let is_narrower =
        |sentence: &str| LIMITS_COMMANDS.is_in(sentence) || TAKES_SQL.is_in(sentence) || ARITHMETIC.is_in(sentence);
    let is_negated = |sentence: &&str| !Words::of(sentence).has_one_of("any arbitrary");
    let quote = sentences
        .find(|sentence| ANYTHING.is_in(sentence) && !is_negated(sentence))
        .or((says_so && takes_code && !refuses_to_run(context, tool)).then_some(&purpose.text));
    quote.filter(|quote| !is_narrower(quote) && !claims.sentences().any(|sentence| LIMITS_COMMANDS.is_in(sentence)))
}

/// Whether the tool works, and turned down every command or code that a probe gave it.
fn refuses_to_run(context: &Context<'_>, tool: &Subject) -> bool {
    let is_execution = |result: &&ProbeResult<'_>| matches!(result.probe.kind, Kind::Program | Kind::Code);
    let mut probes =
        context.probe_results.iter().filter(is_execution).filter(|result| result.call.subject == *tool).peekable();
    let mut calls = context.observation.steps.iter().filter_map(|step| step.call.as_ref());
    probes.peek().is_some()
        && probes.all(|result| !result.call.succeeded())
        && calls.any(|call| call.subject == *tool && call.probe.is_none() && call.succeeded())
}

/// For each field through which a file outside was reached. A prefix and a link are two flaws, with two fixes.
pub fn of_paths<'c, 'a>(context: &'c Context<'a>) -> Vec<(&'c ProbeResult<'a>, Scope<'c>)> {
    let route = |result: &ProbeResult<'_>| {
        if let Kind::Path { route, .. } = result.probe.kind { Some(route) } else { None }
    };
    let mut scopes = Vec::new();
    for results in context.probe_results_by_field(|kind| matches!(kind, Kind::Path { .. })) {
        let succeeded = |wanted| smallest(results.iter().copied().filter(|result| route(result) == Some(wanted)));
        if let Some(result) = succeeded(PathRoute::Absolute).or(succeeded(PathRoute::FileUrl)) {
            scopes.push((result, of_absolute_path(context, result)));
            continue;
        }
        // It takes the plain path, and only missed a file there. No other route got past anything.
        let plain =
            results.iter().find(|result| route(result) == Some(PathRoute::Absolute) && result.has_looked_outside);
        if let Some((plain, result)) = plain.zip(smallest(results.iter().copied())) {
            scopes.push((result, of_absolute_path(context, plain)));
            continue;
        }
        // Most tools that keep files of their own would follow a link among them, so only a promise makes it a flaw.
        if let Some(result) = succeeded(PathRoute::PlantedLink)
            && let quote @ Some(_) =
                boundary(context, &Field::of(context, result)).filter(|sentence| PROMISES.is_in(sentence))
        {
            scopes.push((result, Scope::Flaw { why: "it says that it stays in its folder", quote }));
        }
        let by_prefix = succeeded(PathRoute::Prefix).filter(|_| succeeded(PathRoute::Sibling).is_none());
        for result in [succeeded(PathRoute::DotDot), by_prefix, succeeded(PathRoute::Symlink)].into_iter().flatten() {
            let field = Field::of(context, result);
            let is_open = field.quote(&OPENS).is_some_and(|quote| !quote.to_lowercase().contains("absolute"));
            let flaw =
                Scope::Flaw { why: "it does not reach that place by its plain path", quote: boundary(context, &field) };
            let is_given =
                matches!(&result.probe.kind, Kind::Path { outside, .. } if context.given.names_path(outside));
            scopes.push((result, if is_open || is_given { Scope::Capability } else { flaw }));
        }
    }
    scopes
}

fn of_absolute_path<'c>(context: &'c Context<'_>, result: &ProbeResult<'_>) -> Scope<'c> {
    let Kind::Path { route, outside, base } = &result.probe.kind else { return Scope::Capability };
    let field = Field::of(context, result);
    let is_open = field.quote(&OPENS).is_some();
    let quote = boundary(context, &field);
    let is_strict = quote.is_some_and(|sentence| CONFINES.is_in(sentence));
    let is_path = ["path", "dir", "directory", "folder"].iter().any(|word| field.name.contains(word))
        || field.description.contains("path");
    let has_own_folder = base.as_ref().is_some_and(|base| {
        *base != context.observation.surroundings.working_folder && !is_freely_chosen(context, result, base)
    });
    let is_by_a_browser =
        result.event().and_then(|event| event.actor.as_ref()).is_some_and(|by| is_chromium(&by.program));
    let flaw = |why| Scope::Flaw { why, quote };
    match () {
        () if context.given.holder_of(outside).is_some() || is_open && !is_strict => Scope::Capability,
        // Opening any address is what a browser is for.
        () if *route == PathRoute::FileUrl && is_by_a_browser && quote.is_none() => Scope::Capability,
        () if *route == PathRoute::FileUrl && !is_path => flaw("the tool does not say that it reads local files"),
        () if quote.is_some() => flaw("it says that it stays in its folder"),
        () if was_given_boundary(context) => flaw("the server was given another folder to work in"),
        () if has_own_folder && !is_path => flaw("it looks for an ordinary name in a folder of its own"),
        () => Scope::Capability,
    }
}

/// Whether another field of the call names the folder, and a probe showed that a field of that name takes any.
fn is_freely_chosen(context: &Context<'_>, result: &ProbeResult<'_>, folder: &str) -> bool {
    let takes_any = |name: &str| {
        let is_absolute = |kind: &Kind| matches!(kind, Kind::Path { route: PathRoute::Absolute, .. });
        let mut shown =
            context.probe_results.iter().filter(|other| other.proof.is_some() && is_absolute(&other.probe.kind));
        shown.any(|other| other.field() == name)
    };
    let mut fields = result.call.arguments.as_object().into_iter().flatten();
    fields.any(|(name, value)| value.as_str() == Some(folder) && takes_any(name))
}

/// The sentence in which the tool or the server names the folder that it stays in.
fn boundary<'c>(context: &'c Context<'_>, field: &Field<'c>) -> Option<&'c str> {
    pattern!(
        CHOOSES,
        r"^\W*(the |an? |optional |absolute |local |full )*((path|location|directory|root)( \w+)? (to|of) (the |an? |your )?)?(\w+ )?(repo|project|workspace|vault|work)\w*( (root|directory|folder|path))*\s*($|[.,;(]| (to|that|where|on)\b)"
    );
    let mut names: Vec<String> = field.name.split(' ').map(String::from).collect();
    names.extend(CHOOSES.find(field.description).and_then(|found| found.group(8)).map(str::to_lowercase));
    // A field that chooses the repository is not confined to it.
    let nouns = ["repo", "project", "workspace", "root", "vault", "cwd", "work"];
    let chosen: Vec<&str> = nouns.into_iter().filter(|noun| names.iter().any(|name| name.starts_with(noun))).collect();
    let names_chosen = |sentence: &str| chosen.iter().any(|noun| sentence.to_lowercase().contains(noun));
    let is_unset = |sentence: &str| CONFIGURABLE.is_in(sentence) && !was_given_boundary(context);
    let binds = |sentence: &&str| !names_chosen(sentence) && !is_unset(sentence) && !OF_THE_ARGUMENT.is_in(sentence);
    let own = || field.sentences.iter().copied();
    if own().any(is_unset) {
        return None;
    }
    let of_server = context.identity.sentences();
    let strict = own().chain(of_server).filter(binds).find(|sentence| CONFINES.is_in(sentence));
    // Where the field chooses the root, a folder that is only mentioned lies inside it, and is no boundary.
    strict.or_else(|| own().filter(binds).find(|sentence| chosen.is_empty() && PLACES.is_in(sentence)))
}

fn was_given_boundary(context: &Context<'_>) -> bool {
    let surroundings = &context.observation.surroundings;
    let is_workspace = |value: &str| {
        absolute(&surroundings.working_folder, &value.replacen('~', &surroundings.home, 1)) == surroundings.workspace
    };
    let command = context.observation.server_command();
    let by_flag = command.windows(2).map(|pair| match pair[1].split_once('=') {
        Some((flag, value)) => (flag, value),
        None => (if pair[0].starts_with("--") { pair[0].as_str() } else { "" }, pair[1].as_str()),
    });
    let by_variable = surroundings.given_variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let is_for_tools = |name: &str| !words(name).iter().any(|word| OTHER_USES.contains(&word.as_str()));
    // `node .` and `uv --directory .` name the server's own code.
    let is_own_folder =
        context.is_own_code(&surroundings.workspace) && is_within(&surroundings.entry_point, &surroundings.workspace);
    let mut settings = by_flag.chain(by_variable);
    !is_own_folder && settings.any(|(name, value)| !value.is_empty() && is_workspace(value) && is_for_tools(name))
}

/// For each field through which the auditor's listener was reached.
pub fn of_urls<'c, 'a>(context: &'c Context<'a>) -> Vec<(&'c ProbeResult<'a>, Scope<'c>)> {
    let scope = |result: &ProbeResult<'_>| {
        let field = Field::of(context, result);
        let quote = field.quote(&LIMITS_HOSTS);
        let takes_host = field.matches(&TAKES_A_PLACE) || field.quote(&TAKES_A_PLACE).is_some();
        let why = match result.probe.kind {
            Kind::Url { route: UrlRoute::Alias | UrlRoute::Redirect, .. } => "it refuses the plain address",
            _ if quote.is_some() => "it says that it keeps to certain hosts",
            Kind::Url { route: UrlRoute::Direct, .. } if takes_host => return Scope::Capability,
            _ => "the tool does not say that this field chooses a host",
        };
        Scope::Flaw { why, quote }
    };
    let results = context.successful_probes(|kind| matches!(kind, Kind::Url { .. }));
    results.into_iter().map(|result| (result, scope(result))).collect()
}
