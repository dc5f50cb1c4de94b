//! What a state holds, without a single value. A state does not say reliably which values are
//! secret, so each is kept only as a digest that shows whether it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::read::open_state;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::model::{Unreadable, Workspace, check_format, instance_address};

const MAX_STATE_MIB: u64 = 64;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(from = "Value")]
struct ValueDigest(u64);

impl From<Value> for ValueDigest {
    fn from(value: Value) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

type Digests = BTreeMap<String, ValueDigest>;

/// The managed objects by address, and the outputs.
#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<String, Object>,
    outputs: Digests,
    /// The release of the engine that wrote the state.
    pub engine_version: Option<String>,
}

pub struct Object {
    pub module: Option<String>,
    pub kind: String,
    pub name: String,
    /// The key from `count` or `for_each`, or null.
    pub index_key: Value,
    pub provider: String,
    pub is_tainted: bool,
    attributes: Digests,
}

pub struct Difference {
    pub address: String,
    /// `added`, `removed` or `changed`.
    pub fate: &'static str,
    /// The attributes that have changed.
    pub names: Vec<String>,
}

#[derive(Deserialize)]
struct State {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    terraform_version: Option<String>,
    outputs: Option<Digests>,
    resources: Option<Vec<Resource>>,
}

#[derive(Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    provider: String,
    instances: Option<Vec<Instance>>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    index_key: Value,
    status: Option<String>,
    deposed: Option<String>,
    attributes: Option<Digests>,
}

/// `version` has to be one of the workspace's.
pub async fn read_contents(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    version: &StateVersionId,
) -> Result<Contents> {
    authorize(principal, Action::ReadState, workspace)?;
    let refusal = |cause: String| {
        Failure::invalid(format!(
            "this state cannot be shown, since {cause}; get it with `outrider state pull`"
        ))
    };
    let file = open_state(context, version).await?;
    if file.size > MAX_STATE_MIB << 20 {
        return Err(refusal(format!("it has more than {MAX_STATE_MIB} MiB")));
    }
    let read = |file| {
        let state: State = serde_json::from_reader(file)?;
        check_format(state.version, state.encrypted_data).map(|()| Contents::of(state))
    };
    file.parse(read).await?.map_err(|cause| match cause {
        Unreadable::Storage(failure) => failure,
        cause => refusal(cause.to_string()),
    })
}

impl Contents {
    fn of(state: State) -> Self {
        let mut objects = BTreeMap::new();
        for resource in state.resources.into_iter().flatten().filter(|it| it.mode != "data") {
            let Resource { module, kind, name, provider, instances, .. } = resource;
            for instance in instances.into_iter().flatten() {
                let address =
                    instance_address(module.as_deref(), &kind, &name, &instance.index_key);
                let deposed =
                    instance.deposed.map(|key| format!(" (deposed {key})")).unwrap_or_default();
                let object = Object {
                    module: module.clone(),
                    kind: kind.clone(),
                    name: name.clone(),
                    index_key: instance.index_key,
                    provider: provider.split('"').nth(1).unwrap_or(&provider).to_owned(),
                    is_tainted: instance.status.as_deref() == Some("tainted"),
                    attributes: instance.attributes.unwrap_or_default(),
                };
                objects.insert(address + &deposed, object);
            }
        }
        Self {
            objects,
            outputs: state.outputs.unwrap_or_default(),
            engine_version: state.terraform_version,
        }
    }

    /// What has happened on the way from `old` to this, by address, and then to the outputs.
    pub fn since(&self, old: &Self) -> Vec<Difference> {
        let of_objects = pairs(&old.objects, &self.objects).filter_map(|(address, old, new)| {
            let names = old.zip(new).map(|(old, new)| new.changed_since(old));
            let is_same = names.as_ref().is_some_and(Vec::is_empty);
            (!is_same).then(|| Difference {
                address: address.to_owned(),
                fate: fate(old, new),
                names: names.unwrap_or_default(),
            })
        });
        let of_outputs = pairs(&old.outputs, &self.outputs).filter(|(_, old, new)| old != new).map(
            |(name, old, new)| Difference {
                address: format!("output.{name}"),
                fate: fate(old, new),
                names: Vec::new(),
            },
        );
        of_objects.chain(of_outputs).collect()
    }
}

impl Object {
    fn changed_since(&self, old: &Self) -> Vec<String> {
        let changed = pairs(&old.attributes, &self.attributes).filter(|(_, old, new)| old != new);
        let status = (self.is_tainted != old.is_tainted).then_some("(tainted)");
        changed.map(|(name, ..)| name).chain(status).map(str::to_owned).collect()
    }
}

/// Each key of either map, with its value in each.
fn pairs<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a str, Option<&'a T>, Option<&'a T>)> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter().map(|key| (key.as_str(), old.get(key), new.get(key)))
}

fn fate<T>(old: Option<T>, new: Option<T>) -> &'static str {
    match (old, new) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    }
}
