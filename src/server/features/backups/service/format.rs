//! A backup is a tar of `about.json`, `outrider.db`, `blobs/` and an empty `end`, in that order.
//! Unpacked, it is a data directory.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cache::sha256_of;
use crate::problem::{Explain, Problem, Result};
use crate::server::base::Origin;

pub const FORMAT: u32 = 1;
pub const ABOUT: &str = "about.json";
pub const DATABASE: &str = "outrider.db";
pub const BLOBS: &str = "blobs/";
/// A tar that is cut between two entries looks whole.
pub const END: &str = "end";
/// How often a long answer sends something, so that no proxy gives it up.
pub const SIGN_OF_LIFE: Duration = Duration::from_secs(10);
const MAX_ABOUT_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub struct About {
    pub format: u32,
    pub made_at: Timestamp,
    pub version: String,
    pub database_sha256: String,
    /// The first workspaces whose current state could not be read.
    pub lacks_states_of: Vec<String>,
    #[serde(flatten)]
    pub origin: Origin,
}

impl About {
    pub fn parse(text: impl Read) -> Result<Self> {
        let about: Self = serde_json::from_reader(text.take(MAX_ABOUT_BYTES))?;
        if about.format != FORMAT {
            return Err(Problem::new(format!("it has format {}", about.format))
                .hint(format!("restore it with Outrider {} or later", about.version)));
        }
        Ok(about)
    }

    /// Whether `folder` is an unpacked backup, whose open runs may have been applied since.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(ABOUT).exists()
    }

    /// Makes sure that an unpacked backup is whole.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        if !folder.join(END).exists() {
            return Err(incomplete());
        }
        Self::parse(fs_err::File::open(folder.join(ABOUT))?)
    }

    /// Makes an unpacked backup an ordinary data directory.
    pub fn remove_from(folder: &Path) -> Result<()> {
        Ok(fs_err::remove_file(folder.join(ABOUT))?)
    }

    pub(super) fn verify(&self, folder: &Path) -> Result<()> {
        if sha256_of(fs_err::File::open(folder.join(DATABASE))?)? == self.database_sha256 {
            return Ok(());
        }
        Err(Problem::new("its database is damaged").hint("use another copy of the file"))
    }

    /// Reads what a backup says of itself, and makes sure that the file is whole.
    pub fn of_file(file: &Path) -> Result<Self> {
        let read = || {
            let mut archive = tar::Archive::new(fs_err::File::open(file)?);
            let mut about = None;
            for entry in archive.entries_with_seek()? {
                let entry = entry.map_err(|_| incomplete())?;
                if *entry.path_bytes() == *END.as_bytes() {
                    return about.ok_or_else(incomplete);
                } else if *entry.path_bytes() == *ABOUT.as_bytes() {
                    about = Some(Self::parse(entry)?);
                }
            }
            Err(incomplete())
        };
        read().explain(format_args!("cannot use `{}`", file.display()))
    }
}

pub fn incomplete() -> Problem {
    Problem::new("it is not a whole backup")
        .hint("give the file as `outrider backup` wrote it, without compression")
}
