//! The settings of a folder's `backend` block, as the engine would have them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::cli_config::syntax;
use crate::folder::record_of_init;
use crate::hcl::{Body, Expression, module_files};
use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;

pub(super) struct Settings {
    /// A member of an object has a name such as `endpoints.s3`.
    values: BTreeMap<String, String>,
}

impl Settings {
    /// `given` is what `-backend-config` would give. It wins over the block, and the block over
    /// what the last `init` was given, unless these two disagree.
    pub fn read(folder: &std::path::Path, kind: &str, given: &[(String, String)]) -> Result<Self> {
        let mut block = BTreeMap::new();
        for name in module_files(folder, EngineKind::Tofu)? {
            let text = fs_err::read_to_string(folder.join(&name))?;
            for settings in Body::of_file(&name, &text).blocks("terraform", 0) {
                for backend in
                    settings.body().blocks("backend", 1).iter().filter(|it| it.labels == [kind])
                {
                    block = backend
                        .body()
                        .attributes()
                        .flat_map(|(name, it)| in_block(name, it))
                        .collect();
                }
            }
        }
        let record = record_of_init(folder).filter(|record| record["type"] == kind);
        let recorded = record.iter().filter_map(|record| record["config"].as_object()).flatten();
        let mut values: BTreeMap<_, _> =
            recorded.flat_map(|(name, it)| in_json(name, it)).collect();
        for (name, value) in
            block.into_iter().filter(|(name, _)| given.iter().all(|it| it.0 != *name))
        {
            let cause = match (value, values.get(&name)) {
                (Some(value), Some(recorded)) if value != *recorded => {
                    "is not what `init` last had"
                }
                (None, None) => "is not a plain value",
                (value, _) => {
                    values.extend(value.map(|value| (name, value)));
                    continue;
                }
            };
            return Err(Problem::new(format!("`{name}` in the `backend` block {cause}"))
                .hint(format!("run `init`, or give it with --backend-config {name}=VALUE")));
        }
        values.extend(given.iter().cloned());
        Ok(Self { values })
    }

    /// The setting, or else the first of these environment variables that is set.
    pub fn get(&self, name: &str, variables: &[&str]) -> Option<String> {
        let from_environment = variables.iter().filter_map(|name| std::env::var(name).ok());
        self.values.get(name).cloned().into_iter().chain(from_environment).find(|it| !it.is_empty())
    }

    pub fn require(&self, name: &str, variables: &[&str]) -> Result<String> {
        self.get(name, variables).ok_or_else(|| {
            Problem::new(format!("the backend has no `{name}`"))
                .hint(format!("run `init` in the folder, or pass --backend-config {name}=VALUE"))
        })
    }

    /// The first setting that begins with one of these names.
    pub fn first_of(&self, names: &[&str]) -> Option<&str> {
        let is_named = |name: &&String| names.iter().any(|it| name.starts_with(it));
        let set = self.values.iter().filter(|(_, value)| !["", "false"].contains(&value.as_str()));
        set.map(|(name, _)| name).find(is_named).map(String::as_str)
    }
}

/// `None` stands for a value that only the engine can evaluate.
fn in_block(name: &str, value: Expression) -> Vec<(String, Option<String>)> {
    if let Some(text) = value.as_string() {
        return vec![(name.to_owned(), Some(text))];
    }
    if let Ok(json) = serde_json::from_str(value.source()) {
        return in_json(name, &json).into_iter().map(|(name, it)| (name, Some(it))).collect();
    }
    match syntax::parse(&format!("value = {}", value.source())).unwrap_or_default().pop() {
        Some((_, syntax::Value::Block(members))) => {
            let member = |(key, it): (String, syntax::Value)| {
                (format!("{name}.{key}"), Some(it.text().unwrap_or("set").to_owned()))
            };
            members.into_iter().map(member).collect()
        }
        Some((_, syntax::Value::List { .. })) => Vec::new(),
        _ => vec![(name.to_owned(), None)],
    }
}

fn in_json(name: &str, value: &Json) -> Vec<(String, String)> {
    match value {
        Json::Null | Json::Array(_) => Vec::new(),
        Json::String(text) => vec![(name.to_owned(), text.clone())],
        Json::Object(members) => {
            members.iter().flat_map(|(key, it)| in_json(&format!("{name}.{key}"), it)).collect()
        }
        other => vec![(name.to_owned(), other.to_string())],
    }
}
