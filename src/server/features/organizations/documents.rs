//! The organization and the server's services, as the API shows them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::{MODULES_PATH, MODULES_SERVICE};
use crate::server::base::SERVICES;
use crate::server::features::sso::service::{LOGIN_CLIENT, LOGIN_PORTS};
use crate::server::http::jsonapi::{NameOnly, Resource};

pub fn organization_resource(name: &str) -> Resource<NameOnly> {
    Resource::new("organizations", name, NameOnly { name: name.to_owned() })
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entitlements {
    operations: bool,
    state_storage: bool,
    agents: bool,
}

pub fn entitlements_resource(organization: &str) -> Resource<Entitlements> {
    let attributes = Entitlements { operations: true, state_storage: true, agents: true };
    Resource::new("entitlement-sets", organization, attributes)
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
