//! `/_health_check`. Anyone may ask, so it names what is wrong and leaves the cause to the log.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use tokio::time::timeout;

use super::Shared;
use crate::server::cli_config::ORGANIZATION;
use crate::server::failure::{Failure, Result};
use crate::server::tasks;

/// The shipped job's check waits 4 s.
pub(in crate::server) const DATABASE_PATIENCE: Duration = Duration::from_secs(2);

pub async fn check(State(control): Shared) -> Result<&'static str> {
    let mut db = control.store.read();
    let answer = timeout(DATABASE_PATIENCE, db.require_organization(ORGANIZATION)).await;
    if answer.is_err() {
        tracing::warn!("the database gave a health check no answer in {DATABASE_PATIENCE:?}");
    }
    let mut faults =
        Vec::from_iter(tasks::failing().iter().map(|name| format!("the task `{name}` has failed")));
    if !matches!(answer, Ok(Ok(()))) {
        faults.push("the database does not answer".to_owned());
    }
    if faults.is_empty() {
        return Ok("OK\n");
    }
    let detail = format!("{}; the server's log has the cause", faults.join("; "));
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}
