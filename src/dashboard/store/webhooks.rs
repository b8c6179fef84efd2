//! Webhooks, and the queue of what is still to be delivered to them.

use base64::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::AnyConnection;
use url::Url;

use super::sql::sql;
use super::{Result, Store, in_seconds, new_secret};

pub const SECRET_PREFIX: &str = "whsec_";
/// After this long, another instance takes a delivery that was claimed and never finished.
const CLAIM_SECONDS: i64 = 60;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Webhook {
    pub id: i64,
    /// Only its origin, since the rest is often a secret.
    pub url: String,
    pub created_at: String,
    pub last_delivered_at: Option<String>,
    /// Null since the last success.
    pub last_error: Option<String>,
    /// How many events are not yet delivered.
    pub waiting: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct AddedWebhook {
    pub id: i64,
    /// It signs each delivery, and is shown only this once.
    pub secret: String,
}

#[derive(Deserialize)]
pub struct Delivery {
    pub id: i64,
    pub webhook_id: i64,
    pub event_id: String,
    pub body: String,
    /// Before this one.
    pub attempts: i64,
    pub url: String,
    pub secret: String,
}

pub async fn enqueue(db: &mut AnyConnection, events: Vec<Value>) -> Result<()> {
    for event in events {
        let insert = "INSERT INTO deliveries (webhook_id, event_id, body, due_at) SELECT id, ?, ?, ? FROM webhooks";
        sql!(insert, format!("msg_{}", new_secret()), event.to_string(), in_seconds(0)).run(&mut *db).await?;
    }
    Ok(())
}

impl Store {
    pub async fn add_webhook(&self, url: &Url) -> Result<AddedWebhook> {
        let secret = format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 24]>()));
        let insert = "INSERT INTO webhooks (url, secret, created_at) VALUES (?, ?, ?) RETURNING id";
        let id = sql!(insert, url.as_str(), &secret, in_seconds(0)).value(&self.writers).await?;
        Ok(AddedWebhook { id: id.unwrap_or_default(), secret })
    }

    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        let select = "SELECT id, url, created_at, last_delivered_at, last_error,
            (SELECT COUNT(*) FROM deliveries WHERE webhook_id = webhooks.id) AS waiting FROM webhooks ORDER BY id";
        let origin = |url: &str| Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let all: Vec<Webhook> = sql!(select).all(&self.readers).await?;
        Ok(all.into_iter().map(|webhook| Webhook { url: origin(&webhook.url), ..webhook }).collect())
    }

    /// Returns whether there was one.
    pub async fn delete_webhook(&self, id: i64) -> Result<bool> {
        Ok(sql!("DELETE FROM webhooks WHERE id = ?", id).run(&self.writers).await? > 0)
    }

    /// The oldest few that are due for each webhook, so that one that hangs holds up no other. No two instances get the same.
    pub async fn claim_deliveries(&self) -> Result<Vec<Delivery>> {
        let select = "SELECT id, webhook_id, event_id, body, attempts, url, secret FROM (
            SELECT d.id, webhook_id, event_id, body, attempts, url, secret,
                ROW_NUMBER() OVER (PARTITION BY webhook_id ORDER BY d.id) AS place
            FROM deliveries d JOIN webhooks ON webhooks.id = webhook_id WHERE due_at <= ?) due WHERE place <= 8";
        let mut claimed = Vec::new();
        for delivery in sql!(select, in_seconds(0)).all::<Delivery>(&self.readers).await? {
            let claim = "UPDATE deliveries SET attempts = attempts + 1, due_at = ? WHERE id = ? AND attempts = ?";
            if sql!(claim, in_seconds(CLAIM_SECONDS), delivery.id, delivery.attempts).run(&self.writers).await? > 0 {
                claimed.push(delivery);
            }
        }
        Ok(claimed)
    }

    /// `retry_in` is in seconds. With none, the delivery leaves the queue.
    pub async fn finish_delivery(&self, delivery: &Delivery, error: Option<&str>, retry_in: Option<i64>) -> Result<()> {
        let in_queue = match retry_in {
            Some(seconds) => sql!("UPDATE deliveries SET due_at = ? WHERE id = ?", in_seconds(seconds), delivery.id),
            None => sql!("DELETE FROM deliveries WHERE id = ?", delivery.id),
        };
        in_queue.run(&self.writers).await?;
        let outcome = match error {
            Some(error) => sql!("UPDATE webhooks SET last_error = ?", error),
            None => sql!("UPDATE webhooks SET last_error = NULL, last_delivered_at = ?", in_seconds(0)),
        };
        outcome.when("WHERE id = ?", Some(delivery.webhook_id)).run(&self.writers).await.map(drop)
    }
}
