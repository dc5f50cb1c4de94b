//! Sends spans and metrics to an OTLP collector. Its callers have masked every value.

use std::path::Path;
use std::time::Duration;

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{MetricExporter, RetryPolicy, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider, Temporality};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider,
};
use rustls::pki_types::CertificateDer;
use tokio::task::spawn_blocking;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use url::Url;

use crate::net::read_pem;
use crate::problem::{Explain, Problem, Result};

const SERVICE: &str = "outrider";
const METRIC_PREFIX: &str = "tfc-agent.core";
const BUCKETS_MILLISECONDS: [f64; 10] = [1e1, 1e2, 3e2, 1e3, 3e3, 1e4, 3e4, 1.2e5, 6e5, 3.6e6];
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const FINISH_TIMEOUT: Duration = Duration::from_secs(1);

/// The SDK exports from threads of its own and drops what it cannot queue, so a slow collector
/// never holds a run up.
#[derive(Clone)]
pub struct Exporter {
    traces: SdkTracerProvider,
    tracer: SdkTracer,
    metrics: SdkMeterProvider,
    meter: Meter,
}

impl Exporter {
    pub fn start(address: &str, cert_file: Option<&Path>) -> Result<Self> {
        let channel = connect(&endpoint(address, cert_file)?)?;
        let resource = Resource::builder_empty()
            .with_service_name(SERVICE)
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .build();
        let traces = trace_provider(channel.clone(), resource.clone())?;
        let metrics = meter_provider(channel, resource)?;
        Ok(Self { tracer: traces.tracer(SERVICE), meter: metrics.meter(SERVICE), traces, metrics })
    }

    /// Without a parent, the span begins a new trace.
    pub fn start_span(&self, name: &'static str, parent: Option<Context>) -> Context {
        let parent = parent.unwrap_or_default();
        Context::new().with_span(self.tracer.start_with_context(name, &parent))
    }

    pub fn end_span(&self, span: &Context, attributes: Vec<KeyValue>) {
        span.span().set_attributes(attributes);
        span.span().end();
    }

    pub fn record_timer(&self, name: &str, took: Duration, attributes: &[KeyValue]) {
        let timer = self.meter.f64_histogram(format!("{METRIC_PREFIX}.{name}.milliseconds"));
        let timer = timer.with_boundaries(BUCKETS_MILLISECONDS.into()).build();
        timer.record(took.as_secs_f64() * 1e3, attributes);
    }

    pub fn record_gauge(&self, name: &str, value: i64, attributes: &[KeyValue]) {
        self.meter.i64_gauge(format!("{METRIC_PREFIX}.{name}")).build().record(value, attributes);
    }

    /// Sends what is left, and gives up after a second.
    pub async fn finish(self) {
        let Self { traces, metrics, .. } = self;
        let traces = spawn_blocking(move || traces.shutdown());
        let metrics = spawn_blocking(move || metrics.shutdown());
        let _ = tokio::time::timeout(FINISH_TIMEOUT, async { tokio::join!(traces, metrics) }).await;
    }
}

fn endpoint(address: &str, cert_file: Option<&Path>) -> Result<Endpoint> {
    let scheme = if cert_file.is_some() { "https" } else { "http" };
    let url = Url::parse(&format!("{scheme}://{address}")).ok();
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = url.filter(|url| has_port && url.path() == "/").ok_or_else(|| {
        Problem::new("TFC_AGENT_OTLP_ADDRESS is not a host and a port")
            .hint("name the collector's gRPC port, as in localhost:4317")
    })?;
    let endpoint = Endpoint::from_shared(String::from(url))?;
    let endpoint = endpoint.connect_timeout(CALL_TIMEOUT).timeout(CALL_TIMEOUT);
    let Some(cert_file) = cert_file else { return Ok(endpoint) };

    let certificates = read_pem::<CertificateDer>(cert_file, "certificate")
        .hint("point TFC_AGENT_OTLP_CERT_FILE at the PEM certificate of the collector's CA")?;
    let mut roots = rustls::RootCertStore::empty();
    for certificate in certificates {
        roots.add(certificate).explain("cannot use TFC_AGENT_OTLP_CERT_FILE")?;
    }
    let tls = ClientTlsConfig::new().trust_anchors(roots.roots).assume_http2(true);
    endpoint.tls_config(tls).explain("cannot set up TLS for OTLP")
}

/// The connection gets a runtime that lasts as long as the process. The command's own runtime shuts
/// down first, and an export that was still waiting on one of its timers would panic.
fn connect(endpoint: &Endpoint) -> Result<Channel> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let channel = {
        let _entered = runtime.enter();
        endpoint.connect_lazy()
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(channel)
}

fn trace_provider(channel: Channel, resource: Resource) -> Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder()
        .with_tonic()
        .with_channel(channel)
        .with_retry_policy(RetryPolicy::disabled())
        .build()?;
    let batches = BatchConfigBuilder::default().with_scheduled_delay(EXPORT_INTERVAL).build();
    Ok(SdkTracerProvider::builder()
        .with_span_processor(
            BatchSpanProcessor::builder(exporter).with_batch_config(batches).build(),
        )
        .with_sampler(Sampler::AlwaysOn)
        .with_resource(resource)
        .build())
}

fn meter_provider(channel: Channel, resource: Resource) -> Result<SdkMeterProvider> {
    let exporter = MetricExporter::builder()
        .with_tonic()
        .with_channel(channel)
        .with_retry_policy(RetryPolicy::disabled())
        .with_temporality(Temporality::Delta)
        .build()?;
    let reader = PeriodicReader::builder(exporter).with_interval(EXPORT_INTERVAL).build();
    Ok(SdkMeterProvider::builder().with_reader(reader).with_resource(resource).build())
}
