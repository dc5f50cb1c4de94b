//! A test's own folder, with its own home directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{binary, clean_command, tools};

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// Makes a folder whose `home/.terraformrc` installs providers only from the tools' mirror.
    pub fn new() -> Self {
        let scratch = Self(tempfile::Builder::new().prefix("ot").tempdir().unwrap());
        // Open to all, so that what keeps run code out is the sandbox and not a file mode.
        fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o755)).unwrap();
        scratch.write("home/.terraformrc", provider_installation());
        scratch
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_script(&self, relative: &str, body: &str) -> PathBuf {
        let path = self.write(relative, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// A folder that any user may write to.
    pub fn shared_dir(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(&path).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// A clean command that runs in this folder, with `home/` as its home.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = clean_command(program);
        command.current_dir(self.root()).env("HOME", self.path("home"));
        command
    }

    pub fn outrider(&self) -> Command {
        self.command(binary())
    }
}

/// The CLI configuration block for the tools' provider mirror.
pub fn provider_installation() -> String {
    let mirror = tools().join("plugins");
    format!("provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n")
}
