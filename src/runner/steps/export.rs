//! Exports a saved plan as JSON: whole, redacted, as a list of changes, and with provider schemas.

use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use fs_err::File;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::relay_env::{self, Duty};
use super::sealed_plan;
use crate::json_plan::{Outline, Schemas, write_redacted};
use crate::problem::{Explain, Result};
use crate::protocol::{Changes, Release};
use crate::runner::context::Context;
use crate::runner::job_source::Artifact;
use crate::runner::session::Command;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::blocking;

const JSON_PLAN: &str = "plan.json";

/// Takes the channel for the plan's result, if that result may go out before the exports.
///
/// It may not if the plan generates configuration: that travels in the exports, and is what the
/// user is waiting for.
pub fn early_result(bench: &Workbench<'_>) -> Option<oneshot::Sender<Changes>> {
    let source = bench.context.source();
    let has_exports = source.wants(Artifact::JsonPlan) || source.wants(Artifact::RedactedPlan);
    source.early_result().filter(|_| has_exports && !bench.context.job.options.generate_config)
}

/// Stores each export that the job's source wants. The redacted plan goes first, since a person at
/// a CLI may be waiting for it.
pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    let context = bench.context;
    let wants = |artifact| context.source().wants(artifact);
    if wants(Artifact::JsonPlan) || wants(Artifact::RedactedPlan) {
        let plan = json_plan(bench).await?;
        let redacted =
            if wants(Artifact::RedactedPlan) { redact(bench, &plan).await } else { Ok(()) };
        store(context, Artifact::JsonPlan, &plan)
            .instrument(span("terraform.plan_json.upload"))
            .await?;
        redacted.explain("cannot redact the plan")?;
    }
    if wants(Artifact::ProviderSchemas) {
        let schemas = list_schemas(bench, Scope::All).await?;
        store(context, Artifact::ProviderSchemas, &schemas)
            .instrument(span("terraform.provider_schemas_json.upload"))
            .await?;
    }
    Ok(())
}

async fn redact(bench: &mut Workbench<'_>, plan: &Path) -> Result<()> {
    let context = bench.context;
    let (reader, secrets) = (BufReader::new(File::open(plan)?), context.secrets.clone());
    let mut outline = blocking(move || Outline::read(reader, &secrets)).await?;
    outline.list.engine =
        Release::parse(bench.manifest.engine.kind, &bench.manifest.engine.version);
    outline.list.is_sealed = sealed_plan::check(bench).is_ok();
    let file = bench.private.path().join("changes.json");
    fs_err::write(&file, serde_json::to_vec(&outline.list)?)?;
    store(context, Artifact::ChangeList, &file).await?;

    let mut schemas = Schemas::default();
    if outline.needs_schemas() {
        let reader = BufReader::new(File::open(list_schemas(bench, Scope::Planned).await?)?);
        schemas = blocking(move || Schemas::read(reader, &outline)).await?;
    }
    let file = bench.private.path().join("redacted.json");
    let (reader, secrets) = (BufReader::new(File::open(plan)?), context.secrets.clone());
    let writer = BufWriter::new(File::create(&file)?);
    blocking(move || write_redacted(reader, &schemas, &secrets, writer)).await?;
    store(context, Artifact::RedactedPlan, &file).await
}

/// Returns the file of the JSON plan, which is made only once.
pub async fn json_plan(bench: &mut Workbench<'_>) -> Result<PathBuf> {
    let made = bench.private.path().join(JSON_PLAN);
    if made.exists() {
        return Ok(made);
    }
    let env = relay_env::added_to(bench.environment.without_cli_args(), bench, Duty::None);
    let mut command = bench.engine_command(&["show", "-json"], env);
    command.args.push(bench.workdir.seen_text(sealed_plan::file()));
    capture(bench, command, JSON_PLAN).instrument(span("terraform.plan_json.generate")).await
}

enum Scope {
    All,
    /// Only the types that the plan used. The relay has them ready, which saves seconds for a large
    /// provider.
    Planned,
}

async fn list_schemas(bench: &mut Workbench<'_>, scope: Scope) -> Result<PathBuf> {
    let env = match scope {
        Scope::All => bench.environment.without_cli_args(),
        Scope::Planned => {
            relay_env::added_to(bench.environment.without_cli_args(), bench, Duty::None)
        }
    };
    let mut command = bench.engine_command(&["providers", "schema", "-json"], env);
    command.args.extend(bench.early_variable_flags());
    let span = span("terraform.provider_schemas_json.generate");
    capture(bench, command, "schemas.json").instrument(span).await
}

async fn capture(bench: &mut Workbench<'_>, command: Command, name: &str) -> Result<PathBuf> {
    bench.stopwatch.begin("JSON");
    let file = bench.private.path().join(name);
    let capture = Some(File::create(&file)?.into_file());
    bench.session.run(Command { capture, ..command }).await?.success()?;
    Ok(file)
}

async fn store(context: Context<'_>, artifact: Artifact, file: &Path) -> Result<()> {
    if !context.source().wants(artifact) {
        return Ok(());
    }
    context.stop.unless_requested(context.source().store(artifact, file)).await
}

fn span(metric: &str) -> tracing::Span {
    tracing::info_span!("export", metric)
}
