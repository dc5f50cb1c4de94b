//! Configuration versions: the uploads from which runs are planned.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::harmless;
use super::jsonapi::{self, Created};
use crate::server::api::body::Named;
use crate::server::api::client::Client;
use crate::server::api::{Asker, Document, Need, Route, Shared, Subject};
use crate::server::control::NewConfiguration;
use crate::server::failure::{Failure, Result};
use crate::server::settings::MAX_DOCUMENT_BYTES;
use crate::server::signing::Right;
use crate::server::store::{Access, Configuration, ConfigurationId};

pub fn routes() -> Vec<Route> {
    let (may_read, may_plan) = (Need::Right(Access::Read), Need::Right(Access::Plan));
    vec![
        Route::post("/workspaces/{workspace}/configuration-versions", may_plan, create),
        Route::get("/configuration-versions/{configuration}", may_read, read)
            .including("configuration-versions"),
    ]
}

pub(super) fn resource(configuration: &Configuration) -> Value {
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
    let mut resource = resource(&configuration);
    resource["attributes"]["upload-url"] =
        client.signed_url(Right::UploadConfiguration, configuration.id.as_str()).into();
    Ok(jsonapi::created(resource))
}

async fn read(State(control): Shared, Named(id): Named<ConfigurationId>) -> Result<Document> {
    let configuration = control.store.read().configuration(&id).await?;
    match configuration.error {
        Some(error) => Err(Failure::invalid(format!("the upload failed: {error}"))),
        None => Ok(jsonapi::one(resource(&configuration))),
    }
}
