//! A configuration in `app/`, for `outrider run`.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Scratch, eventually, shell_until};

pub struct Folder(Scratch);

impl Deref for Folder {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Folder {
    /// `GATES` in `main_tf` stands for a directory that both the test and the run can write to.
    pub fn with(main_tf: &str) -> Self {
        let folder = Self(Scratch::new());
        folder.shared_dir("gates");
        folder.configure("main.tf", main_tf);
        folder
    }

    pub fn configure(&self, name: &str, text: &str) {
        self.write(&format!("app/{name}"), self.with_gates(text));
    }

    pub fn with_gates(&self, text: &str) -> String {
        text.replace("GATES", self.path("gates").to_str().unwrap())
    }

    pub fn plan(&self) -> Command {
        let mut command = self.outrider();
        command.args(["run", "app", "--allow-write", "gates"]);
        command
    }

    pub fn apply(&self) -> Command {
        let mut command = self.plan();
        command.arg("--apply");
        command
    }

    pub fn hook(&self, name: &str, script: &str) {
        self.write_script(
            &format!("home/.tfc-agent/hooks/terraform-{name}"),
            &self.with_gates(script),
        );
    }

    #[track_caller]
    pub fn await_gate(&self, name: &str) {
        eventually(&format!("the run reaches `{name}`"), || {
            self.path("gates").join(name).exists().then_some(())
        });
    }

    pub fn open_gate(&self, name: &str) {
        self.write(&format!("gates/{name}"), "");
    }

    #[track_caller]
    pub fn state(&self) -> Value {
        serde_json::from_str(&self.read("app/terraform.tfstate")).unwrap()
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> Value {
        self.state()["outputs"][name]["value"].clone()
    }
}

/// A resource whose creation runs `script`, after the resource `after` if one is named.
pub fn provisioned(name: &str, after: Option<&str>, script: &str) -> String {
    let after = after.map_or(String::new(), |other| format!("terraform_data.{other}"));
    let script = format!("{script:?}").replace("${", "$${").replace("%{", "%%{");
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n  depends_on = [{after}]\n  provisioner \"local-exec\" {{\n    quiet = true\n    command = {script}\n  }}\n}}\n"
    )
}

/// A script that announces `name`, then waits until the test opens the gate `go`.
pub fn pause_at(name: &str) -> String {
    format!("touch GATES/{name}; {}", shell_until("[ -e GATES/go ]"))
}

/// The names of a state's resources, once for each instance, with `!` after a tainted one.
pub fn resources(state: &Value) -> Vec<String> {
    let instances = |resource: &Value| -> Vec<String> {
        let mark = |instance: &Value| if instance["status"] == "tainted" { "!" } else { "" };
        let name = resource["name"].as_str().unwrap();
        resource["instances"]
            .as_array()
            .unwrap()
            .iter()
            .map(|instance| format!("{name}{}", mark(instance)))
            .collect()
    };
    state["resources"].as_array().unwrap().iter().flat_map(instances).collect()
}

/// Whether any process has `text` in its command line.
pub fn a_process_runs(text: &str) -> bool {
    let command_lines = Path::new("/proc")
        .read_dir()
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    command_lines
        .into_iter()
        .any(|line| String::from_utf8_lossy(&line).replace('\0', " ").contains(text))
}
