//! Configuration versions: the uploads from which runs are planned.

use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::jsonapi::{self, Created};
use crate::protocol::WorkspaceId;
use crate::server::api::body::Named;
use crate::server::api::client::Client;
use crate::server::api::{Document, Shared};
use crate::server::failure::{Failure, Result};
use crate::server::settings::MAX_DOCUMENT_BYTES;
use crate::server::signing::Right;
use crate::server::store::{Configuration, ConfigurationId};

fn resource(configuration: &Configuration, client: &Client) -> Value {
    let pending = configuration.archive.is_none();
    let upload_url = || client.signed_url(Right::UploadConfiguration, configuration.id.as_str());
    json!({
        "type": "configuration-versions",
        "id": configuration.id,
        "attributes": {
            "status": if pending { "pending" } else { "uploaded" },
            "speculative": configuration.speculative,
            "auto-queue-runs": false,
            "upload-url": pending.then(upload_url),
        },
    })
}

pub async fn create(
    State(control): Shared,
    client: Client,
    Named(workspace): Named<WorkspaceId>,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Attributes {
        speculative: Option<bool>,
        auto_queue_runs: Option<bool>,
    }
    let attributes: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES).await?;
    if attributes.auto_queue_runs == Some(true) {
        let detail = "`auto-queue-runs` is not supported; upload, then POST /api/v2/runs";
        return Err(Failure::invalid(detail));
    }
    let mut change = control.change(&workspace).await?;
    let configuration = Configuration {
        id: ConfigurationId::random(),
        workspace,
        speculative: attributes.speculative == Some(true),
        archive: None,
        error: None,
        first_run: None,
    };
    change.db.save_configuration(&configuration).await?;
    change.commit().await?;
    Ok(jsonapi::created(resource(&configuration, &client)))
}

pub async fn read(
    State(control): Shared,
    client: Client,
    Named(id): Named<ConfigurationId>,
) -> Result<Document> {
    let configuration = control.store.read().configuration(&id).await?;
    match configuration.error {
        Some(error) => Err(Failure::invalid(format!("the upload failed: {error}"))),
        None => Ok(jsonapi::one(resource(&configuration, &client))),
    }
}
