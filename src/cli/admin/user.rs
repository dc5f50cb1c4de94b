//! `outrider user`

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use crate::client::{Api, Resource};
use crate::problem::{Explain, Problem, Result};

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
    /// Show a user, or yourself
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
    /// Give read, plan, apply or admin on a workspace, or on those whose names begin alike
    Grant {
        name: String,
        /// As in `prod=plan` or `dev-*=admin`
        #[arg(required = true, value_name = "WORKSPACE=RIGHT", value_parser = right)]
        rights: Vec<(String, String)>,
    },
    /// Take rights away
    Revoke {
        name: String,
        /// As they were granted
        #[arg(required = true, value_name = "WORKSPACE")]
        patterns: Vec<String>,
    },
    /// Refuse a user's tokens for now
    Suspend { name: String },
    /// Take them again
    Unsuspend { name: String },
    /// Delete a user and their tokens
    Delete { name: String },
}

pub fn right(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((pattern, right @ ("read" | "plan" | "apply" | "admin"))) => {
            Ok((pattern.to_owned(), right.to_owned()))
        }
        _ => Err("write WORKSPACE=RIGHT, where RIGHT is read, plan, apply or admin"),
    }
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

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let update = async |name: &str, attributes: Value| {
        api.update(&["admin", "users", name], resource("users", attributes)).await
    };
    let act = async |name: &str, action| {
        api.act(&["admin", "users", name], action, json!({})).await?;
        find(api, Some(name)).await
    };
    let (done, user) = match verb {
        Verb::List => return Ok(Output::list(&api.list(&["admin", "users"], &[]).await?, COLUMNS)),
        Verb::Show { name } => return Ok(Output::One(find(api, name.as_deref()).await?.flat())),
        Verb::Create { name, rights, operator } => {
            let rights = Value::from_iter(rights);
            let attributes = json!({"username": name, "is-admin": operator, "rights": rights});
            ("Created", api.create(&["admin", "users"], resource("users", attributes)).await?)
        }
        Verb::Update { name, operator } => {
            ("Updated", update(&name, json!({"is-admin": operator})).await?)
        }
        Verb::Grant { name, rights } => {
            let mut all = rights_of(api, &name).await?;
            all.extend(rights.into_iter().map(|(pattern, right)| (pattern, right.into())));
            ("Updated", update(&name, json!({"rights": all})).await?)
        }
        Verb::Revoke { name, patterns } => {
            let mut all = rights_of(api, &name).await?;
            if let Some(unknown) = patterns.iter().find(|pattern| all.remove(*pattern).is_none()) {
                return Err(Problem::new(format!("{name} was granted nothing on `{unknown}`"))
                    .hint(format!(
                        "nothing was changed; `outrider user show {name}` lists the grants"
                    )));
            }
            ("Updated", update(&name, json!({"rights": all})).await?)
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

async fn rights_of(api: &Api, name: &str) -> Result<serde_json::Map<String, Value>> {
    Ok(find(api, Some(name)).await?.attributes["rights"].as_object().cloned().unwrap_or_default())
}
