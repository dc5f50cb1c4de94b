//! The redacted plan of an agent that delivered only the engine's own documents.

use std::io::BufWriter;

use futures_util::TryStreamExt;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::json_plan::{Outline, Schemas, write_redacted};
use crate::logs::Secrets;
use crate::problem::Problem;
use crate::protocol::RunId;
use crate::server::base::{BlobId, Context, Failure, Result};
use crate::server::change::Change;
use crate::server::model::Export;

const PIPE_BYTES: usize = 64 << 10;

/// The lock that is held while a plan is redacted.
#[derive(Default)]
pub struct Redacting(tokio::sync::Mutex<()>);

/// Makes and stores the redacted plan. Plans are redacted once each and one at a time, so that many
/// readers take no more memory than one.
pub async fn redact(
    context: &Context,
    id: &RunId,
    plan: &BlobId,
    all_schemas: &BlobId,
) -> Result<BlobId> {
    let _turn = context.part::<Redacting>().0.lock().await;
    let mut run = context.store.read().run(id).await?;
    if let Some(made) = run.progress.exports.remove(&Export::RedactedPlan) {
        return Ok(made);
    }
    let secrets = Secrets::default();
    for stored in context.store.read().variables(id).await? {
        if stored.variable.sensitive {
            secrets.add(stored.variable.value.expose());
        }
    }
    let blobs = context.store.blobs();
    let read_outline = |plan| Outline::read(plan, &Secrets::default());
    let outline = blobs.get(plan).await?.parse(read_outline).await?.map_err(unredactable)?;
    let read_schemas = move |all_schemas| Schemas::read(all_schemas, &outline);
    let schemas = blobs.get(all_schemas).await?.parse(read_schemas).await?.map_err(unredactable)?;

    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let writer = BufWriter::new(SyncIoBridge::new(writer));
    let write = move |plan| write_redacted(plan, &schemas, &secrets, writer);
    let (written, stored) = tokio::join!(
        blobs.get(plan).await?.parse(write),
        blobs.put(ReaderStream::new(reader).map_err(Failure::storage)),
    );
    let stored = stored?;
    written?.map_err(unredactable)?;

    let (mut change, mut run) = Change::of_run(context, id).await?;
    let made = change.db.adopt(stored);
    let earlier = run.progress.exports.insert(Export::RedactedPlan, made.clone());
    change.db.release(earlier);
    change.db.save_run(&run).await?;
    change.commit().await.map(|_| made)
}

fn unredactable(problem: Problem) -> Failure {
    Failure::invalid(format!("cannot redact the plan: {}", problem.message()))
}
