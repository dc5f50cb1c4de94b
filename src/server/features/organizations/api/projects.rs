//! The one project, which every workspace is in.

use std::collections::BTreeMap;

use crate::server::base::{Failure, PROJECT, Result};
use crate::server::features::organizations::documents::project_resource;
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Need, Params, Route, items, order};

const PARAMETERS: &[&str] =
    &["filter[names]", "filter[tagged][N][key]", "filter[tagged][N][value]", "q", "sort"];

pub fn routes() -> Vec<Route> {
    let path = "/organizations/{org}/projects";
    vec![
        Route::get(path, Need::User, list).taking(PARAMETERS).including("projects"),
        Route::post(path, Need::User, create),
    ]
}

async fn list(Params(query): Params<BTreeMap<String, String>>) -> Result<Document> {
    order(query.get("sort").map_or("", String::as_str), &[("name", ())])?;
    let mut given = query.iter().filter(|(_, value)| !value.is_empty());
    let is_wanted = given.all(|(name, value)| match name.as_str() {
        "filter[names]" => items(value).any(|name| name.eq_ignore_ascii_case(PROJECT)),
        "q" => PROJECT.to_lowercase().contains(&value.to_lowercase()),
        _ => !name.starts_with("filter[tagged]"),
    });
    Ok(jsonapi::all(is_wanted.then(project_resource)))
}

/// A CLI tries to create the project that its `cloud` block names. After a 404 it would silently
/// create the workspace without one.
async fn create() -> Result<Document> {
    Err(Failure::invalid(format!(
        "this server has only the project `{PROJECT}`; name that one, or take `project` out of the \
         `cloud` block and unset TF_CLOUD_PROJECT"
    )))
}
