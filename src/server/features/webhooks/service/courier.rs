//! Delivers the stored messages: at least once, and to each webhook in order.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::sender::{Sender, TIMEOUT};
use super::source::edit_webhooks;
use crate::server::base::{Context, Result, Topic};
use crate::server::features::webhooks::queries;
use crate::server::features::webhooks::records::{Attempt, Delivery};

const MAX_AT_ONCE: usize = 16;
/// A replica claims a delivery for this long. If it is not settled by then, any replica may take
/// it.
pub const CLAIM: Duration = TIMEOUT.saturating_mul(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Sends deliveries as they fall due, until it is dropped.
pub async fn deliver(context: &Context) {
    let mut wake_ups = context.store.notifier().subscribe(Topic::Deliveries);
    let mut sending = JoinSet::new();
    loop {
        wake_ups.mark_unchanged();
        let idle = start_due(context, &mut sending).await.unwrap_or(CLAIM);
        tokio::select! {
            Ok(()) = wake_ups.changed() => {}
            Some(_) = sending.join_next() => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

/// Claims and starts the deliveries that are due. Returns how long there will be nothing to do.
async fn start_due(context: &Context, sending: &mut JoinSet<()>) -> Result<Duration> {
    let room = MAX_AT_ONCE - sending.len();
    for (delivery, due) in queries::next_deliveries(&mut context.store.read(), room).await? {
        let now = Timestamp::now();
        if let Ok(wait) = Duration::try_from(due.duration_since(now)) {
            return Ok(wait.min(LONGEST_PAUSE));
        }
        let mut db = context.store.write().await?;
        if queries::postpone_delivery(&mut db, &delivery.id, due, now + CLAIM).await? {
            db.commit().await?;
            sending.spawn(settle(context.clone(), delivery, now + CLAIM));
        }
    }
    Ok(LONGEST_PAUSE)
}

/// Attempts a delivery. If the server itself fails, the delivery is retried when its claim ends.
async fn settle(context: Context, delivery: Delivery, claim: Timestamp) {
    let Err(failure) = attempt(&context, &delivery, claim).await else { return };
    let webhook = &delivery.webhook;
    if age(&delivery) < GIVE_UP_AFTER {
        return tracing::warn!(%webhook, "a message could not be dealt with: {failure}");
    }
    let dropping = async {
        let mut db = context.store.write().await?;
        queries::delete_delivery(&mut db, &delivery.id).await?;
        db.announce(Topic::Deliveries);
        db.commit().await
    };
    if dropping.await.is_ok() {
        tracing::warn!(%webhook, "a message is dropped: {failure}");
    }
}

fn age(delivery: &Delivery) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(delivery.created_at)).unwrap_or_default()
}

async fn attempt(context: &Context, delivery: &Delivery, claim: Timestamp) -> Result<()> {
    let webhook = queries::webhook(&mut context.store.read(), &delivery.webhook).await?;
    let sent =
        context.part::<Sender>().send(&context.store, &webhook, delivery.payload.clone()).await;
    let (now, age) = (Timestamp::now(), age(delivery));
    let attempt = sent.unwrap_or_else(|failure| Attempt {
        sent_at: now,
        code: None,
        error: Some(format!("it could not be sent: {failure}")),
    });
    let retry = is_retryable(&attempt) && age < GIVE_UP_AFTER;
    if let Some(error) = &attempt.error {
        let outlook = if retry { "will be tried again" } else { "is dropped" };
        tracing::warn!(webhook = %webhook.id, "a message {outlook}: {error}");
    }
    let mut db = edit_webhooks(context, &webhook.source).await?;
    let mut webhook = queries::webhook(&mut db, &webhook.id).await?;
    webhook.last_attempt = Some(attempt);
    queries::save_webhook(&mut db, &webhook).await?;
    if retry {
        // Pausing for as long as the delivery's age doubles the pause each time.
        let pause = age.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        queries::postpone_delivery(&mut db, &delivery.id, claim, now + pause).await?;
    } else {
        queries::delete_delivery(&mut db, &delivery.id).await?;
    }
    db.announce(Topic::Deliveries);
    db.commit().await
}

/// Whether another attempt may succeed. Retrying a refused message would only hold up those behind
/// it.
fn is_retryable(attempt: &Attempt) -> bool {
    attempt.code.is_none_or(|code| matches!(code, 408 | 429 | 500..))
}
