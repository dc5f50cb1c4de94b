//! Reads the values of query parameters.

use std::collections::BTreeMap;

use crate::server::base::{Failure, FailureKind, Result};
use crate::server::model::Status;

/// The prefixes of the statuses that the API defines but that no run here ever has.
const OTHER_STATUSES: [&str; 9] = [
    "cost_",
    "fetching",
    "force_canceled",
    "policy_",
    "post_",
    "pre_",
    "queuing",
    "tf_policy_",
    "assess",
];

pub fn bad_query(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::BadRequest, detail)
}

/// The items of a value that has commas between them.
pub fn items(list: &str) -> impl Iterator<Item = &str> + Clone {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A value of `sort`: one of `keys`, and whether a `-` reverses it. The default is the first.
pub fn order<K: Copy>(sort: &str, keys: &[(&str, K)]) -> Result<(K, bool)> {
    let name = sort.strip_prefix('-').unwrap_or(sort);
    let found = keys.iter().find(|(key, _)| sort.is_empty() || *key == name.replace('_', "-"));
    found.map(|(_, key)| (*key, sort.starts_with('-'))).ok_or_else(|| {
        let names: Vec<_> = keys.iter().map(|(name, _)| *name).collect();
        let names = names.join(", ");
        bad_query(format!("`sort` cannot be `{sort}`; it is one of {names}, perhaps after a `-`"))
    })
}

/// Parses a filter's list of run statuses. An empty list filters nothing, and gives `None`.
pub fn parse_statuses(parameter: &str, list: &str) -> Result<Option<Vec<Status>>> {
    let mut found = Vec::new();
    for item in items(list) {
        match serde_json::from_value(item.into()) {
            Ok(status) => found.push(status),
            Err(_) if OTHER_STATUSES.iter().any(|start| item.starts_with(start)) => {}
            Err(error) => return Err(bad_query(format!("`{parameter}` has an {error}"))),
        }
    }
    Ok(items(list).next().map(|_| found))
}

/// The key of each `filter[tagged]`, and the value that it must be bound to, if one is given.
pub fn tag_filters(query: &BTreeMap<String, String>) -> Result<Vec<(&str, Option<&str>)>> {
    let mut filters = Vec::new();
    for (parameter, key) in query.iter().filter(|(name, _)| name.starts_with("filter[tagged]")) {
        if let Some(at) = parameter.strip_suffix("[value]")
            && !query.contains_key(&format!("{at}[key]"))
        {
            return Err(bad_query(format!("`{at}[value]` needs `{at}[key]`")));
        }
        if let Some(at) = parameter.strip_suffix("[key]") {
            let value = query.get(&format!("{at}[value]")).filter(|value| !value.is_empty());
            filters.push((key.as_str(), value.map(String::as_str)));
        }
    }
    Ok(filters)
}
