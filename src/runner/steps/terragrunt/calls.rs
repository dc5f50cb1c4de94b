//! Answers the commands that Terragrunt gives to the engine's stand-in.

use std::convert::Infallible;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::outputs::Outputs;
use crate::problem::{Problem, Result};
use crate::runner::session::{Command, Session};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::STAND_IN_SOCKET;
use crate::stand_in::{Answer, Call};

/// The kernel gives a command a few MiB of arguments and variables at most.
const MAX_CALL_BYTES: u64 = 32 << 20;

pub struct Desk<'a> {
    listener: UnixListener,
    /// What the engine's `version` command prints first.
    version: String,
    pub outputs: Outputs<'a>,
    /// The plan that Terragrunt has asked for.
    pub plan: Option<Call>,
    /// Terragrunt goes on with mock outputs after some failures, so the agent remembers the first.
    problem: Option<Problem>,
}

impl<'a> Desk<'a> {
    pub fn open(bench: &Workbench<'a>, may_be_applied: bool) -> Result<Self> {
        let engine = &bench.manifest.engine;
        Ok(Self {
            listener: bench.workdir.listen(STAND_IN_SOCKET)?,
            version: format!("{} v{}\n", engine.kind, engine.version),
            outputs: Outputs::new(bench, may_be_applied),
            plan: None,
            problem: None,
        })
    }

    /// Runs a command of Terragrunt's, and answers its calls meanwhile.
    pub async fn attend(&mut self, session: &mut Session<'_>, command: Command) -> Result<()> {
        let ended = tokio::select! {
            ended = session.run(command) => ended?,
            never = self.serve() => match never {},
        };
        self.problem.take().map_or(ended.success().map(drop), Err)
    }

    async fn serve(&mut self) -> Infallible {
        while let Ok((stream, _)) = self.listener.accept().await {
            // A caller that hangs up, or sends no call, fails by itself.
            let _ = self.serve_one(stream).await;
        }
        std::future::pending().await
    }

    async fn serve_one(&mut self, mut stream: UnixStream) -> Result<()> {
        let mut call = Vec::new();
        (&mut stream).take(MAX_CALL_BYTES).read_to_end(&mut call).await?;
        let answer: Answer = self.answer(serde_json::from_slice(&call)?).await.map_err(|problem| {
            let message = problem.message().to_owned();
            self.problem.get_or_insert(problem);
            message
        });
        Ok(stream.write_all(&serde_json::to_vec(&answer)?).await?)
    }

    async fn answer(&mut self, call: Call) -> Result<String> {
        match call.args.first().map_or("", |command| command.trim_start_matches('-')) {
            "version" => Ok(self.version.clone()),
            "init" => Ok(String::new()),
            "output" if call.args.iter().any(|word| word == "-json") => {
                self.outputs.of(&call.directory).await
            }
            "plan" if self.plan.is_none() => {
                self.plan = Some(call);
                Ok(String::new())
            }
            other => Err(Problem::new(format!(
                "a hook of the unit has asked Terragrunt's engine for {other:?}, and here only the agent starts the engine"
            ))
            .hint("move that command to an agent's hook, or remove it")),
        }
    }
}
