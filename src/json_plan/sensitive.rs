//! Finds the values that a plan marks as sensitive, for text that may quote any part of the plan.

use std::io::Read;

use serde_json::Value;

use super::walk::{Choice, malformed, walk};
use crate::hcl::Expression;
use crate::logs::Secrets;
use crate::problem::Result;

/// Each field that holds a value, and a field with marks that cover it. What one side of a change
/// marks is hidden on the other too.
const MARKED: [(&str, &str); 6] = [
    ("before", "before_sensitive"),
    ("after", "after_sensitive"),
    ("before", "after_sensitive"),
    ("after", "before_sensitive"),
    ("values", "sensitive_values"),
    ("value", "sensitive"),
];

/// The fields on the way to those values. A list's element has no name.
const CONTAINERS: [&str; 13] = [
    "",
    "child_modules",
    "deferred_changes",
    "output_changes",
    "outputs",
    "planned_values",
    "prior_state",
    "resource_change",
    "resource_changes",
    "resource_drift",
    "resources",
    "root_module",
    "values",
];

/// Tells the masker of every value that is marked in a change, in a state or as an output.
pub fn learn_sensitive_values(plan: impl Read, secrets: &Secrets) -> Result<()> {
    let choose = |path: &[&str]| match path {
        [.., "resources" | "outputs" | "output_changes", _] | [.., "change"] => Choice::Take,
        [.., last] if CONTAINERS.contains(last) => Choice::Enter,
        _ => Choice::Skip,
    };
    walk(plan, choose, |_, entry| {
        let entry: Value = serde_json::from_str(entry.get()).map_err(malformed)?;
        for (value, marks) in MARKED {
            learn(&entry[value], &entry[marks], secrets);
        }
        Ok(())
    })
}

fn learn(value: &Value, marks: &Value, secrets: &Secrets) {
    match marks {
        Value::Bool(true) => secrets.add_expression(Expression::json(&value.to_string())),
        Value::Array(marks) => {
            marks.iter().enumerate().for_each(|(at, marks)| learn(&value[at], marks, secrets));
        }
        Value::Object(marks) => {
            marks.iter().for_each(|(key, marks)| learn(&value[key], marks, secrets));
        }
        _ => {}
    }
}
