//! The baseline: Terraform in a fresh folder, in its default environment.

use std::process::Command;
use std::time::Duration;

use crate::measure::to_exit;
use crate::support::{Scratch, tool};

pub struct ByHand {
    scratch: Scratch,
    environment: Vec<(&'static str, &'static str)>,
}

impl ByHand {
    pub fn with(main_tf: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("main.tf", main_tf);
        Self { scratch, environment: Vec::new() }
    }

    /// With what the agent gives the engine in a task of 2 GB.
    pub fn with_go_tuning(self) -> Self {
        Self { environment: vec![("GOGC", "800"), ("GOMEMLIMIT", "768MiB")], ..self }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.scratch.command(tool("terraform"));
        command.args(arguments.split(' ')).envs(self.environment.iter().copied());
        command
    }

    /// Each step is its arguments, and something that it must print.
    #[track_caller]
    pub fn time(&self, steps: &[(&str, &str)]) -> Duration {
        steps.iter().map(|(arguments, proof)| to_exit(&mut self.command(arguments), proof)).sum()
    }
}

pub const INIT: (&str, &str) = ("init", "initialized");
