//! `outrider policy`

use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use super::{project, workspace};
use crate::client::{Api, PolicyCheck, Resource};
use crate::net::{Repeat, send, with_retries};
use crate::policy;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{PolicyFiles, RunId};

const SETS: &str = "policy-sets";
const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("VERSION", "/version"),
    ("POLICIES", "/policy-count"),
    ("GLOBAL", "/global"),
    ("OVERRIDABLE", "/overridable"),
    ("PROJECTS", "/projects"),
    ("WORKSPACES", "/workspaces"),
];
const VERSION_COLUMNS: Columns = &[
    ("VERSION", "/number"),
    ("STATUS", "/status"),
    ("POLICIES", "/policy-count"),
    ("CREATED", "/created-at"),
    ("BY", "/created-by-name"),
    ("ERROR", "/error-message"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the policy sets
    List {
        /// Only those that apply to this workspace
        #[arg(long, short, value_name = "NAME")]
        workspace: Option<String>,
    },
    /// Show a set, and where it applies
    Show { name: String },
    /// Upload a folder as a set's next version, and create the set if it is new
    Push {
        #[command(flatten)]
        settings: Settings,
        /// The folder that holds policies.hcl
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// List a set's versions
    Versions { name: String },
    /// Change the settings that are given
    Update(Settings),
    /// Delete a set and its versions
    Delete { name: String },
    /// Hold the plans of workspaces or projects to a set
    Attach(Attachment),
    /// Undo an attach
    Detach(Attachment),
    /// Show what the policies found in a run's plan
    Findings { run: RunId },
    /// Let a plan that failed its policies be applied; it still has to be confirmed
    Override {
        run: RunId,
        /// Why, for the run's page and the audit trail
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// It applies to every workspace
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    global: Option<bool>,
    /// Someone with that right may override its failures [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    overridable: Option<bool>,
}

#[derive(Debug, clap::Args)]
pub struct Attachment {
    name: String,
    /// Names, or patterns in which * stands for any text
    #[arg(required_unless_present = "projects", value_name = "WORKSPACE")]
    workspaces: Vec<String>,
    /// Every workspace that is in this project, now or later; repeatable
    #[arg(long = "project", value_name = "PROJECT")]
    projects: Vec<String>,
    /// Exempt them, even if the set is global or attached to their project
    #[arg(long)]
    exclude: bool,
}

pub async fn run(api: &Api, verb: Verb, as_json: bool) -> Result<Output> {
    let done = |verb: &str, set: Resource| {
        Ok(Output::done(format!("{verb} the policy set {}.", set.text("name")), &set))
    };
    match verb {
        Verb::List { workspace: Some(name) } => {
            let route = ["workspaces", &api.workspace(&name).await?.id, SETS];
            Ok(Output::list(&api.list(&route, &[]).await?, &COLUMNS[..5]))
        }
        Verb::List { workspace: None } => {
            let sets = api.list(&api.all(SETS), &[]).await?;
            Ok(Output::List(with_places(api, &sets).await?, COLUMNS))
        }
        Verb::Show { name } => {
            let mut shown = with_places(api, &[find(api, &name).await?]).await?;
            Ok(Output::One(shown.pop().unwrap_or_default()))
        }
        Verb::Push { settings, directory } => push(api, &settings, &directory).await,
        Verb::Versions { name } => {
            let route = [SETS, &find(api, &name).await?.id, "versions"];
            Ok(Output::list(&api.list(&route, &[]).await?, VERSION_COLUMNS))
        }
        Verb::Update(settings) => {
            let id = find(api, &settings.name).await?.id;
            done("Updated", api.update(&[SETS, &id], settings.data()).await?)
        }
        Verb::Delete { name } => {
            let set = find(api, &name).await?;
            api.delete(&[SETS, &set.id]).await?;
            done("Deleted", set)
        }
        Verb::Attach(attachment) => done("Changed", attachment.send(api, Method::POST).await?),
        Verb::Detach(attachment) => done("Changed", attachment.send(api, Method::DELETE).await?),
        Verb::Findings { run } => {
            let check = check_of(api, &run).await?;
            Ok(Output::Value(if as_json {
                check.resource.flat()
            } else {
                check.text.trim_end().into()
            }))
        }
        Verb::Override { run, reason } => {
            let route = ["policy-checks", &check_of(api, &run).await?.resource.id];
            let mut answer = api.act(&route, "override", json!({"comment": reason})).await?;
            let sentence = format!("Overrode the policies of {run}.");
            Ok(Output::done(sentence, &Resource::of(answer["data"].take())?))
        }
    }
}

async fn find(api: &Api, name: &str) -> Result<Resource> {
    api.named(SETS, "policy", name).await
}

async fn check_of(api: &Api, run: &RunId) -> Result<PolicyCheck> {
    let check = PolicyCheck::of(api, &api.read(&["runs", run.as_str()]).await?).await?;
    check.ok_or_else(|| Problem::new(format!("{run} has no plan that policies have judged")))
}

/// The settings come last, so that a new set applies to no plan before it has a version.
async fn push(api: &Api, settings: &Settings, directory: &Path) -> Result<Output> {
    let checked = policy::read_checked(directory).await;
    let files = checked.explain(format_args!("cannot use `{}`", directory.display()))?;
    let (archive, name) = (pack(&files)?, &settings.name);
    let sets = api.list(&api.all(SETS), &[("search[name]", name)]).await?;
    let set = match sets.into_iter().find(|set| set.text("name") == name) {
        Some(set) => set,
        None => api.create(&api.all(SETS), resource(SETS, json!({"name": name}))).await?,
    };
    let new = json!({"type": "policy-set-versions"});
    let version = api.change(Method::POST, &[SETS, &set.id, "versions"], new).await?;
    let url = version["data"]["links"]["upload"].as_str().unwrap_or_default();
    let put = || send(api.http.put(url).body(archive.clone()));
    with_retries(api.patience, Repeat::Idempotent, put).await.explain("cannot upload the set")?;
    let set = api.update(&[SETS, &set.id], settings.data()).await?;

    let is_placed = |relation| !set.all_related(relation).is_empty();
    let advice = if set.is("global") || is_placed("projects") || is_placed("workspaces") {
        ""
    } else {
        " It applies nowhere until you run `outrider policy attach`."
    };
    let number = &version["data"]["attributes"]["number"];
    Ok(Output::done(format!("Uploaded version {number} of the policy set {name}.{advice}"), &set))
}

fn pack(files: &PolicyFiles) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(0);
        tar.append_data(&mut header, path, text.as_bytes())?;
    }
    Ok(tar.into_inner()?.finish()?)
}

async fn with_places(api: &Api, sets: &[Resource]) -> Result<Vec<Value>> {
    let workspaces = api.list(&api.all("workspaces"), &[]).await?;
    let mut names = project::names(api).await?;
    names.extend(workspaces.iter().map(|it| (it.id.clone(), it.text("name").into())));
    let shown = |set: &Resource| {
        let mut shown = set.flat();
        for relation in ["projects", "workspaces", "project-exclusions", "workspace-exclusions"] {
            let ids = set.all_related(relation).into_iter();
            shown[relation] = ids.filter_map(|id| names.get(id).cloned()).collect();
        }
        shown
    };
    Ok(sets.iter().map(shown).collect())
}

impl Settings {
    fn data(&self) -> Value {
        let Self { description, global, overridable, .. } = self;
        let attributes =
            json!({"description": description, "global": global, "overridable": overridable});
        resource(SETS, attributes)
    }
}

impl Attachment {
    async fn send(&self, api: &Api, method: Method) -> Result<Resource> {
        let set = find(api, &self.name).await?;
        let workspaces = workspace::identifiers(api, &self.workspaces).await?;
        let projects = project::identifiers(api, &self.projects).await?;
        for (noun, named) in [("workspace", workspaces), ("project", projects)] {
            if named != json!([]) {
                let relation = format!("{noun}{}", if self.exclude { "-exclusions" } else { "s" });
                let route = [SETS, &set.id, "relationships", &relation];
                api.change(method.clone(), &route, named).await?;
            }
        }
        Ok(set)
    }
}
