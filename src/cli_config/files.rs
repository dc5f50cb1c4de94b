//! Where the stock CLIs look for their configuration.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::syntax::{self, Body};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::EngineKind;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The file that a variable names in place of all others, and that variable.
pub fn named_file() -> Option<(PathBuf, &'static str)> {
    ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"]
        .into_iter()
        .find_map(|name| Some((path_in(name)?, name)))
}

fn tofu_directory(home: &Path) -> PathBuf {
    path_in("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("opentofu")
}

/// The possible main configuration files. Terraform reads only the first.
pub fn main_files(home: &Path) -> [PathBuf; 3] {
    [home.join(".terraformrc"), home.join(".tofurc"), tofu_directory(home).join("tofurc")]
}

/// The directory of further configuration files, among them the one that `login` writes.
pub fn directory(engine: EngineKind, home: &Path) -> PathBuf {
    let usual = home.join(".terraform.d");
    if engine == EngineKind::Tofu && !usual.exists() { tofu_directory(home) } else { usual }
}

pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let is_read = |path: &PathBuf| {
        let name = path.to_string_lossy();
        name.ends_with(".tfrc") || name.ends_with(".tfrc.json")
    };
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_read).collect();
    files.sort();
    files
}

/// The files that `engine` reads, in order. Where two of them name one host, the later wins.
pub fn files_of(engine: EngineKind, home: &Path) -> Vec<PathBuf> {
    let [terraformrc, tofurc, xdg] = main_files(home);
    let main = match engine {
        EngineKind::Terraform => Some(terraformrc),
        EngineKind::Tofu => [tofurc, terraformrc, xdg].into_iter().find(|file| file.exists()),
    };
    main.into_iter().chain(files_in(&directory(engine, home))).collect()
}

/// A file that does not exist is empty. An error quotes nothing, since the file may hold tokens.
pub fn read(file: &Path) -> Result<Body> {
    let read = || {
        let mut bytes = Vec::new();
        match std::fs::File::open(file) {
            Err(error)
                if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) =>
            {
                0
            }
            file => file?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?,
        };
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Problem::new(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        syntax::parse(&String::from_utf8_lossy(&bytes))
            .map_err(|line| Problem::new(format!("line {line} is neither HCL nor JSON")))
    };
    read().explain(format_args!("cannot read the CLI configuration `{}`", file.display()))
}
