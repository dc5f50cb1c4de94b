//! Runs a job's steps in its sandbox. Every signal is sent from here, so a step is interrupted once.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::context::Context;
use super::denial;
use super::environment::Variables;
use super::summary::Summary;
use crate::problem::{Explain, Problem, Result};
use crate::sandbox::{Event, Exit, Layers, Sandbox, Step};

/// The most that a step may print as JSON.
const MAX_CAPTURED_BYTES: u64 = 2 << 30;

/// How long an interrupted step that changes no infrastructure has before it is killed.
const SHORT_GRACE: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    pub context: Context<'a>,
    pub sandbox: Sandbox,
    pub layers: Layers,
    /// The root module's directory, as the run sees it.
    pub directory: PathBuf,
}

/// Is shown a step's output as it comes, before that is masked.
pub type Watcher = Box<dyn FnMut(&[u8]) + Send + Sync>;

pub struct Command {
    /// What to call the command in an error.
    pub name: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Variables,
    /// A file that receives standard output in place of the log.
    pub capture: Option<File>,
    pub watcher: Option<Watcher>,
    /// Whether the output goes to the watcher alone, and not to the log.
    pub is_quiet: bool,
    pub time_limit: Option<Duration>,
    /// Whether the command changes infrastructure, and so must be given time to save state when
    /// stopped.
    pub changes_infrastructure: bool,
}

impl Command {
    pub fn new(name: String, program: &Path, args: Vec<String>, env: Variables) -> Self {
        let program = program.to_owned();
        Self {
            name,
            program,
            args,
            env,
            capture: None,
            watcher: None,
            is_quiet: false,
            time_limit: None,
            changes_infrastructure: false,
        }
    }
}

pub struct Ended {
    pub exit: Exit,
    pub summary: Summary,
    /// What to report if the caller takes `exit` for a failure.
    pub failure: Problem,
}

impl Ended {
    pub fn success(self) -> Result<Summary> {
        if self.exit == Exit::Code(0) { Ok(self.summary) } else { Err(self.failure) }
    }
}

struct Followed {
    exit: Exit,
    summary: Summary,
    killed: bool,
}

impl Session<'_> {
    /// Runs a command to its end. Fails without starting it if a stop has been requested.
    pub async fn run(&mut self, command: Command) -> Result<Ended> {
        let Context { stop, log, .. } = self.context;
        let Command {
            name,
            program,
            args,
            mut env,
            capture,
            watcher,
            is_quiet,
            time_limit,
            changes_infrastructure,
        } = command;
        stop.check()?;
        env.insert("PWD".to_owned(), self.directory.to_string_lossy().into_owned());
        let step = Step {
            program,
            args,
            env,
            directory: self.directory.clone(),
            capture: capture.is_some(),
        };
        self.sandbox.start_step(step).await?;

        let mut capture = Capture { file: capture, bytes: 0, failure: None };
        let followed =
            self.follow(&mut capture, watcher, is_quiet, time_limit, changes_infrastructure).await;
        // No process outlives its step, so the masker can release what it held back.
        log.end_output();
        let Followed { exit, summary, killed } = followed?;
        capture
            .failure
            .map_or(Ok(()), Err)
            .explain(format_args!("cannot keep the output of {name}"))?;
        let failure = match (stop.check(), time_limit.filter(|_| killed), exit) {
            (Err(stopped), ..) => stopped,
            (_, Some(limit), _) => Problem::new(format!(
                "{name} timed out after {}",
                humantime::format_duration(limit)
            )),
            (.., Exit::Signal(libc::SIGKILL)) => Problem::new(format!("{name} {exit}"))
                .hint("that is usually the out-of-memory killer; give the task more memory"),
            _ => Problem::new(format!("{name} {exit}")),
        };
        // A plan with changes exits with 2, and has no error to explain.
        if !matches!(exit, Exit::Code(0 | 2))
            && let Some(hint) = denial::hint(&summary, self.layers)
        {
            log.line(&format!("note: {hint}"));
        }
        Ok(Ended { exit, summary, failure })
    }

    /// Passes on the running step's output, and any stop, until it ends.
    async fn follow(
        &mut self,
        capture: &mut Capture,
        mut watcher: Option<Watcher>,
        is_quiet: bool,
        time_limit: Option<Duration>,
        changes_infrastructure: bool,
    ) -> Result<Followed> {
        let Context { stop, log, .. } = self.context;
        let mut summary = Summary::default();
        let mut kill_at = time_limit.map(|limit| Instant::now() + limit);
        let (mut interrupted, mut killed) = (false, false);
        loop {
            tokio::select! {
                            biased;
                            () = kill_due(self.context, kill_at), if !killed => {
                                (interrupted, killed) = (true, true);
                                self.sandbox.kill().await?;
                            }
                            () = stop.requested(), if !interrupted => {
                                interrupted = true;
                                self.sandbox.interrupt().await?;
                                if !changes_infrastructure {
                                    kill_at = Some(Instant::now() + SHORT_GRACE);
                                }
                            }
                            event = self.sandbox.next_event() => match event? {
                                Event::Log(bytes) => {
                                    summary.read(&bytes);
                                    if !is_quiet {
             log.write(&bytes);
            }
                                    watcher.iter_mut().for_each(|watch| watch(&bytes));
                                    // A step that floods its output must not starve the heartbeat beside it.
                                    tokio::task::yield_now().await;
                                }
                                Event::Captured(bytes) => capture.write(&bytes),
                                Event::Ended(exit) => return Ok(Followed { exit, summary, killed }),
                            },
                        }
        }
    }
}

async fn kill_due(context: Context<'_>, own_deadline: Option<Instant>) {
    tokio::select! {
        () = context.stop.kill_due() => {}
        () = sleep_until(own_deadline.unwrap_or_else(Instant::now)), if own_deadline.is_some() => {}
    }
}

/// Writes captured output to a file. After a failure it discards the rest, so that the step can
/// end.
struct Capture {
    file: Option<File>,
    bytes: u64,
    failure: Option<Problem>,
}

impl Capture {
    fn write(&mut self, bytes: &[u8]) {
        let Some(file) = self.file.as_mut().filter(|_| self.failure.is_none()) else { return };
        self.bytes += bytes.len() as u64;
        self.failure = if self.bytes > MAX_CAPTURED_BYTES {
            Some(Problem::new(format!("it is larger than {} GiB", MAX_CAPTURED_BYTES >> 30)))
        } else {
            file.write_all(bytes).err().map(Problem::from)
        };
    }
}
