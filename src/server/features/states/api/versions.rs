//! The API's routes for state versions.

use axum::body::Body;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream;
use serde::Deserialize;

use crate::protocol::Phase;
use crate::server::authz::{Action, Principal, authorize, find_workspace, may, note_disclosure};
use crate::server::base::{
    Context, Failure, MAX_INLINE_STATE_BYTES, Page, Result, StateVersionId, UrlPurpose,
};
use crate::server::features::states::documents::{
    downloadable, uploadable, version_resource, with_only_outputs,
};
use crate::server::features::states::service::{self, Announcement};
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Paging};
use crate::server::http::{
    Client, NOTHING_TOLERATED, Named, Need, Params, Route, Target, Tolerated, redirect,
};
use crate::server::model::{StateStatus, StateVersion, Workspace, run_of};

const MAX_LINEAGE_BYTES: usize = 256;
/// These exact words make a CLI repeat its request with the state in it.
const SEND_INLINE: &str = "param is missing or the value is empty: state";
/// These members repeat what the state file says, or the run that the token names.
const TOLERATED_IN_STATE_VERSION: Tolerated =
    Tolerated { any: &["json-state", "json-state-outputs", "run", "terraform-version"], only: &[] };

pub fn routes() -> Vec<Route> {
    let on_workspace = |action| Need::On(action, Target::WORKSPACE);
    let on_version = |action| Need::On(action, Target::STATE_VERSION);
    let (all, latest) =
        ("/workspaces/{workspace}/state-versions", "/workspaces/{workspace}/current-state-version");
    vec![
        Route::get(latest, on_workspace(Action::ReadSensitiveOutputs), current)
            .including("state-versions"),
        Route::get("/state-versions/{state}", on_version(Action::ReadState), read)
            .including("state-versions"),
        Route::get("/state-versions", Need::User, list_by_name)
            .taking(&["filter[organization][name]", "filter[status]", "filter[workspace][name]"])
            .including("state-versions"),
        Route::get(all, on_workspace(Action::ReadStateHistory), list)
            .taking(&["filter[status]"])
            .including("state-versions"),
        Route::post(all, on_workspace(Action::WriteState), create),
        Route::patch(all, on_workspace(Action::RollBackState), roll_back),
        Route::get(
            "/applies/{apply}/errored-state",
            Need::On(Action::ReadStateHistory, Target::APPLY),
            errored_state,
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

    /// Decodes `state`. White space is ignored, since the `base64` command breaks its lines.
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
        let stored = service::deliver_state(&context, &version, file).await?;
        return Ok(jsonapi::created(version_resource(&stored)));
    }
    // A CLI shows only the status code of a refused upload, but the reason for a refused inline
    // state. So it is asked to send inline a state that will be refused.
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
    let version = service::roll_back_state(&context, &principal, &workspace.id, &to).await?;
    Ok(jsonapi::created(version_resource(&version)))
}

async fn current(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    service::note_read(&context, &principal, &workspace).await;
    let version = service::current_state(&context, &workspace).await?;
    note_disclosure(&context, &principal, "state-version.read", &version.id, &workspace).await;
    if !may(&principal, Action::ReadState, &workspace) {
        return Ok(jsonapi::one(with_only_outputs(&version, &client)));
    }
    described(&context, &principal, &workspace, &version, &client).await
}

/// Only a script gets the summary. It means reading the whole file, which the others do themselves.
async fn described(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    version: &StateVersion,
    client: &Client,
) -> Result<Document> {
    let mut resource = downloadable(version, client);
    let is_script = client.cli.is_none() && !client.is_outrider && principal.person().is_ok();
    if is_script && version.blob.is_some() {
        // A file that cannot be summed up must still be there to download.
        let contents = service::read_contents(context, principal, workspace, &version.id).await;
        resource.attributes.summary = contents.ok().map(Into::into);
    }
    Ok(jsonapi::one(resource))
}

/// Leads to the last state that an apply wrote and that was set aside.
async fn errored_state(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(apply): Named<String>,
) -> Result<Response> {
    let run = Some(run_of(Phase::Apply, &apply)?);
    let version = service::list_versions(&context, &workspace.id, StateStatus::SetAside, Page::ALL);
    let version = version.await?.items.into_iter().find(|version| version.run == run);
    let id = version.ok_or_else(|| Failure::not_found("set-aside state of this apply"))?.id;
    note_disclosure(&context, &principal, "state-version.read", &id, &workspace).await;
    Ok(redirect(client.signed_url(UrlPurpose::DownloadState, id.as_str())))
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
    // A job may read only the current version and those that it wrote.
    if workspace.current_state.as_ref() != Some(&id) && !is_own {
        authorize(&principal, Action::ReadStateHistory, &workspace)?;
    }
    note_disclosure(&context, &principal, "state-version.read", &id, &workspace).await;
    described(&context, &principal, &workspace, &version, &client).await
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
