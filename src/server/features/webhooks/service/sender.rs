//! Signs one message and sends it once.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, redirect};
use sha2::Sha512;
use url::Url;

use super::destination::{PrivateAddress, PublicOnly, check_url, names_private_address};
use crate::net::{Network, tls_cause};
use crate::protocol::Secret;
use crate::server::base::{Result, Store};
use crate::server::features::webhooks::records::{Attempt, Webhook, WebhookId};

pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sender {
    network: Network,
    resolver: Arc<PublicOnly>,
    /// The clients are made at first use, since most servers have no webhook.
    to_anywhere: OnceLock<Client>,
    to_public: OnceLock<Client>,
}

/// The label under which a webhook's URL is sealed. Its token is sealed under the bare id.
pub fn url_label(id: &WebhookId) -> String {
    format!("{id}/url")
}

impl Sender {
    pub fn new(network: Network) -> Self {
        let resolver = Arc::new(PublicOnly::new(&network));
        Self { network, resolver, to_anywhere: OnceLock::new(), to_public: OnceLock::new() }
    }

    /// Sends `payload` once. A failure at the receiver is recorded in the attempt, and is not an
    /// error.
    pub async fn send(&self, store: &Store, webhook: &Webhook, payload: String) -> Result<Attempt> {
        let url = check_url(&store.read().unseal(&url_label(&webhook.id), &webhook.url)?)?;
        let token = store.read().unseal(webhook.id.as_str(), &webhook.token)?;
        let sent_at = Timestamp::now();
        let answer = self.post(url, webhook.may_be_private, &token, payload).await;
        let code = answer.as_ref().ok().map(StatusCode::as_u16);
        let error = match answer {
            Ok(status) if status.is_success() => None,
            Ok(status) if status.is_redirection() => {
                Some(format!("the receiver answered {status}; give the URL that it redirects to"))
            }
            Ok(status) => Some(format!("the receiver answered {status}")),
            Err(cause) => Some(cause),
        };
        Ok(Attempt { sent_at, code, error })
    }

    async fn post(
        &self,
        url: Url,
        may_be_private: bool,
        token: &Secret,
        payload: String,
    ) -> Result<StatusCode, String> {
        let is_proxy = url.host_str().is_some_and(|host| self.resolver.is_proxy(host));
        if !may_be_private && (names_private_address(&url) || is_proxy) {
            return Err(PrivateAddress.to_string());
        }
        let mac = Hmac::<Sha512>::new_from_slice(token.expose().as_bytes());
        let signature = mac.expect("HMAC takes any key").chain_update(&payload).finalize();
        let request = (self.client(may_be_private)?.post(url))
            .header(CONTENT_TYPE, "application/json")
            .header("x-tfe-notification-signature", hex::encode(signature.into_bytes()))
            .body(payload);
        request.send().await.map(|answer| answer.status()).map_err(explain)
    }

    fn client(&self, may_be_private: bool) -> Result<&Client, String> {
        let kept = if may_be_private { &self.to_anywhere } else { &self.to_public };
        if let Some(client) = kept.get() {
            return Ok(client);
        }
        let builder = self.network.builder().map_err(|problem| problem.to_string())?;
        let builder = builder.redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let builder =
            if may_be_private { builder } else { builder.dns_resolver(self.resolver.clone()) };
        let client = builder.build().map_err(explain)?;
        Ok(kept.get_or_init(|| client))
    }
}

/// Describes the root cause of `error`, without the URL.
fn explain(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("the receiver did not answer within {} s", TIMEOUT.as_secs());
    }
    let error = error.without_url();
    let first: &(dyn Error + 'static) = &error;
    let cause =
        std::iter::successors(Some(first), |error| (*error).source()).last().unwrap_or(first);
    if matches!(
        tls_cause(&error),
        Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer))
    ) {
        return format!(
            "{cause}; if a private CA signed it, name that in the server's TFE_TLS_CA_BUNDLE_FILE"
        );
    }
    cause.to_string()
}
