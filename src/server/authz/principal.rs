//! Who is asking, and what they may do. A refusal is never a 404, which a CLI would take for a
//! workspace to create, or for one with no state.

use crate::protocol::Phase;
use crate::server::base::{Actor, Failure, Result};
use crate::server::model::{Access, JobRecord, Token, User, Workspace};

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
