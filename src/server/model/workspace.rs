//! A workspace, as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drift::{Baseline, Drift, OwnVariables};
use super::job::JobRecord;
use super::network::NetworkSettings;
use super::repository::GitSettings;
use super::revision::Commits;
use crate::protocol::{EngineKind, RunId, WorkspaceId, Wrapper};
use crate::server::base::{Actor, ConfigurationId, PoolId, ProjectId, SshKeyId, StateVersionId};

const DEFAULT_ASSESSMENT_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub organization: String,
    pub name: String,
    #[serde(default)]
    pub project: ProjectId,
    pub created_at: Timestamp,
    #[serde(default)]
    pub settings: WorkspaceSettings,
    pub lock: Option<Lock>,
    pub current_state: Option<StateVersionId>,
    /// That of the current state. It is unset if there is none, or if the server cannot read it.
    #[serde(default)]
    pub resource_count: Option<u64>,
    /// The configuration for a run that names none: the newest that was uploaded or confirmed with
    /// the right to apply.
    pub current_configuration: Option<ConfigurationId>,
    /// The run that moved last, of those that are not speculative.
    #[serde(default)]
    pub last_run: Option<RunId>,
    #[serde(default)]
    pub drift: Drift,
    #[serde(default)]
    pub commits: Commits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_apply: Option<LostApply>,
}

/// The last apply that ended with its state in doubt. It can be recovered even after an unlock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostApply {
    pub run: RunId,
    /// It has left results that the current state lacks, or may lack.
    #[serde(default)]
    pub is_unrestored: bool,
    /// A state has been written since the workspace was freed, so it is too late to recover.
    #[serde(default)]
    pub is_overtaken: bool,
    /// The last recovery that was accepted.
    #[serde(default)]
    pub recovered: Option<Recovered>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovered {
    /// The serial of the whole state that the recovery began with, or 0. The recovered state's own
    /// serial says nothing of how far the engine had come.
    pub source_serial: u64,
}

impl LostApply {
    pub fn of(run: &RunId) -> Self {
        Self { run: run.clone(), is_unrestored: false, is_overtaken: false, recovered: None }
    }
}

impl Workspace {
    /// The organization and the name, which is also the lock id that `force-unlock` takes.
    pub fn slug(&self) -> String {
        format!("{}/{}", self.organization, self.name)
    }

    /// The name, as the last argument of a command that a person will paste.
    pub fn as_argument(&self) -> String {
        if self.name.starts_with('-') { format!("-- {}", self.name) } else { self.name.clone() }
    }

    /// Like [`Self::as_argument`], for a command that takes the name as a flag.
    pub fn as_flag(&self) -> String {
        format!("-w{}{}", if self.name.starts_with('-') { '=' } else { ' ' }, self.name)
    }

    pub fn recover_command(&self) -> String {
        format!("outrider recover {}", self.as_argument())
    }

    /// The lost apply that has left results which the current state may lack.
    pub fn unrestored_run(&self) -> Option<&RunId> {
        self.lost_apply.as_ref().filter(|lost| lost.is_unrestored).map(|lost| &lost.run)
    }

    /// What is known of the loss of `run`, if it can still be recovered.
    pub fn loss_of(&self, run: &RunId) -> Option<LostApply> {
        let noted = self.lost_apply.clone().filter(|lost| lost.run == *run && !lost.is_overtaken);
        // An earlier release notes nothing but the lock.
        let holds = matches!(&self.lock, Some(Lock::Stranded { run: holder, .. }) if holder == run);
        noted.or_else(|| holds.then(|| LostApply::of(run)))
    }

    /// The lost apply that is known to need a recovery.
    pub fn run_to_recover(&self) -> Option<&RunId> {
        match &self.lock {
            Some(Lock::Stranded { run, .. }) => Some(run),
            _ => self.unrestored_run(),
        }
    }

    /// The run that holds the lock, or else the last that could apply.
    pub fn current_run(&self) -> Option<&RunId> {
        match &self.lock {
            Some(Lock::Run { run } | Lock::Stranded { run, .. }) => Some(run),
            Some(Lock::Person { .. } | Lock::Arriving { .. }) | None => self.last_run.as_ref(),
        }
    }

    /// Where the original is, if this is a copy that awaits its cut-over.
    pub fn arriving_from(&self) -> Option<&str> {
        if let Some(Lock::Arriving { from }) = &self.lock { Some(from) } else { None }
    }

    pub fn shares_outputs_with(&self, reader: &JobRecord) -> bool {
        let settings = &self.settings;
        reader.workspace == self.id
            || settings.global_remote_state
            || (settings.project_remote_state && reader.project.as_ref() == Some(&self.project))
            || settings.state_consumers.contains(&reader.workspace)
    }

    pub fn shares_state_with(&self, reader: &JobRecord) -> bool {
        reader.workspace == self.id
            || (self.shares_outputs_with(reader) && !self.settings.share_only_outputs)
    }

    /// What a drift check would plan now, or why there can be none.
    pub fn checkable(&self) -> Result<&Baseline, &'static str> {
        match &self.drift.baseline {
            _ if self.settings.local_execution => Err("it is in local execution mode"),
            None => Err("no configuration is applied; apply one first"),
            Some(Baseline { variables: OwnVariables::Deleted, .. }) => Err(
                "the last apply had variables of its own, which are kept only while checks are on; \
                 turn them on, and apply again",
            ),
            _ if self.lock.is_some() => Err("it is locked"),
            Some(baseline) => Ok(baseline),
        }
    }

    /// When the next drift check is due, if one is to come.
    pub fn next_check(&self) -> Option<Timestamp> {
        let (settings, drift) = (&self.settings, &self.drift);
        let is_scheduled =
            settings.assessments_enabled && drift.under_way.is_none() && self.checkable().is_ok();
        let after_last = drift.checked_at.map(|time| time + settings.assessment_interval());
        is_scheduled.then(|| after_last.unwrap_or(self.created_at))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceSettings {
    pub description: String,
    pub execution: Execution,
    /// The CLI plans and applies by itself, and keeps only state and locks here.
    pub local_execution: bool,
    pub auto_apply: bool,
    /// No run may plan to destroy everything.
    pub refuse_destroy: bool,
    pub triggers: Triggers,
    pub git: GitSettings,
    /// The program that made the workspace, in its own words.
    pub source_name: Option<String>,
    pub source_url: Option<String>,
    /// What runs take for their own fields of these names, unless they say otherwise.
    pub json_plan: bool,
    pub declines_json_plan: bool,
    pub assessments_enabled: bool,
    pub assessment_interval: Option<Duration>,
    pub ssh_key: Option<SshKeyId>,
    #[serde(skip_serializing_if = "NetworkSettings::is_unset")]
    pub network: NetworkSettings,
    pub tags: BTreeSet<String>,
    pub tag_bindings: BTreeMap<String, String>,
    /// Whose runs may read this workspace's state: everyone's, its project's, or the consumers'.
    pub global_remote_state: bool,
    pub project_remote_state: bool,
    pub state_consumers: BTreeSet<WorkspaceId>,
    /// Those runs get the outputs, and nothing else of the state.
    pub share_only_outputs: bool,
}

impl WorkspaceSettings {
    pub fn assessment_interval(&self) -> Duration {
        self.assessment_interval.unwrap_or(DEFAULT_ASSESSMENT_INTERVAL)
    }
}

/// The rules for runs that a repository or another workspace starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Triggers {
    pub auto_apply_run_trigger: bool,
    pub file_triggers_enabled: bool,
    pub queue_all_runs: bool,
    pub speculative_enabled: bool,
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            auto_apply_run_trigger: false,
            file_triggers_enabled: true,
            queue_all_runs: false,
            speculative_enabled: true,
        }
    }
}

/// Where and how runs are carried out. Each run keeps a copy, so that its plan and apply agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Execution {
    pub working_directory: String,
    pub engine: Option<EngineKind>,
    pub engine_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrapper: Option<Wrapper>,
    /// If unset, runs use the default pool.
    pub pool: Option<PoolId>,
    pub image: Option<String>,
    pub timeout: Option<Duration>,
    /// State stays in the configuration's backend.
    pub own_backend: bool,
    /// A CLI is sent the engine's coloured text, and no structured run output.
    pub engine_colours: bool,
}

impl Execution {
    pub fn pool_id(&self) -> PoolId {
        self.pool.clone().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Lock {
    Run {
        run: RunId,
    },
    /// Taken through the API, as by `state push`.
    Person {
        holder: Actor,
        reason: String,
        /// When it was taken, in the order of the workspace's runs and states.
        #[serde(default)]
        position: i64,
    },
    /// Left by an apply whose state may lack resources.
    Stranded {
        run: RunId,
        cause: String,
        child: Option<String>,
    },
    /// The workspace is a copy, and its original may still be applied. Only a cut-over ends this.
    Arriving {
        from: String,
    },
}
