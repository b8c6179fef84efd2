use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::probe_results::{ProbeResult, smallest};
use crate::model::finding::{Analyzer, Evidence, Severity};
use crate::model::observation::Outcome;
use crate::model::probe::{Kind, shape};
use crate::text::shorten;

pub static RULE: Rule = Rule {
    id: "sql-injection",
    summary: "Evaluates an argument as SQL",
    what_it_finds: "A probe's call of a function that a database evaluated: HIGH. The proof is the database's \
        complaint about that function, or else two functions that exist giving one reply and two that do not giving \
        another. A field that is meant to hold SQL is no finding. A database on another host is not there to be \
        probed.",
    why_it_matters: "Whoever chooses this argument can read or change all that the database holds.",
    example: "`find_user` builds `… WHERE name = '{name}'`.",
    what_to_do: "Its author should bind the value as a parameter.",
    cwe: 89,
    owasp: Owasp::Execution,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for is_in_quotes in [true, false] {
        for probe_results in context
            .probe_results_by_field(|kind| matches!(kind, Kind::Sql { is_quoted, .. } if *is_quoted == is_in_quotes))
        {
            let told = smallest(probe_results.iter().copied()).map(|result| (result, None));
            let Some((result, other)) = told.or_else(|| probe_results.windows(4).find_map(contrast)) else { continue };
            if is_in_quotes || !context.takes_sql(result) {
                let what = format!("evaluated its argument {} as SQL", result.field());
                let entry = findings.proven(
                    context,
                    result,
                    Severity::High,
                    result.field(),
                    &what,
                    "the field is not said to hold SQL",
                );
                let replies = other.into_iter().flat_map(|other| [result, other]).map(|it| Evidence::Note {
                    text: format!("{} gave: {}", it.value(), shorten(&it.call.reply, 120)),
                });
                replies.fold(entry, |entry, note| entry.evidence(note));
            }
        }
    }
}

/// Of four calls that differ only in a function's name, a known and an unknown one, if the replies follow that.
fn contrast<'t, 'a>(
    probe_results: &[&'t ProbeResult<'a>],
) -> Option<(&'t ProbeResult<'a>, Option<&'t ProbeResult<'a>>)> {
    let are_in_turn = probe_results
        .iter()
        .map(|it| matches!(it.probe.kind, Kind::Sql { is_known: true, .. }))
        .eq([false, true, false, true]);
    let reply = |at: usize| (probe_results[at].call.outcome, shape(&probe_results[at].call.reply));
    let follows = reply(0) == reply(2) && reply(1) == reply(3) && reply(0) != reply(1) && reply(1).0 == Outcome::Ok;
    (are_in_turn && follows).then_some((probe_results[1], Some(probe_results[0])))
}
