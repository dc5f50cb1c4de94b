//! The module registry protocol, `modules.v1`, and a job's report of what it has fetched.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::path::ModulePath;
use crate::protocol::MODULES_PATH;
use crate::server::authz::Action;
use crate::server::base::{Context, Download, MAX_AGENT_DOCUMENT_BYTES, Result, UrlPurpose};
use crate::server::features::registry::service;
use crate::server::http::{Client, Grant, Named, Need, Route, read_json, signed_path};

pub fn routes() -> Vec<Route> {
    let reader = Need::OnSite(Action::ReadModules);
    let at = |rest| format!("{MODULES_PATH}{{namespace}}/{{name}}/{{provider}}/{rest}");
    vec![
        Route::get(&at("versions"), reader, versions),
        Route::get(&at("{version}"), reader, describe),
        Route::get(&at("{version}/download"), reader, locate),
        Route::get(&signed_path(UrlPurpose::DownloadModule), Need::SignedUrl, download),
        Route::put(&signed_path(UrlPurpose::JobModuleList), Need::SignedUrl, take_report),
    ]
}

async fn versions(context: Context, Named(path): Named<ModulePath>) -> Result<Json<Value>> {
    let entry = path.find(&context).await?;
    let versions = Vec::from_iter(entry.published().map(|it| json!({"version": it.version})));
    let source = format!("{}/{}", path.namespace(), entry.module.title());
    Ok(Json(json!({"modules": [{"source": source, "versions": versions}]})))
}

/// The engines never ask for this. It is what the public registry says about a version.
async fn describe(context: Context, Named(path): Named<ModulePath>) -> Result<Json<Value>> {
    let entry = path.find(&context).await?;
    let (module, version) = (&entry.module, entry.published_version(&path.version)?);
    let mut root = json!(service::manual_of(&context, version).await?);
    (root["name"], root["path"]) = (json!(module.name), json!(""));
    Ok(Json(json!({
        "id": format!("{}/{}/{}", path.namespace(), module.title(), version.version),
        "namespace": path.namespace(),
        "name": module.name,
        "provider": module.provider,
        "version": version.version,
        "published_at": version.package.as_ref().map(|package| package.published_at),
        "root": root,
        "versions": Vec::from_iter(entry.published().map(|it| &it.version)),
    })))
}

/// The engines send no token for the archive, so its URL is signed.
async fn locate(
    context: Context,
    client: Client,
    Named(path): Named<ModulePath>,
) -> Result<impl IntoResponse> {
    let entry = path.find(&context).await?;
    let id = &entry.published_version(&path.version)?.id;
    let url = client.signed_url(UrlPurpose::DownloadModule, id.as_str());
    Ok((StatusCode::NO_CONTENT, [("x-terraform-get", format!("{url}?archive=tar.gz"))]))
}

async fn download(context: Context, Named(grant): Grant) -> Result<Download> {
    let version = context.signer.verify(UrlPurpose::DownloadModule, &grant)?;
    service::open_archive(&context, &version).await
}

async fn take_report(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    let job = context.signer.verify(UrlPurpose::JobModuleList, &grant)?;
    service::record_fetched(&context, &job, read_json(body, MAX_AGENT_DOCUMENT_BYTES).await?).await
}
