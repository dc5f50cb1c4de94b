//! Who is asking, and what they may do. A refusal is never a 404, which a CLI would take for a
//! workspace to create, or for one with no state.

use serde_json::json;

use super::Control;
use crate::protocol::{JobId, Phase};
use crate::server::failure::{Failure, Result};
use crate::server::signing::Right;
use crate::server::store::{
    Access, Act, Actor, JobRecord, JobStage, Token, TokenKey, TokenOwner, User, Workspace,
};

/// No user can have this name.
const SERVER_NAME: &str = "(server)";

#[derive(Clone)]
pub enum Caller {
    Person(Box<Person>),
    /// An agent, with its job's run token.
    Job(Box<JobRecord>),
    /// A job's engine, and so any code of its run, with the token for `terraform_remote_state`.
    RunCode(Box<JobRecord>),
    /// The server, on its own account. No request is ever this.
    Server,
}

#[derive(Clone)]
pub struct Person {
    pub user: User,
    pub token: Token,
}

impl Person {
    fn is_operator(&self) -> bool {
        self.user.operator && self.token.limit.is_none()
    }

    fn access(&self, workspace: &str) -> Option<Access> {
        let own =
            if self.user.operator { Some(Access::Admin) } else { self.user.rights.on(workspace) };
        self.token.limit.as_ref().map_or(own, |limit| own.min(limit.on(workspace)))
    }
}

fn beyond_run_token() -> Failure {
    Failure::forbidden(
        "a run token reads its own workspace's state while its lease holds, and writes it in an apply",
    )
}

impl Caller {
    pub fn is_operator(&self) -> bool {
        match self {
            Self::Person(person) => person.is_operator(),
            Self::Job(_) | Self::RunCode(_) => false,
            Self::Server => true,
        }
    }

    pub fn may(&self, access: Access, workspace: &str) -> bool {
        match self {
            Self::Person(person) => person.access(workspace) >= Some(access),
            _ => self.is_operator(),
        }
    }

    pub fn person(&self) -> Result<&Person> {
        match self {
            Self::Person(person) => Ok(person),
            Self::RunCode(_) => Err(Failure::forbidden(
                "a run reads only the states that are shared with its workspace; an admin of the \
                 other workspace adds it to `remote-state-consumers`, as with `outrider workspace \
                 update --share-state-with`",
            )),
            _ => Err(beyond_run_token()),
        }
    }

    /// `workspace` is a name, and need not exist.
    pub fn require(&self, access: Access, workspace: &str) -> Result<()> {
        if self.may(access, workspace) {
            return Ok(());
        }
        let person = self.person()?;
        let held = person.access(workspace).map_or("none".to_owned(), |held| format!("`{held}`"));
        Err(Failure::forbidden(format!(
            "this needs the right `{access}` on the workspace {workspace}, where this token of \
             {}'s has {held}; an operator can grant it",
            person.user.name
        )))
    }

    pub fn require_operator(&self) -> Result<()> {
        if self.is_operator() {
            return Ok(());
        }
        Err(Failure::forbidden(format!(
            "this needs an operator's token that is not limited to some rights, which this one of \
             {}'s is not",
            self.person()?.user.name
        )))
    }

    /// Like `require`, but also open to the jobs that may read the workspace's state.
    pub fn require_or_state_reader(&self, access: Access, workspace: &Workspace) -> Result<()> {
        match self {
            Self::Job(job) if job.workspace == workspace.id && job.is_leased() => Ok(()),
            Self::RunCode(job) if workspace.shares_state_with(&job.workspace) => Ok(()),
            _ => self.require(access, &workspace.name),
        }
    }

    /// The job that would write, if any. It needs no lease: without one its state is set aside.
    pub fn require_state_writer(&self, workspace: &Workspace) -> Result<Option<&JobRecord>> {
        match self {
            Self::Job(job) if job.workspace == workspace.id && job.phase == Phase::Apply => {
                Ok(Some(job))
            }
            _ => self.require(Access::Apply, &workspace.name).map(|()| None),
        }
    }

    /// Whether it is the user who once acted as `actor`, with whichever token.
    pub fn is(&self, actor: &Actor) -> bool {
        Actor::from(self).user.is_some_and(|user| actor.user == Some(user))
    }
}

impl From<&Caller> for Actor {
    fn from(caller: &Caller) -> Self {
        let named = |name: &str| Self { name: name.to_owned(), user: None, token: None };
        match caller {
            Caller::Person(person) => Self {
                user: Some(person.user.id.clone()),
                token: Some(person.token.id.clone()),
                ..named(&person.user.name)
            },
            Caller::Job(job) | Caller::RunCode(job) => named(job.run.as_str()),
            Caller::Server => named(SERVER_NAME),
        }
    }
}

fn unknown_token() -> Failure {
    Failure::unauthorized(
        "this token is unknown or was revoked; get another from an operator, whose first is in \
         the server's cli.tfrc",
    )
}

impl Control {
    /// Whose `secret` is. Nothing is cached, so a revocation holds at once on every replica.
    pub async fn caller(&self, secret: &str) -> Result<Caller> {
        if let Ok(job) = self.signer.verify(Right::RunToken, secret) {
            return Ok(Caller::Job(self.living_job(&job).await?));
        }
        if let Ok(job) = self.signer.verify(Right::RunCodeToken, secret) {
            let job = Some(self.living_job(&job).await?).filter(|job| job.is_leased());
            return job.map(Caller::RunCode).ok_or_else(ended_token);
        }
        self.holder_of(TokenKey::Secret(secret)).await
    }

    /// The user of a stored token, if both are still good.
    pub async fn holder_of(&self, key: TokenKey<'_>) -> Result<Caller> {
        let found = self.store.read().token_and_user(key).await?;
        let (token, user) = found.ok_or_else(unknown_token)?;
        as_person(token, user)
    }

    /// Records that a person was shown secrets. If that fails they are shown all the same, since
    /// state has to stay readable when the disk is full.
    pub async fn note_disclosure(
        &self,
        caller: &Caller,
        what: &str,
        subject: impl ToString,
        workspace: &Workspace,
    ) {
        let act = Act::new(what, subject, json!({})).in_workspace(&workspace.name);
        let record = async {
            let mut db = self.store.write().await?;
            db.audit(caller, act).await?;
            db.commit().await
        };
        if let Ok(person) = caller.person()
            && let Err(failure) = record.await
        {
            let (user, workspace) = (&person.user.name, &workspace.name);
            tracing::warn!(%user, %workspace, "{what} is missing from the audit trail: {failure}");
        }
    }

    /// An apply that the server has given up on may still hold the only copy of a state.
    async fn living_job(&self, id: &JobId) -> Result<Box<JobRecord>> {
        let job = self.store.read().job(id).await.map_err(or_unknown)?;
        match job.is_leased() || (job.stage, job.phase) == (JobStage::Revoked, Phase::Apply) {
            true => Ok(Box::new(job)),
            false => Err(ended_token()),
        }
    }
}

fn as_person(token: Token, user: Option<User>) -> Result<Caller> {
    if let TokenOwner::Pool(_) = token.owner {
        return Err(Failure::unauthorized("a pool's token admits agents, and does no more"));
    }
    if token.has_expired() {
        return Err(Failure::unauthorized("this token has expired; get another"));
    }
    let user = user.ok_or_else(unknown_token)?;
    if user.suspended {
        let detail = format!("{} is suspended; an operator can undo that", user.name);
        return Err(Failure::unauthorized(detail));
    }
    Ok(Caller::Person(Box::new(Person { user, token })))
}

fn ended_token() -> Failure {
    Failure::unauthorized("this token has ended with its job")
}

fn or_unknown(failure: Failure) -> Failure {
    if failure.status.is_client_error() { unknown_token() } else { failure }
}
