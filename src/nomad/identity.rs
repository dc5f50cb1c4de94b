//! Checks a workload identity.

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use crate::problem::{Problem, Result};
use crate::protocol::Secret;

/// Requiring this audience keeps an identity that was made for another service from being used
/// here.
pub const AUDIENCE: &str = "outrider";

/// The allocation to which Nomad issued `identity`.
///
/// The caller must check that the allocation still runs, because an identity without a `ttl` never
/// expires.
pub fn allocation_of(identity: &Secret, keys: &JwkSet) -> Result<String> {
    #[derive(Deserialize)]
    struct Claims {
        nomad_allocation_id: String,
    }
    let token = identity.expose().trim();
    let key = jsonwebtoken::decode_header(token)?.kid.and_then(|id| keys.find(&id));
    let key = key.ok_or_else(|| Problem::new("no key of this cluster signed it"))?;
    let mut rules = Validation::new(Algorithm::RS256);
    rules.set_audience(&[AUDIENCE]);
    rules.set_required_spec_claims(&["aud"]);
    let token = jsonwebtoken::decode::<Claims>(token, &DecodingKey::from_jwk(key)?, &rules)?;
    Ok(token.claims.nomad_allocation_id)
}
