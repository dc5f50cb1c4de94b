//! The modules of a configuration, as far as the engine has fetched them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::hcl::module_files;
use crate::problem::Result;
use crate::protocol::EngineKind;
use crate::runner::root_module::read_inside;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::CONFIG;
use crate::runner::workdir::files::blocking;

const RECORD: &str = ".terraform/modules/modules.json";

pub struct Modules {
    pub tree: PathBuf,
    pub engine: EngineKind,
    /// Each module's directory, relative to `tree`. A key is the names of the module calls, joined
    /// by dots. The root module's key is empty.
    pub directories: BTreeMap<String, PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Record {
    modules: Vec<Fetched>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Fetched {
    key: String,
    dir: PathBuf,
    #[serde(default)]
    pub source: String,
    /// Empty unless the source is a registry.
    #[serde(default)]
    pub version: String,
}

/// What the engine has recorded for the root module at `root` in `tree`, which is a real path.
pub fn installed_modules(tree: &Path, root: &Path) -> Vec<Fetched> {
    let record = read_inside(tree, &root.join(RECORD)).unwrap_or_default();
    serde_json::from_str::<Record>(&record).unwrap_or_default().modules
}

impl Modules {
    pub async fn of(bench: &Workbench<'_>) -> Result<Self> {
        let (tree, root) = (bench.workdir.real(CONFIG), bench.manifest.module_dir.clone());
        let engine = bench.manifest.engine.kind;
        blocking(move || {
            let tree = fs_err::canonicalize(tree)?;
            let fetched =
                installed_modules(&tree, &root).into_iter().map(|it| (it.key, root.join(it.dir)));
            // Run code may have written the record, so it must not lead out of the tree.
            let inside = |(key, directory): (String, PathBuf)| {
                let resolved = tree.join(directory).canonicalize().ok()?;
                Some((key, resolved.strip_prefix(&tree).ok()?.to_owned()))
            };
            let all = fetched.chain([(String::new(), root.clone())]);
            let directories = all.filter_map(inside).collect();
            Ok(Self { tree, engine, directories })
        })
        .await
    }

    /// The name of each of a module's files, with its text if that can be read.
    pub fn files(&self, directory: &Path) -> impl Iterator<Item = (String, Option<String>)> {
        let names = module_files(&self.tree.join(directory), self.engine).unwrap_or_default();
        names.into_iter().map(move |name| {
            let text = read_inside(&self.tree, &directory.join(&name));
            (name, text)
        })
    }
}
