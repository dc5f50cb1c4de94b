//! The principal: the person, job or server on whose behalf something is done.

use crate::server::base::{Actor, Failure, Result};
use crate::server::model::{Holdings, JobRecord, Rights, Token, User};

/// The server's name in the audit trail. No user can have it.
const SERVER_NAME: &str = "(server)";

#[derive(Clone)]
pub enum Principal {
    Person(Box<Person>),
    /// An agent, with its job's run token.
    Job(Box<JobRecord>),
    /// A job's engine, and so any code of its run, with the token for `terraform_remote_state`.
    RunCode(Box<JobRecord>),
    /// The server itself. No request has this principal.
    Server,
}

#[derive(Clone)]
pub struct Person {
    /// For a team's token, this is a stand-in that has the team's name.
    pub user: User,
    pub token: Token,
    pub holdings: Holdings,
}

impl Person {
    /// Whether the user is an operator, in person or through a team. The token may still be limited.
    pub fn is_operator(&self) -> bool {
        self.user.operator || self.holdings.teams.iter().any(|team| team.operator)
    }

    /// The name patterns of the user, and of each of their teams.
    pub(super) fn patterns(&self) -> impl Iterator<Item = &Rights> {
        self.holdings.teams.iter().map(|team| &team.rights).chain([&self.user.rights])
    }
}

impl Principal {
    pub fn person(&self) -> Result<&Person> {
        match self {
            Self::Person(person) => Ok(person),
            _ => Err(self.not_a_person()),
        }
    }

    /// Whether this is the user who once acted as `actor`, with whichever token.
    pub fn is(&self, actor: &Actor) -> bool {
        Actor::from(self).user.is_some_and(|user| actor.user == Some(user))
    }

    /// The job whose agent is asking, if one is.
    pub fn job(&self) -> Option<&JobRecord> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
    }

    /// The refusal that tells a job what its token is good for.
    pub(super) fn not_a_person(&self) -> Failure {
        Failure::forbidden(match self {
            Self::RunCode(_) => {
                "a run reads only the states that are shared with its workspace; an admin of the \
                 other workspace adds it to `remote-state-consumers`, as with `outrider workspace \
                 update --share-state-with`"
            }
            _ => {
                "a run token reads its own workspace's state while its lease holds, and writes it in an apply"
            }
        })
    }
}

impl From<&Principal> for Actor {
    fn from(principal: &Principal) -> Self {
        let named = |name: &str| Self { name: name.to_owned(), user: None, token: None };
        match principal {
            Principal::Person(person) => Self {
                user: Some(person.user.id.clone()),
                token: Some(person.token.id.clone()),
                ..named(&person.user.name)
            },
            Principal::Job(job) | Principal::RunCode(job) => named(job.run.as_str()),
            Principal::Server => named(SERVER_NAME),
        }
    }
}
