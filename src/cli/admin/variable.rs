//! `outrider variable`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::matching;
use super::output::{Columns, Output};
use super::values::resource;
use crate::cli::input::read_value;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

/// The first is shown only for a pattern.
const COLUMNS: Columns = &[
    ("WORKSPACE", "/workspace"),
    ("KEY", "/key"),
    ("CATEGORY", "/category"),
    ("VALUE", "/value"),
    ("SENSITIVE", "/sensitive"),
    ("HCL", "/hcl"),
    ("APPLY-ONLY", "/apply-only"),
    ("DESCRIPTION", "/description"),
    ("MISSING", "/missing"),
];

const EVERY_CATEGORY: (&str, &str) = ("filter[category]", "terraform,env,backend");

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List variables; a sensitive value is never shown
    List {
        #[command(flatten)]
        owner: Owner,
        /// Those that the workspace's runs get, from its variable sets too
        #[arg(long, conflicts_with = "varset")]
        all: bool,
    },
    /// Create a variable, or change it; a flag that is not given stays as it was
    Set(Assignment),
    /// Delete a variable
    Delete(Key),
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Owner {
    /// The workspace that has the variable, or a pattern with *
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
    /// The variable set that has it
    #[arg(long, value_name = "NAME")]
    varset: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Key {
    #[command(flatten)]
    owner: Owner,
    /// An environment variable, and not a Terraform variable
    #[arg(long, conflicts_with = "backend")]
    env: bool,
    /// A setting of the workspace's own backend
    #[arg(long)]
    backend: bool,
    /// The variable's name
    key: String,
}

#[derive(Debug, clap::Args)]
pub struct Assignment {
    #[command(flatten)]
    key: Key,
    /// Leave it out to read it from standard input, as you should a secret
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    /// Read the value from this file
    #[arg(long, conflicts_with = "value")]
    file: Option<PathBuf>,
    /// Never show the value again, and mask it in logs
    #[arg(long)]
    sensitive: bool,
    /// The value is an HCL expression, and not a string
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    hcl: Option<bool>,
    /// Give it to applies alone
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    apply_only: Option<bool>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List { owner, all } => {
            let list = async |mut route: Vec<String>| {
                if all {
                    route.splice(2.., ["all-vars".to_owned()]);
                }
                api.list(&borrowed(&route), &[EVERY_CATEGORY]).await
            };
            let Some(pattern) = owner.pattern() else {
                return Ok(Output::list(&list(owner.route(api).await?).await?, &COLUMNS[1..]));
            };
            let mut rows = Vec::new();
            for workspace in matching::workspaces(api, pattern).await? {
                let name = json!(workspace.text("name"));
                for variable in list(route_of(workspace)).await? {
                    let mut row = variable.flat();
                    row["workspace"] = name.clone();
                    rows.push(row);
                }
            }
            Ok(Output::List(rows, COLUMNS))
        }
        Verb::Set(assignment) => assignment.save(api).await,
        Verb::Delete(key) => {
            let delete = async |workspace| key.delete(api, &route_of(workspace)).await;
            match key.owner.pattern() {
                Some(pattern) => matching::each(api, pattern, delete).await,
                None => key.delete(api, &key.owner.route(api).await?).await,
            }
        }
    }
}

fn borrowed(route: &[String]) -> Vec<&str> {
    route.iter().map(String::as_str).collect()
}

fn route_of(workspace: Resource) -> Vec<String> {
    vec!["workspaces".into(), workspace.id, "vars".into()]
}

impl Owner {
    fn pattern(&self) -> Option<&str> {
        self.workspace.as_deref().filter(|name| matching::is_pattern(name))
    }

    /// The route of the workspace's or the variable set's variables.
    async fn route(&self, api: &Api) -> Result<Vec<String>> {
        Ok(match (&self.varset, self.workspace.as_deref().unwrap_or_default()) {
            (Some(name), _) => {
                let id = api.named("varsets", "varset", name).await?.id;
                vec!["varsets".into(), id, "relationships".into(), "vars".into()]
            }
            (None, name) => route_of(api.workspace(name).await?),
        })
    }
}

impl Key {
    fn category(&self) -> &'static str {
        if self.env {
            "env"
        } else if self.backend {
            "backend"
        } else {
            "terraform"
        }
    }

    async fn find(&self, api: &Api, route: &[String]) -> Result<Option<Resource>> {
        let all = api.list(&borrowed(route), &[EVERY_CATEGORY]).await?;
        let is_it = |found: &Resource| {
            found.text("key") == self.key && found.text("category") == self.category()
        };
        Ok(all.into_iter().find(is_it))
    }

    async fn delete(&self, api: &Api, route: &[String]) -> Result<Output> {
        let variable = self.find(api, route).await?.ok_or_else(|| {
            Problem::new(format!("there is no {} variable `{}`", self.category(), self.key))
                .hint("--env and --backend choose the other categories")
        })?;
        api.delete(&[&borrowed(route)[..], &[&variable.id]].concat()).await?;
        Ok(Output::done(format!("Deleted {}.", self.key), &variable))
    }

    async fn save(&self, api: &Api, route: &[String], data: Value) -> Result<Output> {
        let collection = borrowed(route);
        let (verb, variable) = match self.find(api, route).await? {
            Some(old) => {
                ("Updated", api.update(&[&collection[..], &[&old.id]].concat(), data).await?)
            }
            None => ("Created", api.create(&collection, data).await?),
        };
        Ok(Output::done(
            format!("{verb} the {} variable {}.", self.category(), self.key),
            &variable,
        ))
    }
}

impl Assignment {
    async fn save(self, api: &Api) -> Result<Output> {
        let Self { key, value, file, sensitive, hcl, apply_only, description } = self;
        if key.key.contains('=') {
            return Err(Problem::new("a variable's name cannot hold `=`")
                .hint("give the name and the value as two arguments"));
        }
        // A wrong name is refused before anybody types a secret.
        let route = match key.owner.pattern() {
            Some(pattern) => matching::workspaces(api, pattern).await.map(|_| Vec::new())?,
            None => key.owner.route(api).await?,
        };
        let value = match value {
            Some(value) if value != "-" => value.into(),
            // Empty input is refused, or an unset variable or a failed command in a pipeline would
            // wipe a secret.
            _ => Some(read_value(file.as_deref())?)
                .filter(|value| !value.expose().is_empty())
                .ok_or_else(|| {
                    Problem::new("the value that was read is empty")
                        .hint("nothing was changed; for an empty value, give '' as an argument")
                })?,
        };
        let data = resource(
            "vars",
            json!({
                "key": key.key, "category": key.category(), "value": value, "hcl": hcl,
                "sensitive": sensitive.then_some(true), "apply-only": apply_only,
                "description": description,
            }),
        );
        let save = async |workspace| key.save(api, &route_of(workspace), data.clone()).await;
        match key.owner.pattern() {
            Some(pattern) => matching::each(api, pattern, save).await,
            None => key.save(api, &route, data.clone()).await,
        }
    }
}
