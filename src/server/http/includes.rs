//! What `include` may name.

use std::collections::BTreeSet;

use super::query_values::{bad_query, items};
use crate::server::base::Result;

const MAX_DEPTH: usize = 3;
/// The type of what no resource here ever has, such as a cost estimate. Nothing is included for it.
const NONE: &str = "";
/// Each row has a type of resource, one of its relationships, and the type at the other end.
const RELATIONSHIPS: &[(&str, &str, &str)] = &[
    ("agent-pools", "workspaces", "workspaces"),
    ("agent-pools", "hyok-configurations", NONE),
    ("configuration-versions", "run", "runs"),
    ("configuration-versions", "ingress-attributes", "ingress-attributes"),
    ("oauth-clients", "oauth-tokens", "oauth-tokens"),
    ("oauth-clients", "projects", NONE),
    ("organizations", "default-project", "projects"),
    ("organizations", "subscription", NONE),
    ("policy-checks", "run", "runs"),
    ("policy-sets", "current-version", "policy-set-versions"),
    ("policy-sets", "newest-version", "policy-set-versions"),
    ("policy-sets", "project-exclusions", "projects"),
    ("policy-sets", "projects", "projects"),
    ("policy-sets", "workspace-exclusions", "workspaces"),
    ("policy-sets", "workspaces", "workspaces"),
    ("policy-sets", "policies", NONE),
    ("projects", "effective-tag-bindings", "effective-tag-bindings"),
    ("run-events", "actor", "users"),
    ("run-events", "comment", "comments"),
    ("run-triggers", "sourceable", "workspaces"),
    ("run-triggers", "workspace", "workspaces"),
    ("runs", "apply", "applies"),
    ("runs", "configuration-version", "configuration-versions"),
    ("runs", "created-by", "users"),
    ("runs", "plan", "plans"),
    ("runs", "workspace", "workspaces"),
    ("runs", "cost-estimate", NONE),
    ("runs", "task-stages", NONE),
    ("runs", "tf-policy-evaluations", NONE),
    ("state-versions", "created-by", "users"),
    ("state-versions", "outputs", "state-version-outputs"),
    ("state-versions", "run", "runs"),
    ("teams", "users", "users"),
    ("teams", "organization-memberships", NONE),
    ("varsets", "vars", "vars"),
    ("varsets", "workspaces", "workspaces"),
    ("varsets", "current-run", NONE),
    ("varsets", "projects", "projects"),
    ("varsets", "stacks", NONE),
    ("workspaces", "current-configuration-version", "configuration-versions"),
    ("workspaces", "current-run", "runs"),
    ("workspaces", "current-state-version", "state-versions"),
    ("workspaces", "effective-tag-bindings", "effective-tag-bindings"),
    ("workspaces", "locked-by", "users"),
    ("workspaces", "organization", "organizations"),
    ("workspaces", "outputs", "workspace-outputs"),
    ("workspaces", "project", "projects"),
    ("workspaces", "readme", NONE),
];

/// The paths of relationships that a request's `include` names.
#[derive(Default)]
pub struct Includes(pub BTreeSet<Vec<&'static str>>);

impl Includes {
    /// `list` is a value of `include`, on a route that answers with resources of type `kind`.
    pub fn add(&mut self, kind: &'static str, list: &str) -> Result<()> {
        for path in items(list) {
            self.0.insert(parse(kind, path)?);
        }
        Ok(())
    }
}

fn parse(mut kind: &'static str, path: &str) -> Result<Vec<&'static str>> {
    let mut names = Vec::new();
    for (depth, name) in normalized(path).split('.').enumerate() {
        let mut known = RELATIONSHIPS.iter().filter(move |(from, ..)| *from == kind);
        let offer: Vec<_> = known.clone().filter(|it| it.2 != NONE).map(|it| it.1).collect();
        let Some(&(_, name, to)) = known.find(|it| it.1 == name && depth < MAX_DEPTH) else {
            let path: String = path.chars().take(100).collect();
            return Err(bad_query(format!(
                "`include` cannot have `{path}`: a path has at most {MAX_DEPTH} relationships, \
                 and there these can follow: [{}]",
                offer.join(", ")
            )));
        };
        names.extend((to != NONE).then_some(name));
        kind = to;
    }
    Ok(names)
}

fn normalized(path: &str) -> String {
    // In a list of runs, pytfe sends the name of its constant in place of the value.
    let path = match path.strip_prefix("RunIncludeOpt.RUN_") {
        Some("CONFIG_VER" | "CONFIG_VER_INGRESS") => "configuration-version".to_owned(),
        Some(constant) => constant.to_ascii_lowercase(),
        None => path.to_owned(),
    };
    path.replace('_', "-")
}
