//! Builds the file system that a run sees: an empty root that holds only what was granted.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use super::idmap::OwnerMaps;
use super::{Access, Grant, Policy, sys};
use crate::problem::{Explain, Result};

const MAX_LINK_DEPTH: usize = 40;

/// The new root is assembled on a mount over this directory, after every source has been opened.
const STAGE: &str = "/dev";

enum Node {
    Bind(Grant),
    Link(PathBuf),
    /// An empty directory in memory, read-only once it holds the mount points beneath it.
    Scaffold,
    SharedMemory,
    /// Pseudo-terminals, among which the node's own do not appear.
    Terminals,
}

/// What to put at each path. The map is sorted, so a parent comes before what is mounted beneath
/// it.
type Layout = BTreeMap<PathBuf, Node>;

pub fn build(policy: &Policy, owner_maps: &OwnerMaps) -> Result<()> {
    let layout = lay_out(policy)?;
    let mut sources = BTreeMap::new();
    for (path, node) in &layout {
        if let Node::Bind(grant) = node {
            let source = detached_copy(grant, owner_maps);
            sources.insert(
                path,
                source.explain(format_args!("cannot mount `{}`", grant.source.display()))?,
            );
        }
    }

    let mut scaffolds = vec![scaffold(Path::new(STAGE)).explain("cannot mount the new root")?];
    mount_proc(&staged(Path::new("/proc"))).explain("cannot mount /proc")?;
    for (path, node) in &layout {
        let target = staged(path);
        let placed = match (node, sources.get(path)) {
            (_, Some(source)) => attach(source, &target),
            (Node::Link(destination), _) => link(destination, &target),
            (Node::SharedMemory, _) => mount_memory(&target, c"mode=1777"),
            (Node::Terminals, _) => mount_terminals(&target),
            _ => scaffold(&target).map(|mount| scaffolds.push(mount)),
        };
        placed.explain(format_args!("cannot place `{}`", path.display()))?;
    }
    for mount in scaffolds {
        sys::set_mount_attributes(mount.as_fd(), libc::MOUNT_ATTR_RDONLY, false, None)
            .explain("cannot make the new root read-only")?;
    }
    switch_root().explain("cannot switch to the new root")
}

fn lay_out(policy: &Policy) -> Result<Layout> {
    let mut layout = Layout::from([
        ("/dev/fd".into(), Node::Link("/proc/self/fd".into())),
        ("/dev/stdin".into(), Node::Link("/proc/self/fd/0".into())),
        ("/dev/stdout".into(), Node::Link("/proc/self/fd/1".into())),
        ("/dev/stderr".into(), Node::Link("/proc/self/fd/2".into())),
        ("/dev/shm".into(), Node::SharedMemory),
    ]);
    let mut grants: Vec<_> = policy.grants.iter().collect();
    // Of two grants for one path, the wider one comes last and wins.
    grants.sort_by_key(|grant| grant.access);
    for grant in grants {
        let path = match &grant.seen_at {
            Some(path) => path.clone(),
            None => copy_links(&grant.source, &mut layout, 0)?,
        };
        layout.insert(path, Node::Bind(grant.clone()));
    }
    for path in policy.hidden.iter().flat_map(|path| path.canonicalize()) {
        if path.ancestors().any(
            |above| matches!(layout.get(above), Some(Node::Bind(grant)) if grant.seen_at.is_none()),
        ) {
            layout.insert(path, Node::Scaffold);
        }
    }
    layout.insert("/dev/pts".into(), Node::Terminals);
    layout.insert("/dev/ptmx".into(), Node::Link("pts/ptmx".into()));
    for tmp in ["/tmp", "/var/tmp"] {
        guard_private_tmp(&mut layout, Path::new(tmp));
    }
    Ok(layout)
}

/// Resolves `path`, and repeats each link on the way in the layout, so both names work inside.
fn copy_links(path: &Path, layout: &mut Layout, depth: usize) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => resolved.push(name),
            _ => {}
        }
        if let Ok(destination) = resolved.read_link() {
            if depth == MAX_LINK_DEPTH {
                return Err(rustix::io::Errno::LOOP.into());
            }
            let next = resolved.parent().unwrap_or(&resolved).join(&destination);
            layout.insert(resolved, Node::Link(destination));
            resolved = copy_links(&next, layout, depth + 1)?;
        }
    }
    Ok(resolved)
}

/// The run may write to its own `tmp`. A mount point cannot be renamed, so making one of each
/// directory that leads to a grant keeps the run from putting its own files in the grant's place.
fn guard_private_tmp(layout: &mut Layout, tmp: &Path) {
    if matches!(layout.get(tmp), Some(Node::Bind(grant)) if grant.seen_at.is_some()) {
        let first_steps: Vec<_> = layout
            .keys()
            .filter_map(|path| Some(tmp.join(path.strip_prefix(tmp).ok()?.iter().next()?)))
            .collect();
        for path in first_steps {
            layout.entry(path).or_insert(Node::Scaffold);
        }
    }
}

fn detached_copy(grant: &Grant, owner_maps: &OwnerMaps) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, &grant.source, flags)?;
    let attributes = libc::MOUNT_ATTR_NOSUID
        | match grant.access {
            Access::Write => 0,
            Access::Read | Access::Socket | Access::Device => libc::MOUNT_ATTR_RDONLY,
        };
    sys::set_mount_attributes(tree.as_fd(), attributes, true, None)?;
    if let Some(owners) = owner_maps.for_path(&grant.source).filter(|_| grant.as_owner) {
        // Not every file system can map owners; its ordinary modes then decide.
        let _ = sys::set_mount_attributes(tree.as_fd(), 0, false, Some(owners));
    }
    Ok(tree)
}

fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(path))
}

fn create_parent(target: &Path) -> io::Result<()> {
    target.parent().map_or(Ok(()), fs_err::create_dir_all)
}

fn attach(source: &OwnedFd, target: &Path) -> io::Result<()> {
    if target.symlink_metadata().is_err() {
        create_parent(target)?;
        match FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode) {
            FileType::Directory => fs_err::create_dir(target)?,
            _ => drop(fs_err::File::create(target)?),
        }
    }
    Ok(mount::move_mount(source, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn link(destination: &Path, target: &Path) -> io::Result<()> {
    // Beneath another grant, the original link is already there.
    if target.symlink_metadata().is_ok() {
        return Ok(());
    }
    create_parent(target)?;
    std::os::unix::fs::symlink(destination, target)
}

fn mount_memory(target: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    fs_err::create_dir_all(target)?;
    Ok(mount::mount("tmpfs", target, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options)?)
}

fn mount_terminals(target: &Path) -> io::Result<()> {
    fs_err::create_dir_all(target)?;
    let options = c"newinstance,ptmxmode=0666,mode=0600,max=256";
    // Few runs need a terminal, so a node that refuses this mount keeps its namespaces.
    let _ =
        mount::mount("devpts", target, "devpts", MountFlags::NOSUID | MountFlags::NOEXEC, options);
    Ok(())
}

fn scaffold(target: &Path) -> io::Result<OwnedFd> {
    mount_memory(target, c"mode=755")?;
    Ok(rustix::fs::open(target, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn mount_proc(target: &Path) -> io::Result<()> {
    fs_err::create_dir(target)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    // A container that masks parts of /proc forbids a fresh one. The outer one shows other
    // processes, but Landlock keeps their memory and environment closed.
    Ok(mount::mount("proc", target, "proc", flags, None)
        .or_else(|_| mount::mount_bind_recursive("/proc", target))?)
}

fn switch_root() -> io::Result<()> {
    std::env::set_current_dir(STAGE)?;
    // This stacks the old root on the new one, from where it is detached.
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}
