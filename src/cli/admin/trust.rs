//! `outrider trust`

use std::collections::BTreeMap;

use serde_json::json;

use super::output::{Columns, Output};
use super::values::resource;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

const ROUTE: [&str; 2] = ["admin", "trusts"];
const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("TEAM", "/team"),
    ("ISSUER", "/issuer"),
    ("AUDIENCE", "/audience"),
    ("CLAIMS", "/claims"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the trusts
    List,
    /// Give the identities that have these claims a team's rights
    Create(Settings),
    /// Delete a trust; the tokens that it gave last until they expire or are revoked
    Delete { name: String },
    /// In a pipeline: print a short-lived token for the ID token that is given in place of a token
    Exchange {
        /// The trust to use, if several fit
        #[arg(long, value_name = "NAME")]
        trust: Option<String>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// Who signs the identities, such as https://gitlab.com
    #[arg(long, value_name = "URL")]
    issuer: String,
    /// A claim that an identity must have, whose value may end in *; repeatable
    #[arg(long = "claim", required = true, value_name = "NAME=VALUE")]
    claims: Vec<String>,
    /// Whose rights the token has
    #[arg(long, value_name = "NAME")]
    team: String,
    /// Whom an identity must be for [default: outrider]
    #[arg(long, value_name = "TEXT")]
    audience: Option<String>,
    /// For how long a token works [default: 1h]
    #[arg(long, value_name = "DURATION")]
    lifetime: Option<String>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List => {
            let (trusts, teams) =
                (api.list(&ROUTE, &[]).await?, api.list(&api.all("teams"), &[]).await?);
            let row = |trust: &Resource| {
                let (mut row, team) =
                    (trust.flat(), teams.iter().find(|it| it.id == trust.text("team-id")));
                row["team"] = json!(team.map_or("(deleted)", |team| team.text("name")));
                row
            };
            Ok(Output::List(trusts.iter().map(row).collect(), COLUMNS))
        }
        Verb::Create(Settings { name, issuer, claims, team, audience, lifetime }) => {
            let attributes = json!({
                "name": name,
                "issuer": issuer,
                "claims": by_name(&claims)?,
                "team-id": api.named("teams", "team", &team).await?.id,
                "audience": audience,
                "lifetime": lifetime,
            });
            let trust = api.create(&ROUTE, resource("trusts", attributes)).await?;
            Ok(Output::done(format!("Created the trust {name}."), &trust))
        }
        Verb::Delete { name } => {
            let found = api.list(&ROUTE, &[]).await?.into_iter().find(|it| it.text("name") == name);
            let trust = found.ok_or_else(|| {
                Problem::new(format!("there is no trust `{name}`"))
                    .hint("`outrider trust list` shows them")
            })?;
            api.delete(&["admin", "trusts", &trust.id]).await?;
            Ok(Output::done(format!("Deleted the trust {name}."), &trust))
        }
        Verb::Exchange { trust } => {
            let query = Vec::from_iter(trust.as_deref().map(|name| ("trust", name)));
            let mut answer = api.post_file(&["token-exchanges"], &query, None).await?;
            Ok(Output::NewToken(Resource::of(answer["data"].take())?.flat()))
        }
    }
}

fn by_name(claims: &[String]) -> Result<BTreeMap<&str, &str>> {
    let mut all = BTreeMap::new();
    for claim in claims {
        let (name, value) = claim
            .split_once('=')
            .ok_or_else(|| Problem::new("a claim has no `=`").hint("write it as NAME=VALUE"))?;
        if all.insert(name, value).is_some() {
            return Err(Problem::new(format!("the claim {name} is given twice"))
                .hint("make a trust for each value"));
        }
    }
    Ok(all)
}
