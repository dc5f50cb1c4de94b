//! Configuration versions: the uploads from which runs are planned.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service::NewConfiguration;
use crate::server::base::{
    ConfigurationId, Failure, MAX_CONFIGURATION_BYTES, MAX_DOCUMENT_BYTES, Result, Right,
};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{
    Asker, Client, Grant, Named, Need, Route, Shared, Subject, chunks, harmless, is_go_client,
    signed_path,
};
use crate::server::model::{Access, Configuration};

pub fn routes() -> Vec<Route> {
    let (may_read, may_plan) = (Need::Right(Access::Read), Need::Right(Access::Plan));
    vec![
        Route::post("/workspaces/{workspace}/configuration-versions", may_plan, create),
        Route::get("/configuration-versions/{configuration}", may_read, read)
            .including("configuration-versions"),
    ]
}

pub fn configuration_resource(configuration: &Configuration) -> Value {
    json!({
        "type": "configuration-versions",
        "id": configuration.id,
        "attributes": {
            "status": if configuration.archive.is_none() { "pending" } else { "uploaded" },
            "speculative": configuration.speculative,
            "provisional": configuration.provisional,
            "auto-queue-runs": configuration.queues_as.is_some(),
        },
    })
}

/// Only this answer has the upload URL, with which a reader could put code into another's run.
async fn create(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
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
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::CONFIGURATION).await?;
    let new = NewConfiguration {
        speculative: attributes.speculative == Some(true),
        provisional: attributes.provisional == Some(true),
        auto_queue: attributes.auto_queue_runs != Some(false),
    };
    let configuration = control.create_configuration(&caller, &workspace.id, new).await?;
    let mut resource = configuration_resource(&configuration);
    resource["attributes"]["upload-url"] =
        client.signed_url(Right::UploadConfiguration, configuration.id.as_str()).into();
    Ok(jsonapi::created(resource))
}

async fn read(State(control): Shared, Named(id): Named<ConfigurationId>) -> Result<Document> {
    let configuration = control.store.read().configuration(&id).await?;
    match configuration.error {
        Some(error) => Err(Failure::invalid(format!("the upload failed: {error}"))),
        None => Ok(jsonapi::one(configuration_resource(&configuration))),
    }
}

async fn upload_configuration(
    State(control): Shared,
    Named(grant): Grant,
    headers: HeaderMap,
    body: Body,
) -> Result<()> {
    let id = control.signer.verify(Right::UploadConfiguration, &grant)?;
    let announced = control.store.read().configuration(&id).await?;
    let archive = chunks(body, "the configuration", MAX_CONFIGURATION_BYTES);
    let archive = match control.store.blobs().put(archive).await {
        // A CLI shows no more than the number of a refusal here, so it is told when it asks next.
        Err(failure) if failure.is_disk_full() && is_go_client(&headers) => Err(failure.detail),
        stored => Ok(stored?),
    };
    control.deliver_configuration(&announced, archive).await
}

pub fn signed_routes() -> Vec<Route> {
    vec![Route::put(
        &signed_path(Right::UploadConfiguration),
        Need::SignedUrl,
        upload_configuration,
    )]
}
