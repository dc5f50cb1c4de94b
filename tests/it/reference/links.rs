//! Every link in the manual, and every mention of one of its pages elsewhere, leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::support::repository;

fn files_under(path: &str, depth: usize) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(repository().join(path)).max_depth(depth).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file())
}

fn pages_under(path: &str, depth: usize) -> impl Iterator<Item = PathBuf> {
    files_under(path, depth).filter(|path| path.extension().is_some_and(|it| it == "md"))
}

/// The text of a page, without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The targets of a page's relative links.
fn links(page: &Path) -> Vec<String> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
    anchor
}

/// Whether `target`, a path with perhaps an anchor, exists as seen from `folder`.
fn resolves(folder: &Path, target: &str) -> bool {
    let Some((path, anchor)) = target.split_once('#') else { return folder.join(target).exists() };
    let page = folder.join(path);
    page.is_file()
        && prose(&page).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn every_link_in_the_manual_resolves() {
    let pages = pages_under("", 1).chain(pages_under("nomad-pack", 1));
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages.chain(pages_under("docs", usize::MAX)) {
        for link in links(&page) {
            let own_name = page.file_name().unwrap().display();
            let target = if link.starts_with('#') { format!("{own_name}{link}") } else { link };
            if !resolves(page.parent().unwrap(), &target) {
                broken.push(format!("{}: {target}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = repository().join("docs");
    let index = docs.join("README.md");
    let listed: Vec<_> = links(&index).iter().map(|link| docs.join(link)).collect();
    let unlisted = |page: &PathBuf| *page != index && !listed.contains(page);
    let missing: Vec<_> = pages_under("docs", usize::MAX).filter(unlisted).collect();
    assert!(!listed.is_empty() && missing.is_empty(), "{missing:#?}");
}

#[test]
fn every_page_that_the_code_names_exists() {
    let places =
        ["src", "benches", "jobs", "nomad-pack", "scripts", "examples", "systemd", "Dockerfile"];
    let (mut checked, mut broken) = (0, Vec::new());
    for file in places.into_iter().flat_map(|place| files_under(place, usize::MAX)) {
        let bytes = fs::read(&file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.#-_".contains(c));
        let paths = words.map(|word| word.trim_start_matches("../").trim_end_matches('.'));
        for path in paths.filter(|path| path.starts_with("docs/") && path.contains(".md")) {
            if !resolves(repository(), path) {
                broken.push(format!("{}: {path}", file.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}
