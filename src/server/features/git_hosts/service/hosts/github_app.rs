//! Signs in to GitHub as an App, and as its installation on a repository.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Api, Clients};
use super::interface::Made;
use crate::protocol::Secret;
use crate::server::base::{Failure, Result};
use crate::server::features::git_hosts::records::{Account, Connection};

/// A token lasts an hour. It is replaced early, so that it outlasts any fetch that begins with it.
const REUSE_TOKEN_FOR: Duration = Duration::from_secs(15 * 60);

pub struct App<'a> {
    pub clients: &'a Clients,
    pub connection: &'a Connection,
    pub id: u64,
    pub key: &'a Secret,
}

impl App<'_> {
    fn api(&self) -> Result<Api> {
        let now = Timestamp::now().as_second();
        // GitHub allows ten minutes, by a clock that may differ from this one.
        let claims = json!({"iss": self.id.to_string(), "iat": now - 60, "exp": now + 8 * 60});
        let signed = EncodingKey::from_rsa_pem(self.key.expose().as_bytes())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
            .map_err(|_| {
                Failure::invalid("`private-key` is the App's RSA key in PEM, as GitHub gives it")
            })?;
        let api = self.clients.api(&self.connection.api_url, signed.into())?;
        Ok(api.called_by(self.connection.id.as_str()))
    }

    pub async fn account(&self) -> Result<Account> {
        #[derive(Deserialize)]
        struct Described {
            slug: String,
        }
        let Described { slug } = self.api()?.get("/app").await?;
        Ok(Account { id: format!("app-{}", self.id), name: format!("{slug}[bot]") })
    }

    /// The token is not narrowed to the repository, since its submodules are fetched with it too.
    pub async fn installation_api(&self, identifier: &str) -> Result<Api> {
        #[derive(Deserialize)]
        struct Issued {
            token: Secret,
        }
        let owner = identifier.split('/').next().unwrap_or_default();
        let caller = format!("{} {} {owner}", self.connection.id, self.id);
        let kept = {
            let mut tokens = self.clients.app_tokens.lock();
            tokens.retain(|_, (_, made)| made.elapsed() < REUSE_TOKEN_FOR);
            tokens.get(&caller).map(|(token, _)| token.clone())
        };
        let token = match kept {
            Some(token) => token,
            None => {
                let api = self.api()?;
                let Made { id } = api.get(&format!("/repos/{identifier}/installation")).await?;
                let path = format!("/app/installations/{id}/access_tokens");
                let Issued { token } = api.send(Method::POST, &path, json!({})).await?;
                let entry = (token.clone(), Instant::now());
                self.clients.app_tokens.lock().insert(caller.clone(), entry);
                token
            }
        };
        Ok(self.clients.api(&self.connection.api_url, token)?.called_by(&caller))
    }
}
