//! A server without agents of its own, on each kind of storage.

use crate::server::harness::{POOL_TOKEN, Site};
use crate::support::{External, Scratch};

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Sqlite,
    /// With the blobs on disk.
    Postgres,
    PostgresAndS3,
}

impl Storage {
    pub fn start(self) -> Site {
        let external = (self != Self::Sqlite).then(|| External::new().into());
        let mut site = Site::stopped(Scratch::new(), external);
        if self == Self::Postgres {
            site.set("TFE_OBJECT_STORAGE_TYPE", "disk");
        }
        site.set("TFE_RUN_PIPELINE_DRIVER", "none");
        site.set("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
        site.resume();
        site
    }
}
