//! The part of the Terraform Enterprise v2 API that Outrider speaks (`docs/api.md`).

mod assessments;
mod audit;
mod cli_version;
mod configurations;
mod consumers;
mod harmless;
mod identity_keys;
mod included;
mod includes;
mod json_plans;
mod jsonapi;
mod locks;
mod organizations;
mod outputs;
mod pools;
mod projects;
mod related;
mod run_documents;
mod run_lists;
mod run_requests;
mod runs;
mod ssh_keys;
mod states;
mod tags;
mod tokens;
mod unread;
mod users;
mod variable_sets;
mod variables;
mod webhooks;
mod workspace_documents;
mod workspace_lists;
mod workspace_requests;
mod workspaces;

use std::collections::BTreeMap;
use std::str::FromStr;

use super::route::Route;
use crate::protocol::{Phase, RunId};
use crate::server::failure::{Failure, Result};
use crate::server::store::{Assessment, Db, Workspace};
pub(super) use includes::Includes;

pub fn routes() -> Vec<Route> {
    let routes = [
        assessments::routes(),
        audit::routes(),
        configurations::routes(),
        consumers::routes(),
        identity_keys::routes(),
        json_plans::routes(),
        locks::routes(),
        organizations::routes(),
        projects::routes(),
        outputs::routes(),
        pools::routes(),
        run_lists::routes(),
        runs::routes(),
        ssh_keys::routes(),
        states::routes(),
        tags::routes(),
        tokens::routes(),
        users::routes(),
        variable_sets::routes(),
        variables::routes(),
        webhooks::routes(),
        workspace_lists::routes(),
        workspaces::routes(),
    ];
    routes.into_iter().flatten().map(|route| route.under("/api/v2")).collect()
}

/// The workspace to which an id in a path leads. The names of its parameters say how to find it.
pub async fn workspace_at(db: &mut Db, path: &BTreeMap<String, String>) -> Result<Workspace> {
    for (parameter, id) in path {
        let workspace = match parameter.as_str() {
            "workspace" => parse(id)?,
            "configuration" => db.configuration(&parse(id)?).await?.workspace,
            "run" => db.run(&parse::<RunId>(id)?).await?.workspace,
            "plan" => db.run(&run_documents::run_of(Phase::Plan, id)?).await?.workspace,
            "apply" => db.run(&run_documents::run_of(Phase::Apply, id)?).await?.workspace,
            "state" => db.state_version(&parse(id)?).await?.workspace,
            "output" => db.state_version(&outputs::parse_id(id)?.0).await?.workspace,
            "assessment" => db.run(&Assessment::run_of(id)?).await?.workspace,
            "webhook" => db.webhook(&parse(id)?).await?.workspace,
            _ => continue,
        };
        return db.workspace(&workspace).await;
    }
    Err(Failure::not_found("workspace"))
}

fn parse<Id: FromStr>(id: &str) -> Result<Id> {
    id.parse().map_err(|_| Failure::not_found("object"))
}
