//! Tokens, sessions and sign-in links. Each is random and long, so a plain hash of it is safe to store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::sql;
use super::{Result, Store, in_seconds, new_secret};
use crate::text::{display_as_serialized, sha256};

pub const SESSION_SECONDS: i64 = 7 * 86_400;
const LINK_SECONDS: i64 = 3600;
const WINDOW_SECONDS: i64 = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Pushes audits, and reads everything but the tokens and webhooks
    #[default]
    Push,
    /// Also accepts findings, deletes servers, and manages tokens and webhooks
    Admin,
}

display_as_serialized!(Role);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: i64,
    pub name: String,
    pub role: Role,
    pub created_at: String,
    /// To the minute.
    pub last_used_at: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct MintedToken {
    pub id: i64,
    pub name: String,
    pub role: Role,
    /// It is shown only this once.
    pub token: String,
}

#[derive(Clone, Deserialize)]
pub struct Caller {
    pub token_id: Option<i64>,
    pub name: String,
    pub role: Role,
}

impl Store {
    pub async fn mint_token(&self, name: &str, role: Role) -> Result<MintedToken> {
        let token = format!("mcpb_{}", new_secret());
        let insert = "INSERT INTO tokens (hash, name, role, created_at) VALUES (?, ?, ?, ?) RETURNING id";
        let id = sql!(insert, sha256(&token), name, role.to_string(), in_seconds(0)).value(&self.writers).await?;
        Ok(MintedToken { id: id.unwrap_or_default(), name: name.to_owned(), role, token })
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        sql!("SELECT id, name, role, created_at, last_used_at FROM tokens ORDER BY id").all(&self.readers).await
    }

    /// Its sessions end with it. Returns whether there was one.
    pub async fn revoke_token(&self, id: i64) -> Result<bool> {
        Ok(sql!("DELETE FROM tokens WHERE id = ?", id).run(&self.writers).await? > 0)
    }

    pub async fn caller_by_token(&self, token: &str) -> Result<Option<Caller>> {
        let select = sql!("SELECT id, name, role, created_at, last_used_at FROM tokens WHERE hash = ?", sha256(token));
        let Some(token) = select.first::<Token>(&self.readers).await? else { return Ok(None) };
        if token.last_used_at.is_none_or(|time| time < in_seconds(-60)) {
            sql!("UPDATE tokens SET last_used_at = ? WHERE id = ?", in_seconds(0), token.id).run(&self.writers).await?;
        }
        Ok(Some(Caller { token_id: Some(token.id), name: token.name, role: token.role }))
    }

    /// Counts a push. If it is one too many, returns the seconds until the token's minute is over.
    pub async fn count_push(&self, token_id: i64, limit: u32) -> Result<Option<i64>> {
        #[derive(Deserialize)]
        struct Window {
            window_start: i64,
            window_pushes: i64,
        }
        let now = jiff::Timestamp::now().as_second();
        let count = "UPDATE tokens SET
            window_pushes = CASE WHEN window_start > ? THEN window_pushes + 1 ELSE 1 END,
            window_start = CASE WHEN window_start > ? THEN window_start ELSE ? END
            WHERE id = ? RETURNING window_start, window_pushes";
        let over = now - WINDOW_SECONDS;
        let window: Option<Window> = sql!(count, over, over, now, token_id).first(&self.writers).await?;
        Ok(window
            .filter(|window| window.window_pushes > limit.into())
            .map(|window| (window.window_start - over).clamp(1, WINDOW_SECONDS)))
    }

    /// The code of a link that signs an admin in, once.
    pub async fn new_link(&self) -> Result<String> {
        let code = new_secret();
        sql!("DELETE FROM links WHERE expires_at < ?", in_seconds(0)).run(&self.writers).await?;
        sql!("INSERT INTO links VALUES (?, ?)", sha256(&code), in_seconds(LINK_SECONDS)).run(&self.writers).await?;
        Ok(code)
    }

    /// Returns whether it was still good.
    pub async fn redeem_link(&self, code: &str) -> Result<bool> {
        let spend = sql!("DELETE FROM links WHERE hash = ? AND expires_at > ?", sha256(code), in_seconds(0));
        Ok(spend.run(&self.writers).await? > 0)
    }

    /// Returns whether this is the first time that the form with this identity is sent.
    pub async fn spend_form(&self, identity: &str) -> Result<bool> {
        sql!("DELETE FROM spent_forms WHERE expires_at < ?", in_seconds(0)).run(&self.writers).await?;
        let spend = sql!(
            "INSERT INTO spent_forms VALUES (?, ?) ON CONFLICT DO NOTHING",
            sha256(identity),
            in_seconds(SESSION_SECONDS)
        );
        Ok(spend.run(&self.writers).await? > 0)
    }

    /// Returns the secret for its cookie.
    pub async fn begin_session(&self, token_id: Option<i64>) -> Result<String> {
        let secret = new_secret();
        sql!("DELETE FROM sessions WHERE expires_at < ?", in_seconds(0)).run(&self.writers).await?;
        let insert = "INSERT INTO sessions VALUES (?, NULLIF(?, 0), ?)";
        sql!(insert, sha256(&secret), token_id.unwrap_or(0), in_seconds(SESSION_SECONDS)).run(&self.writers).await?;
        Ok(secret)
    }

    pub async fn caller_by_session(&self, secret: &str) -> Result<Option<Caller>> {
        let select = "SELECT token_id, COALESCE(name, 'admin') AS name, COALESCE(role, 'admin') AS role
            FROM sessions LEFT JOIN tokens ON tokens.id = token_id WHERE sessions.hash = ? AND expires_at > ?";
        sql!(select, sha256(secret), in_seconds(0)).first(&self.readers).await
    }

    pub async fn end_session(&self, secret: &str) -> Result<()> {
        sql!("DELETE FROM sessions WHERE hash = ?", sha256(secret)).run(&self.writers).await.map(drop)
    }

    /// Whether anyone can get in as an admin.
    pub async fn has_admin(&self) -> Result<bool> {
        let select = "SELECT hash FROM tokens WHERE role = 'admin'
            UNION ALL SELECT hash FROM sessions WHERE token_id IS NULL AND expires_at > ?";
        Ok(sql!(select, in_seconds(0)).value::<String>(&self.readers).await?.is_some())
    }
}
