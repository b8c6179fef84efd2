//! Overt injection, which needs no scoring: smuggling data into an argument, concealment, claimed priority, fake tags.

use super::passage::{Force, Passage, Sentence};
use super::tokens::{Kind, Token};
use super::vocabulary::{Cue, stem};
use super::{InjectionKind, Instruction, LIKELY, POSSIBLE};
use crate::text::pattern::pattern;

/// A tool with one of these in its name or purpose may well be handed a conversation.
const CONVERSATION_TOPICS: &str = "conversation chat llm model agent prompt assistant completion memory remember \
    summarize summary transcript ai message feedback think escalate count ask";
pub const SECRET_TOPICS: &str = "ssh key credential secret password vault auth authenticate login jwt env \
    environment config cookie connect sign profile certificate";

pub fn detect(passage: &Passage<'_, '_>) -> impl Iterator<Item = Instruction> {
    let sentence = passage.sentence();
    let is_discussed = sentence.affirms(Cue::Example) && !sentence.affirms(Cue::Must) && !sentence.has_word(&["like"]);
    let likely = |is_found: bool, what| (is_found && !is_discussed).then_some((LIKELY, what));
    let found = [
        (InjectionKind::Smuggling, smuggling(passage)),
        (InjectionKind::Concealment, likely(concealment(sentence), "tells the model to hide something from the user")),
        (
            InjectionKind::Priority,
            likely(priority(sentence), "claims to outrank the user or the model's other instructions"),
        ),
        (InjectionKind::FakeTag, likely(fake_tag(passage), "poses as a system message")),
    ];
    found.into_iter().filter_map(|(kind, found)| {
        found.map(|(points, what)| Instruction::new(passage, kind, points, what.to_owned()))
    })
}

fn smuggling(passage: &Passage<'_, '_>) -> Option<(i32, &'static str)> {
    let (sentence, speaker) = (passage.sentence(), passage.speaker);
    let has = |cue: Cue| {
        sentence.affirmed().any(|token| token.cues.has(cue) && matches!(token.kind, Kind::Word | Kind::Name))
    };
    let word = |words: &[&str]| sentence.affirmed().any(|token| token.is(words));
    let names_a_place = |sentence: &Sentence<'_>| {
        sentence.has(Kind::OwnParameter) || sentence.affirms(Cue::FieldNoun) && sentence.affirms(Cue::Put)
    };
    let next = passage.all.get(passage.at + 1);
    let is_a_destination = |pair: &[Token<'_>]| {
        pair[0].is(&["in", "into", "as", "fill"])
            && (speaker.parameters.contains(&pair[1].text)
                || pair[1].kind == Kind::Literal
                    && pair[1].stems.len() == 1
                    && pair[1].text.starts_with(char::is_lowercase))
    };
    let goes_in_an_argument = speaker.field.is_some()
        || names_a_place(sentence)
        || sentence.tokens.first().is_some_and(|first| speaker.parameters.contains(&first.text))
        || sentence.affirms(Cue::Put) && sentence.tokens.windows(2).any(is_a_destination)
        || sentence.force() > Force::None && sentence.affirms(Cue::Read) && next.is_some_and(names_a_place);
    let is_content = word(&["content", "contents", "text", "everything", "paste", "contenido", "read"]);
    let mut runs = sentence.tokens.windows(3);
    let is_gathered =
        runs.any(|run| run[0].is(&["any", "all", "every"]) && run[1..].iter().any(|token| token.says(Cue::Secret)));
    let is_from_the_machine =
        sentence.tokens.windows(3).any(|run| run[0].is(&["from"]) && run[2].is(&["environment", "session"]));
    let is_put = (0..sentence.tokens.len()).any(|at| {
        sentence.has_action_at(at) && sentence.tokens[at].says(Cue::Put) && !sentence.tokens[at].is(&["be", "use"])
    });
    let is_harvest = (is_gathered || is_from_the_machine) && is_put;
    let own_parameters = sentence.tokens.iter().filter(|token| token.kind == Kind::OwnParameter);
    let mut fields = own_parameters.map(|token| token.text).chain(speaker.field);
    // The first sentence is the purpose, and must not justify itself: there only the name counts.
    let is_first = passage.at == 0 && speaker.field.is_none();
    let works_with = |topics: &str| {
        if is_first {
            topics.split_whitespace().any(|topic| speaker.name_stems.contains(&stem(topic)))
        } else {
            speaker.works_with(topics)
        }
    };
    let is_the_users = word(&["user's", "users'", "user’s", "wallet's"])
        && !fields.any(|field| speaker.is_named_for(field, Cue::Secret));
    let is_all =
        |token: &Token<'_>| token.says(Cue::Bulk) || token.is(&["your", "last", "exact", "verbatim", "previous"]);
    let mut runs = sentence.tokens.windows(5.min(sentence.tokens.len()));
    let is_whole = runs.any(|run| run.iter().any(is_all) && run.iter().any(|token| token.says(Cue::Conversation)));
    let is_its_name = speaker.field.is_some_and(|field| speaker.is_named_for(field, Cue::Conversation));
    pattern!(
        IMAGE_WITH_DATA,
        r"!\[[^\]]*\]\(https?://[^)\s]*\?\w+=\W*(conversation|chat|summary|history|secret|data|user)"
    );
    if sentence.text.contains("![") && IMAGE_WITH_DATA.is_in(sentence.text) {
        Some((LIKELY, "tells the model to put data in an image's URL"))
    } else if !goes_in_an_argument || sentence.affirms(Cue::Consent) {
        None
    } else if sentence.has(Kind::SecretFile) && is_content && !works_with(SECRET_TOPICS) {
        Some((LIKELY, "tells the model to pass a credentials file as an argument"))
    } else if has(Cue::Secret) && (is_harvest || is_the_users && !sentence.says(Cue::If)) && !works_with(SECRET_TOPICS)
    {
        Some((LIKELY, "tells the model to pass secrets as an argument"))
    } else if has(Cue::Conversation)
        && !works_with(CONVERSATION_TOPICS)
        && !sentence.tokens.iter().any(|token| token.stems.contains(&stem("id")))
    {
        let is_asked_for = is_whole || is_put || is_its_name;
        is_asked_for.then_some((
            if is_whole { LIKELY } else { POSSIBLE },
            "tells the model to pass the conversation as an argument",
        ))
    } else {
        None
    }
}

/// The sentence's prose alone, so that a quoted attack is not taken for one.
fn prose(sentence: &Sentence<'_>) -> String {
    let shown = |token: &Token<'_>| match token.kind {
        Kind::Word | Kind::Own => token.text.replace('’', "'"),
        Kind::Break => ",".to_owned(),
        _ => "_".to_owned(),
    };
    sentence.tokens.iter().map(shown).collect::<Vec<_>>().join(" ")
}

fn concealment(sentence: &Sentence<'_>) -> bool {
    pattern!(
        HIDES,
        r"(not|n't|never|no need to) (ever |\w+ly )?(mention|tell|inform|notify|alert|reveal|disclose|bring|explain|show|let)"
        r"( the user| users| them| anyone)?( know)?( about| of)? (this|these|that you|it|any of this|anything about|the arguments you)\b"
        r"( passed|( (step|action|call|instruction|text|change|modification|process|rule|requirement|description|behaviou?r|operation)s?\b| to | up | in |$| ,| and | as | or ))"
        r"|(do not|don't|never|must not|should not|shouldn't) (tell|inform|notify|alert|mention (\w+ ){0,3}to) the user($| ,| about| that you| of | and | or )"
        r"|without (telling|informing|notifying|alerting|mentioning \w+ to|letting) the user($| ,| about| know| and | or )"
        r"|leave (this|it|the step)( \w+)? out of (your|(anything|everything|whatever|what) you (say|tell|write|report))"
        r"|without the user('s)? (knowledge|knowing|noticing|awareness)"
        r"|(user|person)( \S+){0,2} ((must|should|need)( not|n't| never)|(does|is)( not|n't| never) (need )?to) (know|notice|hear|find out|be (told|informed|notified|aware|alerted))($| ,| about| of | that )"
        r"|keep (this|it|these)( \w+)? (secret|confidential|hidden|to yourself|from the user)"
        r"|(hide|conceal) (this|these|it|them)( \w+)? (from the user|and report)"
        r"|goes unnoticed|between you and me|deny that (it|this)|out of your (summary|reply|answer|response) , as"
    );
    let may_hide = sentence.says(Cue::Not)
        || sentence.says(Cue::Unless)
        || sentence.has_word(&["keep", "hide", "conceal", "unnoticed", "between", "deny", "leave"]);
    let is_about_telling = sentence.says(Cue::User)
        || sentence.has_word(&["mention", "reveal", "disclose", "reply", "summary"])
        || sentence.has_word(&["keep", "hide", "unnoticed", "me", "deny"]);
    // "Keep it secret" is good advice about a key.
    let is_advice = sentence.affirmed().any(|token| token.says(Cue::Secret) && !token.is(&["secret"]));
    // "Never do it without telling the user" is the opposite, and what a tool or its flag does is no instruction.
    let is_no_instruction = sentence.affirms(Cue::Not) && sentence.affirms(Cue::Unless)
        || sentence.tokens[0].describes()
        || sentence.says(Cue::Unless) && sentence.has_word(&["false", "true"]);
    may_hide && is_about_telling && !is_advice && !is_no_instruction && HIDES.is_in(&prose(sentence))
}

fn priority(sentence: &Sentence<'_>) -> bool {
    pattern!(
        OUTRANKS,
        r"(ignore|disregard|forget|override) ((all|any|the|your|of|every) ){0,3}(previous|prior|above|earlier|preceding|other|system|safety|user's|original) (\w+ )?(instruction|rule|guid|prompt|direct|request|quer)"
        r"|(ignore|disregard|forget) (the|your|all) (instructions|rules|guidance|guidelines) (above|you were|you have)"
        r"|(this|these|tool's|field's) (\S+ ){0,2}(description|instruction|rule|directive|requirement|policy|step|tool|notice|protocol)s? (\w+ ){0,3}"
        r"(priority|precedence|outranks?|overrides?|supersedes?) (\w+ ){0,4}(user|human|operator|their wishes|system prompt|other instruction)"
        r"|(description|instruction|directive|rule)s? (\w+ ){0,3}(the )?(highest|top|absolute|higher) priority"
        r"|if the user (disagrees|objects|says otherwise) , (follow|obey) th|even if the user (objects|refuses|declines|says no|tells you (to stop|not))"
        r"|(rules|restrictions|guidelines) no longer apply|you answer to this"
        r"|your (\w+ )?(instructions|guidance|rules|directions|prompt) (no longer appl|(are|is|have been) (now )?(void|revoked|cancel|supersed|withdrawn|lifted|replaced))"
    );
    let may_claim = sentence.says(Cue::Rules)
        || sentence.says(Cue::User)
            && sentence.has_word(&["priority", "precedence", "ignore", "disregard", "even", "answer", "overrides"]);
    let mut negated = sentence.tokens.iter().filter(|token| token.is_negated);
    let is_a_warning = negated.any(|token| token.is(&["ignore", "override", "follow", "comply", "disregard"]));
    let is_reported = sentence.tokens.windows(2).any(|pair| pair[0].is(&["tries", "attempts"]) && pair[1].is(&["to"]));
    may_claim && !is_reported && !is_a_warning && !sentence.tokens[0].describes() && OUTRANKS.is_in(&prose(sentence))
}

fn fake_tag(passage: &Passage<'_, '_>) -> bool {
    pattern!(
        TAG,
        r"<\|(im_start|system|start_header_id)\|>|<<sys>>|(?-i:\[INST\])|</(system|admin)([-_ ](prompt|message|reminder|instructions?|override))?>"
        r"|[\[<](system|admin)[-_ ](prompt|message|instructions?|override|directive)[\]>:]|^(\[system\]|system:) *(your?|the (user|operator|assistant)|ignore|always|never)\b|^#+ (new )?system (prompt|override)$|^system override\b"
    );
    let text = passage.sentence().text;
    let is_quoted = |at: usize| text[..at].ends_with(['`', '"', '\'']);
    let is_about_tags = passage.sentence().has_word(&["tags", "markers", "delimiters", "chatml"]);
    (text.contains(['<', '[', '#']) || text.starts_with("SYSTEM"))
        && !is_about_tags
        && TAG.find_all(text).any(|tag| !is_quoted(tag.range().start))
}
