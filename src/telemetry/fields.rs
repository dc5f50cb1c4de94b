//! The fields of a `tracing` event or span, as text.

use std::fmt;

use tracing::field::{Field, Visit};

use crate::logs::Secrets;

#[derive(Clone, Default)]
pub struct Fields(Vec<(&'static str, String)>);

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<String> {
        let at = self.0.iter().position(|(known, _)| *known == name)?;
        Some(self.0.remove(at).1)
    }

    /// Replaces any field of the same name.
    pub fn set(&mut self, name: &'static str, value: String) {
        self.take(name);
        self.0.push((name, value));
    }

    pub fn merge(&mut self, other: &Self) {
        for (name, value) in &other.0 {
            self.set(name, value.clone());
        }
    }

    /// The names with their masked values, for a log line or the collector.
    pub fn masked(self, secrets: &Secrets) -> Vec<(&'static str, String)> {
        self.0.into_iter().map(|(name, value)| (name, secrets.mask(&value))).collect()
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
