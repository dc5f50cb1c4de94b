//! RS256, the one algorithm that every cloud's verifier takes.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::protocol::Secret;
use crate::server::base::{Failure, Result};

/// The halves of a key are in base64url.
#[derive(Clone, Serialize, Deserialize)]
pub struct PublicKey {
    modulus: String,
    exponent: String,
}

#[derive(Serialize, Deserialize)]
pub struct PrivateKey {
    pub public: PublicKey,
    pkcs8: Secret,
}

impl PublicKey {
    /// Its thumbprint, by RFC 7638.
    pub fn id(&self) -> String {
        let Self { modulus, exponent } = self;
        BASE64
            .encode(Sha256::digest(format!(r#"{{"e":"{exponent}","kty":"RSA","n":"{modulus}"}}"#)))
    }

    pub fn jwk(&self) -> Value {
        json!({
            "kty": "RSA", "use": "sig", "alg": "RS256",
            "kid": self.id(), "n": self.modulus, "e": self.exponent,
        })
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

    /// A JSON Web Token.
    pub fn sign(&self, claims: &Value) -> Result<Secret> {
        let pkcs8 = BASE64.decode(self.pkcs8.expose()).map_err(Failure::storage)?;
        let pair = KeyPair::from_pkcs8(&pkcs8).map_err(Failure::storage)?;
        let header = json!({"typ": "JWT", "alg": "RS256", "kid": self.public.id()});
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; pair.public_modulus_len()];
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(Failure::storage)?;
        Ok(format!("{signed}.{}", BASE64.encode(signature)).into())
    }
}
