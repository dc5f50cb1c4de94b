//! How an id in a path leads to its workspace.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::protocol::{Phase, RunId};
use crate::server::base::{Db, Failure, Result};
use crate::server::features::states::api::parse_output_id;
use crate::server::model::{Assessment, Workspace, run_of};

/// The workspace to which an id in a path leads. The names of its parameters say how to find it.
pub async fn workspace_at(db: &mut Db, path: &BTreeMap<String, String>) -> Result<Workspace> {
    for (parameter, id) in path {
        let workspace = match parameter.as_str() {
            "workspace" => parse_id(id)?,
            "configuration" => db.configuration(&parse_id(id)?).await?.workspace,
            "run" => db.run(&parse_id::<RunId>(id)?).await?.workspace,
            "plan" => db.run(&run_of(Phase::Plan, id)?).await?.workspace,
            "apply" => db.run(&run_of(Phase::Apply, id)?).await?.workspace,
            "state" => db.state_version(&parse_id(id)?).await?.workspace,
            "output" => db.state_version(&parse_output_id(id)?.0).await?.workspace,
            "assessment" => db.run(&Assessment::run_of(id)?).await?.workspace,
            "webhook" => db.webhook(&parse_id(id)?).await?.workspace,
            _ => continue,
        };
        return db.workspace(&workspace).await;
    }
    Err(Failure::not_found("workspace"))
}

pub fn parse_id<Id: FromStr>(id: &str) -> Result<Id> {
    id.parse().map_err(|_| Failure::not_found("object"))
}
