//! How a submitted run ended.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;

use crate::client::{Api, PolicyCheck, Resource};
use crate::net::{read_body, save_body};
use crate::problem::Result;
use crate::protocol::{ChangeList, Changes, MAX_CHANGE_LIST_BYTES};

const MAX_JSON_PLAN_BYTES: u64 = 2 << 30;

#[derive(Serialize)]
pub struct Report {
    pub run_id: String,
    pub workspace: String,
    pub url: String,
    pub status: String,
    pub error: Option<String>,
    /// The plan's counts, even after an apply.
    #[serde(flatten)]
    pub changes: Changes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policies: Option<PolicyCheck>,
    #[serde(skip)]
    pub validates: bool,
    #[serde(skip)]
    pub has_plan: bool,
}

impl Report {
    pub async fn of(api: &Api, run: Resource, workspace: &str, url: String) -> Result<Self> {
        let plan = api.read(&["plans", run.related("plan")]).await?;
        let count = |name: &str| plan.attributes[format!("resource-{name}")].as_u64().unwrap_or(0);
        Ok(Self {
            workspace: workspace.to_owned(),
            url,
            status: run.text("status").to_owned(),
            error: run.attributes["error"].as_str().map(str::to_owned),
            changes: Changes {
                has_changes: run.is("has-changes"),
                resource_additions: count("additions"),
                resource_changes: count("changes"),
                resource_destructions: count("destructions"),
                resource_imports: count("imports"),
                ..Changes::default()
            },
            policies: PolicyCheck::of(api, &run).await?,
            validates: run.is("validate-only"),
            has_plan: plan.text("status") == "finished",
            run_id: run.id,
        })
    }

    /// Fails if the server or the agent is of an earlier release, which has no list of changes.
    pub async fn change_list(&self, api: &Api) -> Result<ChangeList> {
        let answer = api.open(&["runs", &self.run_id, "plan", "changes"]).await?;
        Ok(serde_json::from_slice(&read_body(answer, MAX_CHANGE_LIST_BYTES).await?)?)
    }

    pub async fn save_json_plan(&self, api: &Api, file: &Path) -> Result<()> {
        if fs_err::metadata(file)?.is_file() {
            fs_err::set_permissions(file, std::fs::Permissions::from_mode(0o600))?;
        }
        let answer = api.open(&["runs", &self.run_id, "plan", "json-output"]).await?;
        Ok(save_body(answer, file, MAX_JSON_PLAN_BYTES, |_| ()).await?)
    }

    /// A few words, such as `1 to add, 0 to change, 0 to destroy`.
    pub fn headline(&self) -> String {
        match self.status.as_str() {
            _ if self.is_blocked() => "Blocked by its policies".to_owned(),
            "errored" if self.validates => "Validation failed".to_owned(),
            "errored" if self.has_plan => "Apply failed".to_owned(),
            "errored" => "Plan failed".to_owned(),
            "canceled" => "Canceled".to_owned(),
            "discarded" => "Discarded".to_owned(),
            status if !self.succeeded() => format!("Left as {status}"),
            _ if self.validates => "Valid".to_owned(),
            _ if !self.changes.has_changes => "No changes".to_owned(),
            "applied" => {
                format!("Applied: {}", self.counts(["imported", "added", "changed", "destroyed"]))
            }
            _ => {
                format!("Plan: {}", self.counts(["to import", "to add", "to change", "to destroy"]))
            }
        }
    }

    fn is_blocked(&self) -> bool {
        self.policies.as_ref().is_some_and(PolicyCheck::has_failed)
    }

    fn succeeded(&self) -> bool {
        ["applied", "planned_and_finished", "planned_and_saved"].contains(&self.status.as_str())
            && !self.is_blocked()
    }

    fn counts(&self, [imported, added, changed, destroyed]: [&str; 4]) -> String {
        let Changes {
            resource_imports: imports,
            resource_additions: additions,
            resource_changes: changes,
            resource_destructions: destructions,
            ..
        } = self.changes;
        let imports = if imports > 0 { format!("{imports} {imported}, ") } else { String::new() };
        format!("{imports}{additions} {added}, {changes} {changed}, {destructions} {destroyed}")
    }

    /// The command that applies the plan, if it waits for that.
    pub fn next_command(&self) -> Option<String> {
        (self.status == "planned_and_saved" && !self.is_blocked())
            .then(|| format!("outrider submit --apply-run {}", self.run_id))
    }

    pub fn conclusion(&self) -> String {
        let advice = match (self.next_command(), &self.error) {
            (Some(command), _) => format!("\nApply it with `{command}`."),
            // Only a discarded run's reason is not already in its log.
            (_, Some(reason)) if self.status == "discarded" => format!("\n{reason}"),
            _ => String::new(),
        };
        format!("{}: {}.{advice}", self.run_id, self.headline())
    }

    pub fn exit_code(&self, detailed: bool) -> ExitCode {
        ExitCode::from(match self.status.as_str() {
            "canceled" | "discarded" => 4,
            _ if !self.succeeded() => 1,
            _ if detailed && self.changes.has_changes => 3,
            _ => 0,
        })
    }
}
