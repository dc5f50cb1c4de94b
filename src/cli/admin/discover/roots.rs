//! Tells a repository's root modules and units from its other modules, and finds what each reads.

use std::collections::{BTreeMap, BTreeSet};

use super::checkout::{Checkout, join};
use crate::hcl::terragrunt::{self, JSON_UNIT_FILE, Place, STACK_FILE, UNIT_FILE};
use crate::hcl::uses::{Files, local_dependencies, locate};
use crate::hcl::{Body, is_module_file};

/// Directories whose modules are meant to be called or read, and not applied.
const NOT_APPLIED: [&str; 6] = ["modules", "examples", "example", "test", "tests", "fixtures"];
/// The settings that say where a backend keeps a state: its own name, and the place that it shares.
const STATE_NAMES: [&str; 7] =
    ["key", "prefix", "path", "address", "schema_name", "secret_suffix", "name"];
const STATE_PLACES: [&str; 4] = ["bucket", "container_name", "storage_account_name", "namespace"];

pub type Notes = BTreeSet<String>;

pub struct Root {
    pub directory: String,
    pub is_unit: bool,
    backend: Option<Backend>,
    pub sources: BTreeSet<Source>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Directory(String),
    Workspace(String),
}

struct Backend {
    kind: String,
    /// A value is `None` if it is computed.
    settings: BTreeMap<String, Option<String>>,
}

impl Backend {
    fn is_a_server(&self) -> bool {
        matches!(self.kind.as_str(), "cloud" | "remote")
    }

    fn workspace(&self) -> Option<&String> {
        self.settings.get("name").filter(|_| self.is_a_server())?.as_ref()
    }

    /// Whether both surely name one state. A setting that one leaves to `-backend-config` may be any.
    fn is_same_state(&self, other: &Self) -> bool {
        let agrees = |name: &&str| {
            Some(self.settings.get(*name)?.as_ref()? == other.settings.get(*name)?.as_ref()?)
        };
        self.kind == other.kind
            && STATE_NAMES.iter().any(|name| agrees(name) == Some(true))
            && STATE_NAMES.iter().chain(&STATE_PLACES).all(|name| agrees(name) != Some(false))
    }
}

impl Root {
    /// The workspace that its `cloud` block names.
    pub fn named_workspace(&self) -> Option<&String> {
        self.backend.as_ref()?.workspace()
    }

    /// The type of the backend in which its state is to stay.
    pub fn own_backend(&self) -> Option<&str> {
        let backend = self.backend.as_ref().filter(|it| !it.is_a_server() && it.kind != "local")?;
        Some(&backend.kind)
    }
}

pub fn shown(directory: &str) -> &str {
    if directory.is_empty() { "." } else { directory }
}

fn module_files<'a>(checkout: &'a Checkout, directory: &str) -> Vec<Body<'a>> {
    let names = checkout.names_in(directory).into_iter().filter(|name| is_module_file(name));
    names.filter_map(|name| checkout.file(&join(directory, name))).collect()
}

pub fn find(checkout: &Checkout, notes: &mut Notes) -> Vec<Root> {
    let mut roots = units(checkout, notes);
    let units = BTreeSet::from_iter(roots.iter().map(|unit| unit.directory.clone()));
    let mut used = BTreeSet::new();
    for directory in checkout.directories.keys() {
        used.extend(
            local_dependencies(checkout, directory).into_iter().filter(|it| it != directory),
        );
    }
    for directory in checkout.directories.keys().filter(|it| !units.contains(*it)) {
        let files = module_files(checkout, directory);
        let backend = files.iter().rev().find_map(backend_in);
        // A module that Terragrunt calls often has an empty backend block, for it to fill in.
        let is_placed = backend.as_ref().is_some_and(|it| !it.settings.is_empty());
        if files.is_empty() || (used.contains(directory) && !is_placed) {
            continue;
        }
        if !is_placed && directory.split('/').any(|name| NOT_APPLIED.contains(&name)) {
            notes.insert(format!("{directory} is left out: nothing calls it, but it has no backend, and its path is not that of a root module"));
            continue;
        }
        if backend.as_ref().is_some_and(|it| it.is_a_server() && it.workspace().is_none()) {
            notes.insert(format!(
                "{} does not name one workspace, so it may need several; one is proposed",
                shown(directory)
            ));
        }
        roots.push(Root {
            directory: directory.clone(),
            is_unit: false,
            backend,
            sources: BTreeSet::new(),
        });
    }
    roots.sort_by(|a, b| a.directory.cmp(&b.directory));
    let read =
        Vec::from_iter(roots.iter().map(|root| states_read_by(checkout, root, &roots, notes)));
    roots.iter_mut().zip(read).for_each(|(root, sources)| root.sources.extend(sources));
    roots
}

fn backend_in(file: &Body<'_>) -> Option<Backend> {
    file.blocks("terraform", 0).iter().find_map(|settings| {
        let settings = settings.body();
        let block = [settings.blocks("backend", 1), settings.blocks("cloud", 0)].concat().pop()?;
        let kind = block.labels.first().map_or("cloud", String::as_str).to_owned();
        Some(Backend { kind, settings: block.as_expression().strings_by_key() })
    })
}

/// The states that a root module reads, itself or in its local modules.
fn states_read_by(
    checkout: &Checkout,
    root: &Root,
    roots: &[Root],
    notes: &mut Notes,
) -> Vec<Source> {
    let mut sources = Vec::new();
    for directory in local_dependencies(checkout, &root.directory) {
        for block in
            module_files(checkout, &directory).iter().flat_map(|file| file.blocks("data", 2))
        {
            let body = block.body();
            let text = |name| body.attribute(name)?.as_string();
            let source = match block.labels[0].as_str() {
                "tfe_outputs" => text("workspace").map(Source::Workspace),
                "terraform_remote_state" => {
                    let settings = body.attribute("config").map(|config| config.strings_by_key());
                    let read = text("backend").zip(settings);
                    read.and_then(|(kind, settings)| writer_of(&Backend { kind, settings }, roots))
                }
                _ => continue,
            };
            if source.is_none() {
                notes.insert(format!(
                    "{}: cannot tell whose state data.{} reads",
                    shown(&root.directory),
                    block.labels.join(".")
                ));
            }
            sources.extend(source);
        }
    }
    sources
}

fn writer_of(read: &Backend, roots: &[Root]) -> Option<Source> {
    if read.is_a_server() {
        return read.workspace().cloned().map(Source::Workspace);
    }
    // A local state's path is relative to each module, and no run has that file.
    let writes = |root: &&Root| {
        root.backend.as_ref().is_some_and(|it| it.kind != "local" && it.is_same_state(read))
    };
    match Vec::from_iter(roots.iter().filter(writes))[..] {
        [writer] => Some(Source::Directory(writer.directory.clone())),
        _ => None,
    }
}

fn units(checkout: &Checkout, notes: &mut Notes) -> Vec<Root> {
    let (mut units, mut included) = (Vec::new(), BTreeSet::new());
    for (directory, names) in &checkout.directories {
        let has = |file: &&str| names.iter().any(|name| name == file);
        if has(&STACK_FILE) {
            notes.insert(format!(
                "{} is a stack, whose units exist only once Terragrunt has generated them",
                shown(directory)
            ));
        }
        let Some(name) = [JSON_UNIT_FILE, UNIT_FILE].into_iter().find(has) else { continue };
        let mut resolve = |expression: &str, file: &str| {
            let written_in = file.rsplit_once('/').map_or("", |(directory, _)| directory);
            let place = Place::of(expression).filter(|place| place.is_whole);
            let found = place.and_then(|place| locate(checkout, &place, directory, written_in));
            if found.is_none() {
                notes.insert(format!(
                    "{}: cannot work out the path {expression} in {file}",
                    shown(directory)
                ));
            }
            found
        };
        let mut files = vec![join(directory, name)];
        let includes =
            checkout.file(&files[0]).iter().flat_map(terragrunt::includes).collect::<Vec<_>>();
        let parents =
            Vec::from_iter(includes.into_iter().filter_map(|path| resolve(path, &files[0])));
        included.extend(parents.iter().cloned());
        files.extend(parents);
        let mut sources = BTreeSet::new();
        for file in &files {
            for path in checkout.file(file).iter().flat_map(terragrunt::dependencies) {
                let unit = resolve(path, file)
                    .map(|it| it.trim_end_matches(UNIT_FILE).trim_end_matches('/').to_owned());
                sources.extend(unit.map(Source::Directory));
            }
        }
        units.push(Root { directory: directory.clone(), is_unit: true, backend: None, sources });
    }
    units.retain(|unit| !included.contains(&join(&unit.directory, UNIT_FILE)));
    units
}
