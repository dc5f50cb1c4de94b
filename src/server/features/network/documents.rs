//! Network rules as the API shows them.

use serde::Serialize;

use crate::protocol::NetworkLevel;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{ByPhase, NetworkSettings};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RulesAttributes {
    #[serde(flatten)]
    own: NetworkSettings,
    /// For a workspace, all the levels that bind its runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    in_force: Option<ByPhase<Vec<NetworkLevel>>>,
}

/// The rules have the id of their pool, project or workspace.
pub fn rules_resource(
    id: impl ToString,
    own: NetworkSettings,
    in_force: Option<ByPhase<Vec<NetworkLevel>>>,
) -> Resource<RulesAttributes> {
    Resource::new("network-rules", id, RulesAttributes { own, in_force })
}
