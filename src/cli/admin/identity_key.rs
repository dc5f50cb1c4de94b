//! `outrider identity-key`

use serde_json::json;

use super::output::{Columns, Output};
use crate::client::Api;
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("ID", "/id"),
    ("STATUS", "/status"),
    ("SIGNING SINCE", "/signing-since"),
    ("PUBLISHED UNTIL", "/published-until"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the published keys
    List,
    /// Sign with the next key; the one before stays published for the jobs that are running
    Rotate,
    /// Withdraw the keys that no longer sign, and so every identity that they signed
    Trim,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let route = ["admin", "oidc-settings"];
    match verb {
        Verb::List => {}
        Verb::Rotate => drop(api.act(&route, "rotate-key", json!({})).await?),
        Verb::Trim => drop(api.act(&route, "trim-key", json!({})).await?),
    }
    Ok(Output::list(&api.list(&["admin", "oidc-settings", "keys"], &[]).await?, COLUMNS))
}
