//! `outrider ssh-key`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use crate::cli::input::read_value;
use crate::client::Api;
use crate::problem::Result;

const COLUMNS: Columns = &[("NAME", "/name"), ("ID", "/id")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the keys; their values are never shown
    List,
    /// Store a key, for `outrider workspace update --ssh-key`
    Create(Key),
    /// Replace a key's value
    Update(Key),
    /// Delete a key
    Delete { name: String },
}

#[derive(Debug, clap::Args)]
pub struct Key {
    name: String,
    /// The private key, without a passphrase [default: standard input]
    #[arg(long)]
    file: Option<PathBuf>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    let find = async |name: &str| api.named("ssh-keys", "ssh-key", name).await;
    let (done, key) = match verb {
        Verb::List => {
            return Ok(Output::list(&api.list(&api.all("ssh-keys"), &[]).await?, COLUMNS));
        }
        Verb::Create(key) => ("Stored", api.create(&api.all("ssh-keys"), key.data()?).await?),
        Verb::Update(key) => {
            let id = find(&key.name).await?.id;
            ("Replaced", api.update(&["ssh-keys", &id], key.data()?).await?)
        }
        Verb::Delete { name } => {
            let key = find(&name).await?;
            api.delete(&["ssh-keys", &key.id]).await?;
            ("Deleted", key)
        }
    };
    Ok(Output::done(format!("{done} the SSH key {}.", key.text("name")), &key))
}

impl Key {
    fn data(&self) -> Result<Value> {
        let value = read_value(self.file.as_deref())?;
        Ok(resource("ssh-keys", json!({"name": self.name, "value": value})))
    }
}
