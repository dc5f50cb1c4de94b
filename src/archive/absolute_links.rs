//! Makes an upload's absolute links relative.
//!
//! The stock CLI replaces a link that leads out of the folder with a copy, but keeps an absolute
//! link that stays inside. The archive does not say where the folder was, so that is inferred from
//! the links' targets.

use std::io;
use std::path::{Path, PathBuf};

use super::links::{relative_target, stays_inside};

/// Makes the absolute ones among `links` relative, if exactly one original folder fits all their
/// targets.
pub(super) fn make_relative(root: &Path, links: &[PathBuf]) -> io::Result<()> {
    let mut absolute: Vec<_> = links
        .iter()
        .filter_map(|link| Some((link, root.join(link).read_link().ok()?)))
        .filter(|(_, target)| target.is_absolute())
        .collect();
    absolute.sort();
    absolute.dedup();
    let Some((_, first)) = absolute.first() else { return Ok(()) };
    let explains_all = |folder: &&Path| {
        let is_there = |link: &Path, inside: &Path| inside != link && is_in_tree(root, inside);
        let inside = absolute.iter().map(|(link, target)| (link, target.strip_prefix(folder)));
        // A link to the folder itself fits anywhere, so it proves nothing.
        absolute.iter().any(|(_, target)| target != folder)
            && inside.into_iter().all(|(link, to)| to.is_ok_and(|to| is_there(link, to)))
    };
    let below_the_top = first.ancestors().filter(|folder| folder.parent().is_some());
    let [folder] = below_the_top.filter(explains_all).collect::<Vec<_>>()[..] else {
        return Ok(());
    };
    for (link, target) in &absolute {
        let inside = target.strip_prefix(folder).map_err(io::Error::other)?;
        fs_err::remove_file(root.join(link))?;
        fs_err::os::unix::fs::symlink(relative_target(link, inside), root.join(link))?;
    }
    Ok(())
}

fn is_in_tree(root: &Path, path: &Path) -> bool {
    stays_inside(root, path.parent().unwrap_or(path)) && root.join(path).symlink_metadata().is_ok()
}
