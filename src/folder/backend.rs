//! A `backend` or `cloud` block, as far as it says where the state is.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::cli_config::syntax::{self, Value};
use crate::hcl::{Body, Expression};
use crate::problem::{Problem, Result};

const SETTINGS: [&str; 5] = ["hostname", "organization", "token", "path", "workspace_dir"];
const IN_WORKSPACES: [&str; 2] = ["name", "prefix"];

#[derive(Clone, PartialEq)]
pub struct Backend {
    /// The backend's type, or `cloud`.
    pub kind: String,
    /// The settings by name. `None` is a value that is not a plain string, which OpenTofu allows
    /// here.
    settings: BTreeMap<&'static str, Option<String>>,
    /// The workspace tags that are written as plain strings.
    pub tags: Option<Vec<Tag>>,
    /// A setting for which `init` last had another value, and that value.
    disputed: Option<(&'static str, String)>,
}

#[derive(Clone, PartialEq)]
pub struct Tag {
    pub key: String,
    pub value: Option<String>,
}

impl Backend {
    /// The last backend in a file. It replaces that of an earlier file entirely.
    pub(super) fn in_file(body: &Body) -> Option<Self> {
        body.blocks("terraform", 0).into_iter().rev().find_map(|settings| {
            let settings = settings.body();
            let blocks = [("backend", 1), ("state_store", 1), ("cloud", 0)];
            let block =
                blocks.into_iter().flat_map(|(it, labels)| settings.blocks(it, labels)).last()?;
            let mut backend = Self::new(block.labels.first().map_or("cloud", String::as_str));
            backend.read(&block.body());
            Some(backend)
        })
    }

    fn new(kind: &str) -> Self {
        Self { kind: kind.to_owned(), settings: BTreeMap::new(), tags: None, disputed: None }
    }

    /// Reads settings from the block's own body, or from a `-backend-config` file.
    pub(super) fn read(&mut self, body: &Body) {
        self.note(body, &SETTINGS);
        for workspaces in body.blocks("workspaces", 0) {
            let workspaces = workspaces.body();
            self.settings.retain(|name, _| !IN_WORKSPACES.contains(name));
            self.note(&workspaces, &IN_WORKSPACES);
            self.tags = workspaces.attribute("tags").filter(is_set).map(tags_in);
        }
    }

    /// Sets one setting, as `-backend-config=NAME=VALUE` does.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        if let Some(name) = SETTINGS.into_iter().find(|known| *known == name) {
            self.settings.insert(name, Some(value.to_owned()));
        }
    }

    fn note(&mut self, body: &Body, names: &[&'static str]) {
        for name in names {
            if let Some(value) = body.attribute(name).filter(is_set) {
                let is_template = |text: &String| value.is_json() && text.contains("${");
                self.settings.insert(name, value.as_string().filter(|text| !is_template(text)));
            }
        }
    }

    /// Reads the `backend` object of the record that `init` keeps.
    pub(super) fn recorded(record: &Json) -> Option<Self> {
        let config = &record["config"];
        let workspaces = config["workspaces"].get(0).unwrap_or(&config["workspaces"]);
        let places = SETTINGS
            .map(|it| (it, config))
            .into_iter()
            .chain(IN_WORKSPACES.map(|it| (it, workspaces)));
        let settings = places.filter_map(|(name, place)| {
            Some((name, Some(place[name].as_str().filter(|it| !it.is_empty())?.to_owned())))
        });
        Some(Self { settings: settings.collect(), ..Self::new(record["type"].as_str()?) })
    }

    /// Adds the settings that an earlier `init -backend-config` recorded. A `cloud` block takes
    /// none.
    pub(super) fn complete_from(&mut self, recorded: Option<Self>) {
        let Some(recorded) = recorded.filter(|it| it.kind == self.kind && it.kind != "cloud")
        else {
            return;
        };
        let names_workspaces = IN_WORKSPACES.iter().any(|name| self.settings.contains_key(name));
        for (name, value) in recorded.settings {
            let is_other = match self.settings.get(name) {
                Some(own) => own.is_some() && *own != value,
                None if names_workspaces && IN_WORKSPACES.contains(&name) => true,
                None => {
                    self.settings.insert(name, value);
                    continue;
                }
            };
            if is_other && name != "token" {
                self.disputed = value.map(|value| (name, value));
            }
        }
    }

    /// Fails if `init` recorded a setting that the block contradicts. Either `-backend-config`
    /// overruled the block, or the block has changed and needs a new `init`. In neither case would
    /// the engine use the block as it stands.
    pub fn check_against_init(&self) -> Result<()> {
        let Some((name, value)) = &self.disputed else { return Ok(()) };
        Err(Problem::new(format!(
            "`init` last ran with `{name}` set to {value:?}, and {} says otherwise",
            self.title()
        )))
    }

    pub fn is_remote(&self) -> bool {
        ["cloud", "remote"].contains(&self.kind.as_str())
    }

    pub fn title(&self) -> String {
        if self.kind == "cloud" {
            "the `cloud` block".to_owned()
        } else {
            format!("`backend {:?}`", self.kind)
        }
    }

    /// A setting's value. Fails if it is an expression that only the engine can evaluate.
    pub fn setting(&self, name: &str) -> Result<Option<&str>> {
        let unknown =
            || Problem::new(format!("`{name}` in {} is not a plain string", self.title()));
        self.settings.get(name).map(|value| value.as_deref().ok_or_else(unknown)).transpose()
    }
}

fn is_set(value: &Expression) -> bool {
    !["null", "\"\""].contains(&value.source())
}

/// Reads `tags` with the CLI configuration's parser, whose lists and maps of strings have the same
/// syntax.
fn tags_in(tags: Expression) -> Vec<Tag> {
    let plain = |value: &Value| value.text().filter(|text| !text.contains("${")).map(str::to_owned);
    match syntax::parse(&format!("tags = {}", tags.source())).unwrap_or_default().pop() {
        Some((_, Value::List { items, .. })) => {
            items.iter().filter_map(plain).map(|key| Tag { key, value: None }).collect()
        }
        Some((_, Value::Block(pairs))) => {
            pairs.into_iter().map(|(key, value)| Tag { key, value: plain(&value) }).collect()
        }
        _ => Vec::new(),
    }
}
