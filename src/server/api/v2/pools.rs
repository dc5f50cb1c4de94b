//! Agent pools and their tokens.

use std::collections::BTreeSet;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::harmless;
use super::jsonapi::{self, Created, Data, Identifier, Paging, link, named, one};
use super::tokens;
use crate::dispatch::{DEFAULT_AGENT_JOB, Placement};
use crate::protocol::WorkspaceId;
use crate::server::api::body::{Named, Params};
use crate::server::api::query::order;
use crate::server::api::{Asker, Document, Need, Route, Shared};
use crate::server::cli_config::ORGANIZATION;
use crate::server::control::{Caller, Control};
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, AgentPool, JobRecord, JobStage, PoolId, TokenOwner, Workspace};

/// Any user may read pools, since a workspace's admin picks from its pool's images.
pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/organizations/{org}/agent-pools", Need::User, list)
            .taking(&["filter[allowed_workspaces][name]", "q", "sort"])
            .including("agent-pools"),
        Route::post("/organizations/{org}/agent-pools", Need::Operator, create),
        Route::get("/agent-pools/{pool}", Need::User, read).including("agent-pools"),
        Route::patch("/agent-pools/{pool}", Need::Operator, update),
        Route::delete("/agent-pools/{pool}", Need::Operator, delete),
        Route::get("/agent-pools/{pool}/authentication-tokens", Need::Operator, list_tokens),
        Route::post("/agent-pools/{pool}/authentication-tokens", Need::Operator, create_token),
    ]
}

/// What a pool's document tells besides the pool itself.
struct View {
    /// Only those that the caller may read are shown.
    workspaces: Vec<Workspace>,
    jobs: Vec<JobRecord>,
    default_is_local: bool,
}

impl View {
    async fn of(control: &Control, caller: &Caller, organization: &str) -> Result<Self> {
        Ok(Self {
            workspaces: control.readable_workspaces(caller, organization).await?,
            jobs: control.store.read().open_jobs().await?,
            default_is_local: control.fleets.local.is_some(),
        })
    }

    fn links(&self, wanted: impl Fn(&Workspace) -> bool) -> Value {
        let links = self.workspaces.iter().filter(|workspace| wanted(workspace));
        let links = links.map(|workspace| json!({"type": "workspaces", "id": workspace.id}));
        json!({"data": Value::from_iter(links)})
    }

    fn resource(&self, pool: &AgentPool) -> Value {
        let nomad = pool.settings.nomad.as_ref();
        let driver = match nomad {
            Some(_) => "nomad",
            None if pool.is_default() && self.default_is_local => "local",
            None => "none",
        };
        let has_agent = |job: &&JobRecord| job.pool == pool.id && job.stage != JobStage::Waiting;
        json!({
            "type": "agent-pools",
            "id": pool.id,
            "attributes": {
                "name": pool.name,
                "created-at": pool.created_at,
                "organization-scoped": !pool.restricted,
                "agent-count": self.jobs.iter().filter(has_agent).count(),
                "driver": driver,
                "nomad-namespace": nomad.map(|at| &at.namespace),
                "nomad-job": nomad.map(|at| &at.job),
                "require-identity": nomad.is_some_and(|at| at.require_identity),
                "max-agents": pool.settings.cap(),
                "images": pool.settings.images,
            },
            "relationships": {
                "organization": link("organizations", ORGANIZATION),
                "workspaces": self.links(|each| each.settings.execution.pool_id() == pool.id),
                "allowed-workspaces": self.links(|each| pool.allowed.contains(&each.id)),
                "excluded-workspaces": self.links(|each| pool.excluded.contains(&each.id)),
            },
        })
    }
}

async fn resource(control: &Control, caller: &Caller, pool: &AgentPool) -> Result<Value> {
    Ok(View::of(control, caller, ORGANIZATION).await?.resource(pool))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    attributes: Attributes,
    relationships: Relationships,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    name: Option<String>,
    organization_scoped: Option<bool>,
    #[serde(deserialize_with = "named")]
    nomad_namespace: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    nomad_job: Option<Option<String>>,
    require_identity: Option<bool>,
    #[serde(deserialize_with = "named")]
    max_agents: Option<Option<usize>>,
    #[serde(deserialize_with = "named")]
    images: Option<Option<Vec<String>>>,
}

type Workspaces = Data<Vec<Identifier<WorkspaceId>>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    allowed_workspaces: Option<Workspaces>,
    excluded_workspaces: Option<Workspaces>,
    allowed_projects: Option<Data<Vec<Value>>>,
}

impl Request {
    fn apply_to(self, pool: &mut AgentPool) -> Result<()> {
        let Self { attributes: new, relationships } = self;
        if relationships.allowed_projects.is_some_and(|projects| !projects.data.is_empty()) {
            return Err(Failure::invalid("there are no projects; name `allowed-workspaces`"));
        }
        let replace = |list: &mut BTreeSet<_>, new: Option<Workspaces>| {
            new.into_iter().for_each(|new| *list = new.data.into_iter().map(|w| w.id).collect());
        };
        replace(&mut pool.allowed, relationships.allowed_workspaces);
        replace(&mut pool.excluded, relationships.excluded_workspaces);
        pool.restricted = new.organization_scoped.map_or(pool.restricted, |scoped| !scoped);
        pool.name = new.name.unwrap_or(pool.name.clone());

        let settings = &mut pool.settings;
        settings.max_agents = new.max_agents.unwrap_or(settings.max_agents);
        settings.images = new.images.map_or(settings.images.clone(), Option::unwrap_or_default);
        let old = settings.nomad.take();
        let old = old.as_ref();
        let namespace = new.nomad_namespace.unwrap_or(old.map(|at| at.namespace.clone()));
        let names_a_job = matches!(new.nomad_job, Some(Some(_)));
        if namespace.is_none() && (names_a_job || new.require_identity == Some(true)) {
            let detail = "`nomad-job` and `require-identity` need a `nomad-namespace`";
            return Err(Failure::invalid(detail));
        }
        let job = new.nomad_job.unwrap_or(old.map(|at| at.job.clone()));
        settings.nomad = namespace.map(|namespace| Placement {
            namespace,
            job: job.unwrap_or_else(|| DEFAULT_AGENT_JOB.to_owned()),
            require_identity: new
                .require_identity
                .unwrap_or(old.is_none_or(|at| at.require_identity)),
        });
        Ok(())
    }
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(default)]
    sort: String,
    #[serde(rename = "filter[allowed_workspaces][name]")]
    open_to: Option<String>,
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let view = View::of(&control, &caller, &organization).await?;
    let mut pools = control.pools(&mut control.store.read()).await?;
    pools.retain(|pool| pool.name.to_lowercase().contains(&search.q.to_lowercase()));
    if let Some(name) = search.open_to {
        let named = control.store.read().workspace_in_any_case(&organization, &name).await?;
        let workspace = named.filter(|it| caller.may(Access::Read, &it.name));
        pools.retain(|pool| workspace.as_ref().is_some_and(|it| pool.is_open_to(&it.id)));
    }
    // Unless it is sorted, the list begins with the default pool.
    if !search.sort.is_empty() {
        let (by_age, is_reversed) = order(&search.sort, &[("name", false), ("created-at", true)])?;
        pools.sort_by_key(|pool| (pool.created_at.filter(|_| by_age), pool.name.clone()));
        if is_reversed {
            pools.reverse();
        }
    }
    Ok(paging.document(paging.select(pools), |pool| view.resource(pool)))
}

async fn create(State(control): Shared, Extension(caller): Asker, body: Body) -> Result<Created> {
    let request: Request = jsonapi::data(body, &harmless::POOL).await?;
    let pool = control.create_pool(&caller, |pool| request.apply_to(pool)).await?;
    resource(&control, &caller, &pool).await.map(jsonapi::created)
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
) -> Result<Document> {
    let pool = control.pool(&mut control.store.read(), &id).await?;
    resource(&control, &caller, &pool).await.map(one)
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Document> {
    let old = control.pool(&mut control.store.read(), &id).await?;
    let shown = resource(&control, &caller, &old).await?;
    let request: Request = jsonapi::changes(body, &harmless::POOL, &shown).await?;
    let pool = control.update_pool(&caller, &id, |pool| request.apply_to(pool)).await?;
    resource(&control, &caller, &pool).await.map(one)
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
) -> Result<StatusCode> {
    control.delete_pool(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_tokens(
    State(control): Shared,
    Named(id): Named<PoolId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let pool = control.pool(&mut control.store.read(), &id).await?;
    tokens::list(&control, &TokenOwner::Pool(pool.id), &paging).await
}

async fn create_token(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Created> {
    tokens::create(&control, &caller, TokenOwner::Pool(id), body).await
}
