//! The machine-readable forms of a saved plan.

use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use fs_err::File;
use tracing::Instrument;

use super::relay_env;
use crate::json_plan::{Outline, Schemas, write_redacted};
use crate::problem::{Explain, Result};
use crate::protocol::Release;
use crate::runner::context::Context;
use crate::runner::job_source::Artifact;
use crate::runner::session::Command;
use crate::runner::workbench::{Prepared, early_variables};
use crate::runner::workdir::files::blocking;
use crate::runner::workdir::plan_file;

/// Stores each form that is wanted. What a person may be waiting for goes first.
pub async fn run(job: &mut Prepared<'_>) -> Result<()> {
    let context = job.session.context;
    let wants = |artifact| context.home.wants(artifact);
    if wants(Artifact::JsonPlan) || wants(Artifact::RedactedPlan) {
        let plan = show(job).await?;
        let redacted =
            if wants(Artifact::RedactedPlan) { redact(job, &plan).await } else { Ok(()) };
        store(context, Artifact::JsonPlan, &plan)
            .instrument(span("terraform.plan_json.upload"))
            .await?;
        redacted.explain("cannot redact the plan")?;
    }
    if wants(Artifact::ProviderSchemas) {
        let schemas = list_schemas(job, Scope::All).await?;
        store(context, Artifact::ProviderSchemas, &schemas)
            .instrument(span("terraform.provider_schemas_json.upload"))
            .await?;
    }
    Ok(())
}

async fn redact(job: &mut Prepared<'_>, plan: &Path) -> Result<()> {
    let context = job.session.context;
    let (reader, secrets) = (BufReader::new(File::open(plan)?), context.secrets.clone());
    let mut outline = blocking(move || Outline::read(reader, &secrets)).await?;
    outline.list.engine = Release::parse(job.manifest.engine.kind, &job.manifest.engine.version);
    let file = job.private.path().join("changes.json");
    fs_err::write(&file, serde_json::to_vec(&outline.list)?)?;
    store(context, Artifact::ChangeList, &file).await?;

    let mut schemas = Schemas::default();
    if outline.needs_schemas() {
        let reader = BufReader::new(File::open(list_schemas(job, Scope::Planned).await?)?);
        schemas = blocking(move || Schemas::read(reader, &outline)).await?;
    }
    let file = job.private.path().join("redacted.json");
    let (reader, secrets) = (BufReader::new(File::open(plan)?), context.secrets.clone());
    let writer = BufWriter::new(File::create(&file)?);
    blocking(move || write_redacted(reader, &schemas, &secrets, writer)).await?;
    store(context, Artifact::RedactedPlan, &file).await
}

async fn show(job: &mut Prepared<'_>) -> Result<PathBuf> {
    let env = relay_env::added_to(job.environment.without_cli_args(), job);
    let mut command = job.engine_command(&["show", "-json"], env);
    command.args.push(job.workdir.seen_text(plan_file()));
    capture(job, command, "plan.json").instrument(span("terraform.plan_json.generate")).await
}

enum Scope {
    All,
    /// The relay may answer with what the plan used, which saves a large provider seconds.
    Planned,
}

async fn list_schemas(job: &mut Prepared<'_>, scope: Scope) -> Result<PathBuf> {
    let env = match scope {
        Scope::All => job.environment.without_cli_args(),
        Scope::Planned => relay_env::added_to(job.environment.without_cli_args(), job),
    };
    let mut command = job.engine_command(&["providers", "schema", "-json"], env);
    command.args.extend(early_variables(job));
    let span = span("terraform.provider_schemas_json.generate");
    capture(job, command, "schemas.json").instrument(span).await
}

async fn capture(job: &mut Prepared<'_>, command: Command, name: &str) -> Result<PathBuf> {
    job.stopwatch.begin("JSON");
    let file = job.private.path().join(name);
    let capture = Some(File::create(&file)?.into_file());
    job.session.run(Command { capture, ..command }).await?.success()?;
    Ok(file)
}

async fn store(context: Context<'_>, artifact: Artifact, file: &Path) -> Result<()> {
    if !context.home.wants(artifact) {
        return Ok(());
    }
    context.stop.unless_requested(context.home.store(artifact, file)).await
}

fn span(metric: &str) -> tracing::Span {
    tracing::info_span!("export", metric)
}
