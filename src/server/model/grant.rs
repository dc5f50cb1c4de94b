//! Rights that are granted by id, and so follow a project or a workspace through a rename.

use serde::{Deserialize, Serialize};
use sqlx::{Row, query};

use super::rights::Access;
use super::team::Team;
use crate::protocol::WorkspaceId;
use crate::server::base::{Db, GrantId, ProjectId, Result, TeamId, UserId, from_body};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub id: GrantId,
    pub holder: Holder,
    pub place: Place,
    pub level: Level,
    /// Whether the holder may also override failed policies there.
    #[serde(default)]
    pub policy_overrides: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    User(UserId),
    Team(TeamId),
}

impl Holder {
    pub fn id(&self) -> &str {
        match self {
            Self::User(id) => id.as_str(),
            Self::Team(id) => id.as_str(),
        }
    }
}

/// What a grant is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Project(ProjectId),
    Workspace(WorkspaceId),
}

impl Place {
    pub fn id(&self) -> &str {
        match self {
            Self::Project(id) => id.as_str(),
            Self::Workspace(id) => id.as_str(),
        }
    }
}

/// A right in the API's words. It is kept as it was given, since clients read it back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Read,
    Plan,
    #[serde(alias = "apply")]
    Write,
    Maintain,
    Admin,
}

impl Level {
    pub fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::Plan => Access::Plan,
            Self::Write => Access::Apply,
            Self::Maintain | Self::Admin => Access::Admin,
        }
    }
}

/// What someone has beside the rights in their own record.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    pub teams: Vec<Team>,
    /// Their own grants, and those of their teams.
    pub grants: Vec<Grant>,
}

impl Holdings {
    /// The highest access that is granted on exactly this place.
    pub fn on(&self, place: &Place) -> Option<Access> {
        self.grants.iter().filter(|it| it.place == *place).map(|it| it.level.access()).max()
    }
}

impl Db {
    /// `holder` is the id of a user or a team. It takes one statement, since every request asks.
    pub async fn holdings_of(&mut self, holder: &str) -> Result<Holdings> {
        let select = query(
            "SELECT CAST('team' AS TEXT) AS kind, body FROM teams
             WHERE id IN (SELECT team_id FROM team_members WHERE user_id = $1 UNION ALL SELECT $1)
             UNION ALL SELECT CAST('grant' AS TEXT) AS kind, body FROM grants WHERE holder_id IN
                 (SELECT team_id FROM team_members WHERE user_id = $1 UNION ALL SELECT $1)",
        );
        let mut holdings = Holdings::default();
        for row in self.rows(select.bind(holder)).await? {
            if row.try_get::<String, _>("kind")? == "team" {
                holdings.teams.push(from_body(&row)?);
            } else {
                holdings.grants.push(from_body(&row)?);
            }
        }
        Ok(holdings)
    }

    pub async fn delete_grants_of(&mut self, holder: &str) -> Result<()> {
        self.execute(query("DELETE FROM grants WHERE holder_id = $1").bind(holder)).await
    }
}
