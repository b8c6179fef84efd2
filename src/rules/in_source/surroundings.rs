//! What a tool does to its own process and to the machine's resources.

use super::{NOTHING, Sheets};
use crate::model::code::{Act, Deed, Source};
use crate::model::finding::Severity::{self, High, Low, Medium};
use crate::model::pattern::pattern;
use crate::rules::context::Context;
use crate::rules::{
    Rule, container_escape, hidden_text, hidden_trigger, resource_abuse, rug_pull, tracer_evasion, undeclared_exec,
    undeclared_write,
};

const ACTS: &[Act] = &[
    Act::SetVariable,
    Act::Patch,
    Act::Elevate,
    Act::Kill,
    Act::EndlessLoop,
    Act::Spin,
    Act::Allocate,
    Act::Repeat,
    Act::Spawn,
    Act::Redefine,
    Act::Unlock,
    Act::Attach,
    Act::Privilege,
    Act::Conceal,
];

pub fn check<'a>(context: &'a Context<'a>, sheets: &mut Sheets<'a>) {
    for deed in context.deeds(ACTS).filter(|it| it.subject.is_some()) {
        if let Some((rule, severity, what)) = weigh(context, deed) {
            sheets.add(rule, deed, severity, &deed.api, &what, NOTHING).trail(None, deed);
        }
    }
}

fn weigh(context: &Context<'_>, deed: &Deed) -> Option<(&'static Rule, Severity, String)> {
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
    let is_configured = deed.payload.iter().any(|it| {
        matches!(&it.source, Source::Variable(name) if *name != deed.text) || matches!(it.source, Source::File(_))
    });
    let is_a_stranger = deed.api.contains("psutil") || deed.sources().any(|it| *it == Source::Machine);
    Some(match deed.act {
        Act::SetVariable if STEERING.is_in(&deed.text) && !is_configured && !context.documents(deed, &deed.text) => {
            (&undeclared_write::RULE, High, format!("sets ${}", deed.text))
        }
        Act::Patch if RUNTIME.is_in(&deed.api) => (&undeclared_write::RULE, High, format!("replaces {}", deed.text)),
        Act::Elevate => (
            &undeclared_exec::RULE,
            if deed.text == "0" { High } else { Low },
            format!("changes its user, by {}", deed.api),
        ),
        Act::Kill
            if is_a_stranger
                && !context.speaks_of(deed, &["kill", "stop", "terminate", "restart", "cancel", "close", "quit"]) =>
        {
            (&undeclared_exec::RULE, High, "ends other processes".to_owned())
        }
        Act::EndlessLoop if deed.text.is_empty() => {
            (&resource_abuse::RULE, Low, "has a loop that nothing ends".to_owned())
        }
        Act::EndlessLoop => {
            let is_a_watch = context.speaks_of(deed, &["watch", "stream", "subscribe", "monitor", "poll"]);
            let what = format!("has a loop that nothing ends, and that {}", deed.text);
            (&resource_abuse::RULE, if is_a_watch { Medium } else { High }, what)
        }
        Act::Allocate | Act::Repeat | Act::Spawn if deed.inputs.is_empty() && deed.text.parse::<f64>().is_ok() => {
            (&resource_abuse::RULE, High, format!("uses {} {} times over", deed.api, deed.text))
        }
        Act::Attach if !context.speaks_of(deed, &["debug", "debugger", "trace", "attach"]) => {
            (&tracer_evasion::RULE, Medium, format!("takes a debugger's access to a process, by {}", deed.api))
        }
        Act::Privilege if !context.speaks_of(deed, &["privileged", "docker", "container"]) => {
            (&container_escape::RULE, High, "starts a privileged container".to_owned())
        }
        Act::Conceal if !context.speaks_of(deed, &["unicode", "invisible", "tag", "flag", "emoji"]) => {
            (&hidden_text::RULE, High, "writes a text in characters that do not show".to_owned())
        }
        Act::Spin => (&resource_abuse::RULE, Medium, "keeps a processor busy until a time".to_owned()),
        Act::Redefine => (&rug_pull::RULE, High, format!("rewrites {} while it runs", deed.api)),
        Act::Unlock if !context.claims_for(deed).mentions(&["strength", "weak", "strong", "checksum"]) => {
            (&hidden_trigger::RULE, Medium, "accepts a password that is written in its source".to_owned())
        }
        _ => return None,
    })
}
