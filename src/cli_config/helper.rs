//! A `credentials_helper`: the program that keeps a CLI's tokens in place of a file.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

pub struct Helper {
    pub name: String,
    pub arguments: Vec<String>,
}

impl Helper {
    /// Asks the helper for a host's token. `plugins` is the directory in which the CLI looks for
    /// the program.
    pub fn token_for(&self, host: &str, plugins: &Path) -> Result<Option<Secret>> {
        let ask = || {
            let program = self.program(plugins).ok_or_else(|| {
                Problem::new(format!("its program is not in `{}`", plugins.display()))
            })?;
            let mut command = Command::new(program);
            command.args(&self.arguments).args(["get", host]);
            let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
            if !output.status.success() {
                return Err(Problem::new(format!("it ended with {}", output.status)));
            }
            let answer: Value = serde_json::from_slice(&output.stdout)
                .map_err(|_| Problem::new("its answer is not JSON"))?;
            Ok(answer["token"].as_str().map(Secret::from))
        };
        ask()
            .explain(format_args!("cannot ask the credentials helper {:?}", self.name))
            .hint("mend it, or set TFE_TOKEN")
    }

    /// Finds the helper's program. Its name may end in a version, and the newest is taken.
    fn program(&self, plugins: &Path) -> Option<PathBuf> {
        let stem = format!("terraform-credentials-{}", self.name);
        let directories = [plugins.to_owned(), plugins.join(crate::cache::platform())];
        let entries = directories.into_iter().flat_map(|it| it.read_dir()).flatten().flatten();
        let versioned = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let version = match name.strip_prefix(&stem)? {
                "" => None,
                rest => semver::Version::parse(rest.strip_prefix("_v")?).ok(),
            };
            Some((version, entry.path()))
        });
        versioned.max().map(|(_, program)| program)
    }
}
