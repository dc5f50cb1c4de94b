//! Finds out what the token may do, without starting or stopping anything.

use std::collections::BTreeMap;

use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::Value;

use super::{ESCAPED, Nomad};
use crate::nomad::{Allocation, Dispatch, Error, Fault};
use crate::protocol::random_id;

/// Words in a policy's rules, any of which may grant `read-logs`.
const LOG_GRANTS: [&str; 3] = ["\"read-logs\"", "\"read-fs\"", "\"write\""];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Policy {
    name: String,
    #[serde(default)]
    rules: String,
}

/// Nomad checks the right before it looks for the job, so any answer but a denial shows the right.
fn unless_denied<T>(result: Result<T, Error>) -> Result<(), Error> {
    match result {
        Err(error) if matches!(error.fault, Fault::Denied | Fault::Unavailable) => Err(error),
        _ => Ok(()),
    }
}

impl Nomad {
    pub async fn has_acls(&self) -> bool {
        let answer = self.attempt(&self.call("/v1/acl/policies", &[], "read-job")).await;
        !answer.is_err_and(|error| error.problem.message().contains("ACL support disabled"))
    }

    pub async fn may_dispatch(&self) -> Result<(), Error> {
        let request = Dispatch { id_prefix_template: "", meta: BTreeMap::new() };
        unless_denied(self.dispatch(&random_id("outrider-check"), &request).await)
    }

    pub async fn may_stop(&self) -> Result<(), Error> {
        unless_denied(self.stop(&random_id("outrider-check")).await)
    }

    /// Whether the token has `read-logs`, which can only be tried on an allocation. While the
    /// namespace has none, this searches the token's policies, and returns `None` if Nomad does not
    /// show them.
    pub async fn may_read_logs(&self) -> Option<bool> {
        let listing = self.call("/v1/allocations", &[("per_page", "1")], "read-job");
        let allocations: Vec<Allocation> = self.json(listing).await.unwrap_or_default();
        if let Some(allocation) = allocations.first() {
            let task = allocation.task_states.keys().next().map_or("agent", String::as_str);
            let read = self.stderr_tail(&allocation.id, task, 1).await;
            return Some(!read.is_err_and(|error| error.fault == Fault::Denied));
        }
        if self
            .get_optional::<Value>("/v1/acl/token/self")
            .await
            .is_some_and(|t| t["Type"] == "management")
        {
            return Some(true);
        }
        let policies: Vec<Policy> = self.get_optional("/v1/acl/policies").await?;
        for Policy { name, .. } in &policies {
            let path = format!("/v1/acl/policy/{}", utf8_percent_encode(name, ESCAPED));
            let Policy { rules, .. } = self.get_optional(&path).await?;
            if LOG_GRANTS.iter().any(|grant| rules.contains(grant)) {
                return Some(true);
            }
        }
        (!policies.is_empty()).then_some(false)
    }

    /// Makes a call that some versions of Nomad refuse, and does not count a refusal as an outage.
    async fn get_optional<T: serde::de::DeserializeOwned>(&self, path: &str) -> Option<T> {
        let response = self.attempt(&self.call(path, &[], "read-job")).await.ok()?;
        super::parse(response.body()).ok()
    }
}
