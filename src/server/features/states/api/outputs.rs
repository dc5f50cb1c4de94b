//! The API's routes for a state's outputs, which serve `terraform output`.

use crate::server::authz::{Action, Principal, may, note_disclosure};
use crate::server::base::{Context, Failure, Result, StateVersionId};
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
    let reader = Need::On(Action::ReadOutputs, Target::WORKSPACE);
    let historian = Need::On(Action::ReadStateHistory, Target::STATE_VERSION);
    let reveal = Need::On(Action::ReadSensitiveOutputs, OUTPUT);
    vec![
        Route::get("/workspaces/{workspace}/current-state-version-outputs", reader, list),
        Route::get("/state-versions/{state}/outputs", historian, list_of_version),
        Route::get("/state-version-outputs/{output}", reveal, read),
    ]
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    service::note_read(&context, &principal, &workspace).await;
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

async fn list_of_version(context: Context, Named(id): Named<StateVersionId>) -> Result<Document> {
    Ok(jsonapi::all(output_resources(&id, service::read_outputs(&context, &id).await?)))
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<String>,
) -> Result<Document> {
    let (version, name) = parse_output_id(&id)?;
    let is_current = workspace.current_state.as_ref() == Some(&version);
    if !is_current && !may(&principal, Action::ReadStateHistory, &workspace) {
        let detail = "a run reads only current outputs, and the state has changed; plan again";
        return Err(Failure::forbidden(detail));
    }
    let output = service::read_outputs(&context, &version).await?.remove(&name);
    let output = output.ok_or_else(|| Failure::not_found("output"))?;
    note_disclosure(&context, &principal, "state-version.read-output", &version, &workspace).await;
    Ok(jsonapi::one(output_resource(&version, name, output, true)))
}
