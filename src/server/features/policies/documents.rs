//! Policy sets, their versions and a run's policy check, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;

use super::records::{Places, PolicySet, Relation, Version, VersionStatus};
use crate::policy::{Counts, Findings, SetFindings};
use crate::server::authz::{Action, Principal, may};
use crate::server::http::Client;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{Override, Run, Verdict, Workspace, policy_check_id};

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SetAttributes {
    name: String,
    description: String,
    kind: &'static str,
    global: bool,
    overridable: bool,
    versioned: bool,
    agent_enabled: bool,
    created_at: Timestamp,
    /// The number of the current version.
    version: Option<u64>,
    policy_count: usize,
}

pub fn set_resource(set: &PolicySet) -> Resource<SetAttributes> {
    let current = set.current.as_ref();
    let attributes = SetAttributes {
        name: set.name.clone(),
        description: set.description.clone(),
        kind: "opa",
        global: set.global,
        overridable: set.overridable,
        versioned: true,
        agent_enabled: true,
        created_at: set.created_at,
        version: current.map(|it| it.number),
        policy_count: current.map_or(0, |it| it.policy_count),
    };
    Resource::new("policy-sets", &set.id, attributes).in_organization().link_optional(
        "current-version",
        "policy-set-versions",
        current.map(|it| &it.id),
    )
}

pub fn set_with_places(set: &PolicySet, places: &Places) -> Resource<SetAttributes> {
    Relation::ALL.into_iter().fold(set_resource(set), |resource, relation| {
        let kind = if relation.is_to_project() { "projects" } else { "workspaces" };
        let ids = places.iter().filter(|it| it.0 == relation).map(|it| &it.1);
        resource.link_many(relation.name(), kind, ids)
    })
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct VersionAttributes {
    number: u64,
    source: &'static str,
    status: VersionStatus,
    error_message: Option<String>,
    created_at: Timestamp,
    created_by_name: String,
    policy_count: usize,
}

pub fn version_resource(version: &Version) -> Resource<VersionAttributes> {
    let attributes = VersionAttributes {
        number: version.number,
        source: "tfe-api",
        status: version.status,
        error_message: version.error.clone(),
        created_at: version.created_at,
        created_by_name: version.created_by.clone(),
        policy_count: version.policy_count,
    };
    Resource::new("policy-set-versions", &version.id, attributes).link(
        "policy-set",
        "policy-sets",
        &version.set,
    )
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CheckAttributes {
    scope: &'static str,
    status: &'static str,
    result: CheckResult,
    /// What each policy found, until the run's logs are deleted.
    policy_sets: Vec<SetFindings>,
    overridden: Option<Override>,
    actions: Actions,
    permissions: Permissions,
}

/// The counts, and the same in the words of Terraform Enterprise.
#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
struct CheckResult {
    #[serde(flatten)]
    counts: Counts,
    result: bool,
    soft_failed: usize,
    hard_failed: usize,
    total_failed: usize,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Actions {
    is_overridable: bool,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Permissions {
    can_override: bool,
}

pub fn check_resource(
    (run, workspace): (&Run, &Workspace),
    findings: Option<Findings>,
    principal: &Principal,
    client: &Client,
) -> Resource<CheckAttributes> {
    let check = run.progress.policies.clone().unwrap_or_default();
    let counts = check.counts.unwrap_or_default();
    let blocking = counts.mandatory_failed + counts.errored;
    let hard_failed = if check.is_final { blocking } else { 0 };
    let attributes = CheckAttributes {
        scope: "organization",
        status: match run.life.gate.verdict {
            Verdict::Passed => "passed",
            Verdict::Overridden => "overridden",
            _ if check.is_final => "hard_failed",
            _ => "soft_failed",
        },
        result: CheckResult {
            counts,
            result: !counts.blocks(),
            soft_failed: blocking - hard_failed,
            hard_failed,
            total_failed: blocking + counts.advisory_failed,
        },
        policy_sets: findings.unwrap_or_default().sets,
        overridden: check.overridden,
        actions: Actions { is_overridable: run.awaits_override() },
        // Told that it can, `apply -auto-approve` would override without asking.
        permissions: Permissions {
            can_override: client.cli.is_none()
                && may(principal, Action::OverridePolicies, workspace),
        },
    };
    Resource::new("policy-checks", policy_check_id(&run.id), attributes)
        .link("run", "runs", &run.id)
}

/// The text that a CLI prints: the findings, and what can be done about them.
pub fn check_output(run: &Run, findings: Option<Findings>) -> String {
    let (id, check) = (&run.id, run.progress.policies.clone().unwrap_or_default());
    let counted = || format!("Policies: {}\n", check.counts.unwrap_or_default());
    let text = findings.map_or_else(counted, |findings| findings.text());
    match &check.overridden {
        Some(Override { by, reason }) => format!("{text}\nOverridden by {by}: {reason:?}\n"),
        None if run.awaits_override() => format!(
            "{text}\nThe plan is saved, and cannot be applied unless someone with that right overrides this:\n  \
             outrider policy override {id} --reason TEXT\n  outrider submit --apply-run {id}\n"
        ),
        None => text,
    }
}
