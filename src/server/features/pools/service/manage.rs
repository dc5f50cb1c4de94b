//! Creating, changing and deleting agent pools, and which workspace may use which.

use jiff::Timestamp;
use serde_json::json;

use crate::dispatch::{PoolSettings, image_name};
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, authorize, may, read_scope};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, ORGANIZATION, PoolId, Result, Topic, check_free, check_name,
};
use crate::server::features::pools::queries;
use crate::server::features::pools::records::AgentPool;
use crate::server::model::{Execution, JobRecord, Lock, Workspace};

const DEFAULT_NAME: &str = "default";
/// Each pool on Nomad holds an event stream open, and Nomad gives one address 100 connections.
const MAX_POOLS: usize = 50;
const MAX_AGENTS: usize = 10_000;
const MAX_IMAGES: usize = 100;
const MAX_LISTED: usize = 10_000;
const MAX_NOMAD_NAME_BYTES: usize = 128;

async fn default_pool(context: &Context, db: &mut Db) -> Result<AgentPool> {
    let scope = queries::stored_default_pool(db).await?.unwrap_or_default();
    let settings = context.fleets.default_settings.clone();
    Ok(AgentPool { name: DEFAULT_NAME.to_owned(), settings, ..scope })
}

pub async fn find_pool(context: &Context, db: &mut Db, id: &PoolId) -> Result<AgentPool> {
    if *id == PoolId::default() {
        default_pool(context, db).await
    } else {
        queries::stored_pool(db, id).await
    }
}

/// Lists the default pool, then the others by name.
pub async fn all_pools(context: &Context, db: &mut Db) -> Result<Vec<AgentPool>> {
    Ok([vec![default_pool(context, db).await?], queries::stored_pools(db).await?].concat())
}

pub async fn create_pool(
    context: &Context,
    principal: &Principal,
    edit: impl FnOnce(&mut AgentPool) -> Result<()>,
) -> Result<AgentPool> {
    let mut db = change_pools(context, principal).await?;
    if queries::stored_pools(&mut db).await?.len() >= MAX_POOLS {
        let detail = format!("there are {MAX_POOLS} pools, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    let (id, created_at) = (PoolId::random(), Some(Timestamp::now()));
    let mut pool = AgentPool { id, created_at, ..AgentPool::default() };
    edit(&mut pool)?;
    store_pool(context, db, principal, "pool.create", pool).await
}

pub async fn update_pool(
    context: &Context,
    principal: &Principal,
    id: &PoolId,
    edit: impl FnOnce(&mut AgentPool) -> Result<()>,
) -> Result<AgentPool> {
    let mut db = change_pools(context, principal).await?;
    let old = find_pool(context, &mut db, id).await?;
    let mut pool = old.clone();
    edit(&mut pool)?;
    if pool.is_default() && (&pool.name, &pool.settings) != (&old.name, &old.settings) {
        return Err(made_of_settings());
    }
    let users = users_of(&mut db, id).await?;
    if let Some(user) = users.iter().find(|user| needs_pool(user) && !pool.is_open_to(user)) {
        let detail = format!("{} uses this pool; give it another before barring it", user.name);
        return Err(Failure::invalid(detail));
    }
    // An agent in the old place could be neither followed nor stopped.
    let place = |pool: &AgentPool| pool.settings.nomad.clone().map(|at| (at.namespace, at.job));
    if place(&pool) != place(&old) {
        db.exclusive(id.as_str()).await?;
        if db.count_started_jobs(id).await? > 0 || users.iter().any(has_lost_agent) {
            return Err(Failure::conflict(
                "a pool cannot move while it has an agent at work, or a workspace locked \
                 after a lost one; let the runs end, and unlock the workspace",
            ));
        }
    }
    store_pool(context, db, principal, "pool.update", pool).await
}

/// Deletes the pool and its tokens, unless a workspace uses it.
pub async fn delete_pool(context: &Context, principal: &Principal, id: &PoolId) -> Result<()> {
    let mut db = change_pools(context, principal).await?;
    if *id == PoolId::default() {
        return Err(made_of_settings());
    }
    let pool = queries::stored_pool(&mut db, id).await?;
    if let Some(user) = users_of(&mut db, id).await?.first() {
        let detail = format!("the workspace {} uses this pool; give it another", user.name);
        return Err(Failure::invalid(detail));
    }
    queries::delete_pool(&mut db, id).await?;
    db.audit(principal, AuditEntry::new("pool.delete", id, json!({"name": pool.name}))).await?;
    db.commit().await
}

/// Checks a workspace's change of pool or image from `old`. A workspace with unfinished runs cannot
/// move, so such a run is always in its workspace's pool.
pub async fn check_pool_and_image(
    context: &Context,
    db: &mut Db,
    workspace: &Workspace,
    old: &Execution,
) -> Result<()> {
    let new = &workspace.settings.execution;
    if (&new.pool, &new.image) == (&old.pool, &old.image) {
        return Ok(());
    }
    queries::lock_pools(db).await?;
    let pool = match find_pool(context, db, &new.pool_id()).await {
        Err(failure) if failure.is_refusal() => {
            return Err(Failure::invalid("`agent-pool-id` is not the id of a pool"));
        }
        found => found?,
    };
    let AgentPool { name, settings: PoolSettings { images, .. }, .. } = &pool;
    check_open(&pool, workspace)?;
    if new.image.as_ref().is_some_and(|image| !images.contains(image)) {
        let offer = if images.is_empty() { "none".to_owned() } else { images.join(", ") };
        return Err(Failure::invalid(format!(
            "`image` is unset or one of those that an operator has given the pool {name}: {offer}"
        )));
    }

    if new.pool != old.pool
        && (has_lost_agent(workspace) || !db.open_runs_of(&workspace.id).await?.is_empty())
    {
        return Err(Failure::conflict(
            "a workspace cannot change its pool while it has unfinished runs, or is locked \
             after a lost agent; cancel or discard them, and unlock it",
        ));
    }
    Ok(())
}

/// Fails unless the workspace's pool is open to it, in the project that it is now in.
pub async fn require_open_pool(
    context: &Context,
    db: &mut Db,
    workspace: &Workspace,
) -> Result<()> {
    if !needs_pool(workspace) {
        return Ok(());
    }
    check_open(&hold_pool(context, db, &workspace.settings.execution.pool_id()).await?, workspace)
}

/// Chooses for a new workspace that is barred from the default pool the only pool that names its
/// project. Otherwise nobody but an operator could create a workspace there.
pub async fn pool_for_new(
    context: &Context,
    db: &mut Db,
    workspace: &Workspace,
) -> Result<Option<PoolId>> {
    if default_pool(context, db).await?.is_open_to(workspace) {
        return Ok(None);
    }
    let mut pools = queries::stored_pools(db).await?;
    pools.retain(|pool| pool.allowed_projects.contains(&workspace.project));
    Ok(pools.pop().filter(|_| pools.is_empty()).map(|pool| pool.id))
}

/// A workspace that only keeps state here, and names no pool, does not use the default one.
fn needs_pool(workspace: &Workspace) -> bool {
    !workspace.settings.local_execution || workspace.settings.execution.pool.is_some()
}

fn check_open(pool: &AgentPool, workspace: &Workspace) -> Result<()> {
    if pool.is_open_to(workspace) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "the pool {} is not open to this workspace; allow it there, or its project, or choose \
         another pool",
        pool.name
    )))
}

async fn change_pools(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::ManagePools, Resource::Site)?;
    let mut db = context.store.write().await?;
    queries::lock_pools(&mut db).await?;
    db.announce(Topic::Pools);
    // A higher cap lets waiting agents in.
    db.announce(Topic::Queue);
    Ok(db)
}

async fn store_pool(
    context: &Context,
    mut db: Db,
    principal: &Principal,
    act: &str,
    pool: AgentPool,
) -> Result<AgentPool> {
    let mut others = all_pools(context, &mut db).await?;
    let old = others.extract_if(.., |other| other.id == pool.id).next();
    check_scope(&mut db, &pool, old.as_ref()).await?;
    if !pool.is_default() {
        check_settings(context, &pool, old.map(|old| old.name), &others)?;
    }
    queries::save_pool(&mut db, &pool).await?;
    db.audit(principal, AuditEntry::new(act, &pool.id, json!(pool))).await?;
    db.commit().await.map(|()| pool)
}

async fn check_scope(db: &mut Db, pool: &AgentPool, old: Option<&AgentPool>) -> Result<()> {
    if pool.allowed.len() + pool.allowed_projects.len() + pool.excluded.len() > MAX_LISTED {
        let detail =
            format!("a pool allows or excludes at most {MAX_LISTED} workspaces and projects");
        return Err(Failure::invalid(detail));
    }
    for project in &pool.allowed_projects {
        if !old.is_some_and(|old| old.allowed_projects.contains(project)) {
            db.project(project).await.map_err(|failure| {
                let unknown = format!("`allowed-projects` has {project}, which is no project's id");
                if failure.is_refusal() { Failure::invalid(unknown) } else { failure }
            })?;
        }
    }
    Ok(())
}

fn check_settings(
    context: &Context,
    pool: &AgentPool,
    old: Option<String>,
    others: &[AgentPool],
) -> Result<()> {
    check(pool)?;
    check_free(&pool.name, old.as_deref(), others.iter().map(|other| other.name.as_str()))?;
    for other in others {
        let namespace = pool.settings.namespace();
        if namespace.is_some() && namespace == other.settings.namespace() {
            return Err(Failure::invalid(format!(
                "the pool {} has that namespace; give each its own, since a namespace's \
                 agents share a cache and a Nomad capability covers all of them",
                other.name
            )));
        }
    }
    let served = context.fleets.can_serve(&pool.settings);
    served.map_err(|problem| Failure::invalid(problem.to_string()))
}

fn made_of_settings() -> Failure {
    Failure::invalid(
        "but for who may use it and its network rules, the default pool is made of the server's \
         own settings, such as OUTRIDER_MAX_AGENTS and TFE_RUN_PIPELINE_IMAGE; change those",
    )
}

async fn users_of(db: &mut Db, pool: &PoolId) -> Result<Vec<Workspace>> {
    let mut workspaces = db.possible_users_of("pool_id", pool.as_str()).await?;
    workspaces.retain(|workspace| workspace.settings.execution.pool_id() == *pool);
    Ok(workspaces)
}

fn has_lost_agent(workspace: &Workspace) -> bool {
    matches!(workspace.lock, Some(Lock::Stranded { child: Some(_), .. }))
}

fn check(pool: &AgentPool) -> Result<()> {
    let refuse = |detail: String| Err(Failure::invalid(detail));
    let PoolSettings { nomad, max_agents, images } = &pool.settings;
    check_name("a pool's name", &pool.name)?;
    let is_name = |name: &str, signs: &str| {
        (1..=MAX_NOMAD_NAME_BYTES).contains(&name.len())
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
    };
    if nomad.iter().any(|at| !is_name(&at.namespace, "-") || !is_name(&at.job, "-_.")) {
        return refuse(format!(
            "`nomad-namespace` has up to {MAX_NOMAD_NAME_BYTES} ASCII letters, digits and `-`, and \
             `nomad-job` also `_` and `.`; each begins with a letter or a digit"
        ));
    }
    if max_agents.is_some_and(|cap| !(1..=MAX_AGENTS).contains(&cap)) {
        return refuse(format!("`max-agents` is from 1 to {MAX_AGENTS}"));
    }
    if nomad.is_none() && !images.is_empty() {
        return refuse("only a pool with a `nomad-namespace` has `images` to dispatch".to_owned());
    }
    if images.len() > MAX_IMAGES || images.iter().any(|name| image_name(name).as_ref() != Ok(name))
    {
        return refuse(format!(
            "`images` has at most {MAX_IMAGES}, each REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST"
        ));
    }
    Ok(())
}

pub async fn get_pool(context: &Context, id: &PoolId) -> Result<AgentPool> {
    find_pool(context, &mut context.store.read(), id).await
}

/// Lists the default pool, then the others by name.
pub async fn list_pools(context: &Context) -> Result<Vec<AgentPool>> {
    all_pools(context, &mut context.store.read()).await
}

/// Returns `None` if there is no such workspace, or `principal` may not read it.
pub async fn readable_workspace_named(
    context: &Context,
    principal: &Principal,
    name: &str,
) -> Result<Option<Workspace>> {
    let named = context.store.read().workspace_in_any_case(ORGANIZATION, name).await?;
    Ok(named.filter(|workspace| may(principal, Action::ReadWorkspace, workspace)))
}

/// Locks the pools until the transaction ends, so that this one is not deleted meanwhile.
pub async fn hold_pool(context: &Context, db: &mut Db, id: &PoolId) -> Result<AgentPool> {
    queries::lock_pools(db).await?;
    find_pool(context, db, id).await
}

pub async fn open_jobs(context: &Context) -> Result<Vec<JobRecord>> {
    context.store.read().open_jobs().await
}

/// Lists the workspaces that use the pool and that `principal` may read, by name.
pub async fn readable_users(
    context: &Context,
    principal: &Principal,
    pool: &PoolId,
) -> Result<Vec<Workspace>> {
    queries::users_in_scope(&mut context.store.read(), &read_scope(principal), pool).await
}

/// Lists the id and the pool of every workspace that `principal` may read, by name.
pub async fn readable_assignments(
    context: &Context,
    principal: &Principal,
) -> Result<Vec<(WorkspaceId, PoolId)>> {
    queries::assignments(&mut context.store.read(), &read_scope(principal)).await
}
