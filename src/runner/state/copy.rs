//! Takes whole, checked copies of a state file that the engine keeps rewriting in place.
//!
//! The newest copy always lies in the rescue directory, so it outlives even a `kill -9`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::MAX_STATE_BYTES;
use crate::protocol::{RunId, StateStamp};
use crate::runner::job_source::StateCopy;
use crate::runner::rescued_files::Rescued;

/// The directories to try when the rescue directory is full or unwritable.
const SPARE_DIRECTORIES: [&str; 2] = ["/dev/shm", "/tmp"];

/// Where a rescued file may lie, in the order in which they are tried.
pub fn rescue_directories(rescue_dir: &Path) -> Vec<PathBuf> {
    [rescue_dir].into_iter().chain(SPARE_DIRECTORIES.map(Path::new)).map(Path::to_owned).collect()
}

/// The engines write the serial within this many bytes of the start.
const HEADER_BYTES: u64 = 4096;

pub enum Attempt {
    New(StateCopy),
    Unchanged,
    /// The file is empty, half written, or not this workspace's state.
    NotWhole,
}

pub struct Copier {
    directories: Vec<PathBuf>,
    run_id: RunId,
    initial: StateStamp,
    /// The last copy, and the digest of the file as the engine wrote it.
    last: Option<(StateCopy, String)>,
}

impl Copier {
    pub fn new(rescue_dir: &Path, run_id: &RunId, initial: StateStamp) -> Self {
        let directories = rescue_directories(rescue_dir);
        Self { directories, run_id: run_id.clone(), initial, last: None }
    }

    pub fn last(&self) -> Option<StateCopy> {
        self.last.as_ref().map(|(copy, _)| copy.clone())
    }

    /// Whether the newest whole state is the one that the engine started from.
    pub fn is_as_before(&self) -> bool {
        self.last.as_ref().is_none_or(|(_, md5)| *md5 == self.initial.md5)
    }

    /// Copies `source` if it holds a complete state that is new. With `is_rewritten`, a state
    /// counts as new even if its serial is the initial one.
    pub fn try_copy(&mut self, source: &File, is_rewritten: bool) -> io::Result<Attempt> {
        let mut failure = io::Error::other("no directory to copy the state to");
        for directory in self.directories.clone() {
            match self.try_copy_in(&directory, source, is_rewritten) {
                Err(error) => failure = error,
                attempt => return attempt,
            }
        }
        Err(failure)
    }

    /// Uses the engine's own file as the copy. This is the last resort when no disk has room, and
    /// is safe only after the engine has ended.
    pub fn adopt(&mut self, mut source: File) -> Option<StateCopy> {
        source.rewind().ok()?;
        let stamp = self.stamp_of(&source).filter(|stamp| stamp.serial > self.initial.serial)?;
        Some(StateCopy {
            size: source.metadata().ok()?.len(),
            file: Arc::new(source),
            stamp,
            kept_at: None,
        })
    }

    fn try_copy_in(
        &mut self,
        directory: &Path,
        source: &File,
        is_rewritten: bool,
    ) -> io::Result<Attempt> {
        let version =
            |file: &File| file.metadata().map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
        let before @ (size, ..) = version(source)?;
        if size == 0 || size > MAX_STATE_BYTES {
            return Ok(Attempt::NotWhole);
        }
        let mut candidate = copy_to(directory, &[], source, 0)?;
        // A rewrite during the copy could splice two states into one that parses.
        if version(source)? != before {
            return Ok(Attempt::NotWhole);
        }
        let Some(mut stamp) = self.stamp_of(candidate.as_file()) else {
            return Ok(Attempt::NotWhole);
        };
        let written_md5 = stamp.md5.clone();
        let previous_serial = match &self.last {
            Some((_, md5)) if *md5 == written_md5 => return Ok(Attempt::Unchanged),
            Some((copy, _)) => copy.stamp.serial,
            None if written_md5 == self.initial.md5 => return Ok(Attempt::Unchanged),
            None if stamp.serial <= self.initial.serial && !is_rewritten => {
                return Ok(Attempt::Unchanged);
            }
            None => self.initial.serial,
        };
        // Raise the serial. The engine reuses one when a replacement brings the state back to how
        // it began, but a checkpoint without that resource may already be stored under it.
        if stamp.serial <= previous_serial {
            candidate =
                with_serial(directory, candidate.as_file(), previous_serial.saturating_add(1))?;
            let Some(raised) = self.stamp_of(candidate.as_file()) else {
                return Ok(Attempt::NotWhole);
            };
            stamp = raised;
        }

        let path = Rescued::State.path(directory, &self.run_id);
        let file = candidate.persist(&path)?;
        let copy = StateCopy {
            size: file.metadata()?.len(),
            file: Arc::new(file),
            stamp,
            kept_at: Some(path),
        };
        if let Some((older, _)) = self.last.replace((copy.clone(), written_md5))
            && older.kept_at != copy.kept_at
        {
            older.discard();
        }
        Ok(Attempt::New(copy))
    }

    fn stamp_of(&self, file: &File) -> Option<StateStamp> {
        StateStamp::read(file).ok().filter(|stamp| stamp.lineage == self.initial.lineage)
    }
}

/// Copies `source` to where it outlives the job. It is not parsed, since it may be encrypted.
pub fn rescue(rescue_dir: &Path, run_id: &RunId, source: &File) -> io::Result<PathBuf> {
    let keep_in = |directory: &Path| {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let path = Rescued::State.path(directory, run_id);
        copy_to(directory, &[], source, 0)?.persist(&path)?.sync_all().map(|()| path)
    };
    let spares = SPARE_DIRECTORIES.map(Path::new).into_iter();
    spares.fold(keep_in(rescue_dir), |kept, spare| kept.or_else(|_| keep_in(spare)))
}

/// A new file, readable by its owner only: `head`, then `source` from `offset` on.
fn copy_to(
    directory: &Path,
    head: &[u8],
    mut source: &File,
    offset: u64,
) -> io::Result<NamedTempFile> {
    let mut copy = tempfile::Builder::new().prefix(".state-").tempfile_in(directory)?;
    copy.write_all(head)?;
    source.seek(SeekFrom::Start(offset))?;
    io::copy(&mut source.take(MAX_STATE_BYTES + 1), copy.as_file_mut())?;
    copy.rewind()?;
    Ok(copy)
}

fn with_serial(directory: &Path, state: &File, serial: u64) -> io::Result<NamedTempFile> {
    let mut header = vec![0; HEADER_BYTES.min(state.metadata()?.len()) as usize];
    state.read_exact_at(&mut header, 0)?;
    let after = |from: usize, wanted: fn(&u8) -> bool| {
        header[from..].iter().position(wanted).map(|at| from + at)
    };
    let digits = memchr::memmem::find(&header, b"\"serial\"")
        .and_then(|key| after(key, u8::is_ascii_digit))
        .and_then(|start| Some(start..after(start, |byte| !byte.is_ascii_digit())?))
        .ok_or_else(|| io::Error::other("the state's serial is not at its start"))?;
    let head = [&header[..digits.start], serial.to_string().as_bytes()].concat();
    copy_to(directory, &head, state, digits.end as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(serial: u64, lineage: &str, resource: &str) -> String {
        format!(
            "{{\n  \"version\": 4,\n  \"serial\": {serial},\n  \"lineage\": \"{lineage}\",\n  \"resources\": [\"{resource}\"]\n}}\n"
        )
    }

    #[test]
    fn only_whole_states_are_kept_and_each_has_a_higher_serial() {
        let rescue = tempfile::tempdir().unwrap();
        let initial = StateStamp::read(state(8, "l", "a").as_bytes()).unwrap();
        let mut copier = Copier::new(rescue.path(), &"run-1".parse().unwrap(), initial);
        let mut try_copy = |text: &str| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(text.as_bytes()).unwrap();
            copier.try_copy(&file, false).unwrap()
        };
        let rescued = || fs_err::read_to_string(rescue.path().join("run-1.tfstate")).unwrap();

        assert!(matches!(try_copy(&state(8, "l", "a")), Attempt::Unchanged));
        assert!(matches!(try_copy(&state(9, "l", "")), Attempt::New(_)));
        for broken in ["", &state(10, "l", "b")[..40], &state(10, "other", "b")] {
            assert!(matches!(try_copy(broken), Attempt::NotWhole));
        }
        assert_eq!(rescued(), state(9, "l", ""));

        assert!(
            matches!(try_copy(&state(9, "l", "a")), Attempt::New(copy) if copy.stamp.serial == 10)
        );
        assert!(matches!(try_copy(&state(9, "l", "a")), Attempt::Unchanged));
        assert_eq!(rescued(), state(10, "l", "a"));
        assert_eq!(rescue.path().read_dir().unwrap().count(), 1);
    }
}
