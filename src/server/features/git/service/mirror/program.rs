//! Runs the `git` program. It gets no configuration but what is set here, so nothing in a repository
//! can make it run a hook, a filter or a driver.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process_group, prlimit};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::server::base::{Failure, FailureKind, Result, shortened};

/// The first that merges without a work tree.
const LEAST_VERSION: (u32, u32) = (2, 38);
/// A command that does not use the network may take this long.
pub const LOCAL_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_ERROR_BYTES: u64 = 64 << 10;
const MAX_MEMORY_BYTES: u64 = 1 << 30;

const ENVIRONMENT: [(&str, &str); 8] = [
    ("GIT_ALLOW_PROTOCOL", "http:https"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_TEMPLATE_DIR", ""),
    ("LC_ALL", "C"),
];
const SETTINGS: [(&str, &str); 9] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsync", "none"),
    ("maintenance.auto", "false"),
    // A fetch that is cut short then leaves one file, and no half of a history.
    ("fetch.unpackLimit", "1"),
    // Git shares the server's memory.
    ("core.bigFileThreshold", "16m"),
    ("core.deltaBaseCacheLimit", "32m"),
    ("core.packedGitLimit", "128m"),
    ("pack.threads", "1"),
    ("pack.windowMemory", "32m"),
];

/// A command that has yet to start.
pub struct Git {
    pub command: Command,
    verb: &'static str,
    settings: usize,
}

/// A command that has started. Dropping it ends it, and all that it has started.
pub struct Process(pub Child);

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn new(repository: &Path, verb: &'static str, arguments: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.arg(verb).args(arguments).current_dir(repository);
        command.env_clear().envs(ENVIRONMENT).env("GIT_DIR", ".");
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut git = Self { command, verb, settings: 0 };
        SETTINGS.iter().for_each(|(key, value)| git.set(key, value));
        git
    }

    /// Adds a setting. It goes through the environment, which other users cannot read.
    pub fn set(&mut self, key: &str, value: &str) {
        self.command.env(format!("GIT_CONFIG_KEY_{}", self.settings), key);
        self.command.env(format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.command.env("GIT_CONFIG_COUNT", self.settings.to_string());
    }

    pub fn start(&mut self) -> Result<Process> {
        let process = Process(self.command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => unfit("the server has no `git` on its PATH"),
            _ => unavailable(format!("cannot start `git`: {error}")),
        })?);
        let limit = Rlimit { current: Some(MAX_MEMORY_BYTES), maximum: Some(MAX_MEMORY_BYTES) };
        if let Some(pid) = process.pid() {
            // This fails only if Git has ended, or has a lower limit already.
            let _ = prlimit(Some(pid), Resource::Data, limit);
        }
        Ok(process)
    }

    /// Runs the command to its end, whatever its exit code.
    pub async fn finish(mut self, timeout: Duration) -> Result<Output> {
        let (mut process, verb) = (self.start()?, self.verb);
        let (stdout, stderr) = (process.0.stdout.take(), process.0.stderr.take());
        let work = async {
            let (stdout, stderr) = tokio::try_join!(
                read_all(stdout, verb, MAX_OUTPUT_BYTES),
                read_all(stderr, verb, MAX_ERROR_BYTES)
            )?;
            let code = process.0.wait().await.map_err(Failure::storage)?.code();
            Ok(Output { code, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
        };
        within(timeout, verb, work).await
    }

    /// Runs a command that uses only the mirror, and returns what it prints.
    pub async fn run(self) -> Result<Vec<u8>> {
        let verb = self.verb;
        let output = self.finish(LOCAL_TIMEOUT).await?;
        if output.code == Some(0) { Ok(output.stdout) } else { Err(output.failure(verb)) }
    }
}

impl Output {
    pub fn reason(&self) -> String {
        shortened(&Vec::from_iter(self.stderr.split_whitespace()).join(" "))
    }

    /// The failure of a command that uses only the mirror.
    pub fn failure(&self, verb: &str) -> Failure {
        let detail = format!("`git {verb}` has failed: {}", self.reason());
        // Another try would need as much memory.
        if self.stderr.contains("Out of memory") {
            Failure::invalid(detail)
        } else {
            unavailable(detail)
        }
    }
}

impl Process {
    /// `None` once it has been waited for, when the id may be another's.
    fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.0.id()?.try_into().ok()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(pid) = self.pid() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>, verb: &str, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(limit + 1).read_to_end(&mut bytes).await.map_err(Failure::storage)?;
    }
    if bytes.len() as u64 > limit {
        let detail = format!("`git {verb}` prints more than the limit of {} KiB", limit >> 10);
        return Err(Failure::new(FailureKind::TooLarge, detail));
    }
    Ok(bytes)
}

pub async fn within<T>(
    timeout: Duration,
    verb: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(timeout);
        let detail = format!("`git {verb}` takes longer than the limit of {limit}");
        Err(Failure::new(FailureKind::TooSlow, detail))
    })
}

/// A failure that may pass, so that the work is tried again.
pub fn unavailable(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Unavailable, detail)
}

fn unfit(fault: &str) -> Failure {
    let (major, minor) = LEAST_VERSION;
    unavailable(format!("{fault}; install Git {major}.{minor} or later where the server runs"))
}

/// Fails unless a `git` is there that is new enough.
pub async fn check_version(directory: &Path) -> Result<()> {
    let printed = Git::new(directory, "version", &[]).run().await?;
    let printed = String::from_utf8_lossy(&printed);
    let mut numbers = printed.split([' ', '.', '\n']).filter_map(|word| word.parse().ok());
    if numbers.next().zip(numbers.next()) >= Some(LEAST_VERSION) {
        return Ok(());
    }
    Err(unfit(&format!("the server has {}, which is too old", printed.trim())))
}
