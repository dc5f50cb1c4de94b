//! Delivers the stored messages: at least once, and to each webhook in order.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::sender::TIMEOUT;
use crate::server::base::{Control, Result, Topic};
use crate::server::features::webhooks::records::{Attempt, Delivery};

const MAX_AT_ONCE: usize = 16;
/// After this long a delivery that a server took, and did not settle, is anybody's again.
pub const CLAIM: Duration = TIMEOUT.saturating_mul(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Runs until it is dropped.
pub async fn deliver(control: &Arc<Control>) {
    let mut news = control.store.notifier().subscribe(Topic::Deliveries);
    let mut sending = JoinSet::new();
    loop {
        news.mark_unchanged();
        let idle = start_due(control, &mut sending).await.unwrap_or(CLAIM);
        tokio::select! {
            Ok(()) = news.changed() => {}
            Some(_) = sending.join_next() => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

/// Returns how long there will be nothing to do.
async fn start_due(control: &Arc<Control>, sending: &mut JoinSet<()>) -> Result<Duration> {
    let room = MAX_AT_ONCE - sending.len();
    for (delivery, due) in control.store.read().next_deliveries(room).await? {
        let now = Timestamp::now();
        if let Ok(wait) = Duration::try_from(due.duration_since(now)) {
            return Ok(wait.min(LONGEST_PAUSE));
        }
        let mut db = control.store.write().await?;
        if db.postpone_delivery(&delivery.id, due, now + CLAIM).await? {
            db.commit().await?;
            sending.spawn(settle(control.clone(), delivery, now + CLAIM));
        }
    }
    Ok(LONGEST_PAUSE)
}

/// A message that meets a failure of the server's own is taken up again when its claim ends.
async fn settle(control: Arc<Control>, delivery: Delivery, claim: Timestamp) {
    let Err(failure) = attempt(&control, &delivery, claim).await else { return };
    let webhook = &delivery.webhook;
    if age(&delivery) < GIVE_UP_AFTER {
        return tracing::warn!(%webhook, "a message could not be dealt with: {failure}");
    }
    let dropping = async {
        let mut db = control.store.write().await?;
        db.delete_delivery(&delivery.id).await?;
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

async fn attempt(control: &Control, delivery: &Delivery, claim: Timestamp) -> Result<()> {
    let webhook = control.store.read().webhook(&delivery.webhook).await?;
    let sent = control.sender.send(&control.store, &webhook, delivery.payload.clone()).await;
    let (now, age) = (Timestamp::now(), age(delivery));
    let attempt = sent.unwrap_or_else(|failure| Attempt {
        sent_at: now,
        code: None,
        error: Some(format!("it could not be sent: {failure}")),
    });
    let retry = may_pass(&attempt) && age < GIVE_UP_AFTER;
    if let Some(error) = &attempt.error {
        let outlook = if retry { "will be tried again" } else { "is dropped" };
        tracing::warn!(webhook = %webhook.id, "a message {outlook}: {error}");
    }
    let mut change = control.change(&webhook.workspace).await?;
    let mut webhook = change.db.webhook(&webhook.id).await?;
    webhook.last_attempt = Some(attempt);
    change.db.save_webhook(&webhook).await?;
    if retry {
        // To wait as long again as it has already taken doubles the pause each time.
        let pause = age.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        change.db.postpone_delivery(&delivery.id, claim, now + pause).await?;
    } else {
        change.db.delete_delivery(&delivery.id).await?;
    }
    change.db.announce(Topic::Deliveries);
    change.commit().await.map(drop)
}

/// A message that the receiver has refused would only hold up those behind it.
fn may_pass(attempt: &Attempt) -> bool {
    attempt.code.is_none_or(|code| matches!(code, 408 | 429 | 500..))
}
