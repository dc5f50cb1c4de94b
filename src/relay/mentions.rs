//! Which types of resource a plan can need: those whose names stand in its modules or its state.
//!
//! The search goes by words and parses nothing, so it needs to know no syntax. If it misses a name,
//! the plan fails, and is made again with whole schemas (`runner/steps/narrowing.rs`).

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

const SUFFIXES: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];
const MODULE_LIST: &str = ".terraform/modules/modules.json";
const BLOCKS: [&str; 5] = ["resource", "data", "ephemeral", "list", "action"];
const MAX_WORD_BYTES: usize = 200;
const MAX_WORDS: usize = 200_000;

#[derive(Default)]
pub struct Mentions {
    names: HashSet<String>,
    /// The names that follow a block's keyword, such as `resource`.
    declared: HashSet<String>,
    /// Whether the modules may have values that no plan is allowed to keep.
    pub has_ephemeral: bool,
}

#[derive(Deserialize)]
struct ModuleList {
    #[serde(rename = "Modules")]
    modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "Dir")]
    dir: PathBuf,
}

impl Mentions {
    /// Collects the names in the root module and in every module that it calls.
    pub fn in_modules(root: &Path) -> io::Result<Self> {
        let mut dirs = HashSet::from([root.to_owned()]);
        match std::fs::File::open(root.join(MODULE_LIST)) {
            Ok(file) => {
                let list: ModuleList = serde_json::from_reader(BufReader::new(file))?;
                dirs.extend(list.modules.iter().map(|module| root.join(&module.dir)));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let mut mentions = Self::default();
        // An uploaded list may still name modules that are gone.
        for dir in dirs.iter().filter(|dir| dir.is_dir()) {
            for entry in dir.read_dir()? {
                let path = entry?.path();
                let name = path.to_string_lossy();
                if SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) && path.is_file() {
                    mentions.add_configuration(std::fs::File::open(&path)?)?;
                }
            }
        }
        Ok(mentions)
    }

    pub fn with_state(mut self, state: &Path) -> io::Result<Self> {
        read_words(std::fs::File::open(state)?, |previous, word| match previous {
            "type" => self.add(word),
            _ => Ok(()),
        })?;
        Ok(self)
    }

    fn add_configuration(&mut self, text: impl Read) -> io::Result<()> {
        read_words(text, |previous, word| {
            self.has_ephemeral |= word == "ephemeral";
            if BLOCKS.contains(&previous) && is_collected(word) {
                self.declared.insert(word.to_owned());
            }
            self.add(word)
        })
    }

    fn add(&mut self, word: &str) -> io::Result<()> {
        if is_collected(word) && !self.names.contains(word) {
            self.names.insert(word.to_owned());
        }
        (self.names.len() <= MAX_WORDS).then_some(()).ok_or(ErrorKind::QuotaExceeded.into())
    }

    pub fn may_include(&self, name: &str) -> bool {
        !is_collected(name) || self.names.contains(name)
    }

    pub fn declared(&self) -> impl Iterator<Item = &str> {
        self.declared.iter().map(String::as_str)
    }

    #[cfg(test)]
    pub fn in_text(text: &str) -> Self {
        let mut mentions = Self::default();
        mentions.add_configuration(text.as_bytes()).unwrap();
        mentions
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_collected(word: &str) -> bool {
    word.len() < MAX_WORD_BYTES && word.contains('_') && word.bytes().all(is_in_word)
}

/// Calls `visit` with each word, and the one before it.
fn read_words(
    text: impl Read,
    mut visit: impl FnMut(&str, &str) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = BufReader::with_capacity(64 << 10, text.chain(&b"\n"[..]));
    let (mut previous, mut word) = (String::new(), String::new());
    loop {
        let piece = text.fill_buf()?;
        if piece.is_empty() {
            return Ok(());
        }
        for &byte in piece {
            if is_in_word(byte) {
                word.extend((word.len() < MAX_WORD_BYTES).then_some(char::from(byte)));
            } else if !word.is_empty() {
                visit(&previous, &word)?;
                std::mem::swap(&mut previous, &mut word);
                word.clear();
            }
        }
        let length = piece.len();
        text.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn finds_names_in_every_module_and_syntax_and_in_the_state() {
        let list = r#"{"Modules": [{"Dir": "."}, {"Dir": "../вложен ный"}, {"Dir": "gone"}]}"#;
        let folder = folder(&[
            ("root/main.tf", "\u{feff}resource x_bare a {}\r\nmoved { from = x_moved.a"),
            ("root/a.tofu.json", r#"{"data": {"x_one": {"\u003c": {}}, "x_two": {}}}"#),
            ("root/notes.txt", "x_other"),
            ("root/.terraform/modules/modules.json", list),
            ("вложен ный/main.tofu", "# x_last"),
            ("state", r#"{"resources": [{"type": "x_orphan", "name": "x_other"}]}"#),
        ]);
        let mentions = Mentions::in_modules(&folder.path().join("root")).unwrap();
        let mentions = mentions.with_state(&folder.path().join("state")).unwrap();
        for name in ["x_bare", "x_moved", "x_one", "x_two", "x_last", "x_orphan"] {
            assert!(mentions.may_include(name), "{name}");
        }
        assert!(!mentions.may_include("x_other"));
    }

    #[test]
    fn gives_up_on_too_many_names() {
        let many: String = (0..=MAX_WORDS).map(|number| format!("a_{number} ")).collect();
        assert!(Mentions::in_modules(folder(&[("main.tf", &many)]).path()).is_err());
    }
}
