//! The names in a work directory. Paths are relative to it unless they say otherwise.

use std::path::{Path, PathBuf};

/// The uploaded tree.
pub const CONFIG: &str = "config";

/// The saved plan, and what else the apply needs of the plan job.
pub const PLAN: &str = "plan";

/// The run's `HOME`.
pub const HOME: &str = "home";

/// The run's `TMPDIR`.
pub const TMP: &str = "tmp";

/// The local backend's state. It may be a mount of, or a link to, a directory in memory.
pub const STATE: &str = "state";

/// In the state's directory: where relays reach the journal, and where Terraform reaches the backend
/// that the agent serves.
pub const JOURNAL_SOCKET: &str = "journal.sock";
pub const BACKEND_SOCKET: &str = "backend.sock";
/// Also there: where the engine's stand-in reaches the agent, while Terragrunt runs.
pub const STAND_IN_SOCKET: &str = "stand-in.sock";

/// What the agent writes for the run. Read-only there, and never part of a snapshot.
pub const INPUTS: &str = "inputs";

pub const SHARED_TMP: &str = "/tmp";
pub const SHARED_MEMORY: &str = "/dev/shm";

/// Private `/tmp` and `/var/tmp`, for scripts that ignore `TMPDIR`: each directory's name, and
/// where a run with namespaces sees it.
pub const PRIVATE_TMPS: [(&str, &str); 2] = [("root-tmp", SHARED_TMP), ("var-tmp", "/var/tmp")];

/// Where the snapshot's carried files wait until the sandbox is built.
pub const STAGING: &str = "snapshot";

/// The engine's data directory, relative to the root module.
pub const DATA_DIR: &str = ".terraform";

/// The entries that the engine keeps in `.terraform`, apart from `modules`.
pub const ENGINE_ENTRIES: [&str; 5] =
    ["environment", "plugin_path", "plugins", "providers", "terraform.tfstate"];

/// Where `init` records the backend and its settings, relative to the root module.
pub const BACKEND_RECORD: &str = ".terraform/terraform.tfstate";

pub const RELAY_NOTES: &str = "relay-v1";

/// The directory for the relay's notes that are not carried to the apply.
pub fn job_relay_notes() -> PathBuf {
    Path::new(TMP).join(RELAY_NOTES)
}

/// The path of a file that the agent writes for the run.
pub fn input(name: &str) -> PathBuf {
    Path::new(INPUTS).join(name)
}

/// The saved plan.
pub fn plan_file() -> PathBuf {
    Path::new(PLAN).join("tfplan")
}
