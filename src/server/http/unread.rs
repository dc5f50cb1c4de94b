//! Refuses by name each member of a request's body that its route does not read. So a request's
//! type has no flattened field, which would swallow them.

use axum::body::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use super::body;
use super::tolerated::Tolerated;
use crate::server::base::{Failure, Result};

/// JSON:API's own members, which ask for nothing.
const ENVELOPE: [&str; 6] = ["type", "id", "lid", "links", "meta", "jsonapi"];
const MAX_UNREAD: usize = 1000;
const MAX_NAMED: usize = 10;

/// Parses a request's body. `shown` is the resource as a `GET` has it, any part of which may be sent
/// back unchanged, or `()` if there is none.
pub async fn read<T: DeserializeOwned>(
    body: Body,
    limit: u64,
    tolerated: &Tolerated,
    shown: &impl Serialize,
) -> Result<T> {
    let bytes = body::bytes(body, limit).await?;
    let text = body::json_text(&bytes);
    let mut unread = Vec::new();
    let mut parser = serde_json::Deserializer::from_slice(text);
    let request = serde_ignored::deserialize(&mut parser, |path| {
        let member = Member::at(&path);
        let name = member.name();
        if unread.len() <= MAX_UNREAD && !member.is_envelope() && !tolerated.any.contains(&&*name) {
            unread.push(member);
        }
    });
    let request = request.and_then(|it| parser.end().map(|()| it)).map_err(body::misshapen)?;
    if unread.is_empty() {
        return Ok(request);
    }
    if unread.len() <= MAX_UNREAD {
        let document: Value = serde_json::from_slice(text).map_err(body::misshapen)?;
        let shown = serde_json::to_value(shown).map_err(Failure::storage)?;
        unread.retain(|member| {
            let value = find(&document, &member.0);
            let is_echo = member.0.first().is_some_and(|first| first == "data")
                && value == find(&shown, &member.0[1..]);
            !(is_empty(value) || is_echo || tolerated.allows(&member.name(), value))
        });
    }
    if unread.is_empty() { Ok(request) } else { Err(refusal(&unread)) }
}

fn refusal(unread: &[Member]) -> Failure {
    let quoted = |member: &Member| format!("`{:.100}`", member.name());
    let names: Vec<_> = unread.iter().take(MAX_NAMED).map(quoted).collect();
    let (verb, object) = if names.len() == 1 { ("is", "it") } else { ("are", "them") };
    Failure::invalid(format!(
        "{} {verb} not supported, and would have no effect; send the request without {object}",
        names.join(", ")
    ))
}

/// A member of a request's body, as the keys and indexes that lead to it.
struct Member(Vec<String>);

fn is_container(step: &str) -> bool {
    matches!(step, "attributes" | "relationships")
}

impl Member {
    fn at(path: &Path) -> Self {
        let (parent, step) = match path {
            Path::Root => return Self(Vec::new()),
            Path::Map { parent, key } => (parent, Some(key.clone())),
            Path::Seq { parent, index } => (parent, Some(index.to_string())),
            Path::Some { parent }
            | Path::NewtypeStruct { parent }
            | Path::NewtypeVariant { parent } => (parent, None),
        };
        let mut member = Self::at(parent);
        member.0.extend(step);
        member
    }

    /// The member's name in a refusal, such as `vcs-repo` or `variables.colour`. A member outside
    /// `attributes` and `relationships` is named by its whole path.
    fn name(&self) -> String {
        let parents = &self.0[..self.0.len().saturating_sub(1)];
        let start = parents.iter().rposition(|step| is_container(step)).map_or(0, |at| at + 1);
        let steps = self.0[start..].iter().filter(|step| step.parse::<usize>().is_err());
        steps.map(String::as_str).collect::<Vec<_>>().join(".")
    }

    fn is_envelope(&self) -> bool {
        let mut steps = self.0.iter().rev();
        steps.next().is_some_and(|last| ENVELOPE.contains(&last.as_str()))
            && !steps.next().is_some_and(|parent| is_container(parent))
    }
}

fn find<'a>(document: &'a Value, steps: &[String]) -> &'a Value {
    steps.iter().fold(document, |value, step| match step.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[step],
    })
}

/// Whether the value is one that clients send for what is unset. `false` is not among them, since
/// it may turn a default off.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
