//! The files that a job's agent downloads and uploads: the configuration, and the plan's snapshot.

use bytes::Bytes;
use futures_util::Stream;

use crate::protocol::{JobId, Phase};
use crate::server::base::{Context, Download, Failure, Result};
use crate::server::change::Change;
use crate::server::model::{JobRecord, require_lease};

pub async fn save_snapshot(
    context: &Context,
    job: &JobId,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    if leased_job(context, job).await?.phase != Phase::Plan {
        return Err(Failure::forbidden("only a plan uploads a snapshot"));
    }
    let snapshot = context.store.blobs().put(bytes).await?;
    let (mut change, job) = Change::of_job(context, job).await?;
    require_lease(&job)?;
    let mut run = change.db.run(&job.run).await?;
    let earlier = run.progress.snapshot.replace(change.db.adopt(snapshot));
    change.db.release(earlier);
    change.db.save_run(&run).await?;
    change.commit().await.map(drop)
}

pub async fn open_configuration(context: &Context, job: &JobId) -> Result<Download> {
    let job = leased_job(context, job).await?;
    let run = context.store.read().run(&job.run).await?;
    let archive = context.store.read().configuration(&run.configuration).await?.archive;
    context.store.blobs().get(&archive.ok_or_else(|| Failure::not_found("configuration"))?).await
}

pub async fn open_snapshot(context: &Context, job: &JobId) -> Result<Download> {
    let job = leased_job(context, job).await?;
    if job.phase != Phase::Apply {
        return Err(Failure::forbidden("only its run's apply downloads a snapshot"));
    }
    let snapshot = context.store.read().run(&job.run).await?.progress.snapshot;
    context.store.blobs().get(&snapshot.ok_or_else(|| Failure::not_found("snapshot"))?).await
}

async fn leased_job(context: &Context, id: &JobId) -> Result<JobRecord> {
    let job = context.store.read().job(id).await?;
    require_lease(&job).map(|()| job)
}
