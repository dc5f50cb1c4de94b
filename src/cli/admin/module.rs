//! `outrider module`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Method;
use serde_json::{Value, json};

use super::git::vcs_repo;
use super::output::{Columns, Output};
use super::values::resource;
use crate::archive;
use crate::cli::registries;
use crate::cli_config::syntax::quote;
use crate::client::{Api, DEFAULT_HOST, Resource};
use crate::net::{Repeat, send, with_file_body, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{MODULES_SERVICE, Registry};
use crate::runner::blocking;

const MODULES: Columns = &[
    ("NAME", "/name"),
    ("PROVIDER", "/provider"),
    ("LATEST", "/latest-version"),
    ("UPDATED", "/updated-at"),
    ("REPOSITORY", "/vcs-repo/identifier"),
];
const VERSIONS: Columns = &[
    ("VERSION", "/version"),
    ("STATUS", "/status"),
    ("UPDATED", "/updated-at"),
    ("BY", "/created-by"),
    ("USED BY", "/used-by"),
    ("ERROR", "/error"),
];
const ALIASES: Columns = &[("NAME", "/name"), ("KIND", "/kind"), ("BUILT IN", "/built-in")];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List the modules
    List,
    /// List a module's versions, with the workspaces that use each
    Show { module: Name },
    /// Publish a folder as a new version, and create the module if need be
    Publish {
        module: Name,
        /// A semantic version, such as 1.2.0
        #[arg(id = "number", value_name = "VERSION", value_parser = semantic)]
        version: String,
        /// The module's folder
        #[arg(value_name = "DIR", default_value = ".")]
        directory: PathBuf,
    },
    /// Publish a repository's tags as versions from now on, and create the module if need be
    Connect {
        module: Name,
        #[arg(value_name = "CONNECTION:OWNER/REPO")]
        repository: String,
        /// Where the module is in the repository [default: at its root]
        #[arg(long, value_name = "DIR")]
        directory: Option<String>,
        /// What its tags have before the version, such as network-
        #[arg(long, value_name = "TEXT")]
        tag_prefix: Option<String>,
    },
    /// Stop publishing a repository's tags; the versions stay
    Disconnect { module: Name },
    /// Delete one version, or else the whole module
    Delete {
        module: Name,
        #[arg(id = "number", value_name = "VERSION", value_parser = semantic)]
        version: Option<String>,
        /// Go ahead even though workspaces use it
        #[arg(long)]
        force: bool,
    },
    /// Let sources that name another server or organization resolve here
    #[command(subcommand)]
    Alias(AliasVerb),
    /// Print the CLI configuration, with your token, that leads this machine to the aliases
    CliConfig,
}

#[derive(Debug, clap::Subcommand)]
pub enum AliasVerb {
    /// List the hosts and the namespaces that mean this registry
    List,
    /// Add a host, a namespace or both
    Add(Aliases),
    /// Remove a host, a namespace or both
    Remove(Aliases),
}

#[derive(Debug, clap::Args)]
pub struct Aliases {
    /// As a source begins, such as tfe.example.com/acme
    #[arg(value_name = "HOST/NAMESPACE")]
    start: String,
}

impl Aliases {
    fn names(&self) -> Result<Vec<&str>> {
        let names = self.start.trim_start_matches("https://").trim_end_matches('/').split('/');
        Some(Vec::from_iter(names)).filter(|names| names.len() <= 2).ok_or_else(|| {
            Problem::new("an alias is a host, a namespace or both")
                .hint("write it as tfe.example.com/acme")
        })
    }
}

fn semantic(text: &str) -> Result<String, &'static str> {
    let version = semver::Version::parse(text.trim_start_matches('v'));
    version.map(|it| it.to_string()).map_err(|_| "write it as 1.2.0 or 2.0.0-rc.1")
}

/// `NAME/PROVIDER`
#[derive(Clone, Debug)]
pub struct Name {
    name: String,
    provider: String,
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Vec::from_iter(text.split('/'))[..] {
            [name, provider] => Ok(Self { name: name.to_owned(), provider: provider.to_owned() }),
            _ => Err("write it as NAME/PROVIDER, such as network/aws"),
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.name, self.provider)
    }
}

impl Name {
    /// The module's route, and then `rest`.
    fn route<'a>(&'a self, api: &'a Api, rest: Option<&'a str>) -> Vec<&'a str> {
        let own = ["private", &api.organization, &self.name, &self.provider];
        api.all("registry-modules").into_iter().chain(own).chain(rest).collect()
    }

    async fn exists(&self, api: &Api) -> Result<bool> {
        let found = api.list(&api.all("registry-modules"), &[("q", &self.to_string())]).await?;
        let is_named = |it: &Resource| it.text("name").eq_ignore_ascii_case(&self.name);
        Ok(found.iter().any(|it| is_named(it) && it.text("provider") == self.provider))
    }

    /// `source` is the attribute `vcs-repo`, or null.
    async fn create(&self, api: &Api, source: Value) -> Result<Resource> {
        let attributes = json!({"name": self.name, "provider": self.provider, "vcs-repo": source});
        api.create(&api.all("registry-modules"), resource("registry-modules", attributes)).await
    }

    async fn set_source(&self, api: &Api, source: Value) -> Result<Resource> {
        let data = json!({"type": "registry-modules", "attributes": {"vcs-repo": source}});
        api.update(&self.route(api, None), data).await
    }

    async fn versions(&self, api: &Api) -> Result<Vec<Resource>> {
        let versions = api.list(&self.route(api, Some("versions")), &[]).await;
        versions
            .explain(format_args!("cannot read {self}"))
            .hint("`outrider module list` shows them")
    }
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::List => {
            Ok(Output::list(&api.list(&api.all("registry-modules"), &[]).await?, MODULES))
        }
        Verb::Show { module } => Ok(Output::list(&module.versions(api).await?, VERSIONS)),
        Verb::Publish { module, version, directory } => {
            let published = publish(api, &module, &version, directory).await;
            published.explain(format_args!("cannot publish {module} {version}"))
        }
        Verb::Connect { module, repository, directory, tag_prefix } => {
            let mut source = vcs_repo(api, &repository, None).await?;
            source["source-directory"] = json!(directory.unwrap_or_default());
            source["tag-prefix"] = json!(tag_prefix.unwrap_or_default());
            let connected = if module.exists(api).await? {
                module.set_source(api, source).await?
            } else {
                module.create(api, source).await?
            };
            Ok(Output::done(format!("{module} now follows the tags of {repository}."), &connected))
        }
        Verb::Disconnect { module } => {
            let updated = module.set_source(api, Value::Null).await?;
            Ok(Output::done(format!("{module} no longer follows a repository."), &updated))
        }
        Verb::Delete { module, version, force } => {
            delete(api, &module, version.as_deref(), force).await
        }
        Verb::Alias(verb) => alias(api, verb).await,
        Verb::CliConfig => Ok(Output::Value(cli_config(api).await?.into())),
    }
}

async fn publish(api: &Api, module: &Name, version: &str, directory: PathBuf) -> Result<Output> {
    let file = Arc::new(blocking(move || pack(&directory)).await?);
    if !module.exists(api).await? {
        module.create(api, Value::Null).await?;
    }
    let new = resource("registry-module-versions", json!({"version": version}));
    let created = api.change(Method::POST, &module.route(api, Some("versions")), new).await?;
    let url = created["data"]["links"]["upload"].as_str().unwrap_or_default();
    let size = file.metadata()?.len();
    let put = || send(with_file_body(api.http.put(url), file.clone(), size));
    with_retries(api.patience, Repeat::Idempotent, put).await?;
    let published = api.read(&module.route(api, None)).await?;
    Ok(Output::done(format!("Published {module} {version}."), &published))
}

/// Leaves out what an upload leaves out, and what trying the module has left behind.
fn pack(directory: &Path) -> Result<std::fs::File> {
    let is_left_behind = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name == ".terraform" || name.ends_with(".tfstate") || name.contains(".tfstate.")
    };
    archive::pack_upload(directory, &is_left_behind)
}

async fn delete(api: &Api, module: &Name, version: Option<&str>, force: bool) -> Result<Output> {
    let what = version.map_or(module.to_string(), |version| format!("{module} {version}"));
    let mut versions = module.versions(api).await?;
    versions.retain(|it| version.is_none_or(|one| it.text("version") == one));
    let users = versions.iter().flat_map(|it| it.attributes["used-by"].as_array()).flatten();
    let users = Vec::from_iter(users.filter_map(Value::as_str));
    if !users.is_empty() && !force {
        return Err(Problem::new(format!("{what} is used by {}", users.join(", "))).hint(
            "their next runs would fail; apply another version there first, or pass --force",
        ));
    }
    api.delete(&module.route(api, version)).await?;
    Ok(Output::Done(format!("Deleted {what}."), json!({"deleted": what})))
}

async fn alias(api: &Api, verb: AliasVerb) -> Result<Output> {
    let all = api.all("registry-aliases");
    match verb {
        AliasVerb::List => {}
        AliasVerb::Add(aliases) => {
            for name in aliases.names()? {
                api.create(&all, resource("registry-aliases", json!({"name": name}))).await?;
            }
        }
        AliasVerb::Remove(aliases) => {
            for name in aliases.names()? {
                api.delete(&["registry-aliases", name]).await?;
            }
        }
    }
    Ok(Output::list(&api.list(&all, &[]).await?, ALIASES))
}

/// A `host` block hides all else that its host offers, so the server's own names get none.
async fn cli_config(api: &Api) -> Result<String> {
    let Registry { hosts, url, token } = registries::of_server(api).await?;
    let (url, token) = (quote(&url.unwrap_or_default()), quote(token.expose()));
    // The server lists its public name, if it has one, before the name that every server has.
    let others = hosts.iter().skip_while(|host| *host != DEFAULT_HOST).skip(1);
    let blocks = others.map(|host| quote(host)).map(|host| {
        format!(
            "host {host} {{\n  services = {{ \"{MODULES_SERVICE}\" = {url} }}\n}}\n\
             credentials {host} {{\n  token = {token}\n}}"
        )
    });
    Ok(Vec::from_iter(blocks).join("\n\n"))
}
