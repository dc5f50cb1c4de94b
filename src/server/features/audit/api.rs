//! The API's route for the audit trail.

use axum::Json;
use jiff::Timestamp;
use serde::Deserialize;

use super::documents::Trail;
use super::service::{self, AuditFilter};
use crate::server::authz::Action;
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::Paging;
use crate::server::http::{Need, Params, Route};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ReadAuditTrail);
    let filters = &["filter[user]", "filter[workspace]", "since"];
    vec![Route::get("/organization/audit-trail", operator, list).taking(filters)]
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
) -> Result<Json<Trail>> {
    let filter = AuditFilter { since, actor: user, workspace };
    let events = service::list_events(&context, filter, paging.page()).await?;
    Ok(Json(Trail::new(events.items, paging.pagination(events.total))))
}
