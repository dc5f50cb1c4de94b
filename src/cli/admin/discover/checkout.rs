//! The configuration files of a repository on this machine. Paths are relative to its top.

use std::collections::BTreeMap;
use std::path::Path;

use crate::hcl::Body;
use crate::hcl::terragrunt::JSON_UNIT_FILE;
use crate::hcl::uses::{Files, Use, is_scanned, uses_in};
use crate::problem::{Problem, Result};
use crate::tree;

const MAX_ENTRIES: usize = 1_000_000;
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Checkout {
    /// The directories that have such files, each with their names.
    pub directories: BTreeMap<String, Vec<String>>,
    texts: BTreeMap<String, String>,
    uses: BTreeMap<String, Vec<Use>>,
    links: BTreeMap<String, String>,
}

pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

impl Checkout {
    /// Leaves out hidden directories, which is where the engines and Terragrunt keep their copies.
    pub fn read(top: &Path, notes: &mut impl Extend<String>) -> Result<Self> {
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
        };
        let mut checkout = Self::default();
        for (count, entry) in tree::walk(top).filter_entry(is_wanted).enumerate() {
            if count == MAX_ENTRIES {
                return Err(Problem::new(format!(
                    "`{}` has more than 1,000,000 files",
                    top.display()
                ))
                .hint("run this in a fresh clone of the repository"));
            }
            let entry = entry?;
            let path = entry.path().strip_prefix(top)?.to_string_lossy().into_owned();
            let (directory, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if entry.path_is_symlink() {
                let target = fs_err::read_link(entry.path())?;
                checkout.links.insert(path.clone(), target.to_string_lossy().into_owned());
            }
            if !(is_scanned(name) || name == JSON_UNIT_FILE) || !entry.path().is_file() {
                continue;
            }
            checkout.directories.entry(directory.to_owned()).or_default().push(name.to_owned());
            if fs_err::metadata(entry.path())?.len() > MAX_FILE_BYTES {
                notes.extend([format!("{path} is larger than 16 MiB, and was not read")]);
                continue;
            }
            let text = String::from_utf8_lossy(&fs_err::read(entry.path())?).into_owned();
            let fault = Body::of_file(name, &text).fault();
            notes.extend(fault.map(|fault| format!("{path} is not understood at {fault}")));
            checkout.uses.insert(path.clone(), uses_in(name, &text));
            checkout.texts.insert(path, text);
        }
        Ok(checkout)
    }

    pub fn file(&self, path: &str) -> Option<Body<'_>> {
        Some(Body::of_file(path, self.texts.get(path)?))
    }
}

impl Files for Checkout {
    fn names_in(&self, directory: &str) -> Vec<&str> {
        self.directories.get(directory).into_iter().flatten().map(String::as_str).collect()
    }

    fn uses_of(&self, path: &str) -> &[Use] {
        self.uses.get(path).map_or(&[], Vec::as_slice)
    }

    fn link(&self, path: &str) -> Option<&str> {
        self.links.get(path).map(String::as_str)
    }
}
