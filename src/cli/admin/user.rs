//! `outrider user`

use serde_json::{Value, json};

use super::grants::{self, Given, Holder, Taken, right};
use super::output::{Columns, Output};
use super::values::resource;
use crate::client::{Api, Resource};
use crate::problem::{Explain, Result};

const COLUMNS: Columns = &[
    ("NAME", "/username"),
    ("OPERATOR", "/is-admin"),
    ("SUSPENDED", "/is-suspended"),
    ("RIGHTS", "/rights"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the users
    List,
    /// Show a user, or yourself, with each right and the grant that it comes from
    Show { name: Option<String> },
    /// Create a user, for a person or a pipeline
    Create {
        name: String,
        /// As in `dev-*=admin`; repeatable
        #[arg(long = "right", value_name = "WORKSPACE=RIGHT", value_parser = right)]
        rights: Vec<(String, String)>,
        /// May do everything, to the server and to every workspace
        #[arg(long)]
        operator: bool,
    },
    /// Make a user an operator, or no longer one
    Update {
        name: String,
        /// May do everything, to the server and to every workspace
        #[arg(long, required = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = clap::ArgAction::Set)]
        operator: bool,
    },
    /// Give read, plan, apply or admin on a project, a workspace or a pattern of names
    Grant {
        name: String,
        #[command(flatten)]
        given: Given,
    },
    /// Take rights away
    Revoke {
        name: String,
        #[command(flatten)]
        taken: Taken,
    },
    /// Refuse a user's tokens for now
    Suspend { name: String },
    /// Take them again
    Unsuspend { name: String },
    /// Delete a user and their tokens
    Delete { name: String },
}

/// The user of that name, or the caller.
pub async fn find(api: &Api, name: Option<&str>) -> Result<Resource> {
    match name {
        Some(name) => api
            .read(&["admin", "users", name])
            .await
            .explain(format_args!("cannot read the user `{name}`"))
            .hint("`outrider user list` shows them"),
        None => api.read(&["account", "details"]).await,
    }
}

pub async fn run(api: &Api, verb: Verb, as_json: bool) -> Result<Output> {
    let update = async |name: &str, attributes: Value| {
        api.update(&["admin", "users", name], resource("users", attributes)).await
    };
    let act = async |name: &str, action| {
        api.act(&["admin", "users", name], action, json!({})).await?;
        find(api, Some(name)).await
    };
    let (done, user) = match verb {
        Verb::List => return Ok(Output::list(&api.list(&["admin", "users"], &[]).await?, COLUMNS)),
        Verb::Show { name } => return grants::show(&find(api, name.as_deref()).await?, as_json),
        Verb::Create { name, rights, operator } => {
            let rights = Value::from_iter(rights);
            let attributes = json!({"username": name, "is-admin": operator, "rights": rights});
            ("Created", api.create(&["admin", "users"], resource("users", attributes)).await?)
        }
        Verb::Update { name, operator } => {
            ("Updated", update(&name, json!({"is-admin": operator})).await?)
        }
        Verb::Grant { name, given } => {
            let found = &find(api, Some(&name)).await?;
            let route = &["admin", "users", &found.id];
            Holder { noun: "user", name: &name, route, found }.grant(api, given).await?;
            ("Updated", api.read(route).await?)
        }
        Verb::Revoke { name, taken } => {
            let found = &find(api, Some(&name)).await?;
            let route = &["admin", "users", &found.id];
            Holder { noun: "user", name: &name, route, found }.revoke(api, taken).await?;
            ("Updated", api.read(route).await?)
        }
        Verb::Suspend { name } => ("Suspended", act(&name, "suspend").await?),
        Verb::Unsuspend { name } => ("Unsuspended", act(&name, "unsuspend").await?),
        Verb::Delete { name } => {
            let user = find(api, Some(&name)).await?;
            api.delete(&["admin", "users", &user.id]).await?;
            ("Deleted", user)
        }
    };
    Ok(Output::done(format!("{done} the user {}.", user.text("username")), &user))
}
