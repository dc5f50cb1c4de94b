//! Telling that a file has not changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// Differs after any write to the file and any replacement of it: no program can set a change time.
pub(crate) fn identity_of(file: &Metadata) -> String {
    let (device, inode, size) = (file.dev(), file.ino(), file.len());
    format!("{device}:{inode}:{size}:{}.{}", file.ctime(), file.ctime_nsec())
}
