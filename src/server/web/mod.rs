//! The pages (`docs/pages.md`). They are HTML without scripts; `maud` escapes all that goes in.

mod ansi;
mod changes;
mod layout;
mod live;
mod log;
mod parts;
mod paths;
mod queue;
mod run;
mod session;
mod timeline;
mod tokens;
mod visit;
mod workspaces;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;

use super::api::{Need, Route};
use super::control::{Control, RunAction};
use super::failure::Result;
use crate::protocol::Phase;
pub use ansi::Painter;
pub use paths::run_path;
use visit::Visit;

const RUN: &str = "/app/{org}/{name}/runs/{run}";

pub fn routes() -> Vec<Route> {
    let streams = live::Streams::default();
    let home = |visit: Visit| async move { Ok(visit.redirect("app")) };
    let mut routes = vec![
        get("/", home),
        get("/app/", home),
        get("/app", workspaces::list),
        get("/app/sign-in", session::show),
        post("/app/sign-in", session::sign_in),
        post("/app/sign-out", session::sign_out),
        get("/app/queue", queue::show),
        get("/app/settings/tokens", tokens::show),
        post("/app/settings/tokens", tokens::create),
        post("/app/settings/tokens/{token}/revoke", tokens::revoke),
        get("/app/{org}/{name}", workspaces::show),
        post("/app/{org}/{name}/check", workspaces::check_drift),
        get(RUN, move |visit| run::show(visit, streams)),
    ];
    for phase in [Phase::Plan, Phase::Apply] {
        routes.push(get(&format!("{RUN}/{phase}.log"), move |visit| log::plain(visit, phase)));
    }
    for action in RunAction::ALL {
        routes
            .push(post(&format!("{RUN}/{}", action.name()), move |visit| run::act(visit, action)));
    }
    routes
}

macro_rules! constructors {
    ($($method:ident),*) => {$(
        fn $method<F: Future<Output = Result<Response>> + Send + 'static>(
            path: &str,
            handler: impl FnOnce(Visit) -> F + Clone + Send + Sync + 'static,
        ) -> Route {
            let serve = move |State(control): State<Arc<Control>>, request: Request| {
                visit::serve(control, request, handler)
            };
            Route::$method(path, Need::Session, serve)
        }
    )*};
}

constructors!(get, post);
