//! The organization and the server's services, as the API shows them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::{MODULES_PATH, MODULES_SERVICE};
use crate::server::base::{ORGANIZATION_ID, ProjectId, SERVICES};
use crate::server::features::sso::service::{LOGIN_CLIENT, LOGIN_PORTS};
use crate::server::http::jsonapi::Resource;
use crate::server::model::{JobRecord, JobStage};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct OrganizationAttributes {
    name: String,
    /// The id that stays when the name changes.
    external_id: &'static str,
    default_execution_mode: &'static str,
}

pub fn organization_resource(name: &str) -> Resource<OrganizationAttributes> {
    let attributes = OrganizationAttributes {
        name: name.to_owned(),
        external_id: ORGANIZATION_ID,
        default_execution_mode: "remote",
    };
    let resource = Resource::new("organizations", name, attributes);
    resource.link("default-project", "projects", ProjectId::default())
}

#[derive(Serialize)]
pub struct Capacity {
    pending: usize,
    running: usize,
}

pub fn capacity_resource(organization: &str, open_jobs: &[JobRecord]) -> Resource<Capacity> {
    let pending = open_jobs.iter().filter(|job| job.stage == JobStage::Waiting).count();
    let attributes = Capacity { pending, running: open_jobs.len() - pending };
    Resource::new("organization-capacity", organization, attributes)
}

/// The features by which clients decide what to ask for.
const ENTITLEMENTS: [(&str, bool); 12] = [
    ("agents", true),
    ("assessments", true),
    ("audit-logging", true),
    ("cost-estimation", false),
    ("operations", true),
    ("private-module-registry", true),
    ("run-tasks", false),
    ("sentinel", false),
    ("sso", true),
    ("state-storage", true),
    ("teams", true),
    ("vcs-integrations", true),
];

pub fn entitlements_resource(organization: &str) -> Resource<BTreeMap<&'static str, bool>> {
    Resource::new("entitlement-sets", organization, ENTITLEMENTS.into())
}

/// Terraform's service discovery: the path of each service, by its id.
#[derive(Serialize)]
pub struct Discovery(BTreeMap<&'static str, Value>);

pub fn discovery(offers_login: bool) -> Discovery {
    let login = json!({
        "client": LOGIN_CLIENT,
        "grant_types": ["authz_code"],
        "authz": "/app/settings/cli-login",
        "token": "/api/v2/oauth/token",
        "ports": LOGIN_PORTS,
    });
    let services = SERVICES.into_iter().map(|id| (id, json!("/api/v2/")));
    let services = services.chain([(MODULES_SERVICE, json!(MODULES_PATH))]);
    Discovery(services.chain(offers_login.then_some(("login.v1", login))).collect())
}
