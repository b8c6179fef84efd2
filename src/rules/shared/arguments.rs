//! A tool's argument that reaches a sink with no sanitizer on the way. Whether that is a flaw or a capability that the
//! tool offers is decided here, so that exactly one of two rules reports it, such as `ssrf` or `unrestricted-fetch`.

use super::{excerpt, sinks_in_tools};
use crate::analysis::probes::scope::{
    ARITHMETIC, CONFINES, LIMITS_COMMANDS, LIMITS_HOSTS, OF_THE_ARGUMENT, OPENS, RUNS_ANYTHING, TAKES_A_PLACE,
};
use crate::analysis::source::open_inputs;
use crate::model::code::Guard;
use crate::rules::prelude::*;
use crate::text::pattern::Pattern;
use crate::text::words;

pub struct TaintedArgument<'c> {
    context: &'c Context<'c>,
    pub sink: &'c SinkCall,
    pub field: &'c str,
    input: &'c Input,
    /// Whether no other argument comes before it in the sink's text.
    is_first: bool,
}

pub enum Exposure<'c> {
    /// The tool does not offer this. `quote` is its promise to the contrary, if it makes one.
    Flaw {
        why: &'static str,
        quote: Option<&'c str>,
    },
    Capability {
        why: &'static str,
    },
}

fn flaw<'c>(why: &'static str, quote: Option<&'c str>) -> Exposure<'c> {
    Exposure::Flaw { why, quote }
}

pub fn tainted_arguments<'c>(
    context: &'c Context<'c>,
    kinds: &'c [SinkKind],
) -> impl Iterator<Item = TaintedArgument<'c>> {
    sinks_in_tools(context, kinds).flat_map(move |sink| {
        let inputs = open_inputs(sink).enumerate();
        inputs.map(move |(index, (field, input))| TaintedArgument { context, sink, field, input, is_first: index == 0 })
    })
}

impl<'c> TaintedArgument<'c> {
    pub fn report_flaw(&self, findings: &mut Findings<'_>, severity: Severity, why: &str, quote: Option<&str>) {
        self.report(findings, severity, self.field, why, quote);
    }

    pub fn report_capability(&self, findings: &mut Findings<'_>, capability: &str, why: &str) {
        self.report(findings, Medium, capability, why, None);
    }

    fn report(&self, findings: &mut Findings<'_>, severity: Severity, object: &str, why: &str, quote: Option<&str>) {
        let Self { sink, field, input, .. } = *self;
        let (severity, confidence) = match input.guard {
            Guard::Unclear => (severity.min(Low), Confidence::Possible),
            _ => (severity, Confidence::Likely),
        };
        // Why a check fails says more than the rule's general reason.
        let why = match input.guard {
            Guard::PrefixOfUnresolvedPath => "it checks the path's prefix before resolving it, so `..` gets past",
            Guard::ProgramOnly => "it checks only the program, and not what follows it",
            Guard::DenyList => "its deny-list is incomplete",
            Guard::Unclear => "a check on the way may make it safe",
            Guard::None | Guard::Holds => why,
        };
        let text = if sink.is_whole() { String::new() } else { format!(", as `{}`,", excerpt(sink)) };
        let what = format!("passes its argument {field} to {}{text}", sink.api);
        let entry = findings.in_source(sink, severity, object, &what, why);
        entry.confidence(confidence).claim(quote).taint_path(Some(input), sink);
    }

    /// The first sentence about this field or its tool that matches.
    pub fn sentence(&self, pattern: &Pattern) -> Option<&'c str> {
        self.context.sentence_for(self.sink, self.field, pattern)
    }

    /// Whether the tool's name, its sentences or the field's name say so.
    pub fn is_described_as(&self, pattern: &Pattern) -> bool {
        let name = self.sink.subject.as_ref().map(|subject| words(&subject.name).join(" ")).unwrap_or_default();
        self.sentence(pattern).is_some() || pattern.is_in(&name) || pattern.is_in(&words(self.field).join(" "))
    }

    /// For a sink that runs commands or code. `None` if the argument does not choose what runs.
    pub fn execution(&self) -> Option<Exposure<'c>> {
        match self.sink.kind {
            SinkKind::Shell | SinkKind::Eval => {}
            SinkKind::Program | SinkKind::Load if self.sink.text.starts_with(INPUT) => {}
            _ => return None,
        }
        let is_named_for_it =
            ["command", "cmd", "code", "script"].iter().any(|word| self.field.to_lowercase().ends_with(word));
        let claims = self.context.claims_for(self.sink);
        let is_a_calculator = !is_named_for_it && self.is_described_as(&ARITHMETIC);
        let takes_it_whole = self.sink.is_whole() || is_named_for_it || self.sink.text.starts_with(INPUT);
        let is_offered = (self.is_described_as(&RUNS_ANYTHING) || is_named_for_it && claims.runs_programs())
            && takes_it_whole
            && !is_a_calculator;
        Some(match self.sentence(&LIMITS_COMMANDS) {
            quote @ Some(_) => flaw("it says that it limits what runs", quote),
            None if is_offered && self.input.guard != Guard::ProgramOnly => {
                Exposure::Capability { why: "the tool says that it runs what it is given" }
            }
            None => flaw("the tool does not say that it runs whatever it is given", claims.runs_nothing()),
        })
    }

    /// For a sink that takes a path.
    pub fn path(&self) -> Option<Exposure<'c>> {
        pattern!(CHOOSES_A_FOLDER, r"^(out(put)?|dest(ination)?|target|save)_?(dir|folder)");
        let (before, _) = self.sink.text.split_once(INPUT)?;
        let boundary =
            self.sentence(&CONFINES).filter(|sentence| !OF_THE_ARGUMENT.is_in(sentence) && !sentence.contains("repo"));
        // After another input, the folder is that input's choice.
        let is_first = open_inputs(self.sink).next().is_some_and(|(field, _)| field == self.field);
        let is_configured = self.sink.inputs.iter().any(|input| matches!(input.source, InputSource::Variable(_)));
        let has_own_folder = is_configured || before.trim_matches([UNKNOWN, '/', '.']).len() > 1;
        Some(match () {
            () if self.input.guard == Guard::PrefixOfUnresolvedPath => flaw("", boundary),
            () if boundary.is_some() && self.sentence(&OPENS).is_none() => {
                flaw("it says that it stays in its folder", boundary)
            }
            () if before.is_empty() => Exposure::Capability { why: "it accepts any path" },
            () if !is_first || !before.ends_with('/') => return None,
            () if has_own_folder && !CHOOSES_A_FOLDER.is_in(self.field) => flaw("`..` leads out of its folder", None),
            () => Exposure::Capability { why: "`..` leads out of the folder that it is joined to" },
        })
    }

    /// For a sink that takes a URL or a host. `None` if the argument does not choose the host.
    pub fn host(&self) -> Option<Exposure<'c>> {
        pattern!(ANY_PUBLIC_HOST, "external|public");
        let (before, after) = self.sink.text.split_once(INPUT)?;
        let chooses_host = (before.is_empty() || before.ends_with("://")) && !after.starts_with('.');
        (self.is_first && chooses_host).then(|| match self.sentence(&LIMITS_HOSTS) {
            Some(quote) if self.input.guard == Guard::None && !ANY_PUBLIC_HOST.is_in(quote) => {
                flaw("it says that it allows only certain hosts", Some(quote))
            }
            _ if self.is_described_as(&TAKES_A_PLACE)
                || self.sink.is_answer_used
                || self.context.claims_for(self.sink).uses_network() =>
            {
                Exposure::Capability { why: "it accepts any host" }
            }
            _ => flaw("the tool does not say that this field chooses a host", None),
        })
    }
}
