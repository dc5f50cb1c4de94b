//! A run's comments.

use axum::body::Body;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::RunId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::runs::service::{self, Comment};
use crate::server::http::jsonapi::{self, Created, Document, Resource};
use crate::server::http::{Named, Need, Route, Target, Tolerated};

const TOLERATED_IN_COMMENT: Tolerated =
    Tolerated { any: &["author-name", "created-at"], only: &[] };

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/runs/{run}/comments", Need::On(Action::ReadWorkspace, Target::RUN), list),
        Route::post("/runs/{run}/comments", Need::On(Action::CommentOnRun, Target::RUN), create),
    ]
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    body: String,
    author_name: String,
    created_at: Timestamp,
}

fn resource(Comment { at, by, text }: Comment) -> Resource<Attributes> {
    let id = format!("wsc-{}", at.as_microsecond());
    Resource::new("comments", id, Attributes { body: text, author_name: by, created_at: at })
}

async fn list(context: Context, Named(run): Named<RunId>) -> Result<Document> {
    Ok(jsonapi::all(service::list_comments(&context, &run).await?.into_iter().map(resource)))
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
    Ok(jsonapi::created(resource(comment)))
}
