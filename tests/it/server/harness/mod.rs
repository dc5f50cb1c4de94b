//! A running server, and the clients that tests use against it.

mod admin;
mod agent;
mod api;
mod forge;
mod project;
mod receiver;
mod storage;
mod transcript;
mod twin;
mod visitor;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};

pub use admin::*;
pub use agent::*;
pub use api::*;
pub use forge::*;
pub use project::*;
pub use receiver::*;
pub use transcript::*;
pub use twin::*;
pub use visitor::*;

pub use crate::support::{ENGINES, text};
use crate::support::{
    External, HANG, Launch, Running, Scratch, eventually, own_loopback_address,
    provider_installation, shell_until,
};

/// The first admin's token, for a test that sets it.
pub const ADMIN_TOKEN: &str = "the-admin-token-of-this-test";
pub const POOL_TOKEN: &str = "the-pool-token-of-this-test";

/// A server with its own data directory and address. It and its agents end with the test.
pub struct Site {
    server: Option<Running>,
    settings: Vec<(String, String)>,
    /// The PostgreSQL database and the S3 bucket, unless the site is on SQLite.
    pub external: Option<Arc<External>>,
    /// Such as `http://127.4.5.6:40000`.
    pub address: String,
    pub api: Api,
    pub scratch: Scratch,
}

impl Site {
    /// Starts a server whose agents are real local processes. `settings` is its environment.
    pub fn start(settings: &[(&str, &str)]) -> Self {
        Self::start_in(Scratch::new(), settings)
    }

    /// Starts a server that has only the agents that the test plays, with [`Site::pool_agent`].
    pub fn without_agents(settings: &[(&str, &str)]) -> Self {
        let pool = [("TFE_RUN_PIPELINE_DRIVER", "none"), ("OUTRIDER_POOL_TOKEN", POOL_TOKEN)];
        Self::start(&[&pool, settings].concat())
    }

    /// The dispatcher starts stand-ins, whose tickets the test gets from [`Site::next_ticket`].
    pub fn with_stand_ins(settings: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        let tickets = scratch.shared_dir("tickets");
        let script = format!(
            "cd {tickets:?}\nprintf %s \"$NOMAD_META_TFC_AGENT_TOKEN\" > .$$\nmv .$$ $$\nexec {HANG}"
        );
        let program = scratch.write_script("stand-in", &script);
        let command = [("OUTRIDER_LOCAL_AGENT_COMMAND", program.to_str().unwrap())];
        Self::start_in(scratch, &[&command, settings].concat())
    }

    pub fn start_in(scratch: Scratch, settings: &[(&str, &str)]) -> Self {
        let mut site = Self::stopped(scratch, storage::storage_of_this_test().map(Arc::new));
        settings.iter().for_each(|(name, value)| site.set(name, value));
        site.resume();
        site
    }

    /// A site whose server has yet to start, with [`Site::resume`].
    pub fn stopped(scratch: Scratch, external: Option<Arc<External>>) -> Self {
        let is_misplaced = external.is_none() && twin::is_on_postgres() == Some(true);
        assert!(!is_misplaced, "a test in `on_postgres` has made a site on SQLite");
        let gates = scratch.shared_dir("gates");
        let mut site = Self {
            server: None,
            settings: external.iter().flat_map(|external| external.settings()).collect(),
            external,
            address: format!("http://{}:0", own_loopback_address()),
            api: Api::new("", ""),
            scratch,
        };
        site.set("OUTRIDER_ALLOW_WRITE", gates.to_str().unwrap());
        site
    }

    /// Changes a setting for the next start.
    pub fn set(&mut self, name: &str, value: &str) {
        self.settings.push((name.to_owned(), value.to_owned()));
    }

    /// `outrider server`, with this site's settings.
    pub fn server_command(&self) -> Command {
        let mut command = self.scratch.outrider();
        command
            .arg("server")
            .env("OUTRIDER_DATA_DIR", self.data_dir())
            .env("OUTRIDER_LISTEN", self.address.trim_start_matches("http://"))
            .envs(self.settings.iter().cloned());
        command
    }

    /// Starts the server again, on the same address and data directory.
    pub fn resume(&mut self) {
        self.resume_with(&mut self.server_command());
    }

    pub fn resume_with(&mut self, command: &mut Command) {
        self.kill();
        let mut server = command.start();
        let output = server.wait_for("terraform apply\n");
        let (_, rest) = output.split_once("listening on ").unwrap();
        self.address = rest.lines().next().unwrap().to_owned();
        // The file is read through `/proc`, since a test may give the server a private mount.
        let seen = format!("/proc/{}/root{}/cli.tfrc", server.pid(), self.data_dir().display());
        let config = fs::read_to_string(seen).unwrap();
        let written = config.split("token = \"").nth(1).and_then(|rest| rest.split('"').next());
        let token = written.unwrap_or(ADMIN_TOKEN);
        self.api = Api::new(&self.address, token);
        self.scratch.write("user.tfrc", format!("{config}{}", provider_installation()));
        self.server = Some(server);
    }

    /// Ends the server with SIGKILL. Its local agents keep running.
    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.resume();
    }

    pub fn server(&mut self) -> &mut Running {
        self.server.as_mut().expect("the server is not running")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch.path("data")
    }

    /// The local agents that are running.
    pub fn agent_pids(&self) -> Vec<Pid> {
        let records =
            fs::read_dir(self.data_dir().join("processes")).into_iter().flatten().flatten();
        let marks =
            records.filter(|record| record.path().extension().is_some_and(|end| end == "pid"));
        let own_home = format!("HOME={}\0", self.scratch.path("home").display());
        let running = marks.filter_map(|record| {
            let mark = fs::read_to_string(record.path()).ok()?;
            let pid: i32 = mark.split_whitespace().next()?.parse().ok()?;
            // A record may outlive its process, whose id may then be another's.
            let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
            String::from_utf8_lossy(&environment).contains(&own_home).then(|| Pid::from_raw(pid))?
        });
        running.collect()
    }

    /// Signals the one local agent, once there is only one.
    pub fn signal_agent(&self, signal: Signal) -> Pid {
        let only = || <[Pid; 1]>::try_from(self.agent_pids()).ok();
        let [pid] = eventually("exactly one agent runs", only);
        kill_process(pid, signal).unwrap();
        pid
    }

    /// The ticket and the process of a stand-in that no earlier call returned.
    pub fn next_ticket(&self) -> (String, Pid) {
        eventually("a stand-in is launched", || {
            fs::read_dir(self.scratch.path("tickets")).unwrap().flatten().find_map(|file| {
                let pid = Pid::from_raw(file.file_name().to_str()?.parse().ok()?)?;
                let ticket = fs::read_to_string(file.path()).unwrap();
                fs::remove_file(file.path()).unwrap();
                Some((ticket, pid))
            })
        })
    }

    /// `outrider`, as a client of this site with `token`.
    pub fn client(&self, token: &str, args: &[&str]) -> Command {
        let mut command = self.scratch.outrider();
        command.args(args).env("TFE_ADDRESS", &self.address).env("TFE_TOKEN", token);
        command
    }

    pub fn pool_agent(&self) -> Agent {
        Agent::new(&self.address, POOL_TOKEN).registered()
    }

    /// A file in a folder that runs may write to.
    pub fn gate(&self, name: &str) -> PathBuf {
        self.scratch.path("gates").join(name)
    }

    pub fn open_gate(&self, name: &str) {
        fs::write(self.gate(name), "").unwrap();
    }

    /// A resource whose creation prints `at gate NAME`, and ends when the gate is opened.
    pub fn gated_resource(&self, name: &str, depends_on: &str) -> String {
        let gate = self.gate(name).display().to_string();
        // The ledger goes when the test ends, which frees a script whose gate was never opened.
        let wait = shell_until(&format!("[ -e {gate} ] || [ ! -e {gate}.ledger ]"));
        format!(
            r#"
resource "terraform_data" "{name}" {{
  depends_on = [{depends_on}]
  provisioner "local-exec" {{
    command = "echo entered >> {gate}.ledger; echo at 'gate' {name}; {wait}"
  }}
}}
"#
        )
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(server) = self.server.take().filter(|_| std::thread::panicking()) {
            eprintln!("the server's output:\n{}", server.output());
        }
        for pid in self.agent_pids() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
