//! Makes the route of a page.

use axum::extract::Request;
use axum::http::Method;
use axum::response::{IntoResponse, Response};

use super::layout;
use super::request::{PageRequest, query_string};
use crate::server::base::{Context, FailureKind, Result};
use crate::server::http::guard::Need;
use crate::server::http::route::Route;

/// Runs `handler`, and turns its refusal into a page.
pub async fn serve<F: Future<Output = Result<Response>>>(
    context: Context,
    incoming: Request,
    handler: impl FnOnce(PageRequest) -> F,
) -> Response {
    let (mut parts, body) = incoming.into_parts();
    let mut request = match PageRequest::new(context, &mut parts).await {
        Ok(request) => request,
        Err(failure) => return failure.into_response(),
    };
    let admitted = request.admit(&parts, body).await;
    let outcome = match admitted {
        Ok(()) => handler(request.clone()).await,
        Err(failure) => Err(failure),
    };
    let response = outcome.unwrap_or_else(|failure| match failure.kind {
        FailureKind::Unauthenticated => {
            let here = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            let next = here.map_or("", |here| here.as_str().trim_start_matches('/'));
            request.redirect(&format!("app/sign-in?{}", query_string(&[("next", next)])))
        }
        _ => layout::refusal(&request, &failure),
    });
    layout::protect(response)
}

macro_rules! constructors {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<F: Future<Output = Result<Response>> + Send + 'static>(
            path: &str,
            handler: impl FnOnce(PageRequest) -> F + Clone + Send + Sync + 'static,
        ) -> Self {
            let serve = move |context: Context, incoming: Request| serve(context, incoming, handler);
            Self::$method(path, Need::Session, serve)
        }
    )*};
}

impl Route {
    constructors!(page get, form post);
}
