//! Writes an untrusted archive into a directory, and nowhere else.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use tar::{Archive, Entry, EntryType, Header};

use super::gunzip::Gunzip;
use super::links::{Links, stays_inside};
use super::quota::Quota;
use crate::problem::{Explain, Problem, Result};

/// The most header or padding data between two entries, or after the last.
const MAX_HEADER_BYTES: u64 = 4 << 20;

const REPACK: &str = "upload the configuration again, as a whole .tar.gz of its directory";

/// Unpacks into `into`, which nothing else may write to meanwhile. After an error, the caller must
/// discard it.
pub fn unpack(tar_gz: impl Read, into: &Path, links: Links) -> Result<()> {
    fs_err::create_dir_all(into)?;
    let mut tree = Tree {
        root: into,
        links,
        quota: Quota::default(),
        directories: BTreeMap::new(),
        symlinks: Vec::new(),
    };
    for_each_entry(tar_gz, |name, entry| tree.add(name, entry).explain(cannot_unpack(name)))?;
    tree.finish()
}

/// Visits each entry of an untrusted archive, with its name.
pub fn for_each_entry(
    tar_gz: impl Read,
    mut visit: impl FnMut(&Path, &mut Entry<&mut dyn Read>) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut unzipped = Gunzip::new(tar_gz, &allowance).hint(REPACK)?;
    let mut archive = Archive::new(&mut unzipped as &mut dyn Read);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = entry.path().map_err(damaged)?.into_owned();
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        visit(&name, &mut entry)?;
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        allowance.set(MAX_HEADER_BYTES);
    }
    // Read to the end, so that gzip's checksum is verified.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
}

fn damaged(error: io::Error) -> Problem {
    let cause: String = error.to_string().escape_debug().take(200).collect();
    Problem::new(format!("the archive is damaged or cut short: {cause}")).hint(REPACK)
}

fn cannot_unpack(name: &Path) -> String {
    let name: String = name.to_string_lossy().chars().take(1000).collect();
    format!("cannot unpack `{}`", name.replace(char::is_control, "?"))
}

struct Tree<'a> {
    root: &'a Path,
    links: Links,
    quota: Quota,
    /// The paths known to be real directories, which no later entry can replace. Their attributes
    /// are set last, because they may be read-only.
    directories: BTreeMap<PathBuf, Option<Attributes>>,
    symlinks: Vec<PathBuf>,
}

impl Tree<'_> {
    fn add(&mut self, name: &Path, entry: &mut Entry<impl Read>) -> Result<()> {
        self.quota.admit(name, entry.size())?;
        let kind = entry.header().entry_type();
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        let path = inside(name)?;
        if path.as_os_str().is_empty() {
            return Ok(());
        }
        self.make_parents(&path)?;
        let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
        match kind {
            // Old archives mark a directory only by its name.
            _ if kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/")) => {
                self.make_directory(&path)?;
                self.directories.insert(path, Some(self.attributes(entry.header(), 0o700)));
                Ok(())
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                self.add_file(&path, entry)
            }
            EntryType::Symlink => self.add_symlink(path, &target),
            EntryType::Link => self.add_hard_link(path, &target),
            // Devices and pipes are no part of a configuration.
            _ => Ok(()),
        }
    }

    fn add_file(&self, path: &Path, entry: &mut Entry<impl Read>) -> Result<()> {
        let mut extensions = entry.pax_extensions().map_err(damaged)?.into_iter().flatten();
        if extensions.any(|field| field.is_ok_and(|f| f.key_bytes().starts_with(b"GNU.sparse."))) {
            return Err(Problem::new("it is a sparse file in the pax format")
                .hint("make the archive without `--sparse`"));
        }
        let place = self.vacate(path)?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(place)?;
        match io::copy(entry, &mut file) {
            Ok(length) if length == entry.size() => {}
            Ok(_) => return Err(damaged(ErrorKind::UnexpectedEof.into())),
            Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
            Err(error) => return Err(damaged(error)),
        }
        Ok(self.attributes(entry.header(), 0o400).apply(&file)?)
    }

    fn add_symlink(&mut self, path: PathBuf, target: &Path) -> Result<()> {
        std::os::unix::fs::symlink(target, self.vacate(&path)?)?;
        self.symlinks.push(path);
        Ok(())
    }

    fn add_hard_link(&mut self, path: PathBuf, target: &Path) -> Result<()> {
        let linked = format!("it is a hard link to `{}`", target.display());
        let target = inside(target).explain(&linked)?;
        self.make_parents(&target).explain(&linked)?;
        let original = self.root.join(&target);
        match std::fs::read_link(&original) {
            // `tar` writes a hard link to itself when it is given one file twice.
            _ if target == path => Ok(()),
            // A hard link to a symbolic link leads elsewhere from its new directory, so it is
            // checked as a new symbolic link.
            Ok(text) => self.add_symlink(path, &text),
            Err(_) => std::fs::hard_link(original, self.vacate(&path)?).explain(linked),
        }
    }

    fn make_parents(&mut self, path: &Path) -> Result<()> {
        let parents = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
        let unknown: Vec<_> =
            parents.take_while(|dir| !self.directories.contains_key(*dir)).collect();
        for dir in unknown.into_iter().rev() {
            self.quota.admit(dir, 0)?;
            if self.root.join(dir).symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                let message = format!("`{}` is a link or a file, not a directory", dir.display());
                return Err(Problem::new(message).hint("store each file under its real path"));
            }
            self.make_directory(dir)?;
            self.directories.insert(dir.to_owned(), None);
        }
        Ok(())
    }

    fn make_directory(&self, path: &Path) -> Result<()> {
        if !self.root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir()) {
            std::fs::create_dir(self.vacate(path)?)?;
        }
        Ok(())
    }

    /// Removes an earlier entry of the same name, and returns the free path. Fails if that entry is
    /// a directory.
    fn vacate(&self, path: &Path) -> Result<PathBuf> {
        let place = self.root.join(path);
        match std::fs::remove_file(&place) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(place),
        }
    }

    /// An entry's mode and time. An upload also gets the `needed` mode bits, whatever the archive
    /// says.
    fn attributes(&self, header: &Header, needed: u32) -> Attributes {
        let needed = if self.links == Links::InsideOnly { needed } else { 0 };
        let seconds = header.mtime().ok().map(Duration::from_secs);
        Attributes {
            mode: header.mode().unwrap_or(0o644) & 0o777 | needed,
            modified: seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(seconds)),
        }
    }

    fn finish(self) -> Result<()> {
        if self.links == Links::InsideOnly {
            super::absolute_links::make_relative(self.root, &self.symlinks)?;
        }
        // Links are checked last, because a later link can change where an earlier one leads.
        let leaves = |link: &&PathBuf| !stays_inside(self.root, link);
        if self.links == Links::InsideOnly
            && let Some(link) = self.symlinks.iter().find(leaves)
        {
            return Err(Problem::new("it is a link that leads out of the configuration")
                .within(cannot_unpack(link))
                .hint(
                    "make it a relative link to something in the upload, or replace it with a copy",
                ));
        }
        for (path, attributes) in self.directories.iter().rev() {
            if let Some(attributes) = attributes {
                File::open(self.root.join(path))
                    .and_then(|directory| attributes.apply(&directory))
                    .explain(cannot_unpack(path))?;
            }
        }
        Ok(())
    }
}

struct Attributes {
    mode: u32,
    modified: Option<SystemTime>,
}

impl Attributes {
    fn apply(&self, file: &File) -> io::Result<()> {
        self.modified.map_or(Ok(()), |time| file.set_modified(time))?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// The name without any `./`, if it cannot lead out of the tree.
fn inside(name: &Path) -> Result<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    if parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        return Ok(parts.collect());
    }
    Err(Problem::new(
        "the path is absolute or has a `..`, so it could lead out of the configuration",
    )
    .hint("make the archive from the top directory, and set the workspace's working directory"))
}
