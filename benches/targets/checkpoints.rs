//! What following the state file costs in a busy apply.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;

use crate::by_hand::{ByHand, INIT};
use crate::measure::{in_turns, rounds, to_exit};
use crate::support::{Folder, WebSite};

const THOUSAND: &str =
    "resource \"terraform_data\" \"many\" {\n  count = 1000\n  input = count.index\n}\n";
const APPLIED: &str = "1000 added";
const STEPS: [(&str, &str); 3] =
    [INIT, ("plan -out=saved", "1000 to add"), ("apply saved", APPLIED)];

pub fn thousand_resources() {
    let with_http_backend = || {
        let backend = state_server();
        let block = format!("address = \"http://127.0.0.1:{}/\"", backend.port);
        ByHand::with(&format!("terraform {{\nbackend \"http\" {{ {block} }}\n}}\n{THOUSAND}"))
            .time(&STEPS)
    };
    let [ours, local, remote] = in_turns(
        rounds(),
        [
            ("`outrider run --apply`, 1,000 `terraform_data`", &|| {
                to_exit(&mut Folder::with(THOUSAND).apply(), APPLIED)
            }),
            ("`init`, `plan -out`, `apply`, local state", &|| ByHand::with(THOUSAND).time(&STEPS)),
            ("the same with an `http` backend", &with_http_backend),
        ],
    );
    ours.against(&local, Some(1.1));
    ours.against(&remote, None);
}

fn state_server() -> WebSite {
    let written = Arc::new(Mutex::new(Bytes::new()));
    let read = written.clone();
    let state = get(async move || read.lock().unwrap().clone())
        .post(async move |state: Bytes| *written.lock().unwrap() = state);
    WebSite::plain(Router::new().route("/", state).layer(DefaultBodyLimit::disable()))
}
