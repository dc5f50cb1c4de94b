//! Keeps the server's background tasks running, and remembers those that have panicked.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;

const RESTART_DELAY: Duration = Duration::from_secs(1);
/// A task counts as well again this long after its last panic. Most health checks come more often.
const PROBATION: Duration = Duration::from_secs(10);

static LAST_PANICS: Mutex<BTreeMap<&'static str, Instant>> = Mutex::new(BTreeMap::new());

/// Runs a task, and starts it afresh after each panic. Anyone may be told its `name`.
pub async fn keep_running<F: Future<Output = ()>>(name: &'static str, start: impl Fn() -> F) {
    // A task keeps what it knows in the store, so a panic leaves nothing half changed.
    while AssertUnwindSafe(async { start().await }).catch_unwind().await.is_err() {
        tracing::error!("the task `{name}` has panicked, and is started again; this is a bug");
        LAST_PANICS.lock().insert(name, Instant::now());
        tokio::time::sleep(RESTART_DELAY).await;
    }
}

/// The names of the tasks that have panicked lately.
pub fn failing() -> Vec<&'static str> {
    let mut panics = LAST_PANICS.lock();
    panics.retain(|_, time| time.elapsed() < PROBATION);
    panics.keys().copied().collect()
}
