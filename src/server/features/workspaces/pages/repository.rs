//! The part of a workspace's settings that is about its repository.

use maud::{Markup, html};

use crate::server::base::{Failure, Result};
use crate::server::features::git_hosts;
use crate::server::http::page::parts::{checkbox, select, sentence};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{GitSettings, RepositoryLink};

/// There are none until an operator has connected a host.
pub async fn fields(request: &PageRequest, git: &GitSettings) -> Result<Markup> {
    let connections = git_hosts::service::list_connections(&request.context).await?;
    let choices = connections.iter().map(|it| (it.id.as_str(), it.name.as_str()));
    let choices: Vec<_> = [("", "None")].into_iter().chain(choices).collect();
    let link = git.repository.as_ref();
    let problems = match link {
        Some(link) => git_hosts::service::standing_of(&request.context, link).await?.problems,
        None => Vec::new(),
    };
    Ok(html! {
        @if !connections.is_empty() {
            div.row {
                (select("connection", "Git host", &choices, link.map_or("", |it| it.connection.as_str())))
                label { "Repository" input name="repository" value=[link.map(|it| &it.identifier)] placeholder="OWNER/REPO"; }
                label { "Branch" input name="branch" value=[link.and_then(|it| it.branch.as_ref())] placeholder="The default one"; }
            }
            @for problem in &problems { p.notice.bad role="alert" { (sentence(problem)) } }
            label {
                "More files that affect it, one pattern on a line"
                textarea name="patterns" rows="2" placeholder="policies/**/*.json" { (git.trigger_patterns.join("\n")) }
            }
            (checkbox("submodules", "Fetch submodules", link.is_some_and(|it| it.submodules)))
            (checkbox("branch-consent", "Plan a branch's pull request only after consent, as a fork's", git.branches_need_consent))
            (checkbox("public-plans", "Show plans in comments even if the repository is public", git.plans_in_public_comments))
            input type="hidden" name="git" value="1";
        }
    })
}

/// The settings that the form asks for. The host is asked whether a new repository is there.
pub async fn chosen(request: &PageRequest, old: &GitSettings) -> Result<GitSettings> {
    if !request.is_checked("git") {
        return Ok(old.clone());
    }
    let given = |name| Some(request.field(name)).filter(|text| !text.is_empty());
    let repository = match (given("connection").map(str::parse), given("repository")) {
        (None, None) => None,
        (Some(Ok(connection)), Some(identifier)) => Some(RepositoryLink {
            connection,
            identifier: identifier.to_owned(),
            branch: given("branch").map(str::to_owned),
            submodules: request.is_checked("submodules"),
        }),
        _ => return Err(Failure::invalid("give both a Git host and a repository, or neither")),
    };
    let (context, principal) = (&request.context, request.principal()?);
    git_hosts::service::examine_link(
        context,
        principal,
        old.repository.as_ref(),
        repository.as_ref(),
    )
    .await?;
    let patterns = request.field("patterns").lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(GitSettings {
        repository,
        trigger_patterns: patterns.map(str::to_owned).collect(),
        branches_need_consent: request.is_checked("branch-consent"),
        plans_in_public_comments: request.is_checked("public-plans"),
        ..old.clone()
    })
}
