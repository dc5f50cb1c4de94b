//! `outrider submit`

mod commit;
mod follow;
mod inputs;
mod local_state;
mod markdown;
mod report;
mod target;
mod upload;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

pub(super) use self::follow::Follower;
use self::inputs::Submitted;
use self::report::Report;
use super::connect::{Defaults, ServerArgs};
use super::error::CommandError::{self, BadUsage};
use super::inherited_flags::{InheritedFlags, commands};
use super::plan_args::PlanArgs;
use super::signals::stop_on_signals;
use crate::client::{Api, PolicyCheck, Resource, link};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Phase, PlanOptions, RunId, Variable};
use crate::runner::{StopReason, quoted};

/// How long calls are retried once the run exists, so that a restart of the server does not fail
/// the pipeline.
const FOLLOW_RETRY_PERIOD: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without --validate, --save-plan or --apply, it makes a plan that can never be applied.\n\n\
    Exit status: 0 succeeded; 1 failed; 2 bad usage; 3 the plan has changes (--detailed-exitcode); 4 canceled or discarded."
)]
pub struct Args {
    /// The folder to upload
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// The workspace to run in [default: that of the folder's `cloud` block or `backend "remote"`]
    #[arg(long, short, env = "TF_WORKSPACE", value_name = "NAME")]
    workspace: Option<String>,

    /// Only check the configuration; no state is read
    #[arg(long, group = "stage", conflicts_with_all = ["json_plan", "detailed_exitcode"])]
    validate: bool,
    /// Plan, and keep the plan for --apply-run
    #[arg(long, group = "stage")]
    save_plan: bool,
    /// Plan and apply, without asking
    #[arg(long, group = "stage", conflicts_with = "detailed_exitcode")]
    apply: bool,
    /// Apply the plan that an earlier --save-plan made; nothing is uploaded
    #[arg(long, group = "stage", value_name = "RUN_ID", value_parser = |id: &str| id.trim().parse::<RunId>())]
    #[arg(conflicts_with_all = ["directory", "PlanArgs", "json_plan", "detailed_exitcode"])]
    apply_run: Option<RunId>,
    /// What the run is for; with --apply-run, a comment for the audit trail
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,

    #[command(flatten)]
    plan: PlanArgs,

    /// Write the run's id to this file, as soon as there is one
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    run_id_file: Option<PathBuf>,
    /// Write a Markdown summary to this file
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    summary: Option<PathBuf>,
    /// Write the plan as `show -json` prints it, sensitive values included, to this file
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    json_plan: Option<PathBuf>,
    /// Exit with 3 if the plan has changes
    #[arg(long, help_heading = "Results")]
    detailed_exitcode: bool,
    /// Print the outcome as JSON, and the log on standard error
    #[arg(long, help_heading = "Results")]
    json: bool,

    #[command(flatten)]
    server: ServerArgs,
}

pub async fn main(args: Args, matches: &ArgMatches) -> Result<ExitCode, CommandError> {
    crate::telemetry::start_log(LevelFilter::WARN, false);
    let folder = match Submitted::read(&args.directory, args.validate) {
        // A stage that only applies needs nothing of the folder, and may have none of its own.
        Err(_) if args.apply_run.is_some() => Submitted::default(),
        folder => folder.map_err(BadUsage)?,
    };
    let variables = args.plan.variables(matches).map_err(BadUsage)?;
    let outputs = [&args.run_id_file, &args.summary, &args.json_plan];
    let outputs: Vec<_> = outputs.into_iter().flatten().cloned().collect();
    outputs.iter().try_for_each(|file| clear(file)).map_err(BadUsage)?;
    let given = args.workspace.as_deref();
    let name = if args.apply_run.is_some() {
        folder.workspace_name(given)?.unwrap_or_default()
    } else {
        folder.choose_workspace(given).map_err(BadUsage)?
    };
    // A command that names its workspace or its run does not depend on the folder's block.
    let is_optional = given.is_some() || args.apply_run.is_some();
    let defaults = Defaults { is_optional, ..folder.defaults() };
    let mut api = args.server.connect_with(defaults).map_err(BadUsage)?;
    args.server.fall_back_to_default_organization(&mut api).await;

    let (workspace, request) = match &args.apply_run {
        Some(run) => saved_run(&api, run, given.map(|given| [given, &name])).await?,
        None => {
            let workspace = api.workspace(&name).await?;
            let module = folder.root_module(&api, &name, &workspace).await?;
            let mut options = PlanOptions::default();
            args.plan.add_to(&mut options);
            let inherited = if args.validate {
                InheritedFlags::default()
            } else {
                module.check_for_state(&api, &workspace).await?;
                module.inherited(commands(args.apply, options.destroy)).map_err(BadUsage)?
            };
            inherited.add_to(&mut options);
            let mut attributes =
                args.run_attributes(&options, [inherited.variables, variables].concat());
            let source = (args.directory.as_path(), &module);
            let configuration =
                upload::upload(&api, &workspace, source, &attributes, &outputs).await?;
            if let Some(commit) = commit::of(&args.directory) {
                attributes["commit"] = json!(commit);
            }
            let relationships = json!({
                "workspace": link("workspaces", &workspace.id),
                "configuration-version": link("configuration-versions", &configuration),
            });
            let data =
                json!({"type": "runs", "attributes": attributes, "relationships": relationships});
            (workspace, Request::Create(data))
        }
    };
    // Until here a signal simply ends the process. From here on there is a run to cancel.
    let stop = stop_on_signals(|earlier| {
        if earlier == 0 { StopReason::Canceled } else { StopReason::ForceCanceled }
    })?;
    let run = request.send(&api, args.message.as_deref()).await?;
    api.patience = FOLLOW_RETRY_PERIOD;
    let name = workspace.text("name");
    let page = format!("{}/app/{}/{name}/runs/{}", api.address, api.organization, run.id);
    let _ = writeln!(std::io::stderr(), "Run {}: {page}\n", run.id);
    if let Some(file) = &args.run_id_file {
        fs_err::write(file, format!("{}\n", run.id)).map_err(Problem::from)?;
    }

    let mut follower = Follower::new(&api, &run.id, args.json);
    let wants_apply = args.apply || args.apply_run.is_some();
    let followed = async {
        // An earlier stage has shown the saved plan, and the summary needs it again.
        let mut run = follower.follow(Phase::Plan, args.apply_run.is_none()).await?;
        let check = PolicyCheck::of(&api, &run).await?;
        check.iter().for_each(|check| follower.show(&format!("\n{}\n", check.text)));
        // A plan that has failed its policies waits to be confirmed, which --apply-run has done.
        let is_stopped = check.is_some_and(|it| it.has_failed()) && args.apply_run.is_none();
        if wants_apply && run.is("has-changes") && !is_stopped {
            run = follower.follow(Phase::Apply, true).await?;
        }
        Ok(run)
    };
    let run = follow::cancel_on_signal(&api, &run.id, &stop, followed).await?;
    let report = Report::of(&api, run, name, page).await?;
    if let Some(file) = &args.summary {
        if report.changes.has_changes
            && let Ok(list) = report.change_list(&api).await
        {
            follower.log.take_resources_from(&list);
        }
        fs_err::write(file, markdown::summary(&report, &follower.log)).map_err(Problem::from)?;
    }
    if let Some(file) = args.json_plan.as_ref().filter(|_| report.has_plan) {
        report.save_json_plan(&api, file).await.explain("cannot save the JSON plan")?;
    }
    let _ = writeln!(std::io::stderr(), "\n{}", report.conclusion());
    if args.json {
        let _ = writeln!(std::io::stdout(), "{}", json!(report));
    }
    Ok(report.exit_code(args.detailed_exitcode))
}

/// Empties an output file before the run. An unwritable file then stops the command early, and no
/// later stage reads what an earlier pipeline left.
fn clear(file: &Path) -> Result<()> {
    fs_err::write(file, "").hint("name a file in a folder that exists and is writable")
}

enum Request {
    Create(Value),
    Confirm(Resource),
}

impl Request {
    async fn send(self, api: &Api, comment: Option<&str>) -> Result<Resource> {
        let run = match self {
            Self::Create(data) => {
                return commit::create_run(api, data).await.explain("cannot queue the run");
            }
            Self::Confirm(run) => run,
        };
        // A run that cannot be confirmed has nothing to apply or was confirmed before, so it is
        // only followed. A stale plan is confirmed all the same: the server then ends it, and says
        // why in the log.
        if run.attributes["actions"]["is-confirmable"] == true || run.is("stale") {
            api.act(&["runs", &run.id], "apply", json!({"comment": comment}))
                .await
                .explain(format_args!("cannot apply {}", run.id))?;
        }
        Ok(run)
    }
}

/// Reads the run for `--apply-run`. Its id came through a pipeline's artifacts, so its workspace
/// must have one of the `expected` names: as given, or with the folder's prefix.
async fn saved_run(
    api: &Api,
    id: &RunId,
    expected: Option<[&str; 2]>,
) -> Result<(Resource, Request)> {
    let run = api.read(&["runs", id.as_str()]).await.explain(format_args!("cannot read {id}"))?;
    let workspace = api.read(&["workspaces", run.related("workspace")]).await?;
    let name = workspace.text("name");
    if let Some(expected) = expected
        && !is_among(api, &workspace, expected).await?
    {
        let [expected, _] = expected;
        return Err(Problem::new(format!("{id} is a run of `{name}`, not of `{expected}`"))
            .hint("nothing was applied; check which plan stage the id came from"));
    }
    if run.is("plan-only") {
        return Err(Problem::new(format!("{id} is a plan that can never be applied"))
            .hint("plan with --save-plan"));
    }
    if !run.is("auto-apply") && ["pending", "plan_queued", "planning"].contains(&run.text("status"))
    {
        return Err(
            Problem::new(format!("{id} is still planning")).hint("apply it once it has ended")
        );
    }
    Ok((workspace, Request::Confirm(run)))
}

/// Whether one of `names` names `workspace`. For a name that differs only in case the server is
/// asked, since it may hold two such workspaces.
async fn is_among(api: &Api, workspace: &Resource, names: [&str; 2]) -> Result<bool> {
    let own = workspace.text("name");
    match names.into_iter().find(|name| name.eq_ignore_ascii_case(own)) {
        Some(name) if name != own => Ok(api.workspace(name).await?.id == workspace.id),
        found => Ok(found.is_some()),
    }
}

impl Args {
    /// Of two variables with one key, the later wins.
    fn run_attributes(&self, options: &PlanOptions, variables: Vec<Variable>) -> Value {
        let variables = variables.into_iter().map(|variable| {
            let value = variable.value.expose();
            let source = if variable.hcl { value.to_owned() } else { quoted(value) };
            json!({"key": variable.key, "value": source})
        });
        json!({
            "message": self.message.as_deref().unwrap_or("Submitted with outrider"),
            "validate-only": self.validate,
            "plan-only": !self.save_plan && !self.apply,
            "save-plan": self.save_plan,
            "auto-apply": self.apply,
            "json-plan": self.json_plan.as_ref().map(|_| true),
            "is-destroy": options.destroy,
            "refresh": !options.skip_refresh,
            "refresh-only": options.refresh_only,
            "target-addrs": options.target_addrs,
            "exclude-addrs": options.exclude_addrs,
            "replace-addrs": options.replace_addrs,
            "variables": variables.collect::<Vec<_>>(),
        })
    }
}
