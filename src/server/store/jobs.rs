//! Jobs.

use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::db::{from_body, to_body};
use super::{Db, JobRecord, JobStage, PoolId};
use crate::protocol::JobId;
use crate::server::failure::{Failure, Result};

fn job_of(row: &AnyRow) -> Result<JobRecord> {
    let deadline = row.try_get::<Option<i64>, _>("deadline")?.map(Timestamp::from_millisecond);
    Ok(JobRecord { deadline: deadline.transpose().map_err(Failure::storage)?, ..from_body(row)? })
}

impl Db {
    pub async fn job(&mut self, id: &JobId) -> Result<JobRecord> {
        let select = query("SELECT body, deadline FROM jobs WHERE id = $1").bind(id.as_str());
        job_of(self.rows(select).await?.first().ok_or_else(|| Failure::not_found("job"))?)
    }

    pub async fn job_with_ticket(&mut self, fingerprint: &str) -> Result<Option<JobRecord>> {
        let select = query("SELECT body, deadline FROM jobs WHERE ticket = $1").bind(fingerprint);
        self.rows(select).await?.first().map(job_of).transpose()
    }

    /// Oldest first.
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

    pub async fn jobs_due(&mut self, now: Timestamp) -> Result<Vec<JobRecord>> {
        let select = query("SELECT body, deadline FROM jobs WHERE deadline <= $1");
        self.rows(select.bind(now.as_millisecond())).await?.iter().map(job_of).collect()
    }

    pub async fn has_open_jobs(&mut self) -> Result<bool> {
        let select = query("SELECT deadline FROM jobs WHERE deadline IS NOT NULL LIMIT 1");
        Ok(self.number(select).await?.is_some())
    }

    /// Lets no job's deadline fall before `earliest`.
    pub async fn postpone_jobs(&mut self, earliest: Timestamp) -> Result<()> {
        let update = query("UPDATE jobs SET deadline = $1 WHERE deadline < $1");
        self.execute(update.bind(earliest.as_millisecond())).await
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

    /// For a job that is not locked: this leaves the deadline, which `postpone_jobs` may have moved.
    pub async fn save_job_progress(&mut self, job: &JobRecord) -> Result<()> {
        let update = query("UPDATE jobs SET body = $2 WHERE id = $1");
        self.execute(update.bind(job.id.as_str()).bind(to_body(job)?)).await
    }
}
