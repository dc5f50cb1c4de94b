//! Teams and grants, as the API shows them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::service::{self, AccessLine, Member, MemberSource};
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::Resource;
use crate::server::model::{Access, Grant, Holder, Level, Place, Rights, Team, Visibility};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TeamAttributes {
    name: String,
    sso_team_id: Option<String>,
    visibility: Visibility,
    allow_member_token_management: bool,
    users_count: usize,
    organization_access: OrganizationAccess,
    is_admin: bool,
    rights: Rights,
    /// What made each membership, by the member's name.
    members: BTreeMap<String, MemberSource>,
    /// Only the answer to a request for one team has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Vec<AccessLine>>,
}

/// The API's words for a right on `*`, and for the right to publish modules.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct OrganizationAccess {
    read_workspaces: bool,
    manage_workspaces: bool,
    manage_modules: bool,
    read_projects: bool,
}

pub async fn team_resource(context: &Context, team: &Team) -> Result<Resource<TeamAttributes>> {
    let members: Vec<Member> = service::members_of(context, &team.id).await?;
    let (stated, on_site) = (&team.stated, team.rights.on_site());
    let manages = on_site == Some(Access::Admin);
    let attributes = TeamAttributes {
        name: team.name.clone(),
        sso_team_id: team.sso_team_id.clone(),
        visibility: stated.visibility,
        allow_member_token_management: stated.allow_member_token_management,
        users_count: members.len(),
        organization_access: OrganizationAccess {
            manage_modules: team.manages_modules,
            read_workspaces: on_site.is_some() && !(manages && stated.omits_read_workspaces),
            manage_workspaces: manages,
            read_projects: on_site.is_some() && stated.read_projects,
        },
        is_admin: team.operator,
        rights: team.rights.clone(),
        members: members.iter().map(|it| (it.user.name.clone(), it.source)).collect(),
        access: None,
    };
    Ok(Resource::new("teams", &team.id, attributes).in_organization().link_many(
        "users",
        "users",
        members.iter().map(|it| &it.user.id),
    ))
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct GrantAttributes {
    access: Level,
    policy_overrides: bool,
    #[serde(flatten)]
    permissions: Option<Permissions>,
}

/// What a level allows on a workspace, in the API's words.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Permissions {
    runs: &'static str,
    variables: &'static str,
    state_versions: &'static str,
    sentinel_mocks: &'static str,
    workspace_locking: bool,
    run_tasks: bool,
}

fn permissions(access: Access) -> Permissions {
    let (runs, variables, state_versions) = match access {
        Access::Read => ("read", "read", "read-outputs"),
        Access::Plan => ("plan", "read", "read"),
        Access::Apply => ("apply", "read", "write"),
        Access::Admin => ("apply", "write", "write"),
    };
    let workspace_locking = access >= Access::Apply;
    Permissions {
        runs,
        variables,
        state_versions,
        sentinel_mocks: "none",
        workspace_locking,
        run_tasks: false,
    }
}

/// A grant's type, which is also its route.
pub fn kind_of(holder: &Holder, place: &Place) -> &'static str {
    match (holder, place) {
        (Holder::Team(_), Place::Project(_)) => "team-projects",
        (Holder::Team(_), Place::Workspace(_)) => "team-workspaces",
        (Holder::User(_), Place::Project(_)) => "user-projects",
        (Holder::User(_), Place::Workspace(_)) => "user-workspaces",
    }
}

pub fn grant_resource(grant: &Grant) -> Resource<GrantAttributes> {
    let kind = kind_of(&grant.holder, &grant.place);
    let is_on_workspace = matches!(grant.place, Place::Workspace(_));
    let permissions = is_on_workspace.then(|| permissions(grant.level.access()));
    let attributes = GrantAttributes {
        access: grant.level,
        policy_overrides: grant.policy_overrides,
        permissions,
    };
    let resource = Resource::new(kind, &grant.id, attributes);
    let resource = match &grant.holder {
        Holder::Team(id) => resource.link("team", "teams", id),
        Holder::User(id) => resource.link("user", "users", id),
    };
    match &grant.place {
        Place::Project(id) => resource.link("project", "projects", id),
        Place::Workspace(id) => resource.link("workspace", "workspaces", id),
    }
}
