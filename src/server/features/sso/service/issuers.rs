//! Asks an issuer for its endpoints and keys, and verifies the identities that it has signed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::future::BoxFuture;
use openidconnect::core::{
    CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreJwsSigningAlgorithm as Algorithm,
};
use openidconnect::{
    AsyncHttpClient, AuthUrl, ClientId, HttpRequest, HttpResponse, IssuerUrl, Nonce, TokenUrl,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use url::{Host, Url};

use crate::net::{Network, read_body, send};
use crate::problem::Problem;
use crate::server::base::{Failure, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MAX_URL_BYTES: usize = 1024;
/// An answer or a failure is kept this long, so that strangers cannot make the server flood an issuer.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// What an issuer says of itself. One that only signs pipelines' identities has no endpoints.
#[derive(Deserialize)]
pub struct Issuer {
    pub issuer: IssuerUrl,
    pub authorization_endpoint: Option<AuthUrl>,
    pub token_endpoint: Option<TokenUrl>,
    jwks_uri: String,
    #[serde(skip)]
    pub keys: CoreJsonWebKeySet,
}

type Lookup = Option<(Instant, Result<Arc<Issuer>, String>)>;

/// The issuers that an operator has named, each as it last answered.
pub struct Issuers {
    network: Network,
    known: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Lookup>>>>,
}

/// Issuers differ in whether they end their own name with a slash.
pub fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

fn require_tls(address: &str) -> Result<(), Problem> {
    let is_safe = |url: Url| match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        ("http", Some(Host::Domain(name))) => name == "localhost",
        _ => false,
    };
    if address.len() <= MAX_URL_BYTES && Url::parse(address).is_ok_and(is_safe) {
        return Ok(());
    }
    Err(Problem::new(format!("{address:.100} is no https:// URL, and not on this machine")))
}

impl Issuers {
    pub fn new(network: Network) -> Self {
        Self { network, known: Mutex::default() }
    }

    fn client(&self) -> Result<reqwest::Client, Problem> {
        Ok(self
            .network
            .builder()?
            .redirect(reqwest::redirect::Policy::none())
            .timeout(TIMEOUT)
            .build()?)
    }

    pub async fn get(&self, issuer: &str) -> Result<Arc<Issuer>> {
        let slot = self.known.lock().entry(issuer.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        let (_, found) = match slot.take().filter(|(time, _)| time.elapsed() < FRESH_FOR) {
            Some(fresh) => slot.insert(fresh),
            None => {
                let found =
                    self.discover(issuer).await.map_err(|problem| problem.message().to_owned());
                slot.insert((Instant::now(), found.map(Arc::new)))
            }
        };
        found.clone().map_err(|cause| {
            Failure::invalid(format!(
                "the issuer {issuer} cannot be used: {cause}; check its URL, and that it is up"
            ))
        })
    }

    async fn discover(&self, name: &str) -> Result<Issuer, Problem> {
        let client = self.client()?;
        let address = format!("{}/.well-known/openid-configuration", name.trim_end_matches('/'));
        let issuer: Issuer = fetch(&client, &address).await?;
        if !is_same_issuer(&issuer.issuer, name) {
            return Err(Problem::new(format!("it calls itself {:.200}", issuer.issuer.as_str())));
        }
        issuer.token_endpoint.iter().try_for_each(|endpoint| require_tls(endpoint))?;
        issuer.authorization_endpoint.iter().try_for_each(|endpoint| require_tls(endpoint))?;
        Ok(Issuer { keys: fetch(&client, &issuer.jwks_uri).await?, ..issuer })
    }
}

/// Sends the requests that the OpenID Connect library makes.
impl<'a> AsyncHttpClient<'a> for Issuers {
    type Error = std::io::Error;
    type Future = BoxFuture<'a, std::io::Result<HttpResponse>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let call = async move {
            let answer = self.client()?.execute(request.try_into()?).await?;
            let mut response = http::Response::new(Vec::new());
            (*response.status_mut(), *response.headers_mut()) =
                (answer.status(), answer.headers().clone());
            *response.body_mut() = read_body(answer, MAX_ANSWER_BYTES).await?;
            Ok::<_, Problem>(response)
        };
        Box::pin(async {
            call.await.map_err(|problem| std::io::Error::other(problem.message().to_owned()))
        })
    }
}

async fn fetch<T: DeserializeOwned>(client: &reqwest::Client, address: &str) -> Result<T, Problem> {
    require_tls(address)?;
    let answer = read_body(send(client.get(address)).await?, MAX_ANSWER_BYTES).await?;
    serde_json::from_slice(&answer)
        .map_err(|_| Problem::new(format!("{address} is not what OpenID Connect describes")))
}

/// The claims of an identity, which nobody has verified yet.
pub fn unverified_claims(identity: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(identity.split('.').nth(1)?).ok()?).ok()
}

impl Issuer {
    /// Checks the signature, the issuer, the audience, the expiry and any nonce. Returns the claims.
    pub fn verify(&self, identity: &str, audience: &str, nonce: Option<&Nonce>) -> Result<Value> {
        let refusal =
            |cause: String| Failure::invalid(format!("the identity is not valid: {cause:.300}"));
        let verifier = CoreIdTokenVerifier::new_public_client(
            ClientId::new(audience.to_owned()),
            self.issuer.clone(),
            self.keys.clone(),
        )
        .set_allowed_algs([
            Algorithm::RsaSsaPkcs1V15Sha256,
            Algorithm::RsaSsaPkcs1V15Sha384,
            Algorithm::RsaSsaPkcs1V15Sha512,
            Algorithm::RsaSsaPssSha256,
            Algorithm::EcdsaP256Sha256,
            Algorithm::EcdsaP384Sha384,
            Algorithm::EdDsa,
        ]);
        let token: CoreIdToken =
            identity.parse().map_err(|_| refusal("it is no ID token".to_owned()))?;
        let verified = match nonce {
            Some(nonce) => token.claims(&verifier, nonce),
            None => token.claims(&verifier, |_: Option<&Nonce>| Ok(())),
        };
        verified.map_err(|error| refusal(error.to_string()))?;
        unverified_claims(identity).ok_or_else(|| refusal("its claims cannot be read".to_owned()))
    }
}
