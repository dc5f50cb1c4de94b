//! Checks of the names and notes that people give.

use std::collections::{BTreeMap, BTreeSet};

use super::failure::{Failure, Result};

const MAX_TAGS: usize = 100;
const MAX_TAG_CHARS: usize = 255;
const MAX_NAME_CHARS: usize = 90;
const MAX_NOTE_CHARS: usize = 1000;

/// Checks a name that ends up in paths and in commands that users paste.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{what} has 1 to {MAX_NAME_CHARS} ASCII letters, digits, `-` or `_`"
    )))
}

/// Checks a name that is only ever shown, and so may be in any script.
pub fn check_label(what: &str, label: &str) -> Result<()> {
    let fits = (1..=MAX_NAME_CHARS).contains(&label.chars().count());
    if fits && label.trim() == label && !label.contains(char::is_control) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{what} is one line of 1 to {MAX_NAME_CHARS} characters, with no space at either end"
    )))
}

pub fn check_description(text: &str) -> Result<()> {
    if text.chars().count() <= MAX_NOTE_CHARS {
        Ok(())
    } else {
        Err(Failure::invalid(format!("a `description` has at most {MAX_NOTE_CHARS} characters")))
    }
}

/// Cuts a note to the limit, since its length is not worth refusing a request for.
pub fn shortened(note: &str) -> String {
    note.chars().take(MAX_NOTE_CHARS).collect()
}

/// Fails if one of `others` is `name`, ignoring case. Keeping the `old` name is always allowed.
pub fn check_free<'a>(
    name: &str,
    old: Option<&str>,
    mut others: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let folded = name.to_lowercase();
    match others.find(|other| old != Some(name) && other.to_lowercase() == folded) {
        Some(taken) => Err(name_taken(taken)),
        None => Ok(()),
    }
}

pub fn name_taken(name: &str) -> Failure {
    Failure::invalid(format!("the name {name} has already been taken"))
}

/// `owner` is what has these plain `tags` and `bindings`, such as "a workspace".
pub fn check_tags(
    owner: &str,
    tags: &BTreeSet<String>,
    bindings: &BTreeMap<String, String>,
) -> Result<()> {
    let fits = |text: &String| {
        text.chars().count() <= MAX_TAG_CHARS
            && !text.contains(|c: char| c == ',' || c.is_control())
    };
    if tags.len() + bindings.len() <= MAX_TAGS
        && tags.iter().chain(bindings.keys()).all(|name| fits(name) && !name.is_empty())
        && bindings.values().all(fits)
    {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{owner} has at most {MAX_TAGS} tags, each one line of 1 to {MAX_TAG_CHARS} characters \
         without a comma"
    )))
}
