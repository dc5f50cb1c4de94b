//! Turns the MessagePack of the engine's values into a state's JSON, which needs no schema.

use std::collections::BTreeSet;

use rmpv::ValueRef;
use serde_json::{Map, Value, json};

/// The deepest value that is read. The decoder counts each level twice.
const MAX_DEPTH: usize = 2 * 120;

#[derive(Default)]
pub struct Decoded {
    /// The value. What is not known yet is left out of an object, and is null in a list.
    pub value: Value,
    /// The attributes that are not wholly known.
    pub unknown: BTreeSet<String>,
}

impl Decoded {
    pub fn of(mut messagepack: &[u8]) -> Option<Self> {
        let value =
            rmpv::decode::read_value_ref_with_max_depth(&mut messagepack, MAX_DEPTH).ok()?;
        let mut unknown = BTreeSet::new();
        if let ValueRef::Map(attributes) = &value {
            for (name, _) in attributes.iter().filter(|(_, value)| !is_known(value)) {
                unknown.insert(text(name)?.to_owned());
            }
        }
        Some(Self { value: to_json(&value)?, unknown })
    }

    pub fn id(&self) -> Option<&str> {
        self.value["id"].as_str()
    }
}

fn text<'a>(value: &'a ValueRef) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

fn is_unknown(value: &ValueRef) -> bool {
    match value {
        ValueRef::Array(items) => matches!(items[..], [ValueRef::Binary(_), ValueRef::Ext(..)]),
        other => matches!(other, ValueRef::Ext(..)),
    }
}

fn is_known(value: &ValueRef) -> bool {
    match value {
        ValueRef::Array(items) => items.iter().all(is_known),
        ValueRef::Map(entries) => entries.iter().all(|(_, value)| is_known(value)),
        other => !is_unknown(other),
    }
}

/// A number that no float holds exactly travels as a string. It stays one, which the engines and
/// providers accept in a state.
fn to_json(value: &ValueRef) -> Option<Value> {
    Some(match value {
        ValueRef::Nil | ValueRef::Ext(..) => Value::Null,
        ValueRef::Boolean(flag) => (*flag).into(),
        ValueRef::Integer(number) => {
            number.as_i64().map(Value::from).or(number.as_u64().map(Value::from))?
        }
        ValueRef::F32(number) => (*number).into(),
        ValueRef::F64(number) => (*number).into(),
        ValueRef::String(_) => text(value)?.into(),
        ValueRef::Binary(_) => return None,
        ValueRef::Array(items) => match &items[..] {
            // An attribute that takes any type carries the type with it, as the only binary there is.
            [ValueRef::Binary(kind), value] => {
                json!({"value": to_json(value)?, "type": serde_json::from_slice::<Value>(kind).ok()?})
            }
            items => items.iter().map(to_json).collect::<Option<_>>()?,
        },
        ValueRef::Map(entries) => (entries.iter().filter(|(_, value)| !is_unknown(value)))
            .map(|(name, value)| Some((text(name)?.to_owned(), to_json(value)?)))
            .collect::<Option<Map<_, _>>>()?
            .into(),
    })
}

/// Whether two values are certain to differ in a part that both know.
///
/// Lists and fractions never count. A set's elements change places as they become known, and one
/// fraction has several encodings.
pub fn conflict(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().any(|(name, a)| b.get(name).is_some_and(|b| conflict(a, b)))
        }
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => a != b,
        (Value::Number(a), Value::Number(b)) => a.is_i64() && b.is_i64() && a != b,
        (Value::Null, other) | (other, Value::Null) => {
            other.is_string() || other.is_boolean() || other.is_number()
        }
        _ => false,
    }
}
