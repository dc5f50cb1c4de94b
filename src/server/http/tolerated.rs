//! The attributes and relationships that clients send, that no route reads, and that ask for nothing.

use serde_json::Value;

use super::request_scope::organization_name;
use crate::server::base::ORGANIZATION;

pub struct Tolerated {
    /// Members that may have any value: the server alone decides them, or reads them elsewhere.
    pub any: &'static [&'static str],
    /// Members that may have only this value or related id, which is how the server works anyway.
    pub only: &'static [(&'static str, &'static str)],
}

impl Tolerated {
    pub fn allows(&self, name: &str, value: &Value) -> bool {
        let value = value.pointer("/data/id").unwrap_or(value);
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.only.contains(&(name, text.as_str()))
            || (self.only.contains(&(name, ORGANIZATION)) && text == organization_name())
    }
}

pub const NOTHING_TOLERATED: Tolerated = Tolerated { any: &[], only: &[] };
