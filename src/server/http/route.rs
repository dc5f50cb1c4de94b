//! The only way to make a route: a method, a path, what a caller needs, and a handler. Of the
//! query, a route of the API gets only what it says that it takes.

use axum::Router;
use axum::extract::Request;
use axum::handler::Handler;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Redirect;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::absent::absent_feature;
use super::guard::{Need, admit};
use super::query::Takes;
use super::request_scope::RequestScope;
use crate::server::base::{Context, Failure, FailureKind, Result};

pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub need: Need,
    takes: Takes,
    handler: MethodRouter<Context>,
}

macro_rules! constructors {
    ($($name:ident $method:ident),*) => {$(
        pub fn $name<T: 'static>(
            path: &str,
            need: Need,
            handler: impl Handler<T, Context>,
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

    /// The names of the query parameters that the route honours.
    pub fn parameters(&self) -> Vec<&'static str> {
        self.takes.parameters()
    }
}

/// Puts each route behind the checks of its need and of its query.
pub fn guarded(routes: Vec<Route>, context: &Context) -> Router<Context> {
    let add = |router: Router<Context>, Route { path, need, takes, handler, .. }| {
        let is_api = path.starts_with("/api/v2/");
        let guard = move |context: Context, request: Request, next: Next| async move {
            let request = admit(&context, need, request).await?;
            if !is_api {
                return Ok(next.run(request).await);
            }
            let includes = takes.check(&request)?;
            let (scope, request) = RequestScope::of(&context, request).await?;
            scope.around(includes.answer(&context, request, next)).await
        };
        let handler = handler.route_layer(from_fn_with_state(context.clone(), guard));
        // Some clients end a path with a slash.
        let slashed = is_api.then(|| format!("{path}/"));
        [path].iter().chain(&slashed).fold(router, |all, path| all.route(path, handler.clone()))
    };
    let wrong_method = || Failure::new(FailureKind::WrongMethod, "this route has no such method");
    routes
        .into_iter()
        .fold(Router::new(), add)
        .method_not_allowed_fallback(move |state, request| refuse(state, request, wrong_method()))
        .fallback(|state, request| refuse(state, request, Failure::not_found("route")))
}

/// Asks for a token before it gives `refusal`, so that a stranger cannot tell which routes exist.
async fn refuse(context: Context, request: Request, refusal: Failure) -> Result<Redirect> {
    let request = admit(&context, Need::AnyToken, request).await?;
    let path = request.uri().path();
    // terrasnek doubles a slash in some paths.
    if path.starts_with("/api/v2/") && path.contains("//") && request.uri().query().is_none() {
        return Ok(Redirect::permanent(&path.replace("//", "/")));
    }
    Err(absent_feature(request.method(), path).unwrap_or(refusal))
}

/// Puts `routes` under the path of the v2 API.
pub fn v2(routes: impl IntoIterator<Item = Route>) -> Vec<Route> {
    routes
        .into_iter()
        .map(|route| Route { path: format!("/api/v2{}", route.path), ..route })
        .collect()
}
