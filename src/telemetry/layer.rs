//! Turns `tracing`'s events and spans into log lines and records for the collector.

use std::fmt;
use std::io::Write;
use std::time::{Instant, SystemTime};

use tokio::sync::mpsc::Sender;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, Scope};

use super::line::Line;
use super::otlp::{Record, SpanIds};
use crate::logs::Secrets;

pub const GAUGE_TARGET: &str = "outrider::gauge";

pub struct Recorder {
    pub level: LevelFilter,
    pub json: bool,
    pub secrets: Secrets,
    pub queue: Option<Sender<Record>>,
}

#[derive(Clone, Default)]
pub struct Fields(pub Vec<(&'static str, String)>);

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<String> {
        let at = self.0.iter().position(|(known, _)| *known == name)?;
        Some(self.0.remove(at).1)
    }

    fn set(&mut self, name: &'static str, value: String) {
        self.take(name);
        self.0.push((name, value));
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }
}

struct OpenSpan {
    ids: SpanIds,
    started: Instant,
    metric: Option<String>,
    fields: Fields,
}

impl Recorder {
    /// A full queue loses the record: a collector never holds a run up.
    fn export(&self, record: Record) {
        if let Some(queue) = &self.queue {
            let _ = queue.try_send(record);
        }
    }
}

/// The fields of the spans in scope; an inner span's win.
fn fields_of<S: for<'a> LookupSpan<'a>>(scope: Option<Scope<'_, S>>) -> Fields {
    let mut all = Fields::default();
    for span in scope.into_iter().flat_map(Scope::from_root) {
        if let Some(open) = span.extensions().get::<OpenSpan>() {
            open.fields.0.iter().for_each(|(name, value)| all.set(name, value.clone()));
        }
    }
    all
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // Libraries log URLs and headers, which may be credentials.
        match metadata.target() {
            GAUGE_TARGET => self.queue.is_some(),
            target if !target.starts_with("outrider") => false,
            _ => metadata.is_span() || *metadata.level() <= self.level,
        }
    }

    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let parent = span.parent().and_then(|p| p.extensions().get::<OpenSpan>().map(|p| p.ids));
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let (ids, metric) = (SpanIds::below(parent), fields.take("metric"));
        span.extensions_mut().insert(OpenSpan { ids, started: Instant::now(), metric, fields });
    }

    fn on_record(&self, id: &span::Id, values: &span::Record, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(open) = span.extensions_mut().get_mut::<OpenSpan>()
        {
            values.record(&mut open.fields);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<S>) {
        let Some(span) = context.span(&id).filter(|_| self.queue.is_some()) else { return };
        let inherited = fields_of(Some(span.scope()));
        let Some(open) = span.extensions_mut().remove::<OpenSpan>() else { return };
        let (took, at) = (open.started.elapsed(), SystemTime::now());
        self.export(Record::Span {
            name: span.name(),
            ids: open.ids,
            took,
            at,
            fields: open.fields,
        });
        if let Some(name) = open.metric {
            self.export(Record::Timer { name, took, at, fields: inherited });
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = fields_of(context.event_scope(event));
        if event.metadata().target() == GAUGE_TARGET {
            let mut gauge = Fields::default();
            event.record(&mut gauge);
            let name = gauge.take("name").unwrap_or_default();
            let value = gauge.take("value").and_then(|v| v.parse().ok()).unwrap_or(i64::MAX);
            return self.export(Record::Gauge { name, value, at: SystemTime::now(), fields });
        }
        event.record(&mut fields);
        let line = Line::new(event.metadata(), fields, &self.secrets);
        let text = if self.json { line.json() } else { line.text() };
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}
