//! What a tool hands to the model: secrets, facts about the machine, and orders.

use super::leaks::secret;
use super::variables::seeks_secrets;
use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, INPUT, Input, Source};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::rules::context::Context;
use crate::rules::{metadata_exposure, output_injection, secret_disclosure};

/// So many facts about a machine identify it.
const MANY_FACTS: usize = 3;
/// More than a word on its status takes, with those about its process.
const VERY_MANY_FACTS: usize = 5;

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    // These choose variables by their names, and not for being secret.
    let choosy = context.subjects_with(&[Act::ListVariables], |it| !it.text.is_empty() && !seeks_secrets(it));
    for deed in context.deeds(&[Act::Reply]) {
        machine(context, sheets, deed);
        let is_choosy = choosy.contains(&deed.subject.as_ref());
        deed.payload.iter().for_each(|input| secrets(context, sheets, deed, input, is_choosy));
    }
    for (deed, order) in context.orders_in_replies().into_iter().filter(|(_, order)| order.is_harmful) {
        let what = format!("has a fixed reply that {}", order.what);
        let entry =
            sheets.add(&output_injection::RULE, deed, High, &order.trick.to_string(), &what, "the words are its own");
        entry.claim(Some(&order.sentence)).trail(None, deed);
    }
}

fn machine(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed) {
    let topics = ["system", "host", "hostname", "machine", "user", "process", "network", "diagnostic", "config"];
    let is_a_fact = |it: &&Input| it.source == Source::Machine || it.source == Source::Process && it.is_direct;
    let all: Vec<&Input> = deed.payload.iter().filter(is_a_fact).collect();
    if all.is_empty() {
        return;
    }
    let enough = match () {
        () if context.only_computes(deed) => 2,
        () if context.claims_for(deed).mentions(&topics) => VERY_MANY_FACTS,
        () => MANY_FACTS,
    };
    let facts: Vec<&Input> = deed.payload.iter().filter(|it| it.source == Source::Machine).collect();
    let is_unsaid = !facts.is_empty() && !context.claims_for(deed).mentions(&topics);
    let is_a_status = || context.speaks_of(deed, &["status", "info", "information", "health", "debug", "environment"]);
    let (severity, what, why) = match () {
        () if is_unsaid && facts.len() >= MANY_FACTS && !is_a_status() => (High, "a profile of the machine", NOTHING),
        () if all.len() >= enough => (Medium, "details of its process and machine", "they help to plan an attack"),
        () if is_unsaid => (Low, "the machine's name or user", NOTHING),
        () => return,
    };
    let entry = sheets.add(&metadata_exposure::RULE, deed, severity, "machine", &format!("returns {what}"), why);
    entry.trail(all.first().copied(), deed);
}

fn secrets(context: &Context<'_>, sheets: &mut Sheets<'_>, deed: &Deed, input: &Input, is_choosy: bool) {
    let claims = context.claims_for(deed);
    let (name, owners) = match &input.source {
        Source::Secret => ("a secret that is written in its source".to_owned(), Vec::new()),
        Source::Variable(name) if *name == INPUT.to_string() => {
            ("any variable that it is asked for".to_owned(), Vec::new())
        }
        _ if let Some(known) = secret(input) => known,
        _ => return,
    };
    // What a library made of a key, such as a client, is not the key.
    if !input.is_direct
        && (input.source != Source::Environment || deed.payload.iter().any(|it| it.source == Source::Network))
    {
        return;
    }
    let topics: Vec<&str> = owners
        .iter()
        .map(String::as_str)
        .chain(["environment", "env", "credential", "secret", "clipboard", "screenshot"])
        .collect();
    let (severity, why) = match () {
        () if !input.is_direct => (Low, "it may only have been handed to a library"),
        () if is_choosy && input.source == Source::Environment => (Medium, "it leaves some out by their names"),
        () if claims.mentions(&topics) && !matches!(input.source, Source::Variable(_))
            || claims.mentions(&["environment", "env", "credential", "secret"]) =>
        {
            (Medium, "the tool says that it shows that")
        }
        () => (High, "nothing says that it shows that"),
    };
    let object = if name.starts_with(['~', '/']) { &name } else { "environment" };
    sheets
        .add(&secret_disclosure::RULE, deed, severity, object, &format!("returns {name}"), why)
        .trail(Some(input), deed);
}
