//! Where symbolic links lead.

use std::path::{Component, Path, PathBuf};

/// More links than Linux follows in one path, so a longer chain leads nowhere.
const MAX_HOPS: u32 = 64;

/// Which symbolic links an archive may hold. Nothing is ever written through one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// For uploads: a link that leads out of the tree is refused.
    InsideOnly,
    /// For snapshots: a fetched module may hold any link.
    Keep,
}

/// Whether following `path` from `root` never steps outside it. A part that is missing counts as
/// a directory, since the run may create it.
pub fn stays_inside(root: &Path, path: &Path) -> bool {
    let mut reached = PathBuf::new();
    let mut ahead = path.to_owned();
    let mut hops = 0;
    loop {
        let mut parts = ahead.components();
        let Some(part) = parts.next() else { return true };
        let mut rest = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir if reached.pop() => {}
            Component::Normal(name) => match std::fs::read_link(root.join(&reached).join(name)) {
                Ok(_) if hops == MAX_HOPS => return true,
                Ok(target) => {
                    hops += 1;
                    rest = target.join(rest);
                }
                // A path that is too long to examine could still be a link that leads out.
                Err(error) if error.kind() == std::io::ErrorKind::InvalidFilename => return false,
                Err(_) => reached.push(name),
            },
            _ => return false,
        }
        ahead = rest;
    }
}

/// The target for a link at `link` that leads to `target`; both are relative to one root.
pub fn relative_target(link: &Path, target: &Path) -> PathBuf {
    let dir = link.parent().unwrap_or(link);
    let shared = dir.components().zip(target.components()).take_while(|(a, b)| a == b).count();
    let up = dir.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(target.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
