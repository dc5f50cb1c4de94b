//! An approval rule as the API shows it.

use serde::Serialize;

use super::service::NamedRule;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{Place, When};

#[derive(Serialize)]
pub struct RuleAttributes {
    count: usize,
    teams: Vec<String>,
    when: When,
}

pub fn rule_resource(NamedRule(rule, teams): &NamedRule) -> Resource<RuleAttributes> {
    let attributes = RuleAttributes { count: rule.count, teams: teams.clone(), when: rule.when };
    let resource = Resource::new("approval-rules", &rule.id, attributes);
    match &rule.place {
        Place::Project(id) => resource.link("project", "projects", id),
        Place::Workspace(id) => resource.link("workspace", "workspaces", id),
    }
}
