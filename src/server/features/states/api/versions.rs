//! State versions.

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream;
use serde::Deserialize;

use crate::server::authz::{Action, Principal, authorize, find_workspace, note_disclosure};
use crate::server::base::{Context, Failure, MAX_INLINE_STATE_BYTES, Result, StateVersionId};
use crate::server::features::states::documents::{downloadable, uploadable, version_resource};
use crate::server::features::states::service::{self, Announcement};
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Paging};
use crate::server::http::{
    Client, NOTHING_TOLERATED, Named, Need, Params, Route, Target, Tolerated,
};
use crate::server::model::{StateStatus, Workspace};

const MAX_LINEAGE_BYTES: usize = 256;
/// These exact words make a CLI repeat its request with the state in it.
const SEND_INLINE: &str = "param is missing or the value is empty: state";
/// The file says all of this, and the token says which run writes it.
pub const TOLERATED_IN_STATE_VERSION: Tolerated =
    Tolerated { any: &["json-state", "json-state-outputs", "run", "terraform-version"], only: &[] };

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/workspaces/{workspace}/current-state-version",
            Need::On(Action::ReadState, Target::WORKSPACE),
            current,
        )
        .including("state-versions"),
        Route::get(
            "/state-versions/{state}",
            Need::On(Action::ReadState, Target::STATE_VERSION),
            read,
        )
        .including("state-versions"),
        Route::get("/state-versions", Need::User, list_by_name)
            .taking(&["filter[organization][name]", "filter[status]", "filter[workspace][name]"])
            .including("state-versions"),
        Route::get(
            "/workspaces/{workspace}/state-versions",
            Need::On(Action::ReadStateHistory, Target::WORKSPACE),
            list,
        )
        .taking(&["filter[status]"])
        .including("state-versions"),
        Route::post(
            "/workspaces/{workspace}/state-versions",
            Need::On(Action::WriteState, Target::WORKSPACE),
            create,
        ),
        Route::patch(
            "/workspaces/{workspace}/state-versions",
            Need::On(Action::RollBackState, Target::WORKSPACE),
            roll_back,
        ),
    ]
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
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    body: Body,
) -> Result<Created> {
    let attributes: Attributes =
        jsonapi::attributes(body, MAX_INLINE_STATE_BYTES, &TOLERATED_IN_STATE_VERSION).await?;
    let (announcement, inline) = (attributes.announcement(&client)?, attributes.inline_file()?);
    let version =
        service::announce_state(&context, &principal, &workspace.id, announcement).await?;
    if let Some(file) = inline {
        let file = stream::iter([Ok(file.into())]);
        return Ok(jsonapi::created(version_resource(
            &service::deliver_state(&context, &version, file).await?,
        )));
    }
    // Of a refused upload a CLI shows only the number; of a refused inline state, the reason.
    if client.cli.is_some() && service::will_be_set_aside(&context, &version).await? {
        return Err(Failure::invalid(SEND_INLINE));
    }
    Ok(jsonapi::created(uploadable(&version, &client)))
}

async fn roll_back(
    context: Context,
    principal: Principal,
    workspace: Workspace,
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
    let request: Request = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let to = request.relationships.rollback_state_version.data.id;
    Ok(jsonapi::created(version_resource(
        &service::roll_back_state(&context, &principal, &workspace.id, &to).await?,
    )))
}

async fn current(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    let version = service::current_state(&context, &workspace).await?;
    note_disclosure(&context, &principal, "state-version.read", &version.id, &workspace).await;
    Ok(jsonapi::one(downloadable(&version, &client)))
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(id): Named<StateVersionId>,
) -> Result<Document> {
    let version = service::get_version(&context, &id).await?;
    let is_own = principal.job().is_some_and(|job| version.job.as_ref() == Some(&job.id));
    // A job has no use for the history.
    if workspace.current_state.as_ref() != Some(&id) && !is_own {
        authorize(&principal, Action::ReadStateHistory, &workspace)?;
    }
    note_disclosure(&context, &principal, "state-version.read", &id, &workspace).await;
    Ok(jsonapi::one(downloadable(&version, &client)))
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[status]")]
    status: Option<StateStatus>,
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let status = filter.status.unwrap_or(StateStatus::Finalized);
    let versions = service::list_versions(&context, &workspace.id, status, paging.page()).await?;
    note_disclosure(&context, &principal, "workspace.read-states", &workspace.id, &workspace).await;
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
    context: Context,
    principal: Principal,
    client: Client,
    Params(names): Params<Names>,
    paging: Params<Paging>,
    filter: Params<Filter>,
) -> Result<Document> {
    let found = find_workspace(&context, &principal, &names.organization, &names.workspace).await?;
    authorize(&principal, Action::ReadStateHistory, &found)?;
    list(context, principal, found, client, paging, filter).await
}
