//! A team without the stock CLI: the administration commands, `outrider submit`, workspaces that keep
//! their own backend, and identities in place of keys.

mod admin;
mod aws;
mod cli_config;
mod clouds;
mod discover;
mod engines;
mod folders;
mod github;
mod gitlab;
mod issuer;
mod modules;
mod runs;
pub mod s3_backend;
mod sign_on;
mod submit;
mod terragrunt;
mod vault;

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;

use crate::server::harness::Site;
use crate::support::{Finished, Launch};

/// `outrider`, at a site. A line is split at spaces, and `␣` stands for a space within a word.
trait Outrider {
    /// The command for `line`, with the first operator's token.
    fn command(&self, line: &str) -> Command;

    #[track_caller]
    fn run(&self, line: &str) -> Finished {
        self.command(line).finish()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Finished {
        self.run(line).succeeds()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).stdout).unwrap()
    }

    #[track_caller]
    fn run_as(&self, token: &str, line: &str) -> Finished {
        self.command(line).env("TFE_TOKEN", token).finish()
    }

    fn pipe(&self, input: &str, line: &str) -> Finished {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).unwrap();
        file.rewind().unwrap();
        let output = self.command(line).stdin(file).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        Finished { status: output.status, stdout, stderr }
    }

    /// The token of a new user with one right, such as `app=plan`.
    #[track_caller]
    fn user_with(&self, name: &str, right: &str) -> String {
        self.ok(&format!("user create {name} --right {right}"));
        self.ok(&format!("token create --user {name}")).stdout.trim().to_owned()
    }

    /// Sets each variable. `flags` name their workspace or set, and their category.
    #[track_caller]
    fn set_all(&self, flags: &str, variables: &[(&str, &str)]) {
        for (key, value) in variables {
            self.pipe(value, &format!("variable set {flags} {key}")).succeeds();
        }
    }
}

impl Outrider for Site {
    fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.outrider();
        command.args(line.split(' ').map(|word| word.replace('␣', " ")));
        command.env("TFE_ADDRESS", &self.address).env("TFE_TOKEN", &self.api.token);
        command
    }
}
