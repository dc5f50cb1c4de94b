//! The supervisor process. Its standard input is the socket to the agent, its standard error is the
//! log, and its standard output takes what a step captures.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::Mode;
use rustix::process::{self, Pid, Signal};

use super::broker::Broker;
use super::confine::Confinement;
use super::wire::{Reply, Request, encode};
use super::{Policy, Step, descriptors, namespaces, reaper, shield_this_process, sys};
use crate::problem::{Explain, Problem, Result};

/// The first argument that makes this binary a supervisor.
pub const SUPERVISOR_ARGUMENT: &str = "__supervise";

/// The supervisor blocks these, since only the agent decides when a run ends, even if a service
/// manager signals every process. It reads SIGCHLD from a descriptor.
const BLOCKED_SIGNALS: &[libc::c_int] =
    &[libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

struct Supervisor {
    agent: BufReader<UnixStream>,
    /// Where a broker is to report, if the sandbox is to have no network.
    attempts: Option<OwnedFd>,
    child_ended: OwnedFd,
    confinement: Option<Arc<Confinement>>,
    running: Option<Pid>,
}

/// Serves the agent until it hangs up or dies, then leaves no process behind.
pub fn supervise() -> ExitCode {
    let served = Supervisor::new().and_then(|mut supervisor| supervisor.serve());
    match served.and(reaper::kill_all()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "the sandbox's supervisor failed: {error}");
            ExitCode::FAILURE
        }
    }
}

impl Supervisor {
    fn new() -> io::Result<Self> {
        sys::close_inherited_descriptors()?;
        sys::block_signals(BLOCKED_SIGNALS)?;
        // Without a terminal nothing can prompt, and Ctrl-C reaches the agent alone.
        process::setsid()?;
        process::umask(Mode::from_raw_mode(0o022));
        Ok(Self {
            agent: BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into()),
            attempts: descriptors::receive(io::stdin(), &mut [0])?.1,
            child_ended: sys::signal_descriptor(libc::SIGCHLD)?,
            confinement: None,
            running: None,
        })
    }

    fn serve(&mut self) -> io::Result<()> {
        loop {
            while self.agent.buffer().is_empty() && !self.agent_spoke()? {
                self.collect_children()?;
            }
            let mut line = String::new();
            if self.agent.read_line(&mut line)? == 0 {
                return Ok(());
            }
            match self.obey(serde_json::from_str(&line)?) {
                Ok(None) => {}
                Ok(Some(reply)) => self.tell(&reply)?,
                Err(problem) => self.tell(&Reply::Failed(problem.message().to_owned()))?,
            }
        }
    }

    /// Waits for the agent or for a child's end, and says whether it was the agent.
    fn agent_spoke(&self) -> io::Result<bool> {
        let mut sources = [
            PollFd::new(self.agent.get_ref(), PollFlags::IN),
            PollFd::new(&self.child_ended, PollFlags::IN),
        ];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        Ok(!sources[0].revents().is_empty())
    }

    fn collect_children(&mut self) -> io::Result<()> {
        rustix::io::read(&self.child_ended, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
        if let Some(exit) = reaper::reap(self.running) {
            self.running = None;
            reaper::kill_all()?;
            self.tell(&Reply::Ended(exit))?;
        }
        Ok(())
    }

    fn tell(&mut self, reply: &Reply) -> io::Result<()> {
        self.agent.get_mut().write_all(&encode(reply)?)
    }

    fn obey(&mut self, request: Request) -> Result<Option<Reply>> {
        match request {
            Request::SetUp(policy) => return self.set_up(&policy).map(|()| Some(Reply::Ready)),
            Request::Rehearse => {
                self.confinement.as_ref().ok_or(Problem::new("nothing to rehearse"))?.apply()?;
                return Ok(Some(Reply::Ready));
            }
            Request::Start(step) => self.running = Some(self.start(step)?),
            // The engine passes an interrupt on to its providers itself.
            Request::Interrupt => self.signal(Signal::INT),
            Request::Kill => self.signal(Signal::KILL),
        }
        Ok(None)
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.running {
            // The process may have just ended, which is no failure.
            let _ = process::kill_process(pid, signal);
        }
    }

    fn set_up(&mut self, policy: &Policy) -> Result<()> {
        let owner_maps =
            policy.layers.namespaces.then(|| namespaces::prepare(policy)).transpose()?;
        let broker = self.attempts.take().map(|agent| Broker::start(policy, agent)).transpose()?;
        if let Some(owner_maps) = owner_maps {
            namespaces::enter(policy, &owner_maps)?;
        }
        shield_this_process()?;
        process::set_child_subreaper(Some(process::getpid())).explain("cannot adopt orphans")?;
        if policy.layers.landlock.is_some() {
            self.confinement = Some(Arc::new(Confinement::prepare(policy)?));
        }
        if let Some(user) = policy.layers.user {
            // Give the log's pipe to the run's user, so that a script can open /dev/stdout and
            // /dev/stderr.
            std::os::unix::fs::fchown(io::stderr(), Some(user.uid), None)?;
        }
        broker.map_or(Ok(()), |broker| broker.hand_over_calls(policy))
    }

    fn start(&self, step: Step) -> Result<Pid> {
        let mut command = Command::new(&step.program);
        command.args(&step.args).env_clear().envs(&step.env).stdin(Stdio::null());
        if !step.capture {
            command.stdout(io::stderr());
        }
        let confinement = self.confinement.clone();
        sys::before_exec(&mut command, move || {
            sys::block_signals(&[])?;
            process::setsid()?;
            confinement.as_deref().map_or(Ok(()), Confinement::apply)?;
            // A change of user clears the parent-death signal, so it is set afterwards.
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            // Run code may have put a link here, so it is followed with the run's rights only.
            std::env::set_current_dir(&step.directory)
        });
        let child =
            command.spawn().explain(format_args!("cannot start `{}`", step.program.display()))?;
        Ok(Pid::from_child(&child))
    }
}
