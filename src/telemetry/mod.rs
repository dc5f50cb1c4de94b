//! What a process says about itself: a log on standard error, and OTLP traces and metrics
//! (`docs/guides/monitoring.md`).

mod export_failure;
mod exporter;
mod fields;
mod layer;
mod line;

use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::logs::Secrets;
use crate::problem::Result;
use exporter::Exporter;
use layer::Recorder;

#[derive(Clone, Debug)]
pub struct TelemetrySettings {
    pub level: LevelFilter,
    pub json: bool,
    /// A collector's gRPC port, as `host:port`.
    pub otlp_address: Option<String>,
    /// The certificates to trust for the collector. Without them, the connection is not encrypted.
    pub otlp_cert_file: Option<PathBuf>,
}

pub struct Telemetry(Option<Exporter>);

/// Takes over `tracing` for the process. With a collector, each span becomes a trace span, and one
/// with a field `metric = "NAME"` also gives the timer `tfc-agent.core.NAME.milliseconds`.
pub fn start(settings: TelemetrySettings, secrets: Secrets) -> Result<Telemetry> {
    let cert_file = settings.otlp_cert_file.as_deref();
    let exporter = settings.otlp_address.map(|at| Exporter::start(&at, cert_file));
    let exporter = exporter.transpose()?;
    install(Recorder::new(settings.level, settings.json, secrets, exporter.clone()));
    Ok(Telemetry(exporter))
}

/// Starts only the log, with nothing to mask, for a process that handles no run's variables.
pub fn start_log(level: LevelFilter, json: bool) {
    install(Recorder::new(level, json, Secrets::default(), None));
}

fn install(recorder: Recorder) {
    tracing_subscriber::registry().with(recorder).init();
}

/// Reports `tfc-agent.core.<name>`, with the fields of the spans around the call.
pub fn gauge(name: &'static str, value: u64) {
    tracing::trace!(target: layer::GAUGE_TARGET, name, value);
}

impl Telemetry {
    /// Sends what is left, and gives up after a second. Spans that are still open are lost.
    pub async fn finish(self) {
        if let Some(exporter) = self.0 {
            exporter.finish().await;
        }
    }
}
