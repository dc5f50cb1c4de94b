//! Queueing runs.

use serde_json::json;

use super::{destroy_guard, own_variables};
use crate::protocol::{EngineKind, PlanOptions, Release, RunId, Variable, WorkspaceId};
use crate::server::authz::{Action, Principal, authorize, may};
use crate::server::base::{
    Actor, ConfigurationId, Context, Failure, MAX_WAITING_RUNS, Result, shortened,
};
use crate::server::change::Change;
use crate::server::features::runs::queries;
use crate::server::features::variables;
use crate::server::model::{
    Configuration, Mode, Progress, Review, Run, RunState, Workspace, pinned, remembered, run_path,
};

pub struct NewRun {
    pub workspace: WorkspaceId,
    /// If unset, the run takes the workspace's current configuration.
    pub configuration: Option<ConfigurationId>,
    /// If unset, the workspace's `auto-apply` decides.
    pub mode: Option<Mode>,
    pub message: String,
    pub commit: Option<String>,
    /// Who is recorded as its creator, if the server queues it on their behalf.
    pub author: Option<Actor>,
    pub review: Option<Review>,
    pub options: PlanOptions,
    pub variables: Vec<Variable>,
    /// If unset, the workspace decides, and a saved plan keeps a JSON plan for `terraform show`.
    pub json_plan: Option<bool>,
    /// Set for a CLI that can draw a plan.
    pub drawing_cli: Option<Release>,
    /// The stock CLI that asks, if one does.
    pub cli: Option<EngineKind>,
    pub drift_check: bool,
    pub allow_empty_apply: bool,
    /// The plan is not to begin until the feature `dependencies` says so.
    pub awaits_sources: bool,
    /// The server's URL, if the log is to begin with a link to the run's page.
    pub link_from: Option<String>,
}

impl NewRun {
    /// A run of the workspace's current configuration, with every option at its default.
    pub fn of(workspace: WorkspaceId) -> Self {
        Self {
            workspace,
            configuration: None,
            mode: None,
            message: String::new(),
            commit: None,
            author: None,
            review: None,
            options: PlanOptions::default(),
            variables: Vec::new(),
            json_plan: None,
            drawing_cli: None,
            cli: None,
            drift_check: false,
            allow_empty_apply: false,
            awaits_sources: false,
            link_from: None,
        }
    }
}

pub async fn create_run(
    context: &Context,
    principal: &Principal,
    new: NewRun,
) -> Result<(Run, Workspace)> {
    let mut change = Change::begin_as(context, principal, Action::QueueRun, &new.workspace).await?;
    let run = add_run(&mut change, principal, new).await?;
    Ok((run, change.commit().await?))
}

/// Adds a run to the change. The caller must have checked that `principal` may queue it.
pub async fn add_run(change: &mut Change<'_>, principal: &Principal, new: NewRun) -> Result<Run> {
    if change.workspace.settings.local_execution {
        return Err(Failure::invalid(format!(
            "{} is in local execution mode; run the CLI itself, or change its `execution-mode`",
            change.workspace.name
        )));
    }
    let mut configuration = uploaded_configuration(change, new.configuration).await?;
    // A CLI uploads afresh for each run, so this is a request whose answer it missed.
    if let (Some(_), Some(first), false) = (new.cli, &configuration.first_run, new.drift_check) {
        let first = change.db.run(first).await?;
        if principal.is(&first.created_by) {
            return Ok(first);
        }
    }
    let asked = if configuration.speculative { Some(Mode::Speculative) } else { new.mode };
    let mode = mode(change, principal, asked)?;
    // A run that waited for the cut-over would start at a time that nobody chose.
    if mode != Mode::Speculative && change.workspace.arriving_from().is_some() {
        return Err(change.locked().await);
    }
    let overtaken = change.workspace.commits.why_overtaken(configuration.revision.as_ref());
    if let Some(reason) = overtaken.filter(|_| mode != Mode::Speculative) {
        return Err(Failure::invalid(reason));
    }
    if new.options.generate_config && !matches!(mode, Mode::Speculative | Mode::Saved) {
        return Err(Failure::invalid(
            "`allow-config-generation` is for a run that only plans or saves its plan; add the \
             generated configuration to the code, and then apply",
        ));
    }
    let settings = &change.workspace.settings;
    let json_plan = new.json_plan.unwrap_or(mode == Mode::Saved || settings.json_plan);
    let declines_json_plan = !json_plan && (new.json_plan.is_some() || settings.declines_json_plan);
    let drawing_cli = new.drawing_cli.filter(|_| !settings.execution.engine_colours);
    let mut run = Run {
        id: RunId::random(),
        workspace: new.workspace,
        configuration: configuration.id.clone(),
        position: change.position(),
        created_at: change.now,
        created_by: new.author.unwrap_or_else(|| principal.into()),
        creator_may_apply: may(principal, Action::ApplyRun, &change.workspace),
        message: shortened(&new.message),
        json_plan: json_plan && !new.options.validate_only,
        declines_json_plan,
        drawing_cli,
        options: new.options,
        execution: change.workspace.settings.execution.clone(),
        engine: new.cli,
        from_cli: new.cli.is_some() && !new.drift_check,
        drift_check: new.drift_check,
        declares_variables: true,
        allow_empty_apply: new.allow_empty_apply,
        commit: new.commit,
        revision: configuration.revision.clone(),
        review: new.review,
        own_variables: Default::default(),
        life: RunState::new(mode, change.context.settings.deadlines.attempts),
        progress: Progress {
            cli_before_apply: new.cli.is_some() && mode == Mode::AutoApply,
            ..Progress::default()
        },
    };
    run.life.awaits_sources = new.awaits_sources;
    if run.life.queues()
        && queries::count_queueing_runs(&mut change.db, &run.workspace).await? >= MAX_WAITING_RUNS
    {
        return Err(Failure::invalid(format!(
            "{MAX_WAITING_RUNS} runs are already waiting for {}, which is the limit; discard some",
            change.workspace.slug()
        )));
    }
    let variables =
        variables::service::variables_for_run(&mut change.db, &run.workspace, new.variables)
            .await?;
    destroy_guard::check(&change.workspace, &run, &variables)?;
    run.own_variables = own_variables::names(&variables);
    configuration.first_run.get_or_insert_with(|| run.id.clone());
    change.db.save_configuration(&configuration).await?;
    if let Some(origin) = new.link_from {
        let link = format!("This run's page: {origin}/{}\n", run_path(&change.workspace, &run.id));
        change.log_line(&run.id, run.life.phase, &link).await?;
    }
    recall_engine(change, &mut run).await?;
    change.record_status(&run).await?;
    change.enqueue(&mut run).await?;
    change.db.add_variables(&run.id, &variables).await?;
    let details = json!({"mode": mode, "destroy": run.options.destroy, "message": run.message});
    change.audit(principal, "run.create", &run.id, details).await?;
    Ok(run)
}

async fn uploaded_configuration(
    change: &mut Change<'_>,
    id: Option<ConfigurationId>,
) -> Result<Configuration> {
    let id = id.or(change.workspace.current_configuration.clone()).ok_or_else(|| {
        Failure::invalid(
            "the workspace has no current configuration; upload one, and name it in the \
             relationship `configuration-version`",
        )
    })?;
    let configuration = change.db.configuration(&id).await?;
    if configuration.workspace != change.workspace.id {
        return Err(Failure::invalid("the configuration version belongs to another workspace"));
    }
    if configuration.archive.is_none() {
        let detail = "the configuration version is empty; PUT its archive to `upload-url` first";
        return Err(Failure::invalid(detail));
    }
    Ok(configuration)
}

/// Chooses the run's mode, so that nothing is applied without someone who has the right to apply.
fn mode(change: &Change<'_>, principal: &Principal, asked: Option<Mode>) -> Result<Mode> {
    let may_apply = authorize(principal, Action::ApplyRun, &change.workspace);
    match asked {
        Some(Mode::AutoApply) => may_apply.map(|()| Mode::AutoApply),
        Some(mode) => Ok(mode),
        None if change.workspace.settings.auto_apply && may_apply.is_ok() => Ok(Mode::AutoApply),
        None => Ok(Mode::Interactive),
    }
}

/// Gives a new run that no CLI queued the state's engine, and tells of a CLI that brings the other.
async fn recall_engine(change: &mut Change<'_>, run: &mut Run) -> Result<()> {
    if pinned(&run.execution).is_some() {
        return Ok(());
    }
    let Some(writer) = remembered(&mut change.db, &change.workspace).await? else { return Ok(()) };
    let cli = *run.engine.get_or_insert(writer);
    if cli == writer || run.execution.engine_version.is_some() {
        return Ok(());
    }
    let warning = format!(
        "warning: {writer} wrote this workspace's state, and this run asks for {cli}, whose CLI queued it\n\
         hint: to keep to {writer}, run `outrider workspace update {} --engine {}`\n",
        change.workspace.name,
        writer.program()
    );
    change.log_line(&run.id, run.life.phase, &warning).await
}
