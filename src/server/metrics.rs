//! Prometheus metrics. No label holds anything that a user chose, so their port needs no token.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::ORGANIZATION;
use super::api::DATABASE_PATIENCE;
use super::control::Control;
use super::failure::{Failure, Result};
use super::runs::Status;
use super::store::{JobStage, Lock};

const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    request_seconds: Family<Labels<1>, Histogram>,
    runs: Family<Labels<1>, Counter>,
    pub certificate_expiry: Gauge,
}

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    requests: Family::default(),
    request_seconds: Family::new_with_constructor(|| {
        Histogram::new(exponential_buckets(0.004, 4.0, 8))
    }),
    runs: Family::default(),
    certificate_expiry: Gauge::default(),
});

impl Metrics {
    pub fn run_became(&self, status: Status) {
        self.runs.get_or_create(&[("status", status.as_str().to_owned())]).inc();
    }

    fn register(&self, registry: &mut Registry) {
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The server's version", version);
        registry.register("http_requests", "Requests answered", self.requests.clone());
        let help = "Time until an answer began, waits for news included";
        registry.register("http_request_duration_seconds", help, self.request_seconds.clone());
        registry.register("runs", "Runs that this replica moved to a status", self.runs.clone());
        if self.certificate_expiry.get() != 0 {
            let (name, help) = ("certificate_expiry_timestamp_seconds", "When it expires");
            registry.register(name, help, self.certificate_expiry.clone());
        }
    }
}

pub(super) async fn observe_request(request: Request, next: Next) -> Response {
    let pattern = request.extensions().get().map_or("other", MatchedPath::as_str);
    let (route, began) = (("route", pattern.to_owned()), Instant::now());
    let response = next.run(request).await;
    let status = ("status", response.status().as_str().to_owned());
    METRICS.requests.get_or_create(&[route.clone(), status]).inc();
    METRICS.request_seconds.get_or_create(&[route]).observe(began.elapsed().as_secs_f64());
    response
}

pub(super) fn router(control: Arc<Control>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(control)
}

async fn scrape(State(control): State<Arc<Control>>) -> Result<impl IntoResponse> {
    let mut registry = Registry::with_prefix("outrider");
    METRICS.register(&mut registry);
    // The rest is wanted most when the database is away.
    let stored = tokio::time::timeout(DATABASE_PATIENCE, register_stored(&control, &mut registry));
    let is_up = matches!(stored.await, Ok(Ok(())));
    registry.register("database_up", "Whether it answered", ConstGauge::new(i64::from(is_up)));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Failure::storage)?;
    Ok(([(CONTENT_TYPE, FORMAT)], text))
}

/// What the database holds, on which all replicas agree.
async fn register_stored(control: &Control, registry: &mut Registry) -> Result<()> {
    let mut db = control.store.read();
    let (mut jobs, workspaces) = (db.open_jobs().await?, db.workspaces(ORGANIZATION).await?);
    jobs.retain(|job| !job.is_exporting());
    let stages = Family::<[(&str, &str); 1], Gauge>::default();
    let [waiting, starting, running] = ["waiting", "starting", "running"]
        .map(|stage| stages.get_or_create_owned(&[("stage", stage)]));
    for job in &jobs {
        match job.stage {
            JobStage::Waiting => waiting.inc(),
            JobStage::Claimed { .. } => running.inc(),
            _ => starting.inc(),
        };
    }
    registry.register("jobs", "Plans and applies that are open", stages);
    let oldest = jobs.iter().find(|job| !job.is_leased()).map(|job| job.created_at);
    let wait = oldest.map_or(0, |since| Timestamp::now().duration_since(since).as_secs());
    let help = "The age of the oldest job that has no agent";
    registry.register("longest_wait_seconds", help, ConstGauge::new(wait));
    let stranded =
        workspaces.iter().filter(|each| matches!(each.lock, Some(Lock::Stranded { .. })));
    let help = "Workspaces that a lost apply has left locked";
    registry.register("stranded_workspaces", help, ConstGauge::new(stranded.count() as i64));
    Ok(())
}
