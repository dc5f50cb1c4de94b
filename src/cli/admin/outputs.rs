//! `outrider output`

use serde_json::{Value, json};

use super::common::Common;
use super::output::{Columns, Output};
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

const COLUMNS: Columns = &[("NAME", "/name"), ("SENSITIVE", "/sensitive"), ("VALUE", "/value")];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) which: Which,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Debug, clap::Args)]
pub struct Which {
    /// Print only this output's value, even a sensitive one
    name: Option<String>,
    /// The workspace whose state has them
    #[arg(long, short, value_name = "NAME")]
    workspace: String,
}

pub async fn run(api: &Api, Which { name, workspace }: Which) -> Result<Output> {
    let id = api.workspace(&workspace).await?.id;
    let all = api.list(&["workspaces", &id, "current-state-version-outputs"], &[]).await?;
    let Some(name) = name else { return Ok(Output::List(all.iter().map(row).collect(), COLUMNS)) };
    let mut output = all.into_iter().find(|it| it.text("name") == name).ok_or_else(|| {
        Problem::new(format!("{workspace} has no output `{name}`"))
            .hint(format!("`outrider output -w {workspace}` lists those that it has"))
    })?;
    if output.is("sensitive") {
        output = api.read(&["state-version-outputs", &output.id]).await?;
    }
    Ok(Output::Value(output.attributes["value"].take()))
}

fn row(output: &Resource) -> Value {
    let attributes = &output.attributes;
    json!({"name": attributes["name"], "sensitive": attributes["sensitive"], "value": attributes["value"]})
}
