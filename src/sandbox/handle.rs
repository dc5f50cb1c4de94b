//! The agent's end of a sandbox: it starts steps, and turns each into a stream of events.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::process::{Child, Command};

use super::attempts::Attempts;
use super::wire::{Reply, Request, encode};
use super::{Exit, Policy, SUPERVISOR_ARGUMENT, Step, descriptors};
use crate::problem::{Explain, Problem, Result};

/// The default capacity of a pipe.
const READ_BYTES: usize = 64 << 10;

/// Enough reads to empty the largest pipe. More data would mean a writer outside the sandbox.
const MAX_READS_AFTER_END: usize = 32;

/// A running sandbox. Dropping it ends every process inside.
pub struct Sandbox {
    supervisor: Child,
    requests: OwnedWriteHalf,
    replies: Lines<BufReader<OwnedReadHalf>>,
    log: Pipe,
    captured: Pipe,
    /// The step has ended, and this many more reads may fetch what it wrote last.
    ending: Option<(Exit, usize)>,
}

pub enum Event {
    Log(Vec<u8>),
    Captured(Vec<u8>),
    /// The step's last event: all output has been delivered, and no process of the step is left.
    Ended(Exit),
}

impl Sandbox {
    pub async fn start(policy: Policy) -> Result<Self> {
        Self::set_up(policy, None).await
    }

    /// Starts a sandbox that has no network, and returns its attempts to use one.
    pub(crate) async fn start_offline(policy: Policy) -> Result<(Self, Attempts)> {
        let (attempts, brokers_end) = Attempts::new()?;
        Ok((Self::set_up(policy, Some(brokers_end)).await?, attempts))
    }

    async fn set_up(policy: Policy, attempts: Option<OwnedFd>) -> Result<Self> {
        let mut sandbox = Self::spawn(attempts).explain("cannot start the sandbox's supervisor")?;
        sandbox.send(&Request::SetUp(policy)).await?;
        sandbox.ready().await?;
        Ok(sandbox)
    }

    fn spawn(attempts: Option<OwnedFd>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        descriptors::send(&ours, &[0], attempts.as_ref().map(AsFd::as_fd))?;
        let (log, log_writer) = io::pipe()?;
        // Unlike a pipe, a socket cannot be opened again through `/proc`. So a provider can neither
        // take nor add to what the engine prints about a plan.
        let (captured, captured_writer) = std::os::unix::net::UnixStream::pair()?;
        // This path still works after an upgrade has replaced the binary on disk.
        let supervisor = Command::new("/proc/self/exe")
            .arg0("outrider")
            .arg(SUPERVISOR_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(OwnedFd::from(captured_writer))
            .stderr(log_writer)
            .spawn()?;
        ours.set_nonblocking(true)?;
        let (replies, requests) = UnixStream::from_std(ours)?.into_split();
        let replies = BufReader::new(replies).lines();
        Ok(Self {
            supervisor,
            requests,
            replies,
            log: Pipe::new(log.into())?,
            captured: Pipe::new(captured.into())?,
            ending: None,
        })
    }

    pub(super) async fn rehearse(mut self) -> Result<()> {
        self.send(&Request::Rehearse).await?;
        self.ready().await
    }

    /// Starts a step. The one before it must have ended.
    pub async fn start_step(&mut self, step: Step) -> Result<()> {
        self.send(&Request::Start(step)).await
    }

    /// Sends SIGINT to the step's main process.
    pub async fn interrupt(&mut self) -> Result<()> {
        self.send(&Request::Interrupt).await
    }

    /// Kills the step's whole process tree.
    pub async fn kill(&mut self) -> Result<()> {
        self.send(&Request::Kill).await
    }

    /// The step's next event. No event is lost if this future is dropped.
    pub async fn next_event(&mut self) -> Result<Event> {
        loop {
            if let Some((exit, reads_left)) = self.ending.take() {
                let last = match reads_left {
                    0 => None,
                    _ => self
                        .log
                        .read_now()
                        .map(Event::Log)
                        .or_else(|| self.captured.read_now().map(Event::Captured)),
                };
                self.ending = last.is_some().then(|| (exit, reads_left - 1));
                return Ok(last.unwrap_or(Event::Ended(exit)));
            }
            tokio::select! {
                Some(bytes) = self.log.read() => return Ok(Event::Log(bytes)),
                Some(bytes) = self.captured.read() => return Ok(Event::Captured(bytes)),
                line = self.replies.next_line() => {
                    if let Reply::Ended(exit) = decode(line)? {
                        self.ending = Some((exit, MAX_READS_AFTER_END));
                    }
                }
            }
        }
    }

    /// Returns once every process inside has gone.
    pub async fn close(mut self) {
        drop(self.requests);
        let _ = self.supervisor.wait().await;
    }

    async fn send(&mut self, request: &Request) -> Result<()> {
        self.requests
            .write_all(&encode(request)?)
            .await
            .explain("cannot reach the sandbox's supervisor")
    }

    async fn ready(&mut self) -> Result<()> {
        decode(self.replies.next_line().await).map(drop)
    }
}

fn decode(line: io::Result<Option<String>>) -> Result<Reply> {
    let line = line.ok().flatten().ok_or_else(|| {
        Problem::new("the sandbox's supervisor has died")
            .hint("look for an out-of-memory kill in the node's log")
    })?;
    match serde_json::from_str(&line)? {
        Reply::Failed(message) => Err(Problem::new(message)),
        reply => Ok(reply),
    }
}

struct Pipe(pipe::Receiver);

impl Pipe {
    fn new(reader: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        pipe::Receiver::from_owned_fd_unchecked(reader).map(Self)
    }

    fn try_read(&self) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        rustix::io::read(&self.0, rustix::buffer::spare_capacity(&mut bytes))?;
        Ok(bytes)
    }

    /// Reads what is in the pipe without waiting. It asks the kernel, since the runtime's readiness
    /// may lag.
    fn read_now(&self) -> Option<Vec<u8>> {
        self.try_read().ok().filter(|bytes| !bytes.is_empty())
    }

    /// Waits for output. `None` once every writer has gone.
    async fn read(&self) -> Option<Vec<u8>> {
        loop {
            self.0.readable().await.ok()?;
            match self.0.try_io(|| Ok(self.try_read()?)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.ok().filter(|bytes| !bytes.is_empty()),
            }
        }
    }
}
