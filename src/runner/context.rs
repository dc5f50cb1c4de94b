//! What every part of the runner is given: the job, its source, the settings and the log.

use super::job_source::Home;
use super::settings::Settings;
use super::stop::Stop;
use crate::logs::{Log, Secrets};
use crate::protocol::Job;

/// Everything that a job is run with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub home: &'a dyn Home,
    pub settings: &'a Settings,
    pub log: &'a Log,
    /// The secrets that `log` masks. The job's own are added as they become known.
    pub secrets: &'a Secrets,
    pub stop: &'a Stop,
}

/// Where to look for this agent and its rescued state. A container's host name is not its node's,
/// so under Nomad the allocation is named too.
pub fn this_node() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    match std::env::var("NOMAD_ALLOC_ID") {
        Ok(allocation) => format!("{host} (Nomad allocation {allocation})"),
        Err(_) => host,
    }
}
