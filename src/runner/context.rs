//! What every part of the runner is given: the job, its source, the settings and the log.

use super::job_source::JobSource;
use super::settings::Settings;
use super::stop::Stop;
use crate::logs::{Log, Secrets};
use crate::protocol::Job;

/// Everything that a job is run with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    /// The job's source. The field's name is part of the released interface.
    pub home: &'a dyn JobSource,
    pub settings: &'a Settings,
    pub log: &'a Log,
    /// The secrets that `log` masks. The job's own are added as they become known.
    pub secrets: &'a Secrets,
    pub stop: &'a Stop,
}

impl<'a> Context<'a> {
    pub(crate) fn source(&self) -> &'a dyn JobSource {
        self.home
    }
}

/// Names this node, so that a person can find the agent and its rescued state. A container's host
/// name is not its node's, so under Nomad the allocation is named too.
pub fn this_node() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    match std::env::var("NOMAD_ALLOC_ID") {
        Ok(allocation) => format!("{host} (Nomad allocation {allocation})"),
        Err(_) => host,
    }
}
