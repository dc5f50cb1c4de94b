//! A run's policy check.

use serde::Serialize;

use super::{Api, Resource};
use crate::net::read_body;
use crate::policy::{Counts, MAX_FINDINGS_BYTES};
use crate::problem::Result;

#[derive(Serialize)]
pub(crate) struct PolicyCheck {
    #[serde(skip)]
    pub resource: Resource,
    pub status: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The messages, and what can be done about them.
    #[serde(skip)]
    pub text: String,
}

impl PolicyCheck {
    /// `None` if the run has no policies, or no verdict yet.
    pub async fn of(api: &Api, run: &Resource) -> Result<Option<Self>> {
        let Some(&id) = run.all_related("policy-checks").first() else { return Ok(None) };
        let resource = api.read(&["policy-checks", id]).await?;
        let output = api.open(&["policy-checks", id, "output"]).await?;
        Ok(Some(Self {
            status: resource.text("status").to_owned(),
            counts: serde_json::from_value(resource.attributes["result"].clone())?,
            text: String::from_utf8_lossy(&read_body(output, MAX_FINDINGS_BYTES).await?).into(),
            resource,
        }))
    }

    pub fn has_failed(&self) -> bool {
        !["passed", "overridden"].contains(&self.status.as_str())
    }
}
