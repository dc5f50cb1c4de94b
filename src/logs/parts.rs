//! The parts of a sensitive value, which a configuration may take out and show alone.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::dictionary::MIN_PIECE_BYTES;
use super::forms::{is_mixed, random_words};
use crate::hcl::Expression;

/// How many layers of encoding are undone, as for JSON in Base64 in JSON.
const MAX_WRAPPINGS: usize = 4;
/// A longer text is taken apart only if it is JSON or base64.
const MAX_SPLIT_BYTES: usize = 64 << 10;
/// Shorter fields and numbers are too often something else.
pub(super) const MIN_FIELD_BYTES: usize = 8;
const MIN_NUMBER_DIGITS: usize = 6;
/// The longest value that is taken from after a secret's name. A longer one is found as a field or
/// a string anyway.
const MAX_NAMED_BYTES: usize = 256;
/// How the name of a secret field ends, in lower case and without separators.
const SECRET_ENDINGS: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey"];
/// Words that mark a secret only as a name's whole last word, so that `bypass` does not.
const SECRET_WORDS: [&str; 4] = ["pass", "pw", "pwd", "pin"];

/// The value itself, and every part inside it.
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

/// The parts that are secret however short or plain they are: the whole value, each field with a
/// name such as `password`, and each key that looks random. `source` is the value as it is written.
pub(super) fn surely_secret(source: &str, parts: &BTreeSet<String>) -> BTreeSet<String> {
    let whole = [source.trim(), source.trim().trim_matches('"')];
    let mut found: BTreeSet<_> = whole.iter().filter_map(|it| parts.get(*it)).cloned().collect();
    for text in parts.iter().map(String::as_str).chain([source]) {
        for (at, _) in text.match_indices(['=', ':']) {
            let before = text[..at].trim_end_matches([' ', '"', '\'']);
            let is_outside = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
            let name = before.rsplit(is_outside).next().unwrap_or_default();
            found.extend(random_words(name).map(str::to_owned));
            if names_a_secret(name) {
                found.extend(leading_value(&text[at + 1..]));
            }
        }
    }
    found.retain(|it| it.len() >= MIN_PIECE_BYTES && !matches!(&**it, "true" | "false" | "null"));
    found
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['_', '-'], "");
    SECRET_ENDINGS.iter().any(|ending| joined.ends_with(ending))
        || name.rsplit(['_', '-']).next().is_some_and(|word| SECRET_WORDS.contains(&word))
}

/// The string or the bare word with which `text` begins, in JSON, YAML, HCL or settings.
fn leading_value(text: &str) -> Option<String> {
    let text = text.trim_start_matches([' ', '\t']);
    let text = &text[..text.floor_char_boundary(MAX_NAMED_BYTES)];
    match text.chars().next()? {
        '"' => serde_json::Deserializer::from_str(text).into_iter().next()?.ok(),
        '\'' => text[1..].split_once('\'').map(|(value, _)| value.to_owned()),
        '{' | '[' | '<' => None,
        _ => {
            text.split(|c: char| c.is_whitespace() || ",;&}]\"".contains(c)).next().map(Into::into)
        }
    }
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
    // Masking every `true`, `false` or `null` in a log would give the value away.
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
