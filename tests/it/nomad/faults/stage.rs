//! The installation under test: the shipped jobs, on small disks, with proxies before the servers.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, mount, mount_bind};
use serde_json::json;

use super::configuration::write_lock_file;
use super::fault::Incident;
use super::ledger::Ledger;
use super::servers::Servers;
use super::tasks::Tasks;
use super::users::Run;
use super::verdict::Verdict;
use crate::nomad::harness::{Cluster, Image};
use crate::support::{ENGINES, External, Launch, NOBODY, Scratch, poll, tool, tools};

const KILL_TIMEOUT: &str = "20s";
/// The size of a disk while no fault fills it.
pub const DISK_BYTES: u64 = 4 << 30;

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub servers: Servers<'a>,
    pub tasks: Arc<Tasks>,
    pub ledger: Ledger,
    pub has_containers: bool,
    /// Each user's newest run, by workspace.
    pub runs: Mutex<BTreeMap<String, Run>>,
    pub incidents: Mutex<Vec<Incident>>,
    pub verdict: Mutex<Verdict>,
    started: Instant,
}

impl<'a> Stage<'a> {
    pub fn set(
        cluster: &'a Cluster,
        external: Option<&'a External>,
        image: Option<&Image>,
    ) -> Self {
        let (scratch, started) = (&*cluster.scratch, Instant::now());
        // A container sees only the volume `agent`, so the ledger and the tools are mounted in it.
        let owner = if image.is_some() { NOBODY } else { 0 };
        for (disk, owner) in [("server", 0), ("agent", owner), ("agent/books", owner)] {
            let options = CString::new(format!("size={DISK_BYTES},mode=755,uid={owner}")).unwrap();
            mount("tmpfs", scratch.shared_dir(disk), "tmpfs", MountFlags::empty(), &*options)
                .unwrap();
        }
        let (books, tools, mark) =
            (scratch.path("agent/books"), install_tools(scratch), cluster.mark());
        let mut agent = json!({
            "node_pool": "workers",
            // Docker turns this into a share of the processors, against whatever else runs here.
            "cpu": 3000,
            "kill_timeout": KILL_TIMEOUT,
            "data_dir": scratch.path("agent"),
            "settings": {
                "PATH": format!("{}/bin:/usr/bin:/bin", tools.display()),
                "TF_CLI_CONFIG_FILE": tools.join("cli.tfrc"),
                "TFC_AGENT_DATA_DIR": scratch.path("agent/data"),
                "OUTRIDER_ALLOW_WRITE": books,
            },
        });
        if let Some(image) = image {
            let (name, value) = mark.split_once('=').unwrap();
            agent["settings"][name] = json!(value);
            (agent["driver"], agent["image"]) = (json!("docker"), json!(image.0));
            agent["network_mode"] = json!("host");
        }
        cluster.run_shipped("agent", agent);
        let tasks = Arc::new(Tasks::marked(mark));
        let (runs, incidents, verdict) = Default::default();
        Self {
            cluster,
            servers: Servers::deploy(cluster, external, tasks.clone()),
            tasks,
            ledger: Ledger::open(&books),
            has_containers: image.is_some(),
            runs,
            incidents,
            verdict,
            started,
        }
    }

    pub fn seconds(&self) -> u64 {
        self.started.elapsed().as_secs()
    }

    /// The states and journals of `run` on the agents' node, also in its spare directories.
    pub fn rescued_files(&self, run: &str) -> Vec<PathBuf> {
        let rescue = self.cluster.scratch.path("agent/rescue");
        let places = [&rescue, Path::new("/dev/shm"), Path::new("/tmp")];
        let files =
            |place: &Path| ["tfstate", "journal"].map(|it| place.join(format!("{run}.{it}")));
        places.into_iter().flat_map(files).filter(|file| file.exists()).collect()
    }

    pub fn used_bytes(&self, disk: &str) -> u64 {
        let disk = rustix::fs::statvfs(self.cluster.scratch.path(disk)).unwrap();
        (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    }
}

/// `poll` with more patience, for an event that several runs, each slowed by faults, may precede.
pub fn outwait<T>(pause: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    (0..3).find_map(|_| poll(pause, &mut check))
}

/// Gives the agents both engines, and a mirror of the providers that the users need.
fn install_tools(scratch: &Scratch) -> PathBuf {
    let (bin, mounted) = (scratch.shared_dir("tools/bin"), scratch.shared_dir("agent/tools"));
    for engine in ENGINES {
        fs::copy(tool(engine), bin.join(engine)).unwrap();
        write_lock_file(scratch, engine);
    }
    for registry in ["registry.terraform.io", "registry.opentofu.org"] {
        let folder = format!("plugins/{registry}/hashicorp");
        let providers = ["local", "random"].map(|name| tools().join(&folder).join(name));
        let copy = scratch.shared_dir(&format!("tools/{folder}"));
        scratch.command("cp").arg("-rL").args(providers).arg(copy).finish().succeeds();
    }
    let mirror = mounted.join("plugins");
    let installation =
        format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n }}\n}}\n");
    scratch.write("tools/cli.tfrc", installation);
    mount_bind(scratch.path("tools"), &mounted).unwrap();
    mounted
}
