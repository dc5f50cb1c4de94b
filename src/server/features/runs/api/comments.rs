//! A run's events and comments.

use axum::body::Body;
use serde::Deserialize;

use crate::protocol::RunId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::runs::event_documents::{
    comment_of, comment_resource, event_resource,
};
use crate::server::features::runs::service::{self, EventKey};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Named, Need, Route, Target, Tolerated};

const TOLERATED_IN_COMMENT: Tolerated =
    Tolerated { any: &["author-name", "created-at"], only: &[] };

const EVENT: Target = Target::Id("event", |context, id| {
    Box::pin(async { Ok(service::get_run(context, &EventKey::parse(id)?.run).await?.workspace) })
});

pub fn routes() -> Vec<Route> {
    let reader = |target| Need::On(Action::ReadWorkspace, target);
    vec![
        Route::get("/runs/{run}/run-events", reader(Target::RUN), list_events)
            .including("run-events"),
        Route::get("/run-events/{event}", reader(EVENT), read_event).including("run-events"),
        Route::get("/runs/{run}/comments", reader(Target::RUN), list),
        Route::get("/comments/{event}", reader(EVENT), read),
        Route::post("/runs/{run}/comments", Need::On(Action::CommentOnRun, Target::RUN), create),
    ]
}

async fn list_events(context: Context, Named(run): Named<RunId>) -> Result<Document> {
    Ok(jsonapi::all(service::list_events(&context, &run).await?.into_iter().map(event_resource)))
}

async fn read_event(context: Context, Named(id): Named<String>) -> Result<Document> {
    Ok(jsonapi::one(event_resource(service::get_event(&context, &id).await?)))
}

async fn list(context: Context, Named(run): Named<RunId>) -> Result<Document> {
    let comments = service::list_comments(&context, &run).await?;
    Ok(jsonapi::all(comments.into_iter().map(|comment| comment_resource(&run, comment))))
}

async fn read(context: Context, Named(id): Named<String>) -> Result<Document> {
    let comment = comment_of(service::get_event(&context, &id).await?);
    comment.map(jsonapi::one).ok_or_else(|| Failure::not_found("comment"))
}

async fn create(
    context: Context,
    principal: Principal,
    Named(run): Named<RunId>,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    struct Request {
        body: String,
    }
    let request: Request =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_COMMENT).await?;
    let comment = service::add_comment(&context, &principal, &run, &request.body).await?;
    Ok(jsonapi::created(comment_resource(&run, comment)))
}
