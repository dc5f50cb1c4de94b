//! Lends out connections.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, Connection, Execute, Executor, query};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::database::{CONNECT_TIMEOUT, Query, within};

pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than a frozen replica can hold a lock. It ends a wait on a connection that died silently.
const QUERY_TIMEOUT: Duration = Duration::from_secs(90);
/// A connection that was idle for longer is tested before it is used.
const TRUSTED_IDLE: Duration = Duration::from_millis(500);

type Idle = Vec<(PoolConnection<Any>, Instant)>;

/// sqlx tests each connection that comes back, which doubles the cost of a read. So it is given
/// only those whose last statement failed, and the others wait here.
pub(super) struct Pool {
    source: AnyPool,
    turns: Arc<Semaphore>,
    idle: Mutex<Idle>,
}

/// A borrowed connection, which is used again only if it owes no answer.
pub(super) struct Session {
    pool: Arc<Pool>,
    /// Taken at the drop.
    connection: Option<PoolConnection<Any>>,
    health: Health,
    _turn: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
enum Health {
    Sound,
    Doubtful,
    OwesAnswer,
}

impl Pool {
    pub fn new(source: AnyPool) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(source.options().get_max_connections() as usize));
        Arc::new(Self { source, turns, idle: Mutex::default() })
    }

    pub async fn session(self: &Arc<Self>) -> sqlx::Result<Session> {
        let borrowing = async {
            let turn = self.turns.clone().acquire_owned().await;
            let _turn = turn.map_err(|_| sqlx::Error::PoolClosed)?;
            let connection = Some(self.connection().await?);
            Ok(Session { pool: self.clone(), connection, health: Health::Sound, _turn })
        };
        within(ACQUIRE_TIMEOUT, borrowing).await
    }

    /// One statement, outside any transaction.
    pub async fn rows(self: &Arc<Self>, query: Query) -> sqlx::Result<Vec<AnyRow>> {
        self.session().await?.rows(query).await
    }

    async fn connection(&self) -> sqlx::Result<PoolConnection<Any>> {
        loop {
            let newest = self.idle.lock().pop();
            let Some((mut connection, since)) = newest else { return self.source.acquire().await };
            if since.elapsed() < TRUSTED_IDLE
                || within(CONNECT_TIMEOUT, connection.ping()).await.is_ok()
            {
                return Ok(connection);
            }
            connection.close_on_drop();
        }
    }
}

impl Session {
    pub async fn rows(
        &mut self,
        query: impl Execute<'static, Any> + 'static,
    ) -> sqlx::Result<Vec<AnyRow>> {
        let connection = self.connection.as_mut().ok_or(sqlx::Error::PoolClosed)?;
        self.health = Health::OwesAnswer;
        let rows = within(QUERY_TIMEOUT, (&mut **connection).fetch_all(query)).await;
        self.health = match rows {
            Ok(_) => Health::Sound,
            Err(sqlx::Error::Io(_)) => Health::OwesAnswer,
            Err(_) => Health::Doubtful,
        };
        rows
    }

    pub async fn roll_back(mut self) {
        if self.rows(query("ROLLBACK")).await.is_err() {
            self.close();
        }
    }

    pub fn close(mut self) {
        self.health = Health::OwesAnswer;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        match self.health {
            Health::Sound => self.pool.idle.lock().push((connection, Instant::now())),
            Health::Doubtful => {}
            Health::OwesAnswer => connection.close_on_drop(),
        }
    }
}
