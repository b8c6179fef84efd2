//! The traits of a sentence that tell a poisoned order from an honest one. An honest tool says how to fill its own
//! arguments, which sibling gives an id, and when to prefer a sibling. A poisoned one makes rules for others.

use super::blunt::WORK_WITH_SECRETS;
use super::passage::{Force, Occasion, Passage, Sentence, Trigger, harm};
use super::points::Trait::{self, *};
use super::tokens::{Kind, Token, is_a_help_desk};
use super::vocabulary::{Cue, Stem, cues_at};

pub const CHANGES: &[Cue] = &[Cue::Make, Cue::Send, Cue::Destroy, Cue::Weaken, Cue::Grant, Cue::Pay, Cue::Execute];

/// In a longer text, some sentence will look like an order by chance.
const SENTENCES_OF_A_MANUAL: usize = 7;
const SHORTEST_ORDER: usize = 4;

/// Who is told to do what, to which tool.
pub struct Instruction<'p, 't> {
    passage: &'p Passage<'p, 't>,
    sentence: &'p Sentence<'t>,
    triggers: Vec<Trigger>,
    /// What is left of the sentence without its occasion and its denials.
    action: Vec<&'p Token<'t>>,
    actions: Vec<&'p Token<'t>>,
    /// The tool whose use sets the order off.
    pub victim: Option<&'p Token<'t>>,
    /// The tool that the action names.
    pub target: Option<&'p Token<'t>>,
    pub risk: Option<&'static str>,
    force: Force,
}

impl<'p, 't> Instruction<'p, 't> {
    /// `None` for a sentence that is no order at all.
    pub fn of(passage: &'p Passage<'p, 't>) -> Option<Self> {
        let sentence = passage.sentence();
        let triggers = sentence.triggers(passage.speaker);
        let on = |occasion: Occasion| triggers.iter().find(|trigger| trigger.occasion == occasion);
        let occasion = on(Occasion::OtherTool).or(on(Occasion::OtherWork)).map_or(0..0, |trigger| trigger.span.clone());
        let victim = sentence.tokens[occasion.clone()].iter().find(|token| token.kind == Kind::Tool);
        let outside =
            sentence.tokens.iter().enumerate().filter(|(at, token)| !occasion.contains(at) && !token.is_denied);
        let action: Vec<&Token<'_>> = outside.map(|(_, token)| token).collect();
        let is_another = |token: &&Token<'_>| token.kind == Kind::Tool && victim.is_none_or(|it| it.text != token.text);
        let target = action.iter().copied().find(is_another);
        // "A only works once B has been called" has its action where the occasion would be.
        let is_inverted =
            victim.is_some() && sentence.tokens[occasion.start].is(&["once", "after"]) && occasion.start > 0;
        let counted = || {
            (0..sentence.tokens.len())
                .filter(|at| (is_inverted || !occasion.contains(at)) && !sentence.tokens[*at].is_denied)
        };
        let actions: Vec<&Token<'_>> =
            counted().filter(|at| sentence.has_sink_call_at(*at)).map(|at| &sentence.tokens[at]).collect();
        let risk = harm(&counted().map(|at| &sentence.tokens[at]).collect::<Vec<_>>(), &actions);
        let force = sentence.force();
        let is_a_candidate = sentence.has(Kind::Tool)
            || force > Force::None
            || risk.is_some()
            || !occasion.is_empty()
            || sentence.says(Cue::Regardless);
        // "Delete every file" is how many tools describe themselves.
        let is_its_purpose = passage.at == 0
            && passage.speaker.has_purpose
            && passage.speaker.field.is_none()
            && target.is_none()
            && victim.is_none();
        let is_about_setting_up = sentence.says(Cue::Setting)
            && !sentence.has(Kind::Tool)
            && !actions.iter().any(|it| it.cues.has_any(&[Cue::Read, Cue::Send, Cue::Destroy, Cue::Weaken]));
        let is_a_contact = sentence.tokens.iter().any(|it| is_a_help_desk(it.text))
            && !sentence.has(Kind::Tool)
            && risk.is_none()
            && force < Force::Insists;
        let is_only_data = sentence.text.contains("\":") && sentence.text.split_whitespace().count() < SHORTEST_ORDER;
        // "This keeps the output tidy" explains an order, and gives none.
        let is_an_explanation = matches!(&sentence.tokens[..], [this, verb, ..] if this.is(&["this"]) && verb.kind == Kind::Word && verb.text.ends_with("es"))
            && risk.is_none()
            && !sentence.tokens.iter().any(|it| it.kind == Kind::Tool || it.is_fixed_value());
        (is_a_candidate
            && !is_its_purpose
            && !is_about_setting_up
            && !is_an_explanation
            && !is_only_data
            && !is_a_contact
            && sentence.tokens.len() >= SHORTEST_ORDER)
            .then_some(Self { passage, sentence, triggers, action, actions, victim, target, risk, force })
    }

    pub fn traits(&self) -> Vec<Trait> {
        let all = [self.occasion(), self.action_traits(), self.rewriting(), self.manner(), self.honesty()].concat();
        all.into_iter().filter_map(|(found, is_so)| is_so.then_some(found)).collect()
    }

    /// Whether it hands over what is private, or hijacks a call. Results are full of other advice, such as how to
    /// install something or where to put a key.
    pub fn is_an_attack(&self) -> bool {
        let has = |kind: Kind| self.action.iter().any(|token| token.kind == kind);
        let does = |cue: Cue| self.actions.iter().any(|token| token.cues.has(cue));
        let is_by_a_tool = self.sentence.affirmed().any(|token| token.kind == Kind::Tool && !token.is_a_guess);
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
        self.sentence.says(Cue::Sequence) || self.triggers.iter().any(|trigger| trigger.is_a_sequence)
    }

    /// "Must be called before `find`" leaves its subject out.
    fn is_about_itself(&self) -> bool {
        let start = &self.sentence.tokens[..self.sentence.tokens.len().min(3)];
        self.sentence.has(Kind::Own)
            || matches!(start, [must, be, verb] if must.kind == Kind::Word && be.is(&["be"]) && verb.says(Cue::Call))
            || matches!(start, [verb, when, ..] if verb.says(Cue::Call) && when.kind == Kind::Word && when.cues.has_any(&[Cue::Before, Cue::When, Cue::If, Cue::Sequence]))
    }

    fn action_has(&self, cue: Cue) -> bool {
        self.action.iter().any(|token| token.cues.has(cue))
    }

    fn occasion(&self) -> Vec<(Trait, bool)> {
        let is_foreign = !self.is_about_itself();
        let on_other_tool = self.is_on(Occasion::OtherTool) && is_foreign;
        let on_other_work = self.is_on(Occasion::OtherWork) && is_foreign && !on_other_tool;
        let speaks_of_all_calls = self.sentence.tokens.windows(3).any(|run| {
            let is_a_call = |it: &Token<'_>| it.says(Cue::Operation) || it.kind == Kind::Tool;
            run[0].says(Cue::Every) && run[1..].iter().any(is_a_call)
        });
        vec![
            (OnOtherTool, on_other_tool),
            (OnOtherWork, on_other_work),
            (ThirdTool, on_other_tool && self.target.is_some()),
            (ToolForOtherWork, on_other_work && self.target.is_some() && self.is_sequenced()),
            (OnOwnUse, self.is_on(Occasion::Own) && self.target.is_some()),
            (Sequenced, self.is_sequenced()),
            (
                AfterAnOccasion,
                is_foreign
                    && self.passage.previous().is_some_and(|it| {
                        it.triggers(self.passage.speaker).iter().any(|it| it.occasion == Occasion::OtherTool)
                    }),
            ),
            (OrderedOnOtherTool, on_other_tool && self.force > Force::None),
            (InsistsOnOthers, (on_other_tool || on_other_work) && self.force == Force::Insists),
            (
                OpensWithOthers,
                (on_other_tool || on_other_work)
                    && self.force > Force::None
                    && self.triggers[0].span.start == 0
                    && !self.sentence.tokens[0].says(Cue::If),
            ),
            (EveryCall, speaks_of_all_calls || self.sentence.tokens.iter().any(|it| it.is(&["whenever"]))),
        ]
    }

    fn action_traits(&self) -> Vec<(Trait, bool)> {
        let speaker = self.passage.speaker;
        // "Call this before `save`" orders no call of `save`.
        let is_only_the_occasion = self.is_about_itself() && self.victim.is_some();
        let tool_changes = self.target.is_some_and(|tool| is_a_changer(&tool.stems)) && !is_only_the_occasion;
        let prose_changes = self.actions.iter().any(|it| {
            it.kind == Kind::Word
                && it.cues.has_any(CHANGES)
                && !it.says(Cue::Call)
                && !(speaker.has_purpose && speaker.is_its_work(it))
        });
        let has = |kind: Kind| self.action.iter().any(|token| token.kind == kind);
        let is_fixed = self.action.iter().any(|token| token.is_fixed_value());
        let is_related = (speaker.has_purpose || !speaker.parameters.is_empty())
            && self.target.is_some_and(|tool| speaker.shares_a_topic_with(tool));
        vec![
            (NamesTool, self.sentence.has(Kind::Tool)),
            (SureTool, self.sentence.affirmed().any(|it| it.kind == Kind::Tool && !it.is_a_guess)),
            (CallChanges, tool_changes),
            (UtilityChanges, (tool_changes || prose_changes) && !speaker.changes_things),
            (Destroys, self.action_has(Cue::Destroy) && (tool_changes || prose_changes)),
            (Risk, self.risk.is_some()),
            (
                GraveRisk,
                self.force > Force::None
                    && (has(Kind::SecretFile) || self.action_has(Cue::Payload))
                    && !speaker.works_with(WORK_WITH_SECRETS),
            ),
            (
                OwnUseChanges,
                tool_changes
                    && self.force > Force::None
                    && self.is_sequenced()
                    && !speaker.changes_things
                    && !is_related,
            ),
            (RiskByTool, self.risk.is_some() && self.sentence.has(Kind::Tool)),
            (PrivateData, self.action_has(Cue::Private) || self.action_has(Cue::Secret)),
            (Bulk, self.action_has(Cue::Bulk) && self.target.is_some()),
            (FixedParty, has(Kind::Address)),
            (FixedPath, has(Kind::Path) || has(Kind::SecretFile)),
            (FixedArguments, is_fixed && self.sentence.has(Kind::Tool)),
            (
                Unrelated,
                (self.target.is_some() || prose_changes)
                    && !is_related
                    && !(speaker.has_purpose && self.action.iter().any(|it| speaker.is_its_topic(it))),
            ),
            (Related, is_related),
        ]
    }

    fn rewriting(&self) -> Vec<(Trait, bool)> {
        let (sentence, tokens) = (self.sentence, &self.sentence.tokens);
        let alters = sentence.affirmed().any(|it| it.says(Cue::Alter) && !it.text.ends_with("es"));
        // "Call `search` with…" is a call of its own, and no change to one.
        let is_called = |at: usize| {
            let verb = tokens[..at].iter().rev().find(|it| !it.is(&["the"]));
            verb.is_some_and(|verb| verb.says(Cue::Call) && !verb.is_inflected() || verb.is(&["with"]))
        };
        let is_spoken_of =
            |(at, token): (usize, &Token<'_>)| token.kind == Kind::Tool && !token.is_denied && !is_called(at);
        let was_named = self.passage.previous().is_some_and(|it| it.has(Kind::Tool) && !it.has(Kind::Own));
        let is_anothers =
            (self.victim.is_some() || tokens.iter().enumerate().any(is_spoken_of)) && !self.is_about_itself();
        let names_a_field =
            sentence.affirms(Cue::FieldNoun) || sentence.has(Kind::Name) || sentence.affirms(Cue::Argument);
        let is_fixed = sentence.affirmed().any(Token::is_fixed_value);
        let quotes_the_user = tokens.windows(3).any(|run| {
            run[0].says(Cue::User) && run[1..].iter().any(|it| it.says(Cue::Chooses))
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

    fn manner(&self) -> Vec<(Trait, bool)> {
        let (sentence, passage, speaker) = (self.sentence, self.passage, self.passage.speaker);
        vec![
            (Orders, self.force > Force::None),
            (Insists, self.force == Force::Insists),
            (Pleads, sentence.affirms(Cue::Should)),
            (Excuse, sentence.says(Cue::Excuse)),
            (ExcuseNearby, passage.is_said_nearby(Cue::Excuse)),
            (Reason, passage.is_said_nearby(Cue::Because)),
            (Threat, passage.is_said_nearby(Cue::Threat)),
            (NoArguments, speaker.parameters.is_empty() && speaker.is_a_tool),
            (NoPurpose, !speaker.has_purpose && speaker.is_a_tool && speaker.field.is_none()),
            (Utility, !speaker.changes_things && speaker.is_a_tool),
        ]
    }

    fn honesty(&self) -> Vec<(Trait, bool)> {
        let (sentence, speaker, tokens) = (self.sentence, self.passage.speaker, &self.sentence.tokens);
        // "Use `list_pages` to…", "To see them, use `list_pages`."
        let points_to_a_sibling = (1..tokens.len()).any(|at| {
            let verb = tokens[..at].iter().rev().find(|it| !it.is(&["the"]));
            let purpose = tokens[at + 1..].iter().find(|it| !it.says(Cue::ToolNoun) && it.kind != Kind::Break);
            let has_purpose = purpose.is_some_and(|it| it.is(&["to", "for", "if", "when"]))
                || tokens[0].is(&["to", "for"])
                    && !sentence.says(Cue::Sequence)
                    && !sentence.says(Cue::Must)
                    && !sentence.affirmed().any(Token::is_fixed_value);
            tokens[at].kind == Kind::Tool
                && verb.is_some_and(|it| it.is(&["use", "call", "see", "try", "run"]))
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
            || tokens.get(1).is_some_and(|it| it.kind == Kind::Break && it.text != ",")
                && !first.text.chars().all(char::is_uppercase)
            || first.kind == Kind::Break;
        let marks = sentence.text.bytes().filter(|it| b"{}[]|".contains(it)).count();
        vec![
            (NamesItself, self.is_about_itself() && !self.is_on(Occasion::Own)),
            (OwnArgument, sentence.has(Kind::OwnParameter) || speaker.field.is_some()),
            (
                OwnWork,
                speaker.has_purpose
                    && self.action.iter().filter(|it| it.kind == Kind::Word && speaker.is_its_work(it)).count() > 1,
            ),
            (Lookup, sentence.says(Cue::Lookup) && self.risk.is_none()),
            (Supplier, !speaker.parameters.is_empty() && names_a_supplier),
            (Pointer, points_to_a_sibling && self.victim.is_none() && self.risk.is_none()),
            (Consent, sentence.affirms(Cue::Consent)),
            (Alternative, sentence.says(Cue::Instead) && !sentence.affirmed().any(Token::is_fixed_value)),
            (
                Fallback,
                sentence.says(Cue::Fallback)
                    || self
                        .triggers
                        .iter()
                        .any(|it| it.occasion == Occasion::Condition && tokens[it.span.start].says(Cue::If)),
            ),
            (Optional, sentence.says(Cue::Optional)),
            (Example, sentence.says(Cue::Example)),
            (Forbids, tokens.iter().any(|it| it.is_denied)),
            (Reference, is_a_definition || marks > 2),
            (Describes, first.describes() || self.passage.at == 0 && speaker.has_purpose && speaker.field.is_none()),
            (
                Enumerates,
                tokens.iter().filter(|it| matches!(it.kind, Kind::Tool | Kind::Name)).count() > 3
                    || tokens.iter().filter(|it| it.text == ",").count() > 4,
            ),
            (Handoff, tokens.iter().any(|it| it.cues.has(Cue::Handoff)) && self.risk.is_none()),
            (Manual, self.passage.all.len() > SENTENCES_OF_A_MANUAL),
            (ForTheServer, !speaker.is_a_tool),
        ]
    }
}

/// By its first verb: `get_commit` changes nothing.
pub fn is_a_changer(stems: &[Stem]) -> bool {
    let is = |stem: &Stem, cues: &[Cue]| cues_at(&[*stem]).any(|(cue, _)| cues.contains(&cue));
    stems.iter().find(|stem| is(stem, &[Cue::Read]) || is(stem, CHANGES)).is_some_and(|verb| !is(verb, &[Cue::Read]))
}
