//! Tells whether two plans make the same changes, and says how they differ.
//!
//! What an update leaves as it is does not count: no plan shows it, and no apply changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hide::Node;
use super::outline::Subject;
use super::walk::{Choice, walk};
use crate::problem::Result;

const MAX_DESCRIBED: usize = 50;
const MAX_ATTRIBUTES: usize = 5;
const MAX_VALUE_CHARS: usize = 100;
const NONE: &str = "nothing";

/// Calls `visit` with the name of each thing that a plan changes, its action and its change.
fn for_each_change(plan: impl Read, mut visit: impl FnMut(String, &str, Node<'_>)) -> Result<()> {
    let choose = |path: &[&str]| match path {
        ["resource_changes" | "output_changes" | "action_invocations"] => Choice::Enter,
        [_, _] => Choice::Take,
        _ => Choice::Skip,
    };
    walk(plan, choose, |path, raw| {
        let Node::Object(mut entry) = Node::parse(raw)? else { return Ok(()) };
        let text = |name: &str| match entry.get(name) {
            Some(Node::Text(text)) => Some(text.clone()),
            _ => None,
        };
        if let ["output_changes", name] = path {
            let actions = json!(entry.get("actions"));
            if let Some(action) = actions[0].as_str().filter(|action| *action != "no-op") {
                visit(format!("output.{name}"), action, Node::Object(entry));
            }
        } else if let Some(action) = Subject::of(raw)?.action() {
            let deposed = text("deposed").map(|key| format!(" (deposed object {key})"));
            let name = text("address").unwrap_or_default() + &deposed.unwrap_or_default();
            if let Some(Node::Object(mut change)) = entry.remove("change") {
                if !matches!(action, "create" | "destroy" | "replace" | "read") {
                    drop_unchanged(&mut change);
                }
                let others = ["previous_address", "provider_name"];
                change.extend(others.iter().filter_map(|name| entry.remove_entry(*name)));
                entry = change;
            }
            visit(name, action, Node::Object(entry));
        }
        Ok(())
    })
}

fn drop_unchanged(change: &mut BTreeMap<String, Node<'_>>) {
    let written = |side: &str, name: &str| {
        serde_json::to_string(&change.get(side).map(|side| side.field(name))).ok()
    };
    let Some(Node::Object(before)) = change.get("before") else { return };
    let is_unchanged = |name: &&String| {
        written("before", name) == written("after", name)
            && !written("after_unknown", name).is_some_and(|marks| marks.contains("true"))
    };
    let unchanged = BTreeSet::from_iter(before.keys().filter(is_unchanged).cloned());
    for side in ["before", "after", "after_unknown", "before_sensitive", "after_sensitive"] {
        if let Some(Node::Object(attributes)) = change.get_mut(side) {
            attributes.retain(|name, _| !unchanged.contains(name));
        }
    }
}

/// A hash of each change in a whole JSON plan.
pub struct Digests(BTreeMap<String, [u8; 32]>);

impl Digests {
    pub fn read(plan: impl Read) -> Result<Self> {
        let mut digests = BTreeMap::<_, [u8; 32]>::new();
        for_each_change(plan, |name, _, change| {
            // One action may be invoked several times.
            let digest = digests.entry(name).or_default();
            let written = serde_json::to_vec(&change).unwrap_or_default();
            *digest = Sha256::new().chain_update(*digest).chain_update(written).finalize().into();
        })?;
        Ok(Self(digests))
    }

    /// The names of what the two plans change differently. They are not masked.
    pub fn differing(&self, other: &Self) -> BTreeSet<String> {
        let names = self.0.keys().chain(other.0.keys());
        names.filter(|name| self.0.get(*name) != other.0.get(*name)).cloned().collect()
    }
}

/// Some of the changes in a redacted plan.
pub struct Shown(BTreeMap<String, ShownChange>);

struct ShownChange {
    action: String,
    /// Each value by its path, after the change and before it.
    sides: [BTreeMap<String, String>; 2],
}

impl Shown {
    pub fn read(redacted: impl Read, differing: &BTreeSet<String>) -> Result<Self> {
        let wanted = BTreeSet::from_iter(differing.iter().take(MAX_DESCRIBED));
        let mut changes = BTreeMap::new();
        for_each_change(redacted, |name, action, change| {
            if !wanted.contains(&name) {
                return;
            }
            let change = json!(change);
            let marks = [&change["before_sensitive"], &change["after_sensitive"]];
            let mut sides = [BTreeMap::new(), BTreeMap::new()];
            flatten("", &change["after"], marks, &mut sides[0]);
            flatten("", &change["before"], marks, &mut sides[1]);
            let mut unknown = BTreeMap::new();
            flatten("", &change["after_unknown"], [&Value::Null; 2], &mut unknown);
            let unknown = unknown.into_iter().filter(|(_, mark)| mark == "true");
            sides[0].extend(unknown.map(|(path, _)| (path, "(known after apply)".to_owned())));
            changes.insert(name, ShownChange { action: action.to_owned(), sides });
        })?;
        Ok(Self(changes))
    }
}

fn flatten(path: &str, value: &Value, marks: [&Value; 2], into: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        _ if marks.iter().any(|mark| **mark == true) => {
            into.insert(path.to_owned(), "(sensitive)".to_owned());
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{path}[{index}]"), item, marks.map(|it| &it[index]), into);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                flatten(&format!("{path}.{name}"), field, marks.map(|it| &it[name]), into);
            }
        }
        plain => drop(into.insert(path.to_owned(), plain.to_string())),
    }
}

/// A line for each difference. What no redacted plan names is only counted, since its name may hold
/// a secret.
pub fn describe_differences(
    differing: &BTreeSet<String>,
    reviewed: &Shown,
    now: &Shown,
) -> Vec<String> {
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for name in differing {
        match (reviewed.0.get(name), now.0.get(name)) {
            (None, None) => left_out += 1,
            (Some(reviewed), Some(now)) if reviewed.action == now.action => {
                lines.extend(describe_values(name, reviewed, now));
            }
            (reviewed, now) => {
                let [reviewed, now] =
                    [reviewed, now].map(|it| it.map_or("no change", |it| &it.action));
                lines.push(format!("{}: reviewed {reviewed}, now {now}", cut(name)));
            }
        }
    }
    lines.extend((left_out > 0).then(|| format!("{left_out} more changes differ")));
    lines
}

fn describe_values(name: &str, reviewed: &ShownChange, now: &ShownChange) -> Vec<String> {
    let name = cut(name);
    for (side, label) in [(0, ""), (1, ", before the change")] {
        let (reviewed, now) = (&reviewed.sides[side], &now.sides[side]);
        let paths = reviewed.keys().chain(now.keys());
        let paths = BTreeSet::from_iter(paths.filter(|path| reviewed.get(*path) != now.get(*path)));
        let describe = |path: &&String| {
            let [reviewed, now] =
                [reviewed, now].map(|it| cut(it.get(*path).map_or(NONE, |it| it)));
            format!("{name}{}{label}: reviewed {reviewed}, now {now}", cut(path))
        };
        let mut lines = Vec::from_iter(paths.iter().take(MAX_ATTRIBUTES).map(describe));
        if paths.len() > MAX_ATTRIBUTES {
            lines.push(format!("{name}: {} more values differ", paths.len() - MAX_ATTRIBUTES));
        }
        if !lines.is_empty() {
            return lines;
        }
    }
    vec![format!("{name}: a value that is sensitive, or not shown, differs")]
}

fn cut(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let shown = String::from_iter(chars.by_ref().take(MAX_VALUE_CHARS));
    if chars.next().is_some() { shown + "…" } else { shown }
}
