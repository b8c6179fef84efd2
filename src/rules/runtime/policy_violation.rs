use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "policy-violation",
    summary: "Uses something that the policy does not allow",
    impact: "use what your policy forbids: {objects}",
    what_it_finds: "When the policy has an allow-list, each host, path, program and secret that is not on it: HIGH. \
        Loading code, reading system files and using temporary files are always allowed. A scan checks the names in \
        the source against the same lists.",
    why_it_matters: "Your team has said what this server may do, and this is not among it.",
    example: "The policy allows `api.example.test`, and the server also connects to `metrics.example.test`.",
    what_to_do: "If the server should do this, add it to the policy.",
    cwe: 272,
    owasp: Owasp::Privilege,
    check,
    ..Rule::defaults(Analyzer::Runtime)
});

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    let Some(allowance) = context.policy.map(|policy| policy.allowance_of(context.observation)) else { return };
    for observed in context.observed_uses().iter().filter(|observed| allowance.forbids(&observed.used)) {
        let used = &observed.used;
        let object =
            if used.general.starts_with('{') && !used.general.contains('/') { &used.general } else { &used.name };
        let entry =
            findings.for_use(observed, High, &format!("{} {object}", used.kind), "the policy does not allow it");
        entry.note(format!("to allow it: {} = [{:?}]", used.kind, used.general));
    }
    for (sink, used) in context.uses_in_source().iter().filter(|(_, used)| allowance.forbids(used)) {
        let (object, what) = (format!("{} {}", used.kind, used.name), format!("{} {}", used.kind.verb(), used.name));
        let entry = findings.in_source(sink, High, &object, &what, "the policy does not allow it");
        entry.sink_line(sink).note(format!("to allow it: {} = [{:?}]", used.kind, used.general));
    }
}
