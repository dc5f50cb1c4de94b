//! What one look at a repository works with, and how it gives a commit to a workspace.

use super::mirror::{Archive, Mirror, ObjectId};
use crate::server::base::{
    Actor, ConfigurationId, Context, Failure, FailureKind, NewBlob, Result, shortened,
};
use crate::server::change::Change;
use crate::server::features::git::records::{Pull, Update};
use crate::server::features::git_hosts;
use crate::server::features::git_hosts::service::{Host, PullRequest, Remote, Repository};
use crate::server::model::{Configuration, PullLink, Revision, Workspace};

pub struct Look<'a> {
    pub context: &'a Context,
    pub repository: &'a Repository,
    pub host: &'a dyn Host,
    pub remote: Remote,
    pub mirror: &'a mut Mirror,
    /// The archives of the tree that was packed last, without and with submodules.
    pub packed: Option<(ObjectId, [Option<Result<Archive>>; 2])>,
}

/// A branch that workspaces follow.
pub struct Branch {
    pub name: String,
    pub tip: ObjectId,
    pub workspaces: Vec<Workspace>,
}

impl Look<'_> {
    pub async fn obtain_tip(&self, branch: &Branch) -> Result<()> {
        self.mirror.obtain(&self.remote, &branch.tip, &format!("refs/heads/{}", branch.name)).await
    }

    pub async fn obtain_head(&self, pull: &Pull) -> Result<ObjectId> {
        let (head, name) = (pull.head.parse()?, self.host.head_ref(pull.link.number));
        if pull.is_fork {
            return self.mirror.obtain_fork(&self.remote, &head, &name).await.map(|()| head);
        }
        // A host moves the pull request's ref a moment after its branch.
        if let Err(failure) = self.mirror.obtain(&self.remote, &head, head.as_str()).await {
            if failure.is_refusal() {
                return Err(failure);
            }
            self.mirror.obtain(&self.remote, &head, &name).await?;
        }
        Ok(head)
    }

    /// Stores a tree's archive for a workspace. It is packed once, however many workspaces want it.
    pub async fn archive(&mut self, tree: &ObjectId, workspace: &Workspace) -> Result<NewBlob> {
        let submodules = workspace.settings.git.repository.as_ref().is_some_and(|it| it.submodules);
        self.packed.take_if(|(packed, _)| packed != tree);
        let (_, archives) = self.packed.get_or_insert_with(|| (tree.clone(), [None, None]));
        let archive = match &mut archives[usize::from(submodules)] {
            Some(archive) => archive,
            none => none.insert(self.mirror.pack(&self.remote, tree, submodules).await),
        };
        archive.as_ref().map_err(Failure::clone)?.store(self.context).await
    }

    /// What is kept of a pull request.
    pub async fn pull(&self, request: &PullRequest) -> Result<Pull> {
        let (mut db, author) = (self.context.store.read(), std::slice::from_ref(&request.author));
        let linked =
            git_hosts::service::linked_users(&mut db, &self.repository.connection, author).await?;
        let is_web = ["https://", "http://"].iter().any(|scheme| request.url.starts_with(scheme));
        Ok(Pull {
            link: PullLink {
                number: request.number,
                title: shortened(&request.title).replace(char::is_control, " "),
                url: is_web.then(|| request.url.clone()),
            },
            head: request.head.parse::<ObjectId>()?.to_string(),
            // No user's name begins so, and so no account can pass for a user.
            author: Actor {
                name: format!("@{}", request.author.name),
                user: linked.into_iter().next(),
                token: None,
            },
            is_fork: request.is_fork,
        })
    }

    pub fn revision(&self, branch: &str, commit: &str, update: Option<&Update>) -> Revision {
        Revision {
            repository: self.repository.identifier.clone(),
            branch: branch.to_owned(),
            commit: commit.to_owned(),
            pull_request: update.and_then(|update| Some(update.pull.as_ref()?.link.clone())),
            update: update.map(|update| update.id.clone()),
            position: None,
        }
    }
}

/// Begins a change, unless the workspace has been deleted or connected elsewhere since it was read.
pub async fn begin<'a>(context: &'a Context, seen: &Workspace) -> Result<Option<Change<'a>>> {
    match Change::begin(context, &seen.id).await {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        begun => Ok(Some(begun?).filter(|change| {
            change.workspace.settings.git.repository == seen.settings.git.repository
        })),
    }
}

/// Adds a configuration. Unless it is speculative, it becomes the workspace's newest commit.
pub async fn add_configuration(
    change: &mut Change<'_>,
    archive: NewBlob,
    mut revision: Revision,
    author: Option<&Actor>,
    speculative: bool,
) -> Result<ConfigurationId> {
    let id = ConfigurationId::random();
    if !speculative {
        change.workspace.commits.newest = change.position();
        revision.position = Some(change.workspace.commits.newest);
        change.workspace.commits.is_behind = false;
        change.workspace.current_configuration = Some(id.clone());
    }
    let configuration = Configuration {
        id: id.clone(),
        workspace: change.workspace.id.clone(),
        speculative,
        provisional: false,
        queues_as: None,
        uploaded_by: author.and_then(|author| author.user.clone()),
        archive: Some(change.db.adopt(archive)),
        error: None,
        first_run: None,
        revision: Some(revision),
    };
    change.db.save_configuration(&configuration).await.map(|()| id)
}

/// Tells a refusal, which is reported and stands, from a failure after which the look is repeated.
pub fn or_refusal<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(failure) if failure.is_refusal() => Ok(Err(failure.detail)),
        other => other.map(Ok),
    }
}
