//! Modules, their versions and the registry's aliases, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;

use super::records::{TagSource, Version};
use super::service::{Alias, Entry};
use crate::protocol::is_host;
use crate::server::authz::{self, Action, Principal, may};
use crate::server::http::jsonapi::Resource;
use crate::server::http::organization_name;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ModuleAttributes {
    name: String,
    provider: String,
    namespace: String,
    registry_name: &'static str,
    no_code: bool,
    publishing_mechanism: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    vcs_repo: Option<VcsRepo>,
    status: &'static str,
    latest_version: Option<String>,
    version_statuses: Vec<VersionStatus>,
    created_at: Timestamp,
    updated_at: Timestamp,
    permissions: Permissions,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct VcsRepo {
    identifier: String,
    display_identifier: String,
    oauth_token_id: String,
    tags: bool,
    source_directory: String,
    tag_prefix: String,
}

fn vcs_repo(source: &TagSource) -> VcsRepo {
    VcsRepo {
        identifier: source.repository.identifier.clone(),
        display_identifier: source.repository.identifier.clone(),
        oauth_token_id: source.repository.connection.token_id(),
        tags: true,
        source_directory: source.directory.clone(),
        tag_prefix: source.prefix.clone(),
    }
}

#[derive(Serialize)]
struct VersionStatus {
    version: String,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Permissions {
    can_delete: bool,
    can_resync: bool,
    can_retry: bool,
}

fn status(version: &Version) -> &'static str {
    match (&version.package, &version.error) {
        (Some(_), _) => "ok",
        (None, Some(_)) => "reg_ingress_failed",
        (None, None) => "pending",
    }
}

fn updated_at(version: &Version) -> Timestamp {
    version.package.as_ref().map_or(version.created_at, |package| package.published_at)
}

pub fn module_resource(entry: &Entry, principal: &Principal) -> Resource<ModuleAttributes> {
    let Entry { module, versions } = entry;
    let version_status = |it: &Version| VersionStatus {
        version: it.version.clone(),
        status: status(it),
        error: it.error.clone(),
    };
    let attributes = ModuleAttributes {
        name: module.name.clone(),
        provider: module.provider.clone(),
        namespace: organization_name(),
        registry_name: "private",
        no_code: false,
        publishing_mechanism: if module.source.is_some() { "git_tag" } else { "non_vcs" },
        vcs_repo: module.source.as_ref().map(vcs_repo),
        status: if entry.latest().is_some() { "setup_complete" } else { "pending" },
        latest_version: entry.latest().map(|it| it.version.clone()),
        version_statuses: versions.iter().map(version_status).collect(),
        created_at: module.created_at,
        updated_at: versions.iter().map(updated_at).fold(module.created_at, Timestamp::max),
        permissions: Permissions {
            can_delete: may(principal, Action::PublishModules, authz::Resource::Site),
            can_resync: false,
            can_retry: false,
        },
    };
    Resource::new("registry-modules", &module.id, attributes).in_organization()
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct VersionAttributes {
    version: String,
    status: &'static str,
    error: Option<String>,
    commit_sha: Option<String>,
    digest: Option<String>,
    created_by: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// The names of the workspaces that use it, of those that the caller may read.
    used_by: Vec<String>,
}

pub fn version_resource(version: &Version, used_by: Vec<String>) -> Resource<VersionAttributes> {
    let attributes = VersionAttributes {
        version: version.version.clone(),
        status: status(version),
        error: version.error.clone(),
        commit_sha: version.commit.clone(),
        digest: version.package.as_ref().map(|package| package.digest.clone()),
        created_by: version.created_by.name.clone(),
        created_at: version.created_at,
        updated_at: updated_at(version),
        used_by,
    };
    Resource::new("registry-module-versions", &version.id, attributes).link(
        "registry-module",
        "registry-modules",
        &version.module,
    )
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AliasAttributes {
    name: String,
    kind: &'static str,
    built_in: bool,
}

pub fn alias_resource(alias: &Alias) -> Resource<AliasAttributes> {
    let Alias { name, is_built_in } = alias;
    let kind = if is_host(name) { "host" } else { "namespace" };
    let attributes = AliasAttributes { name: name.clone(), kind, built_in: *is_built_in };
    Resource::new("registry-aliases", name, attributes)
}
