//! Lends out connections, and after a failover lets go of those to the former primary.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, Connection, Execute, Executor, query, query_with};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::database::{Query, Source, within};
use super::primary::{has_lost_primary, may_pass, was_cut};

pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than a frozen replica can hold a lock. It ends a wait on a connection that died silently.
const QUERY_TIMEOUT: Duration = Duration::from_secs(90);
/// A connection whose last test is older is tested again before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
const TEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The database's name may have moved on while the server behind the old address still answers.
const POSTGRES_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// A restart or a failover is waited out for about 20 s, since a CLI repeats no log read.
const RECONNECTING: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_millis(500))
    .with_max_times(42);

/// sqlx's own pool knows one host, and tests each connection that comes back, which doubles the
/// cost of a read.
pub(super) struct Pool {
    source: Source,
    preparations: String,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Open>>,
}

struct Open {
    connection: AnyConnection,
    opened: Instant,
    /// Unset after a statement has failed.
    tested: Option<Instant>,
}

/// A borrowed connection, which is used again only if it owes no answer.
pub(super) struct Session {
    pool: Arc<Pool>,
    /// Taken at the drop.
    open: Option<Open>,
    is_reusable: bool,
    _turn: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(source: Source, size: usize, preparations: String) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(size));
        Arc::new(Self { source, preparations, turns, idle: Mutex::default() })
    }

    pub async fn session(self: &Arc<Self>) -> sqlx::Result<Session> {
        let borrowing = async {
            let turn = self.turns.clone().acquire_owned().await;
            let _turn = turn.map_err(|_| sqlx::Error::PoolClosed)?;
            let open = Some(self.connection().await?);
            Ok(Session { pool: self.clone(), open, is_reusable: true, _turn })
        };
        within(ACQUIRE_TIMEOUT, borrowing).await
    }

    /// One statement, outside any transaction.
    pub async fn rows(self: &Arc<Self>, query: Query) -> sqlx::Result<Vec<AnyRow>> {
        self.session().await?.rows(query).await
    }

    /// A statement that changes nothing, and so is sent again if its connection turns out to be lost.
    pub async fn read(self: &Arc<Self>, mut select: Query) -> sqlx::Result<Vec<AnyRow>> {
        let arguments = select.take_arguments().map_err(sqlx::Error::Encode)?.unwrap_or_default();
        let sql = select.sql();
        let copy = || {
            let mut copy = AnyArguments::default();
            copy.values.0.clone_from(&arguments.values.0);
            query_with(sql.clone(), copy)
        };
        // The session ends here, so that the second try does not wait for the first one's turn.
        let rows = self.session().await?.rows(copy()).await;
        match rows {
            Err(error) if was_cut(&error) => self.rows(copy()).await,
            rows => rows,
        }
    }

    async fn connection(&self) -> sqlx::Result<Open> {
        let is_postgres = matches!(self.source, Source::Postgres(_));
        let newest = {
            let mut idle = self.idle.lock();
            let is_old = |open: &mut Open| is_postgres && open.opened.elapsed() > POSTGRES_LIFETIME;
            for old in idle.extract_if(.., is_old) {
                tokio::spawn(within(TEST_TIMEOUT, old.connection.close()));
            }
            idle.pop()
        };
        if let Some(mut open) = newest {
            if open.tested.is_some_and(|time| time.elapsed() < TRUSTED_FOR) {
                return Ok(open);
            }
            if within(TEST_TIMEOUT, self.source.test(&mut open.connection)).await.is_ok() {
                return Ok(Open { tested: Some(Instant::now()), ..open });
            }
            self.close_idle();
        }
        let connect = || self.source.connect(&self.preparations);
        let connecting = connect.retry(RECONNECTING).when(|error| is_postgres && may_pass(error));
        let (connection, now) = (connecting.await?, Instant::now());
        Ok(Open { connection, opened: now, tested: Some(now) })
    }

    /// When one has lost its server so have the others, and each might take long to find that out.
    fn close_idle(&self) {
        self.idle.lock().clear();
    }
}

impl Session {
    pub async fn rows(
        &mut self,
        query: impl Execute<'static, Any> + 'static,
    ) -> sqlx::Result<Vec<AnyRow>> {
        let open = self.open.as_mut().ok_or(sqlx::Error::PoolClosed)?;
        self.is_reusable = false;
        let rows = within(QUERY_TIMEOUT, open.connection.fetch_all(query)).await;
        match &rows {
            Ok(_) => self.is_reusable = true,
            Err(error) if has_lost_primary(error) => self.pool.close_idle(),
            Err(_) => (self.is_reusable, open.tested) = (true, None),
        }
        rows
    }

    pub async fn roll_back(mut self) {
        if self.rows(query("ROLLBACK")).await.is_err() {
            self.close();
        }
    }

    pub fn close(mut self) {
        self.is_reusable = false;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(open) = self.open.take().filter(|_| self.is_reusable) {
            self.pool.idle.lock().push(open);
        }
    }
}
