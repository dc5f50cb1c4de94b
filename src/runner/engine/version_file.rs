//! `.terraform-version` and `.opentofu-version`, as version managers read them.

use std::path::{Path, PathBuf};

use super::build::Build;
use crate::problem::{Problem, Result};
use crate::protocol::{Constraint, EngineKind, Pin};
use crate::runner::root_module::read_inside;

/// Values that name no version, and so leave the choice to `required_version`.
const ANY: [&str; 3] = ["latest", "latest-allowed", "latest-stable"];

pub struct VersionFile {
    pub kind: EngineKind,
    path: PathBuf,
    line: String,
}

pub fn name_for(kind: EngineKind) -> &'static str {
    match kind {
        EngineKind::Terraform => ".terraform-version",
        EngineKind::Tofu => ".opentofu-version",
    }
}

impl VersionFile {
    /// Finds the nearest version file, from the root module up to the root of the upload.
    pub fn find(tree: &Path, module: &Path, kind: EngineKind) -> Option<Self> {
        module.ancestors().find_map(|directory| {
            let path = directory.join(name_for(kind));
            let text = read_inside(tree, &path)?;
            let lines = text.trim_start_matches('\u{feff}').lines();
            let mut lines = lines.filter_map(|line| Some(line.split('#').next()?.trim()));
            let line = lines.find(|line| !line.is_empty())?.to_owned();
            Some(Self { kind, path, line })
        })
    }

    /// The version that the file asks for, or `None` if any will do. `1.9` means any 1.9.x.
    pub fn pin(&self) -> Result<Option<Pin>> {
        if ANY.contains(&self.line.as_str()) {
            return Ok(None);
        }
        let series = || Constraint::parse(&format!("~> {}.0", self.line)).map(Pin::Range);
        let pin = Pin::parse(&self.line).filter(|pin| *pin != Pin::FromFile).or_else(series);
        pin.map(Some).ok_or_else(|| {
            Problem::new(format!("{:?} names no version that Outrider can follow", self.path)).hint(
                "write a version such as 1.11.5, a constraint such as `~> 1.11.0`, or `latest`",
            )
        })
    }

    /// A warning, if `build` is not what the file asks for.
    pub fn mismatch(&self, build: &Build) -> Option<String> {
        let version = build.version.parse().ok();
        let agrees = match self.pin() {
            Err(problem) => return Some(problem.message().to_owned()),
            Ok(Some(Pin::Exact(exact))) => version == Some(exact),
            Ok(Some(Pin::Range(range))) => version.is_some_and(|version| range.admits(&version)),
            Ok(_) => true,
        };
        let Self { kind, path, line } = self;
        (!agrees || *kind != build.kind).then(|| {
            format!(
                "{path:?} asks for {kind} {line}, and this run has {} {}",
                build.kind, build.version
            )
        })
    }
}
