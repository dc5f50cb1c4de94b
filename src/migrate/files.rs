//! The files that pass through this machine on their way here.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use crate::client::Api;
use crate::net::{Repeat, send, with_file_body, with_retries};
use crate::problem::{Explain, Result};

/// A file without a name, so that an interruption leaves no state on the disk, and a path that
/// leads this process to it.
pub(super) fn nameless_file() -> Result<(File, PathBuf)> {
    let file = tempfile::tempfile().explain("cannot make a temporary file")?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok((file, path.into()))
}

/// Sends an archive to a signed URL. The inner error is this server's refusal of the archive.
pub(super) async fn upload(api: &Api, url: &str, archive: File) -> Result<Result<()>> {
    let (size, archive) = (archive.metadata()?.len(), Arc::new(archive));
    let attempt = || send(with_file_body(api.http.put(url), archive.clone(), size));
    match with_retries(api.patience, Repeat::Idempotent, attempt).await {
        Ok(_) => Ok(Ok(())),
        Err(error) if error.refuses_content() => Ok(Err(error.problem)),
        Err(error) => Err(error.problem),
    }
}
