//! Holds a request's query to what its route declares. A filter that was ignored would widen a
//! list, on whose every item a script then acts.

use std::collections::BTreeSet;

use axum::extract::Request;
use axum::http::Method;

use super::includes::Includes;
use super::query_values::bad_query;
use crate::server::base::{Failure, Result};

const MAX_VALUE_BYTES: usize = 16 << 10;
/// The prefixes of the parameters with which the API selects, orders or extends an answer.
const FAMILIES: [&str; 7] = ["filter", "search", "q", "query", "sort", "include", "page"];
/// Clients page every list, and some add `_` to get past caches. go-tfe, and so Terraform, sends
/// `TagBindings` by accident, beside the `filter[tagged]` that says the same.
const ALWAYS_TAKEN: [&str; 4] = ["page[number]", "page[size]", "_", "TagBindings"];

/// The query parameters that a route honours.
#[derive(Clone, Copy, Default)]
pub struct Takes {
    /// In a name, `[N]` stands for any index.
    pub names: &'static [&'static str],
    /// The type of resource whose relationships `include` may name.
    pub includes_of: Option<&'static str>,
}

impl Takes {
    pub fn check(self, request: &Request) -> Result<Includes> {
        let (mut includes, mut seen) = (Includes::default(), BTreeSet::new());
        let query = request.uri().query().unwrap_or_default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            if let Some(kind) = self.includes_of.filter(|_| name == "include") {
                includes.add(kind, &value)?;
            } else if self.names.contains(&without_indexes(&name).as_str()) {
                check_value(&name, &value)?;
                if !seen.insert(name.clone()) {
                    let remedy = "give it once, with commas between its values";
                    return Err(bad_query(format!("`{name}` is repeated; {remedy}")));
                }
            // Some clients send every option that they know, with no value if it is unset.
            } else if !value.is_empty() && !self.tolerates(&name, request.method()) {
                return Err(self.refusal(&name));
            }
        }
        Ok(includes)
    }

    fn tolerates(self, name: &str, method: &Method) -> bool {
        let family = name.split(['[', '.']).next().unwrap_or_default().to_ascii_lowercase();
        // Only a GET without filters ignores an unknown name. On any other route the name may be a
        // misspelled filter, or a condition on a change.
        let is_plain_read = method == Method::GET && self.names.is_empty();
        // `fields` can be ignored, since an answer with all fields has those that were asked for.
        ALWAYS_TAKEN.contains(&name)
            || family == "fields"
            || (is_plain_read && !FAMILIES.contains(&family.as_str()))
    }

    fn refusal(self, name: &str) -> Failure {
        let name: String = name.chars().take(100).collect();
        let taken: Vec<_> = self.parameters().into_iter().map(|name| format!("`{name}`")).collect();
        let remedy = if taken.is_empty() {
            "leave it out".to_owned()
        } else {
            format!("it takes {}", taken.join(", "))
        };
        bad_query(format!("this route does not support the parameter `{name}`; {remedy}"))
    }

    pub fn parameters(self) -> Vec<&'static str> {
        self.names.iter().copied().chain(self.includes_of.map(|_| "include")).collect()
    }
}

fn check_value(name: &str, value: &str) -> Result<()> {
    // SQLite would end a pattern at NUL, and so match more than was asked for.
    if value.len() > MAX_VALUE_BYTES || value.contains('\0') {
        let limit = MAX_VALUE_BYTES >> 10;
        return Err(Failure::invalid(format!("`{name}` has at most {limit} KiB, and no NUL")));
    }
    Ok(())
}

fn without_indexes(name: &str) -> String {
    let is_index = |part: &str| part.strip_suffix(']').is_some_and(|it| it.parse::<u32>().is_ok());
    let parts: Vec<_> = name.split('[').map(|it| if is_index(it) { "N]" } else { it }).collect();
    parts.join("[")
}
