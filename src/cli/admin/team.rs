//! `outrider team`

use reqwest::Method;
use serde_json::{Value, json};

use super::grants::{self, Given, Holder, Taken};
use super::output::{Columns, Output};
use super::token::{self, NewToken};
use super::values::resource;
use crate::client::{Api, Resource};
use crate::problem::Result;

const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("MEMBERS", "/users-count"),
    ("OPERATOR", "/is-admin"),
    ("SSO GROUP", "/sso-team-id"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the teams
    List,
    /// Show a team, with its members and its rights
    Show { name: String },
    /// Create a team
    Create(Settings),
    /// Change the settings that are given; an empty value unsets one
    Update(Settings),
    /// Give a team another name
    Rename { name: String, new_name: String },
    /// Delete a team, with its rights and its tokens
    Delete { name: String },
    /// Make users members
    Add(Members),
    /// End users' memberships
    Remove(Members),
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
    /// Manage the tokens that act with a team's rights
    #[command(subcommand)]
    Token(TokenVerb),
}

#[derive(Debug, clap::Subcommand)]
pub enum TokenVerb {
    /// List a team's tokens
    List { team: String },
    /// Make a token, and print it
    Create {
        team: String,
        #[command(flatten)]
        token: NewToken,
    },
    /// End a token at once
    Revoke { id: String },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// Its members and tokens may do everything, to the server and to every workspace
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    operator: Option<bool>,
    /// Its members and tokens may publish and delete modules
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    manage_modules: Option<bool>,
    /// The id of the identity provider's group that stands for it
    #[arg(long, value_name = "ID")]
    sso_team_id: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Members {
    name: String,
    #[arg(required = true, value_name = "USER")]
    users: Vec<String>,
}

/// Reads the team from its own route, since the list leaves out its grants.
async fn find(api: &Api, name: &str) -> Result<Resource> {
    let id = api.named("teams", "team", name).await?.id;
    api.read(&["teams", &id]).await
}

pub async fn run(api: &Api, verb: Verb, as_json: bool) -> Result<Output> {
    let team = match verb {
        Verb::List => return Ok(Output::list(&api.list(&api.all("teams"), &[]).await?, COLUMNS)),
        Verb::Show { name } => return grants::show(&find(api, &name).await?, as_json),
        Verb::Create(settings) => {
            let team = api.create(&api.all("teams"), settings.data(Some(&settings.name))).await?;
            return Ok(done("Created", &team));
        }
        Verb::Delete { name } => {
            let team = find(api, &name).await?;
            api.delete(&["teams", &team.id]).await?;
            return Ok(done("Deleted", &team));
        }
        Verb::Token(verb) => return tokens(api, verb).await,
        Verb::Update(settings) => {
            let id = find(api, &settings.name).await?.id;
            api.update(&["teams", &id], settings.data(None)).await?
        }
        Verb::Rename { name, new_name } => {
            let id = find(api, &name).await?.id;
            api.update(&["teams", &id], resource("teams", json!({"name": new_name}))).await?
        }
        Verb::Add(members) => members.send(api, Method::POST).await?,
        Verb::Remove(members) => members.send(api, Method::DELETE).await?,
        Verb::Grant { name, given } => {
            let found = &find(api, &name).await?;
            let route = &["teams", &found.id];
            Holder { noun: "team", name: &name, route, found }.grant(api, given).await?;
            api.read(route).await?
        }
        Verb::Revoke { name, taken } => {
            let found = &find(api, &name).await?;
            let route = &["teams", &found.id];
            Holder { noun: "team", name: &name, route, found }.revoke(api, taken).await?;
            api.read(route).await?
        }
    };
    Ok(done("Updated", &team))
}

fn done(verb: &str, team: &Resource) -> Output {
    Output::done(format!("{verb} the team {}.", team.text("name")), team)
}

async fn tokens(api: &Api, verb: TokenVerb) -> Result<Output> {
    match verb {
        TokenVerb::List { team } => {
            let route = ["teams", &find(api, &team).await?.id, "authentication-tokens"];
            Ok(Output::list(&api.list(&route, &[]).await?, token::COLUMNS))
        }
        TokenVerb::Create { team, token } => {
            token.create(api, ["teams", &find(api, &team).await?.id], None).await
        }
        TokenVerb::Revoke { id } => token::revoke(api, &id).await,
    }
}

impl Settings {
    fn data(&self, name: Option<&str>) -> Value {
        let Self { operator, manage_modules, sso_team_id, .. } = self;
        let access = manage_modules.map(|manages| json!({"manage-modules": manages}));
        let attributes = json!({
            "name": name, "is-admin": operator, "sso-team-id": sso_team_id,
            "organization-access": access,
        });
        resource("teams", attributes)
    }
}

impl Members {
    async fn send(&self, api: &Api, method: Method) -> Result<Resource> {
        let id = find(api, &self.name).await?.id;
        let users = self.users.iter().map(|user| json!({"type": "users", "id": user})).collect();
        api.change(method, &["teams", &id, "relationships", "users"], users).await?;
        api.read(&["teams", &id]).await
    }
}
