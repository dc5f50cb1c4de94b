//! Turns `tracing`'s events and spans into log lines, and into spans and metrics for the collector.

use std::io::Write;
use std::sync::Once;
use std::time::Instant;

use opentelemetry::KeyValue;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, Scope};

use super::export_failure;
use super::exporter::Exporter;
use super::fields::Fields;
use super::line::Line;
use crate::logs::Secrets;

pub const GAUGE_TARGET: &str = "outrider::gauge";

pub struct Recorder {
    level: LevelFilter,
    json: bool,
    secrets: Secrets,
    exporter: Option<Exporter>,
    /// Exports fail every second while a collector is down, and one warning is enough.
    export_warning: Once,
}

struct OpenSpan {
    /// The same span in the collector's trace, if there is a collector.
    exported: Option<opentelemetry::Context>,
    started: Instant,
    metric: Option<String>,
    fields: Fields,
}

impl Recorder {
    pub fn new(
        level: LevelFilter,
        json: bool,
        secrets: Secrets,
        exporter: Option<Exporter>,
    ) -> Self {
        Self { level, json, secrets, exporter, export_warning: Once::new() }
    }

    fn log(&self, level: Level, target: &'static str, fields: Fields) {
        let line = Line::new(level, target, fields, &self.secrets);
        let text = if self.json { line.json() } else { line.text() };
        let _ = std::io::stderr().write_all(text.as_bytes());
    }

    fn warn_of_failed_export(&self, report: Fields) {
        let Some(reason) = export_failure::reason(report) else { return };
        let mut warning = Fields::default();
        warning.set("message", format!("telemetry is being lost: {reason}"));
        self.export_warning.call_once(|| self.log(Level::WARN, module_path!(), warning));
    }

    fn record_gauge(&self, mut gauge: Fields, inherited: Fields) {
        let Some(exporter) = &self.exporter else { return };
        let name = gauge.take("name").unwrap_or_default();
        let value = gauge.take("value").and_then(|value| value.parse().ok()).unwrap_or(i64::MAX);
        exporter.record_gauge(&name, value, &self.attributes(inherited));
    }

    /// Every value that reaches the exporter is masked here.
    fn attributes(&self, fields: Fields) -> Vec<KeyValue> {
        let masked = fields.masked(&self.secrets).into_iter();
        masked.map(|(name, value)| KeyValue::new(name, value)).collect()
    }
}

/// The fields of the spans in scope. Of two with one name, the inner span's wins.
fn fields_in<S: for<'a> LookupSpan<'a>>(scope: Option<Scope<'_, S>>) -> Fields {
    let mut all = Fields::default();
    for span in scope.into_iter().flat_map(Scope::from_root) {
        if let Some(open) = span.extensions().get::<OpenSpan>() {
            all.merge(&open.fields);
        }
    }
    all
}

fn fields_of(event: &Event) -> Fields {
    let mut fields = Fields::default();
    event.record(&mut fields);
    fields
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        match metadata.target() {
            GAUGE_TARGET => self.exporter.is_some(),
            _ if export_failure::is_report(metadata) => Level::WARN <= self.level,
            // Libraries log URLs and headers, which may be credentials.
            target if !target.starts_with("outrider") => false,
            _ => metadata.is_span() || *metadata.level() <= self.level,
        }
    }

    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let exported = self.exporter.as_ref().map(|exporter| {
            let parent = span.parent();
            let parent = parent.and_then(|it| it.extensions().get::<OpenSpan>()?.exported.clone());
            exporter.start_span(span.name(), parent)
        });
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let metric = fields.take("metric");
        span.extensions_mut().insert(OpenSpan {
            exported,
            started: Instant::now(),
            metric,
            fields,
        });
    }

    fn on_record(&self, id: &span::Id, values: &span::Record, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<OpenSpan>()
        {
            values.record(&mut open.fields);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        let (Some(exporter), Some(span)) = (&self.exporter, context.span(&id)) else { return };
        let inherited = fields_in(Some(span.scope()));
        let Some(open) = span.extensions_mut().remove::<OpenSpan>() else { return };
        if let Some(exported) = &open.exported {
            exporter.end_span(exported, self.attributes(open.fields));
        }
        if let Some(name) = &open.metric {
            exporter.record_timer(name, open.started.elapsed(), &self.attributes(inherited));
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let metadata = event.metadata();
        let mut inherited = fields_in(context.event_scope(event));
        if metadata.target() == GAUGE_TARGET {
            self.record_gauge(fields_of(event), inherited);
        } else if export_failure::is_report(metadata) {
            self.warn_of_failed_export(fields_of(event));
        } else {
            event.record(&mut inherited);
            self.log(*metadata.level(), metadata.target(), inherited);
        }
    }
}
