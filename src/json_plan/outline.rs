//! A first pass over a plan: what it changes, and which schemas a CLI needs to render that.

use std::collections::BTreeSet;
use std::io::Read;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::walk::{Choice, malformed, walk};
use crate::logs::Secrets;
use crate::problem::Result;
use crate::protocol::{ChangeList, ListedChange, MAX_LISTED_CHANGES};

const MAX_ADDRESS_CHARS: usize = 250;

/// The provider, the group such as `resource_schemas`, and the type.
pub(super) type SchemaName = [String; 3];

#[derive(Default)]
pub struct Outline {
    pub list: ChangeList,
    pub(super) schemas: BTreeSet<SchemaName>,
}

/// A resource's change or an action's invocation, without its values.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Subject {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    /// `managed`, `data` or `ephemeral`. An action has no mode.
    mode: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    provider_name: String,
    change: Change,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
}

impl Subject {
    pub fn of(entry: &RawValue) -> Result<Self> {
        serde_json::from_str(entry.get()).map_err(malformed)
    }

    /// The name of what happens to the subject, or `None` if the engines would not show it.
    pub fn action(&self) -> Option<&'static str> {
        let actions: Vec<_> = self.change.actions.iter().map(String::as_str).collect();
        let has_moved = self.previous_address.as_ref().is_some_and(|old| *old != self.address);
        Some(match (self.mode.as_deref(), actions.as_slice()) {
            (None, _) => "invoke",
            (Some("ephemeral"), _) | (Some("data"), ["delete"]) => return None,
            (_, ["no-op"]) if self.change.importing.is_some() => "import",
            (_, ["no-op"]) if has_moved => "move",
            (_, ["no-op"]) => return None,
            (_, ["create"]) => "create",
            (_, ["read"]) => "read",
            (_, ["update"]) => "update",
            (_, ["delete"]) => "destroy",
            (_, ["forget"]) => "forget",
            (_, ["create", _] | [_, "create"]) => "replace",
            _ => "change",
        })
    }

    fn schema(&self) -> SchemaName {
        let group = match self.mode.as_deref() {
            None => "action_schemas",
            Some("data") => "data_source_schemas",
            Some(_) => "resource_schemas",
        };
        [self.provider_name.clone(), group.to_owned(), self.kind.clone()]
    }

    fn shown_address(&self, secrets: &Secrets) -> String {
        let address = match &self.deposed {
            Some(key) => format!("{} (deposed object {key})", self.address),
            None => self.address.clone(),
        };
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        secrets.mask(&address).chars().take(MAX_ADDRESS_CHARS).map(printable).collect()
    }
}

impl Outline {
    pub fn read(plan: impl Read, secrets: &Secrets) -> Result<Self> {
        let choose = |path: &[&str]| match path {
            ["resource_changes" | "resource_drift" | "action_invocations"]
            | ["deferred_changes"]
            | ["deferred_changes", _] => Choice::Enter,
            [_, _] | [_, _, "resource_change"] => Choice::Take,
            _ => Choice::Skip,
        };
        let mut outline = Self::default();
        walk(plan, choose, |path, entry| {
            let subject = Subject::of(entry)?;
            let action = match path[0] {
                "resource_drift" => None,
                "deferred_changes" => Some("defer"),
                _ if subject.action().is_none() => return Ok(()),
                _ => subject.action(),
            };
            outline.schemas.insert(subject.schema());
            match action {
                None => {}
                Some(_) if outline.list.changes.len() == MAX_LISTED_CHANGES => {
                    outline.list.left_out += 1;
                }
                Some(action) => {
                    let (action, address) = (action.to_owned(), subject.shown_address(secrets));
                    outline.list.changes.push(ListedChange { action, address });
                }
            }
            Ok(())
        })?;
        Ok(outline)
    }

    pub fn needs_schemas(&self) -> bool {
        !self.schemas.is_empty()
    }
}
