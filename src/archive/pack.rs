//! Archives a tree that run code has written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};
use tar::{Builder, EntryType, Header};

use super::quota::Quota;
use crate::problem::{Explain, Problem, Result};

/// Packs all that is below `root`, except the relative paths that `skip` picks and what is below
/// them.
///
/// No link is followed. Each entry is opened through its directory's descriptor, which a walk by
/// path, such as `walkdir`'s, does not do.
pub fn pack(root: &Path, out: impl Write, skip: &dyn Fn(&Path) -> bool) -> Result<()> {
    let gzip = BufWriter::with_capacity(64 << 10, GzEncoder::new(out, Compression::fast()));
    let mut packer = Packer { tar: Builder::new(gzip), quota: Quota::default(), skip };
    let top = open(CWD, root.as_os_str(), OFlags::DIRECTORY).explain(cannot_pack(root))?;
    packer.add_children(&top, Path::new(""))?;
    let finish = || packer.tar.into_inner()?.into_inner()?.finish()?.flush();
    finish().explain("cannot write the archive")
}

pub(super) fn cannot_pack(path: &Path) -> String {
    format!("cannot pack `{}`", path.display())
}

fn open(dir: impl std::os::fd::AsFd, name: &OsStr, extra: OFlags) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat(dir, name, flags | OFlags::NOCTTY | extra, Mode::empty())
        .hint("leave the files in the configuration's directory readable by their owner")
}

struct Packer<'a, W: Write> {
    tar: Builder<W>,
    quota: Quota,
    skip: &'a dyn Fn(&Path) -> bool,
}

impl<W: Write> Packer<'_, W> {
    fn add_children(&mut self, dir: &OwnedFd, path: &Path) -> Result<()> {
        for entry in Dir::read_from(dir).explain(cannot_pack(path))? {
            let entry = entry.explain(cannot_pack(path))?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let path = path.join(name);
            if name == "." || name == ".." || (self.skip)(&path) {
                continue;
            }
            if let Some(subdirectory) = self.add(dir, name, &path).explain(cannot_pack(&path))? {
                self.add_children(&subdirectory, &path)?;
            }
        }
        Ok(())
    }

    /// Packs one entry. If it is a directory, returns it opened, so that its entries can follow.
    fn add(&mut self, dir: &OwnedFd, name: &OsStr, path: &Path) -> Result<Option<OwnedFd>> {
        let stat = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => {
                self.quota.admit(path, 0)?;
                self.tar.append_data(
                    &mut header(EntryType::Directory, &stat),
                    path,
                    io::empty(),
                )?;
                return open(dir, name, OFlags::DIRECTORY).map(Some);
            }
            FileType::Symlink => {
                self.quota.admit(path, 0)?;
                let target = rustix::fs::readlinkat(dir, name, Vec::new())?;
                let mut header = header(EntryType::Symlink, &stat);
                // Set the target literally where it fits in the header, since `append_link` would
                // normalize it.
                match header.set_link_name_literal(target.as_bytes()) {
                    Ok(()) => self.tar.append_data(&mut header, path, io::empty())?,
                    Err(_) => {
                        let target = OsStr::from_bytes(target.as_bytes());
                        self.tar.append_link(&mut header, path, target)?;
                    }
                }
            }
            FileType::RegularFile => self.add_file(open(dir, name, OFlags::empty())?, path)?,
            _ => {}
        }
        Ok(None)
    }

    fn add_file(&mut self, file: OwnedFd, path: &Path) -> Result<()> {
        let changed = || Problem::new("it changed while it was read");
        let stat = rustix::fs::fstat(&file)?;
        if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile {
            return Err(changed());
        }
        let size = stat.st_size.unsigned_abs();
        self.quota.admit(path, size)?;
        let mut header = header(EntryType::Regular, &stat);
        header.set_size(size);
        let mut content = File::from(file).take(size);
        self.tar.append_data(&mut header, path, &mut content)?;
        if content.limit() == 0 { Ok(()) } else { Err(changed()) }
    }
}

fn header(kind: EntryType, stat: &Stat) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(stat.st_mode & 0o777);
    header.set_mtime(stat.st_mtime.try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}
