//! A team: rights that its members and its tokens have.

use serde::{Deserialize, Serialize};
use sqlx::query;

use super::rights::Rights;
use super::user::User;
use crate::server::base::{Db, Failure, Result, TeamId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Team {
    pub id: TeamId,
    pub name: String,
    /// The id of the identity provider's group that stands for this team.
    pub sso_team_id: Option<String>,
    /// Its members and its tokens are operators.
    pub operator: bool,
    /// Its members and its tokens may publish and delete modules.
    #[serde(default)]
    pub manages_modules: bool,
    pub rights: Rights,
    #[serde(default)]
    pub stated: Stated,
}

/// What a client has said of a team, and expects to read back. None of it gives anyone a right.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stated {
    pub visibility: Visibility,
    pub allow_member_token_management: bool,
    pub read_projects: bool,
    /// `manage-workspaces` came without `read-workspaces`, which it implies.
    pub omits_read_workspaces: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[default]
    Secret,
    Organization,
}

impl Team {
    /// The user as whom the team's tokens act. It has no rights of its own, and no real user's
    /// name holds a `:`.
    pub fn as_user(&self) -> Result<User> {
        let id = self.id.as_str().parse().map_err(Failure::storage)?;
        Ok(User { id, ..User::new(format!("team:{}", self.name)) })
    }
}

impl Db {
    pub async fn team(&mut self, id: &TeamId) -> Result<Team> {
        let select = query("SELECT body FROM teams WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("team"))
    }
}
