//! Reads and writes the outbox.

use jiff::Timestamp;
use sqlx::{Row, query};

use crate::server::base::{Db, RepositoryId, Result, Sealed};

/// A message that is about to be sent.
pub struct Outgoing {
    pub subject: String,
    pub digest: String,
    pub content: Sealed,
    pub queued_at: Timestamp,
    pub sent_digest: Option<String>,
    /// This one is counted too.
    pub attempts: i64,
    pub comment: Option<u64>,
}

fn time(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).unwrap_or_default()
}

/// Makes `content` the subject's newest. Returns false if it already is.
pub async fn put(
    db: &mut Db,
    repository: &RepositoryId,
    subject: &str,
    digest: &str,
    content: &Sealed,
) -> Result<bool> {
    let upsert = query(
        "INSERT INTO git_messages (repository_id, subject, digest, content, queued_at, due)
         VALUES ($1, $2, $3, $4, $5, $5)
         ON CONFLICT (repository_id, subject) DO UPDATE
         SET digest = $3, content = $4, queued_at = $5, due = $5 WHERE git_messages.digest <> $3
         RETURNING due",
    )
    .bind(repository.as_str())
    .bind(subject)
    .bind(digest)
    .bind(content.as_str());
    Ok(db.number(upsert.bind(Timestamp::now().as_millisecond())).await?.is_some())
}

pub async fn first_due(db: &mut Db, repository: &RepositoryId) -> Result<Option<Timestamp>> {
    let select =
        query("SELECT MIN(due) FROM git_messages WHERE repository_id = $1 AND due IS NOT NULL");
    Ok(db.number(select.bind(repository.as_str())).await?.map(time))
}

/// Takes the message that is due first, and notes that the host may get it from now on.
pub async fn begin_attempt(db: &mut Db, repository: &RepositoryId) -> Result<Option<Outgoing>> {
    let update = query(
        "UPDATE git_messages SET attempts = attempts + 1
         WHERE repository_id = $1 AND due IS NOT NULL AND subject = (
             SELECT subject FROM git_messages WHERE repository_id = $1 AND due IS NOT NULL
             ORDER BY due, subject LIMIT 1)
         RETURNING subject, digest, content, queued_at, sent_digest, attempts, comment_id",
    );
    let rows = db.rows(update.bind(repository.as_str())).await?;
    let Some(row) = rows.first() else { return Ok(None) };
    Ok(Some(Outgoing {
        subject: row.try_get(0)?,
        digest: row.try_get(1)?,
        content: row.try_get::<String, _>(2)?.into(),
        queued_at: time(row.try_get(3)?),
        sent_digest: row.try_get(4)?,
        attempts: row.try_get(5)?,
        comment: row.try_get::<Option<i64>, _>(6)?.map(i64::cast_unsigned),
    }))
}

/// Notes that the host has the message. Content that was queued meanwhile stays due.
pub async fn settle(db: &mut Db, repository: &RepositoryId, sent: &Outgoing) -> Result<()> {
    let update = query(
        "UPDATE git_messages SET sent_digest = $3, comment_id = $4, attempts = 0, problem = NULL,
             due = CASE WHEN digest = $3 THEN NULL ELSE due END,
             content = CASE WHEN digest = $3 THEN NULL ELSE content END
         WHERE repository_id = $1 AND subject = $2",
    )
    .bind(repository.as_str())
    .bind(sent.subject.as_str())
    .bind(sent.digest.as_str());
    db.execute(update.bind(sent.comment.map(u64::cast_signed))).await
}

/// Makes the message due again at `retry`, or gives up on it. Newer content is left alone.
pub async fn fail(
    db: &mut Db,
    repository: &RepositoryId,
    failed: &Outgoing,
    problem: &str,
    retry: Option<Timestamp>,
) -> Result<()> {
    let update = query(
        "UPDATE git_messages SET problem = $4, due = $5, content = $6
         WHERE repository_id = $1 AND subject = $2 AND digest = $3",
    )
    .bind(repository.as_str())
    .bind(failed.subject.as_str())
    .bind(failed.digest.as_str())
    .bind(problem)
    .bind(retry.map(|time| time.as_millisecond()));
    db.execute(update.bind(retry.map(|_| failed.content.as_str().to_owned()))).await
}

/// Why a message that is still to be sent has failed, if one has.
pub async fn problem(db: &mut Db, repository: &RepositoryId) -> Result<Option<String>> {
    let select = query(
        "SELECT problem FROM git_messages
         WHERE repository_id = $1 AND due IS NOT NULL AND problem IS NOT NULL LIMIT 1",
    );
    let rows = db.rows(select.bind(repository.as_str())).await?;
    Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
}

/// Makes all that waits for another attempt due now.
pub async fn hasten(db: &mut Db, repository: &RepositoryId) -> Result<()> {
    let update = query(
        "UPDATE git_messages SET due = queued_at WHERE repository_id = $1 AND due IS NOT NULL",
    );
    db.execute(update.bind(repository.as_str())).await
}

pub async fn forget(db: &mut Db, repository: &RepositoryId, before: Timestamp) -> Result<()> {
    let delete = query(
        "DELETE FROM git_messages WHERE repository_id = $1 AND due IS NULL AND queued_at < $2",
    );
    db.execute(delete.bind(repository.as_str()).bind(before.as_millisecond())).await
}
