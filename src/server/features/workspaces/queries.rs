//! Adds, searches and deletes workspaces.

use std::collections::BTreeSet;

use sqlx::query;

use super::search::{Order, WorkspaceSearch};
use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Filter, Listing, Page, Result, like_literal, like_part, to_body};
use crate::server::model::{Configuration, Project, Run, Scope, StateVersion, Workspace};

/// Returns false if the name is taken.
pub async fn add_workspace(db: &mut Db, workspace: &Workspace) -> Result<bool> {
    let insert = query(
        "INSERT INTO workspaces (id, organization, name, revision, body)
         VALUES ($1, $2, $3, 0, $4) ON CONFLICT DO NOTHING RETURNING revision",
    )
    .bind(workspace.id.as_str())
    .bind(workspace.organization.as_str())
    .bind(workspace.name.as_str())
    .bind(to_body(workspace)?);
    let Some(revision) = db.number(insert).await? else { return Ok(false) };
    db.save_workspace(workspace, revision).await.map(|()| true)
}

/// Keeps `old` for the workspace, and takes `new` out of its former names. Returns how many it has.
pub async fn swap_former_name(db: &mut Db, id: &WorkspaceId, old: &str, new: &str) -> Result<i64> {
    let delete = query("DELETE FROM former_names WHERE lower_name = $1");
    db.execute(delete.bind(new.to_ascii_lowercase())).await?;
    let insert = query(
        "INSERT INTO former_names (lower_name, workspace_id) VALUES ($1, $2)
         ON CONFLICT (lower_name) DO UPDATE SET workspace_id = excluded.workspace_id",
    );
    db.execute(insert.bind(old.to_ascii_lowercase()).bind(id.as_str())).await?;
    let count = query("SELECT COUNT(*) FROM former_names WHERE workspace_id = $1");
    Ok(db.number(count.bind(id.as_str())).await?.unwrap_or(0))
}

pub async fn delete_former_names(db: &mut Db, id: &WorkspaceId) -> Result<()> {
    db.execute(query("DELETE FROM former_names WHERE workspace_id = $1").bind(id.as_str())).await
}

/// Deletes the workspace and all that belongs to it, except its part of the audit trail.
pub async fn delete_workspace(db: &mut Db, id: &WorkspaceId) -> Result<()> {
    let of_workspace = |sql: &'static str| query(sql).bind(id.as_str());
    for sql in [
        "DELETE FROM log_chunks WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
        "DELETE FROM run_variables WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
        "DELETE FROM jobs WHERE workspace_id = $1",
        "DELETE FROM variables WHERE owner_id = $1",
        "DELETE FROM former_secrets WHERE owner_id IN ($1, $1 || '/sets')",
        "DELETE FROM variable_set_workspaces WHERE workspace_id = $1",
    ] {
        db.execute(of_workspace(sql)).await?;
    }
    let [runs, configurations, states] = [
        "DELETE FROM runs WHERE workspace_id = $1 RETURNING body",
        "DELETE FROM configurations WHERE workspace_id = $1 RETURNING body",
        "DELETE FROM state_versions WHERE workspace_id = $1 RETURNING body",
    ]
    .map(of_workspace);
    for Run { progress, .. } in db.all(runs).await? {
        db.release(progress.snapshot);
        db.release(progress.exports.into_values());
    }
    for Configuration { archive, .. } in db.all(configurations).await? {
        db.release(archive);
    }
    for StateVersion { blob, .. } in db.all(states).await? {
        db.release(blob);
    }
    db.execute(of_workspace("DELETE FROM workspaces WHERE id = $1")).await
}

pub async fn search_workspaces(
    db: &mut Db,
    scope: &Scope,
    search: &WorkspaceSearch,
    page: Page,
) -> Result<Listing<Workspace>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "id");
    filter_by_name(&mut filter, search);
    let is_tagged = !search.tags.is_empty() || !search.bindings.is_empty();
    let projects = if is_tagged { db.all_projects().await? } else { Vec::new() };
    filter_by_tags(&mut filter, search, &projects);
    if let Some(project) = &search.project {
        filter.and_in("project_id", [project]);
    }
    if let Some(drift) = search.drift {
        filter.and_in("drift", [drift.as_str()]);
    }
    if let Some(statuses) = &search.run_statuses {
        let statuses = filter.texts(statuses.iter().map(|status| status.as_str()));
        filter.and(format!(
            "EXISTS (SELECT 1 FROM runs WHERE runs.id = current_run_id AND status IN ({statuses}))"
        ));
    }
    let direction = if search.is_reversed { "DESC" } else { "ASC" };
    let time = match search.order {
        Order::Name => None,
        Order::Creation => Some("created_at"),
        Order::CurrentRun => Some("current_run_at"),
        Order::LatestChange => Some("state_changed_at"),
    };
    let order: Vec<_> =
        time.into_iter().chain(["name"]).map(|column| format!("{column} {direction}")).collect();
    db.filtered_page("workspaces", &filter, &order.join(", "), page).await
}

fn filter_by_name(filter: &mut Filter, search: &WorkspaceSearch) {
    let part = search.name_part.as_deref().map(like_part);
    let pattern = search.name_pattern.as_deref().map(|it| like_literal(it).replace('*', "%"));
    for pattern in part.into_iter().chain(pattern) {
        let pattern = filter.text(pattern);
        filter.and(format!("lower_name LIKE {pattern} ESCAPE '!'"));
    }
    if let Some(part) = &search.name_or_tag_part {
        let pattern = filter.text(like_part(part));
        filter.and(format!(
            "lower_name LIKE {pattern} ESCAPE '!' OR id IN (SELECT workspace_id
             FROM workspace_tags tag WHERE tag.lower_name LIKE {pattern} ESCAPE '!')"
        ));
    }
}

fn filter_by_tags(filter: &mut Filter, search: &WorkspaceSearch, projects: &[Project]) {
    let (mut names, mut bindings) = (BTreeSet::new(), BTreeSet::new());
    let pairs = search.bindings.iter().map(|(key, value)| (key, Some(value)));
    for (key, value) in search.tags.iter().map(|key| (key, None)).chain(pairs) {
        let binds = |project: &&Project| {
            project.tag_bindings.get(key).is_some_and(|bound| value.is_none_or(|it| it == bound))
        };
        let heirs = Vec::from_iter(projects.iter().filter(binds).map(|project| &project.id));
        let (column, text, plain) = match value {
            Some(value) => ("binding", format!("{key},{value}"), &mut bindings),
            None => ("name", key.clone(), &mut names),
        };
        if heirs.is_empty() {
            plain.insert(text);
            continue;
        }
        // A workspace inherits its project's binding, unless it binds that key itself.
        let (text, heirs, key) = (filter.text(text), filter.texts(heirs), filter.text(key));
        filter.and(format!(
            "id IN (SELECT workspace_id FROM workspace_tags tag WHERE tag.{column} = {text})
             OR (project_id IN ({heirs}) AND id NOT IN (SELECT workspace_id FROM workspace_tags tag
                 WHERE tag.name = {key} AND tag.binding IS NOT NULL))"
        ));
    }
    for (column, wanted) in [("name", &names), ("binding", &bindings)] {
        if !wanted.is_empty() {
            let (list, count) = (filter.texts(wanted), filter.number(wanted.len() as i64));
            filter.and(format!(
                "id IN (SELECT workspace_id FROM workspace_tags tag WHERE tag.{column} IN ({list})
                 GROUP BY workspace_id HAVING COUNT(DISTINCT tag.{column}) = {count})"
            ));
        }
    }
    if !search.excluded_tags.is_empty() {
        let list = filter.texts(&search.excluded_tags);
        filter.and(format!(
            "NOT EXISTS (SELECT 1 FROM workspace_tags tag
             WHERE workspace_id = workspaces.id AND tag.name IN ({list}))"
        ));
    }
}

pub async fn state_consumers(
    db: &mut Db,
    workspace: &Workspace,
    page: Page,
) -> Result<Listing<Workspace>> {
    let mut filter = Filter::default();
    filter.and_in("id", &workspace.settings.state_consumers);
    db.filtered_page("workspaces", &filter, "name", page).await
}
