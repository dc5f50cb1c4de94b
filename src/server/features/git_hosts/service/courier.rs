//! Empties the outbox: each repository's messages one after another, and each of them once.
//!
//! An attempt is recorded before it is made. If its end was never recorded, the next one first asks
//! the host what it has.

use std::time::Duration;

use jiff::Timestamp;

use super::hosts::{Writer, writer};
use super::outbox::{Comment, Message, marker};
use super::repositories::repository;
use super::turns::{take_turns, time_since, time_until};
use crate::server::base::{Context, RepositoryId, Result};
use crate::server::features::git_hosts::queries::connections;
use crate::server::features::git_hosts::queries::messages::{self, Outgoing};
use crate::server::features::git_hosts::records::Chore;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const LONGEST_PAUSE_IF_REFUSED: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A token that expires before a long weekend loses nothing.
const GIVE_UP_AFTER: Duration = DAY.saturating_mul(7);
/// What was sent is remembered for this long, so that it is not sent again.
const REMEMBER_FOR: Duration = DAY.saturating_mul(90);
/// A turn ends after this many messages, so that other repositories get theirs.
const MESSAGES_IN_TURN: usize = 50;

/// Sends messages as they fall due, until it is dropped.
pub async fn send_messages(context: &Context) {
    take_turns(context, Chore::Send, |id| send_due(context.clone(), id)).await
}

async fn send_due(context: Context, id: RepositoryId) -> Result<Duration> {
    for _ in 0..MESSAGES_IN_TURN {
        let mut db = context.store.write().await?;
        match messages::first_due(&mut db, &id).await? {
            Some(due) if due > Timestamp::now() => return Ok(time_until(due)),
            Some(_) => {}
            None => {
                messages::forget(&mut db, &id, Timestamp::now() - REMEMBER_FOR).await?;
                return db.commit().await.map(|()| DAY);
            }
        }
        let Some(mut outgoing) = messages::begin_attempt(&mut db, &id).await? else { break };
        db.commit().await?;

        let sent = send(&context, &id, &mut outgoing).await;
        let mut db = context.store.write().await?;
        let Err(failure) = sent else {
            messages::settle(&mut db, &id, &outgoing).await?;
            db.commit().await?;
            continue;
        };
        // Even a refusal is tried again, since somebody may give the token the right that it lacks.
        let longest = if failure.is_refusal() { LONGEST_PAUSE_IF_REFUSED } else { LONGEST_PAUSE };
        let age = time_since(outgoing.queued_at);
        let retry =
            (age < GIVE_UP_AFTER).then(|| Timestamp::now() + age.clamp(SHORTEST_PAUSE, longest));
        if outgoing.attempts == 1 || retry.is_none() {
            let outlook = if retry.is_some() { "will be tried again" } else { "is dropped" };
            tracing::warn!(repository = %id, "the {} {outlook}: {failure}", outgoing.subject);
        }
        messages::fail(&mut db, &id, &outgoing, &failure.detail, retry).await?;
        return db.commit().await.map(|()| SHORTEST_PAUSE);
    }
    Ok(Duration::ZERO)
}

async fn send(context: &Context, id: &RepositoryId, outgoing: &mut Outgoing) -> Result<()> {
    let is_in_doubt = outgoing.attempts > 1;
    if !is_in_doubt && outgoing.sent_digest.as_ref() == Some(&outgoing.digest) {
        return Ok(());
    }
    let mut db = context.store.read();
    let repository = repository(&mut db, id).await?;
    let connection = connections::get(&mut db, &repository.connection).await?;
    let host = writer(context, &connection, &repository.identifier).await?;
    match Message::open(&db, id, outgoing)? {
        Message::Status(status) if is_in_doubt && host.has_status(&status).await? => {}
        Message::Status(status) => host.set_status(&status).await?,
        Message::Comment(comment) => {
            outgoing.comment = set_comment(&*host, &marker(id), &comment, outgoing.comment).await?;
        }
    }
    Ok(())
}

/// Returns the id of the comment, if there is one now.
async fn set_comment(
    host: &dyn Writer,
    marker: &str,
    comment: &Comment,
    known: Option<u64>,
) -> Result<Option<u64>> {
    let Comment { number, private_text, public_text, is_empty } = comment;
    let is_private = private_text != public_text && !host.facts().await?.is_public;
    let text = if is_private { private_text } else { public_text };
    if let Some(id) = known {
        match host.edit_comment(*number, id, text).await {
            // Somebody has deleted it, or the connection now has another user's token.
            Err(failure) if failure.is_refusal() => {}
            edited => return edited.map(|()| known),
        }
    }
    match host.find_comment(*number, marker).await? {
        Some(id) => host.edit_comment(*number, id, text).await.map(|()| Some(id)),
        None if *is_empty => Ok(None),
        None => host.add_comment(*number, text).await.map(Some),
    }
}
