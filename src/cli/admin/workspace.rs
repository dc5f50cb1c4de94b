//! `outrider workspace`

use std::time::Duration;

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::repository::{self, RepositoryFlags};
use super::values::{items, resource};
use super::{matching, project};
use crate::client::{Api, Resource, link};
use crate::problem::{Explain, Problem, Result};

/// How long a force-unlock waits to learn whether there is something to recover.
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);

const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("ENGINE", "/engine"),
    ("VERSION", "/terraform-version"),
    ("DIRECTORY", "/working-directory"),
    ("AUTO-APPLY", "/auto-apply"),
    ("TAGS", "/tag-names"),
    ("LOCKED", "/locked-reason"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the workspaces that you may read
    List {
        /// Only those whose whole name matches this, in which * stands for any text
        pattern: Option<String>,
        /// Only those in this project
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// Only those whose name holds this
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        /// Only those with all of these tags
        #[arg(long, value_name = "TAG,…")]
        tags: Option<String>,
    },
    /// Show every setting of a workspace
    Show { name: String },
    /// Create a workspace
    Create {
        #[command(flatten)]
        settings: Box<Settings>,
        /// The project to create it in [default: the default project]
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
    },
    /// Change the settings that are given; an empty value unsets one
    Update(Box<Settings>),
    /// Give a workspace another name; whoever uses the old one is told the new one
    Rename {
        name: String,
        new_name: String,
        /// Go ahead even though the `sub` of its cloud identity changes
        #[arg(long)]
        accept_new_subject: bool,
    },
    /// Move workspaces to another project
    Move {
        /// A name, or a pattern with *
        name: String,
        project: String,
        /// Go ahead even though the `sub` of a cloud identity changes
        #[arg(long)]
        accept_new_subject: bool,
    },
    /// Let other workspaces have the names that this one had before
    ReleaseNames {
        /// A name, or a pattern with *
        name: String,
    },
    /// Delete a workspace whose state has no resources
    Delete {
        /// A name, or without --force a pattern with *
        name: String,
        /// Delete it with its state, and leave its resources unmanaged
        #[arg(long)]
        force: bool,
    },
    /// Keep runs from starting
    Lock {
        /// A name, or a pattern with *
        name: String,
        /// Shown to those who wait
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Release a lock
    Unlock {
        /// A name, or without --force a pattern with *
        name: String,
        /// Even another user's, a lost apply's, or that of a waiting plan, which is discarded
        #[arg(long)]
        force: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// A name, or for `update` a pattern with *
    name: String,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// terraform or tofu [default: that of the CLI, or else the one that wrote the state]
    #[arg(long)]
    engine: Option<String>,
    /// A version such as 1.11.5, a constraint such as '~> 1.11', from-file to follow
    /// .terraform-version or .opentofu-version, or latest for the agent's own
    #[arg(long, value_name = "VERSION")]
    engine_version: Option<String>,
    /// The root module, relative to the uploaded folder
    #[arg(long, value_name = "DIR")]
    working_directory: Option<String>,
    /// terragrunt, if the working directory is a Terragrunt unit
    #[arg(long)]
    wrapper: Option<String>,
    #[command(flatten)]
    repository: RepositoryFlags,
    /// remote; agent, which is remote in a pool of its own; or local, to keep only state and locks
    /// on the server
    #[arg(long, value_name = "MODE")]
    execution_mode: Option<String>,
    /// The agent pool that runs its jobs
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// One of the pool's images
    #[arg(long)]
    image: Option<String>,
    /// For each plan and apply, as in 30m
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Apply a plan without asking
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_apply: Option<bool>,
    /// Apply without asking a plan that a run trigger has started
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_apply_run_trigger: Option<bool>,
    /// Leave state in the backend that the configuration names
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    own_backend: Option<bool>,
    /// Keep each plan as JSON, with its sensitive values (the default)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    json_plan: Option<bool>,
    /// Let the CLI draw each plan, so that it obeys -no-color (the default)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    structured_output: Option<bool>,
    /// How often to check for drift, as in 24h, or off
    #[arg(long, value_name = "INTERVAL")]
    drift: Option<String>,
    /// Replace its tags
    #[arg(long, value_name = "TAG,…")]
    tags: Option<String>,
    /// The stored key with which to fetch modules
    #[arg(long, value_name = "NAME")]
    ssh_key: Option<String>,
    /// The workspaces whose runs may read its state, by name or pattern, or * alone for all
    #[arg(long, value_name = "NAME,…")]
    share_state_with: Option<String>,
    /// Give those runs the outputs, and nothing else of the state
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    share_only_outputs: Option<bool>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List { pattern, project, search, tags } => {
            let project = project_id(api, project.as_deref()).await?;
            let filters = [
                ("search[wildcard-name]", pattern.as_deref()),
                ("filter[project][id]", project.as_deref()),
                ("search[name]", search.as_deref()),
                ("search[tags]", tags.as_deref()),
            ];
            let query: Vec<_> =
                filters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
            Ok(Output::list(&api.list(&api.all("workspaces"), &query).await?, COLUMNS))
        }
        Verb::Show { name } => show(api, api.workspace(&name).await?).await,
        Verb::Create { settings, project } => {
            settings.save(api, None, project_id(api, project.as_deref()).await?).await
        }
        Verb::Update(settings) => {
            let update = async |old| settings.save(api, Some(old), None).await;
            matching::each(api, &settings.name, update).await
        }
        Verb::Rename { name, new_name, accept_new_subject } => {
            rename(api, &name, &new_name, accept_new_subject).await
        }
        Verb::Move { name, project, accept_new_subject } => {
            let mut data =
                resource("workspaces", json!({"accept-new-subject": accept_new_subject}));
            let id = project::find(api, &project).await?.id;
            data["relationships"] = json!({"project": link("projects", &id)});
            let send = async |old: Resource| {
                let moved = api.update(&["workspaces", &old.id], data.clone()).await?;
                Ok(Output::done(format!("Moved the workspace {name} to {project}."), &moved))
            };
            matching::each(api, &name, send).await
        }
        Verb::ReleaseNames { name } => {
            let release = async |workspace: Resource| {
                api.act(&["workspaces", &workspace.id], "release-names", json!({})).await?;
                Ok(Output::done(format!("Released the former names of {name}."), &workspace))
            };
            matching::each(api, &name, release).await
        }
        Verb::Delete { name, force: true } | Verb::Unlock { name, force: true }
            if matching::is_pattern(&name) =>
        {
            Err(Problem::new("--force takes no pattern, since what it does cannot be undone")
                .hint("name one workspace"))
        }
        Verb::Delete { name, force } => {
            matching::each(api, &name, async |found| delete(api, found, &name, force).await).await
        }
        Verb::Lock { name, reason } => {
            locking(api, &name, "lock", json!({"reason": reason}), "Locked").await
        }
        Verb::Unlock { name, force } => {
            if force {
                let _ = tokio::time::timeout(PROPOSAL_TIMEOUT, warn_of_recovery(api, &name)).await;
            }
            let action = if force { "force-unlock" } else { "unlock" };
            locking(api, &name, action, json!({}), "Unlocked").await
        }
    }
}

async fn project_id(api: &Api, name: Option<&str>) -> Result<Option<String>> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(project::find(api, name).await?.id))
}

async fn rename(api: &Api, name: &str, new_name: &str, accept: bool) -> Result<Output> {
    let old = api.workspace(name).await?;
    if old.text("name").eq_ignore_ascii_case(new_name) {
        return Err(Problem::new(format!("{} and {new_name} are one name", old.text("name")))
            .hint("choose a name that differs in more than case"));
    }
    let data = resource("workspaces", json!({"name": new_name, "accept-new-subject": accept}));
    let renamed = api.update(&["workspaces", &old.id], data).await?;
    let sentence = format!(
        "Renamed the workspace {name} to {new_name}. Rights that go by name now go by the new one."
    );
    Ok(Output::done(sentence, &renamed))
}

async fn delete(api: &Api, workspace: Resource, name: &str, force: bool) -> Result<Output> {
    let route = ["workspaces", &workspace.id];
    if force {
        api.delete(&route).await?;
    } else {
        api.act(&route, "safe-delete", json!({}))
            .await
            .hint("--force deletes a workspace whatever its state holds")?;
    }
    Ok(Output::done(format!("Deleted the workspace {name}."), &workspace))
}

/// An unlock must work even if no proposal can be made, so a failure here is left to it.
async fn warn_of_recovery(api: &Api, name: &str) {
    let Ok(workspace) = api.workspace(name).await else { return };
    let proposal = api.read(&["workspaces", &workspace.id, "recovery"]).await;
    if proposal.is_ok_and(|proposal| proposal.is("changes-state")) {
        tracing::warn!(
            "a lost apply left results that the state lacks, and the next run may create them \
             again; `outrider recover {name}` stores them until a later state is written"
        );
    }
}

async fn locking(api: &Api, name: &str, action: &str, body: Value, done: &str) -> Result<Output> {
    let act = async |found: Resource| {
        if matching::is_pattern(name) && action == "unlock" && !found.is("locked") {
            return Ok(Output::Nothing);
        }
        let mut answer = api.act(&["workspaces", &found.id], action, body.clone()).await?;
        let workspace = Resource::of(answer["data"].take())?;
        Ok(Output::done(format!("{done} the workspace {name}."), &workspace))
    };
    matching::each(api, name, act).await
}

async fn show(api: &Api, workspace: Resource) -> Result<Output> {
    let mut shown = workspace.flat();
    for (field, collection, relationship) in [
        ("project", "projects", "project"),
        ("pool", "agent-pools", "agent-pool"),
        ("ssh-key", "ssh-keys", "ssh-key"),
    ] {
        let id = workspace.related(relationship);
        // A user who may not read the pool or the key is shown its id instead of its name.
        let named = api.read(&[collection, id]).await;
        let name = named.as_ref().map_or(id, |found| found.text("name"));
        shown[field] = json!(Some(name).filter(|name| !name.is_empty()));
    }
    let readers = api.list(&consumers(&workspace), &[]).await?;
    shown["shares-state-with"] = readers.iter().map(|reader| reader.text("name")).collect();
    repository::describe(api, &workspace, &mut shown).await;
    Ok(Output::One(shown))
}

fn consumers(workspace: &Resource) -> [&str; 4] {
    ["workspaces", &workspace.id, "relationships", "remote-state-consumers"]
}

/// The workspaces of these names or patterns, as a relationship lists them.
pub async fn identifiers(api: &Api, names: &[impl AsRef<str>]) -> Result<Value> {
    let mut all = Vec::new();
    for name in names {
        let found = matching::workspaces(api, name.as_ref()).await?;
        all.extend(found.iter().map(|found| json!({"type": "workspaces", "id": found.id})));
    }
    Ok(Value::Array(all))
}

impl Settings {
    /// Every name is looked up before anything is changed.
    async fn save(
        &self,
        api: &Api,
        existing: Option<Resource>,
        project: Option<String>,
    ) -> Result<Output> {
        let id_of = async |collection, noun, name: &Option<String>| match name.as_deref() {
            None => Ok(None),
            Some("") => Ok(Some(String::new())),
            Some(name) => api.named(collection, noun, name).await.map(|found| Some(found.id)),
        };
        let pool = id_of("agent-pools", "pool", &self.pool).await?;
        let ssh_key = id_of("ssh-keys", "ssh-key", &self.ssh_key).await?;
        let readers = match self.share_state_with.as_deref() {
            None | Some("*") => None,
            Some(names) => Some(identifiers(api, &items(names)).await?),
        };
        // Only a change from `agent` to `remote` clears the pool. From `local`, a workspace goes
        // back to the pool that it had.
        let leaves_pool = pool.is_none()
            && self.execution_mode.as_deref() == Some("remote")
            && existing.as_ref().is_some_and(|old| old.text("execution-mode") == "agent");
        let mut data =
            resource("workspaces", self.attributes(pool.or(leaves_pool.then(String::new))));
        self.repository.add_to(api, existing.as_ref(), &mut data["attributes"]).await?;
        // An update sends no name, since that would rename the workspace.
        if existing.is_none() {
            data["attributes"]["name"] = json!(self.name);
        }
        if let Some(id) = project {
            data["relationships"] = json!({"project": link("projects", &id)});
        }
        let (verb, workspace) = match existing {
            Some(old) => ("Updated", api.update(&["workspaces", &old.id], data).await?),
            None => ("Created", api.create(&api.all("workspaces"), data).await?),
        };
        let partly = "the other settings are saved, but not";
        if let Some(id) = ssh_key {
            let data = json!({"attributes": {"id": Some(id).filter(|id| !id.is_empty())}});
            api.update(&["workspaces", &workspace.id, "relationships", "ssh-key"], data)
                .await
                .explain(format_args!("{partly} --ssh-key"))?;
        }
        if let Some(readers) = readers {
            api.change(reqwest::Method::PATCH, &consumers(&workspace), readers)
                .await
                .explain(format_args!("{partly} --share-state-with"))?;
        }
        self.repository.warn_of_problems(api, &workspace).await;
        let moved = if leaves_pool { " It is now in the default pool." } else { "" };
        Ok(Output::done(format!("{verb} the workspace {}.{moved}", self.name), &workspace))
    }

    fn attributes(&self, pool: Option<String>) -> Value {
        let drift =
            self.drift.as_deref().map(|text| Some(text).filter(|text| !["", "off"].contains(text)));
        json!({
            "description": self.description,
            "engine": self.engine,
            "terraform-version": self.engine_version,
            "working-directory": self.working_directory,
            "wrapper": self.wrapper,
            "execution-mode": self.execution_mode,
            "agent-pool-id": pool,
            "image": self.image,
            "timeout": self.timeout,
            "auto-apply": self.auto_apply,
            "auto-apply-run-trigger": self.auto_apply_run_trigger,
            "json-plan": self.json_plan,
            "structured-run-output-enabled": self.structured_output,
            "own-backend": self.own_backend,
            "assessments-enabled": drift.map(|interval| interval.is_some()),
            "assessment-interval": drift.flatten(),
            "tag-names": self.tags.as_deref().map(items),
            "global-remote-state": self.share_state_with.as_deref().map(|names| names == "*"),
            "share-only-outputs": self.share_only_outputs,
        })
    }
}
