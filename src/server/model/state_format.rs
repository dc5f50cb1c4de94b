//! Which stored states the server can look into. One that it cannot is never taken for empty.

use serde::de::IgnoredAny;

use crate::server::base::Failure;

/// The `code` of an error about a state that is whole, and that only an engine can read.
pub const STATE_OPAQUE: &str = "state-opaque";
const KNOWN_VERSION: u64 = 4;

/// Why a state cannot be read. The message never quotes the file, which holds secrets.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is encrypted by OpenTofu")]
    Encrypted,
    #[error("its format is not version {KNOWN_VERSION}")]
    OtherVersion,
    #[error("it does not have the shape of a version {KNOWN_VERSION} state at line {0}")]
    Malformed(usize),
    #[error("the server's storage did not deliver it")]
    Storage(Failure),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        if error.is_io() {
            Self::Storage(Failure::storage(error))
        } else {
            Self::Malformed(error.line())
        }
    }
}

/// Fails unless a file with this `version` and `encrypted_data` is one that the server can read.
pub fn check_format(version: Option<u64>, encrypted: Option<IgnoredAny>) -> Result<(), Unreadable> {
    match (version, encrypted) {
        (_, Some(_)) => Err(Unreadable::Encrypted),
        (Some(KNOWN_VERSION), None) => Ok(()),
        (_, None) => Err(Unreadable::OtherVersion),
    }
}
