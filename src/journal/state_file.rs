//! A state whose objects can be taken out and put back, address by address.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::address::Address;
use super::object::Object;
use super::record::Header;
use crate::problem::{Problem, Result};

const VERSION: u64 = 4;
const MANAGED: &str = "managed";

#[derive(Serialize, Deserialize)]
pub struct StateFile {
    version: u64,
    #[serde(default)]
    terraform_version: String,
    serial: u64,
    lineage: String,
    #[serde(default)]
    outputs: BTreeMap<String, Box<RawValue>>,
    resources: Vec<Resource>,
    check_results: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    module: String,
    mode: String,
    r#type: String,
    name: String,
    /// OpenTofu names the provider in each object instead, if the provider has `for_each`.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    instances: Vec<Object>,
}

/// The objects at one address, and the provider that a plan has for them.
pub struct Entry<'a> {
    pub address: &'a Address,
    pub provider: &'a str,
    pub objects: Vec<Object>,
}

impl StateFile {
    /// Reads `state`, or makes an empty one, for the apply that `header` describes.
    pub fn of(state: Option<&[u8]>, header: &Header) -> Result<Self> {
        let Some(state) = state else {
            return Ok(Self {
                version: VERSION,
                terraform_version: String::new(),
                serial: 0,
                lineage: header.lineage.clone(),
                outputs: BTreeMap::new(),
                resources: Vec::new(),
                check_results: None,
            });
        };
        // The parser's own message may quote a secret.
        let state: Self = serde_json::from_slice(state).map_err(|error| {
            Problem::new(format!("the state is not what the engines write (line {})", error.line()))
        })?;
        if state.version != VERSION {
            return Err(Problem::new(format!("the state has the format {}", state.version)));
        }
        if state.lineage != header.lineage {
            return Err(Problem::new("the state's lineage is not that of the journal's apply"));
        }
        Ok(state)
    }

    /// Removes the objects at the addresses that `is_wanted` chooses, and returns them.
    pub fn take(&mut self, is_wanted: impl Fn(&Address) -> bool) -> BTreeMap<Address, Vec<Object>> {
        let mut taken = BTreeMap::<_, Vec<_>>::new();
        for resource in self.resources.iter_mut().filter(|resource| resource.mode == MANAGED) {
            let block = resource.address();
            for object in std::mem::take(&mut resource.instances) {
                let address = block.with_key(&object.index_key());
                if is_wanted(&address) {
                    taken.entry(address).or_default().push(object);
                } else {
                    resource.instances.push(object);
                }
            }
        }
        taken
    }

    /// Adds the entries, and returns the state's bytes.
    pub fn write(mut self, entries: Vec<Entry>, header: &Header, serial: u64) -> Result<Vec<u8>> {
        let mut resources: BTreeMap<_, _> = (self.resources.drain(..))
            .map(|resource| ((resource.mode.clone(), resource.address()), resource))
            .collect();
        for Entry { address, provider, objects } in entries {
            let block = address.with_key(&Value::Null);
            let resource =
                resources.entry((MANAGED.to_owned(), block)).or_insert_with(|| Resource {
                    module: address.module.clone(),
                    mode: MANAGED.to_owned(),
                    r#type: address.resource_type.clone(),
                    name: address.name.clone(),
                    provider: None,
                    instances: Vec::new(),
                });
            resource.provider = Some(provider.to_owned());
            resource.instances.extend(objects);
        }
        self.resources = resources.into_values().filter(|it| !it.instances.is_empty()).collect();
        self.resources.iter_mut().for_each(Resource::tidy);
        self.terraform_version.clone_from(&header.engine_version);
        self.serial = serial;
        let mut bytes = serde_json::to_vec_pretty(&self)?;
        bytes.push(b'\n');
        Ok(bytes)
    }
}

impl Resource {
    fn address(&self) -> Address {
        Address {
            module: self.module.clone(),
            resource_type: self.r#type.clone(),
            name: self.name.clone(),
            ..Address::default()
        }
    }

    /// Sorts the objects, and names the provider either in the resource or in all of them.
    fn tidy(&mut self) {
        let block = self.address();
        self.instances.sort_by_cached_key(|it| (block.with_key(&it.index_key()), it.deposed()));
        let own_provider = |object: &Object| object.get::<String>("provider");
        if self.instances.iter().any(|object| own_provider(object).is_some()) {
            let shared = self.provider.take();
            for object in &mut self.instances {
                object.set("provider", own_provider(object).or(shared.clone()));
            }
        }
    }
}
