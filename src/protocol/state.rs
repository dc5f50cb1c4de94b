//! What identifies one version of a state file.

use std::io::{BufReader, Read};

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

pub const MAX_STATE_BYTES: u64 = 1 << 30;
/// The `code` of the error with which the server says that it kept an upload, but not as current.
pub const STATE_SET_ASIDE: &str = "state-set-aside";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateStamp {
    pub lineage: String,
    pub serial: u64,
    /// The MD5 of the whole file, in hex, as the state API wants it.
    pub md5: String,
}

/// Why a state cannot be read. The error gives a line number and never quotes the file, which holds
/// secrets.
#[derive(Debug, thiserror::Error)]
pub enum BadState {
    #[error("not a whole state file with a `lineage` and a `serial` (line {0})")]
    Malformed(usize),
    #[error(transparent)]
    Unreadable(std::io::Error),
}

impl StateStamp {
    /// Checks in constant memory that `state` is one whole state file.
    pub fn read(state: impl Read) -> Result<Self, BadState> {
        #[derive(Deserialize)]
        struct Header {
            lineage: String,
            serial: u64,
        }
        let mut hashed = Hashed { inner: state, md5: Md5::new() };
        let reader = BufReader::with_capacity(64 << 10, &mut hashed);
        let Header { lineage, serial } = serde_json::from_reader(reader).map_err(|error| {
            if error.is_io() {
                BadState::Unreadable(error.into())
            } else {
                BadState::Malformed(error.line())
            }
        })?;
        Ok(Self { lineage, serial, md5: hex::encode(hashed.md5.finalize()) })
    }
}

struct Hashed<R> {
    inner: R,
    md5: Md5,
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.md5.update(&buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_truncation_of_a_state_passes_for_one() {
        let state = br#"{"version":4,"serial":7,"lineage":"l","resources":[{"a":[1]}]}"#;
        let stamp = StateStamp::read(&state[..]).unwrap();
        assert_eq!((stamp.serial, stamp.lineage.as_str()), (7, "l"));
        assert_eq!(stamp.md5, hex::encode(Md5::digest(state)));
        for length in 0..state.len() {
            assert!(StateStamp::read(&state[..length]).is_err(), "{length} bytes passed");
        }
    }
}
