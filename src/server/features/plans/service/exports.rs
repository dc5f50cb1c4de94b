//! A plan's machine-readable forms. Making them starts the engine again, so an agent does it after
//! it has reported. Its job stays open meanwhile.

use bytes::Bytes;
use futures_util::Stream;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::redaction::redact;
use crate::protocol::{ChangeList, JobId, Phase, RunId};
use crate::server::base::{
    Context, Download, Failure, FailureKind, LONGEST_HOLD, Result, Topic, woken,
};
use crate::server::change::Change;
use crate::server::model::{Export, JobRecord, Run, lease_gone, require_lease};

/// Stores an export from a plan's agent, and closes the job if it was open only for that.
pub async fn save_export(
    context: &Context,
    job: &JobId,
    export: Export,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    require_exporter(&context.store.read().job(job).await?)?;
    let file = context.store.blobs().put(bytes).await?;
    let list: Option<ChangeList> = match export {
        Export::ChangeList => Some(parse(context.store.blobs().get(file.id()).await?).await?),
        _ => None,
    };
    let findings = match export {
        Export::Findings => Some(parse(context.store.blobs().get(file.id()).await?).await?),
        _ => None,
    };
    let (mut change, job) = Change::of_job(context, job).await?;
    require_exporter(&job)?;
    let mut run = change.db.run(&job.run).await?;
    if let Some((findings, check)) = findings.zip(run.progress.policies.as_mut()) {
        // The verdict comes with the job's result, and its findings then stay as they are.
        require_lease(&job)?;
        check.take(&findings)?;
    }
    let earlier = run.progress.exports.insert(export, change.db.adopt(file));
    change.db.release(earlier);
    if let Some(list) = list {
        (run.progress.engine, run.progress.destroys) = (list.engine, Some(list.may_destroy()));
    }
    change.db.announce(Topic::Log(run.id.clone()));
    change.review_gate(&mut run).await?;
    if job.is_exporting() && run.has_all_exports() {
        change.end_exports(job).await?;
    }
    change.commit().await.map(drop)
}

/// Opens an export, and waits if it is being made. Returns `None` while the run has yet to plan.
pub async fn open_export(
    context: &Context,
    id: &RunId,
    export: Export,
) -> Result<Option<Download>> {
    let deadline = Instant::now() + LONGEST_HOLD;
    let mut wake_ups = context.store.notifier().subscribe(Topic::Log(id.clone()));
    loop {
        let run = context.store.read().run(id).await?;
        if run.life.phase == Phase::Plan && !run.life.status.is_final() {
            return Ok(None);
        }
        let stored = |export| run.progress.exports.get(&export);
        let blob = match (stored(export), Export::UNREDACTED.map(stored)) {
            (Some(blob), _) => blob.clone(),
            (None, [Some(plan), Some(schemas)]) if export == Export::RedactedPlan => {
                redact(context, id, plan, schemas).await?
            }
            _ if !is_on_its_way(&run, export) => return Err(why_absent(&run, export)),
            _ if woken(&mut wake_ups, deadline).await => continue,
            _ => {
                let detail = "the JSON plan is still being made; ask again";
                return Err(Failure::new(FailureKind::Unavailable, detail));
            }
        };
        return context.store.blobs().get(&blob).await.map(Some);
    }
}

pub async fn change_list(context: &Context, id: &RunId) -> Result<ChangeList> {
    let list = open_export(context, id, Export::ChangeList).await?;
    parse(list.ok_or_else(|| Failure::not_found("list of changes"))?).await
}

fn require_exporter(job: &JobRecord) -> Result<()> {
    let may = job.phase == Phase::Plan && (job.is_leased() || job.is_exporting());
    may.then_some(()).ok_or_else(lease_gone)
}

async fn parse<T: DeserializeOwned + Send + 'static>(document: Download) -> Result<T> {
    let parsed = document.parse(serde_json::from_reader).await?;
    parsed.map_err(|_| Failure::invalid("the document is not what an agent writes"))
}

fn is_on_its_way(run: &Run, export: Export) -> bool {
    let has_sources = export == Export::RedactedPlan && run.expects(Export::ProviderSchemas);
    run.progress.exporting && (run.expects(export) || has_sources)
}

fn why_absent(run: &Run, export: Export) -> Failure {
    let id = &run.id;
    let is_declined = run.declines_json_plan && export == Export::JsonPlan;
    let is_beyond_agent = run.progress.expected_exports.is_some() && !run.expects(export);
    Failure::invalid(if run.options.validate_only || run.drift_check {
        format!("{id} keeps no JSON plan, since it is only a check; start a run that plans")
    } else if is_declined {
        format!("{id} keeps no JSON plan; set `json-plan` on the run or on its workspace")
    } else if is_beyond_agent {
        format!(
            "{id} keeps no JSON plan in this form, since its agent is not of this release; upgrade \
             the agent, or set `json-plan` on the run or on its workspace"
        )
    } else {
        format!(
            "{id} has no JSON plan: its plan did not finish, its agent left without delivering \
             one, or it is past its retention; plan again"
        )
    })
}
