//! The request that queues a run.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::jsonapi::{Data, Identifier};
use crate::protocol::{EngineKind, PlanOptions, Variable, WorkspaceId};
use crate::server::control::NewRun;
use crate::server::failure::{Failure, Result};
use crate::server::runs::Mode;
use crate::server::store::ConfigurationId;

/// To ignore one of these would make the run do something else than was asked.
const UNSUPPORTED_OPTIONS: [&str; 6] = [
    "allow-config-generation",
    "allow-empty-apply",
    "exclude-addrs",
    "invoke-action-addrs",
    "policy-paths",
    "terraform-version",
];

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
    plan_only: Option<bool>,
    validate_only: Option<bool>,
    save_plan: Option<bool>,
    auto_apply: Option<bool>,
    json_plan: Option<bool>,
    is_destroy: Option<bool>,
    refresh: Option<bool>,
    refresh_only: Option<bool>,
    target_addrs: Option<Vec<String>>,
    replace_addrs: Option<Vec<String>>,
    variables: Option<Vec<Variable>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Attributes {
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

    fn check_supported(&self) -> Result<()> {
        let is_set = |name: &&str| match self.others.get(*name) {
            Some(Value::Bool(set)) => *set,
            Some(Value::Array(list)) => !list.is_empty(),
            Some(Value::String(text)) => !text.is_empty(),
            _ => false,
        };
        match UNSUPPORTED_OPTIONS.into_iter().find(is_set) {
            Some(name) => {
                Err(Failure::invalid(format!("`{name}` is not supported; run without it")))
            }
            None => Ok(()),
        }
    }
}

impl Request {
    pub fn into_run(self, cli: Option<EngineKind>) -> Result<NewRun> {
        let Self { attributes, relationships } = self;
        attributes.check_supported()?;
        let mode = attributes.mode();
        let variables = attributes.variables.into_iter().flatten();
        Ok(NewRun {
            workspace: relationships.workspace.data.id,
            configuration: relationships.configuration_version.and_then(|link| Some(link.data?.id)),
            mode,
            variables: variables.map(|variable| Variable { hcl: true, ..variable }).collect(),
            message: attributes.message.unwrap_or_default(),
            options: PlanOptions {
                destroy: attributes.is_destroy == Some(true),
                refresh_only: attributes.refresh_only == Some(true),
                validate_only: attributes.validate_only == Some(true),
                skip_refresh: attributes.refresh == Some(false),
                target_addrs: attributes.target_addrs.unwrap_or_default(),
                replace_addrs: attributes.replace_addrs.unwrap_or_default(),
                ..PlanOptions::default()
            },
            json_plan: attributes.json_plan,
            cli,
            drift_check: false,
            link_from: None,
        })
    }
}
