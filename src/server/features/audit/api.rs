//! The audit trail, in the plain JSON that HCP Terraform uses for it.

use axum::Json;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::queries::AuditFilter;
use super::service;
use crate::server::authz::Action;
use crate::server::base::{AuditEvent, Context, Result};
use crate::server::http::jsonapi::Paging;
use crate::server::http::{Need, Params, Route};

pub fn routes() -> Vec<Route> {
    let filters = &["filter[user]", "filter[workspace]", "since"];
    vec![
        Route::get("/organization/audit-trail", Need::OnSite(Action::ReadAuditTrail), list)
            .taking(filters),
    ]
}

fn entry(event: &AuditEvent) -> Value {
    let AuditEvent { id, time, actor, act } = event;
    let (kind, action) = act.what.split_once('.').unwrap_or((&act.what, ""));
    json!({
        "id": id,
        "version": "0",
        "type": "Resource",
        "timestamp": time,
        "auth": {
            "type": if actor.user.is_some() { "Client" } else { "System" },
            "description": actor.name,
            "accessor_id": actor.user,
            "token_id": actor.token,
        },
        "resource": {
            "type": kind,
            "action": action,
            "id": act.subject,
            "workspace": act.workspace,
            "meta": act.details,
        },
    })
}

#[derive(Deserialize)]
struct Filter {
    since: Option<Timestamp>,
    #[serde(default, rename = "filter[user]")]
    user: String,
    #[serde(default, rename = "filter[workspace]")]
    workspace: String,
}

async fn list(
    context: Context,
    Params(paging): Params<Paging>,
    Params(Filter { since, user, workspace }): Params<Filter>,
) -> Result<Json<Value>> {
    let filter = AuditFilter { since, actor: user, workspace };
    let events = service::list_events(&context, filter, paging.page()).await?;
    let pagination = paging.pagination(events.total).map(|(name, n)| (name.replace('-', "_"), n));
    Ok(Json(json!({
        "data": Value::from_iter(events.items.iter().map(entry)),
        "pagination": Value::from_iter(pagination),
    })))
}
