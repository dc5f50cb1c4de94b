//! The parts of a sensitive value, which a configuration may take out and show alone.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use crate::hcl::Expression;

/// How often a value may be wrapped, as JSON is in base64 in JSON.
const MAX_WRAPPINGS: usize = 4;
/// A longer text is taken apart only if it is JSON or base64.
const MAX_SPLIT_BYTES: usize = 64 << 10;
/// Shorter fields and numbers are too often something else.
const MIN_FIELD_BYTES: usize = 8;
const MIN_NUMBER_DIGITS: usize = 6;

/// The value itself, and all that it holds.
pub(super) fn of_text(value: &str) -> BTreeSet<String> {
    let mut parts = BTreeSet::new();
    collect(value, MAX_WRAPPINGS, &mut parts);
    parts
}

pub(super) fn of_expression(value: Expression) -> BTreeSet<String> {
    let mut parts = BTreeSet::new();
    collect_literals(value, MAX_WRAPPINGS, &mut parts);
    parts
}

fn collect_literals(value: Expression, wrappings: usize, parts: &mut BTreeSet<String>) {
    let is_small_number = |text: &str| {
        text.len() < MIN_NUMBER_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
    };
    for literal in value.literals().iter().filter(|text| !is_small_number(text)) {
        collect(literal, wrappings, parts);
    }
}

fn collect(text: &str, wrappings: usize, parts: &mut BTreeSet<String>) {
    let text = crate::hcl::without_bom(text).trim();
    // Masking one of these everywhere would only tell which it is.
    if matches!(text, "true" | "false" | "null") || !parts.insert(text.to_owned()) {
        return;
    }
    let Some(wrappings) = wrappings.checked_sub(1) else { return };
    let is_json = text.starts_with(['{', '[', '"'])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if is_json {
        collect_literals(Expression::json(text), wrappings, parts);
    } else if let Some(decoded) = from_base64(text) {
        collect(&decoded, wrappings, parts);
    } else if text.len() <= MAX_SPLIT_BYTES {
        for field in text.lines().flat_map(fields) {
            collect(field, wrappings, parts);
            collect(&percent_decode_str(field).decode_utf8_lossy(), 0, parts);
        }
    }
}

fn from_base64(text: &str) -> Option<String> {
    let bytes = STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
    let is_readable = |text: &String| text.chars().all(|c| !c.is_control() || c.is_whitespace());
    String::from_utf8(bytes).ok().filter(|text| text.len() >= MIN_FIELD_BYTES).filter(is_readable)
}

/// The values in a line of YAML or of settings, in a URL, or in a list.
fn fields(line: &str) -> Vec<&str> {
    fn bare(text: &str) -> &str {
        text.trim().trim_end_matches(',').trim_matches(['"', '\''])
    }
    fn value_of(setting: &str) -> Option<&str> {
        setting.split_once(['=', ':']).map(|(_, value)| value).filter(|it| !it.starts_with("//"))
    }
    let mut fields = Vec::from_iter(value_of(line).or(line.trim_start().strip_prefix("- ")));
    for item in line.split([',', ';', '&']).filter(|item| item.len() < line.len()) {
        fields.push(value_of(item).unwrap_or(item));
    }
    let user = line.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    fields.extend(user.and_then(|(user, _)| value_of(user)));
    // A word of letters alone is more likely a name or prose than a secret.
    let words = line.split(|c: char| c.is_whitespace() || ",;&=:@\"'".contains(c));
    fields.extend(words.filter(|word| is_mixed(word) && !word.starts_with('/')));
    fields.into_iter().map(bare).filter(|field| field.len() >= MIN_FIELD_BYTES).collect()
}

pub(super) fn is_mixed(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
}
