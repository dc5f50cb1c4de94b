//! Turns an uploaded archive into the one that is served. That holds only plain files, since the
//! engines unpack a link as an empty file.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{Stream, TryStreamExt};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio_util::io::ReaderStream;
use walkdir::WalkDir;

use super::manual::read_manual;
use crate::archive::{Links, for_each_entry, unpack};
use crate::hcl::module_files;
use crate::problem::{self, Explain, Problem};
use crate::protocol::EngineKind;
use crate::server::base::{Context, Failure, NewBlob, Result};
use crate::server::features::registry::records::Manual;

/// The limit for a module's archive, and for its files together.
pub const MAX_MODULE_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 20_000;

/// Bounds the scratch space and the threads that uploads take.
static UNPACKING: Semaphore = Semaphore::const_new(2);

pub struct Packed {
    pub archive: NewBlob,
    pub digest: String,
    pub manual: Manual,
}

pub async fn repack(
    context: &Context,
    upload: impl Stream<Item = Result<Bytes>>,
) -> Result<Packed> {
    let scratch = context.scratch_folder().map_err(Failure::storage)?;
    let received = scratch.path().join("upload");
    let mut file = tokio::fs::File::create(&received).await.map_err(Failure::storage)?;
    let mut upload = std::pin::pin!(upload);
    while let Some(chunk) = upload.try_next().await? {
        file.write_all(&chunk).await.map_err(Failure::storage)?;
    }
    file.flush().await.map_err(Failure::storage)?;

    let turn = UNPACKING.acquire().await;
    let work = tokio::task::spawn_blocking(move || {
        let (_turn, root) = (turn, scratch.path().join("module"));
        let files = unpack_module(&received, &root).map_err(|problem| {
            Failure::invalid(format!("the archive cannot be a module: {}", problem.message()))
        })?;
        let packed = pack(&root, &files, scratch.path()).map_err(Failure::storage)?;
        Ok::<_, Failure>((packed, read_manual(&root)?))
    });
    let ((archive, digest), manual) = work.await.map_err(Failure::storage)??;
    let bytes = ReaderStream::new(tokio::fs::File::from_std(archive)).map_err(Failure::storage);
    Ok(Packed { archive: context.store.blobs().put(bytes).await?, digest, manual })
}

#[derive(Default)]
struct Tally {
    entries: usize,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, bytes: u64) -> problem::Result<()> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(bytes));
        if self.entries <= MAX_ENTRIES && self.bytes <= MAX_MODULE_BYTES {
            return Ok(());
        }
        Err(Problem::new(format!(
            "it has more than {MAX_ENTRIES} files and directories, or more than {} MiB",
            MAX_MODULE_BYTES >> 20
        )))
    }
}

/// Unpacks into `root`, and returns the files' relative paths in order, with links followed.
fn unpack_module(upload: &Path, root: &Path) -> problem::Result<Vec<PathBuf>> {
    let mut declared = Tally::default();
    for_each_entry(File::open(upload)?, |_, entry| declared.add(entry.size()))?;
    unpack(BufReader::new(File::open(upload)?), root, Links::InsideOnly)?;

    let (mut files, mut followed, mut has_code) = (Vec::new(), Tally::default(), false);
    let is_wanted = |entry: &walkdir::DirEntry| entry.file_name() != ".git";
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        let entry = entry.map_err(|error| {
            let link = error.path().and_then(|path| path.strip_prefix(root).ok());
            let link = link.unwrap_or(Path::new(""));
            Problem::new(format!("the link {link:?} leads nowhere, or in a circle"))
        })?;
        if entry.file_type().is_dir() {
            followed.add(0)?;
            has_code = has_code || is_module(entry.path())?;
        } else {
            followed.add(entry.metadata()?.len())?;
            files.push(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    if !has_code {
        return Err(Problem::new("it has no .tf file"));
    }
    let mut tops = Vec::from_iter(files.iter().filter_map(|path| path.iter().next()));
    tops.dedup();
    match tops[..] {
        [top] if top != "modules" && !is_module(root)? => Err(Problem::new(format!(
            "all of it is inside {top:?}; pack that directory's content, as with `tar -C DIR .`"
        ))),
        _ => Ok(files),
    }
}

fn is_module(directory: &Path) -> problem::Result<bool> {
    Ok(!module_files(directory, EngineKind::Tofu).explain("cannot read it")?.is_empty())
}

/// Returns the archive, and a digest that depends on nothing but the files' paths and contents.
fn pack(root: &Path, files: &[PathBuf], scratch: &Path) -> io::Result<(File, String)> {
    let gzip = GzEncoder::new(tempfile::tempfile_in(scratch)?, Compression::default());
    let (mut tar, mut digest) = (tar::Builder::new(gzip), Sha256::new());
    for path in files {
        let file = File::open(root.join(path))?;
        let (mut header, metadata) = (tar::Header::new_gnu(), file.metadata()?);
        header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
        digest.update([path.as_os_str().as_bytes(), b"\0", &metadata.len().to_be_bytes()].concat());
        tar.append_data(&mut header, path, Hashed(file, &mut digest))?;
    }
    let mut archive = tar.into_inner()?.finish()?;
    archive.rewind().map(|()| (archive, hex::encode(digest.finalize())))
}

/// Adds what is read to a digest.
struct Hashed<'a>(File, &'a mut Sha256);

impl io::Read for Hashed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1.update(&buffer[..*length]))
    }
}
