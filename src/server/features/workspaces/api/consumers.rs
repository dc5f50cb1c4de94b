//! The workspaces whose runs may read another's state.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode};

use crate::protocol::WorkspaceId;
use crate::server::base::Result;
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::jsonapi::{self, Document, Identifier, Paging};
use crate::server::http::{Asker, Need, Params, Route, Shared, Subject, harmless};
use crate::server::model::Access;

pub fn routes() -> Vec<Route> {
    let path = "/workspaces/{workspace}/relationships/remote-state-consumers";
    let admin = Need::Right(Access::Admin);
    vec![
        Route::get(path, Need::Right(Access::Read), list),
        Route::post(path, admin, change),
        Route::patch(path, admin, change),
        Route::delete(path, admin, change),
    ]
}

/// Of a consumer that the caller may not read, an admin still needs to know the id and the name.
async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let mut consumers = control.store.read().workspaces(&workspace.organization).await?;
    consumers.retain(|found| workspace.settings.state_consumers.contains(&found.id));
    consumers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(paging.document(paging.select(consumers), |found| {
        match caller.may(Access::Read, &found.name) {
            true => workspace_resource(found, &caller),
            false => serde_json::json!({
                "type": "workspaces", "id": found.id, "attributes": {"name": found.name},
            }),
        }
    }))
}

async fn change(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<WorkspaceId>> = jsonapi::data(body, &harmless::NOTHING).await?;
    let updated = control.update_workspace(&caller, &workspace.id, |settings| {
        jsonapi::relate(&mut settings.state_consumers, &method, named.into_iter().map(|it| it.id));
        Ok(())
    });
    updated.await.map(|_| StatusCode::NO_CONTENT)
}
