//! Provider addresses, and the directories that are laid out by them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// The levels of an unpacked mirror: host, namespace, type, version, platform and file.
const MIRROR_DEPTH: usize = 6;
const MAX_NAMES: usize = 10_000;

/// Whether `text` is `host/namespace/type` in the engines' normalized spelling. Such an address is
/// safe in a path, and means the same to the engine as it does here.
pub fn is_address(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        label.split('-').all(|word| !word.is_empty() && word.chars().all(is_plain))
    };
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|n| n != 443 && n.to_string() == port);
    let [host, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else { return false };
    let (host, port) = host.split_once(':').map_or((host, None), |(host, port)| (host, Some(port)));
    host.split('.').chain([namespace, name]).all(is_label) && port.is_none_or(is_port)
}

/// The providers of which a filesystem mirror has any version.
pub fn addresses_in(mirror: &Path) -> BTreeSet<String> {
    let providers = WalkDir::new(mirror).min_depth(3).max_depth(3).into_iter().flatten();
    providers
        .filter(|entry| !entry.path_is_symlink())
        .map(|entry| entry.into_path())
        .take(MAX_NAMES)
        .filter(|provider| children(provider).next().is_some())
        .filter_map(|provider| Some(provider.strip_prefix(mirror).ok()?.to_str()?.to_lowercase()))
        .filter(|address| is_address(address))
        .collect()
}

/// An operator's mirror, and the targets of the links in it.
pub fn with_link_targets(mirror: &Path) -> BTreeSet<PathBuf> {
    let Ok(real) = mirror.canonicalize() else { return BTreeSet::new() };
    let entries = WalkDir::new(&real).follow_links(true).max_depth(MIRROR_DEPTH).into_iter();
    let links = entries.take(MIRROR_DEPTH * MAX_NAMES).flatten().filter(|it| it.path_is_symlink());
    let targets = links.filter_map(|link| link.path().canonicalize().ok());
    // A link to a parent of the mirror would give the run far more than providers.
    let outside = targets.filter(|to| !to.starts_with(&real) && !real.starts_with(to));
    outside.chain([mirror.to_owned(), real.clone()]).collect()
}

pub fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_reduced_spelling_is_an_address() {
        assert!(is_address("registry.terraform.io/my-org/aws") && is_address("localhost:8443/a/b"));
        for other in
            ["a/b", "a/b/c/d", "../b/c", "a/*/c", "A/b/c", "a:443/b/c", "a:08/b/c", "a./b/c"]
        {
            assert!(!is_address(other), "{other}");
        }
    }
}
