//! Delivers the stored messages: at least once, and to each webhook in order.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::sender::TIMEOUT;
use crate::server::control::Control;
use crate::server::failure::Result;
use crate::server::notifier::Topic;
use crate::server::store::{Attempt, Delivery};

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
async fn start_due(control: &Arc<Control>, sending: &mut JoinSet<Result<()>>) -> Result<Duration> {
    let room = MAX_AT_ONCE - sending.len();
    for (delivery, due) in control.store.read().next_deliveries(room).await? {
        let now = Timestamp::now();
        if let Ok(wait) = Duration::try_from(due.duration_since(now)) {
            return Ok(wait.min(LONGEST_PAUSE));
        }
        let mut db = control.store.write().await?;
        if db.postpone_delivery(&delivery.id, due, now + CLAIM).await? {
            db.commit().await?;
            sending.spawn(attempt(control.clone(), delivery, now + CLAIM));
        }
    }
    Ok(LONGEST_PAUSE)
}

async fn attempt(control: Arc<Control>, delivery: Delivery, claim: Timestamp) -> Result<()> {
    let webhook = control.store.read().webhook(&delivery.webhook).await?;
    let attempt = control.sender.send(&control.store, &webhook, delivery.payload).await?;
    let now = Timestamp::now();
    let age = Duration::try_from(now.duration_since(delivery.created_at)).unwrap_or_default();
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
