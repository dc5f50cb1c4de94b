//! The administration commands; one file for each noun.

mod audit;
mod drift;
mod identity_key;
mod output;
mod pool;
mod ssh_key;
mod state;
mod token;
mod user;
mod variable;
mod varset;
mod webhook;
mod workspace;

use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;

use self::output::Output;
use super::connect::ServerArgs;
use super::{BadUsage, Failed};
use crate::client::Api;
use crate::problem::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Noun {
    /// Create, change, lock and delete workspaces
    #[command(alias = "workspaces")]
    Workspace(Args<workspace::Verb>),
    /// Set variables and backend settings, of a workspace or a variable set
    #[command(aliases = ["var", "variables"])]
    Variable(Args<variable::Verb>),
    /// Share variables between workspaces
    #[command(alias = "varsets")]
    Varset(Args<varset::Verb>),
    /// Store keys for fetching modules over SSH
    SshKey(Args<ssh_key::Verb>),
    /// List, download and roll back a workspace's states
    State(Args<state::Verb>),
    /// See which workspaces have drifted, or check one now
    Drift(Args<drift::Verb>),
    /// Tell other services of drift, failed runs and plans that wait
    #[command(alias = "webhooks")]
    Webhook(Args<webhook::Verb>),
    /// Manage users and their rights
    #[command(alias = "users")]
    User(Args<user::Verb>),
    /// Make and revoke users' tokens
    #[command(alias = "tokens")]
    Token(Args<token::Verb>),
    /// Manage agent pools and their tokens
    #[command(alias = "pools")]
    Pool(Args<pool::Verb>),
    /// Rotate the keys that sign the jobs' identities
    IdentityKey(Args<identity_key::Verb>),
    /// Show who did what
    Audit(audit::Args),
}

#[derive(Debug, clap::Args)]
pub struct Args<V: clap::Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, clap::Args)]
struct Common {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn main(noun: Noun) -> Result<(), Failed> {
    crate::telemetry::start_log(LevelFilter::WARN, false);
    match noun {
        Noun::Workspace(args) => args.common.run(args.verb, workspace::run).await,
        Noun::Variable(args) => args.common.run(args.verb, variable::run).await,
        Noun::Varset(args) => args.common.run(args.verb, varset::run).await,
        Noun::SshKey(args) => args.common.run(args.verb, ssh_key::run).await,
        Noun::State(args) => args.common.run(args.verb, state::run).await,
        Noun::Drift(args) => args.common.run(args.verb, drift::run).await,
        Noun::Webhook(args) => args.common.run(args.verb, webhook::run).await,
        Noun::User(args) => args.common.run(args.verb, user::run).await,
        Noun::Token(args) => args.common.run(args.verb, token::run).await,
        Noun::Pool(args) => args.common.run(args.verb, pool::run).await,
        Noun::IdentityKey(args) => args.common.run(args.verb, identity_key::run).await,
        Noun::Audit(args) => args.common.run(args.filter, audit::run).await,
    }
}

impl Common {
    async fn run<V>(
        self,
        verb: V,
        command: impl AsyncFnOnce(&Api, V) -> Result<Output>,
    ) -> Result<(), Failed> {
        let api = self.server.connect().map_err(BadUsage)?;
        Ok(command(&api, verb).await?.print(self.json)?)
    }
}

/// A resource to send, with those of `attributes` that were given.
fn resource(kind: &str, mut attributes: Value) -> Value {
    if let Some(fields) = attributes.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    json!({"type": kind, "attributes": attributes})
}

/// The items of a flag that takes a list with commas.
fn items(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// A date or time in RFC 3339, or a duration, which `from_now` turns into a time.
fn moment(
    text: &str,
    from_now: fn(jiff::Timestamp, std::time::Duration) -> Result<jiff::Timestamp, jiff::Error>,
) -> Result<jiff::Timestamp, String> {
    let relative = || from_now(jiff::Timestamp::now(), humantime::parse_duration(text).ok()?).ok();
    let absolute = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse());
    absolute.ok().or_else(relative).ok_or_else(|| {
        "write a duration such as 30d, a date such as 2030-01-31, or a time in RFC 3339".to_owned()
    })
}
