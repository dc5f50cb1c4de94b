//! Follows the engine's state file during an apply.
//!
//! The engine truncates the file and then writes it, so in a busy apply it is whole only for moments.
//! A thread of its own copies it on each write, sooner than the runtime could get to it.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::sync::watch;

use super::copy::{Caught, Copier};
use super::{LiveState, StateCopy};
use crate::problem::{Explain, Result};
use crate::runner::Context;
use crate::runner::files::open_regular;

/// The pause after a good copy, so that copying never competes with the engine for long.
const REST: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub struct Follower {
    /// Closing it ends the thread.
    engine_running: PipeWriter,
    thread: JoinHandle<Copier>,
    copies: watch::Receiver<Option<StateCopy>>,
    live: LiveState,
}

pub struct LastState {
    /// `None` if the engine changed nothing.
    pub copy: Option<StateCopy>,
    /// False if the engine left a damaged file, so that `copy` is an earlier one.
    pub is_engines_last_word: bool,
}

impl Follower {
    pub fn start(context: Context<'_>, live: LiveState) -> Result<Self> {
        let copier =
            Copier::new(&context.settings.rescue_dir, &context.job.run_id, live.initial.clone());
        if let Err(error) = copier.create_rescue_dir() {
            let directory = context.settings.rescue_dir.display();
            context.log.line(&format!("warning: state cannot be rescued to `{directory}` ({error}); set OUTRIDER_RESCUE_DIR"));
        }
        let writes = watch_directory(&live)
            .explain("cannot watch the state file")
            .hint("nothing was changed; raise fs.inotify.max_user_instances on the node")?;
        let (engine_ended, engine_running) = io::pipe()?;
        let (publish, copies) = watch::channel(None);
        let followed = live.clone();
        let thread = std::thread::Builder::new()
            .name("state".to_owned())
            .spawn(move || follow(copier, &followed, &writes, &engine_ended, &publish))?;
        Ok(Self { engine_running, thread, copies, live })
    }

    pub fn copies(&self) -> watch::Receiver<Option<StateCopy>> {
        self.copies.clone()
    }

    /// Call it once the engine has ended. `emergency` is where the engine writes its state if it
    /// cannot write the state file, as a directory and a path beneath it.
    pub async fn finish(self, emergency: (PathBuf, PathBuf)) -> LastState {
        let Self { engine_running, thread, copies, live } = self;
        drop(engine_running);
        let last = tokio::task::spawn_blocking(move || {
            let mut copier = thread.join().ok()?;
            let from_emergency = last_word(&mut copier, &emergency.0, &emergency.1, true);
            from_emergency.or_else(|| last_word(&mut copier, &live.root, &live.file, false))
        });
        match last.await {
            Ok(Some(copy)) => LastState { copy, is_engines_last_word: true },
            _ => LastState { copy: copies.borrow().clone(), is_engines_last_word: false },
        }
    }
}

/// `None` if there is no whole state there.
fn last_word(
    copier: &mut Copier,
    root: &Path,
    file: &Path,
    is_news: bool,
) -> Option<Option<StateCopy>> {
    let source = open_regular(root, file).ok()?;
    match copier.catch(&source, is_news) {
        Ok(Caught::New(_) | Caught::Unchanged) => Some(copier.last()),
        Ok(Caught::NotWhole) => None,
        Err(_) => copier.adopt(source).map(Some),
    }
}

fn watch_directory(live: &LiveState) -> io::Result<OwnedFd> {
    let writes = inotify::init(CreateFlags::CLOEXEC)?;
    let path = live.root.join(&live.file);
    inotify::add_watch(
        &writes,
        path.parent().unwrap_or(&path),
        WatchFlags::MODIFY | WatchFlags::MOVED_TO,
    )?;
    Ok(writes)
}

fn follow(
    mut copier: Copier,
    live: &LiveState,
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
        let Ok(source) = open_regular(&live.root, &live.file) else { continue };
        match copier.catch(&source, false) {
            Ok(Caught::Unchanged | Caught::NotWhole) => continue,
            Ok(Caught::New(copy)) => drop(publish.send_replace(Some(copy))),
            Err(error) => tracing::warn!("cannot copy the state for a checkpoint: {error}"),
        }
        let _ = poll(&mut sources[..1], Some(&REST));
    }
}
