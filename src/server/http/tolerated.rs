//! The attributes and relationships that clients send, that no route reads, and that ask for nothing.

use serde_json::Value;

pub struct Tolerated {
    /// With any value: what the server alone decides, and copies of what it reads elsewhere.
    pub any: &'static [&'static str],
    /// With this value, or this related id, which is how the server works anyway.
    pub only: &'static [(&'static str, &'static str)],
}

impl Tolerated {
    pub fn allows(&self, name: &str, value: &Value) -> bool {
        let value = value.pointer("/data/id").unwrap_or(value);
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.only.contains(&(name, text.as_str()))
    }
}

pub const NOTHING_TOLERATED: Tolerated = Tolerated { any: &[], only: &[] };
