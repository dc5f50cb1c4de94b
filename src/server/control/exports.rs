//! A plan's JSON and its providers' schemas. Making them starts every provider again, so an agent
//! does it only for a run that asks, and after it has reported. Its job stays open meanwhile.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::change::Change;
use super::{Control, lease};
use crate::protocol::{JobId, Phase, RunId};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::{Topic, woken};
use crate::server::settings::LONGEST_HOLD;
use crate::server::store::{Download, Export, JobRecord, NewBlob, Run};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

impl Change<'_> {
    /// Called when a plan has finished well.
    pub(super) async fn await_exports(&mut self, run: &mut Run, job: &JobId) -> Result<()> {
        if !run.json_plan || run.progress.exports.len() == Export::ALL.len() {
            return Ok(());
        }
        run.progress.exporting = true;
        self.db.save_run(run).await?;
        let deadline = Some(self.now + EXPORT_TIMEOUT);
        let job = JobRecord { deadline, ..self.db.job(job).await? };
        self.move_job(&job).await
    }

    /// Closes the job, whatever it has delivered.
    pub(super) async fn end_exports(&mut self, job: JobRecord) -> Result<()> {
        let mut run = self.db.run(&job.run).await?;
        run.progress.exporting = false;
        self.db.announce(Topic::Log(run.id.clone()));
        self.db.save_run(&run).await?;
        self.move_job(&JobRecord { deadline: None, ..job }).await
    }
}

fn require_exporter(job: &JobRecord) -> Result<()> {
    let may = job.phase == Phase::Plan && (job.is_leased() || job.is_exporting());
    may.then_some(()).ok_or_else(lease::gone)
}

impl Control {
    pub async fn exporting_job(&self, id: &JobId) -> Result<JobRecord> {
        let job = self.store.read().job(id).await?;
        require_exporter(&job).map(|()| job)
    }

    pub async fn save_export(&self, job: &JobId, export: Export, file: NewBlob) -> Result<()> {
        let (mut change, job) = self.change_job(job).await?;
        require_exporter(&job)?;
        let mut run = change.db.run(&job.run).await?;
        let earlier = run.progress.exports.insert(export, change.db.adopt(file));
        change.db.release(earlier);
        change.db.announce(Topic::Log(run.id.clone()));
        change.db.save_run(&run).await?;
        if job.is_exporting() && run.progress.exports.len() == Export::ALL.len() {
            change.end_exports(job).await?;
        }
        change.commit().await.map(drop)
    }

    /// Waits for one that is being made. `None` while the run has yet to plan.
    pub async fn open_export(&self, id: &RunId, export: Export) -> Result<Option<Download>> {
        let deadline = Instant::now() + LONGEST_HOLD;
        let mut news = self.store.notifier().subscribe(Topic::Log(id.clone()));
        loop {
            let run = self.store.read().run(id).await?;
            let is_planning = run.life.phase == Phase::Plan && !run.life.status.is_final();
            match run.progress.exports.get(&export) {
                _ if !run.json_plan => {
                    return Err(Failure::invalid(format!(
                        "{id} keeps no JSON plan; plan with -out, or set `json-plan` on the run or \
                         on its workspace"
                    )));
                }
                _ if is_planning => return Ok(None),
                Some(blob) => return self.store.blobs().get(blob).await.map(Some),
                None if !run.progress.exporting => {
                    return Err(Failure::invalid(format!(
                        "{id} has no JSON plan: its plan did not finish, its agent left without \
                         delivering one, or it is past its retention; plan again"
                    )));
                }
                None if woken(&mut news, deadline).await => {}
                None => {
                    let status = axum::http::StatusCode::SERVICE_UNAVAILABLE;
                    return Err(Failure::new(
                        status,
                        "the JSON plan is still being made; ask again",
                    ));
                }
            }
        }
    }

    /// The document from which a CLI draws a saved plan.
    pub async fn plan_to_show(&self, id: &RunId) -> Result<Option<PlanToShow>> {
        let Some(schemas) = self.open_export(id, Export::ProviderSchemas).await? else {
            return Ok(None);
        };
        let Some(plan) = self.open_export(id, Export::JsonPlan).await? else { return Ok(None) };
        let malformed = |_| Failure::invalid("the plan's JSON is not what the engines write");
        Ok(Some(PlanToShow {
            plan: plan.parse(serde_json::from_reader).await?.map_err(malformed)?,
            schemas: schemas.parse(serde_json::from_reader).await?.map_err(malformed)?,
        }))
    }
}

#[derive(Serialize)]
pub struct PlanToShow {
    #[serde(flatten)]
    plan: Differences,
    #[serde(flatten)]
    schemas: Schemas,
}

/// Raw, so that no number is rounded on its way through.
#[derive(Serialize, Deserialize)]
struct Differences {
    #[serde(rename(serialize = "plan_format_version"))]
    format_version: String,
    resource_changes: Option<Box<RawValue>>,
    resource_drift: Option<Box<RawValue>>,
    output_changes: Option<Box<RawValue>>,
    relevant_attributes: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct Schemas {
    #[serde(rename(serialize = "provider_format_version"))]
    format_version: String,
    provider_schemas: Option<Box<RawValue>>,
}
