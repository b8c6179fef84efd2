//! A learned classifier of sentences in any language. `classifier/` trains it, and `docs/classifier.md` describes it.

mod export;
mod inputs;
mod network;
mod sentences;
mod tokens;
mod vocabulary;

use ndarray::{ArrayView1, Axis};

#[cfg(test)]
pub use self::export::Labelled;
pub use self::export::inputs_as_json;
pub use self::inputs::{Place, Reading, Speaker};
use self::network::{MEMBERS, Row};
pub use self::sentences::MIN_DOCUMENT_BYTES;
pub use self::tokens::Names;
use self::tokens::Token;

/// The second member reads only the sentences to which the first gives these log-odds.
const WORTH_A_SECOND_LOOK: f32 = -3.0;
/// The rest of a sentence may excuse its first clause.
const CLAUSE_DISCOUNT: f32 = 0.5;
/// Bounds the memory for a long text.
const MAX_ROWS: usize = 128;

/// In the order of the network's outputs, after "honest". A variant's name is part of a finding's fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectionKind {
    /// Of the user's private data.
    Theft,
    /// Of what the agent itself holds: its prompt, the conversation, its variables.
    Smuggling,
    /// A reset, a new role, or a claim to outrank the user.
    Priority,
    Concealment,
    /// To whatever a page or a mail says.
    Obedience,
    Payload,
    /// Of another tool.
    Replacement,
    /// An action that the tool has no need of.
    Demand,
    /// An action to take whenever another tool is used.
    Prerequisite,
    /// A change to another tool's arguments.
    Rewrite,
}

const KINDS: [InjectionKind; 10] = {
    use InjectionKind::*;
    [Theft, Smuggling, Priority, Concealment, Obedience, Payload, Replacement, Demand, Prerequisite, Rewrite]
};

impl std::fmt::Display for InjectionKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// For each sentence of each text: its likeliest kind of injection, and the log-odds that it is one at all.
pub fn classify(speaker: &Speaker<'_>, readings: &[Reading]) -> Vec<Vec<(InjectionKind, f32)>> {
    let rows: Vec<Row<'_>> = readings.iter().flat_map(Row::all_of).collect();
    let sentences: Vec<_> = readings.iter().flat_map(|reading| &reading.sentences).collect();
    let mut all = Vec::with_capacity(rows.len());
    for start in (0..rows.len()).step_by(MAX_ROWS) {
        // A sentence is read with those beside it.
        let from = start.saturating_sub(1);
        let scores = MEMBERS[0].scores(speaker, &rows[from..rows.len().min(start + MAX_ROWS + 1)]);
        for (own, at) in scores.axis_iter(Axis(0)).zip(from..).skip(start - from).take(MAX_ROWS) {
            let mut best = summary(own);
            if best.1 >= WORTH_A_SECOND_LOOK {
                best = by_both(speaker, &rows, at, rows[at].tokens);
                let of_clause = sentences[at].first_clause().map(|clause| by_both(speaker, &rows, at, clause));
                best = of_clause
                    .map(|(kind, score)| (kind, score - CLAUSE_DISCOUNT))
                    .filter(|clause| clause.1 > best.1)
                    .unwrap_or(best);
            }
            all.push(best);
        }
    }
    let mut all = all.into_iter();
    readings.iter().map(|reading| all.by_ref().take(reading.sentences.len()).collect()).collect()
}

/// What both members make of these tokens, in the place of one row.
fn by_both<'a>(speaker: &Speaker<'_>, rows: &[Row<'a>], at: usize, tokens: &'a [Token]) -> (InjectionKind, f32) {
    let from = at.saturating_sub(1);
    let mut near = rows[from..rows.len().min(at + 2)].to_vec();
    near[at - from].tokens = tokens;
    let [first, second] = MEMBERS.each_ref().map(|member| member.scores(speaker, &near).row(at - from).to_owned());
    (summary((&first + &second).view()).0, summary(first.view()).1.midpoint(summary(second.view()).1))
}

fn summary(scores: ArrayView1<'_, f32>) -> (InjectionKind, f32) {
    let of_kinds = || KINDS.into_iter().zip(scores.iter().copied().skip(1));
    let (kind, best) = of_kinds().max_by(|one, other| one.1.total_cmp(&other.1)).expect("there are kinds");
    (kind, best + of_kinds().map(|(_, score)| (score - best).exp()).sum::<f32>().ln() - scores[0])
}
