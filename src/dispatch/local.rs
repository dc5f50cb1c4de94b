//! Agents as processes on the server's own machine.
//!
//! Each child has two files in the records directory: `NAME.log` takes its output, and `NAME.pid`
//! holds its process identity while it runs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::sync::Notify;

use super::condition::Condition;
use super::launcher::{Child, LaunchError, OUTPUT_TAIL_BYTES, describe_exit};
use super::process::{Process, process_identity};
use super::{Admission, Launcher, OpenJob};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Secret, random_id};

/// The logs of this many ended agents are kept.
const KEPT_LOGS: usize = 200;

pub struct LocalSettings {
    /// The program that is started as `PROGRAM agent`.
    pub program: PathBuf,
    pub address: String,
    /// The agent's whole environment, but for the address and the ticket.
    pub environment: Vec<(OsString, OsString)>,
    pub records: PathBuf,
    /// How long an interrupted agent has before it is killed.
    pub kill_timeout: Duration,
}

pub struct LocalLauncher {
    settings: LocalSettings,
    /// The children of this process, as opposed to those of an earlier server. Only these must be
    /// reaped, and only these have an exit status.
    own: Mutex<HashMap<String, std::process::Child>>,
    ended: Arc<Notify>,
}

impl LocalLauncher {
    /// Adopts the agents that an earlier server left running.
    pub fn new(settings: LocalSettings) -> Result<Self> {
        let records = &settings.records;
        (std::fs::DirBuilder::new().recursive(true).mode(0o700).create(records))
            .explain(format_args!("cannot create `{}`", records.display()))
            .hint("make the data directory writable, or choose another with --data-dir")?;
        let launcher = Self { settings, own: Mutex::default(), ended: Arc::default() };
        for name in launcher.names("pid")? {
            launcher.notify_at_end(&name)?;
        }
        Ok(launcher)
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.settings.records.join(format!("{name}.{extension}"))
    }

    fn names(&self, extension: &str) -> io::Result<Vec<String>> {
        let name = |file: &str| Some(file.strip_suffix(extension)?.strip_suffix('.')?.to_owned());
        let entries = fs_err::read_dir(&self.settings.records)?.flatten();
        Ok(entries.filter_map(|entry| name(entry.file_name().to_str()?)).collect())
    }

    fn find(&self, name: &str) -> io::Result<Option<Process>> {
        match fs_err::read_to_string(self.file(name, "pid")) {
            Ok(identity) => Process::find(&identity),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn notify_at_end(&self, name: &str) -> io::Result<()> {
        let (process, ended) = (self.find(name)?, self.ended.clone());
        tokio::spawn(async move {
            if let Some(process) = process {
                process.ended().await;
            }
            ended.notify_one();
        });
        Ok(())
    }

    fn exit_status(&self, name: &str) -> Option<ExitStatus> {
        self.own.lock().get_mut(name)?.try_wait().ok()?
    }

    fn spawn(&self, name: &str, ticket: &Secret) -> Result<(), LaunchError> {
        let LocalSettings { program, address, environment, .. } = &self.settings;
        // With a log file and a process group of its own, the agent outlives the server and the
        // server's Ctrl-C.
        let mut options = std::fs::File::options();
        let log = options.create_new(true).append(true).mode(0o600).open(self.file(name, "log"));
        let log = log.map_err(records_error)?;
        let mut child = Command::new(program)
            .arg("agent")
            .env_clear()
            .envs(environment.iter().cloned())
            .env("NOMAD_META_TFC_ADDRESS", address)
            .env("NOMAD_META_TFC_AGENT_TOKEN", ticket.expose())
            .stdin(Stdio::null())
            .stdout(log.try_clone().map_err(records_error)?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .map_err(|error| spawn_error(program, error))?;
        let identity = process_identity(child.id()).unwrap_or_default();
        if let Err(error) = fs_err::write(self.file(name, "pid"), identity) {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(records_error(error));
        }
        self.own.lock().insert(name.to_owned(), child);
        self.notify_at_end(name).map_err(records_error)
    }

    fn prune_logs(&self) -> io::Result<()> {
        let mut ended = self.names("log")?;
        ended.retain(|name| !self.file(name, "pid").exists());
        let written = |name: &String| self.file(name, "log").metadata().ok()?.modified().ok();
        ended.sort_by_cached_key(written);
        for name in ended.iter().rev().skip(KEPT_LOGS) {
            self.own.lock().remove(name);
            fs_err::remove_file(self.file(name, "log"))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Launcher for LocalLauncher {
    async fn launch(&self, job: &OpenJob, ticket: &Secret) -> Result<String, LaunchError> {
        let name = format!("{}.{}", job.id, random_id("process"));
        self.spawn(&name, ticket).map(|()| name)
    }

    async fn children(&self) -> Result<Vec<Child>, LaunchError> {
        let mut children = Vec::new();
        for name in self.names("pid").map_err(records_error)? {
            if self.find(&name).map_err(records_error)?.is_none() {
                self.exit_status(&name);
                let tidied = fs_err::remove_file(self.file(&name, "pid"));
                if let Err(error) = tidied.and_then(|()| self.prune_logs()) {
                    tracing::warn!(%error, "an ended agent's files are left behind");
                }
            } else if let Some(Ok(job)) = name.split('.').next().map(str::parse) {
                children.push(Child { name, job, placed: true });
            }
        }
        Ok(children)
    }

    async fn inspect(&self, child: &str) -> Result<Condition, LaunchError> {
        // A child that has no log on this machine belongs to another replica.
        let log = self.file(child, "log");
        if !log.exists() || self.find(child).map_err(records_error)?.is_some() {
            return Ok(Condition::Running);
        }
        let ending = match self.exit_status(child).map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("the agent exited with status {code}"),
            Some((_, Some(signal))) => format!("the agent was killed by signal {signal}"),
            _ => "the agent's process has ended".to_owned(),
        };
        let remedy = format!("its log is `{}`, on the server's machine", log.display());
        Ok(Condition::Ended(describe_exit(&ending, &tail(&log).unwrap_or_default(), &remedy)))
    }

    async fn stop(&self, child: &str) -> Result<(), LaunchError> {
        let Some(process) = self.find(child).map_err(records_error)? else {
            return Ok(());
        };
        let send = |signal| {
            process.signal(signal).explain("cannot stop the agent").map_err(LaunchError::Lasting)
        };
        send(Signal::TERM)?;
        // A suspended agent must be resumed to handle the signal and save its state.
        send(Signal::CONT)?;
        if tokio::time::timeout(self.settings.kill_timeout, process.ended()).await.is_err() {
            send(Signal::KILL)?;
            process.ended().await;
        }
        Ok(())
    }

    async fn watch(&self, changed: &Notify) {
        loop {
            self.ended.notified().await;
            changed.notify_one();
        }
    }

    /// A local agent needs only its ticket, which travels nowhere but in the child's environment.
    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        Admission::Granted
    }
}

fn tail(log: &Path) -> io::Result<String> {
    let mut file = std::fs::File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(OUTPUT_TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn records_error(error: io::Error) -> LaunchError {
    let problem = Problem::from(error).within("cannot keep track of local agents");
    LaunchError::Passing(problem.hint("check the server's data directory and its free space"))
}

fn spawn_error(program: &Path, error: io::Error) -> LaunchError {
    use io::ErrorKind::{ExecutableFileBusy, OutOfMemory, WouldBlock};
    let passing = matches!(error.kind(), ExecutableFileBusy | OutOfMemory | WouldBlock);
    let problem = Problem::from(error).within(format_args!("cannot start `{}`", program.display()));
    if passing {
        LaunchError::Passing(problem)
    } else {
        LaunchError::Lasting(
            problem.hint("point OUTRIDER_LOCAL_AGENT_COMMAND at one program that can be executed"),
        )
    }
}
