//! Writes the redacted plan, which a CLI renders.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use super::Schemas;
use super::hide::{Marked, Node, Redactor};
use super::outline::Subject;
use super::walk::{Choice, walk};
use crate::logs::Secrets;
use crate::problem::Result;

/// Fields that are copied as they are: they hold the engine's keywords, or names from the
/// configuration.
const PUBLIC_FIELDS: [&str; 10] = [
    "action_reason",
    "action_trigger_event",
    "actions",
    "deposed",
    "mode",
    "name",
    "provider_name",
    "reason",
    "type",
    "unknown",
];
/// Fields whose own fields are redacted by these same rules.
const NESTED_FIELDS: [&str; 5] =
    ["change", "importing", "invoke_action_trigger", "lifecycle_action_trigger", "resource_change"];
/// Fields that hold only keys and paths, and no values.
const KEY_FIELDS: [&str; 4] = ["after_unknown", "attribute", "config_unknown", "replace_paths"];
/// Each field that holds a value, the field with its sensitivity marks, and the same two for the
/// other side of the change.
const SIDES: [[&str; 4]; 3] = [
    ["before", "before_sensitive", "after", "after_sensitive"],
    ["after", "after_sensitive", "before", "before_sensitive"],
    ["config_values", "config_sensitive", "", ""],
];

/// Writes the redacted plan. It leaves out the state, the configuration, the variables, and
/// unchanged resources.
pub fn write_redacted(
    plan: impl Read,
    schemas: &Schemas,
    secrets: &Secrets,
    mut out: impl Write,
) -> Result<()> {
    let choose = |path: &[&str]| match path {
        ["format_version"] | [_, _] => Choice::Take,
        ["resource_changes" | "resource_drift" | "deferred_changes" | "output_changes"]
        | ["action_invocations" | "relevant_attributes"] => Choice::Enter,
        _ => Choice::Skip,
    };
    let names = schemas.names();
    let opening = serde_json::to_string(schemas)?;
    out.write_all(opening.strip_suffix('}').unwrap_or_default().as_bytes())?;
    // The section that is being written, and the bracket that will close it.
    let mut open = (String::new(), "");
    walk(plan, choose, |path, entry| {
        if path[0] == "resource_changes" && Subject::of(entry)?.action().is_none() {
            return Ok(());
        }
        let (begins, ends) = match path {
            [_] => ("", ""),
            ["output_changes", _] => ("{", "}"),
            _ => ("[", "]"),
        };
        if open.0 == path[0] {
            out.write_all(b",")?;
        } else {
            let section = if path.len() == 1 { "plan_format_version" } else { path[0] };
            write!(out, "{},\"{section}\":{begins}", open.1)?;
            open = (path[0].to_owned(), ends);
        }
        if let ["output_changes", name] = path {
            write!(out, "{}:", serde_json::json!(name))?;
        }
        let entry = Node::parse(entry)?;
        let hidden = redact(&entry, &mut Redactor::new(secrets, &names));
        Ok(serde_json::to_writer(&mut out, &hidden)?)
    })?;
    write!(out, "{}}}", open.1)?;
    Ok(out.flush()?)
}

/// Redacts one entry. An unknown field, which a later engine may add, is masked like a value.
fn redact<'n>(entry: &'n Node<'n>, redactor: &mut Redactor<'_>) -> Node<'n> {
    let Node::Object(fields) = entry else { return Node::Made(serde_json::json!(entry)) };
    let marked = |value, marks| Marked { value: entry.field(value), marks: entry.field(marks) };
    let mut hidden = BTreeMap::new();
    for [value, marks, other, other_marks] in SIDES {
        if fields.contains_key(value) {
            let (side, new_marks) = redactor.side(marked(value, marks), marked(other, other_marks));
            hidden.extend([(value.to_owned(), side), (marks.to_owned(), Node::Made(new_marks))]);
        }
    }
    for (name, value) in fields {
        let value = match name.as_str() {
            _ if hidden.contains_key(name) => continue,
            name if PUBLIC_FIELDS.contains(&name) => Node::Made(serde_json::json!(value)),
            name if NESTED_FIELDS.contains(&name) => redact(value, redactor),
            name if KEY_FIELDS.contains(&name) => redactor.keys(value),
            _ => redactor.side(Marked { value, ..Marked::NOTHING }, Marked::NOTHING).0,
        };
        hidden.insert(name.clone(), value);
    }
    Node::Object(hidden)
}
