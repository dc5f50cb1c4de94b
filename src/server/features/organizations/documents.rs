//! The organization and the server's services, as the API shows them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::server::base::SERVICES;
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
pub struct Discovery(BTreeMap<&'static str, &'static str>);

pub fn discovery() -> Discovery {
    Discovery(SERVICES.map(|id| (id, "/api/v2/")).into())
}
