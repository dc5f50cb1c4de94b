//! Searches, saves and deletes projects.

use sqlx::query;

use crate::server::base::{
    Db, Filter, Listing, Page, ProjectId, Result, like_part, searchable, to_body,
};
use crate::server::model::{Project, Scope, Workspace};

/// A project must meet all that is set. Names are compared in any case.
#[derive(Default)]
pub struct ProjectSearch {
    pub id: Option<ProjectId>,
    pub names: Vec<String>,
    pub name_part: String,
    pub is_reversed: bool,
}

/// Searches the `known` projects, and those that hold a workspace in `scope`.
pub async fn search_projects(
    db: &mut Db,
    scope: &Scope,
    known: Vec<ProjectId>,
    search: &ProjectSearch,
    page: Page,
) -> Result<Listing<Project>> {
    let mut filter = Filter::default();
    if let Some(is_readable) = scope.condition(&mut filter, "held.id") {
        let known = filter.texts(known);
        filter.and(format!(
            "id IN ({known}) OR id IN (SELECT held.project_id FROM workspaces held WHERE {is_readable})"
        ));
    }
    if let Some(id) = &search.id {
        filter.and_in("id", [id]);
    }
    if !search.names.is_empty() {
        filter.and_in("lower_name", search.names.iter().map(|name| searchable(name)));
    }
    let part = filter.text(like_part(&search.name_part));
    filter.and(format!("lower_name LIKE {part} ESCAPE '!'"));
    let order = if search.is_reversed { "lower_name DESC" } else { "lower_name" };
    db.filtered_page("projects", &filter, order, page).await
}

pub async fn save_project(db: &mut Db, project: &Project) -> Result<()> {
    let upsert = query(
        "INSERT INTO projects (id, lower_name, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET lower_name = excluded.lower_name, body = excluded.body",
    );
    let upsert = upsert.bind(project.id.as_str()).bind(searchable(&project.name));
    db.execute(upsert.bind(to_body(project)?)).await
}

/// Deletes the project, with the grants on it and its links to variable sets.
pub async fn delete_project(db: &mut Db, id: &ProjectId) -> Result<()> {
    db.execute(query("DELETE FROM projects WHERE id = $1").bind(id.as_str())).await
}

pub async fn workspaces_in(db: &mut Db, id: &ProjectId) -> Result<Vec<Workspace>> {
    let mut filter = Filter::default();
    filter.and_in("project_id", [id]);
    db.workspaces_where(&filter).await
}
