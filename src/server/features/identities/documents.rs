//! The issuer and its keys, as verifiers and operators see them.

use jiff::Timestamp;
use serde::Serialize;

use super::service::{CLAIMS, IdentityKey};
use crate::server::http::jsonapi::Resource;

pub const KEYS_PATH: &str = "/.well-known/jwks";
const ALGORITHM: &str = "RS256";

/// The provider metadata of OpenID Connect Discovery.
#[derive(Serialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    response_types_supported: &'static [&'static str],
    subject_types_supported: &'static [&'static str],
    id_token_signing_alg_values_supported: &'static [&'static str],
    scopes_supported: &'static [&'static str],
    claims_supported: &'static [&'static str],
}

impl Discovery {
    pub fn new(issuer: &str) -> Self {
        Self {
            issuer: issuer.to_owned(),
            jwks_uri: format!("{issuer}{KEYS_PATH}"),
            response_types_supported: &["id_token"],
            subject_types_supported: &["public"],
            id_token_signing_alg_values_supported: &[ALGORITHM],
            scopes_supported: &["openid"],
            claims_supported: &CLAIMS,
        }
    }
}

/// A JSON Web Key Set, by RFC 7517.
#[derive(Serialize)]
pub struct KeySet {
    keys: Vec<WebKey>,
}

#[derive(Serialize)]
struct WebKey {
    kty: &'static str,
    #[serde(rename = "use")]
    purpose: &'static str,
    alg: &'static str,
    kid: String,
    n: String,
    e: String,
}

impl KeySet {
    pub fn new(keys: Vec<IdentityKey>) -> Self {
        let web_key = |IdentityKey { public, .. }| WebKey {
            kty: "RSA",
            purpose: "sig",
            alg: ALGORITHM,
            kid: public.id(),
            n: public.modulus,
            e: public.exponent,
        };
        Self { keys: keys.into_iter().map(web_key).collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct KeyAttributes {
    status: &'static str,
    signing_since: Option<Timestamp>,
    published_until: Option<Timestamp>,
}

pub fn key_resource(key: &IdentityKey) -> Resource<KeyAttributes> {
    let attributes =
        KeyAttributes { status: key.status, signing_since: key.since, published_until: key.until };
    Resource::new("oidc-keys", key.public.id(), attributes)
}
