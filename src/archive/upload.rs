//! Copies a local folder as the stock CLI would upload it.

use std::fs::{File, Metadata, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::ignore::{Rules, Verdict};
use super::links::{relative_target, stays_inside};
use super::quota::Quota;
use crate::problem::{Explain, Result};

const UNWANTED: &str = "if the run does not need it, list it in .terraformignore";

/// Leaves out what `.terraformignore` names, and the relative paths that `skip` picks.
pub fn copy_upload(from: &Path, into: &Path, skip: &dyn Fn(&Path) -> bool) -> Result<()> {
    fs_err::create_dir_all(into)?;
    let root = fs_err::canonicalize(from)?;
    let mut copier = Copier {
        rules: Rules::of(&root)?,
        skip,
        quota: Quota::default(),
        into: fs_err::canonicalize(into)?,
        open: Vec::new(),
        root: root.clone(),
    };
    copier.copy_children(&root, Path::new(""))
}

/// Packs what [`copy_upload`] copies, into a file that has no name.
pub fn pack_upload(from: &Path, skip: &dyn Fn(&Path) -> bool) -> Result<File> {
    let copy = tempfile::tempdir()?;
    let tree = copy.path().join("upload");
    copy_upload(from, &tree, skip)?;
    let file = tempfile::tempfile()?;
    super::pack::pack(&tree, &file, &|_| false).map(|()| file)
}

struct Copier<'a> {
    root: PathBuf,
    into: PathBuf,
    rules: Rules,
    skip: &'a dyn Fn(&Path) -> bool,
    quota: Quota,
    /// The real paths of the directories being copied. A link back to one is skipped, or the copy
    /// would never end.
    open: Vec<PathBuf>,
}

impl Copier<'_> {
    fn copy_children(&mut self, dir: &Path, path: &Path) -> Result<()> {
        self.open.push(dir.to_owned());
        for entry in fs_err::read_dir(dir).hint(UNWANTED)? {
            let entry = entry?;
            let path = path.join(entry.file_name());
            if !(self.skip)(&path) {
                self.copy(&entry.path(), &path)?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn copy(&mut self, source: &Path, path: &Path) -> Result<()> {
        let found = fs_err::symlink_metadata(source).hint(UNWANTED)?;
        let verdict = self.rules.judge(path, found.is_dir());
        if found.is_dir() {
            return self.copy_directory(source, path, &found, verdict);
        }
        if verdict != Verdict::Included {
            return Ok(());
        }
        if found.is_symlink() {
            return self.copy_link(source, path);
        }
        if found.is_file() {
            let place = self.place(path, found.len())?;
            let mut copy = fs_err::File::create(place)?.into_parts().0;
            let mut original = fs_err::File::open(source).hint(UNWANTED)?.into_parts().0;
            std::io::copy(&mut original, &mut copy).explain(cannot_copy(path))?;
            keep_attributes(&copy, &found, 0o400).explain(cannot_copy(path))?;
        }
        Ok(())
    }

    fn copy_directory(
        &mut self,
        source: &Path,
        path: &Path,
        found: &Metadata,
        verdict: Verdict,
    ) -> Result<()> {
        if source == self.into || self.open.iter().any(|open| open == source) {
            return Ok(());
        }
        match verdict {
            Verdict::ExcludedForGood => Ok(()),
            Verdict::Excluded if source.read_dir().is_err() => Ok(()),
            Verdict::Excluded => self.copy_children(source, path),
            Verdict::Included => {
                let place = self.place(path, 0)?;
                fs_err::create_dir_all(&place)?;
                self.copy_children(source, path)?;
                keep_attributes(&File::open(place)?, found, 0o700).explain(cannot_copy(path))
            }
        }
    }

    fn copy_link(&mut self, source: &Path, path: &Path) -> Result<()> {
        let written = fs_err::read_link(source)?;
        let target = if source == self.root.join(path) && stays_inside(&self.root, path) {
            written
        } else {
            let real = source.canonicalize();
            match real.as_ref().unwrap_or(&written).strip_prefix(&self.root) {
                Ok(inside) if stays_inside(&self.root, inside) => relative_target(path, inside),
                _ => match real {
                    Ok(real) => return self.copy(&real, path),
                    Err(error) => {
                        tracing::warn!("left out the broken link `{}`: {error}", path.display());
                        return Ok(());
                    }
                },
            }
        };
        Ok(fs_err::os::unix::fs::symlink(target, self.place(path, 0)?)?)
    }

    /// Counts an entry and returns its destination. Its parent is created, since that may have been
    /// excluded.
    fn place(&mut self, path: &Path, bytes: u64) -> Result<PathBuf> {
        self.quota.admit(path, bytes).explain(cannot_copy(path))?;
        let place = self.into.join(path);
        fs_err::create_dir_all(place.parent().unwrap_or(&self.into))?;
        Ok(place)
    }
}

fn cannot_copy(path: &Path) -> String {
    format!("cannot copy `{}`", path.display())
}

fn keep_attributes(copy: &File, original: &Metadata, needed: u32) -> std::io::Result<()> {
    copy.set_modified(original.modified()?)?;
    copy.set_permissions(Permissions::from_mode(original.permissions().mode() & 0o777 | needed))
}
