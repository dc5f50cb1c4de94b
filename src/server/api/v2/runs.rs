//! Creating, reading, listing and steering runs.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::jsonapi::{self, Created, Data, Identifier, Paging};
use super::{run_documents, workspaces};
use crate::protocol::{Phase, PlanOptions, RunId, Signal, Variable, WorkspaceId};
use crate::server::api::body::{self, Named, Params};
use crate::server::api::client::Client;
use crate::server::api::{Document, Shared};
use crate::server::control::NewRun;
use crate::server::failure::{Failure, Result};
use crate::server::runs::Mode;
use crate::server::settings::MAX_DOCUMENT_BYTES;
use crate::server::store::{ConfigurationId, Listing};

const POOL: &str = "default";
const MAX_MESSAGE_CHARS: usize = 512;

/// To ignore one of these would make the run do something else than was asked.
const UNSUPPORTED_OPTIONS: [&str; 5] = [
    "allow-config-generation",
    "allow-empty-apply",
    "exclude-addrs",
    "invoke-action-addrs",
    "policy-paths",
];

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    attributes: Attributes,
    relationships: Relationships,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    workspace: Data<Identifier<WorkspaceId>>,
    configuration_version: Data<Identifier<ConfigurationId>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    message: Option<String>,
    plan_only: Option<bool>,
    save_plan: Option<bool>,
    auto_apply: Option<bool>,
    is_destroy: Option<bool>,
    refresh: Option<bool>,
    refresh_only: Option<bool>,
    target_addrs: Option<Vec<String>>,
    replace_addrs: Option<Vec<String>>,
    variables: Option<Vec<Variable>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Attributes {
    fn mode(&self) -> Mode {
        match (self.plan_only, self.save_plan, self.auto_apply) {
            (Some(true), ..) => Mode::Speculative,
            (_, Some(true), _) => Mode::Saved,
            (.., Some(true)) => Mode::AutoApply,
            _ => Mode::Interactive,
        }
    }

    fn check_supported(&self) -> Result<()> {
        let is_set = |name: &&str| match self.others.get(*name) {
            Some(Value::Bool(set)) => *set,
            Some(Value::Array(list)) => !list.is_empty(),
            _ => false,
        };
        match UNSUPPORTED_OPTIONS.into_iter().find(is_set) {
            Some(name) => {
                Err(Failure::invalid(format!("`{name}` is not supported; run without it")))
            }
            None => Ok(()),
        }
    }
}

pub async fn create(State(control): Shared, client: Client, body: Body) -> Result<Created> {
    let Request { attributes, relationships } =
        body::json::<Data<Request>>(body, MAX_DOCUMENT_BYTES).await?.data;
    attributes.check_supported()?;
    let variables = attributes.variables.iter().flatten().cloned();
    let new = NewRun {
        workspace: relationships.workspace.data.id,
        configuration: relationships.configuration_version.data.id,
        mode: attributes.mode(),
        variables: variables.map(|variable| Variable { hcl: true, ..variable }).collect(),
        message: attributes.message.unwrap_or_default().chars().take(MAX_MESSAGE_CHARS).collect(),
        options: PlanOptions {
            destroy: attributes.is_destroy == Some(true),
            refresh_only: attributes.refresh_only == Some(true),
            skip_refresh: attributes.refresh == Some(false),
            target_addrs: attributes.target_addrs.unwrap_or_default(),
            replace_addrs: attributes.replace_addrs.unwrap_or_default(),
            parallelism: None,
        },
        cli: client.cli,
    };
    Ok(jsonapi::created(run_documents::run(&control.create_run(new).await?, &client)))
}

#[derive(Deserialize)]
pub struct Include {
    #[serde(default)]
    include: String,
}

pub async fn read(
    State(control): Shared,
    client: Client,
    Named(id): Named<RunId>,
    Params(Include { include }): Params<Include>,
) -> Result<Document> {
    let mut db = control.store.read();
    let run = db.run(&id).await?;
    let wanted = |name: &str| include.split(',').any(|part| part == name);
    let phases = [Phase::Plan, Phase::Apply].into_iter().filter(|phase| wanted(phase.as_str()));
    let mut included: Vec<_> =
        phases.map(|phase| run_documents::phase(&run, phase, &client)).collect();
    if wanted("workspace") {
        included.push(workspaces::resource(&db.workspace(&run.workspace).await?));
    }
    Ok(Document(json!({"data": run_documents::run(&run, &client), "included": included})))
}

/// The CLI asks for warnings here. The server has none to give: what it says goes in the log.
pub async fn events(State(control): Shared, Named(id): Named<RunId>) -> Result<Document> {
    control.store.read().run(&id).await?;
    Ok(Document(json!({"data": []})))
}

pub async fn act(
    State(control): Shared,
    Named((id, action)): Named<(RunId, String)>,
) -> Result<StatusCode> {
    match action.as_str() {
        "apply" => control.confirm(&id).await?,
        "discard" => control.discard(&id).await?,
        "cancel" => control.stop(&id, Signal::Cancel).await?,
        "force-cancel" => control.stop(&id, Signal::ForceCancel).await?,
        _ => return Err(Failure::not_found("action")),
    }
    Ok(StatusCode::ACCEPTED)
}

pub async fn plan(
    State(control): Shared,
    client: Client,
    Named(id): Named<String>,
) -> Result<Document> {
    let run = control.store.read().run(&run_documents::run_of(Phase::Plan, &id)?).await?;
    Ok(jsonapi::one(run_documents::phase(&run, Phase::Plan, &client)))
}

pub async fn apply(
    State(control): Shared,
    client: Client,
    Named(id): Named<String>,
) -> Result<Document> {
    let run = control.store.read().run(&run_documents::run_of(Phase::Apply, &id)?).await?;
    // `tofu apply -auto-approve FILE` forgets to confirm, and would wait on the log for ever.
    if client.cli.is_some() && run.life.status.awaits_confirmation() {
        let detail = format!("{} was not confirmed; apply it without -auto-approve", run.id);
        return Err(Failure::invalid(detail));
    }
    Ok(jsonapi::one(run_documents::phase(&run, Phase::Apply, &client)))
}

pub async fn list_of_workspace(
    State(control): Shared,
    client: Client,
    Named(id): Named<WorkspaceId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let mut db = control.store.read();
    db.workspace(&id).await?;
    Ok(paging
        .document(db.runs_of(&id, paging.page()).await?, |run| run_documents::run(run, &client)))
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatusGroup {
    NonFinal,
    Final,
}

#[derive(Deserialize)]
pub struct Filter {
    #[serde(rename = "filter[agent_pool_names]")]
    pools: Option<String>,
    #[serde(rename = "filter[status_group]")]
    group: Option<StatusGroup>,
}

pub async fn list_of_organization(
    State(control): Shared,
    client: Client,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let mut db = control.store.read();
    db.require_organization(&organization).await?;
    let is_final = filter.group.map(|group| group == StatusGroup::Final);
    let runs = match filter.pools.is_none_or(|pools| pools.split(',').any(|pool| pool == POOL)) {
        true => db.runs_in(&organization, is_final, paging.page()).await?,
        false => Listing { items: Vec::new(), total: 0 },
    };
    Ok(paging.document(runs, |run| run_documents::run(run, &client)))
}

pub async fn list_unfinished(
    state: Shared,
    client: Client,
    organization: Named<String>,
    paging: Params<Paging>,
) -> Result<Document> {
    let filter = Filter { pools: None, group: Some(StatusGroup::NonFinal) };
    list_of_organization(state, client, organization, paging, Params(filter)).await
}
