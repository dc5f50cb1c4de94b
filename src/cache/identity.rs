//! Telling that a file has not changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// A text that changes with any write to the file or replacement of it, since no program can set a
/// file's change time.
pub(crate) fn identity_of(file: &Metadata) -> String {
    let (device, inode, size) = (file.dev(), file.ino(), file.len());
    format!("{device}:{inode}:{size}:{}.{}", file.ctime(), file.ctime_nsec())
}
