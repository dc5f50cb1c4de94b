//! `outrider webhook`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::{items, resource};
use crate::cli::input::read_value;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

const KIND: &str = "notification-configurations";
const COLUMNS: Columns = &[
    ("NAME", "/name"),
    ("FORMAT", "/destination-type"),
    ("ENABLED", "/enabled"),
    ("TRIGGERS", "/triggers"),
    ("LAST SENT", "/delivery-responses/0/sent-at"),
    ("LAST ERROR", "/delivery-responses/0/body"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List webhooks, and how the last message to each fared
    List(Source),
    /// Add a webhook, once it has accepted a test message
    Create(Settings),
    /// Change the settings that are given
    Update(Settings),
    /// Send a test message
    Verify(Which),
    /// Delete a webhook, and what has yet to reach it
    Delete(Which),
}

#[derive(Debug, clap::Args)]
pub struct Which {
    name: String,
    #[command(flatten)]
    source: Source,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// For the events of this workspace
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
    /// For those of every workspace in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// For those of every workspace
    #[arg(long)]
    site: bool,
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    which: Which,
    /// Where messages are posted
    #[arg(long)]
    url: Option<String>,
    /// The shape of its messages [default: generic]
    #[arg(long, value_parser = ["generic", "slack", "microsoft-teams"])]
    format: Option<String>,
    /// [default: run:needs_attention,run:errored,assessment:drifted,assessment:failed]
    #[arg(long, value_name = "TRIGGER,…")]
    triggers: Option<String>,
    /// Holds the key that signs messages [default: a new key, which is printed once]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Whether messages are sent [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enabled: Option<bool>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let (done, webhook) = match verb {
        Verb::List(source) => return Ok(Output::list(&source.list(api).await?, COLUMNS)),
        Verb::Create(mut settings) => {
            settings.enabled.get_or_insert(true);
            let (collection, id) = settings.which.source.find(api).await?;
            let webhook = api.create(&[collection, &id, KIND], settings.data()?).await?;
            // No chat service checks a signature.
            if settings.key_file.is_none() && webhook.text("destination-type") == "generic" {
                return Ok(Output::NewToken(webhook.flat()));
            }
            ("Created", webhook)
        }
        Verb::Update(settings) => {
            let id = settings.which.find(api).await?.id;
            ("Updated", api.update(&[KIND, &id], settings.data()?).await?)
        }
        Verb::Verify(which) => {
            let id = which.find(api).await?.id;
            api.act(&[KIND, &id], "verify", json!({})).await?;
            ("Reached", api.read(&[KIND, &id]).await?)
        }
        Verb::Delete(which) => {
            let webhook = which.find(api).await?;
            api.delete(&[KIND, &webhook.id]).await?;
            ("Deleted", webhook)
        }
    };
    Ok(Output::done(format!("{done} the webhook {}.", webhook.text("name")), &webhook))
}

impl Source {
    async fn find(&self, api: &Api) -> Result<(&'static str, String)> {
        Ok(match (&self.workspace, &self.project) {
            (Some(name), _) => ("workspaces", api.workspace(name).await?.id),
            (None, Some(name)) => ("projects", api.named("projects", "project", name).await?.id),
            (None, None) => ("organizations", api.organization.clone()),
        })
    }

    async fn list(&self, api: &Api) -> Result<Vec<Resource>> {
        let (collection, id) = self.find(api).await?;
        api.list(&[collection, &id, KIND], &[]).await
    }
}

impl Which {
    async fn find(&self, api: &Api) -> Result<Resource> {
        let Self { name, source } = self;
        let found = source.list(api).await?.into_iter().find(|it| it.text("name") == name);
        found.ok_or_else(|| {
            let owner =
                source.workspace.as_deref().or(source.project.as_deref()).unwrap_or("the site");
            Problem::new(format!("{owner} has no webhook named `{name}`"))
                .hint("`outrider webhook list` shows those that it has")
        })
    }
}

impl Settings {
    fn data(&self) -> Result<Value> {
        let key = self.key_file.as_deref().map(|file| read_value(Some(file))).transpose()?;
        let attributes = json!({
            "name": self.which.name,
            "destination-type": self.format,
            "url": self.url,
            "triggers": self.triggers.as_deref().map(items),
            "token": key,
            "enabled": self.enabled,
        });
        Ok(resource(KIND, attributes))
    }
}
