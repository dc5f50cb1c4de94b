//! The start-up checks of Nomad and the agent job.

use std::path::Path;
use std::time::Duration;

use humantime::format_duration;

use super::AgentJob;
use crate::checks::Finding::{self, Failed, Passed, Warning};
use crate::nomad::{AUDIENCE, Fault, Specification, Task};
use crate::problem::Problem;

/// This is long enough for an engine to finish a quick change and for a large state to be stored.
const ADVISED_KILL_TIMEOUT: Duration = Duration::from_secs(30);
/// The kill timeout that an agent assumes without `OUTRIDER_KILL_TIMEOUT`.
pub const DEFAULT_KILL_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const IMAGE_KEY: &str = "TFE_RUN_PIPELINE_IMAGE";

/// What the dispatcher asks of its agent job.
pub(super) struct Requirements {
    /// The meta keys that each dispatch sends.
    pub meta: Vec<&'static str>,
    /// Whether a workload identity is required. `None` if children get no ticket, which leaves an
    /// identity nothing to protect.
    pub identity: Option<bool>,
}

impl AgentJob {
    /// Checks the job and the token's rights, and returns every finding, not only the first.
    pub(super) async fn examine(&self, requirements: &Requirements) -> Vec<Finding> {
        let mut findings = match self.nomad.specification(&self.id).await {
            Ok(job) => or_passed(self.flaws(&job, requirements), self.title()),
            Err(error) => match error.fault {
                Fault::NotFound => vec![Failed(self.dispatch_error(error).into())],
                Fault::Denied => vec![Failed(error.problem)],
                Fault::Unavailable | Fault::Refused => return vec![Failed(error.problem)],
            },
        };
        if self.nomad.has_acls().await {
            let subject = format!("the capabilities in namespace `{}`", self.nomad.namespace());
            findings.extend(or_passed(self.missing_rights().await, subject));
        } else {
            let consequence =
                "so whoever reaches Nomad, run code included, can read tickets and run jobs";
            let problem = Problem::new(format!("the Nomad cluster has ACLs off, {consequence}"));
            findings.push(Warning(problem.hint("enable ACLs: runs are not isolated until then")));
        }
        findings
    }

    async fn missing_rights(&self) -> Vec<Finding> {
        let nomad = &self.nomad;
        let (list, dispatch, stop, logs) = tokio::join!(
            nomad.live_children(&self.id),
            nomad.may_dispatch(),
            nomad.may_stop(),
            nomad.may_read_logs()
        );
        let errors = [list.err(), dispatch.err(), stop.err()].into_iter().flatten();
        let mut findings: Vec<_> = errors.map(|error| Failed(error.problem)).collect();
        let capability = format!("`read-logs` capability in namespace `{}`", nomad.namespace());
        let consequence = "users are not told why an agent failed to start";
        let message = match logs {
            Some(true) => return findings,
            Some(false) => format!("no {capability}, so {consequence}"),
            None => format!(
                "the {capability} shows only once an agent has run; without it {consequence}"
            ),
        };
        findings.push(Warning(Problem::new(message).hint("jobs/dispatcher.policy.hcl grants it")));
        findings
    }

    fn flaws(&self, job: &Specification, requirements: &Requirements) -> Vec<Finding> {
        let Self { file, .. } = self;
        let about = |flaw: String| Problem::new(format!("{} {flaw}", self.title()));
        let mut findings = Vec::new();
        if job.stop {
            let remedy = format!("register it again with `nomad job run {file}`");
            findings.push(Failed(about("is stopped".to_owned()).hint(remedy)));
        }
        let remedy = format!("give it the `parameterized` block of {file}");
        let unfit = parameter_flaws(job, &requirements.meta).into_iter();
        findings.extend(unfit.map(|flaw| Failed(about(flaw).hint(&remedy))));
        let Some(task) = job.main_task() else { return findings };

        if let Some(flaw) = kill_timeout_flaw(task) {
            let advised = format_duration(ADVISED_KILL_TIMEOUT);
            findings.push(Warning(about(flaw).hint(format!(
                "set its `kill_timeout` and its OUTRIDER_KILL_TIMEOUT to the same {advised} or more"
            ))));
        }
        if !keeps_rescued_state(task) {
            let flaw = "has no volume to rescue state to, so state that cannot be stored during \
                        an outage is lost with the allocation";
            let remedy = format!("put OUTRIDER_RESCUE_DIR on a host volume, as {file} does");
            findings.push(Warning(about(flaw.to_owned()).hint(remedy)));
        }
        if requirements.meta.contains(&IMAGE_KEY) && task.config.get("image").is_none() {
            let flaw = format!("uses the driver {}, so the chosen image is ignored", task.driver);
            let remedy = "register it with `-var driver=docker`, or choose no image";
            findings.push(Warning(about(flaw).hint(remedy)));
        }
        let exposed = "so whoever may list jobs in that namespace can take a run's ticket, and \
                       with it the run's secrets";
        let block = format!(
            "give its task `identity {{ name = \"{AUDIENCE}\", aud = [\"{AUDIENCE}\"], file = true }}`"
        );
        findings.extend(match (requirements.identity, has_identity(task)) {
            (None, _) | (Some(true), true) => None,
            (Some(true), false) => Some(Failed(
                about("has no identity, and OUTRIDER_REQUIRE_IDENTITY is set".to_owned())
                    .hint(format!("{block}, or turn that setting off")),
            )),
            (Some(false), false) => Some(Warning(
                about(format!("has no identity, {exposed}"))
                    .hint(format!("{block}, and set OUTRIDER_REQUIRE_IDENTITY")),
            )),
            (Some(false), true) => Some(Warning(
                about(format!("has an identity that is not asked for, {exposed}"))
                    .hint("set OUTRIDER_REQUIRE_IDENTITY"),
            )),
        });
        findings
    }
}

fn or_passed(findings: Vec<Finding>, subject: String) -> Vec<Finding> {
    if findings.is_empty() { vec![Passed(subject)] } else { findings }
}

fn parameter_flaws(job: &Specification, sent: &[&str]) -> Vec<String> {
    let Some(parameters) = &job.parameterized_job else {
        return vec!["is not parameterized".to_owned()];
    };
    let (required, optional) = (&parameters.meta_required, &parameters.meta_optional);
    let undeclared = sent.iter().filter(|key| !required.iter().chain(optional).any(|k| k == *key));
    let unsent = required.iter().filter(|key| !sent.contains(&key.as_str()));
    (undeclared.map(|key| format!("does not declare the meta key {key}")))
        .chain(unsent.map(|key| format!("requires the meta key {key}, which is not sent")))
        .chain((parameters.payload == "required").then(|| "requires a payload".to_owned()))
        .collect()
}

fn kill_timeout_flaw(task: &Task) -> Option<String> {
    let given = Duration::from_nanos(task.kill_timeout_nanos);
    let assumed = match task.env.get("OUTRIDER_KILL_TIMEOUT") {
        Some(text) => humantime::parse_duration(text).unwrap_or(given),
        None => DEFAULT_KILL_TIMEOUT,
    };
    let consequence = "so an apply that is stopped or drained may lose its newest state";
    if assumed > given {
        let [given, assumed] = [given, assumed].map(format_duration);
        return Some(format!(
            "kills its agent after {given} but promises it {assumed}, {consequence}"
        ));
    }
    (assumed < ADVISED_KILL_TIMEOUT).then(|| {
        format!("gives its agent only {} to save state, {consequence}", format_duration(assumed))
    })
}

fn keeps_rescued_state(task: &Task) -> bool {
    let directory = task.env.get("OUTRIDER_RESCUE_DIR").or(task.env.get("TFC_AGENT_DATA_DIR"));
    if task.driver == "raw_exec" {
        return directory.is_none_or(|directory| directory.starts_with('/'));
    }
    let Some(directory) = directory else { return false };
    let list = |key| task.config.get(key).and_then(|list| list.as_array()).into_iter().flatten();
    let writable = task.volume_mounts.iter().filter(|mount| !mount.read_only);
    (writable.map(|mount| mount.destination.as_str()))
        .chain(list("volumes").filter_map(|volume| volume.as_str()?.split(':').nth(1)))
        .chain(list("mount").filter(|m| m["type"] != "tmpfs").filter_map(|m| m["target"].as_str()))
        .any(|mount| Path::new(directory).starts_with(mount))
}

fn has_identity(task: &Task) -> bool {
    let for_us = |audience: &[String]| audience.iter().any(|name| name == AUDIENCE);
    task.identities.iter().any(|each| each.name == AUDIENCE && each.file && for_us(&each.audience))
}
