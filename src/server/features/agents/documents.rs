//! An agent as the API shows it.

use jiff::Timestamp;
use serde::Serialize;

use super::service::PresentAgent;
use crate::server::http::jsonapi::Resource;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AgentAttributes {
    name: String,
    status: &'static str,
    last_ping_at: Timestamp,
}

pub fn status_of(agent: &PresentAgent) -> &'static str {
    if agent.run.is_some() { "busy" } else { "idle" }
}

pub fn agent_resource(agent: &PresentAgent) -> Resource<AgentAttributes> {
    let status = status_of(agent);
    let attributes =
        AgentAttributes { name: agent.name.clone(), status, last_ping_at: agent.last_call };
    Resource::new("agents", &agent.id, attributes).link_optional("run", "runs", agent.run.as_ref())
}
