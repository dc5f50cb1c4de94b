//! Zips, checksums and signatures, as the makers of engines and providers publish them.

use std::io::{Cursor, Write};

use bytes::Bytes;
use pgp::composed::{DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::ser::Serialize;
use pgp::types::Password;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

pub const PROCESSOR: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Signer(SignedSecretKey);

impl Signer {
    pub fn new() -> Self {
        let mut key = SecretKeyParamsBuilder::default();
        key.key_type(KeyType::Ed25519Legacy).can_certify(true).can_sign(true);
        key.primary_user_id("Test releases".into());
        Self(key.build().unwrap().generate(rand_08::thread_rng()).unwrap())
    }

    pub fn public_key(&self) -> String {
        self.0.to_public_key().to_armored_string(Default::default()).unwrap()
    }

    pub fn sign(&self, text: &str) -> Vec<u8> {
        let (random, key, hash) =
            (rand_08::thread_rng(), &self.0.primary_key, HashAlgorithm::Sha256);
        DetachedSignature::sign_binary_data(random, key, &Password::empty(), hash, text.as_bytes())
            .unwrap()
            .to_bytes()
            .unwrap()
    }
}

/// Large files are stored, which saves the tests most of their time.
pub fn zip_of(files: &[(&str, &[u8])]) -> Bytes {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let mut options = SimpleFileOptions::default().unix_permissions(0o755);
        if content.len() > 1 << 20 {
            options = options.compression_method(zip::CompressionMethod::Stored);
        }
        zip.start_file(*name, options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner().into()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
