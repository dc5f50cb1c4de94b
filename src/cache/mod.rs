//! The node's cache of engines and providers (`docs/reference/cache.md`), shared by all agents on it.

mod download;
mod engine;
mod entry;
mod identity;
mod index;
mod lock;
mod signature;
mod store;
mod versions;

pub use engine::{CachedEngine, EngineSources, fetch_engine};
pub(crate) use engine::{cached_releases, published_releases};
pub(crate) use entry::Entry;
pub(crate) use identity::identity_of;
pub use store::Cache;
pub(crate) use store::{Bucket, Draft};
pub use versions::KnownVersion;

use sha2::{Digest, Sha256};

/// The engines' name for this machine's system and processor.
pub(crate) fn platform() -> String {
    let processor = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("linux_{processor}")
}

/// A hash of `text` that is safe as a file name.
pub(crate) fn key_for(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

pub(crate) fn sha256_of(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 128 << 10]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
