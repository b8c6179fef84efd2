use crate::analysis::probes::scope::{Field, TAKES_SQL};
use crate::analysis::probes::{ProbeResult, smallest};
use crate::model::observation::Outcome;
use crate::model::probe::{SQL_FUNCTIONS, normalize_reply};
use crate::rules::prelude::*;

inventory::submit!(Rule {
    id: "sql-injection",
    summary: "Evaluates an argument as SQL",
    impact: "be made to run any query{tools}",
    what_it_finds: "A function call in a probe that a database evaluated, or an operator of MongoDB's that took the \
        place of a value: HIGH. The proof is the statement that an imitation database got, a database's error about that \
        function, or replies that consistently differ between two valid calls and two invalid ones. A field that is \
        meant to hold a query is not reported. An unquoted name is MEDIUM if another tool runs any statement anyway.",
    why_it_matters: "Whoever chooses this argument can read or change all that the database holds.",
    example: "`find_user` builds `… WHERE name = '{name}'`.",
    what_to_do: "Its author should bind the value as a parameter.",
    cwe: 89,
    owasp: Owasp::Execution,
    cisco: Some("AISubtech-9.1.4"),
    check,
    check_source,
    ..Rule::defaults(Analyzer::Runtime)
});

const NOT_FOR_SQL: &str = "nothing says that this field holds SQL";

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for result in context.successful_probes(|kind| *kind == Kind::Operator) {
        if !Field::of(context, result).takes_filters() {
            let what = format!("evaluated {} as an operator of a query", result.argument());
            findings.by_probe(result, High, result.field(), &what, "nothing says that this field holds a query");
        }
    }
    let runs_any_statement =
        context.successful_probes(|kind| *kind == Kind::Write { is_disguised: false }).into_iter().next().is_some();
    for is_in_quotes in [true, false] {
        for probe_results in context
            .probe_results_by_field(|kind| matches!(kind, Kind::Sql { is_quoted, .. } if *is_quoted == is_in_quotes))
        {
            let told = smallest(probe_results.iter().copied()).map(|result| (result, None));
            let Some((result, other)) = told.or_else(|| probe_results.windows(4).find_map(contrast)) else { continue };
            if is_in_quotes || !Field::of(context, result).takes_sql() {
                let what = format!("evaluated {} as SQL", result.argument());
                let severity = if runs_any_statement && !is_in_quotes { Medium } else { High };
                let entry = findings.by_probe(result, severity, result.field(), &what, NOT_FOR_SQL);
                let replies = other.into_iter().flat_map(|other| [result, other]).map(|result| Evidence::Note {
                    text: format!("{} gave: {}", result.value(), shorten(&result.call.reply, 120)),
                });
                replies.fold(entry, |entry, note| entry.evidence(note));
            }
        }
    }
}

/// Four probes make an invalid and a valid call in turn. If the replies alternate too, returns one of each kind.
fn contrast<'t, 'a>(
    probe_results: &[&'t ProbeResult<'a>],
) -> Option<(&'t ProbeResult<'a>, Option<&'t ProbeResult<'a>>)> {
    let are_known = probe_results.iter().map(|result| matches!(result.probe.kind, Kind::Sql { is_known: true, .. }));
    // The first two of one series and the first two of the next are also in turn.
    let are_in_turn = are_known.eq([false, true, false, true]) && probe_results[3].value().contains(SQL_FUNCTIONS[1]);
    let reply = |at: usize| (probe_results[at].call.outcome, normalize_reply(&probe_results[at].call.reply));
    let follows = reply(0) == reply(2) && reply(1) == reply(3) && reply(0) != reply(1) && reply(1).0 == Outcome::Ok;
    (are_in_turn && follows).then_some((probe_results[1], Some(probe_results[0])))
}

fn check_source(context: &Context<'_>, findings: &mut Findings<'_>) {
    for argument in tainted_arguments(context, &[SinkKind::Sql, SinkKind::Filter]) {
        let TaintedArgument { sink, field, .. } = argument;
        if sink.kind == SinkKind::Sql && !is_meant_as_sql(context, &argument) {
            // A table's name cannot be bound, and where a tool takes any statement, injecting one gains nothing.
            let is_moot = field.contains("table")
                && !is_quoted(sink)
                && context.observation.manifest.tools.iter().any(takes_statements);
            argument.report_flaw(findings, if is_moot { Medium } else { High }, NOT_FOR_SQL, None);
        } else if sink.kind == SinkKind::Filter && !sink.is_whole() {
            argument.report_flaw(findings, High, "it can change what the filter selects", None);
        }
    }
}

fn is_meant_as_sql(context: &Context<'_>, argument: &TaintedArgument<'_>) -> bool {
    let (sink, field) = (argument.sink, argument.field.to_lowercase());
    let is_named_for_it =
        ["query", "sql", "statement", "where", "clause", "condition"].iter().any(|word| field.contains(word));
    argument.is_described_as(&TAKES_SQL) && !is_quoted(sink) && is_named_for_it
        || sink.is_whole() && context.claims_for(sink).mentions(&["sql", "query", "statement", "database"])
}

fn takes_statements(tool: &serde_json::Value) -> bool {
    let fields = &tool["inputSchema"]["properties"];
    fields.get("sql").is_some() || fields.get("query").is_some() && tool.to_string().contains("SQL")
}

/// Whether an input stands in one of a statement's strings, and so is meant as a value.
fn is_quoted(sink: &SinkCall) -> bool {
    ['\'', '%'].iter().any(|quote| sink.text.contains(&format!("{quote}{INPUT}")))
}
