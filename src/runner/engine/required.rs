//! The `required_version` of a root module, and of the modules in the upload that it calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use semver::Version;

use crate::hcl::{Body, is_override, module_files};
use crate::protocol::{Constraint, EngineKind};
use crate::runner::root_module::read_inside;

/// How many modules are read. The engine itself checks the constraints of any others.
const MAX_MODULES: usize = 1000;
const MAX_SHOWN: usize = 5;

/// From this release on, OpenTofu takes a constraint in a `.tf` file to be meant for Terraform.
const TOFU_READS_OWN_FILES_ONLY: (u64, u64) = (1, 12);

#[derive(Clone, Default)]
pub struct Required {
    /// Whether the engine finds any file in the root module.
    pub has_files: bool,
    is_for_tofu: bool,
    constraints: Vec<Written>,
}

#[derive(Clone)]
struct Written {
    constraint: Constraint,
    in_tofu_file: bool,
}

impl Required {
    /// Returns the requirements for Terraform, then those for OpenTofu. `root` is relative to
    /// `tree`, which must be canonical.
    pub fn read(tree: &Path, root: &Path) -> (Self, Self) {
        let (for_tofu, has_tofu_files) = Self::for_engine(tree, root, EngineKind::Tofu);
        if has_tofu_files {
            return (Self::for_engine(tree, root, EngineKind::Terraform).0, for_tofu);
        }
        (Self { is_for_tofu: false, ..for_tofu.clone() }, for_tofu)
    }

    /// Returns the requirements for `kind`, and whether any `.tofu` file was read.
    fn for_engine(tree: &Path, root: &Path, kind: EngineKind) -> (Self, bool) {
        let mut required = Self { is_for_tofu: kind == EngineKind::Tofu, ..Self::default() };
        let (mut waiting, mut seen) = (vec![root.to_owned()], BTreeSet::new());
        let mut has_tofu_files = false;
        while let Some(module) = waiting.pop().filter(|_| seen.len() < MAX_MODULES) {
            let real = tree.join(module).canonicalize().ok().filter(|real| real.starts_with(tree));
            let Some(real) = real.filter(|real| seen.insert(real.clone())) else { continue };
            let (mut own, mut sources) = (Vec::new(), BTreeMap::new());
            for name in module_files(&real, kind).unwrap_or_default() {
                let text = read_inside(tree, &real.join(&name)).unwrap_or_default();
                let body = Body::of_file(&name, &text);
                let in_tofu_file = name.trim_end_matches(".json").ends_with(".tofu");
                let found = constraints_in(&body, kind, in_tofu_file);
                if is_override(&name) && !found.is_empty() {
                    own.clear();
                }
                own.extend(found);
                sources.extend(sources_in(&body));
                required.has_files = true;
                has_tofu_files |= in_tofu_file;
            }
            required.constraints.extend(own);
            let is_local = |source: &String| source.starts_with("./") || source.starts_with("../");
            waiting.extend(sources.into_values().filter(is_local).map(|source| real.join(source)));
        }
        (required, has_tofu_files)
    }

    pub fn is_empty(&self) -> bool {
        self.constraints.is_empty()
    }

    pub fn constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().map(|written| &written.constraint)
    }

    pub fn admits(&self, version: &Version) -> bool {
        let own_files_only =
            self.is_for_tofu && (version.major, version.minor) >= TOFU_READS_OWN_FILES_ONLY;
        self.constraints.iter().all(|Written { constraint, in_tofu_file }| {
            (own_files_only && !in_tofu_file) || constraint.admits(version)
        })
    }
}

fn constraints_in(body: &Body, kind: EngineKind, in_tofu_file: bool) -> Vec<Written> {
    let written = |body: Body, name: &str, in_tofu_file| {
        let constraint = Constraint::parse(body.attribute(name)?.as_string()?.trim())?;
        Some(Written { constraint, in_tofu_file })
    };
    let blocks = body.blocks("terraform", 0).into_iter();
    let mut all: Vec<_> =
        blocks.filter_map(|it| written(it.body(), "required_version", in_tofu_file)).collect();
    if kind == EngineKind::Tofu && in_tofu_file {
        let languages = body.blocks("language", 0).into_iter();
        let blocks = languages.flat_map(|it| it.body().blocks("compatible_with", 0));
        all.extend(blocks.filter_map(|it| written(it.body(), "opentofu", true)));
    }
    all
}

/// Each module call's name and source. The name lets an override file replace the source.
fn sources_in(body: &Body) -> Vec<(String, String)> {
    let calls = body.blocks("module", 1).into_iter();
    calls
        .filter_map(|call| {
            Some((call.labels.concat(), call.body().attribute("source")?.as_string()?))
        })
        .collect()
}

impl fmt::Display for Required {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all =
            BTreeSet::from_iter(self.constraints.iter().map(|it| format!("`{}`", it.constraint)));
        let more = if all.len() > MAX_SHOWN { " and others" } else { "" };
        let shown = Vec::from_iter(all.into_iter().take(MAX_SHOWN)).join(" and ");
        write!(f, "`required_version` {shown}{more}")
    }
}
