//! The page of a run, and the queue.

mod approvals;
mod changes;
mod find;
mod live;
mod log;
mod network;
mod origin;
mod policies;
mod queue;
mod run;
mod timeline;

use super::actions::RunAction;
use crate::protocol::Phase;
use crate::server::http::Route;

const RUN: &str = "/app/{org}/{name}/runs/{run}";

pub fn routes() -> Vec<Route> {
    let streams = live::Streams::default();
    let mut routes = vec![
        Route::page("/app/queue", queue::show),
        Route::page(RUN, move |request| run::show(request, streams)),
        Route::form(&format!("{RUN}/comments"), run::comment),
        Route::form(&format!("{RUN}/approve"), approvals::approve),
        Route::form(&format!("{RUN}/override"), policies::override_failure),
    ];
    for phase in [Phase::Plan, Phase::Apply] {
        routes.push(Route::page(&format!("{RUN}/{phase}.log"), move |request| {
            run::plain_log(request, phase)
        }));
    }
    for action in RunAction::ALL {
        routes.push(Route::form(&format!("{RUN}/{}", action.name()), move |request| {
            run::act(request, action)
        }));
    }
    routes
}
