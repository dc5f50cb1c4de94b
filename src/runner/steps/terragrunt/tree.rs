//! Prepares the uploaded tree for Terragrunt.

use std::path::{Path, PathBuf};

use crate::hcl::terragrunt::{JSON_UNIT_FILE, STACK_FILE, UNIT_FILE, without_mocks};
use crate::problem::{Problem, Result};
use crate::runner::root_module::read_inside;
use crate::runner::workdir::files::{open_directory, remove, write_private};
use crate::runner::workdir::{CONFIG, Workdir};
use crate::tree;

/// The directory in a unit in which Terragrunt starts the engine.
pub const CACHE: &str = ".terragrunt-cache";

/// For a `dependency`, Terragrunt prefers a unit's JSON file. Given this one, it asks the engine for
/// the outputs at once, without that unit's source, hooks, role or own dependencies.
const BARE_UNIT: &str = r#"{"remote_state": {"backend": "local", "config": {}}}"#;

/// The top of the tree, by each path that the run may know it by. They differ where the path that it
/// is given leads through a link.
pub struct Top(Vec<PathBuf>);

impl Top {
    pub fn of(workdir: &Workdir) -> Self {
        Self(
            fs_err::canonicalize(workdir.real(CONFIG))
                .into_iter()
                .chain([workdir.seen(CONFIG)])
                .collect(),
        )
    }

    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        self.0.iter().find_map(|top| Some(path.strip_prefix(top).ok()?.to_owned()))
    }
}

/// What was added for Terragrunt alone.
pub struct Scaffolding {
    top: PathBuf,
    /// Relative to `top`.
    added: Vec<PathBuf>,
}

/// `unit` is relative to `top`. No process may be writing to the tree.
pub fn prepare(top: &Path, unit: &Path, may_be_applied: bool) -> Result<Scaffolding> {
    let top = fs_err::canonicalize(top)?;
    require_unit(&top, unit)?;
    remove(&top.join(unit).join(CACHE))?;
    let mut files = Vec::new();
    for entry in tree::walk(&top).filter_entry(|entry| entry.file_name() != CACHE) {
        let entry = entry?;
        if !entry.file_type().is_dir() && entry.path().extension().is_some_and(|end| end == "hcl") {
            files.push(entry.path().strip_prefix(&top)?.to_owned());
        }
    }
    let mut added = Vec::new();
    for file in files {
        if may_be_applied
            && let Some(text) = read_inside(&top, &file).as_deref().and_then(without_mocks)
        {
            write_private(&top.join(&file), text)?;
        }
        // A file above the unit may be the one that `find_in_parent_folders()` looks for.
        let is_other_unit =
            file.ends_with(UNIT_FILE) && file.parent().is_some_and(|it| !unit.starts_with(it));
        let bare = file.with_file_name(JSON_UNIT_FILE);
        if is_other_unit && top.join(&bare).symlink_metadata().is_err() {
            write_private(&top.join(&bare), BARE_UNIT)?;
            added.push(bare);
        }
    }
    // `get_repo_root()` asks git, for which this much is a repository.
    let git = top.join(".git");
    if git.symlink_metadata().is_err() {
        ["objects", "refs"].iter().try_for_each(|name| fs_err::create_dir_all(git.join(name)))?;
        write_private(&git.join("HEAD"), "ref: refs/heads/main\n")?;
        added.push(".git".into());
    }
    Ok(Scaffolding { top, added })
}

fn require_unit(top: &Path, unit: &Path) -> Result<()> {
    let has = |name| top.join(unit).join(name).is_file();
    let place = Path::new(".").join(unit);
    if has(UNIT_FILE) || has(JSON_UNIT_FILE) {
        Ok(())
    } else if has(STACK_FILE) {
        Err(Problem::new(format!("`{}` is a stack, and a workspace holds one unit", place.display()))
            .hint("commit what `terragrunt stack generate` writes, and give each of those units a workspace"))
    } else {
        Err(Problem::new(format!("there is no `{UNIT_FILE}` in `{}`", place.display())).hint(
            "check the working directory and `.terraformignore`, or unset the workspace's wrapper",
        ))
    }
}

impl Scaffolding {
    /// Leaves alone a path on which run code has since put a link.
    pub fn remove(self) -> Result<()> {
        let is_in_place =
            |path: &&PathBuf| path.parent().is_some_and(|it| open_directory(&self.top, it).is_ok());
        self.added.iter().filter(is_in_place).try_for_each(|path| remove(&self.top.join(path)))
    }
}
