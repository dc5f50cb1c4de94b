//! Moves the backend's override file away while the engine evaluates the configuration, so that
//! `fileset` and `archive_file` find only the user's files.
//!
//! An apply takes its backend from the saved plan, and needs no override. A plan needs the file
//! until the engine has read the backend's block. The engine then opens the backend record that
//! `init` left, so a FIFO in the record's place holds it while the file is moved. An engine that
//! read the two in the other order would find that they differ, and refuse to plan.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, linkat, mkfifoat, renameat};

use crate::problem::{Explain, Result};
use crate::runner::session::{Command, Ended};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{open_directory, open_regular};
use crate::runner::workdir::{BACKEND_RECORD, DATA_DIR};

/// The smallest capacity of a pipe, so that writing the record never waits for the engine.
const MAX_RECORD_BYTES: u64 = 4096;

/// The override file, and where it is kept while hidden. It is moved by directory descriptor, since
/// run code may swap a directory for a link.
pub struct OverrideFile {
    module_dir: OwnedFd,
    name: String,
    aside: PathBuf,
}

impl OverrideFile {
    fn of(bench: &Workbench<'_>) -> Result<Option<Self>> {
        let Some(name) = bench.manifest.hidden_override.clone() else { return Ok(None) };
        let module_dir = open_directory(&bench.module_dir()?, Path::new(""))?;
        Ok(Some(Self { module_dir, name, aside: bench.workdir.real("override") }))
    }

    fn move_away(&self) -> io::Result<()> {
        Ok(renameat(&self.module_dir, &self.name, CWD, &self.aside)?)
    }

    /// Restores the file, which hooks and later engine commands need.
    pub fn put_back(self) -> Result<()> {
        renameat(CWD, &self.aside, &self.module_dir, &self.name)
            .explain("cannot put the backend's override file back")
    }
}

/// Hides the file for an apply, if it was hidden from the plan. `None` if it was not, or if a hook
/// has removed it.
pub fn move_away(bench: &Workbench<'_>) -> Result<Option<OverrideFile>> {
    Ok(OverrideFile::of(bench)?.filter(|file| file.move_away().is_ok()))
}

/// Runs the plan `command` with the file hidden. If it cannot be hidden, the manifest says so.
pub async fn plan_without(bench: &mut Workbench<'_>, command: Command) -> Result<Ended> {
    let record = read_record(&bench.module_dir()?);
    let (Some(file), Some(record)) = (OverrideFile::of(bench)?, record) else {
        bench.manifest.hidden_override = None;
        return bench.session.run(command).await;
    };
    let gate = Gate::set(bench, record).explain("cannot hide the backend's override file")?;
    let fifo = gate.fifo.clone();
    let passed = tokio::task::spawn_blocking(move || {
        gate.let_through(|| file.move_away().is_ok().then_some(file))
    });
    let ended = bench.session.run(command).await;
    // Open the FIFO to release the waiting thread, in case the engine ended without opening it.
    let _reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&fifo)?;
    let passed = passed.await?;
    fs_err::remove_file(fifo)?;
    match passed.explain("cannot hide the backend's override file")? {
        Some(moved) => moved.put_back()?,
        None => bench.manifest.hidden_override = None,
    }
    ended
}

fn read_record(module_dir: &Path) -> Option<Vec<u8>> {
    let mut record = Vec::new();
    let file = open_regular(module_dir, Path::new(BACKEND_RECORD)).ok()?;
    let size = file.take(MAX_RECORD_BYTES).read_to_end(&mut record).ok()?;
    (size < MAX_RECORD_BYTES as usize).then_some(record)
}

/// A FIFO that stands in for the backend's record until the engine opens it.
struct Gate {
    /// A hard link to the FIFO, in a directory where run code cannot replace it.
    fifo: PathBuf,
    data_dir: OwnedFd,
    record: Vec<u8>,
    record_aside: PathBuf,
}

impl Gate {
    fn record_name() -> &'static std::ffi::OsStr {
        Path::new(BACKEND_RECORD).file_name().unwrap_or_default()
    }

    fn set(bench: &Workbench<'_>, record: Vec<u8>) -> Result<Self> {
        let data_dir = open_directory(&bench.module_dir()?, Path::new(DATA_DIR))?;
        let (fifo, record_aside) =
            (bench.workdir.real("gate"), bench.workdir.real("backend-record"));
        mkfifoat(CWD, &fifo, Mode::empty())?;
        fs_err::set_permissions(&fifo, Permissions::from_mode(0o644))?;
        renameat(&data_dir, Self::record_name(), CWD, &record_aside)?;
        linkat(CWD, &fifo, &data_dir, Self::record_name(), AtFlags::empty())?;
        Ok(Self { fifo, data_dir, record, record_aside })
    }

    /// Waits until the FIFO is opened, calls `meanwhile`, and only then writes the record to the
    /// reader.
    fn let_through<T>(self, meanwhile: impl FnOnce() -> T) -> io::Result<T> {
        let mut pipe = File::options().write(true).open(&self.fifo)?;
        let done = meanwhile();
        renameat(CWD, &self.record_aside, &self.data_dir, Self::record_name())?;
        match pipe.write_all(&self.record) {
            // The engine was stopped, and the step's own result says so.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(done),
            written => written.map(|()| done),
        }
    }
}
