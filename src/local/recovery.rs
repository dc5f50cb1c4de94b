//! Recovers a local apply that was cut short, from the journal that it left beside its state file.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;

use super::journal_file::{JournalPaths, remove_if_there};
use super::state_file::StateFile;
use crate::journal::{MAX_JOURNAL_BYTES, Placed, Replay, Unplaced, replay};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{RunId, StateStamp};
use crate::recovery::{Report, Source};
use crate::runner::{MAX_STATE_BYTES, Rescued, open_own, rescue_directories};

/// An apply writes its last state soon after its last record. A later write is somebody else's.
const OWN_WRITE_WITHIN: Duration = Duration::from_secs(60);

/// The recovery of one state file, which stays locked until this is dropped.
pub(crate) struct Recovery {
    file: StateFile,
    proposal: Proposal,
}

/// What a recovery would store.
struct Proposal {
    run: Option<RunId>,
    /// The state that the journal is replayed onto.
    source: Option<Source>,
    /// The state to store and its serial. `None` if the state file has all that can be placed.
    state: Option<(Vec<u8>, u64)>,
    placed: Vec<Placed>,
    unplaced: Vec<Unplaced>,
    /// Whether the state file seems to have been written by something else since the apply.
    was_written_since: bool,
    /// The apply's files in the rescue directories that hold nothing beyond this proposal.
    covered: Vec<PathBuf>,
}

struct WholeState {
    bytes: Vec<u8>,
    stamp: StateStamp,
}

impl Recovery {
    /// `None` if there is nothing to recover.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let journal = JournalPaths::beside(path).journal;
        if !journal.exists() {
            return path.is_file().then_some(None).ok_or_else(|| {
                Problem::new(format!("`{}` is not a file", path.display()))
                    .hint("name the state file of an `outrider run --apply` that was cut short")
            });
        }
        let file = StateFile::open(path, true)?;
        let proposal = Proposal::gather(&file).hint(format!(
            "mend that, or delete `{}` to go on without what it records",
            journal.display()
        ))?;
        Ok(proposal.map(|proposal| Self { proposal, file }))
    }

    pub fn report(&self) -> Report {
        let Proposal { run, source, state, placed, unplaced, .. } = &self.proposal;
        let mut report = Report {
            run: Some(run.as_ref().map_or("an unknown run".to_owned(), RunId::to_string)),
            source: source.clone(),
            changes_state: state.is_some(),
            serial: state.as_ref().map(|it| it.1).or(source.as_ref().map(|it| it.serial)),
            placed: placed.clone(),
            ..Report::default()
        };
        report.set_unplaced(unplaced.clone());
        if self.proposal.was_written_since {
            let warning = "something else has written the state file since the apply, so the journal may undo that";
            report.warnings.push(warning.to_owned());
        }
        report
    }

    /// Stores the proposal and removes the journal. Returns where the earlier state is kept, if
    /// there was one and it has changed.
    pub fn accept(&self) -> Result<Option<PathBuf>> {
        let backup = match &self.proposal.state {
            Some((state, _)) => (self.file.restore(state))
                .explain(format_args!("cannot write `{}`", self.file.path().display()))
                .hint("the journal is kept, so recover again once that is mended")?,
            None => None,
        };
        self.proposal.remove_files(&self.file).map(|()| backup)
    }
}

/// Refuses an apply, or warns a plan, while a journal holds something that the state file lacks.
/// An apply removes one that does not.
pub(super) fn check_for_journal(file: &StateFile, applies: bool) -> Result<()> {
    match Proposal::gather(file) {
        Ok(None) => return Ok(()),
        Ok(Some(proposal)) if proposal.state.is_none() && proposal.unplaced.is_empty() => {
            return if applies { proposal.remove_files(file) } else { Ok(()) };
        }
        // The recovery says what is wrong with a journal that cannot be replayed.
        Ok(Some(_)) | Err(_) => {}
    }
    let how = if applies { "was cut short" } else { "was cut short or is still under way" };
    let problem = Problem::new(format!(
        "an earlier apply {how}, and `{}` may lack what it did",
        file.path().display()
    ))
    .hint(advice(file.path()));
    if applies {
        return Err(problem);
    }
    tracing::warn!("{problem}");
    Ok(())
}

/// The command that recovers the state file at `path`, from any folder.
pub(super) fn advice(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let path = path.to_string_lossy();
    let word = shlex::try_quote(&path).unwrap_or_else(|_| path.clone());
    format!("run `outrider recover --state {word}`")
}

impl Proposal {
    /// `None` if there is no journal.
    fn gather(file: &StateFile) -> Result<Option<Self>> {
        let paths = JournalPaths::beside(file.path());
        let cannot_read = |path: &Path| format!("cannot read `{}`", path.display());
        let own = match File::open(&paths.journal) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.explain(cannot_read(&paths.journal))?,
        };
        let last_record = own.metadata()?.modified()?;
        let mut journal = read(own, MAX_JOURNAL_BYTES).explain(cannot_read(&paths.journal))?;
        let origin = paths.read_origin();
        let copies = |kind: Rescued, limit| {
            let places = origin.iter().flat_map(move |origin| {
                let directories = rescue_directories(&origin.rescue_dir).into_iter();
                directories.map(move |directory| kind.path(&directory, &origin.run))
            });
            places.filter_map(move |path| {
                let bytes = read(open_own(&path, OFlags::RDONLY).ok()?, limit).ok()?;
                Some((path, bytes))
            })
        };

        // The apply writes its own copy first, so that may have a few more records.
        let mut covered = Vec::new();
        for (path, copy) in copies(Rescued::Journal, MAX_JOURNAL_BYTES) {
            if copy.starts_with(&journal) {
                journal = copy;
            } else if !journal.starts_with(&copy) {
                continue;
            }
            covered.push(path);
        }

        let stored = file.read().explain(cannot_read(file.path()))?;
        let is_blank = stored.trim_ascii().is_empty();
        let mut base = whole(stored);
        let written = fs_err::metadata(file.path()).and_then(|file| file.modified());
        let was_written_since =
            base.is_some() && written.is_ok_and(|time| time > last_record + OWN_WRITE_WITHIN);
        let mut rescued = None;
        for (path, copy) in copies(Rescued::State, MAX_STATE_BYTES) {
            let Some(copy) = whole(copy) else { continue };
            if base.as_ref().is_none_or(|base| copy.follows(base)) {
                rescued = Some(path.clone());
                base = Some(copy);
            } else if base.as_ref().is_some_and(|base| base.stamp != copy.stamp) {
                continue;
            }
            covered.push(path);
        }
        if base.is_none() && !is_blank {
            return Err(Problem::new(format!(
                "`{}` is not a whole state file; the state from before the apply is in `{}`",
                file.path().display(),
                file.backup_path().display()
            )));
        }

        let serial = base.as_ref().map_or(0, |base| base.stamp.serial);
        let next = serial.saturating_add(1);
        let Replay { state, placed, unplaced } =
            replay(&journal, base.as_ref().map(|base| &base.bytes[..]), next)
                .explain("cannot replay the journal")?;
        let origin_of_base = (rescued.as_ref())
            .map_or("the state file".to_owned(), |path| format!("rescued to `{}`", path.display()));
        Ok(Some(Self {
            run: origin.map(|origin| origin.run),
            source: base.is_some().then_some(Source { id: None, serial, origin: origin_of_base }),
            state: (state.map(|state| (state, next)))
                .or(base.filter(|_| rescued.is_some()).map(|base| (base.bytes, serial))),
            placed,
            unplaced,
            was_written_since,
            covered,
        }))
    }

    /// The journal goes last, so that a recovery which is cut short can be repeated.
    fn remove_files(&self, file: &StateFile) -> Result<()> {
        self.covered.iter().try_for_each(|path| remove_if_there(path))?;
        JournalPaths::beside(file.path()).remove()
    }
}

impl WholeState {
    fn follows(&self, other: &Self) -> bool {
        self.stamp.lineage == other.stamp.lineage && self.stamp.serial > other.stamp.serial
    }
}

fn whole(bytes: Vec<u8>) -> Option<WholeState> {
    Some(WholeState { stamp: StateStamp::read(&bytes[..]).ok()?, bytes })
}

fn read(file: File, limit: u64) -> Result<Vec<u8>> {
    if file.metadata()?.len() > limit {
        return Err(Problem::new(format!("it is larger than {} GiB", limit >> 30)));
    }
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
