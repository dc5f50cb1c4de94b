//! The flags that say which server a command talks to.

use std::path::PathBuf;

use super::input::read_value;
use super::settings::setting;
use crate::client::{Api, DEFAULT_HOST, addresses_of, locate};
use crate::net::Network;
use crate::problem::Result;
use crate::protocol::Secret;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// The server's URL or host name [default: the one in the CLI configuration]
    #[arg(long, env = "TFE_ADDRESS", value_name = "URL", global = true)]
    address: Option<String>,
    /// A file that holds the token [default: TFE_TOKEN, then the CLI configuration]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// The organization [default: default]
    #[arg(long, env = "OUTRIDER_ORGANIZATION", value_name = "NAME", global = true)]
    organization: Option<String>,
    /// PEM certificates to trust besides the system's
    #[arg(long, env = "OUTRIDER_CA_FILE", value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
}

fn text(name: &str) -> Option<String> {
    setting(name).map(|value| value.to_string_lossy().into_owned())
}

/// The proxies that the environment names.
pub fn network(ca_file: Option<PathBuf>) -> Network {
    Network {
        https_proxy: text("HTTPS_PROXY").map(Secret::from),
        http_proxy: text("HTTP_PROXY").map(Secret::from),
        no_proxy: text("NO_PROXY"),
        ca_file,
    }
}

/// What a configuration says of its server, for whatever no flag or variable does.
#[derive(Default)]
pub(super) struct Defaults {
    pub hostname: Option<String>,
    pub organization: Option<String>,
    /// It is for `hostname` alone.
    pub token: Option<(Secret, String)>,
}

impl ServerArgs {
    pub fn connect(self) -> Result<Api> {
        self.connect_with(Defaults::default())
    }

    pub(super) fn organization(&self, defaults: &Defaults) -> String {
        let named = self.organization.as_deref().or(defaults.organization.as_deref());
        named.unwrap_or("default").to_owned()
    }

    pub(super) fn connect_with(&self, defaults: Defaults) -> Result<Api> {
        let organization = self.organization(&defaults);
        let token = match &self.token_file {
            Some(file) => Some((read_value(Some(file))?, format!("`{}`", file.display()))),
            None => text("TFE_TOKEN").map(|token| (token.into(), "TFE_TOKEN".to_owned())),
        };
        // A repository must not be able to send a pipeline's token to a host of its choice.
        let may_be_told = |host: &String| {
            (token.is_none() && host != DEFAULT_HOST) || !addresses_of(host).is_empty()
        };
        let hostname = defaults.hostname.filter(|host| self.address.is_none() && may_be_told(host));
        let token = token.or(defaults.token.filter(|_| hostname.is_some()));
        let address = self.address.clone().or(hostname).or_else(|| text("TF_CLOUD_HOSTNAME"));
        let server = locate(address.as_deref(), token)?;
        Ok(Api::new(network(self.ca_file.clone()).client()?, server, organization))
    }
}
