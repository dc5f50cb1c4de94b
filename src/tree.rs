//! Walks and removes directory trees without following a link.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use walkdir::WalkDir;

/// Visits `root` and all that is beneath it, each directory before its entries. A link is visited
/// as a link, even if it is `root` itself.
pub(crate) fn walk(root: &Path) -> walkdir::IntoIter {
    WalkDir::new(root).follow_root_links(false).into_iter()
}

/// Removes a directory, even if directories in it have lost their owner's permissions.
pub(crate) fn remove(root: &Path) -> io::Result<()> {
    fs_err::remove_dir_all(root).or_else(|_| {
        // `walk` opens a directory before it yields it, which is too late to make it readable.
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            if fs_err::symlink_metadata(&path)?.is_dir() {
                fs_err::set_permissions(&path, Permissions::from_mode(0o700))?;
                for entry in fs_err::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            }
        }
        fs_err::remove_dir_all(root)
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_is_followed_not_even_at_the_root() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        for directory in ["outside/inner", "tree/closed"] {
            fs_err::create_dir_all(at(directory)).unwrap();
        }
        symlink(at("outside"), at("tree/closed/link")).unwrap();
        let visited = |root| Vec::from_iter(walk(&at(root)).map(|it| it.unwrap().into_path()));

        assert_eq!(visited("tree"), ["tree", "tree/closed", "tree/closed/link"].map(at));
        assert_eq!(visited("tree/closed/link"), [at("tree/closed/link")]);

        fs_err::set_permissions(at("tree/closed"), Permissions::from_mode(0o000)).unwrap();
        remove(&at("tree")).unwrap();
        assert!(!at("tree").exists() && at("outside/inner").exists());
    }
}
