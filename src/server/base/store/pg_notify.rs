//! Carries wake-ups between replicas, with PostgreSQL's `LISTEN` and `NOTIFY`.
//!
//! They are sent after the commit and in batches, since commits that notify take turns at the disk.
//! So one can be lost, and whenever that may have happened every waiter is woken: after this
//! replica was not listening, and when another falls silent.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;
use sqlx::{AnyConnection, query};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::connection::Pool;
use super::primary::Servers;
use super::timeouts::within;
use crate::problem::{Problem, Result};
use crate::server::base::notifier::{Notifier, Topic};
use crate::server::base::tasks::Tasks;

const CHANNEL: &str = "outrider";
/// This returns no row on a read-only former primary, whose messages would reach no other replica.
const NOTIFY: &str =
    "SELECT 1 FROM pg_notify($1, $2) WHERE current_setting('transaction_read_only') = 'off'";
/// An idle replica sends an empty message this often. It receives its own, which tests its
/// connection.
const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// The pause after a batch, in which the next one gathers.
const BATCH_DELAY: Duration = Duration::from_millis(15);
/// This many topics fit in a payload, which PostgreSQL limits to less than 8,000 bytes.
const TOPICS_IN_MESSAGE: usize = 50;
/// Further topics are dropped. The other replicas wake every waiter when this one falls silent.
const MAX_UNSENT: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Message {
    /// A random id, which is new with each connection.
    sender: u64,
    topics: Vec<Topic>,
}

#[derive(Default)]
pub(super) struct PgNotify {
    unsent: Mutex<HashSet<Topic>>,
    has_unsent: Notify,
}

impl PgNotify {
    /// Starts the background task. Its connection is the first to notice a failover, so it
    /// redirects `pools` to each new primary.
    pub fn start(
        servers: Arc<Servers>,
        pools: [Pool; 2],
        notifier: Arc<Notifier>,
        tasks: Tasks,
    ) -> Arc<Self> {
        let pg_notify = Arc::<Self>::default();
        let own = pg_notify.clone();
        tokio::spawn(async move {
            tasks
                .keep_running("wake-ups", || own.keep_connected(&servers, &pools, &notifier))
                .await;
        });
        pg_notify
    }

    pub fn send(&self, topic: Topic) {
        let mut unsent = self.unsent.lock();
        if unsent.len() < MAX_UNSENT {
            unsent.insert(topic);
        }
        self.has_unsent.notify_one();
    }

    async fn keep_connected(&self, servers: &Servers, pools: &[Pool], notifier: &Notifier) {
        let mut last_logged = None;
        loop {
            let began = Instant::now();
            let Err(problem) = self.exchange(servers, pools, notifier).await;
            if last_logged.as_ref() != Some(&problem) || began.elapsed() > 2 * SILENCE_TIMEOUT {
                tracing::warn!("out of touch with other replicas, and reconnecting: {problem}");
            }
            last_logged = Some(problem);
            sleep(RECONNECT_DELAY).await;
        }
    }

    async fn exchange(
        &self,
        servers: &Servers,
        pools: &[Pool],
        notifier: &Notifier,
    ) -> Result<Infallible> {
        let mut connection = servers.connect().await?;
        let url = servers.primary();
        for pool in pools {
            pool.redirect(url.expose().parse()?);
        }
        let connecting = async {
            let mut listener = PgListener::connect(url.expose()).await?;
            listener.eager_reconnect(false);
            listener.listen(CHANNEL).await.map(|()| listener)
        };
        let listener = within(SILENCE_TIMEOUT, connecting).await?;
        notifier.notify_all();
        let me = rand::random();
        tokio::select! {
            failed = self.send_batches(&mut connection, me) => failed,
            failed = listen(listener, me, notifier) => failed,
        }
    }

    async fn send_batches(
        &self,
        connection: &mut AnyConnection,
        sender: u64,
    ) -> Result<Infallible> {
        loop {
            let mut unsent: Vec<_> = self.unsent.lock().drain().collect();
            loop {
                let topics = unsent.split_off(unsent.len().saturating_sub(TOPICS_IN_MESSAGE));
                let payload = serde_json::to_string(&Message { sender, topics })?;
                let notify = query(NOTIFY).bind(CHANNEL).bind(payload);
                let sent = within(SILENCE_TIMEOUT, notify.fetch_optional(&mut *connection)).await?;
                sent.ok_or_else(|| Problem::new("the database is no longer the primary"))?;
                if unsent.is_empty() {
                    break;
                }
            }
            sleep(BATCH_DELAY).await;
            let _ = timeout(HEARTBEAT, self.has_unsent.notified()).await;
        }
    }
}

async fn listen(mut listener: PgListener, me: u64, notifier: &Notifier) -> Result<Infallible> {
    // The first entry stands for any replica that ends before this one has heard of it.
    let mut last_heard = HashMap::from([(0, Instant::now())]);
    loop {
        let received = within(SILENCE_TIMEOUT, listener.try_recv()).await?;
        let received = received.ok_or_else(|| Problem::new("the connection was closed"))?;
        let known = last_heard.len();
        last_heard.retain(|_, time| time.elapsed() < SILENCE_TIMEOUT);
        if last_heard.len() < known {
            notifier.notify_all();
        }
        match serde_json::from_str::<Message>(received.payload()) {
            Ok(message) if message.sender == me => {}
            Ok(message) => match last_heard.insert(message.sender, Instant::now()) {
                Some(_) => message.topics.iter().for_each(|topic| notifier.notify(topic)),
                // A new sender may have made changes before it could announce them.
                None => notifier.notify_all(),
            },
            // During an upgrade, a newer version may send topics that this one does not know.
            Err(_) => notifier.notify_all(),
        }
    }
}
