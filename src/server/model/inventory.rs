//! The addresses and ids in a state, read as a stream.

use std::collections::HashMap;
use std::io::Read;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::state_format::{Unreadable, check_format};

/// The id of each object at an address: the current one, and those that await destruction.
#[derive(Default)]
pub struct Inventory(HashMap<String, Vec<Option<String>>>);

#[derive(Deserialize)]
struct State {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    index_key: Value,
    attributes: Option<Attributes>,
}

#[derive(Deserialize)]
struct Attributes {
    #[serde(default)]
    id: Value,
}

/// The address of one instance of a resource, from the parts that a state has.
pub fn instance_address(module: Option<&str>, kind: &str, name: &str, index_key: &Value) -> String {
    let module = module.map(|module| format!("{module}.")).unwrap_or_default();
    let key = match index_key {
        Value::Null => String::new(),
        // JSON's escapes are HCL's, which also doubles the signs that begin a template.
        key => format!("[{key}]").replace("${", "$${").replace("%{", "%%{"),
    };
    format!("{module}{kind}.{name}{key}")
}

impl Inventory {
    pub fn read(state: impl Read) -> Result<Self, Unreadable> {
        let state: State = serde_json::from_reader(state)?;
        check_format(state.version, state.encrypted_data)?;
        let mut inventory = Self::default();
        for resource in state.resources.into_iter().filter(|resource| resource.mode != "data") {
            for instance in resource.instances {
                let id = instance.attributes.and_then(|known| known.id.as_str().map(str::to_owned));
                let address = instance_address(
                    resource.module.as_deref(),
                    &resource.kind,
                    &resource.name,
                    &instance.index_key,
                );
                inventory.0.entry(address).or_default().push(id);
            }
        }
        Ok(inventory)
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The addresses that `other` lacks, in order.
    pub fn beyond(&self, other: &Self) -> Vec<String> {
        let own = self.0.keys().filter(|address| !other.0.contains_key(*address));
        let mut addresses: Vec<_> = own.cloned().collect();
        addresses.sort();
        addresses
    }

    pub fn ids(&self, address: &str) -> &[Option<String>] {
        self.0.get(address).map_or(&[], Vec::as_slice)
    }
}
