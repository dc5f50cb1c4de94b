//! The API's routes for configuration versions, and the signed URLs of their archives.

use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;

use super::documents::{configuration_resource, uploadable};
use super::service::{self, NewConfiguration};
use crate::protocol::RunId;
use crate::server::authz::{Action, Principal, note_disclosure};
use crate::server::base::{
    ConfigurationId, Context, Download, Failure, MAX_CONFIGURATION_BYTES, MAX_DOCUMENT_BYTES,
    Result, UrlPurpose,
};
use crate::server::features::runs;
use crate::server::http::jsonapi::{self, Created, Document, Paging};
use crate::server::http::{
    Client, Grant, Named, Need, Params, Route, Target, Tolerated, chunks, is_go_client, redirect,
    signed_path,
};
use crate::server::model::Workspace;

const TOLERATED_IN_CONFIGURATION: Tolerated = Tolerated { any: &["status"], only: &[] };

pub fn routes() -> Vec<Route> {
    let planner = Need::On(Action::QueueRun, Target::WORKSPACE);
    let reader = Need::On(Action::ReadWorkspace, Target::CONFIGURATION);
    let downloader = |target| Need::On(Action::DownloadConfiguration, target);
    let all = "/workspaces/{workspace}/configuration-versions";
    vec![
        Route::get(all, Need::On(Action::ReadWorkspace, Target::WORKSPACE), list)
            .including("configuration-versions"),
        Route::post(all, planner, create),
        Route::get(
            "/configuration-versions/{configuration}/download",
            downloader(Target::CONFIGURATION),
            download,
        ),
        Route::get(
            "/runs/{run}/configuration-version/download",
            downloader(Target::RUN),
            download_of_run,
        ),
        Route::get("/configuration-versions/{configuration}", reader, read)
            .including("configuration-versions"),
    ]
}

pub fn signed_routes() -> Vec<Route> {
    vec![
        Route::put(
            &signed_path(UrlPurpose::UploadConfiguration),
            Need::SignedUrl,
            upload_configuration,
        ),
        Route::get(&signed_path(UrlPurpose::DownloadConfiguration), Need::SignedUrl, send_archive),
    ]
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

async fn list(
    context: Context,
    workspace: Workspace,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let found = service::list_configurations(&context, &workspace.id, paging.page()).await?;
    Ok(paging.document(found, configuration_resource))
}

async fn download(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(id): Named<ConfigurationId>,
) -> Result<Response> {
    service::get_configuration(&context, &id)
        .await?
        .archive
        .ok_or_else(|| Failure::not_found("upload"))?;
    note_disclosure(&context, &principal, "configuration-version.download", &id, &workspace).await;
    Ok(redirect(client.signed_url(UrlPurpose::DownloadConfiguration, id.as_str())))
}

async fn download_of_run(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(run): Named<RunId>,
) -> Result<Response> {
    let id = runs::service::get_run(&context, &run).await?.configuration;
    download(context, principal, workspace, client, Named(id)).await
}

async fn send_archive(context: Context, Named(grant): Grant) -> Result<Download> {
    let id = context.signer.verify(UrlPurpose::DownloadConfiguration, &grant)?;
    service::open_archive(&context, &id).await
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
