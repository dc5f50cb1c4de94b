//! The changes that a request asks of a workspace.

use std::time::Duration;

use serde::Deserialize;

use super::repository::{VcsRepo, given};
use super::tags::Tag;
use crate::protocol::{EngineKind, Wrapper};
use crate::server::base::{Failure, ORGANIZATION, PoolId, ProjectId, Result, SshKeyId};
use crate::server::features::workspaces::documents::{ExecutionMode, UNPINNED};
use crate::server::http::bindings::Binding;
use crate::server::http::jsonapi::{Data, Identifier, named};
use crate::server::http::{Client, Tolerated};
use crate::server::model::{RepositoryLink, WorkspaceSettings};

pub const TOLERATED_IN_WORKSPACE: Tolerated = Tolerated {
    any: &[
        "created-at",
        "current-assessment-result",
        "current-configuration-version",
        "current-run",
        "current-state-version",
        "inherits-project-auto-destroy",
        "locked-by",
        "locked-reason",
        "permissions",
        "resource-count",
        "type",
    ],
    only: &[("hyok-enabled", "false"), ("organization", ORGANIZATION)],
};

#[derive(Deserialize)]
pub struct Request {
    #[serde(default)]
    pub attributes: Attributes,
    #[serde(default)]
    relationships: Relationships,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Attributes {
    pub name: Option<String>,
    pub accept_new_subject: Option<bool>,
    #[serde(deserialize_with = "named")]
    description: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    engine: Option<Option<EngineKind>>,
    #[serde(deserialize_with = "named")]
    wrapper: Option<Option<Wrapper>>,
    #[serde(deserialize_with = "named")]
    terraform_version: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    working_directory: Option<Option<String>>,
    execution_mode: Option<ExecutionMode>,
    /// The older form of `execution-mode`, in which `false` means `local`.
    operations: Option<bool>,
    setting_overwrites: Option<Overwrites>,
    #[serde(deserialize_with = "named")]
    agent_pool_id: Option<Option<PoolId>>,
    #[serde(deserialize_with = "named")]
    image: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    timeout: Option<Option<String>>,
    auto_apply: Option<bool>,
    allow_destroy_plan: Option<bool>,
    auto_apply_run_trigger: Option<bool>,
    file_triggers_enabled: Option<bool>,
    queue_all_runs: Option<bool>,
    speculative_enabled: Option<bool>,
    #[serde(deserialize_with = "given")]
    vcs_repo: Option<Option<VcsRepo>>,
    #[serde(deserialize_with = "named")]
    trigger_patterns: Option<Option<Vec<String>>>,
    #[serde(deserialize_with = "named")]
    trigger_prefixes: Option<Option<Vec<String>>>,
    branches_need_consent: Option<bool>,
    plans_in_public_comments: Option<bool>,
    #[serde(deserialize_with = "named")]
    source_name: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    source_url: Option<Option<String>>,
    json_plan: Option<bool>,
    structured_run_output_enabled: Option<bool>,
    own_backend: Option<bool>,
    global_remote_state: Option<bool>,
    project_remote_state: Option<bool>,
    share_only_outputs: Option<bool>,
    assessments_enabled: Option<bool>,
    #[serde(deserialize_with = "named")]
    assessment_interval: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    tag_names: Option<Option<Vec<String>>>,
}

/// The attribute `setting-overwrites`, in which `false` resets a setting to its default.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Overwrites {
    execution_mode: Option<bool>,
    agent_pool: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    tags: Option<Data<Vec<Tag>>>,
    tag_bindings: Option<Data<Vec<Binding>>>,
    project: Option<Data<Option<Identifier<ProjectId>>>>,
    agent_pool: Option<Data<Option<Identifier<PoolId>>>>,
    ssh_key: Option<Data<Option<Identifier<SshKeyId>>>>,
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

fn period(name: &str, text: Option<Option<String>>) -> Result<Option<Option<Duration>>> {
    let parse = |text: String| {
        humantime::parse_duration(text.trim())
            .map_err(|_| Failure::invalid(format!("`{name}` is a duration such as 90s or 1h30m")))
    };
    text.map(|text| text.map(parse).transpose()).transpose()
}

impl Request {
    pub fn project(&self) -> Option<ProjectId> {
        Some(self.relationships.project.as_ref()?.data.as_ref()?.id.clone())
    }

    /// The repository that a workspace which follows `old` is to follow.
    pub fn repository(&self, old: Option<&RepositoryLink>) -> Result<Option<RepositoryLink>> {
        let Some(asked) = &self.attributes.vcs_repo else { return Ok(old.cloned()) };
        asked.as_ref().map(|asked| asked.over(old)).transpose()
    }

    /// Sets the execution mode and the pool, which five members of a request can affect.
    fn place(&self, settings: &mut WorkspaceSettings, client: &Client) -> Result<()> {
        let new = &self.attributes;
        let old_pool = settings.execution.pool.clone();
        let link = self.relationships.agent_pool.as_ref();
        let link = link.map(|link| link.data.as_ref().map(|pool| pool.id.clone()));
        let repeats_link = old_pool.is_some() && link.as_ref() == Some(&old_pool);
        // If the attribute and the relationship disagree, the one that names a new pool wins. The
        // other merely repeats what the client had read.
        let pool = match (new.agent_pool_id.clone(), link) {
            (Some(id), Some(link)) if id == old_pool => Some(link),
            (id, link) => id.or(link),
        };
        let Overwrites { execution_mode: own_mode, agent_pool: own_pool } =
            new.setting_overwrites.unwrap_or_default();
        let mode =
            new.execution_mode.or((own_mode == Some(false)).then_some(ExecutionMode::Remote));
        // `remote` from `outrider` keeps the pool, since that client names the pool to change it.
        let is_remote = mode == Some(ExecutionMode::Remote) && !client.is_outrider;
        // A pool that is named wins over `remote`, unless it only came back with the whole document.
        if is_remote && repeats_link && pool.as_ref() == Some(&old_pool) {
            return Err(Failure::invalid(
                "`execution-mode` `remote` leaves the pool that `agent-pool-id` or `agent-pool` \
                 keeps; say `agent`, or name no pool",
            ));
        }
        let default_pool = (is_remote || own_pool == Some(false)).then_some(None);
        set(&mut settings.execution.pool, pool.or(default_pool));
        let is_local = mode.map(|mode| mode == ExecutionMode::Local);
        // An unchanged `operations` is ignored, since the client may merely repeat what it read.
        let switched = new.operations.map(|on| !on).filter(|it| *it != settings.local_execution);
        if is_local.is_some() && switched.is_some() && is_local != switched {
            return Err(Failure::invalid(
                "`operations` contradicts `execution-mode`; send only `execution-mode`",
            ));
        }
        set(&mut settings.local_execution, is_local.or(switched));
        Ok(())
    }

    /// The `terraform-version` that a stock CLI sends by itself is no pin, and is not read.
    pub fn apply_to(self, settings: &mut WorkspaceSettings, client: &Client) -> Result<()> {
        self.place(settings, client)?;
        settings.git.repository = self.repository(settings.git.repository.as_ref())?;
        let Self { attributes: new, relationships } = self;
        let execution = &mut settings.execution;
        let version = new.terraform_version.filter(|_| client.cli.is_none());
        set(&mut execution.engine_version, version.map(|pin| pin.filter(|pin| pin != UNPINNED)));
        set(&mut execution.engine, new.engine);
        set(&mut execution.wrapper, new.wrapper);
        set(&mut execution.working_directory, new.working_directory.map(Option::unwrap_or_default));
        set(&mut execution.image, new.image);
        set(&mut execution.timeout, period("timeout", new.timeout)?);
        set(&mut execution.own_backend, new.own_backend);
        set(&mut execution.engine_colours, new.structured_run_output_enabled.map(|on| !on));
        set(&mut settings.description, new.description.map(Option::unwrap_or_default));
        set(&mut settings.ssh_key, relationships.ssh_key.map(|key| key.data.map(|key| key.id)));
        set(&mut settings.refuse_destroy, new.allow_destroy_plan.map(|allowed| !allowed));
        set(&mut settings.triggers.auto_apply_run_trigger, new.auto_apply_run_trigger);
        set(&mut settings.triggers.file_triggers_enabled, new.file_triggers_enabled);
        set(&mut settings.triggers.queue_all_runs, new.queue_all_runs);
        set(&mut settings.triggers.speculative_enabled, new.speculative_enabled);
        let git = &mut settings.git;
        set(&mut git.trigger_patterns, new.trigger_patterns.map(Option::unwrap_or_default));
        set(&mut git.trigger_prefixes, new.trigger_prefixes.map(Option::unwrap_or_default));
        set(&mut git.branches_need_consent, new.branches_need_consent);
        set(&mut git.plans_in_public_comments, new.plans_in_public_comments);
        set(&mut settings.source_name, new.source_name);
        set(&mut settings.source_url, new.source_url);
        set(&mut settings.auto_apply, new.auto_apply);
        set(&mut settings.json_plan, new.json_plan);
        set(&mut settings.declines_json_plan, new.json_plan.map(|wanted| !wanted));
        set(&mut settings.global_remote_state, new.global_remote_state);
        set(&mut settings.project_remote_state, new.project_remote_state);
        set(&mut settings.share_only_outputs, new.share_only_outputs);
        set(&mut settings.assessments_enabled, new.assessments_enabled);
        let interval = period("assessment-interval", new.assessment_interval)?;
        set(&mut settings.assessment_interval, interval);
        set(&mut settings.tags, new.tag_names.map(|names| names.into_iter().flatten().collect()));
        settings
            .tags
            .extend(relationships.tags.into_iter().flat_map(|tags| tags.data).map(Tag::name));
        let bindings =
            relationships.tag_bindings.map(|list| list.data.into_iter().map(Binding::pair));
        set(&mut settings.tag_bindings, bindings.map(Iterator::collect));
        Ok(())
    }
}
