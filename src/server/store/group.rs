//! SQLite's one writer. Transactions that wait for each other share a commit, and so its flush.
//!
//! They run one after another, each from its own savepoint, and none is answered before the commit.
//! Readers have other connections, and see nothing of a group until it is on disk.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::any::AnyRow;
use sqlx::query;
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot};

use super::batch::Batch;
use super::database::{Query, within};
use super::lending::{ACQUIRE_TIMEOUT, Pool, Session};
use crate::server::failure::{Failure, Result};

/// A group is committed once it has so many members, or its first has waited so long.
const MAX_MEMBERS: usize = 16;
pub(super) const MAX_WAIT: Duration = Duration::from_millis(50);

pub(super) struct Writer {
    pool: Arc<Pool>,
    /// Whose lock is given in the order in which it was asked for.
    open: Arc<Mutex<Option<Group>>>,
    /// Each who waits for a turn holds a clone.
    line: Arc<()>,
}

struct Group {
    session: Session,
    /// Those whose writes are done, and who wait for the commit.
    members: Vec<oneshot::Sender<Result<()>>>,
    first_done: Option<Instant>,
    locked: Vec<String>,
}

type Open = OwnedMutexGuard<Option<Group>>;

/// The right to write. Dropping it undoes what it wrote.
pub(super) struct Turn {
    writer: Arc<Writer>,
    /// Taken when the turn ends.
    open: Option<Open>,
    failure: Option<Failure>,
    /// Whether later transactions may see its writes before they are on disk.
    pub admits_others: bool,
}

impl Writer {
    pub fn new(pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self { pool, open: Arc::default(), line: Arc::default() })
    }

    pub async fn turn(self: &Arc<Self>) -> Result<Turn> {
        let _in_line = self.line.clone();
        let waiting = async { Ok(self.open.clone().lock_owned().await) };
        let open = Some(within(ACQUIRE_TIMEOUT, waiting).await?);
        Ok(Turn { writer: self.clone(), open, failure: None, admits_others: true })
    }

    fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.line) > 1
    }
}

impl Turn {
    fn group(&mut self) -> Result<&mut Group> {
        let group = self.open.as_deref_mut().and_then(Option::as_mut);
        group.ok_or_else(|| Failure::storage(io::Error::other("no transaction has begun")))
    }

    fn take_group(&mut self) -> Option<Group> {
        self.open.as_deref_mut().and_then(Option::take)
    }

    /// If so it is inside their transaction, and need not begin one.
    pub fn is_in_group(&self) -> bool {
        self.open.as_deref().is_some_and(Option::is_some)
    }

    /// Commits those before it, if any, and begins with `start`.
    pub async fn begin(mut self, start: Query) -> Result<(Self, Vec<AnyRow>)> {
        if self.is_in_group() {
            // In a task, so that a client that hangs up cannot cut the others' commit short.
            let closing = tokio::spawn(async move {
                close(self.take_group()).await;
                self
            });
            self = closing.await.map_err(Failure::storage)?;
        }
        let session = self.writer.pool.session().await?;
        if let Some(open) = self.open.as_deref_mut() {
            *open =
                Some(Group { session, members: Vec::new(), first_done: None, locked: Vec::new() });
        }
        self.rows(start).await.map(|rows| (self, rows))
    }

    /// False if another of the group has locked `id`. A transaction may answer without a commit, as when
    /// a request is repeated, so it must find what it locks as that is on disk.
    pub fn claim(&mut self, id: &str) -> Result<bool> {
        let claimed = &mut self.group()?.locked;
        let is_free = !claimed.iter().any(|other| other == id);
        claimed.push(id.to_owned());
        Ok(is_free)
    }

    pub async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        let rows = self.group()?.session.rows(query).await.map_err(Failure::from);
        rows.inspect_err(|failure| self.failure = Some(failure.clone()))
    }

    /// Sends the last writes, and returns when they are on disk. It must be polled to its end.
    pub async fn commit(mut self, last: &mut Batch) -> Result<()> {
        let is_first = self.group()?.members.is_empty();
        if is_first && !(self.admits_others && self.writer.is_awaited()) {
            self.rows(last.script_ending_with("COMMIT")).await?;
            drop(self.take_group());
            return Ok(());
        }
        let keep = if is_first { "SAVEPOINT turn" } else { "RELEASE turn; SAVEPOINT turn" };
        self.rows(last.script_ending_with(keep)).await?;
        let (member, mut outcome) = oneshot::channel();
        let group = self.group()?;
        group.members.push(member);
        let is_late = group.first_done.is_some_and(|done| done.elapsed() >= MAX_WAIT);
        group.first_done.get_or_insert_with(Instant::now);
        if is_late || group.members.len() >= MAX_MEMBERS || !self.writer.is_awaited() {
            close(self.take_group()).await;
        }
        self.open = None;
        let outcome = tokio::select! {
            biased;
            outcome = &mut outcome => outcome,
            // The first stands in line again, and commits for all who came before its new turn.
            mut open = self.writer.open.lock(), if is_first => {
                close(open.take()).await;
                outcome.await
            }
        };
        outcome.map_err(Failure::storage)?
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(open) = self.open.take().filter(|open| open.is_some()) {
            tokio::spawn(undo(open, self.failure.take()));
        }
    }
}

async fn close(group: Option<Group>) {
    let Some(mut group) = group else { return };
    match group.session.rows(query("COMMIT")).await {
        Ok(_) => group.members.into_iter().for_each(|member| drop(member.send(Ok(())))),
        Err(error) => fail(group, &error.into()).await,
    }
}

/// Undoes one turn. After some failures, such as a full disk, SQLite has undone the whole group.
async fn undo(mut open: Open, cause: Option<Failure>) {
    let Some(mut group) = open.take() else { return };
    if group.members.is_empty() {
        return group.session.roll_back().await;
    }
    match group.session.rows(query("ROLLBACK TO turn")).await {
        Ok(_) => *open = Some(group),
        Err(error) => fail(group, &cause.unwrap_or_else(|| error.into())).await,
    }
}

async fn fail(group: Group, failure: &Failure) {
    group.session.roll_back().await;
    group.members.into_iter().for_each(|member| drop(member.send(Err(failure.clone()))));
}
