//! Every route of the server, behind its guard.

use std::sync::Arc;

use axum::middleware::{from_fn, from_fn_with_state};
use axum::{Json, Router};
use serde::Serialize;

use crate::server::authz::Action;
use crate::server::base::Context;
use crate::server::features::{
    agents, approvals, arrivals, audit, backups, configurations, dependencies, drift, git,
    git_hosts, health, identities, logs, network, organizations, plans, policies, pools, projects,
    recovery, registry, runs, ssh_keys, sso, states, teams, users, variables, webhooks, workspaces,
};
use crate::server::http::jsonapi::Data;
use crate::server::http::{Need, Route, finish_response, guarded, throttle};

pub fn router(context: Context) -> Router {
    guarded(routes(), &context)
        .layer(from_fn_with_state(Arc::default(), throttle))
        .layer(from_fn(finish_response))
        .with_state(context)
}

pub fn routes() -> Vec<Route> {
    let own =
        vec![Route::get("/api/v2/meta/routes", Need::OnSite(Action::ListRoutes), list_routes)];
    [
        own,
        agents::routes(),
        approvals::routes(),
        arrivals::routes(),
        audit::routes(),
        backups::routes(),
        configurations::routes(),
        dependencies::routes(),
        drift::routes(),
        git::routes(),
        git_hosts::routes(),
        health::routes(),
        identities::routes(),
        logs::routes(),
        network::routes(),
        organizations::routes(),
        plans::routes(),
        policies::routes(),
        pools::routes(),
        projects::routes(),
        recovery::routes(),
        registry::routes(),
        runs::routes(),
        ssh_keys::routes(),
        sso::routes(),
        states::routes(),
        teams::routes(),
        users::routes(),
        variables::routes(),
        webhooks::routes(),
        workspaces::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[derive(Serialize)]
struct RouteDescription {
    method: &'static str,
    path: String,
    needs: Need,
    action: Option<Action>,
    parameters: Vec<&'static str>,
}

async fn list_routes() -> Json<Data<Vec<RouteDescription>>> {
    let describe = |route: Route| RouteDescription {
        method: route.method,
        needs: route.need,
        action: route.need.action(),
        parameters: route.parameters(),
        path: route.path,
    };
    Json(Data { data: routes().into_iter().map(describe).collect() })
}
