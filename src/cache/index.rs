//! The release indexes of Terraform and OpenTofu.

use std::collections::BTreeMap;

use semver::Version;
use serde::Deserialize;

use super::platform;
use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;

#[derive(Deserialize)]
struct Index<T> {
    versions: T,
}

#[derive(Deserialize)]
struct TerraformRelease {
    builds: Option<Vec<Build>>,
}

#[derive(Deserialize)]
struct Build {
    os: String,
    arch: String,
}

#[derive(Deserialize)]
struct TofuRelease {
    id: String,
    files: Option<Vec<String>>,
}

/// The versions in an index, except those that are known to have no build for this platform.
pub fn versions(kind: EngineKind, index: &[u8]) -> Result<Vec<Version>> {
    let malformed = |_| Problem::new(format!("it is not a list of {kind}'s releases"));
    let platform = platform();
    let names: Vec<String> = match kind {
        EngineKind::Terraform => {
            let Index::<BTreeMap<String, TerraformRelease>> { mut versions } =
                serde_json::from_slice(index).map_err(malformed)?;
            let is_ours = |build: &Build| format!("{}_{}", build.os, build.arch) == platform;
            versions.retain(|_, it| it.builds.as_ref().is_none_or(|all| all.iter().any(is_ours)));
            versions.into_keys().collect()
        }
        EngineKind::Tofu => {
            let Index::<Vec<TofuRelease>> { mut versions } =
                serde_json::from_slice(index).map_err(malformed)?;
            let is_ours = |file: &String| file.ends_with(&format!("_{platform}.zip"));
            versions.retain(|it| it.files.as_ref().is_none_or(|all| all.iter().any(is_ours)));
            versions.into_iter().map(|release| release.id).collect()
        }
    };
    Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
}
