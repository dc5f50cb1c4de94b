//! The routes of a policy set's versions, and the signed URL of their upload.

use axum::body::Body;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, PolicyVersionId, Result, UrlPurpose};
use crate::server::features::policies::documents::{VersionAttributes, version_resource};
use crate::server::features::policies::records::{PolicySetId, Version, VersionStatus};
use crate::server::features::policies::service;
use crate::server::http::jsonapi::{self, Created, Document, Paging, Resource};
use crate::server::http::{Client, Grant, Named, Need, Params, Route, bytes, signed_path};

const MAX_ARCHIVE_BYTES: u64 = 16 << 20;

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManagePolicies);
    vec![
        Route::get("/policy-sets/{set}/versions", operator, list),
        Route::post("/policy-sets/{set}/versions", operator, create),
        Route::get("/policy-set-versions/{version}", operator, read),
    ]
}

pub fn signed_routes() -> Vec<Route> {
    vec![Route::put(&signed_path(UrlPurpose::UploadPolicySet), Need::SignedUrl, upload)]
}

fn uploadable(version: &Version, client: &Client) -> Resource<VersionAttributes> {
    let resource = version_resource(version);
    if version.status != VersionStatus::Pending {
        return resource;
    }
    resource.with_url("upload", client.signed_url(UrlPurpose::UploadPolicySet, version.id.as_str()))
}

async fn list(
    context: Context,
    Named(set): Named<PolicySetId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let versions = service::list_versions(&context, &set).await?;
    Ok(paging.document(paging.select(versions), version_resource))
}

async fn create(
    context: Context,
    principal: Principal,
    client: Client,
    Named(set): Named<PolicySetId>,
) -> Result<Created> {
    let version = service::create_version(&context, &principal, &set).await?;
    Ok(jsonapi::created(uploadable(&version, &client)))
}

async fn read(
    context: Context,
    client: Client,
    Named(id): Named<PolicyVersionId>,
) -> Result<Document> {
    Ok(jsonapi::one(uploadable(&service::get_version(&context, &id).await?, &client)))
}

async fn upload(context: Context, Named(grant): Grant, body: Body) -> Result<()> {
    let id = context.signer.verify(UrlPurpose::UploadPolicySet, &grant)?;
    service::upload_version(&context, &id, bytes(body, MAX_ARCHIVE_BYTES).await?).await
}
