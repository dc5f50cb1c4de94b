//! The features of Terraform Enterprise that Outrider lacks, so that their routes can say so.

use axum::http::Method;

use crate::server::base::{Failure, FailureKind};

/// Each row has the segments that mark a feature's paths, its name, and what to do without it.
const FEATURES: &[(&[&str], &str, &str)] = &[
    (&["cost-estimates"], "cost estimation", "run an estimator on the JSON plan"),
    (
        &["tasks", "task-results", "task-stages", "task-configs"],
        "run tasks",
        "use a policy, a hook or a webhook",
    ),
    (
        &["plan-exports", "sentinel-versions"],
        "Sentinel",
        "write policies in Rego, and test them on the JSON plan",
    ),
    (
        &["policies", "parameters"],
        "single policies, or parameters of a policy set",
        "upload a set's files as a version",
    ),
    (
        &["policy-evaluations", "policy-set-outcomes"],
        "policy evaluations",
        "read the run's `policy-checks`",
    ),
    (
        &["registry-providers", "gpg-keys"],
        "private registry of providers",
        "serve them from a network mirror",
    ),
    (&["no-code-modules"], "no-code provisioning", "call the module from a configuration"),
    (&["test-runs", "tests"], "tests of modules", "run `terraform test` in a pipeline"),
    (
        &[
            "stacks",
            "stack-configurations",
            "stack-deployment-groups",
            "stack-deployment-runs",
            "stack-deployment-steps",
            "stack-diagnostics",
            "stack-states",
        ],
        "stacks",
        "use workspaces and run triggers",
    ),
    (&["assessment-results"], "JSON plans of drift checks", "read the check's log, or start a run"),
    (&["queries"], "query runs", "run `terraform query` locally"),
    (&["explorer"], "explorer", "filter the lists of workspaces and runs"),
    (&["change-requests"], "change requests", "comment on a run"),
    (
        &["hyok-configurations", "oidc-configurations"],
        "keys for each organization (HYOK)",
        "the server encrypts all data with its own",
    ),
    (
        &["organization-memberships"],
        "invitations or memberships of an organization",
        "every user belongs to the one organization; add users to teams by name",
    ),
    (
        &["authentication-token"],
        "tokens of an organization",
        "use the token of a team that has `is-admin`",
    ),
    (&["token-ttl-policies"], "policies for the lifetime of tokens", "set `expired-at` on each"),
    (
        &["password", "update", "disable_two_factor", "impersonate", "unimpersonate"],
        "passwords, email addresses, second factors or impersonation",
        "users sign in with a token, or through single sign-on",
    ),
    (&["saml-settings", "scim-settings", "scim-tokens"], "SAML or SCIM", "use OpenID Connect"),
    (&["smtp-settings", "twilio-settings"], "email or SMS", "use a webhook"),
    (
        &[
            "data-retention-policy",
            "archive",
            "soft_delete_backing_data",
            "restore_backing_data",
            "permanently_delete_backing_data",
        ],
        "retention rules for single objects",
        "set the server's retention",
    ),
    (&["force-execute"], "way for a run to jump the queue", "discard the runs before it"),
    (
        &["terraform-versions", "opa-versions"],
        "catalogue of tool versions",
        "set `terraform-version` on a workspace, and its agents fetch that",
    ),
    (&["reserved-tag-keys", "reserved-tags"], "reserved tag keys", "check tags in a policy"),
    (&["cidr-range-lists", "cidr-ranges"], "lists of allowed addresses", "use a firewall"),
    (
        &["subscription", "subscriptions", "invoices", "feature-sets"],
        "billing",
        "every feature is always on",
    ),
    (
        &["agents"],
        "records of agents to manage",
        "an agent leaves its pool's list a minute after its last call",
    ),
    (&["module-producers", "module-consumers"], "second organization", "use projects and teams"),
];

/// The refusal for a request that no route takes, if it is about a feature that is known to be absent.
pub fn absent_feature(method: &Method, path: &str) -> Option<Failure> {
    let segments = Vec::from_iter(path.strip_prefix("/api/")?.trim_end_matches('/').split('/'));
    let (feature, remedy) = match (&segments[1..], method) {
        (["organizations"], &Method::POST)
        | (["organizations", _], &Method::DELETE)
        | (["admin", "organizations", ..], _) => {
            ("second organization", "rename the one that it has, and use projects and teams")
        }
        (rest, _) => rest.iter().rev().find_map(|segment| {
            let row = FEATURES.iter().find(|(marks, ..)| marks.contains(segment));
            row.map(|&(_, feature, remedy)| (feature, remedy))
        })?,
    };
    // go-tfe hides the text of a 404. It takes one for success when it deletes, and readers expect it.
    let kind = if method == Method::GET { FailureKind::NotFound } else { FailureKind::Invalid };
    let refusal = Failure::new(kind, format!("Outrider has no {feature}; {remedy}"));
    Some(Failure { code: Some("feature-absent"), ..refusal })
}
