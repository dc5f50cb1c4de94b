//! Whether the server is well, and how much work it has.

use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::queries;
use crate::server::base::{Context, Failure, METRICS, ORGANIZATION, Result};
use crate::server::model::JobStage;

const DATABASE: &str = "database";

/// Adds the metrics that come from the database, on which all replicas agree.
async fn register_stored(context: &Context, registry: &mut Registry) -> Result<()> {
    let mut db = context.store.read();
    let mut jobs = db.open_jobs().await?;
    jobs.retain(|job| !job.is_exporting());
    let stages = Family::<[(&str, &str); 1], Gauge>::default();
    let [waiting, starting, running] = ["waiting", "starting", "running"]
        .map(|stage| stages.get_or_create_owned(&[("stage", stage)]));
    for job in &jobs {
        match job.stage {
            JobStage::Waiting => waiting.inc(),
            JobStage::Claimed { .. } => running.inc(),
            _ => starting.inc(),
        };
    }
    registry.register("jobs", "Plans and applies that are open", stages);
    let oldest = jobs.iter().find(|job| !job.is_leased()).map(|job| job.created_at);
    let wait = oldest.map_or(0, |since| Timestamp::now().duration_since(since).as_secs());
    let help = "The age of the oldest job that has no agent";
    registry.register("longest_wait_seconds", help, ConstGauge::new(wait));
    let stranded = queries::count_stranded_workspaces(&mut db).await?;
    let help = "Workspaces that a lost apply has left locked";
    registry.register("stranded_workspaces", help, ConstGauge::new(stranded));
    Ok(())
}

/// How long a check waits for the database. The health check of the shipped Nomad job waits 4 s.
const DATABASE_PATIENCE: Duration = Duration::from_secs(2);

/// Whether the database, or one background task, is well.
#[derive(Serialize)]
pub struct HealthCheck {
    name: &'static str,
    pub passed: bool,
}

impl HealthCheck {
    pub fn fault(&self) -> String {
        match self.name {
            DATABASE => "the database does not answer".to_owned(),
            task => format!("the task `{task}` has failed"),
        }
    }
}

pub async fn check_health(context: &Context) -> Vec<HealthCheck> {
    let mut db = context.store.read();
    let answer =
        tokio::time::timeout(DATABASE_PATIENCE, db.require_organization(ORGANIZATION)).await;
    if answer.is_err() {
        tracing::warn!("the database gave a health check no answer in {DATABASE_PATIENCE:?}");
    }
    let checks =
        context.tasks.health().into_iter().chain([(DATABASE, matches!(answer, Ok(Ok(()))))]);
    checks.map(|(name, passed)| HealthCheck { name, passed }).collect()
}

pub async fn render_metrics(context: &Context) -> Result<String> {
    let mut registry = Registry::with_prefix("outrider");
    METRICS.register(&mut registry);
    // The process's own metrics are wanted most when the database is away.
    let stored = tokio::time::timeout(DATABASE_PATIENCE, register_stored(context, &mut registry));
    let mark = tokio::time::timeout(DATABASE_PATIENCE, context.store.has_its_mark());
    let (stored, mark) = tokio::join!(stored, mark);
    let is_up = matches!(stored, Ok(Ok(())));
    registry.register("database_up", "Whether it answered", ConstGauge::new(i64::from(is_up)));
    let help = "Whether the bucket or folder of the blobs answered";
    registry.register("blob_store_up", help, ConstGauge::new(i64::from(mark == Ok(true))));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Failure::storage)?;
    Ok(text)
}
