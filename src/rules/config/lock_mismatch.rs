use crate::model::lock::Mismatch;
use crate::rules::prelude::*;
use crate::text::command_line;

inventory::submit!(Rule {
    id: "lock-mismatch",
    summary: "Differs from its entry in the lock file",
    impact: "run what your team has not reviewed",
    what_it_finds: "With `--lock`, a server that has no entry, or whose command, variables, package version or package \
        hash differ from its entry: HIGH, on every run until `--accept`.",
    why_it_matters: "A review covers only what was reviewed. One more flag or a new release can change what the server \
        does.",
    example: "The entry of a locked fetch server gains `--allow-private-ips`.",
    what_to_do: "Review the server as it is now. If you agree with it, run the same command with `--accept`.",
    cwe: 494,
    owasp: Owasp::SupplyChain,
    cisco: Some("AISubtech-9.3.3"),
    check,
    ..Rule::defaults(Analyzer::Config)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(lock) = &context.observation.lock else { return };
    let (severity, ending) = if lock.is_accepted { (Info, "; that is now accepted") } else { (High, "") };
    if lock.is_new && !lock.is_accepted {
        let message = "the server is not in the lock file".to_owned();
        let entry = findings.add(&context.server, Phase::Startup, severity, "server", message);
        entry.evidence(Evidence::Excerpt { text: command_line(&context.observation.launch.command) });
    }
    for Mismatch { field, locked, found } in &lock.mismatches {
        let message = format!("its {field} differs from the lock file{ending}");
        let [before, after] = [locked, found].map(|side| side.as_deref().map(Into::into));
        findings.add(&context.server, Phase::Startup, severity, field, message).change(field.clone(), before, after);
    }
}
