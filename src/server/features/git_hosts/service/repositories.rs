//! Lets a workspace follow a repository, and tells how that is going.

use super::checks::{check_identifier, check_settings};
use super::hosts::host;
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, may};
use crate::server::base::{ConnectionId, Context, Db, Failure, FailureKind, RepositoryId, Result};
use crate::server::features::git_hosts::queries::{chores, connections, messages, repositories};
use crate::server::features::git_hosts::records::{
    Chore, Connection, Kind, Repository, RepositoryFacts,
};
use crate::server::model::{RepositoryLink, WorkspaceSettings, matches_pattern};

pub async fn repository(db: &mut Db, id: &RepositoryId) -> Result<Repository> {
    repositories::find(db, id).await?.ok_or_else(|| Failure::not_found("repository"))
}

/// Has the repository looked at soon after this transaction, even if the server stops in between.
pub async fn want_look(db: &mut Db, repository: &RepositoryId) -> Result<()> {
    chores::want(db, repository, Chore::Look).await
}

/// Whoever chooses a repository gets to read it with the connection's token, and submodules can name
/// any other.
async fn permitted_connection(
    db: &mut Db,
    principal: &Principal,
    link: &RepositoryLink,
) -> Result<Connection> {
    let connection = connections::get(db, &link.connection).await.map_err(|failure| {
        let detail = "`oauth-token-id` is not that of a connection; see `outrider git list`";
        if failure.kind == FailureKind::NotFound { Failure::invalid(detail) } else { failure }
    })?;
    let (name, identifier) = (&connection.name, &link.identifier);
    let is_open = |pattern: &String| {
        matches_pattern(&pattern.to_ascii_lowercase(), &identifier.to_ascii_lowercase())
    };
    if connection.is_open_to_all() || may(principal, Action::ManageGitConnections, Resource::Site) {
        Ok(connection)
    } else if !connection.open_repositories.iter().any(is_open) {
        Err(Failure::forbidden(format!(
            "only an operator may connect a workspace or a module to {identifier}, unless one opens it to \
             workspaces' admins with `outrider git update {name} --open-repositories`"
        )))
    } else if link.submodules {
        Err(Failure::forbidden(
            "only an operator may turn submodules on, since they can name any repository that the \
             connection reads",
        ))
    } else {
        Ok(connection)
    }
}

/// Asks the host whether a new repository is there. Call it before the transaction that follows it.
pub async fn examine_link(
    context: &Context,
    principal: &Principal,
    old: Option<&RepositoryLink>,
    new: Option<&RepositoryLink>,
) -> Result<()> {
    let Some(link) = new.filter(|new| old.is_none_or(|old| old.id() != new.id())) else {
        return Ok(());
    };
    let identifier = &link.identifier;
    check_identifier(identifier)?;
    let mut db = context.store.read();
    let connection = permitted_connection(&mut db, principal, link).await?;
    if matches!(connection.kind(), Kind::Gitea | Kind::GitHub) && identifier.split('/').count() != 2
    {
        return Err(Failure::invalid("write the repository as OWNER/REPO"));
    }
    if repositories::find(&mut db, &link.id()).await?.is_some() {
        return Ok(());
    }
    let facts = async { host(context, &connection, identifier).await?.facts().await };
    let spelt = facts.await.map(|facts| facts.identifier).map_err(|failure| {
        Failure::invalid(format!("cannot read the repository {identifier}: {failure}"))
    })?;
    if spelt != *identifier {
        return Err(Failure::invalid(format!("write the repository as its host does: {spelt}")));
    }
    Ok(())
}

/// Checks a change of a workspace's settings in its transaction, and has the repositories that it
/// concerns looked at. The look registers the webhook, or removes it.
pub async fn follow_settings(
    db: &mut Db,
    principal: &Principal,
    old: &WorkspaceSettings,
    new: &WorkspaceSettings,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    check_settings(&new.git)?;
    let (before, after) = (old.git.repository.as_ref(), new.git.repository.as_ref());
    if after.is_some() && new.local_execution {
        return Err(Failure::invalid(
            "a workspace in local execution mode runs nothing here, and so cannot follow a repository",
        ));
    }
    let reaches_further = |link: &&RepositoryLink| {
        before.is_none_or(|before| {
            before.id() != link.id() || (link.submodules && !before.submodules)
        })
    };
    if let Some(link) = after.filter(reaches_further) {
        follow_link(db, principal, link).await?;
    }
    for link in before.into_iter().chain(after) {
        want_look(db, &link.id()).await?;
    }
    Ok(())
}

/// Checks the right to a repository, and adds it if it is new. It is kept for as long as a workspace
/// or a module names it.
pub async fn follow_link(db: &mut Db, principal: &Principal, link: &RepositoryLink) -> Result<()> {
    connections::hold(db).await?;
    permitted_connection(db, principal, link).await?;
    let id = link.id();
    repositories::hold(db, &id).await?;
    if repositories::find(db, &id).await?.is_some() {
        return Ok(());
    }
    let repository = Repository {
        webhook_secret: db.seal(id.as_str(), &Secret::random()),
        id,
        connection: link.connection.clone(),
        identifier: link.identifier.clone(),
        facts: RepositoryFacts::default(),
        webhook: None,
        webhook_problem: None,
        checked_at: None,
        problem: None,
    };
    repositories::add(db, &repository).await
}

/// A repository, with all that is going wrong with it.
pub struct Standing {
    pub repository: Repository,
    pub connection_name: String,
    pub problems: Vec<String>,
}

async fn standing(
    db: &mut Db,
    connection: &Connection,
    repository: Repository,
) -> Result<Standing> {
    let problems = [
        ("cannot follow it", repository.problem.as_ref().map(|(problem, _)| problem.clone())),
        ("cannot set up its webhook, and so polls it", repository.webhook_problem.clone()),
        ("cannot send a status or a comment", messages::problem(db, &repository.id).await?),
    ];
    let problems = problems.into_iter().filter_map(|(what, why)| Some(format!("{what}: {}", why?)));
    Ok(Standing {
        problems: problems.collect(),
        repository,
        connection_name: connection.name.clone(),
    })
}

pub async fn standing_of(context: &Context, link: &RepositoryLink) -> Result<Standing> {
    let mut db = context.store.read();
    let connection = connections::get(&mut db, &link.connection).await?;
    let repository = repository(&mut db, &link.id()).await?;
    standing(&mut db, &connection, repository).await
}

pub async fn repositories_of(context: &Context, id: &ConnectionId) -> Result<Vec<Standing>> {
    let mut db = context.store.read();
    let (connection, mut all) = (connections::get(&mut db, id).await?, Vec::new());
    for repository in repositories::of_connection(&mut db, id).await? {
        all.push(standing(&mut db, &connection, repository).await?);
    }
    Ok(all)
}
