//! The API's routes for a state's outputs, which serve `terraform output`.

use crate::server::authz::{Action, Principal, note_disclosure};
use crate::server::base::{Context, Failure, Result};
use crate::server::features::states::documents::{
    cue_to_download, output_resource, output_resources, parse_output_id,
};
use crate::server::features::states::service;
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Client, Named, Need, Route, Target};
use crate::server::model::{STATE_OPAQUE, Workspace};

const OUTPUT: Target = Target::Id("output", |context, id| {
    Box::pin(async { Ok(service::get_version(context, &parse_output_id(id)?.0).await?.workspace) })
});

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let reveal = Need::On(Action::ReadSensitiveValues, OUTPUT);
    vec![
        Route::get("/workspaces/{workspace}/current-state-version-outputs", reader, list),
        Route::get("/state-version-outputs/{output}", reveal, read),
    ]
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    let Some(version) = &workspace.current_state else {
        return Ok(jsonapi::all::<()>([]));
    };
    match service::outputs_for(&context, &principal, &workspace, version).await {
        Err(failure) if failure.code == Some(STATE_OPAQUE) && client.cli.is_some() => {
            Ok(jsonapi::all([cue_to_download(version)]))
        }
        outputs => Ok(jsonapi::all(output_resources(version, outputs?))),
    }
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<String>,
) -> Result<Document> {
    let (version, name) = parse_output_id(&id)?;
    let output = service::read_outputs(&context, &version).await?.remove(&name);
    let output = output.ok_or_else(|| Failure::not_found("output"))?;
    note_disclosure(&context, &principal, "state-version.read-output", &version, &workspace).await;
    Ok(jsonapi::one(output_resource(&version, name, output, true)))
}
