//! The user's state file, locked and rewritten as the engine itself would.
//!
//! The lock is a POSIX one, which a process loses on closing any descriptor of the file. So all
//! access goes through one descriptor. The file is rewritten in place, since an engine that waits
//! for the lock would otherwise get it on a file that has been replaced.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, FlockOperation, fallocate, fcntl_lock};
use rustix::io::Errno;
use serde_json::json;

use crate::problem::{Explain, Problem, Result};
use crate::runner::{MAX_STATE_BYTES, StateCopy};

const BOM: &[u8] = b"\xef\xbb\xbf";
const CHUNK_BYTES: usize = 256 << 10;

pub struct StateFile {
    path: PathBuf,
    /// `None` for a plan without state.
    open: Mutex<Option<Open>>,
    locked: bool,
    created: bool,
}

struct Open {
    file: File,
    /// The serial last written. It keeps an abandoned checkpoint from overwriting the final state.
    written: Option<u64>,
}

impl StateFile {
    pub fn open(path: &Path, for_apply: bool) -> Result<Self> {
        let created = for_apply && !path.exists();
        let opened =
            File::options().read(true).write(for_apply).create(for_apply).mode(0o600).open(path);
        let file = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !for_apply => None,
            opened => Some(
                opened
                    .explain(format_args!("cannot open the state file `{}`", path.display()))
                    .hint("check the path given with --state")?,
            ),
        };
        let mut state =
            Self { path: path.to_owned(), open: Mutex::default(), locked: false, created };
        if let Some(file) = file.as_ref().filter(|_| for_apply) {
            state.lock(file)?;
        }
        state.open = Mutex::new(file.map(|file| Open { file, written: None }));
        Ok(state)
    }

    fn lock(&mut self, file: &File) -> Result<()> {
        match fcntl_lock(file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => {
                return Err(Problem::new(format!(
                    "the state file `{}` is locked by another process",
                    self.path.display()
                ))
                .hint("wait for the other plan or apply to end"));
            }
            locked => locked.explain(format_args!("cannot lock `{}`", self.path.display()))?,
        }
        self.locked = true;
        // An engine shows this to a user who runs into the lock.
        let info = json!({
            "ID": format!("outrider-{}", std::process::id()), "Operation": "OperationTypeApply",
            "Who": "outrider run", "Created": jiff::Timestamp::now(), "Path": self.path.to_string_lossy(),
        });
        let _ = std::fs::write(self.lock_info_path(), info.to_string());
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn backup_path(&self) -> PathBuf {
        self.path.with_added_extension("backup")
    }

    pub fn lock_info_path(&self) -> PathBuf {
        self.path.with_file_name(format!(
            ".{}.lock.info",
            self.path.file_name().unwrap_or_default().display()
        ))
    }

    /// Copies the state to `to`, and returns whether there was any.
    pub fn copy_to(&self, to: &Path) -> Result<bool> {
        let open = self.open.lock();
        let Some(Open { file, .. }) = open.as_ref() else { return Ok(false) };
        Ok(io::copy(&mut content(file)?, &mut create_private(to)?)? > 0)
    }

    /// The state, which is empty if there is none.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(Open { file, .. }) = self.open.lock().as_ref() {
            content(file)?.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Writes a recovered state. The earlier one, if any, gets a backup with the time in its name,
    /// as from the engine's `state` commands, since `backup_path` holds the state before the apply.
    pub fn restore(&self, state: &[u8]) -> Result<Option<PathBuf>> {
        let open = self.open.lock();
        let Open { file, .. } = open.as_ref().ok_or_else(|| Problem::new("it is not open"))?;
        let (old_size, now) = (file.metadata()?.len(), jiff::Timestamp::now().as_second());
        let backup =
            (old_size > 0).then(|| self.path.with_added_extension(format!("{now}.backup")));
        if let Some(backup) = &backup {
            copy_over(file, old_size, &create_private(backup)?)?;
        }
        reserve(file, state.len() as u64)?;
        file.write_all_at(state, 0)?;
        file.set_len(state.len() as u64)?;
        file.sync_all()?;
        Ok(backup)
    }

    pub fn replace(&self, state: &StateCopy) -> Result<()> {
        let mut open = self.open.lock();
        let Open { file, written } = open.as_mut().ok_or_else(|| Problem::new("it is not open"))?;
        if written.is_some_and(|serial| serial >= state.stamp.serial) {
            return Ok(());
        }
        let old_size = file.metadata()?.len();
        if written.is_none() && old_size > 0 {
            copy_over(file, old_size, &create_private(&self.backup_path())?)?;
        }
        reserve(file, state.size)?;
        copy_over(&state.file, state.size, file)?;
        *written = Some(state.stamp.serial);
        Ok(())
    }
}

impl Drop for StateFile {
    fn drop(&mut self) {
        if self.locked {
            let _ = std::fs::remove_file(self.lock_info_path());
            if self.created && self.path.symlink_metadata().is_ok_and(|file| file.len() == 0) {
                let _ = std::fs::remove_file(&self.path);
            }
        }
    }
}

/// Reads the file from its start, without a byte order mark.
fn content(mut file: &File) -> Result<io::Take<&File>> {
    if file.metadata()?.len() > MAX_STATE_BYTES {
        return Err(Problem::new(format!("it is larger than {} GiB", MAX_STATE_BYTES >> 30))
            .hint("split the configuration"));
    }
    let mut start = [0; BOM.len()];
    let has_bom = file.read_exact_at(&mut start, 0).is_ok() && start == BOM;
    file.seek(SeekFrom::Start(if has_bom { BOM.len() as u64 } else { 0 }))?;
    Ok(file.take(MAX_STATE_BYTES))
}

/// Reserves the space first, so that a full disk fails before the old state is touched.
fn reserve(file: &File, size: u64) -> Result<()> {
    match fallocate(file, FallocateFlags::KEEP_SIZE, 0, size) {
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn create_private(path: &Path) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.explain(format_args!("cannot create `{}`", path.display()))
}

fn copy_over(source: &File, size: u64, target: &File) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    for offset in (0..size).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..(size - offset).min(CHUNK_BYTES as u64) as usize];
        source.read_exact_at(chunk, offset)?;
        target.write_all_at(chunk, offset)?;
    }
    target.set_len(size)?;
    target.sync_all()
}
