//! The API's routes for modules and their versions. Clients still use the older ones, which have no
//! namespace.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::path::ModulePath;
use super::repository::{VcsRepo, conventional_names, given};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Listing, MAX_DOCUMENT_BYTES, Result, UrlPurpose};
use crate::server::features::registry::documents::{module_resource, version_resource};
use crate::server::features::registry::records::Version;
use crate::server::features::registry::service::{self, Entry, MAX_MODULE_BYTES, Search};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{
    Client, Grant, NOTHING_TOLERATED, Named, Need, Params, Route, Tolerated, chunks, signed_path,
};
use crate::server::model::Workspace;

const TOLERATED_IN_MODULE: Tolerated = Tolerated {
    any: &["namespace", "vcs-repo.display-identifier", "vcs-repo.organization-name"],
    only: &[
        ("no-code", "false"),
        ("no_code", "false"),
        ("registry-name", "private"),
        ("registry_name", "private"),
        ("vcs-repo.tags", "true"),
    ],
};
const FILTERS: &[&str] =
    &["q", "filter[provider]", "filter[registry_name]", "filter[organization_name]"];

pub fn routes() -> Vec<Route> {
    let (reader, publisher) =
        (Need::OnSite(Action::ReadModules), Need::OnSite(Action::PublishModules));
    let all = "/organizations/{org}/registry-modules";
    let at = |rest| format!("{all}/private/{{namespace}}/{{name}}{rest}");
    let deleting = |rest| format!("/registry-modules/actions/delete/{{org}}/{{name}}{rest}");
    vec![
        Route::get(all, reader, list).taking(FILTERS),
        Route::post(all, publisher, create),
        Route::post(&format!("{all}/vcs"), publisher, create),
        Route::delete(&at(""), publisher, delete_for_every_provider),
        Route::get(&at("/{provider}"), reader, read),
        Route::patch(&at("/{provider}"), publisher, update),
        Route::delete(&at("/{provider}"), publisher, delete),
        Route::get(&at("/{provider}/versions"), reader, list_versions),
        Route::post(&at("/{provider}/versions"), publisher, create_version),
        Route::get(&at("/{provider}/version"), reader, read_version).taking(&["module_version"]),
        Route::delete(&at("/{provider}/{version}"), publisher, delete_version),
        Route::post("/registry-modules", publisher, create),
        Route::get("/registry-modules/{module}", reader, read),
        Route::get("/registry-modules/{module}/versions", reader, list_versions),
        Route::get("/registry-modules/show/{org}/{name}/{provider}", reader, read),
        Route::post(
            "/registry-modules/{org}/{name}/{provider}/versions",
            publisher,
            create_version,
        ),
        Route::post(&deleting(""), publisher, delete_for_every_provider),
        Route::post(&deleting("/{provider}"), publisher, delete),
        Route::post(&deleting("/{provider}/{version}"), publisher, delete_version),
    ]
}

pub fn signed_routes() -> Vec<Route> {
    vec![Route::put(&signed_path(UrlPurpose::UploadModule), Need::SignedUrl, upload)]
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    q: String,
    #[serde(rename = "filter[provider]")]
    provider: String,
    #[serde(rename = "filter[registry_name]")]
    registry: String,
    #[serde(rename = "filter[organization_name]")]
    organization: String,
}

async fn list(
    context: Context,
    principal: Principal,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(filters): Params<Filters>,
) -> Result<Document> {
    let provider = Some(filters.provider.as_str()).filter(|it| !it.is_empty());
    let search = Search { text: &filters.q, provider, name: None };
    let asks_for_ours = ["", "private"].contains(&filters.registry.as_str())
        && ["", &organization].contains(&filters.organization.as_str());
    let found = if asks_for_ours {
        service::list_modules(&context, &search, paging.page()).await?
    } else {
        Listing { items: Vec::new(), total: 0 }
    };
    Ok(paging.document(found, |entry| module_resource(entry, &principal)))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Attributes {
        name: Option<String>,
        provider: Option<String>,
        vcs_repo: Option<VcsRepo>,
    }
    let new: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_MODULE).await?;
    let source = new.vcs_repo.map(|it| it.over(None)).transpose()?;
    let (name, provider) = source.as_ref().and_then(conventional_names).unzip();
    let (Some(name), Some(provider)) =
        (new.name.or(name.map(str::to_owned)), new.provider.or(provider.map(str::to_owned)))
    else {
        return Err(Failure::invalid(
            "give the module's `name` and `provider`, or a repository named terraform-PROVIDER-NAME",
        ));
    };
    let module = service::create_module(&context, &principal, name, provider, source).await?;
    let entry = Entry { module, versions: Vec::new() };
    Ok(jsonapi::created(module_resource(&entry, &principal)))
}

async fn update(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
    body: Body,
) -> Result<Document> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        #[serde(default, rename = "vcs-repo", alias = "vcs_repo", deserialize_with = "given")]
        repository: Option<Option<VcsRepo>>,
    }
    let module = path.find(&context).await?.module;
    let new: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_MODULE).await?;
    if let Some(repository) = new.repository {
        let source = repository.map(|it| it.over(module.source.as_ref())).transpose()?;
        service::connect_module(&context, &principal, &module, source).await?;
    }
    read(context, principal, Named(path)).await
}

async fn read(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
) -> Result<Document> {
    Ok(one(module_resource(&path.find(&context).await?, &principal)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
) -> Result<StatusCode> {
    let module = path.find(&context).await?.module;
    service::delete_modules(&context, &principal, &[module]).await.map(|()| StatusCode::NO_CONTENT)
}

async fn delete_for_every_provider(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
) -> Result<StatusCode> {
    let modules = service::modules_named(&context, path.namespace(), &path.name).await?;
    service::delete_modules(&context, &principal, &modules).await.map(|()| StatusCode::NO_CONTENT)
}

fn users_of(version: &Version, users: &[(Workspace, String)]) -> Vec<String> {
    let using = users.iter().filter(|(_, number)| number == version.number());
    using.map(|(workspace, _)| workspace.name.clone()).collect()
}

async fn list_versions(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let Entry { module, versions } = path.find(&context).await?;
    let users = service::users_of(&context, &principal, &module).await?;
    Ok(paging.document(paging.select(versions), |it| version_resource(it, users_of(it, &users))))
}

#[derive(Deserialize)]
struct Which {
    module_version: Option<String>,
}

async fn read_version(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
    Params(which): Params<Which>,
) -> Result<Document> {
    let entry = path.find(&context).await?;
    let wanted = which.module_version.ok_or_else(|| Failure::invalid("give `module_version`"))?;
    let version = entry.version(&wanted)?;
    let users = service::users_of(&context, &principal, &entry.module).await?;
    Ok(one(version_resource(version, users_of(version, &users))))
}

async fn create_version(
    context: Context,
    principal: Principal,
    client: Client,
    Named(path): Named<ModulePath>,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Attributes {
        version: String,
        #[serde(rename = "commit-sha", alias = "commit_sha", deserialize_with = "jsonapi::named")]
        commit: Option<Option<String>>,
    }
    let module = path.find(&context).await?.module;
    let Attributes { version, commit } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let version =
        service::create_version(&context, &principal, &module.id, &version, commit.flatten())
            .await?;
    // Only the creator gets this URL, since with it anyone could publish the version.
    let url = client.signed_url(UrlPurpose::UploadModule, version.id.as_str());
    Ok(jsonapi::created(version_resource(&version, Vec::new()).with_url("upload", url)))
}

async fn delete_version(
    context: Context,
    principal: Principal,
    Named(path): Named<ModulePath>,
) -> Result<StatusCode> {
    let entry = path.find(&context).await?;
    service::delete_version(&context, &principal, &entry.version(&path.version)?.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn upload(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    let id = context.signer.verify(UrlPurpose::UploadModule, &grant)?;
    service::upload_version(&context, &id, chunks(body, "the module", MAX_MODULE_BYTES)).await
}
