//! Whether the server is well, and how much work it has.

use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::server::base::{Control, ORGANIZATION, Result};
use crate::server::model::{JobStage, Lock};

/// What the database holds, on which all replicas agree.
pub async fn register_stored(control: &Control, registry: &mut Registry) -> Result<()> {
    let mut db = control.store.read();
    let (mut jobs, workspaces) = (db.open_jobs().await?, db.workspaces(ORGANIZATION).await?);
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
    let stranded =
        workspaces.iter().filter(|each| matches!(each.lock, Some(Lock::Stranded { .. })));
    let help = "Workspaces that a lost apply has left locked";
    registry.register("stranded_workspaces", help, ConstGauge::new(stranded.count() as i64));
    Ok(())
}

/// The shipped job's check waits 4 s.
pub const DATABASE_PATIENCE: Duration = Duration::from_secs(2);
