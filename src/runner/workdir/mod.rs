//! The directories of one job, and where the run sees them.
//!
//! The run always sees `/tmp/outrider-<hash of the workspace>`: a path that is the same from run to
//! run, and short enough for the providers' sockets. With namespaces, the files are in the data
//! directory and mounted at that path. Without them, the files are really at that path, or
//! are linked from there if `/tmp` allows no programs.

mod container;
pub mod files;
mod layout;
pub mod mounts;
mod removal;
mod scratch;

pub use layout::*;
pub use removal::Removal;
pub use scratch::Scratch;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tokio::net::UnixListener;

use self::container::ContainerTmps;
use self::files::{hand_over, lend, own_directory};
use self::mounts::forbids_programs;
use self::scratch::sweep;
use crate::logs::Log;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Job;
use crate::sandbox::{Access, Grant, Layers};

/// How many jobs of one workspace can run at once on a node without namespaces.
const MAX_PLACES: u32 = 1000;

/// How long an apply waits for another Unix user's job to leave the plan's directory. The wait has
/// a limit because that user's lock cannot be opened, so a running job looks like a killed one.
const OTHER_USER_WAIT: Duration = Duration::from_secs(600);
const OTHER_USER_POLL: Duration = Duration::from_millis(50);

/// Room that `/dev/shm` must have, beyond a multiple of the state's size, for the state to grow.
const STATE_HEADROOM_BYTES: u64 = 48 << 20;

const WRITABLE: [&str; 4] = [CONFIG, PLAN, HOME, TMP];

pub struct Workdir {
    /// The last component of the path that the run sees.
    pub name: String,
    root: Scratch,
    /// Holds the engine's state file, if there is room in memory.
    memory: Option<Scratch>,
    /// The directory at the path that the run sees, if that holds only links into `root`.
    links: Option<Scratch>,
    container: Option<ContainerTmps>,
    layers: Layers,
}

impl Workdir {
    /// Creates the directories. An apply passes its plan's `name`, and without namespaces waits
    /// until no other job uses that directory.
    pub fn create(
        job: &Job,
        name: Option<String>,
        (data_dir, work_dir): (&Path, &Path),
        layers: Layers,
        log: &Log,
    ) -> Result<Self> {
        let container = ContainerTmps::find(layers);
        let (name, mut root) = if layers.namespaces {
            (name.unwrap_or_else(|| place_name(job, 0)), Scratch::within(work_dir)?)
        } else {
            take_shared_place(job, name, log).hint("the agent needs a writable /tmp")?
        };
        let mut links = None;
        if forbids_programs(root.path())
            && !forbids_programs(data_dir)
            && layers.can_reach(data_dir)
        {
            let place = std::mem::replace(&mut root, Scratch::within(data_dir)?);
            for name in WRITABLE.into_iter().chain([INPUTS, STATE]) {
                fs_err::os::unix::fs::symlink(root.path().join(name), place.path().join(name))?;
            }
            links = Some(place);
        }
        let carried = container.iter().flat_map(ContainerTmps::carried).map(|(_, name)| name);
        for directory in WRITABLE.into_iter().chain([INPUTS]).chain(carried) {
            own_directory(&root.path().join(directory), 0o700)?;
        }
        Ok(Self { name, root, memory: None, links, container, layers })
    }

    /// Makes the directory for the engine's state file, and returns its parent.
    ///
    /// The directory is in `/dev/shm` if that has room, because an engine that cannot write its
    /// state to a full disk prints it to the log.
    pub fn create_state_dir(&mut self, state_bytes: u64) -> Result<PathBuf> {
        let free = rustix::fs::statvfs(SHARED_MEMORY)
            .map_or(0, |space| space.f_bavail.saturating_mul(space.f_frsize));
        if free > STATE_HEADROOM_BYTES + 4 * state_bytes {
            self.memory = Scratch::within(Path::new(SHARED_MEMORY)).ok();
        }
        if self.layers.namespaces {
            // The run reaches the directory through a mount, so other processes of its user can be
            // shut out.
            own_directory(self.state_parent(), 0o700)?;
        }
        let directory = self.state_parent().join(STATE);
        own_directory(&directory, 0o700)?;
        if self.memory.is_some() && !self.layers.namespaces {
            fs_err::os::unix::fs::symlink(&directory, self.real(STATE))?;
        }
        Ok(self.state_parent().to_owned())
    }

    fn state_parent(&self) -> &Path {
        self.memory.as_ref().unwrap_or(&self.root).path()
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Where the agent finds `relative`.
    pub fn real(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join(relative)
    }

    /// Where the run finds `relative`.
    pub fn seen(&self, relative: impl AsRef<Path>) -> PathBuf {
        let relative = relative.as_ref();
        let in_private_tmp = PRIVATE_TMPS
            .iter()
            .find_map(|(name, path)| Some(Path::new(path).join(relative.strip_prefix(name).ok()?)));
        let path = in_private_tmp.unwrap_or(Path::new(SHARED_TMP).join(&self.name).join(relative));
        path.components().collect()
    }

    pub fn seen_text(&self, relative: impl AsRef<Path>) -> String {
        self.seen(relative).to_string_lossy().into_owned()
    }

    pub fn hand_over(&self, relative: impl AsRef<Path>) -> Result<()> {
        let path = self.real(&relative);
        match self.layers.user {
            // The grant of `/tmp` covers the inputs, so their owner has to keep them read-only.
            Some(user) if self.container.is_some() && relative.as_ref().starts_with(INPUTS) => {
                lend(&path, user)
            }
            user => hand_over(&path, user),
        }
    }

    /// Moves what the run has put in its container's `/tmp` to where a snapshot finds it, and
    /// returns the paths that it could not move.
    pub fn collect_container_files(&self) -> Vec<PathBuf> {
        self.container.iter().flat_map(|it| it.move_into(self.root())).collect()
    }

    /// Puts such files where the run expects them.
    pub fn place_container_files(&self) -> Vec<PathBuf> {
        self.container.iter().flat_map(|it| it.move_out_of(self.root())).collect()
    }

    /// Listens on a socket beside the state file, where only the run can connect.
    pub fn listen(&self, name: &str) -> Result<UnixListener> {
        let relative = Path::new(STATE).join(name);
        let listener = files::listen(self.state_parent(), &relative)?;
        hand_over(&self.state_parent().join(relative), self.layers.user).map(|()| listener)
    }

    pub fn hand_over_all(&self) -> Result<()> {
        WRITABLE.into_iter().chain([INPUTS]).try_for_each(|directory| self.hand_over(directory))?;
        hand_over(&self.state_parent().join(STATE), self.layers.user)
    }

    pub fn grants(&self) -> Vec<Grant> {
        let place = |source: PathBuf, access, seen| {
            if self.layers.namespaces {
                Grant::new(source, access).seen_at(seen)
            } else {
                Grant::new(source, access)
            }
        };
        let mut grants: Vec<_> = WRITABLE
            .into_iter()
            .map(|name| place(self.real(name), Access::Write, self.seen(name)))
            .collect();
        grants.push(place(self.state_parent().join(STATE), Access::Write, self.seen(STATE)));
        grants.push(place(self.real(INPUTS), Access::Read, self.seen(INPUTS)));
        let tmps = self.container.iter().flat_map(|it| &it.directories);
        grants.extend(tmps.map(|path| Grant::new(path, Access::Write)));
        grants
    }

    /// Creates one of [`PRIVATE_TMPS`], and returns its grant.
    pub fn private_tmp(&self, name: &str, path: &str) -> Result<Grant> {
        let directory = self.real(name);
        own_directory(&directory, 0o1777)?;
        Ok(Grant::new(directory, Access::Write).seen_at(path))
    }
}

fn place_name(job: &Job, index: u32) -> String {
    Scratch::name(&Sha256::digest(format!("{}/{}/{index}", job.organization, job.workspace)))
}

fn take_shared_place(job: &Job, name: Option<String>, log: &Log) -> Result<(String, Scratch)> {
    let shared = Path::new(SHARED_TMP);
    sweep(shared);
    if let Some(name) = name {
        let place = wait_for_place(&shared.join(&name), OTHER_USER_WAIT, |line| log.line(line));
        return Ok((name, place.explain("cannot work where the plan did")?));
    }
    for name in (0..MAX_PLACES).map(|index| place_name(job, index)) {
        if let Some(place) = Scratch::take(&shared.join(&name))? {
            return Ok((name, place));
        }
    }
    Err(Problem::new(format!("{MAX_PLACES} jobs of this workspace are running here")))
}

/// Waits for the plan's directory. Its path depends on the workspace alone, so any user's job may
/// have taken it since the plan.
fn wait_for_place(path: &Path, patience: Duration, say: impl Fn(&str)) -> Result<Scratch> {
    if let Some(place) = Scratch::take(path)? {
        return Ok(place);
    }
    say(&format!("Waiting for another job to leave `{}`, where the plan worked", path.display()));
    let mut deadline = None;
    loop {
        if let Some(place) = Scratch::wait_for(path)? {
            return Ok(place);
        }
        if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + patience)
            && let Ok(found) = path.symlink_metadata()
        {
            let (path, user) = (path.display(), found.uid());
            return Err(Problem::new(format!("user {user} still has `{path}`")).hint(
                "nothing was changed; plan again, and remove that directory if no job of that user runs",
            ));
        }
        std::thread::sleep(OTHER_USER_POLL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_for_a_place_that_is_never_given_up_ends() {
        let taken = tempfile::NamedTempFile::new().unwrap();
        let Err(problem) = wait_for_place(taken.path(), Duration::ZERO, |_| {}) else {
            panic!("a file was taken for a directory");
        };
        assert!(problem.to_string().contains("still has"), "{problem}");
    }
}
