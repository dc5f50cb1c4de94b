//! Follows the engine's state file during an apply.
//!
//! The engine truncates the file and then writes it, so in a busy apply it is whole only for moments.
//! A thread of its own copies it on each write, sooner than the runtime could get to it.
//!
//! The engine opens the file once and keeps it open. The follower does the same, and so sees every
//! write even after the file has been deleted, renamed or replaced.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::sync::watch;

use super::copy::{Attempt, Copier};
use super::fetch::LiveState;
use crate::problem::{Explain, Result};
use crate::runner::context::Context;
use crate::runner::job_source::StateCopy;
use crate::runner::workdir::files::open_regular;

/// The pause after a good copy, so that copying never competes with the engine for long.
const PAUSE_AFTER_COPY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Follower {
    /// Closing this pipe ends the thread.
    engine_running: PipeWriter,
    thread: JoinHandle<Copier>,
    copies: watch::Receiver<Option<StateCopy>>,
    live: LiveState,
    held: File,
    /// When the file was last written before the engine started.
    installed_at: SystemTime,
}

#[derive(Default)]
pub struct LastState {
    /// The newest complete copy. `None` if the engine changed nothing.
    pub copy: Option<StateCopy>,
    /// False if the engine left a damaged file, so that `copy` is an earlier one.
    pub is_final: bool,
    /// Whether the engine wrote the file. It does at the end of every apply, even if nothing
    /// changed.
    pub was_written: bool,
    pub is_as_before: bool,
    /// The final state, whether or not it differs from the initial one.
    pub file: Option<Arc<File>>,
}

impl Follower {
    pub fn start(context: Context<'_>, live: LiveState) -> Result<Self> {
        let copier =
            Copier::new(&context.settings.rescue_dir, &context.job.run_id, live.initial.clone());
        let held = open_regular(&live.root, &live.file)
            .explain("the state file was removed before the apply began")
            .hint("nothing was changed; let no hook or cleaner touch it, and plan again")?;
        let installed_at = held.metadata()?.modified()?;
        let writes = watch_writes(&live)
            .explain("cannot watch the state file")
            .hint("nothing was changed; raise fs.inotify.max_user_instances on the node")?;
        let (engine_ended, engine_running) = io::pipe()?;
        let (publish, copies) = watch::channel(None);
        let followed = held.try_clone()?;
        let thread = std::thread::Builder::new()
            .name("state".to_owned())
            .spawn(move || follow(copier, &followed, &writes, &engine_ended, &publish))?;
        Ok(Self { engine_running, thread, copies, live, held, installed_at })
    }

    pub fn copies(&self) -> watch::Receiver<Option<StateCopy>> {
        self.copies.clone()
    }

    /// Takes the final state, after the engine has ended. `emergency` is where the engine writes
    /// its state if it cannot write the state file, as a trusted directory and a path beneath it.
    pub async fn finish(self, emergency: (PathBuf, PathBuf)) -> LastState {
        let Self { engine_running, thread, copies, live, held, installed_at } = self;
        drop(engine_running);
        let last = tokio::task::spawn_blocking(move || {
            let mut copier = thread.join().ok()?;
            let emergency = open_regular(&emergency.0, &emergency.1).ok();
            let from_emergency = emergency.and_then(|file| final_state(&mut copier, file, true));
            from_emergency.or_else(|| {
                let was_written = held.metadata().ok()?.modified().ok()? != installed_at;
                // A wrapper may have moved the engine's state into place.
                let named = open_regular(&live.root, &live.file).ok().filter(|_| !was_written);
                // A newer engine writes its version into a state without raising the serial.
                let last = final_state(&mut copier, named.unwrap_or(held), was_written)?;
                Some(LastState { was_written: was_written || last.was_written, ..last })
            })
        });
        let damaged = || LastState { copy: copies.borrow().clone(), ..LastState::default() };
        last.await.ok().flatten().unwrap_or_else(damaged)
    }
}

/// Takes `source` as the final state. `None` if it does not hold a complete state.
fn final_state(copier: &mut Copier, source: File, is_rewritten: bool) -> Option<LastState> {
    let (copy, is_as_before) = match copier.try_copy(&source, is_rewritten) {
        Ok(Attempt::New(_) | Attempt::Unchanged) => (copier.last(), copier.is_as_before()),
        Ok(Attempt::NotWhole) => return None,
        Err(_) => (Some(copier.adopt(source.try_clone().ok()?)?), false),
    };
    let file = Some(copy.as_ref().map_or_else(|| Arc::new(source), |copy| copy.file.clone()));
    let was_written = copy.is_some();
    Some(LastState { copy, is_final: true, was_written, is_as_before, file })
}

/// Watches the state file's inode, so the watch survives a rename or deletion.
fn watch_writes(live: &LiveState) -> io::Result<OwnedFd> {
    let writes = inotify::init(CreateFlags::CLOEXEC)?;
    let flags = WatchFlags::MODIFY | WatchFlags::DONT_FOLLOW;
    inotify::add_watch(&writes, live.root.join(&live.file), flags)?;
    Ok(writes)
}

fn follow(
    mut copier: Copier,
    source: &File,
    writes: &OwnedFd,
    engine_ended: &PipeReader,
    publish: &watch::Sender<Option<StateCopy>>,
) -> Copier {
    let mut events = [0; 16 << 10];
    loop {
        let mut sources =
            [PollFd::new(engine_ended, PollFlags::IN), PollFd::new(writes, PollFlags::IN)];
        let woken = rustix::io::retry_on_intr(|| poll(&mut sources, None));
        if woken.is_err()
            || !sources[0].revents().is_empty()
            || rustix::io::read(writes, &mut events).is_err()
        {
            return copier;
        }
        match copier.try_copy(source, false) {
            Ok(Attempt::Unchanged | Attempt::NotWhole) => continue,
            Ok(Attempt::New(copy)) => drop(publish.send_replace(Some(copy))),
            Err(error) => tracing::warn!("cannot copy the state for a checkpoint: {error}"),
        }
        let _ = poll(&mut sources[..1], Some(&PAUSE_AFTER_COPY));
    }
}
