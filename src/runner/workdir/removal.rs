//! Removes a job's files in the background. Many files take seconds, which no result should wait for.

use tokio::task::{JoinHandle, spawn_blocking};

use super::{Scratch, Workdir};

#[derive(Default)]
#[must_use = "the process may end before the files are gone"]
pub struct Removal(Option<JoinHandle<()>>);

impl Removal {
    pub fn begin(workdir: Workdir, private: Scratch) -> Self {
        let Workdir { root, memory, links, layers, .. } = workdir;
        // Without namespaces, the apply needs the plan's own path.
        let root = if layers.namespaces || links.is_some() { root } else { root.vacate() };
        drop(links);
        // The state goes first, since it is the most secret.
        Self(Some(spawn_blocking(move || drop((memory, private, root)))))
    }

    pub async fn finish(self) {
        if let Some(task) = self.0 {
            let _ = task.await;
        }
    }
}
