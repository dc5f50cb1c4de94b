//! The request that queues a run.

use serde::Deserialize;

use crate::protocol::{EngineKind, PlanOptions, Secret, Variable, WorkspaceId};
use crate::server::base::{ConfigurationId, Failure, Result};
use crate::server::features::runs::service::NewRun;
use crate::server::http::Tolerated;
use crate::server::http::jsonapi::{Data, Identifier};
use crate::server::model::Mode;

/// pytfe repeats a run's type and relationships among its attributes.
pub const TOLERATED_IN_RUN: Tolerated = Tolerated {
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

#[derive(Deserialize)]
pub struct Request {
    #[serde(default)]
    attributes: Attributes,
    relationships: Relationships,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    workspace: Data<Identifier<WorkspaceId>>,
    configuration_version: Option<Data<Option<Identifier<ConfigurationId>>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    message: Option<String>,
    commit: Option<String>,
    plan_only: Option<bool>,
    validate_only: Option<bool>,
    save_plan: Option<bool>,
    auto_apply: Option<bool>,
    allow_empty_apply: Option<bool>,
    json_plan: Option<bool>,
    allow_config_generation: Option<bool>,
    is_destroy: Option<bool>,
    refresh: Option<bool>,
    refresh_only: Option<bool>,
    target_addrs: Option<Vec<String>>,
    exclude_addrs: Option<Vec<String>>,
    replace_addrs: Option<Vec<String>>,
    /// Terraform 1.3 begins the list with a `null` for each variable.
    variables: Option<Vec<Option<RequestedVariable>>>,
}

#[derive(Deserialize)]
struct RequestedVariable {
    #[serde(alias = "Key")]
    key: String,
    #[serde(alias = "Value")]
    value: Secret,
    hcl: Option<bool>,
    sensitive: Option<bool>,
    category: Option<String>,
}

impl RequestedVariable {
    fn into_variable(self) -> Result<Variable> {
        let Self { key, value, hcl, sensitive, category } = self;
        if category.is_some_and(|category| category != "terraform") {
            return Err(Failure::invalid(format!(
                "the `category` of the run's variable {key:?} must be `terraform`; set any other on the workspace"
            )));
        }
        Ok(Variable { key, value, hcl: hcl != Some(false), sensitive: sensitive == Some(true) })
    }
}

impl Attributes {
    /// Refuses a pair of options of which a run could honour only one.
    fn check_consistent(&self) -> Result<()> {
        let flag = |name, value: Option<bool>| (name, value == Some(true));
        let list = |name, value: &Option<Vec<_>>| (name, value.iter().flatten().next().is_some());
        let (plan_only, save_plan) =
            (flag("plan-only", self.plan_only), flag("save-plan", self.save_plan));
        let pairs = [
            (save_plan, plan_only),
            (save_plan, flag("auto-apply", self.auto_apply)),
            (save_plan, flag("validate-only", self.validate_only)),
            (plan_only, flag("allow-empty-apply", self.allow_empty_apply)),
            (list("target-addrs", &self.target_addrs), list("exclude-addrs", &self.exclude_addrs)),
        ];
        let clash = pairs.into_iter().find(|((_, first), (_, second))| *first && *second);
        clash.map_or(Ok(()), |((first, _), (second, _))| {
            Err(Failure::invalid(format!("`{first}` and `{second}` rule each other out; set one")))
        })
    }

    fn mode(&self) -> Option<Mode> {
        match (self.plan_only, self.save_plan, self.auto_apply) {
            _ if self.validate_only == Some(true) => Some(Mode::Speculative),
            (Some(true), ..) => Some(Mode::Speculative),
            (_, Some(true), _) => Some(Mode::Saved),
            (.., Some(true)) => Some(Mode::AutoApply),
            (.., Some(false)) => Some(Mode::Interactive),
            (.., None) => None,
        }
    }
}

fn checked_commit(commit: String) -> Result<String> {
    let hash = commit.strip_suffix("-dirty").unwrap_or(&commit);
    if (7..=64).contains(&hash.len()) && hash.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(commit);
    }
    Err(Failure::invalid("`commit` has 7 to 64 hexadecimal digits, and may end in `-dirty`"))
}

impl Request {
    pub fn into_run(self, cli: Option<EngineKind>) -> Result<NewRun> {
        let Self { attributes, relationships } = self;
        attributes.check_consistent()?;
        let mode = attributes.mode();
        let variables = attributes.variables.into_iter().flatten().flatten();
        Ok(NewRun {
            workspace: relationships.workspace.data.id,
            configuration: relationships.configuration_version.and_then(|link| Some(link.data?.id)),
            mode,
            variables: variables.map(RequestedVariable::into_variable).collect::<Result<_>>()?,
            commit: attributes.commit.map(checked_commit).transpose()?,
            message: attributes.message.unwrap_or_default(),
            options: PlanOptions {
                destroy: attributes.is_destroy == Some(true),
                refresh_only: attributes.refresh_only == Some(true),
                validate_only: attributes.validate_only == Some(true),
                generate_config: attributes.allow_config_generation == Some(true),
                skip_refresh: attributes.refresh == Some(false),
                target_addrs: attributes.target_addrs.unwrap_or_default(),
                exclude_addrs: attributes.exclude_addrs.unwrap_or_default(),
                replace_addrs: attributes.replace_addrs.unwrap_or_default(),
                ..PlanOptions::default()
            },
            json_plan: attributes.json_plan,
            drawing_cli: None,
            cli,
            drift_check: false,
            author: None,
            review: None,
            allow_empty_apply: attributes.allow_empty_apply == Some(true),
            awaits_sources: false,
            link_from: None,
        })
    }
}
