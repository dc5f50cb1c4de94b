//! Keeps the server's background tasks running, and knows which of them have panicked.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// A task counts as failing for this long after a panic, so that a health check sees it.
const FAILING_FOR: Duration = Duration::from_secs(10);

/// The name of each task that has started, and when it last panicked.
#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<BTreeMap<&'static str, Option<Instant>>>>);

impl Tasks {
    /// Runs a task, and starts it afresh after each panic. The health check shows `name` to anyone.
    pub async fn keep_running<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        start: impl Fn() -> F,
    ) {
        self.0.lock().entry(name).or_default();
        // A task keeps what it knows in the store, so a panic leaves nothing half changed.
        while AssertUnwindSafe(async { start().await }).catch_unwind().await.is_err() {
            tracing::error!("the task `{name}` has panicked, and is started again; this is a bug");
            self.0.lock().insert(name, Some(Instant::now()));
            tokio::time::sleep(RESTART_DELAY).await;
        }
    }

    /// Returns each task's name, and whether it is healthy.
    pub fn health(&self) -> Vec<(&'static str, bool)> {
        let is_well =
            |panic: &Option<Instant>| panic.is_none_or(|time| time.elapsed() >= FAILING_FOR);
        self.0.lock().iter().map(|(name, panic)| (*name, is_well(panic))).collect()
    }
}
