//! Makes the route of a page.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};

use super::layout;
use super::request::{Visit, query};
use crate::server::base::{Control, Result};
use crate::server::http::extract::Shared;
use crate::server::http::guard::Need;
use crate::server::http::route::Route;

/// Runs `handler`, and turns its refusal into a page.
pub async fn serve<F: Future<Output = Result<Response>>>(
    control: Arc<Control>,
    request: Request,
    handler: impl FnOnce(Visit) -> F,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut visit = match Visit::new(control, &mut parts).await {
        Ok(visit) => visit,
        Err(failure) => return failure.into_response(),
    };
    let admitted = visit.admit(&parts, body).await;
    let outcome = match admitted {
        Ok(()) => handler(visit.clone()).await,
        Err(failure) => Err(failure),
    };
    let response = outcome.unwrap_or_else(|failure| match failure.status {
        StatusCode::UNAUTHORIZED => {
            let here = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            let next = here.map_or("", |here| here.as_str().trim_start_matches('/'));
            visit.redirect(&format!("app/sign-in?{}", query(&[("next", next)])))
        }
        _ => layout::refusal(&visit, &failure),
    });
    layout::protect(response)
}

macro_rules! constructors {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<F: Future<Output = Result<Response>> + Send + 'static>(
            path: &str,
            handler: impl FnOnce(Visit) -> F + Clone + Send + Sync + 'static,
        ) -> Self {
            let serve = move |State(control): Shared, request: Request| serve(control, request, handler);
            Self::$method(path, Need::Session, serve)
        }
    )*};
}

impl Route {
    constructors!(page get, form post);
}
