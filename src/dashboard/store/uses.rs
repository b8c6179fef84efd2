//! Reads who used which host, program or file, whether or not that is a finding.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, sql};
use super::{Page, Paging, Result, Store};
use crate::dashboard::names::UseKind;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub server_id: i64,
    pub server: String,
    /// The last report that saw it.
    pub audit_id: i64,
    pub kind: UseKind,
    pub name: String,
    /// The first few tools, or "the server".
    pub used_by: String,
}

#[derive(Deserialize)]
pub struct UsedName {
    pub kind: UseKind,
    pub name: String,
    pub servers: i64,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct UseFilter {
    /// The default is hosts.
    pub kind: Option<UseKind>,
    /// A host, its URL or a parent domain; a program, with or without its folder; a file's name, path or folder.
    pub name: Option<String>,
    /// The same, or any part of a name.
    pub q: Option<String>,
}

impl UseFilter {
    fn fragments(&self, typed: &str) -> Vec<String> {
        let kinds = UseKind::ALL.into_iter().filter(|kind| self.kind.is_none_or(|wanted| wanted == *kind));
        // The end of a URL or of a file's path is no program, and the start of a path no host.
        let could_be = |kind: &UseKind| match kind {
            _ if self.kind.is_some() => true,
            UseKind::Hosts => !typed.trim().starts_with(['/', '~']),
            UseKind::Programs | UseKind::Files => !typed.contains("://") || typed.starts_with("file:"),
        };
        kinds.filter(could_be).flat_map(|kind| kind.fragments(typed)).collect()
    }

    /// For the table `uses`.
    pub(super) fn conditions(&self) -> Sql {
        let whole = self.name.iter().flat_map(|name| self.fragments(name));
        let part = self.q.iter().flat_map(|text| self.fragments(text).into_iter().chain([text.trim().to_lowercase()]));
        // A key ends with its kind, which is no part of a name.
        let names = "REPLACE(spellings, '|' || kind || '|', '|')";
        let is_in_a_kind =
            |text: &String| UseKind::ALL.iter().any(|kind| kind.to_string().contains(&text.trim().to_lowercase()));
        sql!("WHERE 1 = 1")
            .when("AND kind = ?", self.kind.map(|kind| kind.to_string()))
            .holding_any("spellings", &whole.collect::<Vec<_>>())
            .holding_any(
                if self.q.as_ref().is_some_and(is_in_a_kind) { names } else { "spellings" },
                &part.collect::<Vec<_>>(),
            )
    }
}

impl Store {
    pub async fn uses(&self, filter: &UseFilter, paging: Paging) -> Result<Page<Usage>> {
        let total = sql!("SELECT COUNT(*) FROM uses").join(filter.conditions()).value(&self.readers).await?;
        let select = "SELECT server_id, servers.name AS server, audit_id, kind, uses.name, used_by
            FROM uses JOIN servers ON servers.id = server_id";
        let select = sql!(select).join(filter.conditions()).join(sql!("ORDER BY uses.name, server_id, kind"));
        Ok(paging.of(select.join(paging.limit()).all(&self.readers).await?, total))
    }

    pub async fn servers_using(&self, filter: &UseFilter) -> Result<i64> {
        let count = sql!("SELECT COUNT(DISTINCT server_id) FROM uses").join(filter.conditions());
        Ok(count.value(&self.readers).await?.unwrap_or_default())
    }

    /// Each name, with the number of servers that use it.
    pub async fn most_used(&self, filter: &UseFilter, paging: Paging) -> Result<Page<UsedName>> {
        let names = sql!("SELECT kind, name, COUNT(*) AS servers FROM uses")
            .join(filter.conditions())
            .join(sql!("GROUP BY kind, name"));
        let total =
            sql!("SELECT COUNT(*) FROM (").join(names.clone()).join(sql!(") used")).value(&self.readers).await?;
        let select = names.join(sql!("ORDER BY kind = 'files', servers DESC, name, kind")).join(paging.limit());
        Ok(paging.of(select.all(&self.readers).await?, total))
    }
}
