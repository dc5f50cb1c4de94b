//! Asks for a repository's chores, and claims the turn to do one.

use jiff::Timestamp;
use sqlx::{Row, query};

use super::repositories;
use crate::protocol::random_id;
use crate::server::base::{Db, Failure, RepositoryId, Result, Topic};
use crate::server::features::git_hosts::records::Chore;

/// The right to do one chore of one repository.
pub struct Turn {
    pub repository: RepositoryId,
    claim: String,
    hints: i64,
}

pub async fn want(db: &mut Db, repository: &RepositoryId, chore: Chore) -> Result<()> {
    repositories::hold(db, repository).await?;
    let update = query(
        "UPDATE git_chores SET hints = hints + 1, due = CASE WHEN due < $3 THEN due ELSE $3 END
         WHERE repository_id = $1 AND chore = $2",
    )
    .bind(repository.as_str())
    .bind(<&str>::from(chore));
    db.announce(Topic::Repositories);
    db.execute(update.bind(Timestamp::now().as_millisecond())).await
}

/// The repositories whose chore can be claimed first, each with the time from which it can.
pub async fn next(
    db: &mut Db,
    chore: Chore,
    limit: usize,
) -> Result<Vec<(RepositoryId, Timestamp)>> {
    let select = query(
        "SELECT repository_id, CASE WHEN due > claimed_until THEN due ELSE claimed_until END AS ready
         FROM git_chores WHERE chore = $1 ORDER BY ready LIMIT $2",
    );
    let mut next = Vec::new();
    for row in db.rows(select.bind(<&str>::from(chore)).bind(limit as i64)).await? {
        let id = row.try_get::<String, _>(0)?.try_into().map_err(Failure::storage)?;
        next.push((id, Timestamp::from_millisecond(row.try_get(1)?).unwrap_or_default()));
    }
    Ok(next)
}

/// Returns nothing if another replica was quicker.
pub async fn claim(
    db: &mut Db,
    repository: RepositoryId,
    chore: Chore,
    until: Timestamp,
) -> Result<Option<Turn>> {
    let claim = random_id("claim");
    let update = query(
        "UPDATE git_chores SET claim = $3, claimed_until = $4
         WHERE repository_id = $1 AND chore = $2 AND due <= $5 AND claimed_until <= $5
         RETURNING hints",
    )
    .bind(repository.as_str())
    .bind(<&str>::from(chore))
    .bind(claim.as_str())
    .bind(until.as_millisecond())
    .bind(Timestamp::now().as_millisecond());
    Ok(db.number(update).await?.map(|hints| Turn { repository, claim, hints }))
}

/// Returns false if the turn has gone to another.
pub async fn renew(db: &mut Db, turn: &Turn, until: Timestamp) -> Result<bool> {
    let update = query(
        "UPDATE git_chores SET claimed_until = $3 WHERE repository_id = $1 AND claim = $2
         RETURNING hints",
    )
    .bind(turn.repository.as_str())
    .bind(turn.claim.as_str());
    Ok(db.number(update.bind(until.as_millisecond())).await?.is_some())
}

/// Ends the turn. The next is due at `next`, or at once if the chore was asked for meanwhile.
pub async fn finish(db: &mut Db, turn: &Turn, next: Timestamp) -> Result<()> {
    let update = query(
        "UPDATE git_chores SET claim = NULL, claimed_until = 0,
             due = CASE WHEN hints = $3 THEN $4 ELSE $5 END
         WHERE repository_id = $1 AND claim = $2",
    )
    .bind(turn.repository.as_str())
    .bind(turn.claim.as_str())
    .bind(turn.hints)
    .bind(next.as_millisecond());
    db.announce(Topic::Repositories);
    db.execute(update.bind(Timestamp::now().as_millisecond())).await
}

pub async fn drop_claims(db: &mut Db, chore: Chore) -> Result<()> {
    let update = query(
        "UPDATE git_chores SET claim = NULL, claimed_until = 0 WHERE chore = $1 AND claim IS NOT NULL",
    );
    db.execute(update.bind(<&str>::from(chore))).await
}
