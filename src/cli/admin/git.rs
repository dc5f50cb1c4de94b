//! `outrider git`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::discover;
use super::output::{Columns, Output};
use super::values::{items, resource};
use crate::cli::input::read_value;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

const CONNECTIONS: Columns = &[
    ("NAME", "/name"),
    ("KIND", "/kind"),
    ("URL", "/url"),
    ("ACCOUNT", "/account"),
    ("OPEN REPOSITORIES", "/open-repositories"),
];
const REPOSITORIES: Columns = &[
    ("CONNECTION", "/connection"),
    ("REPOSITORY", "/identifier"),
    ("PUBLIC", "/public"),
    ("WEBHOOK", "/has-webhook"),
    ("PROBLEMS", "/problems"),
];
const ACCOUNTS: Columns = &[("USER", "/user"), ("ACCOUNT", "/account"), ("ID", "/account-id")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// Connect to a Git host, for `outrider workspace update --repo`
    Connect {
        /// plain is any other server, which is polled and has no pull requests
        #[arg(long, value_parser = ["gitea", "github", "gitlab", "plain"])]
        kind: String,
        /// The host's front page, such as https://github.com
        #[arg(long)]
        url: String,
        /// The root of its API, if that is not in the usual place
        #[arg(long, value_name = "URL")]
        api_url: Option<String>,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Replace a connection's token, or change the settings that are given
    Update(Box<Settings>),
    /// List the connections; their tokens are never shown
    List,
    /// List the repositories that workspaces follow, and what is wrong with each
    Repositories,
    /// Propose a workspace for each root module and Terragrunt unit of a repository, or create them
    Discover(discover::Discover),
    /// Delete a connection that no workspace uses
    Disconnect { name: String },
    /// Plan a pull request's commit where it waits for consent or has failed; read its code first
    Allow {
        /// The whole hash of the pull request's head
        commit: String,
    },
    /// Let an account's reviews count as a user's approvals
    #[command(group = clap::ArgGroup::new("proof").required(true))]
    Link {
        connection: String,
        /// A token of the account, which proves that it is yours and is not kept; - is standard input
        #[arg(long = "token-file", value_name = "FILE", group = "proof")]
        host_token_file: Option<PathBuf>,
        /// The account's name on the host, for an operator, who needs no proof
        #[arg(long, value_name = "NAME", group = "proof")]
        account: Option<String>,
        /// The user, for an operator [default: you]
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        #[command(flatten)]
        _own: OwnToken,
    },
    /// Stop counting the reviews of a user's account
    Unlink { connection: String, user: String },
    /// List the linked accounts: your own, or for an operator all
    Accounts { connection: String },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    name: String,
    /// The token of the account that Outrider acts as; - is standard input
    #[arg(long = "token-file", value_name = "FILE")]
    host_token_file: Option<PathBuf>,
    /// The id of a GitHub App, in place of a token
    #[arg(long, value_name = "ID", requires = "app_key_file", conflicts_with = "host_token_file")]
    app_id: Option<u64>,
    /// The App's private key
    #[arg(long, value_name = "FILE", conflicts_with = "host_token_file")]
    app_key_file: Option<PathBuf>,
    /// The name that goes with the token on a plain server [default: git]
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// The repositories that a workspace's admin may choose, each of which may end in *
    /// [default: none, so only operators choose]
    #[arg(long, value_name = "OWNER/REPO,…")]
    open_repositories: Option<String>,
    /// The URL at which the host reaches Outrider, or off to only poll [default: the server's own]
    #[arg(long, value_name = "URL")]
    webhook_address: Option<String>,
    /// How often to look without a webhook's call [default: 5m, or 1m if there is no webhook]
    #[arg(long, value_name = "DURATION")]
    poll_interval: Option<String>,
    #[command(flatten)]
    _own: OwnToken,
}

// Where `--token-file` is the host's token, this renames the flag that every command has. Its id is
// that flag's, so clap passes the value on to it.
#[derive(Debug, clap::Args)]
pub struct OwnToken {
    /// A file that holds Outrider's token [default: TFE_TOKEN, then the CLI configuration]
    #[arg(
        id = "token_file",
        long = "outrider-token-file",
        value_name = "FILE",
        help_heading = "Server"
    )]
    _file: Option<PathBuf>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let all = api.all("oauth-clients");
    match verb {
        Verb::Connect { kind, url, api_url, settings } => {
            if kind != "plain" && settings.host_token_file.is_none() && settings.app_id.is_none() {
                return Err(Problem::new("the connection has nothing to sign in with")
                    .hint("give --token-file, or for a GitHub App --app-id and --app-key-file"));
            }
            let mut attributes = settings.attributes()?;
            attributes["name"] = json!(settings.name);
            attributes["service-provider"] = json!(kind);
            attributes["http-url"] = json!(url);
            attributes["api-url"] = json!(api_url);
            let made = api.create(&all, resource("oauth-clients", attributes)).await?;
            let account = made.attributes["account"].as_str().map(|name| format!(" as {name}"));
            let (url, account) = (made.text("http-url"), account.unwrap_or_default());
            Ok(Output::Done(format!("Connected to {url}{account}."), with_url(&made)))
        }
        Verb::Update(settings) => {
            let id = find(api, &settings.name).await?.id;
            let data = resource("oauth-clients", settings.attributes()?);
            let updated = api.update(&["oauth-clients", &id], data).await?;
            Ok(Output::Done(
                format!("Updated the connection {}.", settings.name),
                with_url(&updated),
            ))
        }
        Verb::List => {
            Ok(Output::List(api.list(&all, &[]).await?.iter().map(with_url).collect(), CONNECTIONS))
        }
        Verb::Repositories => {
            let mut found = Vec::new();
            for connection in api.list(&all, &[]).await? {
                found.extend(
                    api.list(&["oauth-clients", &connection.id, "repositories"], &[]).await?,
                );
            }
            Ok(Output::list(&found, REPOSITORIES))
        }
        Verb::Discover(args) => {
            discover::run(api, args, async |name, branch| vcs_repo(api, name, branch).await).await
        }
        Verb::Disconnect { name } => {
            let connection = find(api, &name).await?;
            api.delete(&["oauth-clients", &connection.id]).await?;
            Ok(Output::Done(format!("Deleted the connection {name}."), with_url(&connection)))
        }
        Verb::Allow { commit } => {
            let plans =
                api.act(&["git-commits", &commit], "allow", json!({})).await?["data"].take();
            let all = plans.as_array().into_iter().flatten();
            let names =
                Vec::from_iter(all.filter_map(|it| it["attributes"]["workspace-name"].as_str()));
            let sentence = format!("Allowed the plans of {commit} in {}.", names.join(", "));
            Ok(Output::Done(sentence, json!({"commit": commit, "workspaces": names})))
        }
        Verb::Link { connection, host_token_file, account, user, .. } => {
            let id = find(api, &connection).await?.id;
            let attributes = json!({"user": user, "account": account, "token": secret(host_token_file.as_deref())?});
            let data = resource("linked-accounts", attributes);
            let link = api.create(&["oauth-clients", &id, "linked-accounts"], data).await?;
            let (account, user) = (link.text("account"), link.text("user"));
            Ok(Output::done(format!("Linked {account} on {connection} to the user {user}."), &link))
        }
        Verb::Unlink { connection, user } => {
            let id = find(api, &connection).await?.id;
            api.delete(&["oauth-clients", &id, "linked-accounts", &user]).await?;
            let sentence = format!("Unlinked the account of {user} on {connection}.");
            Ok(Output::Done(sentence, json!({"user": user})))
        }
        Verb::Accounts { connection } => {
            let id = find(api, &connection).await?.id;
            let links = api.list(&["oauth-clients", &id, "linked-accounts"], &[]).await?;
            Ok(Output::list(&links, ACCOUNTS))
        }
    }
}

async fn find(api: &Api, name: &str) -> Result<Resource> {
    api.named("oauth-clients", "git", name).await
}

fn secret(file: Option<&Path>) -> Result<Value> {
    let Some(file) = file else { return Ok(Value::Null) };
    let value = read_value(Some(file))?;
    if value.expose().trim().is_empty() {
        return Err(Problem::new(format!("`{}` is empty", file.display())));
    }
    Ok(json!(value))
}

/// `flat` leaves out what is named like a signed URL.
fn with_url(connection: &Resource) -> Value {
    let mut shown = connection.flat();
    shown["url"] = json!(connection.text("http-url"));
    shown
}

impl Settings {
    fn attributes(&self) -> Result<Value> {
        Ok(json!({
            "oauth-token-string": secret(self.host_token_file.as_deref())?,
            "app-id": self.app_id,
            "private-key": secret(self.app_key_file.as_deref())?,
            "username": self.username,
            "open-repositories": self.open_repositories.as_deref().map(items),
            "webhook-address": self.webhook_address,
            "poll-interval": self.poll_interval,
        }))
    }
}

/// The attribute `vcs-repo` for a repository that is written as `CONNECTION:OWNER/REPO`.
pub(super) async fn vcs_repo(api: &Api, repository: &str, branch: Option<&str>) -> Result<Value> {
    let parts = repository.rsplit_once(':').filter(|_| !repository.contains("://"));
    let Some((connection, identifier)) = parts else {
        return Err(Problem::new("a repository is written as CONNECTION:OWNER/REPO")
            .hint("`outrider git list` shows the connections"));
    };
    let connection = find(api, connection).await?;
    let token = connection.all_related("oauth-tokens").pop();
    let mut attribute = json!({"identifier": identifier, "oauth-token-id": token});
    if let Some(branch) = branch {
        attribute["branch"] = json!(branch);
    }
    Ok(attribute)
}
