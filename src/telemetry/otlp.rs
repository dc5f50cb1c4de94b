//! Records, and their form in the OpenTelemetry protocol.

use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1 as metrics;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;

use super::layer::Fields;
use crate::logs::Secrets;

const METRIC_PREFIX: &str = "tfc-agent.core";
const TRACE_METHOD: &str = "opentelemetry.proto.collector.trace.v1.TraceService/Export";
const METRICS_METHOD: &str = "opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const BOUNDS_MILLISECONDS: [f64; 10] = [1e1, 1e2, 3e2, 1e3, 3e3, 1e4, 3e4, 1.2e5, 6e5, 3.6e6];

/// `at` is when the thing ended.
pub enum Record {
    Span { name: &'static str, ids: SpanIds, took: Duration, at: SystemTime, fields: Fields },
    Timer { name: String, took: Duration, at: SystemTime, fields: Fields },
    Gauge { name: String, value: i64, at: SystemTime, fields: Fields },
}

#[derive(Clone, Copy)]
pub struct SpanIds {
    trace: [u8; 16],
    own: [u8; 8],
    parent: Option<[u8; 8]>,
}

impl SpanIds {
    pub fn below(parent: Option<Self>) -> Self {
        let trace = parent.map_or_else(rand::random, |parent| parent.trace);
        Self { trace, own: rand::random(), parent: parent.map(|parent| parent.own) }
    }
}

/// The gRPC methods to call, each with its message.
pub fn requests(records: Vec<Record>, secrets: &Secrets) -> Vec<(&'static str, Vec<u8>)> {
    let masked = |fields: Fields| -> Vec<_> {
        fields.0.iter().map(|(name, value)| attribute(name, &secrets.mask(value))).collect()
    };
    let (mut spans, mut metrics) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Record::Span { name, ids, took, at, fields } => spans.push(trace::Span {
                trace_id: ids.trace.into(),
                span_id: ids.own.into(),
                parent_span_id: ids.parent.map(Vec::from).unwrap_or_default(),
                name: name.to_owned(),
                kind: trace::span::SpanKind::Internal.into(),
                start_time_unix_nano: nanoseconds(at - took),
                end_time_unix_nano: nanoseconds(at),
                attributes: masked(fields),
                ..Default::default()
            }),
            Record::Timer { name, took, at, fields } => {
                metrics.push(timer(&name, took, at, masked(fields)));
            }
            Record::Gauge { name, value, at, fields } => {
                metrics.push(gauge(&name, value, at, masked(fields)));
            }
        }
    }
    let mut requests = Vec::new();
    if !spans.is_empty() {
        let scope_spans = vec![trace::ScopeSpans { spans, ..Default::default() }];
        let all = trace::ResourceSpans { resource: resource(), scope_spans, ..Default::default() };
        let message = trace::TracesData { resource_spans: vec![all] };
        requests.push((TRACE_METHOD, message.encode_to_vec()));
    }
    if !metrics.is_empty() {
        let scope_metrics = vec![metrics::ScopeMetrics { metrics, ..Default::default() }];
        let resource = resource();
        let all = metrics::ResourceMetrics { resource, scope_metrics, ..Default::default() };
        let message = metrics::MetricsData { resource_metrics: vec![all] };
        requests.push((METRICS_METHOD, message.encode_to_vec()));
    }
    requests
}

fn timer(name: &str, took: Duration, at: SystemTime, attributes: Vec<KeyValue>) -> metrics::Metric {
    let milliseconds = took.as_secs_f64() * 1e3;
    let mut bucket_counts = vec![0; BOUNDS_MILLISECONDS.len() + 1];
    bucket_counts[BOUNDS_MILLISECONDS.partition_point(|bound| *bound < milliseconds)] = 1;
    let point = metrics::HistogramDataPoint {
        attributes,
        start_time_unix_nano: nanoseconds(at - took),
        time_unix_nano: nanoseconds(at),
        count: 1,
        sum: Some(milliseconds),
        bucket_counts,
        explicit_bounds: BOUNDS_MILLISECONDS.into(),
        ..Default::default()
    };
    metrics::Metric {
        name: format!("{METRIC_PREFIX}.{name}.milliseconds"),
        data: Some(metrics::metric::Data::Histogram(metrics::Histogram {
            data_points: vec![point],
            aggregation_temporality: metrics::AggregationTemporality::Delta.into(),
        })),
        ..Default::default()
    }
}

fn gauge(name: &str, value: i64, at: SystemTime, attributes: Vec<KeyValue>) -> metrics::Metric {
    let point = metrics::NumberDataPoint {
        attributes,
        time_unix_nano: nanoseconds(at),
        value: Some(metrics::number_data_point::Value::AsInt(value)),
        ..Default::default()
    };
    metrics::Metric {
        name: format!("{METRIC_PREFIX}.{name}"),
        data: Some(metrics::metric::Data::Gauge(metrics::Gauge { data_points: vec![point] })),
        ..Default::default()
    }
}

fn resource() -> Option<Resource> {
    let attributes = vec![
        attribute("service.name", "outrider"),
        attribute("service.version", env!("CARGO_PKG_VERSION")),
    ];
    Some(Resource { attributes, ..Default::default() })
}

fn attribute(key: &str, value: &str) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value.to_owned())) });
    KeyValue { key: key.to_owned(), value, ..Default::default() }
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}
