//! OpenPGP signatures on a release's checksums.

use std::path::Path;
use std::time::{Duration, SystemTime};

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{Fingerprint, KeyDetails, Tag};

use crate::problem::{Explain, Problem, Result};
use crate::protocol::EngineKind;

const BLOCK_START: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const REPLACE_KEYS: &str =
    "if the maker has a new key, save it to a file and name that in OUTRIDER_SIGNING_KEYS";

/// The keys in a key file. One key may be there twice, from before and after its renewal.
pub struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    pub fn built_in(kind: EngineKind) -> Self {
        Self::parse(match kind {
            EngineKind::Terraform => include_bytes!("keys/hashicorp.asc"),
            EngineKind::Tofu => include_bytes!("keys/opentofu.asc"),
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let hint = "point OUTRIDER_SIGNING_KEYS at the output of `gpg --export --armor`";
        let keyring = Self::parse(&fs_err::read(path).hint(hint)?);
        if keyring.0.is_empty() {
            let message = format!("`{}` holds no OpenPGP public key", path.display());
            return Err(Problem::new(message).hint(hint));
        }
        Ok(keyring)
    }

    fn parse(file: &[u8]) -> Self {
        let keys_in = |block: &[u8]| match SignedPublicKey::from_reader_many(block) {
            Ok((keys, _)) => keys.map_while(Result::ok).collect(),
            Err(_) => Vec::new(),
        };
        // Split the file, because the parser stops at the end of the first armoured block.
        let text = String::from_utf8_lossy(file);
        let blocks = text.split(BLOCK_START).skip(1).map(|block| format!("{BLOCK_START}{block}"));
        if text.contains(BLOCK_START) {
            Self(blocks.flat_map(|block| keys_in(block.as_bytes())).collect())
        } else {
            Self(keys_in(file))
        }
    }

    /// Accepts a signature by a key that is not revoked, and had not expired when it signed. So a
    /// release stays valid after its key expires.
    pub fn verify(&self, data: &[u8], signatures: &[u8]) -> Result<()> {
        let signatures = DetachedSignature::from_reader_many(signatures).into_iter();
        let mut why = "no trusted key made it, or the checksums were changed";
        for signature in signatures.flat_map(|(all, _)| all.map_while(Result::ok)) {
            let signature = signature.signature;
            for (signer, valid_until) in self.0.iter().filter_map(|k| signer(k, &signature, data)) {
                let signed = signature.created().map_or_else(SystemTime::now, SystemTime::from);
                if self.0.iter().any(|key| revokes(key, &signer)) {
                    why = "the key that made it is revoked";
                } else if valid_until.is_some_and(|end| end < signed) {
                    why = "the key that made it had expired";
                } else {
                    return Ok(());
                }
            }
        }
        Err(Problem::new(format!("the signature on the release's checksums is not valid: {why}"))
            .hint(REPLACE_KEYS))
    }
}

/// The fingerprint and expiry of the primary key or subkey of `key` that made the signature.
fn signer(
    key: &SignedPublicKey,
    signature: &Signature,
    data: &[u8],
) -> Option<(Fingerprint, Option<SystemTime>)> {
    let primary = &key.primary_key;
    let subkey = key.public_subkeys.iter().find(|sub| signature.verify(&sub.key, data).is_ok());
    if subkey.is_none() {
        signature.verify(primary, data).ok()?;
    }
    let certifications = key.details.users.iter().flat_map(|user| {
        let is_own =
            |s: &&Signature| s.verify_certification(primary, Tag::UserId, &user.id).is_ok();
        user.signatures.iter().filter(is_own)
    });
    let direct = key.details.direct_signatures.iter().filter(|s| s.verify_key(primary).is_ok());
    let primary_end = expiry(primary, certifications.chain(direct));
    let Some(subkey) = subkey else { return Some((primary.fingerprint(), primary_end)) };
    subkey.verify_bindings(primary).ok()?;
    let subkey_end = expiry(&subkey.key, subkey.signatures.iter());
    Some((subkey.key.fingerprint(), primary_end.into_iter().chain(subkey_end).min()))
}

/// When a key expires, according to its newest self-signature.
fn expiry<'a>(
    key: &impl KeyDetails,
    self_signatures: impl Iterator<Item = &'a Signature>,
) -> Option<SystemTime> {
    let newest = self_signatures.max_by_key(|signature| signature.created())?;
    let lifetime = Duration::from_secs(newest.key_expiration_time()?.as_secs()?.into());
    Some(SystemTime::from(key.created_at()) + lifetime)
}

fn revokes(key: &SignedPublicKey, signer: &Fingerprint) -> bool {
    let is_revocation = |s: &Signature| s.typ() == Some(SignatureType::SubkeyRevocation);
    let is_revoked = |sub: &SignedPublicSubKey| sub.signatures.iter().any(is_revocation);
    let wholly = !key.details.revocation_signatures.is_empty();
    let mut subkeys = key.public_subkeys.iter().filter(|sub| sub.key.fingerprint() == *signer);
    (wholly && key.fingerprint() == *signer) || subkeys.any(|sub| wholly || is_revoked(sub))
}

#[cfg(test)]
mod tests;
