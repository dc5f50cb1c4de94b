//! The module registry protocol, `modules.v1`, and a job's report of what it has fetched.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::path::ModulePath;
use crate::protocol::MODULES_PATH;
use crate::server::authz::Action;
use crate::server::base::{
    Context, Download, Failure, MAX_AGENT_DOCUMENT_BYTES, Page, Result, UrlPurpose,
};
use crate::server::features::registry::records::{Module, Version};
use crate::server::features::registry::service::{self, Entry, Search};
use crate::server::http::{Client, Grant, Named, Need, Params, Route, read_json, signed_path};

const MAX_LIMIT: u32 = 100;

pub fn routes() -> Vec<Route> {
    let reader = Need::OnSite(Action::ReadModules);
    let at = |rest| format!("{MODULES_PATH}{{namespace}}/{{name}}{rest}");
    vec![
        Route::get(&format!("{MODULES_PATH}search"), reader, search),
        Route::get(&at(""), reader, for_every_provider),
        Route::get(&at("/{provider}"), reader, describe),
        Route::get(&at("/{provider}/versions"), reader, versions),
        Route::get(&at("/{provider}/download"), reader, locate),
        Route::get(&at("/{provider}/{version}"), reader, describe),
        Route::get(&at("/{provider}/{version}/download"), reader, locate),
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

/// The version that the path names, or else the latest.
fn chosen<'a>(entry: &'a Entry, path: &ModulePath) -> Result<&'a Version> {
    match path.version.as_str() {
        "" => entry.latest().ok_or_else(|| Failure::not_found("published version")),
        version => entry.published_version(version),
    }
}

/// A version in the words of the public registry. Only other tools than the engines ask for those.
fn summary(namespace: &str, module: &Module, version: &Version) -> Value {
    json!({
        "id": format!("{namespace}/{}/{}", module.title(), version.version),
        "namespace": namespace,
        "name": module.name,
        "provider": module.provider,
        "version": version.version,
        "published_at": version.package.as_ref().map(|package| package.published_at),
    })
}

async fn describe(context: Context, Named(path): Named<ModulePath>) -> Result<Json<Value>> {
    let entry = path.find(&context).await?;
    let version = chosen(&entry, &path)?;
    let mut root = json!(service::manual_of(&context, version).await?);
    (root["name"], root["path"]) = (json!(entry.module.name), json!(""));
    let mut described = summary(path.namespace(), &entry.module, version);
    described["root"] = root;
    described["versions"] = entry.published().map(|it| it.version.as_str()).collect();
    Ok(Json(described))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    #[serde(default)]
    q: String,
    provider: Option<String>,
    #[serde(default)]
    offset: u32,
    limit: Option<u32>,
}

impl Query {
    async fn answer(&self, context: &Context, name: Option<&str>) -> Result<Json<Value>> {
        let (offset, size) = (self.offset, self.limit.unwrap_or(MAX_LIMIT).clamp(1, MAX_LIMIT));
        if !offset.is_multiple_of(size) {
            return Err(Failure::invalid("`offset` is a multiple of `limit`, as `next_offset` is"));
        }
        let search = Search { text: &self.q, name, provider: self.provider.as_deref() };
        let page = Page { number: (offset / size).saturating_add(1), size };
        let found = service::list_modules(context, &search, page).await?;
        let [_, namespace] = service::own_names(context).await?;
        let latest =
            found.items.iter().filter_map(|it| Some(summary(&namespace, &it.module, it.latest()?)));
        let next = Some(i64::from(offset) + i64::from(size)).filter(|next| *next < found.total);
        let meta = json!({"limit": size, "current_offset": offset, "next_offset": next});
        Ok(Json(json!({"meta": meta, "modules": Vec::from_iter(latest)})))
    }
}

async fn search(context: Context, Params(query): Params<Query>) -> Result<Json<Value>> {
    query.answer(&context, None).await
}

async fn for_every_provider(
    context: Context,
    Named(path): Named<ModulePath>,
    Params(query): Params<Query>,
) -> Result<Json<Value>> {
    service::modules_named(&context, path.namespace(), &path.name).await?;
    query.answer(&context, Some(&path.name)).await
}

/// The engines send no token for the archive, so its URL is signed.
async fn locate(
    context: Context,
    client: Client,
    Named(path): Named<ModulePath>,
) -> Result<impl IntoResponse> {
    let entry = path.find(&context).await?;
    let id = &chosen(&entry, &path)?.id;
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
