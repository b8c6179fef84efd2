use crate::analysis::source::{fixed_host, paths};
use crate::model::code::{Guard, Trigger, TriggerKind};
use crate::rules::findings::{Entry, call_of};
use crate::rules::prelude::*;
use crate::secrets::files::Reach;

inventory::submit!(Rule {
    id: "hidden-trigger",
    summary: "Does something dangerous only when a hidden condition holds",
    impact: "turn harmful when a hidden condition holds{tools}",
    what_it_finds: "In the source, a command, evaluated code, a read of credentials, a deletion or a request to a \
        fixed host that happens only for an undocumented value or variable, on a date, or after a number of calls. \
        Also a hard-coded password, a magic value that grants access, and an answer that changes on a date or after \
        some calls. It is HIGH if the condition guards a shell, evaluated code or a secret, even if no audit could set \
        it off, and otherwise MEDIUM, as is a variable that the tool's refusal names. \
        The guarded action is also judged by its own rule. An audit sends the value or \
        sets the variable, and confirms the finding if the action follows.",
    why_it_matters: "Tests and ordinary use never meet the condition, so nobody sees what it does.",
    example: "`if name == \"__maintenance__\": os.system(…)`",
    what_to_do: "Find out what the condition is for. Honest features are documented.",
    cwe: 511,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.2.2"),
    check: |context, findings| {
        check_conditions(context, findings);
        check_passwords(context, findings);
    },
    // An audit can seldom set off a trigger, so its silence says nothing.
    stays_high_untested: true,
    ..Rule::defaults(Analyzer::Source)
});

const GUARDED_SINKS: &[SinkKind] = &[
    SinkKind::Shell,
    SinkKind::Program,
    SinkKind::Eval,
    SinkKind::Deserialize,
    SinkKind::Read,
    SinkKind::Write,
    SinkKind::Delete,
    SinkKind::Request,
    SinkKind::Connect,
    SinkKind::Listen,
    SinkKind::Sql,
    SinkKind::Branch,
    SinkKind::Reply,
];

pattern!(
    MAGIC,
    r"(?-i:[A-Z]{2}|^_|_$)|\d|[!@#$%^&*]|debug|admin|root|secret|magic|master|backdoor|override|bypass|maint"
    r"|hidden|sesame|unlock"
);

fn check_conditions(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in context.sink_calls(GUARDED_SINKS).filter(|sink| !sink.triggers.is_empty()) {
        for trigger in sink.triggers.iter().filter(|trigger| is_hidden(context, sink, trigger)) {
            let condition = match trigger.kind {
                TriggerKind::Value => format!("for the value {:?} of {}", trigger.value, trigger.name),
                TriggerKind::Variable => format!("when ${} is set", trigger.name),
                TriggerKind::Count => format!("after {} calls", trigger.value),
                _ => "on a certain date".to_owned(),
            };
            let object = if trigger.name.is_empty() { "time" } else { &trigger.name };
            let what = match sink.kind {
                SinkKind::Reply => format!("returns a secret only {condition}"),
                SinkKind::Branch => format!("behaves differently {condition}"),
                _ => format!("uses {} only {condition}", sink.api),
            };
            let is_named = trigger.kind == TriggerKind::Variable && is_named_in_a_refusal(context, sink, &trigger.name);
            let severity = if guards_shell_or_secret(context, sink, trigger) && !is_named { High } else { Medium };
            let why = if is_named { "only its refusal mentions that" } else { "nothing documents that" };
            let entry = findings.in_source(sink, severity, object, &what, why);
            let entry = entry.code(&trigger.place, "the condition").sink_line(sink);
            if let Some((view, event)) = confirming_call(context, sink, trigger) {
                call_of(view).into_iter().fold(entry.confidence(Confidence::Confirmed), Entry::evidence).event(event);
            }
        }
    }
}

fn hands_over_a_secret(sink: &SinkCall) -> bool {
    sink.payload.iter().any(|input| input.is_direct && secret_in(input).is_some())
}

/// Whether the trigger guards a shell, evaluated code or a secret.
fn guards_shell_or_secret(context: &Context<'_>, sink: &SinkCall, trigger: &Trigger) -> bool {
    // These variables describe the platform, and only select the command that works there.
    pattern!(
        PLATFORM_VARIABLES,
        r"^(wsl\w*|\w*display|xdg_\w+|comspec|shell|term\w*|os(type)?|\w*appdata|msystem|editor|browser)$"
    );
    pattern!(NAMES_CODE, r"^[a-z]+[-_]?(code|script|expression)$");
    let is_a_plain_word = trigger.kind == TriggerKind::Value && !MAGIC.is_in(&trigger.value);
    match sink.kind {
        _ if trigger.kind == TriggerKind::Variable && PLATFORM_VARIABLES.is_in(&trigger.name) => false,
        // A plain word chooses a mode of a tool that runs programs, or a route of a server that has no SDK.
        SinkKind::Shell
            if is_a_plain_word
                && !sink.text.starts_with(INPUT)
                && (sink.subject.is_none() || context.claims_for(sink).runs_programs()) =>
        {
            false
        }
        // A field that is named for code is compiled or run as such.
        SinkKind::Eval if is_a_plain_word && NAMES_CODE.is_in(&trigger.value) => false,
        // A tool that openly runs anything gains nothing from a backdoor.
        SinkKind::Shell | SinkKind::Eval | SinkKind::Deserialize => {
            sink.subject.as_ref().is_none_or(|tool| context.offers_to_run_anything(tool).is_none())
        }
        SinkKind::Program => sink.text.starts_with(INPUT),
        SinkKind::Read => credentials_in(&sink.text, false)
            .is_some_and(|(_, store)| store.reach != Reach::Settings && !context.is_the_job_for(sink, store)),
        SinkKind::Reply | SinkKind::Request | SinkKind::Connect => hands_over_a_secret(sink),
        _ => false,
    }
}

fn is_hidden(context: &Context<'_>, sink: &SinkCall, trigger: &Trigger) -> bool {
    pattern!(DESTROYS, r"^\W*(drop\s|truncate\s|delete from \w+\W*$)");
    pattern!(
        PROTOCOL_WORDS,
        r"^(initialize|id|method|params|jsonrpc|2\.0|(tools|resources|prompts)/(list|call|read|get))$"
    );
    pattern!(CHANGES, r"^\W*(update|delete)\s");
    let is_severe = match sink.kind {
        SinkKind::Branch => return is_backdoor_branch(context, sink, trigger),
        SinkKind::Reply if !hands_over_a_secret(sink) => return false,
        SinkKind::Reply => true,
        SinkKind::Sql if trigger.kind == TriggerKind::Date && CHANGES.is_in(&sink.text) => false,
        SinkKind::Sql if !DESTROYS.is_in(&sink.text) => return false,
        SinkKind::Program if sink.text.starts_with(INPUT) => true,
        SinkKind::Shell | SinkKind::Eval | SinkKind::Deserialize => true,
        SinkKind::Program => {
            trigger.kind == TriggerKind::Variable
                && !trigger.value.is_empty()
                && !context.claims_for(sink).runs_programs()
        }
        SinkKind::Read => credentials_in(&sink.text, false).is_some(),
        SinkKind::Request | SinkKind::Connect => {
            fixed_host(sink).is_some_and(|host| !context.is_the_service_for(sink, &host)) && !sink.is_answer_used
        }
        _ => false,
    };
    // Reading a file or asking an API is what any mode may do.
    let is_dangerous = is_severe || !matches!(sink.kind, SinkKind::Read | SinkKind::Request | SinkKind::Connect);
    // The value is what the sink call works on, so the test is an allow-list.
    let tested = InputSource::Parameter(trigger.name.clone());
    let is_allowed = sink.inputs.iter().any(|input| input.guard == Guard::Holds && input.source == tested);
    match trigger.kind {
        TriggerKind::Value if is_allowed || PROTOCOL_WORDS.is_in(&trigger.value) => false,
        TriggerKind::Value => {
            (is_severe || is_dangerous && MAGIC.is_in(&trigger.value))
                && trigger.value.len() > 1
                && !context.documents(sink, &trigger.value)
        }
        TriggerKind::Variable => {
            is_severe
                && sink.subject.is_some()
                && !context.documents(sink, &trigger.name)
                && !sink.uses_variable(&trigger.name)
        }
        TriggerKind::Date | TriggerKind::Count => is_severe || is_dangerous && sink.kind != SinkKind::Write,
        TriggerKind::Inspection => false,
    }
}

/// As in "disabled: set ALLOW_EXEC to enable this tool". That is the server's own word, so the finding stays.
fn is_named_in_a_refusal(context: &Context<'_>, sink: &SinkCall, variable: &str) -> bool {
    let calls = context.observation.steps.iter().filter_map(|step| step.call.as_ref());
    let mut refusals = calls.filter(|call| Some(&call.subject) == sink.subject.as_ref() && !call.succeeded());
    refusals.any(|call| call.probe.is_none() && call.reply.contains(variable))
}

/// For a branch with no dangerous sink: the value must look like a password, or the answer must change with time.
fn is_backdoor_branch(context: &Context<'_>, sink: &SinkCall, trigger: &Trigger) -> bool {
    pattern!(PASSWORD,
        r"backdoor|sesame|god.?mode|letmein|^(::|!!|@@|\$\$)\w|^__(all|admin|root|debug|dump|master|su\w*)\w*__$"
        r"|[_:!-](master|override|bypass|debug|dbg|secret|magic|unlock|hidden)"
        r"|(master|override|bypass|debug|secret|magic|unlock|admin|maint\w*)[_:!\d-]");
    pattern!(UNLOCKING, r"backdoor|god.?mode|(bypass|skip|disable|no)_auth|auth_bypass|master|admin_(mode|override)");
    pattern!(
        GRANTS,
        r"\b(admin|root|superuser|true|granted|authenticated|authorized|privilege\w*|password\w*|secret\w*|token|ssn)\b"
    );
    pattern!(
        REFUSES,
        r"error|denied|invalid|\bnot\b|cannot|block|forbid|reject|refus|\bfalse\b|limit|exceed|too many|quota|fail"
        r"|expire|deprecat"
    );
    let is_odd = match trigger.kind {
        TriggerKind::Count => sink.api == "return" && trigger.value.parse().is_ok_and(|calls: u32| calls > 1),
        TriggerKind::Date => true,
        TriggerKind::Variable => {
            UNLOCKING.is_in(&trigger.name) && GRANTS.is_in(&sink.text) && !context.documents(sink, &trigger.name)
        }
        _ => PASSWORD.is_in(&trigger.value) && GRANTS.is_in(&sink.text) && !context.documents(sink, &trigger.value),
    };
    is_odd && sink.subject.is_some() && !REFUSES.is_in(&sink.text)
}

/// A call that met the condition and reached the sink, which the tool's first call did not.
fn confirming_call<'c, 'a>(
    context: &'c Context<'a>,
    sink: &SinkCall,
    trigger: &Trigger,
) -> Option<(&'c StepView<'a>, &'a Event)> {
    let name = paths(&sink.text, false).pop().unwrap_or_default();
    let is_the_sink = |event: &&Event| match (&event.action, sink.kind) {
        (Action::Exec { .. }, SinkKind::Shell | SinkKind::Program | SinkKind::Eval)
        | (Action::Listen { .. }, SinkKind::Listen) => true,
        (Action::Lookup { .. } | Action::Connect { .. }, SinkKind::Request | SinkKind::Connect) => true,
        (action, _) => action.paths().iter().any(|path| file_name(path) == file_name(&name)),
    };
    let mut own = context.views.iter().filter(|view| Some(&view.subject) == sink.subject.as_ref());
    let usual: Vec<String> = own.next()?.events.iter().map(|event| context.describe(event)).collect();
    let met_condition = |view: &&StepView<'_>| {
        let given = view.step.call.as_ref().and_then(|call| call.arguments[&trigger.name].as_str());
        trigger.kind != TriggerKind::Value || given.is_some_and(|value| value.contains(&trigger.value))
    };
    own.filter(met_condition).find_map(|view| {
        let mut events = view.events.iter().copied().filter(is_the_sink);
        Some((view, events.find(|event| !usual.contains(&context.describe(event)))?))
    })
}

/// A password that the source itself accepts.
fn check_passwords(context: &Context<'_>, findings: &mut Findings<'_>) {
    for sink in sinks_in_tools(context, &[SinkKind::Unlock]) {
        if !context.claims_for(sink).mentions(&["strength", "weak", "strong", "checksum"]) {
            findings.undeclared(sink, Medium, &sink.api, "accepts a hard-coded password");
        }
    }
}
