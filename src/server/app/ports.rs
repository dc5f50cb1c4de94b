//! The server's ports, and what each of them serves.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::middleware::{Next, from_fn, map_request};
use axum::response::{IntoResponse, Redirect};
use tokio::net::TcpListener;

use super::routes::router;
use crate::server::base::{Certificate, Context};
use crate::server::features::health::metrics_router;
use crate::server::http::{Connections, observe_request};

pub struct Ports {
    pub http: TcpListener,
    pub https: Option<(TcpListener, Arc<Certificate>)>,
    pub metrics: Option<TcpListener>,
}

impl Ports {
    /// Starts to accept connections on every port.
    pub(crate) fn serve(self, context: &Context) -> Connections {
        let connections = Connections::default();
        let mut plain = router(context.clone()).layer(from_fn(observe_request));
        if let Some((listener, certificate)) = self.https {
            connections.accept(
                listener,
                plain.clone().layer(map_request(mark_as_https)),
                Some(certificate),
            );
            plain = health_only(plain, context.settings.public_address.clone().unwrap_or_default());
        }
        connections.accept(self.http, plain, None);
        if let Some(listener) = self.metrics {
            connections.accept(listener, metrics_router(context.clone()), None);
        }
        connections
    }
}

/// Marks a request as HTTPS, so that links in the answer have the same scheme.
async fn mark_as_https(mut request: Request) -> Request {
    request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
    request
}

/// Serves the health check, and redirects every other request to `address`.
fn health_only(router: Router, address: String) -> Router {
    router.layer(from_fn(move |request: Request, next: Next| {
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let redirect =
            Redirect::permanent(&format!("{address}/{}", target.trim_start_matches('/')));
        async move {
            match request.uri().path() {
                "/_health_check" => next.run(request).await,
                _ => redirect.into_response(),
            }
        }
    }))
}
