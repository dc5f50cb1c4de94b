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
    /// `None` stands for an expression, which OpenTofu allows here.
    settings: BTreeMap<&'static str, Option<String>>,
    /// Those that are written out.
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
    /// The last one in the file. It replaces that of an earlier file whole.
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

    /// Takes the block's own body, or that of a file for `-backend-config`.
    pub(super) fn read(&mut self, body: &Body) {
        self.note(body, &SETTINGS);
        for workspaces in body.blocks("workspaces", 0) {
            let workspaces = workspaces.body();
            self.settings.retain(|name, _| !IN_WORKSPACES.contains(name));
            self.note(&workspaces, &IN_WORKSPACES);
            self.tags = workspaces.attribute("tags").filter(is_set).map(tags_in);
        }
    }

    /// As `-backend-config=NAME=VALUE` does.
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

    /// From the `backend` of the record that `init` keeps.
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

    /// Adds what `init -backend-config` has given, which a `cloud` block does not take.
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

    /// Either `-backend-config` overruled the block, or the block has changed and the engine wants
    /// `init` again. In neither case would the engine go where the block leads.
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

    /// An error if only the engine can tell the value.
    pub fn setting(&self, name: &str) -> Result<Option<&str>> {
        let unknown =
            || Problem::new(format!("`{name}` in {} is not a plain string", self.title()));
        self.settings.get(name).map(|value| value.as_deref().ok_or_else(unknown)).transpose()
    }
}

fn is_set(value: &Expression) -> bool {
    !["null", "\"\""].contains(&value.source())
}

/// A list of strings, or a map of them, is written in the same way in the CLI's configuration.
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
