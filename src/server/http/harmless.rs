//! The attributes and relationships that clients send, that no route reads, and that ask for nothing.

use serde_json::Value;

use crate::server::base::{ORGANIZATION, PROJECT_ID};

pub struct Harmless {
    /// With any value: what the server alone decides, and copies of what it reads elsewhere.
    pub any: &'static [&'static str],
    /// With this value, or this related id, which is how the server works anyway.
    only: &'static [(&'static str, &'static str)],
}

impl Harmless {
    pub fn allows(&self, name: &str, value: &Value) -> bool {
        let value = value.pointer("/data/id").unwrap_or(value);
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.only.contains(&(name, text.as_str()))
    }
}

pub const NOTHING: Harmless = Harmless { any: &[], only: &[] };
pub const WORKSPACE: Harmless = Harmless {
    any: &[
        "created-at",
        "current-assessment-result",
        "current-configuration-version",
        "current-run",
        "inherits-project-auto-destroy",
        "locked-reason",
        "permissions",
        "type",
    ],
    only: &[
        ("hyok-enabled", "false"),
        ("organization", ORGANIZATION),
        ("project", PROJECT_ID),
        ("project-remote-state", "false"),
    ],
};
/// pytfe repeats a run's type and relationships among its attributes.
pub const RUN: Harmless = Harmless {
    any: &[
        "actions",
        "apply",
        "configuration-version",
        "created-at",
        "created-by-name",
        "error",
        "has-changes",
        "permissions",
        "plan",
        "stale",
        "status",
        "type",
        "workspace",
    ],
    only: &[("debugging-mode", "false")],
};
pub const CONFIGURATION: Harmless = Harmless { any: &["status"], only: &[] };
/// The file says all of this, and the token says which run writes it.
pub const STATE_VERSION: Harmless =
    Harmless { any: &["json-state", "json-state-outputs", "run", "terraform-version"], only: &[] };
/// The path names the owner.
pub const VARIABLE: Harmless = Harmless {
    any: &["configurable", "created-at", "varset", "version-id", "workspace"],
    only: &[],
};
pub const VARIABLE_SET: Harmless =
    Harmless { any: &[], only: &[("organization", ORGANIZATION), ("parent", ORGANIZATION)] };
pub const POOL: Harmless =
    Harmless { any: &["agent-count", "created-at"], only: &[("organization", ORGANIZATION)] };
pub const WEBHOOK: Harmless = Harmless {
    any: &["created-at", "delivery-responses", "subscribable", "updated-at"],
    only: &[],
};
pub const USER_OR_TOKEN: Harmless = Harmless { any: &["created-at"], only: &[] };
