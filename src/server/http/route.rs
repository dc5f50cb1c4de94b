//! The only way to make a route: a method, a path, what a caller needs, and a handler. Of the
//! query, a route of the API gets only what it says that it takes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::{MethodFilter, MethodRouter, on};

use super::extract::Shared;
use super::guard::{Need, admit};
use super::query::Takes;
use crate::server::base::{Control, Failure, Result};

pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub need: Need,
    takes: Takes,
    handler: MethodRouter<Arc<Control>>,
}

macro_rules! constructors {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<T: 'static>(
            path: &str,
            need: Need,
            handler: impl Handler<T, Arc<Control>>,
        ) -> Self {
            let handler = on(MethodFilter::$method, handler);
            let (method, takes) = (stringify!($method), Takes::default());
            Self { method, path: path.to_owned(), need, takes, handler }
        }
    )*};
}

impl Route {
    constructors!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);

    /// The query parameters that the handler honours, besides those of paging.
    pub fn taking(self, names: &'static [&'static str]) -> Self {
        Self { takes: Takes { names, ..self.takes }, ..self }
    }

    /// Honours `include`, for a handler that answers with resources of type `kind`.
    pub fn including(self, kind: &'static str) -> Self {
        Self { takes: Takes { includes_of: Some(kind), ..self.takes }, ..self }
    }
}

/// Puts each route behind the checks of its need and of its query.
pub fn guarded(routes: Vec<Route>, control: &Arc<Control>) -> Router<Arc<Control>> {
    let add = |router: Router<_>, Route { path, need, takes, handler, .. }| {
        let is_api = path.starts_with("/api/v2/");
        let guard = move |State(control): Shared, request: Request, next: Next| async move {
            let request = admit(&control, need, request).await?;
            let includes = if is_api { takes.check(&request)? } else { Default::default() };
            includes.answer(&control, request, next).await
        };
        router.route(&path, handler.route_layer(from_fn_with_state(control.clone(), guard)))
    };
    let wrong_method =
        || Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route has no such method");
    routes
        .into_iter()
        .fold(Router::new(), add)
        .method_not_allowed_fallback(move |state, request| refuse(state, request, wrong_method()))
        .fallback(|state, request| refuse(state, request, Failure::not_found("route")))
}

/// A stranger cannot tell which routes exist.
async fn refuse(State(control): Shared, request: Request, refusal: Failure) -> Result<()> {
    admit(&control, Need::AnyToken, request).await?;
    Err(refusal)
}

/// Puts `routes` under the path of the v2 API.
pub fn v2(routes: impl IntoIterator<Item = Route>) -> Vec<Route> {
    routes
        .into_iter()
        .map(|route| Route { path: format!("/api/v2{}", route.path), ..route })
        .collect()
}
