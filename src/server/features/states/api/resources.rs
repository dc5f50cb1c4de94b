//! The API's list of the resources in a workspace's current state.

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::features::states::documents::object_resource;
use crate::server::features::states::service::{self, Contents};
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{Need, Params, Route, Target};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadState, Target::WORKSPACE);
    vec![Route::get("/workspaces/{workspace}/resources", reader, list)]
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    service::note_read(&context, &principal, &workspace).await;
    let contents = match &workspace.current_state {
        Some(state) => service::read_contents(&context, &principal, &workspace, state).await?,
        None => Contents::default(),
    };
    let page = paging.select(contents.objects.into_iter().collect());
    Ok(paging.document(page, |object| object_resource(&workspace, object)))
}
