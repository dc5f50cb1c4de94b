//! A job: one attempt at a run's plan or apply, by one agent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::protocol::{JobId, Phase, RunId, WorkspaceId};
use crate::server::base::{Db, Failure, PoolId, ProjectId, Result, from_body, to_body};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: JobId,
    pub run: RunId,
    pub workspace: WorkspaceId,
    /// The workspace's project when the job was queued. Unset if an earlier release did that.
    #[serde(default)]
    pub project: Option<ProjectId>,
    pub phase: Phase,
    #[serde(default)]
    pub pool: PoolId,
    pub image: Option<String>,
    pub created_at: Timestamp,
    /// Whether the job starts only when no other job is waiting for the place.
    #[serde(default)]
    pub low_priority: bool,
    pub stage: JobStage,
    /// The ticket's fingerprint.
    pub ticket: Option<String>,
    pub child: Option<String>,
    /// How many bytes of its log the agent has delivered.
    pub log_received: u64,
    /// Whether a heartbeat has come after the time up to which the lease is renewed.
    pub overran: bool,
    /// When the stage runs out. It lives in its column alone, where an outage can postpone it.
    #[serde(skip)]
    pub deadline: Option<Timestamp>,
}

impl JobRecord {
    pub fn is_leased(&self) -> bool {
        matches!(self.stage, JobStage::Claimed { .. })
    }

    /// Whether the job has reported, and stays open to deliver its plan's exports.
    pub fn is_exporting(&self) -> bool {
        self.stage == JobStage::Reported && self.deadline.is_some()
    }

    pub fn stop_renewing_after(&mut self, time: Timestamp) {
        if let JobStage::Claimed { until } = &mut self.stage {
            *until = time.min(*until);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum JobStage {
    Waiting,
    Ticketed {
        since: Timestamp,
    },
    /// An agent has spent the ticket, and not yet fetched the job.
    Registered,
    /// The lease is renewed until `until`.
    Claimed {
        until: Timestamp,
    },
    /// Ended by its agent's result.
    Reported,
    /// Ended by the server.
    Revoked,
}

pub fn lease_gone() -> Failure {
    Failure::conflict(
        "the lease is gone: the server has ended this job, and its run's log says why",
    )
}

pub fn require_lease(job: &JobRecord) -> Result<()> {
    job.is_leased().then_some(()).ok_or_else(lease_gone)
}

impl Db {
    pub async fn job(&mut self, id: &JobId) -> Result<JobRecord> {
        let select = query("SELECT body, deadline FROM jobs WHERE id = $1").bind(id.as_str());
        job_of(self.rows(select).await?.first().ok_or_else(|| Failure::not_found("job"))?)
    }

    /// Returns the jobs that have not been closed, oldest first.
    pub async fn open_jobs(&mut self) -> Result<Vec<JobRecord>> {
        let select = query("SELECT body, deadline FROM jobs WHERE deadline IS NOT NULL");
        let mut jobs: Vec<_> =
            self.rows(select).await?.iter().map(job_of).collect::<Result<_>>()?;
        jobs.sort_by_key(|job| job.created_at);
        Ok(jobs)
    }

    pub async fn open_jobs_in(&mut self, pool: &PoolId) -> Result<Vec<JobRecord>> {
        let mut jobs = self.open_jobs().await?;
        jobs.retain(|job| job.pool == *pool);
        Ok(jobs)
    }

    /// How many of the pool's jobs have an agent, or are being given one.
    pub async fn count_started_jobs(&mut self, pool: &PoolId) -> Result<usize> {
        let jobs = self.open_jobs_in(pool).await?;
        Ok(jobs.iter().filter(|job| job.stage != JobStage::Waiting).count())
    }

    /// Saves a job that is new, ends, or was locked with its workspace.
    pub async fn save_job(&mut self, job: &JobRecord) -> Result<()> {
        let upsert = query(
            "INSERT INTO jobs (id, workspace_id, ticket, deadline, body) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE SET ticket = $3, deadline = $4, body = $5",
        )
        .bind(job.id.as_str())
        .bind(job.workspace.as_str())
        .bind(job.ticket.clone())
        .bind(job.deadline.map(Timestamp::as_millisecond))
        .bind(to_body(job)?);
        self.execute(upsert).await
    }

    /// Saves a job that is not locked. It keeps the stored deadline, which `postpone_jobs` may have
    /// moved.
    pub async fn save_job_progress(&mut self, job: &JobRecord) -> Result<()> {
        let update = query("UPDATE jobs SET body = $2 WHERE id = $1");
        self.execute(update.bind(job.id.as_str()).bind(to_body(job)?)).await
    }
}

/// Reads a job from a row with the columns `body` and `deadline`.
pub fn job_of(row: &AnyRow) -> Result<JobRecord> {
    let deadline = row.try_get::<Option<i64>, _>("deadline")?.map(Timestamp::from_millisecond);
    Ok(JobRecord { deadline: deadline.transpose().map_err(Failure::storage)?, ..from_body(row)? })
}
