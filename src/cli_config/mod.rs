//! The stock CLIs' configuration: its hosts and their tokens, merged as the CLIs merge them.

pub mod files;
mod helper;
pub mod syntax;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use self::helper::Helper;
use self::syntax::{Body, Value};
use crate::problem::Result;
use crate::protocol::Secret;

/// A token, and where it came from.
pub type Found = (Secret, String);

/// What one CLI knows. Its maps are by [`comparable`] host name.
#[derive(Default)]
pub struct CliConfig {
    /// The v2 API of each `host` block, or `None` for a block without one.
    apis: BTreeMap<String, Option<Url>>,
    tokens: BTreeMap<String, Found>,
    helper: Option<Helper>,
    plugins: PathBuf,
}

/// Normalizes a host's name: lower case, and without the port 443.
pub fn comparable(host: &str) -> String {
    match Url::parse(&format!("https://{host}")) {
        Ok(url) if url.path() == "/" && url.username().is_empty() => url.authority().to_owned(),
        _ => host.to_owned(),
    }
}

impl CliConfig {
    /// `directory` is the CLI's own, such as `~/.terraform.d`.
    pub fn new(directory: &Path) -> Self {
        Self { plugins: directory.join("plugins"), ..Self::default() }
    }

    /// Adds a file, whose blocks replace those for the same host from earlier files.
    pub fn add(&mut self, body: &Body, file: &Path) {
        for (host, block) in labelled(body, "host") {
            let service = |id| labelled_values(block, "services").rfind(|(name, _)| *name == id);
            let api = service("tfe.v2").or_else(|| service("tfe.v2.1")).and_then(|(_, api)| {
                let discovery = format!("https://{host}/.well-known/terraform.json");
                Url::parse(&discovery).ok()?.join(api.text()?).ok()
            });
            self.apis.insert(comparable(host), api);
        }
        for (host, block) in labelled(body, "credentials") {
            if let Some(token) = values(block, "token").filter_map(Value::text).next_back() {
                let source = format!("`{}`", file.display());
                self.tokens.insert(comparable(host), (token.into(), source));
            }
        }
        for (name, block) in labelled(body, "credentials_helper") {
            let arguments = values(block, "args").find_map(Value::texts).unwrap_or_default();
            self.helper = Some(Helper { name: name.to_owned(), arguments });
        }
    }

    /// The server that a `host` block puts behind `host`.
    pub fn address_of(&self, host: &str) -> Option<&str> {
        let api = self.apis.get(&comparable(host))?.as_ref()?;
        api.as_str().trim_end_matches('/').strip_suffix("/api/v2")
    }

    /// The hosts whose blocks lead to `address`.
    pub fn aliases_of<'a>(&'a self, address: &'a Url) -> impl Iterator<Item = &'a str> {
        let wanted = address.as_str().trim_end_matches('/');
        self.apis.keys().map(String::as_str).filter(move |it| self.address_of(it) == Some(wanted))
    }

    pub fn written_token(&self, host: &str) -> Option<Found> {
        self.tokens.get(&comparable(host)).cloned()
    }

    /// The token for `host`: from the environment, else from a file, else from the credentials
    /// helper.
    pub fn token_for(&self, host: &str) -> Result<Option<Found>> {
        let stored = token_in_environment(host).or_else(|| self.written_token(host));
        let (None, Some(helper)) = (&stored, &self.helper) else { return Ok(stored) };
        let token = helper.token_for(&comparable(host), &self.plugins)?;
        Ok(token.map(|token| (token, format!("the credentials helper {:?}", helper.name))))
    }
}

/// The [`comparable`] host whose token a variable of this name holds.
pub fn host_of_token_variable(name: &str) -> Option<String> {
    Some(comparable(&name.strip_prefix("TF_TOKEN_")?.replace("__", "-").replace('_', ".")))
}

fn token_in_environment(host: &str) -> Option<Found> {
    std::env::vars_os().find_map(|(name, token)| {
        let (name, token) = (name.into_string().ok()?, token.into_string().ok()?);
        (host_of_token_variable(&name)? == comparable(host) && !token.is_empty())
            .then(|| (token.into(), name))
    })
}

/// The values of `key`, which the CLIs match in any letter case.
pub fn values<'a>(body: &'a Body, key: &'a str) -> impl DoubleEndedIterator<Item = &'a Value> {
    body.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

fn labelled_values<'a>(
    body: &'a Body,
    key: &'a str,
) -> impl DoubleEndedIterator<Item = (&'a str, &'a Value)> {
    let members = values(body, key).flat_map(Value::bodies).flatten();
    members.map(|(label, value)| (label.as_str(), value))
}

/// Each `key "label" { .. }`.
fn labelled<'a>(body: &'a Body, key: &'a str) -> impl Iterator<Item = (&'a str, &'a Body)> {
    labelled_values(body, key)
        .flat_map(|(label, value)| value.bodies().into_iter().map(move |block| (label, block)))
}
