//! Takes the network away from a sandbox, and brings each attempt to use it to the agent.
//!
//! Seccomp stops run code in `socket` and `connect`, and the *broker* answers in the kernel's place.
//! For a connection, it swaps the caller's socket for one that leads to the agent. The broker is the
//! supervisor's parent, so that it may read run code's memory and sees the agent's `/proc`.
//!
//! With namespaces, the boundary is an empty network namespace. Without them, as under Docker, it is
//! that run code never holds a socket which it could aim: it gets Unix sockets, and connections that
//! are already made. In neither case does safety rest on memory that run code could change after the
//! broker has read it.

mod caller;
mod calls;
mod filter;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, WaitOptions, waitpid};
use rustix::thread::{self as credentials, CapabilitySet, UnshareFlags};

use self::caller::{Answer, Caller};
use self::calls::Calls;
use super::layers::{User, YAMA_SCOPE, shield_this_process};
use super::policy::Policy;
use super::{descriptors, sys};
use crate::problem::{Explain, Problem, Result};

/// The supervisor's line to a broker that has no calls to answer yet.
pub struct Broker(OwnedFd);

impl Broker {
    /// Makes this process the broker, and returns in its child, which goes on as the supervisor.
    pub fn start(policy: &Policy, agent: OwnedFd) -> Result<Self> {
        require_readable_memory()?;
        if policy.layers.namespaces {
            sys::unshare(UnshareFlags::NEWNET)
                .and_then(|()| sys::bring_up_loopback())
                .explain("cannot make a network namespace, for which root needs CAP_NET_ADMIN")?;
        }
        let (to_broker, to_supervisor) = descriptors::packet_pair()?;
        let Some(supervisor) = sys::fork()? else { return Ok(Self(to_broker)) };
        drop(to_broker);
        let (user, calls) = (policy.layers.user, Calls::new(policy, agent));
        // If this thread fails or never starts, the supervisor's line closes and it fails too.
        let _ = thread::Builder::new().spawn(move || {
            if let Err(problem) = serve(to_supervisor, user, &calls) {
                let _ = writeln!(io::stderr(), "the sandbox's broker failed: {problem}");
            }
        });
        let _ = waitpid(Some(supervisor), WaitOptions::empty());
        std::process::exit(0)
    }

    /// Hands the broker the calls of this process and all its descendants, for good.
    pub fn hand_over_calls(self, policy: &Policy) -> Result<()> {
        let listener = filter::install(policy)
            .explain("this kernel, or the container's runtime, lets seccomp hand over no calls")?;
        descriptors::send(&self.0, &[0], Some(listener.as_fd()))?;
        descriptors::receive(&self.0, &mut [0]).map(drop).explain("the broker did not start")
    }
}

fn require_readable_memory() -> Result<()> {
    let scope = std::fs::read_to_string(YAMA_SCOPE).unwrap_or_default();
    let may_trace = credentials::capabilities(None)?.permitted.contains(CapabilitySet::SYS_PTRACE);
    match scope.trim() {
        "3" => {}
        "2" if !may_trace => {}
        _ => return Ok(()),
    }
    Err(Problem::new("kernel.yama.ptrace_scope is above 1, and so hides what a run connects to"))
}

fn serve(supervisor: OwnedFd, user: Option<User>, calls: &Calls) -> Result<()> {
    shield_this_process()?;
    user.map_or(Ok(()), act_as)?;
    // A supervisor that ends here has failed, and tells the agent why.
    let Ok((_, Some(listener))) = descriptors::receive(&supervisor, &mut [0]) else {
        return Ok(());
    };
    descriptors::send(&supervisor, &[0], None)?;
    thread::scope(|scope| {
        while let Some(caller) = next_caller(&listener)? {
            let answer = move || caller.answer(calls.decide(caller));
            // Only a connection can keep its caller waiting.
            if caller.call() != libc::SYS_connect {
                answer();
            } else if thread::Builder::new().spawn_scoped(scope, answer).is_err() {
                caller.answer(Ok(Answer::Fail(Errno::AGAIN)));
            }
        }
        Ok(())
    })
}

/// Gives this thread the run's rights to files and sockets. Its real user stays root, so run code
/// cannot signal it.
fn act_as(User { uid, gid }: User) -> io::Result<()> {
    credentials::set_thread_groups(&[])?;
    credentials::set_thread_res_gid(None, Gid::from_raw(gid), None)?;
    credentials::set_thread_res_uid(None, Uid::from_raw(uid), None)?;
    let mut held = credentials::capabilities(None)?;
    held.effective = held.permitted & CapabilitySet::SYS_PTRACE;
    Ok(credentials::set_capabilities(None, held)?)
}

/// Returns `None` once no process is left to make a call.
fn next_caller(listener: &OwnedFd) -> io::Result<Option<Caller<'_>>> {
    loop {
        let mut sources = [PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        if sources[0].revents().contains(PollFlags::HUP) {
            return Ok(None);
        }
        match Caller::next(listener.as_fd()) {
            // The caller was interrupted, or has died.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
            caller => return caller.map(Some),
        }
    }
}
