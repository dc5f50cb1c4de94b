//! Prometheus metrics. No label holds anything that a user chose, so their port needs no token.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    pub requests: Family<Labels<2>, Counter>,
    pub request_seconds: Family<Labels<1>, Histogram>,
    runs: Family<Labels<1>, Counter>,
    pub certificate_expiry: Gauge,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    requests: Family::default(),
    request_seconds: Family::new_with_constructor(|| {
        Histogram::new(exponential_buckets(0.004, 4.0, 8))
    }),
    runs: Family::default(),
    certificate_expiry: Gauge::default(),
});

impl Metrics {
    pub fn run_became(&self, status: &str) {
        self.runs.get_or_create(&[("status", status.to_owned())]).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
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
