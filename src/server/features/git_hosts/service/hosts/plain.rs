//! A server that speaks nothing but Git over HTTP, and so has no pull requests.

use async_trait::async_trait;

use super::interface::{Host, PullRequest, Remote};
use crate::protocol::Secret;
use crate::server::base::{Failure, Result};
use crate::server::features::git_hosts::records::{Account, Connection, RepositoryFacts};

pub struct Plain {
    pub connection: Connection,
    pub identifier: String,
    pub token: Option<Secret>,
}

#[async_trait]
impl Host for Plain {
    async fn facts(&self) -> Result<RepositoryFacts> {
        Ok(RepositoryFacts { identifier: self.identifier.clone(), ..Default::default() })
    }

    async fn remote(&self) -> Result<Remote> {
        let name = self.connection.username.as_deref().unwrap_or("git");
        Remote::new(
            &self.connection.url,
            &self.identifier,
            self.token.as_ref().map(|it| (name, it)),
        )
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/pull/{number}/head")
    }

    async fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        Ok(Vec::new())
    }

    async fn pull_request(&self, _: u64) -> Result<PullRequest> {
        Err(Failure::not_found("pull request"))
    }

    async fn merged_by(&self, _: &str) -> Result<Option<PullRequest>> {
        Ok(None)
    }

    async fn approvals(&self, _: &PullRequest) -> Result<Vec<Account>> {
        Ok(Vec::new())
    }
}
