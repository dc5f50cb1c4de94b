//! State versions.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::authz::Caller;
use crate::server::base::{Failure, MAX_INLINE_STATE_BYTES, Result, Right, StateVersionId};
use crate::server::features::states::service::Announcement;
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Paging, link};
use crate::server::http::{Asker, Client, Named, Need, Params, Route, Shared, Subject, harmless};
use crate::server::model::{Access, StateStatus, StateVersion};

const MAX_LINEAGE_BYTES: usize = 256;
/// These exact words make a CLI repeat its request with the state in it.
const SEND_INLINE: &str = "param is missing or the value is empty: state";

pub fn routes() -> Vec<Route> {
    let reader = Need::RightOrStateReader(Access::Plan);
    vec![
        Route::get("/workspaces/{workspace}/current-state-version", reader, current)
            .including("state-versions"),
        Route::get("/state-versions/{state}", reader, read).including("state-versions"),
        Route::get("/state-versions", Need::User, list_by_name)
            .taking(&["filter[organization][name]", "filter[status]", "filter[workspace][name]"])
            .including("state-versions"),
        Route::get("/workspaces/{workspace}/state-versions", Need::Right(Access::Plan), list)
            .taking(&["filter[status]"])
            .including("state-versions"),
        Route::post("/workspaces/{workspace}/state-versions", Need::StateWriter, create),
        Route::patch(
            "/workspaces/{workspace}/state-versions",
            Need::Right(Access::Apply),
            roll_back,
        ),
    ]
}

fn resource(version: &StateVersion) -> Value {
    let mut relationships = json!({"workspace": link("workspaces", version.workspace.as_str())});
    if let Some(run) = &version.run {
        relationships["run"] = link("runs", run.as_str());
    }
    json!({
        "type": "state-versions",
        "id": version.id,
        "attributes": {
            "status": version.status,
            "created-at": version.created_at,
            "created-by-name": version.created_by.name,
            "serial": version.serial,
            "lineage": version.lineage,
            "md5": version.md5,
            "size": version.size,
            "set-aside-reason": version.set_aside_because,
        },
        "relationships": relationships,
    })
}

pub fn downloadable(version: &StateVersion, client: &Client) -> Value {
    let mut resource = resource(version);
    if version.status != StateStatus::Pending {
        let url = client.signed_url(Right::DownloadState, version.id.as_str());
        resource["attributes"]["hosted-state-download-url"] = url.into();
    }
    resource
}

#[derive(Default, Deserialize)]
struct Attributes {
    serial: Option<u64>,
    md5: Option<String>,
    lineage: Option<String>,
    intermediate: Option<bool>,
    force: Option<bool>,
    /// The file itself, in base64.
    state: Option<String>,
}

impl Attributes {
    fn announcement(&self, client: &Client) -> Result<Announcement> {
        let is_md5 =
            |md5: &&String| md5.len() == 32 && md5.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (Some(serial), Some(md5)) = (self.serial, self.md5.as_ref().filter(is_md5)) else {
            return Err(Failure::invalid(
                "a state version needs its `serial`, and its `md5` in hex",
            ));
        };
        if self.lineage.as_ref().is_some_and(|lineage| lineage.len() > MAX_LINEAGE_BYTES) {
            return Err(Failure::invalid(format!(
                "a `lineage` has at most {MAX_LINEAGE_BYTES} bytes"
            )));
        }
        Ok(Announcement {
            serial,
            md5: md5.to_ascii_lowercase(),
            lineage: self.lineage.clone().filter(|lineage| !lineage.is_empty()),
            intermediate: self.intermediate == Some(true),
            force: self.force == Some(true),
            cli: client.cli,
        })
    }

    /// `base64` breaks its lines, which is no error.
    fn inline_file(self) -> Result<Option<Vec<u8>>> {
        let Some(mut text) = self.state.filter(|text| !text.is_empty()) else { return Ok(None) };
        text.retain(|c| !c.is_ascii_whitespace());
        BASE64_STANDARD
            .decode(text)
            .map(Some)
            .map_err(|_| Failure::invalid("`state` is not base64"))
    }
}

async fn create(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    body: Body,
) -> Result<Created> {
    let attributes: Attributes =
        jsonapi::attributes(body, MAX_INLINE_STATE_BYTES, &harmless::STATE_VERSION).await?;
    let (announcement, inline) = (attributes.announcement(&client)?, attributes.inline_file()?);
    let version = control.announce_state(&caller, &workspace.id, announcement).await?;
    if let Some(file) = inline {
        let file = control.store.blobs().put(stream::iter([Ok(file.into())])).await?;
        return Ok(jsonapi::created(resource(&control.deliver_state(&version, file).await?)));
    }
    // Of a refused upload a CLI shows only the number; of a refused inline state, the reason.
    if client.cli.is_some() && control.will_be_set_aside(&version).await? {
        return Err(Failure::invalid(SEND_INLINE));
    }
    let mut resource = resource(&version);
    let url = |right| Value::from(client.signed_url(right, version.id.as_str()));
    resource["attributes"]["hosted-state-upload-url"] = url(Right::UploadState);
    resource["attributes"]["hosted-json-state-upload-url"] = url(Right::UploadJsonState);
    Ok(jsonapi::created(resource))
}

async fn roll_back(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    body: Body,
) -> Result<Created> {
    #[derive(Deserialize)]
    struct Request {
        relationships: Relationships,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Relationships {
        rollback_state_version: Data<Identifier<StateVersionId>>,
    }
    let request: Request = jsonapi::data(body, &harmless::NOTHING).await?;
    let to = request.relationships.rollback_state_version.data.id;
    Ok(jsonapi::created(resource(&control.roll_back_state(&caller, &workspace.id, &to).await?)))
}

async fn current(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
) -> Result<Document> {
    let version = control.current_state(&workspace).await?;
    control.note_disclosure(&caller, "state-version.read", &version.id, &workspace).await;
    Ok(jsonapi::one(downloadable(&version, &client)))
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    Named(id): Named<StateVersionId>,
) -> Result<Document> {
    let version = control.store.read().state_version(&id).await?;
    let is_own = matches!(&caller, Caller::Job(job) if version.job.as_ref() == Some(&job.id));
    // A job has no use for the history.
    if workspace.current_state.as_ref() != Some(&id) && !is_own {
        caller.person()?;
    }
    control.note_disclosure(&caller, "state-version.read", &id, &workspace).await;
    Ok(jsonapi::one(downloadable(&version, &client)))
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[status]")]
    status: Option<StateStatus>,
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let status = filter.status.unwrap_or(StateStatus::Finalized);
    let versions =
        control.store.read().state_versions(&workspace.id, status, paging.page()).await?;
    control.note_disclosure(&caller, "workspace.read-states", &workspace.id, &workspace).await;
    Ok(paging.document(versions, |version| downloadable(version, &client)))
}

#[derive(Deserialize)]
struct Names {
    #[serde(rename = "filter[organization][name]")]
    organization: String,
    #[serde(rename = "filter[workspace][name]")]
    workspace: String,
}

async fn list_by_name(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    Params(names): Params<Names>,
    paging: Params<Paging>,
    filter: Params<Filter>,
) -> Result<Document> {
    let found = control.find_workspace(&caller, &names.organization, &names.workspace).await?;
    caller.require(Access::Plan, &found.name)?;
    list(State(control), Extension(caller), Extension(found), client, paging, filter).await
}
