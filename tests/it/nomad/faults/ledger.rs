//! What really happened: the kernel reports each file that a run writes or deletes in a folder
//! outside it.

use std::collections::BTreeMap;
use std::fs;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::support::eventually;

/// What a file's name says of an object. See `configuration/main.tf`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    pub place: String,
    pub generation: u64,
    pub value: String,
}

impl Mark {
    /// Returns the workspace and the kind of file too.
    pub fn parse(path: &str) -> Option<(&str, &str, Self)> {
        let parts: Vec<_> = path.rsplit('/').next()?.split('~').collect();
        let [workspace, kind, place, generation, value] = parts[..] else { return None };
        let generation = generation.parse().ok()?;
        Some((workspace, kind, Self { place: place.into(), generation, value: value.into() }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The `local` provider wrote the file.
    Written,
    Deleted,
    /// A provisioner began, so the provider had finished its resource.
    Begun,
    Ended,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// When the test learned of it, which is never before it happened.
    pub time: u64,
    pub action: Action,
    pub mark: Mark,
}

/// The events that nobody has taken yet, by workspace.
type Events = Mutex<BTreeMap<String, Vec<Event>>>;

pub struct Ledger {
    folder: PathBuf,
    events: Arc<Events>,
}

/// Milliseconds since 1970, which is how the test tells the time.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

impl Ledger {
    pub fn open(folder: &Path) -> Self {
        let watcher = inotify::init(CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&watcher, folder, WatchFlags::CLOSE_WRITE | WatchFlags::DELETE).unwrap();
        let ledger = Self { folder: folder.to_owned(), events: Arc::default() };
        let (folder, events) = (ledger.folder.clone(), ledger.events.clone());
        std::thread::spawn(move || {
            let mut buffer = [MaybeUninit::uninit(); 1 << 14];
            let mut reader = inotify::Reader::new(watcher, &mut buffer);
            loop {
                let change = match reader.next() {
                    Err(Errno::INTR) => continue,
                    change => change.unwrap(),
                };
                // A change without a name says that the folder is gone.
                let Some(name) = change.file_name() else { return };
                let is_deleted = change.events().contains(ReadFlags::DELETE);
                note(&folder, name.to_str().unwrap(), is_deleted, &events);
            }
        });
        ledger
    }

    /// How the paths of a workspace's files begin.
    pub fn prefix(&self, workspace: &str) -> PathBuf {
        self.folder.join(workspace)
    }

    pub fn has_file(&self, workspace: &str, mark: &Mark) -> bool {
        let Mark { place, generation, value } = mark;
        self.folder.join(format!("{workspace}~file~{place}~{generation}~{value}")).exists()
    }

    /// When the workspace's current apply first wrote a file.
    pub fn first_written(&self, workspace: &str) -> Option<u64> {
        let events = self.events.lock().unwrap();
        events.get(workspace)?.iter().find(|it| it.action == Action::Written).map(|it| it.time)
    }

    /// Removes and returns all that has happened in the workspace.
    pub fn take(&self, workspace: &str) -> Vec<Event> {
        let probe = self.folder.join(format!("{workspace}~probe~~0~"));
        fs::write(&probe, "").unwrap();
        eventually("the ledger has caught up", || (!probe.exists()).then_some(()));
        self.events.lock().unwrap().remove(workspace).unwrap_or_default()
    }

    pub fn untaken(&self) -> Vec<Event> {
        self.events.lock().unwrap().values().flatten().cloned().collect()
    }
}

fn note(folder: &Path, name: &str, is_deleted: bool, events: &Events) {
    let (workspace, kind, mark) = Mark::parse(name).unwrap();
    let action = match (kind, is_deleted) {
        ("file", false) => Some(Action::Written),
        ("file", true) => Some(Action::Deleted),
        ("begun", false) => Some(Action::Begun),
        ("ended", false) => Some(Action::Ended),
        _ => None,
    };
    if let Some(action) = action {
        let event = Event { time: now(), action, mark };
        events.lock().unwrap().entry(workspace.to_owned()).or_default().push(event);
    }
    if kind != "file" && !is_deleted {
        let _ = fs::remove_file(folder.join(name));
    }
}
