//! `outrider runs`

use std::collections::HashMap;

use serde_json::{Value, json};

use super::matching;
use super::output::{Columns, Output};
use crate::cli::submit::Follower;
use crate::client::{Api, Resource};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Phase, RunId};

/// So many names fit in one query.
const NAMES_AT_ONCE: usize = 100;

const COLUMNS: Columns = &[
    ("ID", "/id"),
    ("WORKSPACE", "/workspace"),
    ("STATUS", "/status"),
    ("CREATED", "/created-at"),
    ("BY", "/created-by-name"),
    ("MESSAGE", "/message"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the runs that you may read, newest first
    List(Filter),
    /// Show a run, with its counts of changes and its comments
    Show { run: RunId },
    /// Print a run's logs, and follow them until it ends or waits for confirmation
    Logs { run: RunId },
    /// Apply a plan that waits for confirmation
    Confirm(Request),
    /// Approve a plan, as a member of a team that a rule names
    Approve(Request),
    /// Throw away a run that waits
    Discard(Request),
    /// Stop a run
    Cancel {
        #[command(flatten)]
        request: Request,
        /// Kill a run that a cancel has not stopped, at the risk of having to recover it
        #[arg(long)]
        force: bool,
    },
    /// Add a comment to a run
    Comment { run: RunId, text: String },
}

#[derive(Debug, clap::Args)]
pub struct Filter {
    /// Only those of this workspace; * stands for any text
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
    /// Only those with one of these, such as planned or errored
    #[arg(long, value_name = "STATUS,…")]
    status: Option<String>,
    /// Only those of a user whose name holds this
    #[arg(long, value_name = "TEXT")]
    user: Option<String>,
    /// How many to show
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
}

#[derive(Debug, clap::Args)]
pub struct Request {
    run: RunId,
    /// Why, for the run's page and the audit trail
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List(filter) => filter.list(api).await,
        Verb::Show { run } => show(api, &read(api, &run).await?).await,
        Verb::Logs { run } => print_logs(api, &read(api, &run).await?).await,
        Verb::Confirm(request) => request.send(api, "apply", "Confirmed").await,
        Verb::Approve(request) => request.send(api, "approve", "Approved").await,
        Verb::Discard(request) => request.send(api, "discard", "Discarded").await,
        Verb::Cancel { request, force: false } => {
            request.send(api, "cancel", "Asked to cancel").await
        }
        Verb::Cancel { request, .. } => request.send(api, "force-cancel", "Force-canceled").await,
        Verb::Comment { run, text } => {
            let data = json!({"type": "comments", "attributes": {"body": text}});
            let comment = api.create(&["runs", run.as_str(), "comments"], data).await?;
            Ok(Output::done(format!("Commented on {run}."), &comment))
        }
    }
}

async fn read(api: &Api, id: &RunId) -> Result<Resource> {
    api.read(&["runs", id.as_str()]).await.explain(format_args!("cannot read {id}"))
}

impl Filter {
    async fn list(&self, api: &Api) -> Result<Output> {
        let (mut names, mut groups) = (HashMap::new(), vec![None]);
        if let Some(name) = &self.workspace {
            let workspaces = matching::workspaces(api, name).await?;
            let joined = |group: &[Resource]| {
                Some(Vec::from_iter(group.iter().map(|it| it.text("name"))).join(","))
            };
            groups = workspaces.chunks(NAMES_AT_ONCE).map(joined).collect();
            names.extend(workspaces.iter().map(|it| (it.id.clone(), it.text("name").to_owned())));
        }
        let mut runs = Vec::new();
        for group in &groups {
            let filters = [
                ("filter[workspace_names]", group),
                ("filter[status]", &self.status),
                ("search[user]", &self.user),
            ];
            let query = Vec::from_iter(
                filters.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))),
            );
            for item in api.items(&api.all("runs"), &query, self.limit).await? {
                runs.push(Resource::of(item)?);
            }
        }
        runs.sort_by_key(|run| {
            std::cmp::Reverse(run.text("created-at").parse::<jiff::Timestamp>().ok())
        });
        let mut rows = Vec::new();
        for run in runs.iter().take(self.limit) {
            let id = run.related("workspace");
            if !names.contains_key(id) {
                names.insert(
                    id.to_owned(),
                    api.read(&["workspaces", id]).await?.text("name").to_owned(),
                );
            }
            let mut row = run.flat();
            row["workspace"] = json!(names.get(id));
            rows.push(row);
        }
        Ok(Output::List(rows, COLUMNS))
    }
}

impl Request {
    async fn send(self, api: &Api, action: &str, done: &str) -> Result<Output> {
        let Self { run, comment } = self;
        let sent = api.act(&["runs", run.as_str()], action, json!({"comment": comment})).await;
        sent.explain(format_args!("cannot {action} {run}"))?;
        let now = read(api, &run).await?;
        // The server takes the confirmation of a stale plan, and then ends the run.
        if action == "apply" && ["errored", "discarded"].contains(&now.text("status")) {
            return Err(Problem::new(format!("{run} is {}", now.text("status")))
                .hint(format!("`outrider runs logs {run}` says why")));
        }
        let next = match now.text("waiting-for") {
            "" => format!("`outrider runs logs {run}` follows it."),
            reason => format!("It still waits: {reason}."),
        };
        Ok(Output::done(format!("{done} {run}. {next}"), &now))
    }
}

async fn show(api: &Api, run: &Resource) -> Result<Output> {
    let (mut shown, plan) = (run.flat(), api.read(&["plans", run.related("plan")]).await?);
    let workspace = api.read(&["workspaces", run.related("workspace")]).await?;
    let name = workspace.text("name");
    for count in
        ["additions", "changes", "destructions", "imports"].map(|it| format!("resource-{it}"))
    {
        shown[&count] = plan.attributes[&count].clone();
    }
    let comments = api.list(&["runs", &run.id, "comments"], &[]).await?;
    let said = |it: &Resource| json!(format!("{}: {}", it.text("author-name"), it.text("body")));
    shown["comments"] = Value::from_iter(comments.iter().map(said));
    shown["workspace"] = json!(name);
    shown["page"] =
        json!(format!("{}/app/{}/{name}/runs/{}", api.address, api.organization, run.id));
    Ok(Output::One(shown))
}

async fn print_logs(api: &Api, run: &Resource) -> Result<Output> {
    let mut follower = Follower::new(api, &run.id, false);
    let run = follower.follow(Phase::Plan, true).await?;
    let waits = ["planned", "planned_and_saved"].contains(&run.text("status"));
    if !waits && api.read(&["applies", run.related("apply")]).await?.text("status") != "unreachable"
    {
        follower.follow(Phase::Apply, true).await?;
    }
    Ok(Output::Nothing)
}
