//! Imports in `src/` point one way, and never run in a circle.
//!
//! An import counts against the file that defines the item, wherever it is re-exported. Unit tests
//! may import anything. This file needs only `std`, so `rustc --edition 2024 --test` builds it alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

/// A module, and the layers of its children. No layer imports one to its left, and children that
/// `|` joins do not import each other. `mod` is the module's own file. `*` is any other child.
const LAYERS: &[(&str, &str)] = &[
    ("crate", "cli > site > server > dispatch > nomad > *"),
    ("crate", "cli > agent | local > runner > *"),
    ("crate", "cli > site | migrate > client > *"),
    ("crate::runner", "mod > prepare | steps > workbench > *"),
    ("crate::server", "app > features > http | change > authz > model > base"),
    ("crate::server::features::*", "api | pages > service > queries"),
];

/// A module whose children use each other through one file only, and that file.
const ENTRANCES: &[(&str, &str)] = &[("crate::server::features", "service")];

#[test]
fn imports_point_one_way_and_form_no_circle() {
    let src = Path::new(option_env!("CARGO_MANIFEST_DIR").unwrap_or(".")).join("src");
    let mut sources = Sources::default();
    sources.read(&src, "crate");
    assert!(sources.imports().len() > 1000, "few imports were found in {}", src.display());

    let violations = violations(&sources);
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

#[test]
fn no_handler_queries_the_store() {
    let src = Path::new(option_env!("CARGO_MANIFEST_DIR").unwrap_or(".")).join("src");
    let mut sources = Sources::default();
    sources.read(&src, "crate");
    let is_handler = |module: &str| {
        let part =
            module.strip_prefix("crate::server::features::").and_then(|it| it.split("::").nth(1));
        matches!(part, Some("api" | "pages" | "documents"))
    };
    let handlers: Vec<_> = sources.0.iter().filter(|(module, _)| is_handler(module)).collect();
    assert!(handlers.len() > 20, "few handlers were found");
    for (module, file) in handlers {
        let found =
            ["store", "queries", "Db", "Change"].into_iter().find(|it| file.words.contains(*it));
        assert_eq!(found, None, "{module} has to ask its service");
    }
}

#[test]
fn an_import_against_the_layers_is_found_however_it_is_written() {
    for code in [
        "use crate::runner::steps::init::run;",
        "use super::{files::remove, steps::{self as stages, init::run}};",
        "fn f() { super::steps::init::run() }",
        "fn f() { let _ = ('\"', r#\"\"\"#); crate::runner::reexported() }",
        "fn f() { self::super::steps::run() }",
    ] {
        let found = violations_in(&[
            ("runner", "pub use self::steps::init::run as reexported;"),
            ("runner::steps", "pub use init::*;"),
            ("runner::steps::init", "pub fn run() {}"),
            ("runner::workbench", code),
        ]);
        let expected = "crate::runner::workbench imports crate::runner::steps::init, against";
        assert!(found.iter().any(|line| line.starts_with(expected)), "{code}: {found:?}");
    }
}

#[test]
fn comments_strings_and_unit_tests_import_nothing() {
    let code = "// crate::cli::main\nconst A: &str = \"\\\" crate::cli::main\";\n\
                #[cfg(test)]\nmod tests { use crate::cli::main; }";
    assert_eq!(violations_in(&[("cli", ""), ("logs", code)]), [""; 0]);
}

#[test]
fn a_circle_is_found_between_folders_and_with_a_parent() {
    let between_folders = violations_in(&[
        ("a", ""),
        ("a::x", "use crate::b::X;"),
        ("a::y", ""),
        ("b", "use crate::a::y::Y;"),
    ]);
    assert_eq!(between_folders, ["a circle: crate::a::x -> crate::b, crate::b -> crate::a::y"]);
    let with_parent = violations_in(&[("a", "fn f() { x::g() }"), ("a::x", "use super::f;")]);
    assert_eq!(with_parent, ["a circle: crate::a -> crate::a::x, crate::a::x -> crate::a"]);
}

#[test]
fn features_use_each_other_through_their_services() {
    let with = |code| {
        violations_in(&[
            ("server", ""),
            ("server::features", ""),
            ("server::features::runs", ""),
            ("server::features::runs::service", "pub use super::queries::Row;"),
            ("server::features::runs::queries", "pub struct Row;"),
            ("server::features::drift", ""),
            ("server::features::drift::api", ""),
            ("server::features::drift::service", code),
        ])
    };
    assert_eq!(with("use crate::server::features::runs::service::Row;"), [""; 0]);
    assert!(with("use crate::server::features::runs::queries::Row;")[0].contains("`service`"));
    assert!(with("use super::api::Document;")[0].contains("api | pages > service"));
}

fn violations_in(files: &[(&str, &str)]) -> Vec<String> {
    let files = files.iter().map(|(name, code)| (format!("crate::{name}"), File::parse(code)));
    violations(&Sources(files.collect()))
}

fn violations(sources: &Sources) -> Vec<String> {
    let mut found = BTreeSet::new();
    // For each module, the imports between its children, with one example of each.
    let mut graphs = BTreeMap::<String, Graph>::new();
    for Import { from, to, through } in sources.imports() {
        let (parent, importer, imported) = fork(&from, &to);

        for (_, layers) in LAYERS.iter().filter(|(module, _)| matches(module, &parent)) {
            if is_against(layers, importer, imported) {
                found.insert(format!("{from} imports {to}, against `{layers}`"));
            }
        }
        for (_, entrance) in ENTRANCES.iter().filter(|(module, _)| matches(module, &parent)) {
            let door = format!("{parent}::{imported}::{entrance}");
            let uses_door = through.iter().chain([&to]).any(|module| is_within(module, &door));
            // `use features::runs` only lets `runs::service` be written.
            let names_child = to == format!("{parent}::{imported}");
            if importer != "mod" && imported != "mod" && !uses_door && !names_child {
                found.insert(format!("{from} imports {to}, and not through `{entrance}`"));
            }
        }
        let targets = graphs.entry(parent).or_default().entry(importer.into()).or_default();
        targets.entry(imported.into()).or_insert(format!("{from} -> {to}"));
    }
    for graph in graphs.values() {
        let circles = graph.keys().filter_map(|start| shortest_circle(graph, start));
        found.extend(circles.map(|imports| format!("a circle: {}", imports.join(", "))));
    }
    found.into_iter().collect()
}

/// The innermost module that holds both files, and the child of it in which each lies.
fn fork<'a>(from: &'a str, to: &'a str) -> (String, &'a str, &'a str) {
    let [from, to] = [from, to].map(|module| Vec::from_iter(module.split("::").chain(["mod"])));
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    (from[..shared].join("::"), from[shared], to[shared])
}

fn is_within(module: &str, outer: &str) -> bool {
    format!("{module}::").starts_with(&format!("{outer}::"))
}

fn parent_of(module: &str) -> &str {
    module.rsplit_once("::").map_or(module, |(parent, _)| parent)
}

fn matches(pattern: &str, module: &str) -> bool {
    pattern == module || pattern.strip_suffix("::*") == Some(parent_of(module))
}

fn is_against(layers: &str, importer: &str, imported: &str) -> bool {
    let layer_of = |child| {
        layers.split('>').position(|layer| layer.split('|').any(|name| name.trim() == child))
    };
    match (layer_of(importer).or(layer_of("*")), layer_of(imported)) {
        (Some(importer), Some(imported)) => importer >= imported,
        _ => false,
    }
}

type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// The imports that lead from `start` back to it, sorted so that a circle is reported only once.
fn shortest_circle<'a>(graph: &'a Graph, start: &str) -> Option<Vec<&'a str>> {
    let (mut queue, mut seen) = (VecDeque::from([(start, Vec::new())]), BTreeSet::new());
    while let Some((node, imports)) = queue.pop_front() {
        for (next, import) in graph.get(node).into_iter().flatten() {
            let mut imports = [&imports[..], &[import.as_str()]].concat();
            if next == start {
                imports.sort();
                return Some(imports);
            }
            if seen.insert(next) {
                queue.push_back((next, imports));
            }
        }
    }
    None
}

/// The crate's files, by module path.
#[derive(Default)]
struct Sources(BTreeMap<String, File>);

struct Import {
    from: String,
    to: String,
    /// The modules that re-export the item on the way.
    through: Vec<String>,
}

impl Sources {
    fn read(&mut self, directory: &Path, module: &str) {
        for entry in directory.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let module = match path.file_stem().unwrap().to_str().unwrap() {
                "main" | "tests" => continue,
                "lib" | "mod" => module.to_owned(),
                name => format!("{module}::{name}"),
            };
            if path.is_dir() {
                self.read(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.insert(module, File::parse(&std::fs::read_to_string(path).unwrap()));
            }
        }
    }

    fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (from, file) in &self.0 {
            for path in &file.paths {
                let mut through = Vec::new();
                let to = self.resolve(from, path, &mut through);
                if to != *from {
                    imports.push(Import { from: from.clone(), to, through });
                }
            }
        }
        imports
    }

    /// The module that defines what `path` names in `module`. For another crate's item, `module`.
    fn resolve(&self, module: &str, path: &[String], through: &mut Vec<String>) -> String {
        let Some((name, rest)) = path.split_first() else { return module.to_owned() };
        let child = format!("{module}::{name}");
        match name.as_str() {
            "crate" => self.resolve("crate", rest, through),
            "super" => self.resolve(parent_of(module), rest, through),
            "self" => self.resolve(module, rest, through),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest, through),
            _ => {
                let Some(origin) = self.origin_of(module, name) else { return module.to_owned() };
                through.push(module.to_owned());
                self.resolve(module, &[origin, rest.to_vec()].concat(), through)
            }
        }
    }

    /// The path by which a `use` brings `name` into `module`.
    fn origin_of(&self, module: &str, name: &str) -> Option<Vec<String>> {
        let uses = &self.0.get(module)?.uses;
        let named = uses.iter().find(|(bound, path)| bound == name && path[0] != name);
        named.map(|(_, path)| path.clone()).or_else(|| {
            let globs = uses.iter().filter(|(bound, path)| bound == "*" && path[0] != name);
            let child = |path: &[String]| self.0.get(&format!("{module}::{}", path.last()?));
            let mut paths = globs.map(|(_, path)| path);
            let path = paths.find(|path| child(path).is_some_and(|it| it.items.contains(name)))?;
            Some([path.clone(), vec![name.to_owned()]].concat())
        })
    }
}

#[derive(Default)]
struct File {
    /// Each name that a `use` binds, or `*`, with its path.
    uses: Vec<(String, Vec<String>)>,
    /// The paths that the file's own code depends on. A mere re-export is not among them.
    paths: Vec<Vec<String>>,
    /// The names of the items that it defines.
    items: BTreeSet<String>,
    /// Every word of its code.
    words: BTreeSet<String>,
}

impl File {
    fn parse(code: &str) -> Self {
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let (mut file, mut tokens, mut previous) = (Self::default(), tokens(code), "");
        file.words = tokens.iter().map(|token| token.to_string()).collect();
        while let Some(token) = tokens.pop_front() {
            if token == "use" && tokens.front() != Some(&"<") {
                let uses = use_tree(&mut tokens, Vec::new());
                if !matches!(previous, "pub" | ")") {
                    file.paths.extend(uses.iter().map(|(_, path)| path.clone()));
                }
                file.uses.extend(uses);
            } else if "const enum fn mod static struct trait type".split(' ').any(|k| k == previous)
            {
                file.items.insert(token.to_owned());
            } else if token == "pub" && tokens.front() == Some(&"(") {
                // The path in `pub(in crate::runner)` is no import.
                tokens.drain(..tokens.iter().position(|token| *token == ")").unwrap());
            } else if previous != "::" && previous != "." {
                let mut path = vec![token.to_owned()];
                while tokens.pop_front_if(|next| *next == "::").is_some() {
                    path.extend(tokens.pop_front().map(str::to_owned));
                }
                // A lower-case word alone is more likely a variable than a re-exported function.
                let is_call = tokens.front() == Some(&"(");
                if path.len() > 1 || is_call || token.starts_with(char::is_uppercase) {
                    file.paths.push(path);
                }
            }
            previous = token;
        }
        file
    }
}

/// Reads a tree such as `a::{self, b as c, d::*}`, and returns each name that it binds.
fn use_tree(tokens: &mut VecDeque<&str>, mut path: Vec<String>) -> Vec<(String, Vec<String>)> {
    loop {
        match tokens.pop_front().unwrap() {
            "::" => continue,
            "*" => return vec![("*".to_owned(), path)],
            "{" => {
                let mut uses = Vec::new();
                while tokens.pop_front_if(|next| *next == "}").is_none() {
                    uses.extend(use_tree(tokens, path.clone()));
                    tokens.pop_front_if(|next| *next == ",");
                }
                return uses;
            }
            "self" if !path.is_empty() => {}
            name => path.push(name.to_owned()),
        }
        if tokens.front() != Some(&"::") {
            let alias = tokens.pop_front_if(|next| *next == "as").and_then(|_| tokens.pop_front());
            return vec![(alias.unwrap_or(path.last().unwrap()).to_owned(), path)];
        }
    }
}

/// The words and signs of `code`, without its line comments, strings and character literals.
fn tokens(mut code: &str) -> VecDeque<&str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = VecDeque::new();
    while let Some(first) = code.chars().next() {
        let length = ignored_length(code).unwrap_or_else(|| {
            let length = match code.find(|c| !is_in_word(c)).unwrap_or(code.len()) {
                0 if code.starts_with("::") => 2,
                0 => first.len_utf8(),
                word => word,
            };
            tokens.push_back(&code[..length]);
            length
        });
        code = code[length..].trim_start();
    }
    tokens
}

/// The length of the comment or literal with which `code` begins.
fn ignored_length(code: &str) -> Option<usize> {
    let past = |start: usize, end: &str| Some(start + code[start..].find(end)? + end.len());
    let raw = code.strip_prefix("br").or(code.strip_prefix('r')).unwrap_or_default();
    let hashes = &raw[..raw.len() - raw.trim_start_matches('#').len()];
    if code.starts_with("//") {
        past(0, "\n").or(Some(code.len()))
    } else if raw[hashes.len()..].starts_with('"') {
        past(code.len() - raw.len() + hashes.len() + 1, &format!("\"{hashes}"))
    } else if let Some(string) = code.strip_prefix('"') {
        let mut is_escaped = false;
        let end = string.find(|c| {
            let ends = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            ends
        });
        Some(end? + 2)
    } else if code.starts_with("'\\") {
        past(3, "'")
    } else if code.starts_with('\'') && code.chars().nth(2) == Some('\'') {
        past(1, "'")
    } else {
        None
    }
}
