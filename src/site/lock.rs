//! Lets one command at a time change a site. The lock of one that is killed soon expires.

use std::time::Duration;

use serde_json::{Value, json};

use crate::nomad::Nomad;
use crate::problem::{Problem, Result};

const PATH: &str = "/v1/var/outrider/lock";
const RENEW_EVERY: Duration = Duration::from_secs(3);

/// Does `work` while it holds the lock.
pub async fn holding<T>(nomad: &Nomad, work: impl Future<Output = Result<T>>) -> Result<T> {
    let terms = json!({"Items": {"held": "true"}, "Lock": {"TTL": "15s", "LockDelay": "1s"}});
    let held = nomad.put(PATH, &[("lock-acquire", "")], &terms).await.map_err(|problem| {
        if !problem.message().contains("answered 409") {
            return problem;
        }
        Problem::new("another command is changing this site")
            .hint("wait for it; if it was killed, its lock ends within a minute")
    })?;
    let lock: Value = json!({"Lock": {"ID": held["Lock"]["ID"]}});
    let renew = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            // To stop half way would be worse than to go on without the lock.
            let _ = nomad.put(PATH, &[("lock-renew", "")], &lock).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew => never,
    };
    if nomad.put(PATH, &[("lock-release", "")], &lock).await.is_ok() {
        let _ = nomad.delete(PATH, &[]).await;
    }
    outcome
}
