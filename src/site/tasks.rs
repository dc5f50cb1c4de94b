//! The allocations of a job that was just registered, and why one has failed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::dispatch::{describe_exit, placement_failure};
use crate::nomad::{ClientStatus, Evaluation, Nomad, TaskEvent};
use crate::problem::{Explain, Problem, Result};

/// The pause between two looks at Nomad.
pub const PAUSE: Duration = Duration::from_millis(200);
const OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    id: String,
    pub node_name: String,
    pub job_version: u64,
    pub create_index: u64,
    pub client_status: ClientStatus,
    task_states: Option<BTreeMap<String, Task>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Task {
    restarts: u64,
    events: Option<Vec<TaskEvent>>,
}

/// A job that was given to Nomad.
pub struct Registered<'a> {
    pub nomad: &'a Nomad,
    pub id: String,
    /// Nomad's index just before. Whatever has a higher one came of this registration.
    pub since: u64,
    evaluation: String,
}

pub async fn register<'a>(
    nomad: &'a Nomad,
    job: &Value,
    submission: Value,
) -> Result<Registered<'a>> {
    let id = job["ID"].as_str().unwrap_or_default().to_owned();
    let answer = nomad.put("/v1/jobs", &[], &json!({"Job": job, "Submission": submission})).await;
    let answer = answer.explain(format_args!("cannot register the job {id}"))?;
    let since = answer["EvalCreateIndex"].as_u64().unwrap_or_default().saturating_sub(1);
    Ok(Registered {
        nomad,
        id,
        since,
        evaluation: answer["EvalID"].as_str().unwrap_or_default().to_owned(),
    })
}

pub async fn allocations(nomad: &Nomad, job: &str) -> Result<Vec<Allocation>> {
    nomad.list(&format!("/v1/job/{job}/allocations")).await
}

impl Registered<'_> {
    pub async fn is_evaluated(&self) -> Result<bool> {
        let evaluation: Option<Value> =
            self.nomad.find(&format!("/v1/evaluation/{}", self.evaluation)).await?;
        Ok(evaluation.is_none_or(|it| it["Status"] != "pending"))
    }

    pub async fn placement_failure(&self) -> Result<Option<Problem>> {
        let own: Option<Evaluation> =
            self.nomad.find(&format!("/v1/evaluation/{}", self.evaluation)).await?;
        Ok(placement_failure(own.as_slice()).map(|cause| {
            Problem::new(format!("Nomad cannot place {}: {cause}", self.id))
                .hint("make room; new servers start before the old ones stop")
        }))
    }
}

impl Allocation {
    pub fn is_live(&self) -> bool {
        matches!(self.client_status, ClientStatus::Pending | ClientStatus::Running)
    }

    fn task(&self) -> Option<(&String, &Task)> {
        self.task_states.as_ref()?.iter().next()
    }

    pub fn restarts(&self) -> u64 {
        self.task().map_or(0, |(_, task)| task.restarts)
    }

    pub async fn output(&self, nomad: &Nomad, stream: &str) -> String {
        let Some((name, _)) = self.task() else { return String::new() };
        nomad.log_tail(&self.id, name, stream, OUTPUT_BYTES).await.unwrap_or_default()
    }

    pub async fn explain(&self, nomad: &Nomad) -> Problem {
        let events = self.task().and_then(|(_, task)| task.events.as_deref()).unwrap_or_default();
        let is_cause = |event: &&TaskEvent| {
            event.kind == "Terminated" || event.kind.contains("Fail") || event.kind == "Template"
        };
        let cause = events
            .iter()
            .rfind(is_cause)
            .or(events.last())
            .map_or("it has not started", |event| event.display_message.trim());
        let remedy = "check the values that change, and that this node has the `image` or `binary`";
        describe_exit(
            &format!("on {}: {cause}", self.node_name),
            &self.output(nomad, "stderr").await,
            remedy,
        )
    }
}
