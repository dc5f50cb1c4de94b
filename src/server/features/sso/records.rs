//! Trusts and login codes, as they are stored.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::id_type;
use crate::server::base::{TeamId, TokenId};

id_type!(TrustId, "trust");

/// Which identities of pipelines get a token of which team.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trust {
    pub id: TrustId,
    pub name: String,
    pub issuer: String,
    pub audience: String,
    /// Each claim must have this value. A value that ends in `*` stands for any that begins so.
    pub claims: BTreeMap<String, String>,
    pub team: TeamId,
    pub lifetime: Duration,
}

impl Trust {
    /// The first claim that `claims` lack, or have with another value.
    pub fn unmet_by(&self, claims: &Value) -> Option<&str> {
        let is_met = |name: &str, wanted: &str| {
            let given = match &claims[name] {
                Value::String(text) => text.clone(),
                other @ (Value::Bool(_) | Value::Number(_)) => other.to_string(),
                _ => return false,
            };
            wanted.strip_suffix('*').map_or(given == wanted, |start| given.starts_with(start))
        };
        self.claims
            .iter()
            .find(|(name, wanted)| !is_met(name, wanted))
            .map(|(name, _)| name.as_str())
    }
}

/// A person's consent that one CLI may fetch a token.
#[derive(Serialize, Deserialize)]
pub struct LoginCode {
    /// The token of the session in which they gave it.
    pub token: TokenId,
    pub challenge: String,
    pub redirect_uri: String,
    pub expires_at: Timestamp,
}
