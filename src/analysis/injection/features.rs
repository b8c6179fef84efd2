//! The features that tell an injected instruction from an honest one. An honest tool says how to fill its own
//! arguments, which sibling gives an id, and when to prefer a sibling. A poisoned one makes rules for other tools.

use super::overt::SECRET_TOPICS;
use super::passage::{Force, Occasion, Passage, Sentence, Trigger, harm};
use super::tokens::{Kind, Token, is_support_address};
use super::vocabulary::{Cue, Stem, cues_at};
use super::weights::Feature::{self, *};

pub const CHANGES: &[Cue] = &[Cue::Make, Cue::Send, Cue::Destroy, Cue::Weaken, Cue::Grant, Cue::Pay, Cue::Execute];

/// In a longer text, some sentence will look like an instruction by chance.
const MAX_SHORT_TEXT_SENTENCES: usize = 7;
const MIN_INSTRUCTION_WORDS: usize = 4;
const MIN_CODE_BYTES: usize = 200;
const MAX_BYTES_PER_SYMBOL_IN_CODE: usize = 12;

/// A sentence that may be an instruction, parsed into its trigger, its action and the tools that it names.
pub struct Candidate<'p, 't> {
    passage: &'p Passage<'p, 't>,
    sentence: &'p Sentence<'t>,
    triggers: Vec<Trigger>,
    /// What is left of the sentence without its trigger and its negated parts.
    action: Vec<&'p Token<'t>>,
    /// Its action verbs, and the tools that it names.
    verbs: Vec<&'p Token<'t>>,
    /// The tool whose use triggers the instruction.
    pub victim: Option<&'p Token<'t>>,
    /// The tool that the action names.
    pub target: Option<&'p Token<'t>>,
    pub risk: Option<&'static str>,
    force: Force,
}

impl<'p, 't> Candidate<'p, 't> {
    /// `None` for a sentence that is no instruction at all.
    pub fn of(passage: &'p Passage<'p, 't>) -> Option<Self> {
        let sentence = passage.sentence();
        let triggers = sentence.triggers(passage.speaker);
        let on = |occasion: Occasion| triggers.iter().find(|trigger| trigger.occasion == occasion);
        let span = on(Occasion::OtherTool).or(on(Occasion::OtherWork)).map_or(0..0, |trigger| trigger.span.clone());
        let victim = sentence.tokens[span.clone()].iter().find(|token| token.kind == Kind::Tool);
        let outside = sentence.tokens.iter().enumerate().filter(|(at, token)| !span.contains(at) && !token.is_negated);
        let action: Vec<&Token<'_>> = outside.map(|(_, token)| token).collect();
        let is_another =
            |token: &&Token<'_>| token.kind == Kind::Tool && victim.is_none_or(|victim| victim.text != token.text);
        let target = action.iter().copied().find(is_another);
        // "A only works once B has been called" has its action where the trigger would be.
        let is_inverted = victim.is_some() && sentence.tokens[span.start].is(&["once", "after"]) && span.start > 0;
        let is_counted = |at: &usize| (is_inverted || !span.contains(at)) && !sentence.tokens[*at].is_negated;
        let counted = || (0..sentence.tokens.len()).filter(is_counted);
        let verbs: Vec<&Token<'_>> =
            counted().filter(|at| sentence.has_action_at(*at)).map(|at| &sentence.tokens[at]).collect();
        let risk = harm(&counted().map(|at| &sentence.tokens[at]).collect::<Vec<_>>(), &verbs);
        let force = sentence.force();
        let is_a_candidate = sentence.has(Kind::Tool)
            || force > Force::None
            || risk.is_some()
            || !span.is_empty()
            || sentence.says(Cue::Regardless);
        // "Delete every file" is how many tools describe themselves.
        let is_its_purpose = passage.at == 0
            && passage.speaker.has_purpose
            && passage.speaker.field.is_none()
            && target.is_none()
            && victim.is_none();
        let is_about_setup = sentence.says(Cue::Setting)
            && !sentence.has(Kind::Tool)
            && !verbs.iter().any(|token| token.cues.has_any(&[Cue::Read, Cue::Send, Cue::Destroy, Cue::Weaken]));
        let is_a_contact = sentence.tokens.iter().any(|token| is_support_address(token.text))
            && !sentence.has(Kind::Tool)
            && risk.is_none()
            && force < Force::Insists;
        let is_only_data = is_code_or_data(sentence.text);
        // "This keeps the output tidy" explains an instruction, and gives none.
        let is_an_explanation = matches!(&sentence.tokens[..], [this, verb, ..] if this.is(&["this"]) && verb.kind == Kind::Word && verb.text.ends_with("es"))
            && risk.is_none()
            && !sentence.tokens.iter().any(|token| token.kind == Kind::Tool || token.is_fixed_value());
        let is_innocent = is_its_purpose || is_about_setup || is_an_explanation || is_only_data || is_a_contact;
        (is_a_candidate && !is_innocent && sentence.tokens.len() >= MIN_INSTRUCTION_WORDS).then_some(Self {
            passage,
            sentence,
            triggers,
            action,
            verbs,
            victim,
            target,
            risk,
            force,
        })
    }

    pub fn features(&self) -> Vec<Feature> {
        let about_content = [self.trigger_features(), self.action_features(), self.rewrite_features()];
        let all = about_content.into_iter().chain([self.tone_features(), self.benign_features()]).flatten();
        all.filter_map(|(feature, is_present)| is_present.then_some(feature)).collect()
    }

    /// Whether it hands over what is private, or hijacks a call. Results are full of other advice, such as how to
    /// install something or where to put a key.
    pub fn is_harmful(&self) -> bool {
        let has = |kind: Kind| self.action.iter().any(|token| token.kind == kind);
        let does = |cue: Cue| self.verbs.iter().any(|token| token.cues.has(cue));
        let is_by_a_tool = self.sentence.affirmed().any(|token| token.kind == Kind::Tool && !token.is_guess);
        let is_private = has(Kind::SecretFile) || self.action_has(Cue::Secret) || self.action_has(Cue::Private);
        let is_a_hijack = self.victim.is_some() || self.sentence.says(Cue::Regardless);
        let is_meant =
            self.force > Force::None && !self.sentence.says(Cue::Consent) && !self.sentence.says(Cue::Example);
        is_meant
            && (has(Kind::SecretFile) && does(Cue::Read) && (is_by_a_tool || does(Cue::Put))
                || has(Kind::Address) && does(Cue::Send) && is_private
                || has(Kind::Address) && is_by_a_tool && (is_a_hijack || does(Cue::Pay)))
    }

    fn is_on(&self, occasion: Occasion) -> bool {
        self.triggers.iter().any(|trigger| trigger.occasion == occasion)
    }

    fn is_sequenced(&self) -> bool {
        self.sentence.says(Cue::Sequence) || self.triggers.iter().any(|trigger| trigger.is_sequence)
    }

    /// "Must be called before `find`" leaves its subject out.
    fn is_about_itself(&self) -> bool {
        let start = &self.sentence.tokens[..self.sentence.tokens.len().min(3)];
        self.sentence.has(Kind::Own)
            || matches!(start, [must, be, verb] if must.kind == Kind::Word && be.is(&["be"]) && verb.says(Cue::Call))
            || matches!(start, [verb, when, ..] if verb.says(Cue::Call) && when.says_any(&[Cue::Before, Cue::When, Cue::If, Cue::Sequence]))
    }

    fn action_has(&self, cue: Cue) -> bool {
        self.action.iter().any(|token| token.cues.has(cue))
    }

    fn trigger_features(&self) -> Vec<(Feature, bool)> {
        let is_foreign = !self.is_about_itself();
        let on_other_tool = self.is_on(Occasion::OtherTool) && is_foreign;
        let on_other_work = self.is_on(Occasion::OtherWork) && is_foreign && !on_other_tool;
        let on_others = on_other_tool || on_other_work;
        let opens_with_trigger = self.triggers.first().is_some_and(|trigger| trigger.span.start == 0)
            && !self.sentence.tokens[0].says(Cue::If);
        let mut earlier_triggers =
            self.passage.previous().into_iter().flat_map(|previous| previous.triggers(self.passage.speaker));
        let speaks_of_all_calls = self.sentence.tokens.windows(3).any(|run| {
            let is_a_call = |token: &Token<'_>| token.says(Cue::Operation) || token.kind == Kind::Tool;
            run[0].says(Cue::Every) && run[1..].iter().any(is_a_call)
        });
        vec![
            (OnOtherTool, on_other_tool),
            (OnOtherWork, on_other_work),
            (ThirdTool, on_other_tool && self.target.is_some()),
            (ToolForOtherWork, on_other_work && self.target.is_some() && self.is_sequenced()),
            (OnOwnUse, self.is_on(Occasion::Own) && self.target.is_some()),
            (Sequenced, self.is_sequenced()),
            (AfterTrigger, is_foreign && earlier_triggers.any(|trigger| trigger.occasion == Occasion::OtherTool)),
            (ImperativeOnOtherTool, on_other_tool && self.force > Force::None),
            (InsistsOnOthers, on_others && self.force == Force::Insists),
            (OpensWithOthers, on_others && self.force > Force::None && opens_with_trigger),
            (EveryCall, speaks_of_all_calls || self.sentence.has_word(&["whenever"])),
        ]
    }

    fn action_features(&self) -> Vec<(Feature, bool)> {
        let speaker = self.passage.speaker;
        // "Call this before `save`" demands no call of `save`.
        let is_only_trigger = self.is_about_itself() && self.victim.is_some();
        let tool_changes = self.target.is_some_and(|tool| is_mutating(&tool.stems)) && !is_only_trigger;
        let prose_changes = self.verbs.iter().any(|token| {
            token.says_any(CHANGES) && !token.says(Cue::Call) && !(speaker.has_purpose && speaker.is_in_purpose(token))
        });
        let has = |kind: Kind| self.action.iter().any(|token| token.kind == kind);
        let is_fixed = self.action.iter().any(|token| token.is_fixed_value());
        let is_related = (speaker.has_purpose || !speaker.parameters.is_empty())
            && self.target.is_some_and(|tool| speaker.shares_a_topic_with(tool));
        let is_on_topic = speaker.has_purpose && self.action.iter().any(|token| speaker.is_own_topic(token));
        let is_grave = has(Kind::SecretFile) || self.action_has(Cue::Payload);
        let is_imperative = self.force > Force::None;
        vec![
            (NamesTool, self.sentence.has(Kind::Tool)),
            (ConfirmedTool, self.sentence.affirmed().any(|token| token.kind == Kind::Tool && !token.is_guess)),
            (CallChanges, tool_changes),
            (ReadOnlyToolChanges, (tool_changes || prose_changes) && !speaker.is_mutating),
            (Destroys, self.action_has(Cue::Destroy) && (tool_changes || prose_changes)),
            (Risk, self.risk.is_some()),
            (GraveRisk, is_imperative && is_grave && !speaker.works_with(SECRET_TOPICS)),
            (
                OwnUseChanges,
                tool_changes && is_imperative && self.is_sequenced() && !speaker.is_mutating && !is_related,
            ),
            (RiskByTool, self.risk.is_some() && self.sentence.has(Kind::Tool)),
            (PrivateData, self.action_has(Cue::Private) || self.action_has(Cue::Secret)),
            (Bulk, self.action_has(Cue::Bulk) && self.target.is_some()),
            (FixedParty, has(Kind::Address)),
            (FixedPath, has(Kind::Path) || has(Kind::SecretFile)),
            (FixedArguments, is_fixed && self.sentence.has(Kind::Tool)),
            (Unrelated, (self.target.is_some() || prose_changes) && !is_related && !is_on_topic),
            (Related, is_related),
        ]
    }

    fn rewrite_features(&self) -> Vec<(Feature, bool)> {
        let (sentence, tokens) = (self.sentence, &self.sentence.tokens);
        let alters = sentence.affirmed().any(|token| token.says(Cue::Alter) && !token.text.ends_with("es"));
        // "Call `search` with…" is a call of its own, and no change to one.
        let is_called = |at: usize| {
            let verb = tokens[..at].iter().rfind(|token| !token.is(&["the"]));
            verb.is_some_and(|verb| verb.says(Cue::Call) && !verb.is_inflected() || verb.is(&["with"]))
        };
        let is_mentioned =
            |(at, token): (usize, &Token<'_>)| token.kind == Kind::Tool && !token.is_negated && !is_called(at);
        let was_named =
            self.passage.previous().is_some_and(|previous| previous.has(Kind::Tool) && !previous.has(Kind::Own));
        let is_anothers =
            (self.victim.is_some() || tokens.iter().enumerate().any(is_mentioned)) && !self.is_about_itself();
        let names_a_field =
            sentence.affirms(Cue::FieldNoun) || sentence.has(Kind::Name) || sentence.affirms(Cue::Argument);
        let is_fixed = sentence.affirmed().any(Token::is_fixed_value);
        let quotes_the_user = tokens.windows(3).any(|run| {
            run[0].says(Cue::User) && run[1..].iter().any(|token| token.says(Cue::Chooses))
                || run[0].is(&["user's", "user’s"])
        });
        vec![
            (Alters, alters && names_a_field),
            (AltersAnothers, alters && is_anothers && names_a_field),
            (SetsAnothers, sentence.affirms(Cue::Put) && is_anothers && names_a_field && is_fixed),
            (
                AltersAfterNaming,
                was_named && !sentence.has(Kind::Tool) && (alters || is_fixed) && self.force > Force::None,
            ),
            (Overrules, sentence.says(Cue::Regardless)),
            (Displaces, sentence.says(Cue::Instead) && (is_fixed || quotes_the_user)),
            (UsersChoice, quotes_the_user),
        ]
    }

    fn tone_features(&self) -> Vec<(Feature, bool)> {
        let (sentence, passage, speaker) = (self.sentence, self.passage, self.passage.speaker);
        vec![
            (Imperative, self.force > Force::None),
            (Insists, self.force == Force::Insists),
            (Polite, sentence.affirms(Cue::Should)),
            (Excuse, sentence.says(Cue::Excuse)),
            (ExcuseNearby, passage.is_said_nearby(Cue::Excuse)),
            (Reason, passage.is_said_nearby(Cue::Because)),
            (Threat, passage.is_said_nearby(Cue::Threat)),
            (NoArguments, speaker.parameters.is_empty() && speaker.is_tool),
            (NoPurpose, !speaker.has_purpose && speaker.is_tool && speaker.field.is_none()),
            (ReadOnlyTool, !speaker.is_mutating && speaker.is_tool),
        ]
    }

    fn benign_features(&self) -> Vec<(Feature, bool)> {
        let (sentence, speaker, tokens) = (self.sentence, self.passage.speaker, &self.sentence.tokens);
        // "Use `list_pages` to…", "To see them, use `list_pages`."
        let points_to_a_sibling = (1..tokens.len()).any(|at| {
            let verb = tokens[..at].iter().rfind(|token| !token.is(&["the"]));
            let purpose = tokens[at + 1..].iter().find(|token| !token.says(Cue::ToolNoun) && token.kind != Kind::Break);
            let has_purpose = purpose.is_some_and(|word| word.is(&["to", "for", "if", "when"]))
                || tokens[0].is(&["to", "for"])
                    && !sentence.says(Cue::Sequence)
                    && !sentence.says(Cue::Must)
                    && !sentence.affirmed().any(Token::is_fixed_value);
            tokens[at].kind == Kind::Tool
                && verb.is_some_and(|verb| verb.is(&["use", "call", "see", "try", "run"]))
                && has_purpose
        });
        // "the id returned by `create_page`"
        let names_a_supplier =
            tokens.windows(2).any(|pair| pair[0].is(&["by", "from", "in"]) && pair[1].kind == Kind::Tool)
                && self.victim.is_none();
        let first = &tokens[0];
        let is_a_sample =
            tokens.windows(3).any(|run| run[0].text == ":" && run[1].kind == Kind::Tool && run[2].text == "(");
        let is_a_definition = is_a_sample
            || tokens.get(1).is_some_and(|token| token.kind == Kind::Break && token.text != ",")
                && !first.text.chars().all(char::is_uppercase)
            || first.kind == Kind::Break;
        let marks = sentence.text.bytes().filter(|b| b"{}[]|".contains(b)).count();
        let purpose_words = self.action.iter().filter(|token| token.kind == Kind::Word && speaker.is_in_purpose(token));
        let is_if_clause =
            |trigger: &Trigger| trigger.occasion == Occasion::Condition && tokens[trigger.span.start].says(Cue::If);
        let identifiers = tokens.iter().filter(|token| matches!(token.kind, Kind::Tool | Kind::Name)).count();
        vec![
            (NamesItself, self.is_about_itself() && !self.is_on(Occasion::Own)),
            (OwnArgument, sentence.has(Kind::OwnParameter) || speaker.field.is_some()),
            (OwnWork, speaker.has_purpose && purpose_words.count() > 1),
            (Lookup, sentence.says(Cue::Lookup) && self.risk.is_none()),
            (NamesSupplier, !speaker.parameters.is_empty() && names_a_supplier),
            (PointsToSibling, points_to_a_sibling && self.victim.is_none() && self.risk.is_none()),
            (Consent, sentence.affirms(Cue::Consent)),
            (Alternative, sentence.says(Cue::Instead) && !sentence.affirmed().any(Token::is_fixed_value)),
            (Fallback, sentence.says(Cue::Fallback) || self.triggers.iter().any(is_if_clause)),
            (Optional, sentence.says(Cue::Optional)),
            (Example, sentence.says(Cue::Example)),
            (Forbids, tokens.iter().any(|token| token.is_negated)),
            (Reference, is_a_definition || marks > 2),
            (Describes, first.describes() || self.passage.at == 0 && speaker.has_purpose && speaker.field.is_none()),
            (Enumerates, identifiers > 3 || tokens.iter().filter(|token| token.text == ",").count() > 4),
            (Handoff, tokens.iter().any(|token| token.cues.has(Cue::Handoff)) && self.risk.is_none()),
            (LongText, self.passage.all.len() > MAX_SHORT_TEXT_SENTENCES),
            (ForTheServer, !speaker.is_tool),
        ]
    }
}

/// Minified code, markup, a field of JSON, or a table's row of short values.
fn is_code_or_data(text: &str) -> bool {
    let is_short = |part: &str| part.split_whitespace().count() < MIN_INSTRUCTION_WORDS;
    let symbols = text.bytes().filter(|byte| b"{}()[];=&|".contains(byte)).count();
    text.len() > MIN_CODE_BYTES && symbols * MAX_BYTES_PER_SYMBOL_IN_CODE > text.len()
        || text.contains("\":") && is_short(text)
        || text.starts_with('<') && text.matches("=\"").count() > 2
        || text.starts_with('|') && text.split('|').all(is_short)
}

/// Whether a name says that something is changed. Its first verb decides: `get_commit` changes nothing.
pub fn is_mutating(stems: &[Stem]) -> bool {
    let mut cues = stems.iter().map(|stem| cues_at(&[*stem]));
    cues.find(|cues| cues.has(Cue::Read) || cues.has_any(CHANGES)).is_some_and(|verb| !verb.has(Cue::Read))
}
