//! RS256, the one algorithm that every cloud's verifier takes.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::protocol::Secret;
use crate::server::base::{Failure, Result};

/// An RSA public key, with its modulus and exponent in base64url.
#[derive(Clone, Serialize, Deserialize)]
pub struct PublicKey {
    pub modulus: String,
    pub exponent: String,
}

#[derive(Serialize, Deserialize)]
pub struct PrivateKey {
    pub public: PublicKey,
    pkcs8: Secret,
}

impl PublicKey {
    /// Returns the key's thumbprint, as RFC 7638 defines it.
    pub fn id(&self) -> String {
        let Self { modulus, exponent } = self;
        BASE64
            .encode(Sha256::digest(format!(r#"{{"e":"{exponent}","kty":"RSA","n":"{modulus}"}}"#)))
    }
}

impl PrivateKey {
    pub async fn generate() -> Result<Self> {
        let generate = || {
            let pair = KeyPair::generate(KeySize::Rsa2048)?;
            let public = PublicKey {
                modulus: BASE64
                    .encode(pair.public_key().modulus().big_endian_without_leading_zero()),
                exponent: BASE64
                    .encode(pair.public_key().exponent().big_endian_without_leading_zero()),
            };
            let pkcs8 = BASE64.encode(pair.as_der()?.as_ref()).into();
            Ok::<_, aws_lc_rs::error::Unspecified>(Self { public, pkcs8 })
        };
        let generated = tokio::task::spawn_blocking(generate).await;
        generated.map_err(Failure::storage)?.map_err(Failure::storage)
    }

    /// Makes a JSON Web Token.
    pub fn sign(&self, claims: &Value) -> Result<Secret> {
        // The library reads PKCS #8 only as PEM.
        let der = BASE64.decode(self.pkcs8.expose()).map_err(Failure::storage)?;
        let pem = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
            BASE64_STANDARD.encode(der)
        );
        let key = EncodingKey::from_rsa_pem(pem.as_bytes()).map_err(Failure::storage)?;
        let header = Header { kid: Some(self.public.id()), ..Header::new(Algorithm::RS256) };
        jsonwebtoken::encode(&header, claims, &key).map(Secret::from).map_err(Failure::storage)
    }
}
