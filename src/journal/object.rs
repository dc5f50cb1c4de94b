//! One element of a resource's `instances` in a state. Whatever is not changed keeps its text.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// Sets a member, or removes it if `value` is `None`.
    pub fn set(&mut self, name: &str, value: Option<impl Into<Value>>) {
        match value.and_then(|value| serde_json::value::to_raw_value(&value.into()).ok()) {
            Some(value) => self.0.insert(name.to_owned(), value),
            None => self.0.remove(name),
        };
    }

    pub fn index_key(&self) -> Value {
        self.get("index_key").unwrap_or_default()
    }

    pub fn attributes(&self) -> Value {
        self.get("attributes").unwrap_or_default()
    }

    /// The key of an object that waits to be destroyed. It is empty for the current one.
    pub fn deposed(&self) -> String {
        self.get("deposed").unwrap_or_default()
    }

    pub fn is_tainted(&self) -> bool {
        self.get::<String>("status").is_some_and(|status| status == "tainted")
    }

    /// A hash of the attributes, whatever their order and spacing, and of the taint.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut attributes = self.attributes();
        attributes.sort_all_objects();
        Sha256::digest(format!("{} {attributes}", self.is_tainted())).to_vec()
    }
}
