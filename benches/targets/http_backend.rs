//! A server for Terraform's `http` backend, which keeps one state in memory.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;

use crate::support::WebSite;

pub struct HttpBackend {
    site: WebSite,
    state: Arc<Mutex<Bytes>>,
}

impl HttpBackend {
    pub fn with(state: Bytes) -> Self {
        let state = Arc::new(Mutex::new(state));
        let (read, written) = (state.clone(), state.clone());
        let route = get(async move || read.lock().unwrap().clone())
            .post(async move |state: Bytes| *written.lock().unwrap() = state);
        let router = Router::new().route("/", route).layer(DefaultBodyLimit::disable());
        Self { site: WebSite::plain(router), state }
    }

    /// `configuration`, with a block that names this backend.
    pub fn under(&self, configuration: &str) -> String {
        let address = format!("address = \"http://127.0.0.1:{}/\"", self.site.port);
        format!("terraform {{\nbackend \"http\" {{ {address} }}\n}}\n{configuration}")
    }

    pub fn state(&self) -> Bytes {
        self.state.lock().unwrap().clone()
    }
}
