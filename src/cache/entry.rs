//! One cache entry: its `content/`, a `seal` file that shows it is complete, and small notes about
//! it.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::key_for;
use super::lock::Lock;
use crate::tree;

const CONTENT: &str = "content";
const SEAL: &str = "seal";

/// An entry that cannot be evicted while this value lives.
pub(crate) struct Entry {
    pub(super) dir: PathBuf,
    pub(super) lock: Lock,
}

impl Entry {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn content(&self) -> PathBuf {
        self.dir.join(CONTENT)
    }

    /// Puts the entry last in line for eviction.
    pub fn mark_used(&self) {
        self.lock.touch();
    }

    /// Adds a small file beside the content. Readers see all of it or nothing.
    pub fn write_note(&self, name: &str, note: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(note)?;
        file.as_file().set_permissions(Permissions::from_mode(0o444))?;
        file.as_file().sync_all()?;
        Ok(file.persist(self.dir.join(name)).map(drop)?)
    }

    /// Makes the content read-only and durable, and writes its size and a hash of its listing to
    /// the seal.
    pub(super) fn seal(&self) -> io::Result<()> {
        for entry in tree::walk(&self.content()) {
            let entry = entry?;
            let (path, found) = (entry.path(), entry.metadata()?);
            let mode = match found.permissions().mode() & 0o100 {
                _ if found.is_dir() => 0o755,
                0 => 0o444,
                _ => 0o555,
            };
            fs_err::set_permissions(path, Permissions::from_mode(mode))?;
            if found.is_file() {
                fs_err::File::open(path)?.sync_all()?;
            }
        }
        self.write_note(SEAL, outline(&self.dir)?.as_bytes())?;
        fs_err::set_permissions(&self.dir, Permissions::from_mode(0o755))
    }
}

/// Whether the entry in `dir` still has the names, sizes and modes that it was sealed with. A crash
/// or a cleaner of old files may have removed some. The content is not hashed, which would cost
/// each run seconds.
pub(super) fn is_whole(dir: &Path) -> bool {
    let seal = std::fs::read_to_string(dir.join(SEAL));
    seal.is_ok_and(|seal| outline(dir).is_ok_and(|outline| outline == seal))
}

pub(super) fn size_of(dir: &Path) -> u64 {
    let seal = std::fs::read_to_string(dir.join(SEAL)).unwrap_or_default();
    seal.split(' ').next().and_then(|size| size.parse().ok()).unwrap_or(0)
}

/// The content's size in bytes, then a hash of its listing.
fn outline(dir: &Path) -> io::Result<String> {
    let (mut total, mut listing) = (0, Vec::new());
    for entry in tree::walk(&dir.join(CONTENT)) {
        let entry = entry?;
        let (path, found) = (entry.path(), entry.metadata()?);
        let size = if found.is_file() { found.len() } else { 0 };
        let name = path.strip_prefix(dir).unwrap_or(path).display();
        listing.push(format!("{name} {size} {:o}", found.permissions().mode() & 0o777));
        total += size;
    }
    listing.sort();
    Ok(format!("{total} {}\n", key_for(&listing.join("\n"))))
}

/// Removes an entry, even one whose directories have lost their permissions.
pub(super) fn remove(dir: &Path) {
    match tree::remove(dir) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(%error, "cannot clean the cache");
        }
        _ => {}
    }
}
