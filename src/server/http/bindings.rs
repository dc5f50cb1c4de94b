//! Tag bindings, which workspaces and projects send and show alike.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::document::Resource;

const TAG_ID_PREFIX: &str = "tag-";

/// A tag's id spells out its name, so that no id has to be stored.
pub fn tag_id(name: &str) -> String {
    format!("{TAG_ID_PREFIX}{}", hex::encode(name))
}

/// The name that a tag's id spells out.
pub fn tag_name(id: &str) -> Option<String> {
    String::from_utf8(hex::decode(id.strip_prefix(TAG_ID_PREFIX)?).ok()?).ok()
}

/// A binding in a request.
#[derive(Deserialize)]
pub struct Binding {
    attributes: BindingAttributes,
}

#[derive(Serialize, Deserialize)]
pub struct BindingAttributes {
    pub key: String,
    value: Option<String>,
}

impl Binding {
    pub fn pair(self) -> (String, String) {
        (self.attributes.key, self.attributes.value.unwrap_or_default())
    }
}

pub fn own_bindings(
    bindings: &BTreeMap<String, String>,
) -> impl Iterator<Item = Resource<BindingAttributes>> {
    bindings.iter().map(|(key, value)| {
        let attributes = BindingAttributes { key: key.clone(), value: Some(value.clone()) };
        Resource::new("tag-bindings", tag_id(key), attributes)
    })
}

/// Each id names the `owner` too, because two in one answer may bind a key to different values.
pub fn effective_bindings<'a>(
    owner: &'a str,
    bindings: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = Resource<BindingAttributes>> {
    own_bindings(bindings).map(move |binding| {
        let id = format!("{owner}-{}", binding.id);
        Resource::new("effective-tag-bindings", id, binding.attributes)
    })
}
