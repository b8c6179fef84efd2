//! Sends queued events to webhooks, apart from any push. They are signed as Standard Webhooks specifies.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::*;
use serde_json::Value;

use super::Log;
use super::store::{Delivery, SECRET_PREFIX, Store};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The seconds before each further attempt: about a day in all.
const BACK_OFF: [i64; 9] = [2, 8, 30, 120, 600, 3600, 4 * 3600, 8 * 3600, 12 * 3600];

/// `origin` is the dashboard's own, for the link in each event.
pub async fn run(store: Store, origin: String, log: Log) {
    let mut client = None;
    loop {
        // While the database is away, the queue waits in it.
        for delivery in store.claim_deliveries().await.unwrap_or_default() {
            let builder = || reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
            let client = client.get_or_insert_with(|| builder().build().map_err(|error| error.to_string())).clone();
            let (store, origin) = (store.clone(), origin.clone());
            tokio::spawn(async move {
                let error = async { send(&client?, &delivery, &origin).await }.await.err();
                let retry_in = error.as_ref().and_then(|_| BACK_OFF.get(delivery.attempts as usize).copied());
                if let Some(error) = error.as_ref().filter(|_| retry_in.is_none()) {
                    log(&format!("gave up on {} for webhook {}: {error}", delivery.event_id, delivery.webhook_id));
                }
                let _ = store.finish_delivery(&delivery, error.as_deref(), retry_in).await;
            });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn send(client: &reqwest::Client, delivery: &Delivery, origin: &str) -> Result<(), String> {
    let mut event: Value = serde_json::from_str(&delivery.body).map_err(|error| error.to_string())?;
    event["url"] = format!("{origin}/servers/{}", event["server_id"]).into();
    let (body, now) = (crate::text::escape_json(&event.to_string()), jiff::Timestamp::now().as_second());
    let key =
        BASE64_STANDARD.decode(delivery.secret.trim_start_matches(SECRET_PREFIX)).map_err(|error| error.to_string())?;
    let signature =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), format!("{}.{now}.{body}", delivery.event_id).as_bytes());
    let request = client
        .post(&delivery.url)
        .header("content-type", "application/json")
        .header("webhook-id", &delivery.event_id)
        .header("webhook-timestamp", now)
        .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    let sent = request.body(body).send().await;
    let status = sent.map_err(|error| anyhow::Error::from(error.without_url()).root_cause().to_string())?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
}
