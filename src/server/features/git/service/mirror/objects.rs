//! Git's objects: their ids, the files of a tree, and the contents of many blobs at once.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdout;
use tokio_util::io::SyncIoBridge;

use super::program::{Git, LOCAL_TIMEOUT, unavailable, within};
use crate::hcl::uses::Use;
use crate::server::base::{Failure, Result};

/// The whole name of a commit, a tree or a blob. It is safe as an argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ObjectId {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(Failure::invalid("a commit is named by its whole hash, as `git rev-parse` prints it"))
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    Program,
    Link,
    Submodule,
}

pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    pub id: ObjectId,
}

/// What is known of a blob's content.
pub enum Scan {
    Uses(Vec<Use>),
    Link(String),
}

/// The blobs that have been scanned, by id and file name. A link has no name here.
pub type Scans = HashMap<(ObjectId, String), Arc<Scan>>;

/// Every file of a commit or a tree, at any depth.
pub async fn entries(repository: &Path, tree: &ObjectId) -> Result<Vec<Entry>> {
    let listed = Git::new(repository, "ls-tree", &["-r", "-z", tree.as_str()]).run().await?;
    let entry = |line: &[u8]| {
        let (about, path) = line.split_at(memchr::memchr(b'\t', line)?);
        let about = str::from_utf8(about).ok()?;
        let kind = match about.split(' ').next()? {
            "100755" => Kind::Program,
            "120000" => Kind::Link,
            "160000" => Kind::Submodule,
            _ => Kind::File,
        };
        let id = about.rsplit(' ').next()?.parse().ok()?;
        Some(Entry { path: OsStr::from_bytes(&path[1..]).into(), kind, id })
    };
    Ok(listed.split(|&byte| byte == 0).filter_map(entry).collect())
}

/// The contents of blobs, in the order in which they were asked for.
pub struct Blobs(BufReader<SyncIoBridge<ChildStdout>>);

impl Blobs {
    /// Gives the next blob and its size to `read`, which need not read it all.
    pub fn next<T>(&mut self, read: impl FnOnce(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
        let mut header = String::new();
        self.0.read_line(&mut header).map_err(cut_short)?;
        let size = header.trim_end().split_once(" blob ").and_then(|(_, size)| size.parse().ok());
        let size = size.ok_or_else(|| cut_short(header.trim_end()))?;
        let mut content = (&mut self.0).take(size);
        let value = read(&mut content, size)?;
        io::copy(&mut content, &mut io::sink()).map_err(cut_short)?;
        // The line's end also shows that the content was whole.
        self.0.read_exact(&mut [0]).map_err(cut_short)?;
        Ok(value)
    }

    /// The next blob as text, or `None` if it is larger than `limit`.
    pub fn next_text(&mut self, limit: u64) -> Result<Option<String>> {
        self.next(|content, size| {
            if size > limit {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes).map_err(cut_short)?;
            Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
        })
    }
}

fn cut_short(cause: impl std::fmt::Display) -> Failure {
    unavailable(format!("`git cat-file` has failed: {cause}"))
}

/// Streams blobs from one process to `consume`, which runs on a thread where it may block.
pub async fn read_blobs<T: Send + 'static>(
    repository: &Path,
    ids: &[ObjectId],
    consume: impl FnOnce(&mut Blobs) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut git = Git::new(repository, "cat-file", &["--batch", "--buffer"]);
    git.command.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut process = git.start()?;
    let pipes = process.0.stdin.take().zip(process.0.stdout.take());
    let (mut input, output) = pipes.ok_or_else(|| cut_short("it has no pipes"))?;
    let list = String::from_iter(ids.iter().flat_map(|id| [id.as_str(), "\n"]));
    // If Git ends early, the reader says so.
    tokio::spawn(async move { input.write_all(list.as_bytes()).await });
    let mut blobs = Blobs(BufReader::with_capacity(64 << 10, SyncIoBridge::new(output)));
    let reading = tokio::task::spawn_blocking(move || consume(&mut blobs));
    within(LOCAL_TIMEOUT, "cat-file", async { reading.await.map_err(Failure::storage)? }).await
}
