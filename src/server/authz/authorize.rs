//! The one place that decides whether a principal may do something.
//!
//! A refusal is never a 404, which a CLI would take for a workspace to create, or for one with no
//! state.

use super::action::{Action, Rule};
use super::principal::{Person, Principal};
use crate::protocol::Phase;
use crate::server::base::{Failure, ProjectId, Result};
use crate::server::model::{Access, JobRecord, Place, Rights, TokenOwner, Workspace};

/// What an action is done to.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    /// The whole server.
    Site,
    Workspace(&'a Workspace),
    /// A workspace's name, even if no workspace has it yet.
    WorkspaceName(&'a str),
    /// A workspace that is to be created in a project.
    NewWorkspace(&'a str, &'a ProjectId),
    TokensOf(&'a TokenOwner),
}

impl<'a> From<&'a Workspace> for Resource<'a> {
    fn from(workspace: &'a Workspace) -> Self {
        Self::Workspace(workspace)
    }
}

/// Fails, with the reason, unless `principal` may do `action` to `resource`.
pub fn authorize<'a>(
    principal: &Principal,
    action: Action,
    resource: impl Into<Resource<'a>>,
) -> Result<()> {
    let (rule, resource) = (action.rule(), resource.into());
    let is_allowed = match principal {
        Principal::Server => true,
        Principal::Person(person) => return authorize_person(person, rule, resource),
        Principal::Job(job) => allows_agent(job, rule, resource),
        Principal::RunCode(job) => allows_run_code(job, rule, resource),
    };
    if is_allowed { Ok(()) } else { Err(principal.not_a_person()) }
}

/// Whether [`authorize`] would succeed. Use it to show or hide something in place of refusing.
pub fn may<'a>(principal: &Principal, action: Action, resource: impl Into<Resource<'a>>) -> bool {
    authorize(principal, action, resource).is_ok()
}

fn authorize_person(person: &Person, rule: Rule, resource: Resource) -> Result<()> {
    let needed = match rule {
        Rule::Right(access)
        | Rule::RightOrStateReader(access)
        | Rule::RightOrOutputsReader(access) => Some(access),
        Rule::StateWriter => Some(Access::Apply),
        Rule::ReaderInPerson if is_in_person(person) => Some(Access::Read),
        Rule::PolicyOverrider if is_in_person(person) => {
            return require_overrider(person, resource);
        }
        Rule::ReaderInPerson | Rule::PolicyOverrider => {
            return Err(Failure::forbidden(
                "this needs a user's own token that is not limited to some rights; use one, or sign in",
            ));
        }
        Rule::ModulePublisher | Rule::ModuleReader if publishes_modules(person) => return Ok(()),
        Rule::ModuleReader if has_any_right(person) => return Ok(()),
        Rule::ModulePublisher => {
            return Err(Failure::forbidden(
                "this needs the token of an operator or of a team that manages modules, and not \
                 one that is limited to some rights; see `outrider team update --manage-modules`",
            ));
        }
        Rule::ModuleReader => {
            return Err(Failure::forbidden(format!(
                "modules are for those who have a right on some workspace, and this token of {}'s \
                 has none; an operator can grant one",
                person.user.name
            )));
        }
        Rule::OwnerOfTokens if owns(person, resource) => return Ok(()),
        Rule::OwnerOfTokens | Rule::Operator => None,
    };
    let Some(needed) = needed else { return require_operator(person) };
    let by_name = |name: &str| person.patterns().filter_map(|rights| rights.on(name)).max();
    let by_project = |id: &ProjectId| person.holdings.on(&Place::Project(id.clone()));
    match resource {
        Resource::Workspace(workspace) => {
            let own = person.holdings.on(&Place::Workspace(workspace.id.clone()));
            let held = own.max(by_project(&workspace.project)).max(by_name(&workspace.name));
            require_right(person, needed, held, &workspace.name)
        }
        Resource::WorkspaceName(name) => require_right(person, needed, by_name(name), name),
        Resource::NewWorkspace(name, project) if *project == ProjectId::default() => {
            require_right(person, needed, by_project(project).max(by_name(name)), name)
        }
        // A pattern is not enough here, since the workspace gets its project's variable sets.
        Resource::NewWorkspace(name, project) => {
            let held = person.patterns().filter_map(Rights::on_site).max().max(by_project(project));
            require_right(person, needed, held, name).map_err(|refusal| {
                Failure::forbidden(format!(
                    "in that project only a right on the project counts, and {refusal}"
                ))
            })
        }
        Resource::Site | Resource::TokensOf(_) => require_operator(person),
    }
}

fn publishes_modules(person: &Person) -> bool {
    let is_manager = person.holdings.teams.iter().any(|team| team.manages_modules);
    (person.is_operator() || is_manager) && person.token.limit.is_none()
}

fn has_any_right(person: &Person) -> bool {
    let has_some = |rights: &Rights| !rights.0.is_empty();
    let is_granted = !person.holdings.grants.is_empty() || person.patterns().any(has_some);
    (person.is_operator() || is_granted) && person.token.limit.as_ref().is_none_or(has_some)
}

/// No level of access includes this right, since policies bind a workspace's admins too.
fn require_overrider(person: &Person, resource: Resource) -> Result<()> {
    let Resource::Workspace(workspace) = resource else { return require_operator(person) };
    let places = [workspace.id.as_str(), workspace.project.as_str()];
    let mut grants = person.holdings.grants.iter();
    if person.is_operator()
        || grants.any(|it| it.policy_overrides && places.contains(&it.place.id()))
    {
        return Ok(());
    }
    Err(Failure::forbidden(format!(
        "this needs a grant with `policy-overrides` on the workspace {} or its project, which {} \
         lacks; an operator can give one",
        workspace.name, person.user.name
    )))
}

fn is_in_person(person: &Person) -> bool {
    matches!(person.token.owner, TokenOwner::User(_)) && person.token.limit.is_none()
}

/// A team's token owns none, or it could make one that stays when it is revoked.
fn owns(person: &Person, resource: Resource) -> bool {
    matches!(resource, Resource::TokensOf(owner @ TokenOwner::User(_)) if person.token.owner == *owner)
        && person.token.limit.is_none()
}

fn require_right(
    person: &Person,
    needed: Access,
    granted: Option<Access>,
    workspace: &str,
) -> Result<()> {
    let Person { user, token, .. } = person;
    let of_user = if person.is_operator() { Some(Access::Admin) } else { granted };
    let held = token.limit.as_ref().map_or(of_user, |limit| of_user.min(limit.on(workspace)));
    if held >= Some(needed) {
        return Ok(());
    }
    let held = held.map_or("none".to_owned(), |held| format!("`{held}`"));
    Err(Failure::forbidden(format!(
        "this needs the right `{needed}` on the workspace {workspace}, where this token of \
         {}'s has {held}; an operator can grant it",
        user.name
    )))
}

fn require_operator(person: &Person) -> Result<()> {
    let Person { user, token, .. } = person;
    if person.is_operator() && token.limit.is_none() {
        return Ok(());
    }
    Err(Failure::forbidden(format!(
        "this needs an operator's token that is not limited to some rights, which this one of \
         {}'s is not",
        user.name
    )))
}

fn allows_agent(job: &JobRecord, rule: Rule, resource: Resource) -> bool {
    let is_own =
        matches!(resource, Resource::Workspace(workspace) if workspace.id == job.workspace);
    match rule {
        Rule::RightOrStateReader(_) | Rule::RightOrOutputsReader(_) => is_own && job.is_leased(),
        // Writing needs no lease: without one the state is set aside, and so not lost.
        Rule::StateWriter => is_own && job.phase == Phase::Apply,
        Rule::ModulePublisher | Rule::ModuleReader => false,
        Rule::Operator
        | Rule::OwnerOfTokens
        | Rule::Right(_)
        | Rule::ReaderInPerson
        | Rule::PolicyOverrider => false,
    }
}

fn allows_run_code(job: &JobRecord, rule: Rule, resource: Resource) -> bool {
    match (rule, resource) {
        (Rule::ModuleReader, _) => true,
        (Rule::RightOrStateReader(_), Resource::Workspace(it)) => it.shares_state_with(job),
        (Rule::RightOrOutputsReader(_), Resource::Workspace(it)) => it.shares_outputs_with(job),
        _ => false,
    }
}
