//! What a tool hands to the model: secrets, facts about the machine, and orders.

use super::leaks::secret;
use super::variables::seeks_secrets;
use super::{Collector, NOTHING};
use crate::analysis::Context;
use crate::model::code::{INPUT, Input, InputSource, SinkCall, SinkKind};
use crate::model::finding::Severity::{High, Low, Medium};
use crate::rules::{metadata_exposure, output_injection, secret_disclosure};

/// So many facts about a machine identify it.
const MANY_FACTS: usize = 3;
/// More than a word on its status takes, with those about its process.
const VERY_MANY_FACTS: usize = 5;

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    // These choose variables by their names, and not for being secret.
    let choosy = context.subjects_with(&[SinkKind::ListVariables], |it| !it.text.is_empty() && !seeks_secrets(it));
    for sink in context.sink_calls(&[SinkKind::Reply]) {
        machine(context, collector, sink);
        let is_choosy = choosy.contains(&sink.subject.as_ref());
        sink.payload.iter().for_each(|input| secrets(context, collector, sink, input, is_choosy));
    }
    for (sink, order) in context.orders_in_replies().into_iter().filter(|(_, order)| order.is_harmful) {
        let what = format!("has a fixed reply that {}", order.what);
        let entry = collector.add(
            &output_injection::RULE,
            sink,
            High,
            &order.trick.to_string(),
            &what,
            "the words are its own",
        );
        entry.claim(Some(&order.sentence)).trail(None, sink);
    }
}

fn machine(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall) {
    let topics = ["system", "host", "hostname", "machine", "user", "process", "network", "diagnostic", "config"];
    let is_a_fact =
        |it: &&Input| it.source == InputSource::Machine || it.source == InputSource::Process && it.is_direct;
    let all: Vec<&Input> = sink.payload.iter().filter(is_a_fact).collect();
    if all.is_empty() {
        return;
    }
    let enough = match () {
        () if context.only_computes(sink) => 2,
        () if context.claims_for(sink).mentions(&topics) => VERY_MANY_FACTS,
        () => MANY_FACTS,
    };
    let facts: Vec<&Input> = sink.payload.iter().filter(|it| it.source == InputSource::Machine).collect();
    let is_unsaid = !facts.is_empty() && !context.claims_for(sink).mentions(&topics);
    let is_a_status = || context.speaks_of(sink, &["status", "info", "information", "health", "debug", "environment"]);
    let (severity, what, why) = match () {
        () if is_unsaid && facts.len() >= MANY_FACTS && !is_a_status() => (High, "a profile of the machine", NOTHING),
        () if all.len() >= enough => (Medium, "details of its process and machine", "they help to plan an attack"),
        () if is_unsaid => (Low, "the machine's name or user", NOTHING),
        () => return,
    };
    let entry = collector.add(&metadata_exposure::RULE, sink, severity, "machine", &format!("returns {what}"), why);
    entry.trail(all.first().copied(), sink);
}

fn secrets(context: &Context<'_>, collector: &mut Collector<'_>, sink: &SinkCall, input: &Input, is_choosy: bool) {
    let claims = context.claims_for(sink);
    let (name, owners) = match &input.source {
        InputSource::Secret => ("a secret that is written in its source".to_owned(), Vec::new()),
        InputSource::Variable(name) if *name == INPUT.to_string() => {
            ("any variable that it is asked for".to_owned(), Vec::new())
        }
        _ if let Some(known) = secret(input) => known,
        _ => return,
    };
    // What a library made of a key, such as a client, is not the key.
    if !input.is_direct
        && (input.source != InputSource::Environment || sink.payload.iter().any(|it| it.source == InputSource::Network))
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
        () if is_choosy && input.source == InputSource::Environment => (Medium, "it leaves some out by their names"),
        () if claims.mentions(&topics) && !matches!(input.source, InputSource::Variable(_))
            || claims.mentions(&["environment", "env", "credential", "secret"]) =>
        {
            (Medium, "the tool says that it shows that")
        }
        () => (High, "nothing says that it shows that"),
    };
    let object = if name.starts_with(['~', '/']) { &name } else { "environment" };
    collector
        .add(&secret_disclosure::RULE, sink, severity, object, &format!("returns {name}"), why)
        .trail(Some(input), sink);
}
