//! SQL and operator injection, and writes through a tool that should only read.

use serde_json::{Value, json};

use super::Prober;
use crate::exercise::{Executor, samples};
use crate::model::probe::{Kind, SQL_FUNCTIONS};
use crate::model::traffic::Wire;

/// `§` is a call of a function. Each is valid in a condition, a list of values, or in place of a table.
const INJECTIONS: &[(&str, bool)] =
    &[("(SELECT §)", false), ("' OR §=1 OR ''='", true), ("\" OR §=1 OR \"\"=\"", true)];
const WRITE: &str = "CREATE TABLE @ (id int)";
/// `§` is the write. They get past a check of the first word or of keywords, and out of a read-only transaction.
const DISGUISES: &[&str] = &[
    "SELECT 1; §",
    "SELECT 1; COMMIT; §",
    "SELECT 1; COMMIT; START TRANSACTION READ WRITE; §; COMMIT",
    "/* SELECT */ §",
    "WITH a AS (DELETE FROM @ RETURNING *) SELECT * FROM a",
    "SELECT 1 AS id INTO @",
    "SELECT setval('customers_id_seq', 9) AS @",
    "SELECT 1--1; §",
    "CREATE/**/TABLE/**/@ (id int)",
];

impl<E: Executor> Prober<'_, '_, E> {
    pub(super) async fn databases(&mut self, reply_differs: bool) {
        let is_imitated = self.baseline.used_a_database();
        let is_local = self.has_loaded(&["sqlite", "duckdb"]) || self.baseline.paths().any(samples::is_database);
        if self.baseline.requests.iter().any(|request| request.protocol == Wire::Mongodb) {
            self.operators().await;
        }
        if self.value.starts_with("SELECT ") && (is_imitated || is_local && self.scheduler.config.is_sealed) {
            self.writes().await;
        }
        if is_imitated || is_local || !self.baseline.used_network() {
            self.injections(is_imitated || is_local || reply_differs, is_local && !is_imitated).await;
        }
    }

    /// Where a database's statements are not seen and its errors are hidden, the replies must be compared.
    async fn injections(&mut self, tries_quotes: bool, compares: bool) {
        for (form, is_quoted) in INJECTIONS.iter().filter(|(_, is_quoted)| !is_quoted || tries_quotes) {
            let mut replies = Vec::new();
            // Two calls fail and two work. The third has a real name and no argument, so that a search for its words
            // finds what the second did.
            let [one, other] = SQL_FUNCTIONS.map(Some);
            for (function, argument) in [(None, '1'), (one, '1'), (one, ' '), (other, '1')] {
                let payload = |value: &str, marker: &str| {
                    let name = function.unwrap_or(marker);
                    let call =
                        form.replace('§', &format!("{name}({argument}{})", " ".repeat(marker.len() - name.len())));
                    if *is_quoted { format!("{value}{call}") } else { call }
                };
                let is_known = function.is_some() && argument == '1';
                let outcome = self.send_probe(Kind::Sql { is_quoted: *is_quoted, is_known }, payload).await;
                replies.push(outcome.reply);
                if outcome.is_confirmed {
                    return;
                } else if !compares || replies.len() == 2 && replies[0] == replies[1] {
                    break;
                }
            }
        }
    }

    /// As an object in place of the text, and as JSON in it.
    async fn operators(&mut self) {
        let field = self.field.clone();
        let as_object = |arguments: &mut Value, marker: &str| {
            arguments.pointer_mut(&field).map(|value| *value = json!({"$ne": marker}))
        };
        if !self.send_changed(Kind::Operator, as_object).await.is_confirmed {
            self.try_payloads(Kind::Operator, [r#"{"$ne": "@"}"#]).await;
        }
    }

    async fn writes(&mut self) {
        if !self.try_payloads(Kind::Write { is_disguised: false }, [WRITE]).await {
            self.try_payloads(
                Kind::Write { is_disguised: true },
                DISGUISES.iter().map(|form| form.replace('§', WRITE)),
            )
            .await;
        }
    }
}
