//! The API's routes for the plans of a pull request's commit, and for a configuration's origin.

use super::documents::{ingress_resource, plan_resource};
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{ConfigurationId, Context, Failure, Result};
use crate::server::features::configurations;
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Named, Need, Route, Target};

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::CONFIGURATION);
    vec![
        Route::get("/git-commits/{commit}/plans", Need::User, plans),
        Route::post("/git-commits/{commit}/actions/allow", Need::User, allow),
        Route::get("/configuration-versions/{configuration}/ingress-attributes", reader, ingress),
    ]
}

async fn plans(
    context: Context,
    principal: Principal,
    Named(commit): Named<String>,
) -> Result<Document> {
    let plans = service::plans_of_commit(&context, &principal, &commit).await?;
    Ok(jsonapi::all(plans.iter().map(plan_resource)))
}

async fn allow(
    context: Context,
    principal: Principal,
    Named(commit): Named<String>,
) -> Result<Document> {
    let plans = service::allow_commit(&context, &principal, &commit).await?;
    Ok(jsonapi::all(plans.iter().map(plan_resource)))
}

async fn ingress(context: Context, Named(id): Named<ConfigurationId>) -> Result<Document> {
    let configuration = configurations::service::get_configuration(&context, &id).await?;
    let revision = configuration.revision.ok_or_else(|| Failure::not_found("commit"))?;
    Ok(jsonapi::one(ingress_resource(&id, revision)))
}
