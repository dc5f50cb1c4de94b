//! The copy of the configuration that a saved plan holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::rc::Rc;

use serde::Deserialize;
use zip::ZipArchive;

use super::module::Module;
use crate::hcl::loaded_files;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::EngineKind;

const MANIFEST: &str = "tfconfig/modules.json";
const MODULE_PREFIX: &str = "tfconfig/m-";

/// For all files together. A module that is called many times counts once.
const MAX_SOURCE_BYTES: u64 = 32 << 20;
/// This also limits how deep calls nest.
const MAX_KEY_BYTES: usize = 1024;

/// The modules by key: the names of the calls, joined by dots. The root module's key is empty.
pub type Modules = BTreeMap<String, Rc<Module>>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Record {
    key: String,
    dir: String,
}

pub fn read(plan: &mut ZipArchive<File>, engine: EngineKind) -> Result<Modules> {
    let mut names = HashMap::<String, BTreeSet<String>>::new();
    for path in plan.file_names() {
        let path = path?;
        if let Some((key, name)) =
            path.strip_prefix(MODULE_PREFIX).and_then(|it| it.split_once('/'))
        {
            names.entry(key.to_owned()).or_default().insert(name.to_owned());
        }
    }
    let mut files = Files { plan, bytes_left: MAX_SOURCE_BYTES };
    let records: Vec<Record> = serde_json::from_str(&files.text(MANIFEST)?)
        .map_err(|_| Problem::new("its list of modules is malformed"))?;
    let (mut modules, mut by_directory) = (Modules::new(), HashMap::new());
    for Record { key, dir } in records {
        if key.len() > MAX_KEY_BYTES {
            return Err(Problem::new("the path of a module call is longer than 1 KiB"));
        }
        if !by_directory.contains_key(&dir) {
            let mut module = Module::default();
            for name in loaded_files(&names.remove(&key).unwrap_or_default(), engine) {
                let text = files.text(&format!("{MODULE_PREFIX}{key}/{name}"))?;
                module.add_file(&name, &text).explain(format!("{dir}/{name}"))?;
            }
            by_directory.insert(dir.clone(), Rc::new(module));
        }
        modules.insert(key, Rc::clone(&by_directory[&dir]));
    }
    Ok(modules)
}

struct Files<'a> {
    plan: &'a mut ZipArchive<File>,
    bytes_left: u64,
}

impl Files<'_> {
    fn text(&mut self, path: &str) -> Result<String> {
        let mut bytes = Vec::new();
        self.plan.by_name(path)?.take(self.bytes_left + 1).read_to_end(&mut bytes)?;
        self.bytes_left = (self.bytes_left.checked_sub(bytes.len() as u64))
            .ok_or_else(|| Problem::new("the configuration has more than 32 MiB of source"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
