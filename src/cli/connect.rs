//! The flags that say which server a command talks to.

use std::path::PathBuf;

use super::input::read_value;
use super::settings::setting;
use crate::client::{Api, locate};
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
    /// The organization
    #[arg(
        long,
        env = "OUTRIDER_ORGANIZATION",
        default_value = "default",
        value_name = "NAME",
        global = true
    )]
    organization: String,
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

impl ServerArgs {
    pub fn connect(self) -> Result<Api> {
        let token = match &self.token_file {
            Some(file) => Some((read_value(Some(file))?, format!("`{}`", file.display()))),
            None => text("TFE_TOKEN").map(|token| (token.into(), "TFE_TOKEN".to_owned())),
        };
        let address = self.address.or_else(|| text("TF_CLOUD_HOSTNAME"));
        let server = locate(address.as_deref(), token)?;
        Ok(Api::new(network(self.ca_file).client()?, server, self.organization))
    }
}
