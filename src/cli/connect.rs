//! The flags that say which server a command talks to.

use std::path::PathBuf;

use super::input::read_value;
use super::network::network;
use super::settings::text;
use crate::client::{Api, DEFAULT_HOST, addresses_of, locate};
use crate::net::Network;
use crate::problem::Result;
use crate::protocol::Secret;

const DEFAULT_ORGANIZATION: &str = "default";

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

/// The server settings from a folder's `cloud` or `backend` block. Flags and variables take
/// precedence.
#[derive(Default)]
pub(super) struct Defaults {
    pub hostname: Option<String>,
    pub organization: Option<String>,
    /// The block's token and where it came from. It is sent only to `hostname`.
    pub token: Option<(Secret, String)>,
    /// Whether to fall back to the default server if there is no token for `hostname`.
    pub is_optional: bool,
}

impl ServerArgs {
    #[cfg(feature = "server")]
    pub(super) fn names_a_server(&self) -> bool {
        self.address.is_some()
    }

    pub(super) fn network(&self) -> Network {
        network(self.ca_file.clone())
    }

    pub fn connect(self) -> Result<Api> {
        self.connect_with(Defaults::default())
    }

    /// Uses the default organization if the block names one that this server lacks, as a block
    /// written for another control plane does.
    pub(super) async fn fall_back_to_default_organization(&self, api: &mut Api) {
        if self.organization.is_none()
            && api.organization != DEFAULT_ORGANIZATION
            && api.read(&["organizations", &api.organization]).await.is_err()
            && api.read(&["organizations", DEFAULT_ORGANIZATION]).await.is_ok()
        {
            api.organization = DEFAULT_ORGANIZATION.to_owned();
        }
    }

    pub(super) fn connect_with(&self, defaults: Defaults) -> Result<Api> {
        let organization = self.organization.clone().or(defaults.organization);
        let organization = organization.unwrap_or_else(|| DEFAULT_ORGANIZATION.to_owned());
        let token = match &self.token_file {
            Some(file) => Some((read_value(Some(file))?, format!("`{}`", file.display()))),
            None => text("TFE_TOKEN").map(|token| (token.into(), "TFE_TOKEN".to_owned())),
        };
        // A repository must not be able to send a pipeline's token to a host of its choice.
        let is_trusted = |host: &String| {
            (token.is_none() && host != DEFAULT_HOST) || !addresses_of(host).is_empty()
        };
        let hostname = defaults.hostname.filter(|host| self.address.is_none() && is_trusted(host));
        let address = self.address.clone().or_else(|| text("TF_CLOUD_HOSTNAME"));
        let usual = || locate(address.as_deref(), token.clone());
        let server = match hostname.map(|it| locate(Some(&it), token.clone().or(defaults.token))) {
            Some(Err(problem)) if defaults.is_optional => usual().map_err(|_| problem)?,
            Some(found) => found?,
            None => usual()?,
        };
        Ok(Api::new(self.network().client_for_tokens()?, server, organization))
    }
}
