//! Which other parts of a repository a module uses: its local modules, and the files that it reads.
//!
//! Paths are relative to the repository's root, which is itself the empty path. Where a path is
//! computed, all that it could name counts as used.

use std::collections::BTreeSet;

use super::Body;
use super::module::is_module_file;
use super::terragrunt::{Anchor, Place, places_in};

/// More links than Linux follows in one path, so a longer chain leads nowhere.
const MAX_HOPS: u32 = 64;

/// What one file names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Use {
    /// A module's directory, relative to the file's own.
    Module(String),
    /// A file or a directory that is only read, relative to the file's directory.
    Path(String),
    /// Like `Path`, but relative to the root module.
    FromRoot(String),
    /// What a Terragrunt file includes, reads or has as its source.
    Terragrunt(Place),
    /// The file is too large to scan, so it may use anything.
    Anything,
}

/// A repository's files.
pub(crate) trait Files {
    /// The names in a directory. Those that are neither scanned nor links may be left out.
    fn names_in(&self, directory: &str) -> Vec<&str>;

    /// What [`uses_in`] gives for the file, or nothing if it is not scanned.
    fn uses_of(&self, path: &str) -> &[Use];

    /// The target as it is written, if `path` is a symbolic link.
    fn link(&self, path: &str) -> Option<&str>;
}

/// Whether a file of this name can use others.
pub(crate) fn is_scanned(name: &str) -> bool {
    is_module_file(name) || (!name.starts_with('.') && name.ends_with(".hcl"))
}

pub(crate) fn uses_in(name: &str, text: &str) -> Vec<Use> {
    if name.ends_with(".hcl") {
        return places_in(text).into_iter().map(Use::Terragrunt).collect();
    }
    let mut uses = Vec::new();
    for call in Body::of_file(name, text).blocks("module", 1) {
        let Some(source) = call.body().attribute("source") else { continue };
        let is_local = |source: &str| source.starts_with("./") || source.starts_with("../");
        match (source.as_string(), source.source().strip_prefix('"')) {
            (Some(source), _) if is_local(&source) => uses.push(Use::Module(source)),
            (None, Some(template)) if is_local(template) => {
                uses.push(Use::Path(known_part(template)));
            }
            _ => {}
        }
    }
    let after = |opening: &'static str| {
        let paths = text.split(opening).skip(1).map(known_part);
        // What is beneath a module's own directory is used anyway.
        paths.filter(|path| path.contains(".."))
    };
    uses.extend(after("${path.module}/").map(Use::Path));
    uses.extend(after("${path.root}/").chain(after("${path.cwd}/")).map(Use::FromRoot));
    for (at, _) in text.match_indices("(\"../") {
        let function = text[..at].rsplit(|c: char| !c.is_ascii_alphanumeric()).next();
        if function.is_some_and(|name| name.starts_with("file") || name == "templatefile") {
            uses.push(Use::FromRoot(known_part(&text[at + 2..])));
        }
    }
    uses
}

/// The path with which the rest of a string begins. If more is computed, it is the last directory.
fn known_part(rest: &str) -> String {
    let (literal, end) =
        rest.split_at(rest.find(['"', '\\', '\n', '$', '%', '*']).unwrap_or(rest.len()));
    if end.starts_with(['$', '%', '*']) { parent(literal) } else { literal }.to_owned()
}

/// The directory `root`, and every file and directory that its module uses at any depth.
pub(crate) fn local_dependencies(files: &impl Files, root: &str) -> BTreeSet<String> {
    let mut search = Search { files, found: BTreeSet::new() };
    let Some(root) = search.add("", root) else { return search.found };
    let (mut scanned, mut ahead) = (BTreeSet::new(), vec![root.clone()]);
    while let Some(next) = ahead.pop() {
        if !scanned.insert(next.clone()) {
            continue;
        }
        // Terragrunt includes single files, whose neighbours the unit does not use.
        let (directory, names) = if next.ends_with(".hcl") {
            (parent(&next).to_owned(), Vec::from_iter(next.rsplit('/').next()))
        } else {
            (next.clone(), files.names_in(&next))
        };
        for name in names {
            let Some(file) = search.add(&directory, name) else { continue };
            for used in files.uses_of(&file) {
                match used {
                    Use::Module(path) => ahead.extend(search.add(&directory, path)),
                    Use::Path(path) => drop(search.add(&directory, path)),
                    Use::FromRoot(path) => drop(search.add(&root, path)),
                    Use::Terragrunt(place) => {
                        ahead.extend(search.add_place(place, &root, &directory))
                    }
                    Use::Anything => drop(search.add("", "")),
                }
            }
        }
    }
    search.found
}

/// Where a path leads that a file in `written_in` has written for the Terragrunt unit `unit`.
pub(crate) fn locate(
    files: &impl Files,
    place: &Place,
    unit: &str,
    written_in: &str,
) -> Option<String> {
    Search { files, found: BTreeSet::new() }.add_place(place, unit, written_in)
}

struct Search<'a, F> {
    files: &'a F,
    found: BTreeSet<String>,
}

impl<F: Files> Search<'_, F> {
    /// Like [`Self::add`]. A search of the directories above also adds the nearer places at which it
    /// finds nothing, since a file that comes or goes there changes its result.
    fn add_place(&mut self, place: &Place, unit: &str, written_in: &str) -> Option<String> {
        let name = match &place.anchor {
            Anchor::Unit => return self.add(unit, &place.path),
            Anchor::OwnFile => return self.add(written_in, &place.path),
            Anchor::Repository => return self.add("", &place.path),
            Anchor::Holding(name) => name,
        };
        let mut directory = unit;
        while !directory.is_empty() {
            directory = parent(directory);
            let reached = self.add(directory, &place.path);
            let Some(sought) = self.add(directory, name) else { continue };
            let is_file = self
                .files
                .names_in(parent(&sought))
                .iter()
                .any(|it| sought.rsplit('/').next() == Some(it));
            if is_file || !self.files.names_in(&sought).is_empty() {
                return reached;
            }
        }
        None
    }

    /// Adds where `path` leads from `directory`, and each link on the way. Returns that place,
    /// unless it is outside the repository.
    fn add(&mut self, directory: &str, path: &str) -> Option<String> {
        let (mut reached, mut hops) = (directory.to_owned(), 0);
        let mut ahead: Vec<&str> = path.rsplit('/').collect();
        while let Some(name) = ahead.pop() {
            match name {
                "" | "." => {}
                ".." if reached.is_empty() => return None,
                ".." => reached.truncate(parent(&reached).len()),
                name => {
                    let next = format!("{reached}/{name}").trim_start_matches('/').to_owned();
                    let Some(target) = self.files.link(&next) else {
                        reached = next;
                        continue;
                    };
                    self.found.insert(next);
                    hops += 1;
                    if hops > MAX_HOPS || target.starts_with('/') {
                        return None;
                    }
                    ahead.extend(target.rsplit('/'));
                }
            }
        }
        // A directory's own files would only repeat it.
        if !(self.found.contains(directory) && parent(&reached) == directory) {
            self.found.insert(reached.clone());
        }
        Some(reached)
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}
