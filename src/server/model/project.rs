//! A project: a group of workspaces that share rights, variable sets and pools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::query;

use super::network::NetworkSettings;
use crate::server::base::{Db, Failure, ProjectId, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default, skip_serializing_if = "NetworkSettings::is_unset")]
    pub network: NetworkSettings,
    /// Its workspaces inherit these.
    #[serde(default)]
    pub tag_bindings: BTreeMap<String, String>,
}

impl Project {
    /// Whether workspaces that name no project are created here.
    pub fn is_default(&self) -> bool {
        self.id == ProjectId::default()
    }
}

impl Db {
    pub async fn project(&mut self, id: &ProjectId) -> Result<Project> {
        let select = query("SELECT body FROM projects WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("project"))
    }

    pub async fn all_projects(&mut self) -> Result<Vec<Project>> {
        self.all(query("SELECT body FROM projects")).await
    }

    /// Projects change one after another, and none is deleted while a workspace enters it. Take a
    /// workspace's lock before this one, and that of the pools after it.
    pub async fn lock_projects(&mut self) -> Result<()> {
        self.exclusive("projects").await
    }

    /// Like [`Self::named_project`], and keeps the project until this transaction ends.
    pub async fn hold_project(&mut self, id: &ProjectId) -> Result<Project> {
        if *id != ProjectId::default() {
            self.lock_projects().await?;
        }
        self.named_project(id).await
    }

    /// Reads a project that a request's body names. A CLI would misread a 404 for an unknown one.
    pub async fn named_project(&mut self, id: &ProjectId) -> Result<Project> {
        self.project(id).await.map_err(|failure| {
            if !failure.is_refusal() {
                return failure;
            }
            Failure::invalid(format!(
                "no `project` has the id {id}; `outrider project list` shows them"
            ))
        })
    }
}
