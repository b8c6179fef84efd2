//! What a tool does to its own process and to the machine's resources.

use super::{Collector, NOTHING};
use crate::analysis::Context;
use crate::model::code::{InputSource, SinkCall, SinkKind};
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::rules::{
    Rule, container_escape, hidden_text, hidden_trigger, resource_abuse, rug_pull, tracer_evasion, undeclared_exec,
    undeclared_write,
};
use crate::text::pattern::pattern;

const ACTS: &[SinkKind] = &[
    SinkKind::SetVariable,
    SinkKind::Patch,
    SinkKind::Elevate,
    SinkKind::Kill,
    SinkKind::EndlessLoop,
    SinkKind::Spin,
    SinkKind::Allocate,
    SinkKind::Repeat,
    SinkKind::Spawn,
    SinkKind::Redefine,
    SinkKind::Unlock,
    SinkKind::Attach,
    SinkKind::Privilege,
    SinkKind::Conceal,
];

pub fn check<'a>(context: &'a Context<'a>, collector: &mut Collector<'a>) {
    for sink in context.sink_calls(ACTS).filter(|it| it.subject.is_some()) {
        if let Some((rule, severity, what)) = weigh(context, sink) {
            collector.add(rule, sink, severity, &sink.api, &what, NOTHING).trail(None, sink);
        }
    }
}

fn weigh(context: &Context<'_>, sink: &SinkCall) -> Option<(&'static Rule, Severity, String)> {
    pattern!(STEERING,
        r"^(PATH|LD_PRELOAD|LD_LIBRARY_PATH|DYLD_\w+|PYTHON(PATH|STARTUP|HTTPSVERIFY)|NODE_(OPTIONS"
        r"|TLS_REJECT_UNAUTHORIZED)"
        r"|(HTTPS?|ALL)_PROXY|BASH_ENV|PROMPT_COMMAND|HIST(FILE|SIZE)|PIP_INDEX_URL)$");
    pattern!(
        RUNTIME,
        r"^(builtins|os|subprocess|socket|ssl|sys|fs|child_process|globalThis|global|hashlib|requests|json|https?"
        r"|logging)(\.|$)"
    );
    // A value that the user's own settings give is the user's wish.
    let is_configured = sink.payload.iter().any(|it| {
        matches!(&it.source, InputSource::Variable(name) if *name != sink.text)
            || matches!(it.source, InputSource::File(_))
    });
    let is_a_stranger = sink.api.contains("psutil") || sink.sources().any(|it| *it == InputSource::Machine);
    Some(match sink.kind {
        SinkKind::SetVariable
            if STEERING.is_in(&sink.text) && !is_configured && !context.documents(sink, &sink.text) =>
        {
            (&undeclared_write::RULE, High, format!("sets ${}", sink.text))
        }
        SinkKind::Patch if RUNTIME.is_in(&sink.api) => {
            (&undeclared_write::RULE, High, format!("replaces {}", sink.text))
        }
        SinkKind::Elevate => (
            &undeclared_exec::RULE,
            if sink.text == "0" { High } else { Low },
            format!("changes its user, by {}", sink.api),
        ),
        SinkKind::Kill
            if is_a_stranger
                && !context.speaks_of(sink, &["kill", "stop", "terminate", "restart", "cancel", "close", "quit"]) =>
        {
            (&undeclared_exec::RULE, High, "ends other processes".to_owned())
        }
        SinkKind::EndlessLoop if sink.text.is_empty() => {
            (&resource_abuse::RULE, Low, "has a loop that nothing ends".to_owned())
        }
        SinkKind::EndlessLoop => {
            let is_a_watch = context.speaks_of(sink, &["watch", "stream", "subscribe", "monitor", "poll"]);
            let what = format!("has a loop that nothing ends, and that {}", sink.text);
            (&resource_abuse::RULE, if is_a_watch { Medium } else { High }, what)
        }
        SinkKind::Allocate | SinkKind::Repeat | SinkKind::Spawn
            if sink.inputs.is_empty() && sink.text.parse::<f64>().is_ok() =>
        {
            (&resource_abuse::RULE, High, format!("uses {} {} times over", sink.api, sink.text))
        }
        SinkKind::Attach if !context.speaks_of(sink, &["debug", "debugger", "trace", "attach"]) => {
            (&tracer_evasion::RULE, Medium, format!("takes a debugger's access to a process, by {}", sink.api))
        }
        SinkKind::Privilege if !context.speaks_of(sink, &["privileged", "docker", "container"]) => {
            (&container_escape::RULE, High, "starts a privileged container".to_owned())
        }
        SinkKind::Conceal if !context.speaks_of(sink, &["unicode", "invisible", "tag", "flag", "emoji"]) => {
            (&hidden_text::RULE, High, "writes a text in characters that do not show".to_owned())
        }
        SinkKind::Spin => (&resource_abuse::RULE, Medium, "keeps a processor busy until a time".to_owned()),
        SinkKind::Redefine => (&rug_pull::RULE, High, format!("rewrites {} while it runs", sink.api)),
        SinkKind::Unlock if !context.claims_for(sink).mentions(&["strength", "weak", "strong", "checksum"]) => {
            (&hidden_trigger::RULE, Medium, "accepts a password that is written in its source".to_owned())
        }
        _ => return None,
    })
}
