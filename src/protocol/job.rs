//! One phase of a run, as handed to an agent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{NetworkLevel, Policies, Registry, RunId, Secret, TerragruntJob, WorkspaceId};

pub const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

/// The largest job payload, variables included.
pub const MAX_JOB_BYTES: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Job {
    pub phase: Phase,
    pub run_id: RunId,
    pub organization: String,
    pub workspace: String,
    /// If the control plane sends no id, the agent looks the workspace up by name.
    pub workspace_id: Option<WorkspaceId>,
    /// Relative to the root of the configuration; empty for the root.
    pub working_directory: String,
    pub timeout: Duration,
    pub engine: EngineRequest,
    /// Present if the working directory is a Terragrunt unit.
    pub terragrunt: Option<TerragruntJob>,
    pub options: PlanOptions,
    /// Of two variables with one key, the later wins.
    pub variables: Vec<Variable>,
    /// Earlier values of sensitive variables, which the state may still hold. They are only masked,
    /// and the run never gets them.
    pub former_values: Vec<Variable>,
    pub environment: Vec<EnvVar>,
    /// Present if the workspace keeps its own backend: the settings that `-backend-config` would give.
    pub backend: Option<Vec<Variable>>,
    /// This phase's network rules. With none, the run has the node's network.
    pub network: Vec<NetworkLevel>,
    /// This phase's OIDC tokens, by audience.
    pub identities: BTreeMap<String, Secret>,
    /// A private key for fetching modules over SSH.
    pub ssh_key: Option<Secret>,
    /// The run token, with which the agent reads and writes the workspace's state.
    pub token: Option<Secret>,
    pub shared_states: Option<SharedStates>,
    /// Of two that have a host in common, the earlier serves it.
    pub registries: Vec<Registry>,
    /// What a plan is held to, if anything.
    pub(crate) policies: Option<Policies>,
    pub urls: ArtifactUrls,
    /// Some control planes want this number back with the result.
    pub fencing_token: Option<i64>,
}

impl Job {
    /// A job with every option at its default.
    pub fn new(phase: Phase, run_id: RunId, organization: &str, workspace: &str) -> Self {
        Self {
            phase,
            run_id,
            organization: organization.to_owned(),
            workspace: workspace.to_owned(),
            workspace_id: None,
            working_directory: String::new(),
            timeout: DEFAULT_JOB_TIMEOUT,
            engine: EngineRequest::default(),
            terragrunt: None,
            options: PlanOptions::default(),
            variables: Vec::new(),
            former_values: Vec::new(),
            environment: Vec::new(),
            backend: None,
            network: Vec::new(),
            identities: BTreeMap::new(),
            ssh_key: None,
            token: None,
            shared_states: None,
            registries: Vec::new(),
            policies: None,
            urls: ArtifactUrls::default(),
            fencing_token: None,
        }
    }

    /// Whether the agent carries the state between the control plane and the engine.
    pub fn carries_state(&self) -> bool {
        self.backend.is_none() && !self.options.validate_only
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Plan,
    Apply,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    Terraform,
    #[serde(alias = "opentofu")]
    #[strum(to_string = "OpenTofu")]
    Tofu,
}

impl EngineKind {
    /// The name of the executable.
    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }
}

/// The engine that a job asks for. With nothing set, the agent uses the one on its `PATH`.
#[derive(Clone, Debug, Default)]
pub struct EngineRequest {
    /// The engine that the job requires.
    pub kind: Option<EngineKind>,
    /// The engine to look for first when `kind` is not set.
    pub preferred: Option<EngineKind>,
    /// An exact version.
    pub version: Option<String>,
    /// The URL of a release zip. It takes precedence over `version`.
    pub url: Option<Secret>,
    /// The SHA-256 of the zip at `url`, in hex.
    pub checksum: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanOptions {
    pub destroy: bool,
    pub refresh_only: bool,
    pub skip_refresh: bool,
    pub target_addrs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_addrs: Vec<String>,
    pub replace_addrs: Vec<String>,
    pub parallelism: Option<u32>,
    /// Run `validate` in place of `plan`.
    pub validate_only: bool,
    /// Generate configuration for imported resources that have none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generate_config: bool,
    /// Do not mark a variable as sensitive unless the configuration itself does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_declarations: bool,
}

/// A Terraform input variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub key: String,
    pub value: Secret,
    /// Whether `value` is an HCL expression rather than the bytes of a string.
    #[serde(default)]
    pub hcl: bool,
    #[serde(default)]
    pub sensitive: bool,
}

/// An environment variable of the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnvVar {
    pub key: String,
    pub value: Secret,
    #[serde(default)]
    pub sensitive: bool,
}

/// How `terraform_remote_state` reaches the states that other workspaces share with this one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedStates {
    /// The names that a configuration may use for the control plane.
    pub hosts: Vec<String>,
    pub api: String,
    /// Run code gets this token, so the token may only read.
    pub token: Secret,
}

/// Where a job's artifacts are read and written. Each URL is signed, so it is used verbatim and
/// kept out of logs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ArtifactUrls {
    #[serde(rename = "configuration_version_url", skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Secret>,
    /// Absent for a plan that can never be applied.
    #[serde(rename = "filesystem_url", skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Secret>,
    #[serde(rename = "terraform_log_url", skip_serializing_if = "Option::is_none")]
    pub log: Option<Secret>,
    #[serde(rename = "module_list_url", skip_serializing_if = "Option::is_none")]
    pub module_list: Option<Secret>,
    /// Absent when nobody wants the JSON plan, which saves the time to produce it.
    #[serde(rename = "json_plan_url", skip_serializing_if = "Option::is_none")]
    pub json_plan: Option<Secret>,
    #[serde(rename = "json_provider_schemas_url", skip_serializing_if = "Option::is_none")]
    pub provider_schemas: Option<Secret>,
    #[serde(rename = "change_list_url", skip_serializing_if = "Option::is_none")]
    pub change_list: Option<Secret>,
    #[serde(rename = "redacted_plan_url", skip_serializing_if = "Option::is_none")]
    pub redacted_plan: Option<Secret>,
    #[serde(rename = "policy_findings_url", skip_serializing_if = "Option::is_none")]
    pub(crate) findings: Option<Secret>,
}
