//! Has a set checked, or a plan judged, by an evaluator that is ended when it takes too long.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::evaluator::{ARGUMENT, Answer, Task};
use super::findings::{Finding, FindingStatus, Findings, SetFindings};
use super::input;
use super::set::{Definition, definitions, read_files};
use crate::logs::Secrets;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Job, Policies, PolicyFiles};

/// An evaluator may use this much memory, and so many times the size of the JSON plan on top.
const BASE_MEMORY_BYTES: u64 = 512 << 20;
const MEMORY_FOR_PLAN_BYTE: u64 = 30;

/// How long a set may take to load, with its input.
const LOAD_TIMEOUT: Duration = Duration::from_secs(60);

const MAX_SHOWN_CHARS: usize = 1000;
/// Beyond this many messages in all, each further policy keeps only its first.
const MAX_SHOWN_MESSAGES: usize = 1000;

/// Fails unless every file of the set can be evaluated, and every query names a rule. Returns the
/// number of its policies.
pub(crate) async fn check(files: &PolicyFiles) -> Result<usize> {
    let queries: Vec<_> = definitions(files)?.into_iter().map(|it| it.query).collect();
    let count = queries.len();
    let task = Task { files: files.clone(), queries, input: None, memory_bytes: BASE_MEMORY_BYTES };
    Evaluator::start(&task).await.map(|_| count)
}

/// Reads the set in a folder, and [`check`]s it.
pub(crate) async fn read_checked(directory: &Path) -> Result<PolicyFiles> {
    let files = read_files(directory)?;
    check(&files).await.map(|_| files)
}

/// Holds the JSON plan in the file `plan` to every policy, each within `timeout`. The findings are
/// not yet masked.
pub(crate) async fn judge(
    job: &Job,
    policies: &Policies,
    plan: &Path,
    timeout: Duration,
) -> Result<Findings> {
    let memory_bytes = BASE_MEMORY_BYTES + MEMORY_FOR_PLAN_BYTE * fs_err::metadata(plan)?.len();
    let input = Some((plan.to_owned(), input::run(job, &policies.run)));
    let mut findings = Findings::default();
    for set in &policies.sets {
        let definitions = definitions(&set.files)
            .explain(format_args!("cannot use the policy set `{}`", set.name))?;
        let queries = definitions.iter().map(|it| it.query.clone()).collect();
        let task = Task { files: set.files.clone(), queries, input: input.clone(), memory_bytes };
        let answers = answers(task, timeout).await;
        findings.sets.push(SetFindings {
            name: set.name.clone(),
            version: set.version,
            overridable: set.overridable,
            policies: definitions.into_iter().zip(answers).map(finding).collect(),
        });
    }
    Ok(findings)
}

/// Returns one answer for each query. After a query that ends its evaluator, the rest get another.
async fn answers(mut task: Task, timeout: Duration) -> Vec<Answer> {
    let mut answers = Vec::new();
    while !task.queries.is_empty() {
        let mut evaluator = match Evaluator::start(&task).await {
            Ok(evaluator) => evaluator,
            Err(problem) => {
                answers.extend(task.queries.iter().map(|_| Err(problem.to_string())));
                break;
            }
        };
        let mut is_alive = true;
        while is_alive && !task.queries.is_empty() {
            task.queries.remove(0);
            let answer = evaluator.next(timeout).await;
            is_alive = answer.is_ok();
            answers.push(answer.unwrap_or_else(|problem| Err(problem.to_string())));
        }
    }
    answers
}

fn finding((definition, answer): (Definition, Answer)) -> Finding {
    let (status, messages, count) = match answer {
        Ok((messages, 0)) => (FindingStatus::Passed, messages, 0),
        Ok((messages, count)) => (FindingStatus::Failed, messages, count),
        Err(error) => (FindingStatus::Errored, vec![error], 1),
    };
    let Definition { name, description, level: enforcement_level, .. } = definition;
    let left_out = count - messages.len();
    Finding { name, description, enforcement_level, status, messages, left_out }
}

impl Findings {
    /// Masks the messages, and only then cuts each to one line that can be shown.
    pub fn mask(&mut self, secrets: &Secrets) {
        let line = |text: &str| {
            let text = text.trim().replace(char::is_control, " ");
            let cut = text.char_indices().nth(MAX_SHOWN_CHARS);
            cut.map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
        };
        let mut room = MAX_SHOWN_MESSAGES;
        for it in self.sets.iter_mut().flat_map(|set| &mut set.policies) {
            (it.name, it.description) = (line(&it.name), line(&it.description));
            let kept = it.messages.len().min(room.max(1));
            it.left_out += it.messages.drain(kept..).count();
            room = room.saturating_sub(kept);
            it.messages.iter_mut().for_each(|message| *message = line(&secrets.mask(message)));
        }
    }
}

/// A running evaluator that has loaded its set. Dropping it ends the process.
struct Evaluator {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    memory_bytes: u64,
}

impl Evaluator {
    async fn start(task: &Task) -> Result<Self> {
        // This path still works after an upgrade has replaced the binary on disk.
        let mut process = Command::new("/proc/self/exe")
            .arg0("outrider")
            .arg(ARGUMENT)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .explain("cannot start the evaluator")?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (mut input, output) =
            pipes.ok_or_else(|| Problem::new("the evaluator has no pipes"))?;
        input.write_all(&serde_json::to_vec(task)?).await.explain("cannot reach the evaluator")?;
        drop(input);
        let answers = BufReader::new(output).lines();
        let mut evaluator = Self { process, answers, memory_bytes: task.memory_bytes };
        evaluator.next(LOAD_TIMEOUT).await?.map_err(Problem::new)?;
        Ok(evaluator)
    }

    /// Fails if the evaluator is of no more use.
    async fn next(&mut self, timeout: Duration) -> Result<Answer> {
        let Ok(line) = tokio::time::timeout(timeout, self.answers.next_line()).await else {
            let limit = humantime::format_duration(timeout);
            return Err(Problem::new(format!("the evaluation took longer than {limit}")));
        };
        match line? {
            Some(line) => Ok(serde_json::from_str(&line)?),
            None => Err(Problem::new(format!(
                "the evaluator ended ({}), most likely for want of memory; it may use {} MiB",
                self.process.wait().await?,
                self.memory_bytes >> 20
            ))),
        }
    }
}
