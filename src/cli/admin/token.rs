//! `outrider token`

use jiff::Timestamp;
use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::{parse_time, resource};
use super::{grants, user};
use crate::client::Api;
use crate::problem::{Problem, Result};

pub const COLUMNS: Columns = &[
    ("ID", "/id"),
    ("DESCRIPTION", "/description"),
    ("CREATED", "/created-at"),
    ("EXPIRES", "/expired-at"),
    ("LIMITED TO", "/rights"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List a user's tokens
    List {
        /// Whose [default: your own]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Make a token, and print it
    Create {
        /// For whom [default: yourself]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        #[command(flatten)]
        token: NewToken,
        /// Limit it to less than its user may do, as in `prod=plan`; repeatable
        #[arg(long = "right", value_name = "WORKSPACE=RIGHT", value_parser = grants::right)]
        rights: Vec<(String, String)>,
    },
    /// End a token at once
    Revoke { id: String },
}

#[derive(Debug, clap::Args)]
pub struct NewToken {
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// When it ends, as in 90d or 2030-01-31 [default: never]
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_time(text, Timestamp::checked_add))]
    expires: Option<Timestamp>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List { user } => {
            let id = user::find(api, user.as_deref()).await?.id;
            Ok(Output::list(
                &api.list(&["users", &id, "authentication-tokens"], &[]).await?,
                COLUMNS,
            ))
        }
        Verb::Create { user, token, rights } => {
            let id = user::find(api, user.as_deref()).await?.id;
            let rights = (!rights.is_empty()).then(|| Value::from_iter(rights));
            token.create(api, ["users", &id], rights).await
        }
        Verb::Revoke { id } => revoke(api, &id).await,
    }
}

impl NewToken {
    /// `owner` is the route of a user, a team or a pool.
    pub async fn create(
        self,
        api: &Api,
        owner: [&str; 2],
        rights: Option<Value>,
    ) -> Result<Output> {
        let attributes =
            json!({"description": self.description, "expired-at": self.expires, "rights": rights});
        let data = resource("authentication-tokens", attributes);
        let token = api.create(&[owner[0], owner[1], "authentication-tokens"], data).await?;
        Ok(Output::NewToken(token.flat()))
    }
}

pub async fn revoke(api: &Api, id: &str) -> Result<Output> {
    // A token's secret given in place of its id must not end up in a URL, and so in a proxy's log.
    if !id.starts_with("at-") {
        return Err(Problem::new("that is not a token's id")
            .hint("an id begins with `at-`; `list` shows them"));
    }
    api.delete(&["authentication-tokens", id]).await?;
    Ok(Output::Done(format!("Revoked the token {id}."), json!({"id": id})))
}
