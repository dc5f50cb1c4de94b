//! The identity provider that people sign in at.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::Secret;
use crate::server::base::{Db, Failure, Result, to_body};

/// It is kept among the keys, since it holds a secret.
const KEY: &str = "identity provider";

#[derive(Clone, Serialize, Deserialize)]
pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    /// Unset for a public client, which has only PKCE.
    pub client_secret: Option<Secret>,
    /// Those that are asked for besides `openid`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    /// Only members of one of these may sign in. `*` admits whomever the provider knows.
    pub admitted_groups: BTreeSet<String>,
    /// For how long a sign-in is believed.
    pub lifetime: Duration,
    /// Whether `terraform login` goes through the browser, and does not ask for a token.
    pub cli_login: bool,
}

impl Db {
    pub async fn identity_provider(&mut self) -> Result<Option<Provider>> {
        let Some(stored) = self.key(KEY).await? else { return Ok(None) };
        serde_json::from_str(stored.expose()).map_err(Failure::storage)
    }

    /// Reads the provider, and makes its other writers wait until this transaction ends.
    pub async fn lock_identity_provider(&mut self) -> Result<Option<Provider>> {
        self.exclusive(KEY).await?;
        self.identity_provider().await
    }

    pub async fn save_identity_provider(&mut self, provider: Option<&Provider>) -> Result<()> {
        self.replace_key(KEY, &to_body(&provider)?.into()).await
    }
}
