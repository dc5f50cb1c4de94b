//! Turns the values of flags into what the API takes.

use serde_json::{Value, json};

/// A JSON:API resource to send, without the attributes that are null because no flag gave them.
pub fn resource(kind: &str, mut attributes: Value) -> Value {
    if let Some(fields) = attributes.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    json!({"type": kind, "attributes": attributes})
}

/// The items of a flag that takes a list with commas.
pub fn items(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// A date or time in RFC 3339, or a duration, which `from_now` turns into a time.
pub fn parse_time(
    text: &str,
    from_now: fn(jiff::Timestamp, std::time::Duration) -> Result<jiff::Timestamp, jiff::Error>,
) -> Result<jiff::Timestamp, String> {
    let relative = || from_now(jiff::Timestamp::now(), humantime::parse_duration(text).ok()?).ok();
    let absolute = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    absolute.ok().or_else(relative).ok_or_else(|| {
        "write a duration such as 30d, a date such as 2030-01-31, or a time in RFC 3339".to_owned()
    })
}
