//! How an id in a path leads to its workspace.

use std::collections::BTreeMap;
use std::str::FromStr;

use futures_util::future::BoxFuture;

use crate::protocol::{Phase, RunId, WorkspaceId};
use crate::server::authz::{Principal, find_workspace};
use crate::server::base::{Context, Failure, Result};
use crate::server::model::{Workspace, run_of, run_of_policy_check};

pub fn parse_id<Id: FromStr>(id: &str) -> Result<Id> {
    id.parse().map_err(|_| Failure::not_found("object"))
}

pub type FindWorkspace = for<'a> fn(&'a Context, &'a str) -> BoxFuture<'a, Result<WorkspaceId>>;

/// What a route's path names. Rights follow it to its workspace.
#[derive(Clone, Copy)]
pub enum Target {
    /// A workspace, by the parameters `org` and `name`.
    Name,
    /// Whatever has its id in this parameter.
    Id(&'static str, FindWorkspace),
}

impl Target {
    pub const WORKSPACE: Self = Self::Id("workspace", |_, id| Box::pin(async { parse_id(id) }));
    pub const CONFIGURATION: Self = Self::Id("configuration", |context, id| {
        Box::pin(async { Ok(context.store.read().configuration(&parse_id(id)?).await?.workspace) })
    });
    pub const STATE_VERSION: Self = Self::Id("state", |context, id| {
        Box::pin(async { Ok(context.store.read().state_version(&parse_id(id)?).await?.workspace) })
    });
    pub const RUN: Self = Self::Id("run", |context, id| Box::pin(of_run(context, parse_id(id))));
    pub const PLAN: Self =
        Self::Id("plan", |context, id| Box::pin(of_run(context, run_of(Phase::Plan, id))));
    pub const POLICY_CHECK: Self =
        Self::Id("check", |context, id| Box::pin(of_run(context, run_of_policy_check(id))));
    pub const APPLY: Self =
        Self::Id("apply", |context, id| Box::pin(of_run(context, run_of(Phase::Apply, id))));

    pub(super) async fn workspace(
        self,
        context: &Context,
        principal: &Principal,
        path: &BTreeMap<String, String>,
    ) -> Result<Workspace> {
        let parameter = |name| path.get(name).ok_or_else(|| Failure::not_found("workspace"));
        match self {
            Self::Name => {
                find_workspace(context, principal, parameter("org")?, parameter("name")?).await
            }
            Self::Id(name, find) => {
                let id = find(context, parameter(name)?).await?;
                context.store.read().workspace(&id).await
            }
        }
    }
}

async fn of_run(context: &Context, run: Result<RunId>) -> Result<WorkspaceId> {
    Ok(context.store.read().run(&run?).await?.workspace)
}
