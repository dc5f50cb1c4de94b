//! The schemas of the types that a plan shows.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use serde::Serialize;
use serde_json::Value;

use super::Outline;
use super::walk::{Choice, malformed, walk};
use crate::problem::{Problem, Result};

type Map<T> = BTreeMap<String, T>;

#[derive(Serialize)]
pub struct Schemas {
    provider_format_version: Value,
    provider_schemas: Map<Map<Map<Value>>>,
}

impl Default for Schemas {
    fn default() -> Self {
        Self { provider_format_version: "1.0".into(), provider_schemas: Map::new() }
    }
}

impl Schemas {
    /// Picks the schemas that `outline` needs from the output of `providers schema -json`. Fails if
    /// one is missing, since a CLI would crash on that.
    pub fn read(all: impl Read, outline: &Outline) -> Result<Self> {
        let name = |parts: [&str; 3]| parts.map(str::to_owned);
        let choose = |path: &[&str]| match *path {
            ["format_version"] => Choice::Take,
            ["provider_schemas"] | [_, _] => Choice::Enter,
            [_, _, group] if group.ends_with("_schemas") => Choice::Enter,
            [_, provider, group, kind]
                if outline.schemas.contains(&name([provider, group, kind])) =>
            {
                Choice::Take
            }
            _ => Choice::Skip,
        };
        let (mut schemas, mut missing) = (Self::default(), outline.schemas.clone());
        walk(all, choose, |path, value| {
            let value = serde_json::from_str(value.get()).map_err(malformed)?;
            if let [_, provider, group, kind] = *path {
                missing.remove(&name([provider, group, kind]));
                let groups = schemas.provider_schemas.entry(provider.into()).or_default();
                groups.entry(group.into()).or_default().insert(kind.into(), value);
            } else {
                schemas.provider_format_version = value;
            }
            Ok(())
        })?;
        match missing.first() {
            Some([.., kind]) => Err(Problem::new(format!("no provider describes `{kind}`"))),
            None => Ok(schemas),
        }
    }

    /// The names of all attributes and blocks. They are never masked, since a CLI would then omit
    /// them.
    pub(super) fn names(&self) -> HashSet<&str> {
        let groups = self.provider_schemas.values().flat_map(Map::values);
        let mut pending: Vec<&Value> = groups.flat_map(Map::values).collect();
        let mut names = HashSet::new();
        while let Some(value) = pending.pop() {
            pending.extend(value.as_array().into_iter().flatten());
            for (name, inner) in value.as_object().into_iter().flatten() {
                names.insert(name.as_str());
                pending.push(inner);
            }
        }
        names
    }
}
