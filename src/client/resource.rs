//! A JSON:API resource, read loosely, so that a newer server's attributes pass through.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::problem::{Problem, Result};

#[derive(Clone, Deserialize)]
pub struct Resource {
    pub id: String,
    #[serde(default)]
    pub attributes: Value,
    #[serde(default)]
    relationships: Value,
}

/// A relationship to one resource.
pub fn link(kind: &str, id: &str) -> Value {
    json!({"data": {"type": kind, "id": id}})
}

impl Resource {
    pub fn of(data: Value) -> Result<Self> {
        serde_json::from_value(data).map_err(|_| {
            Problem::new("the server's answer holds no resource")
                .hint("check that the address is that of Outrider's server")
        })
    }

    /// The attribute's text, which is empty if the attribute is not set.
    pub fn text(&self, attribute: &str) -> &str {
        self.attributes[attribute].as_str().unwrap_or_default()
    }

    pub fn is(&self, attribute: &str) -> bool {
        self.attributes[attribute] == true
    }

    /// The id at the other end of a relationship, or an empty one.
    pub fn related(&self, relationship: &str) -> &str {
        self.relationships[relationship]["data"]["id"].as_str().unwrap_or_default()
    }

    pub fn all_related(&self, relationship: &str) -> Vec<&str> {
        let linked = self.relationships[relationship]["data"].as_array().into_iter().flatten();
        linked.filter_map(|other| other["id"].as_str()).collect()
    }

    /// The id and the attributes, as one object. A signed URL is a credential, and is left out.
    pub fn flat(&self) -> Value {
        let attributes = self.attributes.as_object().into_iter().flatten();
        let mut flat: Map<_, _> = attributes
            .filter(|(name, _)| !name.ends_with("-url"))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        flat.insert("id".to_owned(), json!(self.id));
        Value::Object(flat)
    }
}
