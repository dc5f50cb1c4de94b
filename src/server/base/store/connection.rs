//! Borrows connections from sqlx's pool, and gives every wait on the database a time limit.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use sqlx::any::{AnyArguments, AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, Execute, Executor, query_with};
use tokio::time::timeout;

use super::database::{Query, Source};
use super::primary::{has_lost_primary, is_transient, was_disconnected};
use super::timeouts::within;

/// A request waits this long for a restart or a failover, since a CLI repeats no log read.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// This ends a wait on a connection that died silently. A frozen replica holds no lock for as long.
const QUERY_TIMEOUT: Duration = Duration::from_secs(90);
const TEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pool(AnyPool);

/// A borrowed connection. It is closed, and not used again, if it may still owe an answer.
pub(super) struct Connection {
    inner: PoolConnection<Any>,
    is_reusable: bool,
}

impl Pool {
    pub fn new(source: &Source, size: u32) -> sqlx::Result<Self> {
        let (to_set_up, to_test) = (source.clone(), source.clone());
        let options = AnyPoolOptions::new()
            .max_connections(size)
            .max_lifetime(source.lifetime())
            .idle_timeout(None)
            .acquire_timeout(source.connect_timeout())
            .after_connect(move |connection, _| {
                let source = to_set_up.clone();
                Box::pin(async move { source.set_up(connection).await })
            })
            // The pool's own test would pass a primary that has become a standby.
            .test_before_acquire(false)
            .before_acquire(move |connection, _| {
                let source = to_test.clone();
                Box::pin(
                    async move { Ok(within(TEST_TIMEOUT, source.test(connection)).await.is_ok()) },
                )
            });
        Ok(Self(options.connect_lazy_with(source.options()?)))
    }

    pub async fn close(self) {
        self.0.close().await;
    }

    /// Opens all further connections with `options`, as after a failover.
    pub fn redirect(&self, options: AnyConnectOptions) {
        self.0.set_connect_options(options);
    }

    /// Borrows a connection, and keeps trying through a restart or a failover.
    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let acquiring = (|| self.0.acquire())
            .retry(ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times())
            .when(|error| matches!(error, sqlx::Error::PoolTimedOut) || is_transient(error));
        Ok(Connection { inner: within(ACQUIRE_TIMEOUT, acquiring).await?, is_reusable: true })
    }

    /// Runs a statement that changes nothing, and runs it again if its connection is lost meanwhile.
    pub async fn read(&self, mut select: Query) -> sqlx::Result<Vec<AnyRow>> {
        let arguments = select.take_arguments().map_err(sqlx::Error::Encode)?.unwrap_or_default();
        let sql = select.sql();
        let copy = || {
            let mut copy = AnyArguments::default();
            copy.values.0.clone_from(&arguments.values.0);
            query_with(sql.clone(), copy)
        };
        let rows = self.acquire().await?.rows(copy()).await;
        match rows {
            Err(error) if was_disconnected(&error) => self.acquire().await?.rows(copy()).await,
            rows => rows,
        }
    }
}

impl Connection {
    pub async fn rows(&mut self, query: Query) -> sqlx::Result<Vec<AnyRow>> {
        // If this future is dropped while it waits, the connection still owes an answer.
        self.is_reusable = false;
        let rows = within(QUERY_TIMEOUT, self.inner.fetch_all(query)).await;
        self.is_reusable = !rows.as_ref().is_err_and(has_lost_primary);
        rows
    }

    pub fn close(mut self) {
        self.is_reusable = false;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_reusable {
            // The pool pings a returning connection with no time limit, so a server that has
            // fallen silent would keep its place in the pool.
            tokio::spawn(timeout(TEST_TIMEOUT, self.inner.return_to_pool()));
        } else {
            self.inner.close_on_drop();
        }
    }
}
