//! `outrider audit`

use jiff::Timestamp;

use super::common::Common;
use super::output::{Columns, Output};
use super::values::parse_time;
use crate::client::Api;
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("TIME", "/timestamp"),
    ("WHO", "/auth/description"),
    ("ACTION", "/resource/action"),
    ("TYPE", "/resource/type"),
    ("ID", "/resource/id"),
    ("WORKSPACE", "/resource/workspace"),
    ("DETAILS", "/resource/meta"),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) filter: Filter,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Debug, clap::Args)]
pub struct Filter {
    /// Only events since then, as in 24h or 2030-01-31
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_time(text, Timestamp::checked_sub))]
    since: Option<Timestamp>,
    /// Only those of this workspace
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
    /// Only what this user did
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// How many to show, newest first
    #[arg(long, value_name = "N", default_value = "100")]
    limit: usize,
}

pub async fn run(api: &Api, filter: Filter) -> Result<Output> {
    let Filter { since, workspace, user, limit } = filter;
    let since = since.map(|time| time.to_string());
    let filters = [("since", &since), ("filter[workspace]", &workspace), ("filter[user]", &user)];
    let query: Vec<_> =
        filters.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).collect();
    Ok(Output::List(api.items(&["organization", "audit-trail"], &query, limit).await?, COLUMNS))
}
