//! A user's folder, and the stock CLI in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::Site;
use crate::support::{Finished, Launch, Running, clean_command, tool};

pub struct Project {
    pub dir: PathBuf,
    engine: PathBuf,
    root: PathBuf,
}

impl Site {
    /// A new folder with a `cloud` block and `main.tf`, in which `engine init` has run.
    #[track_caller]
    pub fn project(&self, engine: &str, workspace: &str, main_tf: &str) -> Project {
        let project = self.bare_project(engine, workspace, main_tf);
        project.run(&["init"]).succeeds();
        project
    }

    pub fn bare_project(&self, engine: &str, workspace: &str, main_tf: &str) -> Project {
        let project = Project {
            dir: self.scratch.path(&format!("projects/{workspace}-{:x}", rand::random::<u32>())),
            engine: tool(engine),
            root: self.scratch.root().to_owned(),
        };
        let cloud = format!(
            r#"terraform {{
  cloud {{
    hostname     = "outrider.internal"
    organization = "default"
    workspaces {{ name = "{workspace}" }}
  }}
}}
"#
        );
        project.write("cloud.tf", &cloud);
        project.write("main.tf", main_tf);
        project
    }
}

impl Project {
    /// Puts `backend "remote"` in place of the `cloud` block, and runs `init`.
    #[track_caller]
    pub fn with_remote_backend(self) -> Self {
        let cloud = fs::read_to_string(self.dir.join("cloud.tf")).unwrap();
        self.write("cloud.tf", &cloud.replace("cloud {", "backend \"remote\" {"));
        self.run(&["init"]).succeeds();
        self
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = clean_command(&self.engine);
        command
            .args(args)
            .current_dir(&self.dir)
            .env("HOME", self.root.join("home"))
            .env("TF_CLI_CONFIG_FILE", self.root.join("user.tfrc"))
            .env("TF_CLI_ARGS", "-no-color");
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        self.command(args).finish()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        self.command(args).start()
    }

    /// The addresses in the stored state.
    #[track_caller]
    pub fn resources(&self) -> Vec<String> {
        self.run(&["state", "list"]).succeeds().stdout.lines().map(str::to_owned).collect()
    }
}
