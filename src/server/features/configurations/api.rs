//! The API's routes for configuration versions, and the signed URL of their upload.

use axum::body::Body;
use axum::http::HeaderMap;
use serde::Deserialize;

use super::documents::{configuration_resource, uploadable};
use super::service::{self, NewConfiguration};
use crate::server::authz::{Action, Principal};
use crate::server::base::{
    ConfigurationId, Context, Failure, MAX_CONFIGURATION_BYTES, MAX_DOCUMENT_BYTES, Result,
    UrlPurpose,
};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{
    Client, Grant, Named, Need, Route, Target, Tolerated, chunks, is_go_client, signed_path,
};
use crate::server::model::Workspace;

const TOLERATED_IN_CONFIGURATION: Tolerated = Tolerated { any: &["status"], only: &[] };

pub fn routes() -> Vec<Route> {
    let planner = Need::On(Action::QueueRun, Target::WORKSPACE);
    let reader = Need::On(Action::ReadWorkspace, Target::CONFIGURATION);
    vec![
        Route::post("/workspaces/{workspace}/configuration-versions", planner, create),
        Route::get("/configuration-versions/{configuration}", reader, read)
            .including("configuration-versions"),
    ]
}

pub fn signed_routes() -> Vec<Route> {
    let path = signed_path(UrlPurpose::UploadConfiguration);
    vec![Route::put(&path, Need::SignedUrl, upload_configuration)]
}

async fn create(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Attributes {
        speculative: Option<bool>,
        provisional: Option<bool>,
        auto_queue_runs: Option<bool>,
    }
    let attributes: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_CONFIGURATION).await?;
    let new = NewConfiguration {
        speculative: attributes.speculative == Some(true),
        provisional: attributes.provisional == Some(true),
        auto_queue: attributes.auto_queue_runs != Some(false),
    };
    let configuration =
        service::create_configuration(&context, &principal, &workspace.id, new).await?;
    Ok(jsonapi::created(uploadable(&configuration, &client)))
}

async fn read(context: Context, Named(id): Named<ConfigurationId>) -> Result<Document> {
    let configuration = service::get_configuration(&context, &id).await?;
    match configuration.error {
        Some(error) => Err(Failure::invalid(format!("the upload failed: {error}"))),
        None => Ok(jsonapi::one(configuration_resource(&configuration))),
    }
}

async fn upload_configuration(
    context: Context,
    Named(grant): Grant,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let id = context.signer.verify(UrlPurpose::UploadConfiguration, &grant)?;
    let announced = service::get_configuration(&context, &id).await?;
    let archive = chunks(body, "the configuration", MAX_CONFIGURATION_BYTES);
    // A CLI shows only the status code of a refused upload, so it gets the reason from `read`.
    let reports_later = is_go_client(&headers);
    service::upload_configuration(&context, &announced, archive, reports_later).await
}
