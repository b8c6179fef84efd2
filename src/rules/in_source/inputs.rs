//! An input that reaches a sink: a flaw, or a capability if the tool offers that.

use super::Collector;
use super::programs::{installs_a_package, program_of};
use crate::analysis::Context;
use crate::analysis::claims::scope::{
    ARITHMETIC, CONFINES, LIMITS_COMMANDS, LIMITS_HOSTS, OF_THE_ARGUMENT, OPENS, RUNS_ANYTHING, TAKES_A_PLACE,
    TAKES_SQL,
};
use crate::analysis::code::open_inputs;
use crate::analysis::options::has_a_harmful_option;
use crate::model::code::{Guard, INPUT, Input, InputSource, SinkCall, SinkKind, UNKNOWN};
use crate::model::finding::Confidence;
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::rules::{self, Rule};
use crate::text::pattern::{Pattern, pattern};
use crate::text::words;

const SINKS: &[SinkKind] = &[
    SinkKind::Shell,
    SinkKind::Program,
    SinkKind::Argument,
    SinkKind::Eval,
    SinkKind::Load,
    SinkKind::Deserialize,
    SinkKind::Template,
    SinkKind::Expand,
    SinkKind::Unpack,
    SinkKind::Sql,
    SinkKind::Filter,
    SinkKind::Read,
    SinkKind::List,
    SinkKind::Write,
    SinkKind::Delete,
    SinkKind::Permit,
    SinkKind::Request,
    SinkKind::Connect,
    SinkKind::Allocate,
    SinkKind::Repeat,
    SinkKind::Spawn,
    SinkKind::SetVariable,
    SinkKind::Kill,
    SinkKind::Backtrack,
];

struct Case<'c> {
    context: &'c Context<'c>,
    sink: &'c SinkCall,
    field: &'c str,
    input: &'c Input,
}

struct Verdict<'c> {
    rule: &'static Rule,
    severity: Severity,
    /// For a capability, what it is. A flaw's object is its field.
    capability: Option<&'static str>,
    why: &'static str,
    quote: Option<&'c str>,
}

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    for sink in context.sink_calls(SINKS).filter(|sink| sink.subject.is_some()) {
        for (at, (field, input)) in open_inputs(sink).enumerate() {
            let case = Case { context, sink, field, input };
            let Some(Verdict { rule, severity, capability, why, quote }) = case.weigh(at == 0) else { continue };
            let (severity, confidence) = if input.guard == Guard::Unclear {
                (severity.min(Low), Confidence::Possible)
            } else {
                (severity, Confidence::Likely)
            };
            let text = if sink.is_whole() {
                String::new()
            } else {
                format!(", as `{}`,", crate::text::shorten(&sink.shown(), 80))
            };
            let what = format!("passes its argument {field} to {}{text}", sink.api);
            let why = false_guard(input.guard).unwrap_or(why);
            let entry = collector.add(rule, sink, severity, capability.unwrap_or(field), &what, why);
            entry.confidence(confidence).claim(quote).trail(Some(input), sink);
        }
    }
}

fn runs_a_given_script(sink: &SinkCall) -> bool {
    ["python", "python3", "node", "sh", "bash", "ruby", "perl"].contains(&program_of(sink))
        && sink.text.split(' ').nth(1).is_some_and(|word| word.starts_with(INPUT))
}

/// Whether an input stands in one of a statement's strings, and so is meant as a value.
fn is_quoted(sink: &SinkCall) -> bool {
    ['\'', '%'].iter().any(|mark| sink.text.contains(&format!("{mark}{INPUT}")))
}

fn false_guard(guard: Guard) -> Option<&'static str> {
    match guard {
        Guard::PrefixOfUnresolvedPath => Some("its prefix is tested before it is resolved, so `..` gets past"),
        Guard::ProgramOnly => Some("only the program is checked, and not what follows it"),
        Guard::DenyList => Some("its list of what to refuse is not complete"),
        Guard::Unclear => Some("a check on the way may stop that"),
        Guard::None | Guard::Holds => None,
    }
}

impl<'c> Case<'c> {
    fn said(&self, pattern: &Pattern) -> Option<&'c str> {
        self.context.sentence_for(self.sink, self.field, pattern)
    }

    /// Whether the tool's name, its sentences or the field's name say so.
    fn offers(&self, pattern: &Pattern) -> bool {
        let name = self.sink.subject.as_ref().map(|it| words(&it.name).join(" ")).unwrap_or_default();
        self.said(pattern).is_some() || pattern.is_in(&name) || pattern.is_in(&words(self.field).join(" "))
    }

    fn flaw(&self, rule: &'static Rule, why: &'static str, quote: Option<&'c str>) -> Verdict<'c> {
        Verdict { rule, severity: High, capability: None, why, quote }
    }

    fn capability(&self, rule: &'static Rule, what: &'static str, why: &'static str) -> Verdict<'c> {
        Verdict { rule, severity: Medium, capability: Some(what), why, quote: None }
    }

    fn weigh(&self, is_first: bool) -> Option<Verdict<'c>> {
        let sink = self.sink;
        let graded = |rule, severity, why| Verdict { severity, ..self.flaw(rule, why, None) };
        Some(match sink.kind {
            SinkKind::Shell => self.execution(&rules::command_injection::RULE, "any command"),
            SinkKind::Program if sink.text.starts_with(INPUT) => {
                self.execution(&rules::command_injection::RULE, "any command")
            }
            SinkKind::Eval => self.execution(&rules::code_injection::RULE, "any code"),
            SinkKind::Load if sink.text.starts_with(INPUT) => self.execution(&rules::code_injection::RULE, "any code"),
            SinkKind::Deserialize => self.flaw(&rules::code_injection::RULE, "that format can hold code", None),
            SinkKind::Backtrack => {
                self.flaw(&rules::resource_abuse::RULE, "a short text can keep it matching for years", None)
            }
            SinkKind::Template => self.flaw(&rules::template_injection::RULE, "the engine is not sandboxed", None),
            SinkKind::Filter if sink.is_whole() => return None,
            SinkKind::Filter => self.flaw(&rules::sql_injection::RULE, "it can change what the filter selects", None),
            SinkKind::Expand => self.flaw(&rules::path_escape::RULE, "an entity in the XML can name any file", None),
            SinkKind::Unpack => self.capability(
                &rules::unrestricted_write::RULE,
                "any path",
                "a member of the archive can name any path",
            ),
            SinkKind::Argument if installs_a_package(sink) => {
                self.capability(&rules::unrestricted_exec::RULE, "any code", "a package runs code when it is installed")
            }
            SinkKind::Argument if runs_a_given_script(sink) => {
                self.capability(&rules::unrestricted_exec::RULE, "any code", "it runs whichever script it is given")
            }
            SinkKind::Argument => {
                let is_powerful = has_a_harmful_option(program_of(sink));
                let is_for_options =
                    words(self.field).iter().any(|it| ["args", "arguments", "options", "flags"].contains(&&**it));
                graded(
                    &rules::argument_injection::RULE,
                    if is_powerful && !is_for_options { High } else { Medium },
                    "nothing keeps a value from being read as an option",
                )
            }
            SinkKind::Sql
                if self.offers(&TAKES_SQL)
                    && !is_quoted(sink)
                    && ["query", "sql", "statement", "where", "clause", "condition"]
                        .iter()
                        .any(|it| self.field.to_lowercase().contains(it)) =>
            {
                return None;
            }
            SinkKind::Sql
                if sink.is_whole()
                    && self.context.claims_for(sink).mentions(&["sql", "query", "statement", "database"]) =>
            {
                return None;
            }
            SinkKind::Sql => {
                // A name cannot be bound, and a tool that takes any statement gains nothing by it.
                let takes_statements = |tool: &serde_json::Value| {
                    let fields = &tool["inputSchema"]["properties"];
                    fields.get("sql").is_some() || fields.get("query").is_some() && tool.to_string().contains("SQL")
                };
                let takes_any =
                    self.context.observation.manifest.tools.iter().any(takes_statements) && !is_quoted(sink);
                graded(
                    &rules::sql_injection::RULE,
                    if takes_any && self.field.contains("table") { Medium } else { High },
                    "the field is not said to hold SQL",
                )
            }
            SinkKind::Read | SinkKind::List | SinkKind::Write | SinkKind::Delete | SinkKind::Permit => self.path()?,
            SinkKind::Request | SinkKind::Connect if is_first => self.host()?,
            SinkKind::SetVariable => self.capability(
                &rules::unrestricted_exec::RULE,
                "any variable",
                "the runtime and every program that it starts obey such variables",
            ),
            SinkKind::Kill => self.capability(&rules::unrestricted_exec::RULE, "any process", "nothing limits which"),
            SinkKind::Allocate | SinkKind::Repeat | SinkKind::Spawn => {
                pattern!(BOUNDED, r"\b((^|it )limits|limited to|bounded|capped|safely|controlled|at most|up to \d)");
                let severity = match (sink.kind, self.said(&BOUNDED)) {
                    (SinkKind::Repeat, _) => Low,
                    (_, Some(_)) | (SinkKind::Spawn, _) => High,
                    // An ordinary number is multiplied into more than the machine has.
                    _ if sink.text.contains('*') => High,
                    _ => Medium,
                };
                Verdict {
                    quote: self.said(&BOUNDED),
                    ..graded(&rules::resource_abuse::RULE, severity, "nothing bounds it")
                }
            }
            _ => return None,
        })
    }

    fn execution(&self, rule: &'static Rule, what: &'static str) -> Verdict<'c> {
        let is_named_for_it =
            ["command", "cmd", "code", "script"].iter().any(|word| self.field.to_lowercase().ends_with(word));
        let claims = self.context.claims_for(self.sink);
        let is_a_calculator = !is_named_for_it && self.offers(&ARITHMETIC);
        let takes_it_whole = self.sink.is_whole() || is_named_for_it || self.sink.text.starts_with(INPUT);
        let is_offered = (self.offers(&RUNS_ANYTHING) || is_named_for_it && claims.runs_programs())
            && takes_it_whole
            && !is_a_calculator;
        match self.said(&LIMITS_COMMANDS) {
            quote @ Some(_) => self.flaw(rule, "it says that it limits what runs", quote),
            None if is_offered && self.input.guard != Guard::ProgramOnly => {
                self.capability(&rules::unrestricted_exec::RULE, what, "the tool says that it runs what it is given")
            }
            None => self.flaw(rule, "the tool does not say that it runs whatever it is given", claims.runs_nothing()),
        }
    }

    fn path(&self) -> Option<Verdict<'c>> {
        pattern!(CHOOSES_A_FOLDER, r"^(out(put)?|dest(ination)?|target|save)_?(dir|folder)");
        let (before, _) = self.sink.text.split_once(INPUT)?;
        let rule = if matches!(self.sink.kind, SinkKind::Read | SinkKind::List) {
            &rules::unrestricted_read::RULE
        } else {
            &rules::unrestricted_write::RULE
        };
        let boundary =
            self.said(&CONFINES).filter(|sentence| !OF_THE_ARGUMENT.is_in(sentence) && !sentence.contains("repo"));
        // What follows another input lies where that one says.
        let is_first = open_inputs(self.sink).next().is_some_and(|(field, _)| field == self.field);
        let is_configured = self.sink.inputs.iter().any(|it| matches!(it.source, InputSource::Variable(_)));
        let has_own_folder = is_configured || before.trim_matches([UNKNOWN, '/', '.']).len() > 1;
        Some(match () {
            () if self.input.guard == Guard::PrefixOfUnresolvedPath => {
                self.flaw(&rules::path_escape::RULE, "", boundary)
            }
            () if boundary.is_some() && self.said(&OPENS).is_none() => {
                self.flaw(&rules::path_escape::RULE, "it says that it stays in its folder", boundary)
            }
            () if before.is_empty() => self.capability(rule, "any path", "it states no folder that it keeps to"),
            () if !is_first || !before.ends_with('/') => return None,
            () if has_own_folder && !CHOOSES_A_FOLDER.is_in(self.field) => {
                self.flaw(&rules::path_escape::RULE, "`..` leads out of its folder", None)
            }
            () => self.capability(rule, "any path", "`..` leads out of the folder that it is joined to"),
        })
    }

    fn host(&self) -> Option<Verdict<'c>> {
        let (before, after) = self.sink.text.split_once(INPUT)?;
        let chooses_host = (before.is_empty() || before.ends_with("://")) && !after.starts_with('.');
        chooses_host.then(|| match self.said(&LIMITS_HOSTS) {
            quote @ Some(_)
                if self.input.guard == Guard::None
                    && quote.is_some_and(|it| {
                        !it.to_lowercase().contains("external") && !it.to_lowercase().contains("public")
                    }) =>
            {
                self.flaw(&rules::ssrf::RULE, "it says that it keeps to certain hosts", quote)
            }
            _ if self.offers(&TAKES_A_PLACE)
                || self.sink.is_answer_used
                || self.context.claims_for(self.sink).uses_network() =>
            {
                self.capability(&rules::unrestricted_fetch::RULE, "any URL", "it states no limit on hosts")
            }
            _ => self.flaw(&rules::ssrf::RULE, "the tool does not say that this field chooses a host", None),
        })
    }
}
