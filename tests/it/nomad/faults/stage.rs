//! The installation under test: the shipped jobs, on small disks, with a proxy before the server.

use std::fs;
use std::sync::Mutex;

use reqwest::Method;
use rustix::mount::{MountFlags, mount};
use serde_json::{Value, json};

use super::fault::Incident;
use super::ledger::Ledger;
use super::proxy::Proxy;
use super::users::Run;
use crate::nomad::harness::{Cluster, Site, about};
use crate::support::{binary, eventually};

const LEASE: &str = "6s";
const KILL_TIMEOUT: &str = "20s";

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub site: Site<'a>,
    pub proxy: Proxy,
    pub ledger: Ledger,
    pub runs: Mutex<Vec<Run>>,
    pub incidents: Mutex<Vec<Incident>>,
}

/// A process that Nomad has started.
#[derive(Clone, Debug)]
pub struct Task {
    pub pid: i32,
    pub allocation: String,
    pub job: String,
}

impl Task {
    /// Whether the task's process still runs. Another process that has got its id does not count.
    pub fn is_alive(&self) -> bool {
        about(self.pid, "cgroup").contains(&self.allocation)
            && !about(self.pid, "cmdline").is_empty()
    }

    pub fn run(&self) -> &str {
        self.job.split_once("/dispatch-").unwrap().1.split('.').next().unwrap()
    }

    pub fn applies(&self) -> bool {
        self.job.contains(".apply.")
    }
}

impl<'a> Stage<'a> {
    pub fn set(cluster: &'a Cluster) -> Self {
        let scratch = &cluster.scratch;
        for disk in ["server", "agent"].map(|disk| scratch.shared_dir(disk)) {
            mount("tmpfs", &disk, "tmpfs", MountFlags::empty(), c"size=128m,mode=755").unwrap();
        }
        let noting_its_pid = |name: &str| {
            let tasks = scratch.path(&format!("{name}.tasks"));
            let note = format!("echo $$ $NOMAD_ALLOC_ID $NOMAD_JOB_ID >> {tasks:?}");
            scratch
                .write_script(&format!("{name}.sh"), &format!("{note}\nexec {:?} \"$@\"", binary()))
        };
        let books = scratch.shared_dir("books");
        let agent = json!({
            "binary": noting_its_pid("agent"),
            "node_pool": "workers",
            "kill_timeout": KILL_TIMEOUT,
            "settings": {"OUTRIDER_ALLOW_WRITE": books, "TFC_AGENT_DATA_DIR": scratch.path("agent")},
        });
        cluster.run_shipped("agent", agent);
        let proxy = Proxy::start();
        let settings = json!({"OUTRIDER_LEASE": LEASE, "OUTRIDER_AGENT_ADDRESS": proxy.address});
        let site = Site::deploy(
            cluster,
            json!({"binary": noting_its_pid("server"), "settings": settings}),
        );
        proxy.forward_to(&site.address);
        Self {
            cluster,
            site,
            proxy,
            ledger: Ledger::open(&books),
            runs: Mutex::default(),
            incidents: Mutex::default(),
        }
    }

    /// The live tasks of the job `agent` or `server`.
    pub fn tasks(&self, name: &str) -> Vec<Task> {
        const NEWEST: usize = 40;
        let mut all = self.tasks_ever(name);
        all.drain(all.len().saturating_sub(NEWEST)..).filter(Task::is_alive).collect()
    }

    pub fn tasks_ever(&self, name: &str) -> Vec<Task> {
        let noted = fs::read_to_string(self.cluster.scratch.path(&format!("{name}.tasks")));
        let task = |line: &str| {
            let mut words = line.split(' ').map(str::to_owned);
            Some(Task {
                pid: words.next()?.parse().ok()?,
                allocation: words.next()?,
                job: words.next()?,
            })
        };
        noted.unwrap_or_default().lines().filter_map(task).collect()
    }

    /// One try at the API. `None` for any failure, which a fault may have caused.
    pub fn call(&self, method: Method, path: &str, body: Value) -> Option<Value> {
        let request = self.site.request(method, path).json(&body);
        request.send().ok()?.error_for_status().ok()?.json().ok()
    }

    /// Asks until the server answers.
    pub fn read(&self, path: &str) -> Value {
        eventually(&format!("the server answers {path}"), || {
            self.call(Method::GET, path, json!({}))
        })
    }
}
