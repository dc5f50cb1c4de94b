//! What the agent must know of the root module before the engine reads it.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use super::workdir::files::open_regular;
use crate::hcl::{Block, Body, is_override, module_files};
use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct RootModule {
    pub has_files: bool,
    /// The type of the backend, or `cloud`.
    pub backend: Option<String>,
    pub encrypts_state: bool,
    pub may_call_modules: bool,
    pub provider_blocks: u64,
    /// Whether a provider block has `for_each`.
    pub repeats_a_provider: bool,
    pub variables: BTreeSet<String>,
    /// Variables declared `const`, which the engine refuses to treat as sensitive.
    pub constant_variables: BTreeSet<String>,
    pub sensitive_variables: BTreeSet<String>,
    pub ephemeral_variables: BTreeSet<String>,
    pub defaults: Vec<DefaultValue>,
    /// The override file that the engine applies last.
    pub last_override: Option<String>,
    /// Whether a file was not fully understood, so that something in it may have been missed.
    pub uncertain: bool,
    /// The first file that was not understood, and what is wrong with it.
    pub parse_problem: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct DefaultValue {
    pub variable: String,
    pub source: String,
    pub is_json: bool,
}

impl RootModule {
    /// Whether the engine can read it without starting a program. An `encryption` block can name one,
    /// and a file that was not understood may hold such a block.
    pub fn runs_no_code(&self) -> bool {
        !self.uncertain && !self.encrypts_state
    }

    /// Reads `directory`, following links only as far as they stay inside `tree`.
    pub fn inspect(tree: &Path, directory: &Path, engine: EngineKind) -> Result<Self> {
        let tree = fs_err::canonicalize(tree)?;
        let names = module_files(&tree.join(directory), engine)?;
        let mut others = fs_err::read_dir(tree.join(directory))?.flatten();
        let mut module = Self {
            has_files: !names.is_empty(),
            last_override: names.last().filter(|name| is_override(name)).cloned(),
            may_call_modules: others.any(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                name == "tests" || name.contains("test.hcl") || name.contains("test.json")
            }),
            ..Self::default()
        };
        for name in names {
            let path = directory.join(&name);
            let is_large = || tree.join(&path).metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES);
            match read_inside(&tree, &path) {
                Some(text) => module.note_file(&name, &text),
                None if !is_large() => module.note_problem(format!("`{name}` cannot be read")),
                None if engine == EngineKind::Terraform => {
                    module.note_problem(format!("`{name}` is larger than 64 MiB"));
                }
                None => {
                    return Err(Problem::new(format!(
                        "`{name}` is larger than 64 MiB, so whether it encrypts the state cannot be told"
                    ))
                    .hint("split it into smaller files"));
                }
            }
        }
        Ok(module)
    }

    fn note_file(&mut self, name: &str, text: &str) {
        let file = Body::of_file(name, text);
        let mut is_whole = true;
        let mut open = |block: &Block<'_>, note: &mut dyn FnMut(&Body)| {
            let body = block.body();
            is_whole &= body.fault().is_none();
            note(&body);
        };
        for block in file.blocks("terraform", 0) {
            open(&block, &mut |settings| self.note_settings(settings));
        }
        for block in file.blocks("variable", 1) {
            open(&block, &mut |body| self.note_variable(&block.labels[0], body));
        }
        for block in file.blocks("provider", 1) {
            self.provider_blocks += 1;
            self.repeats_a_provider |= block.body().attribute("for_each").is_some();
        }
        self.may_call_modules |= !file.blocks("module", 1).is_empty();
        match file.fault() {
            Some(fault) => self.note_problem(format!("`{name}` is not understood at {fault}")),
            None if is_whole => return,
            None => self.note_problem(format!("a block in `{name}` is not understood")),
        }
        self.encrypts_state |= text.lines().any(|line| {
            let rest = line.trim_start().strip_prefix("encryption");
            rest.is_some_and(|rest| rest.trim_start().starts_with('{'))
        });
    }

    fn note_problem(&mut self, why: String) {
        self.uncertain = true;
        self.may_call_modules = true;
        self.parse_problem.get_or_insert(why);
    }

    fn note_settings(&mut self, settings: &Body) {
        for block in [settings.blocks("backend", 1), settings.blocks("state_store", 1)].concat() {
            self.backend = block.labels.into_iter().next();
        }
        if !settings.blocks("cloud", 0).is_empty() {
            self.backend = Some("cloud".to_owned());
        }
        self.encrypts_state |= !settings.blocks("encryption", 0).is_empty();
    }

    fn note_variable(&mut self, name: &str, body: &Body) {
        let is = |flag| is_set(body, flag);
        self.variables.insert(name.to_owned());
        if is("const") {
            self.constant_variables.insert(name.to_owned());
        }
        if is("ephemeral") {
            self.ephemeral_variables.insert(name.to_owned());
        }
        if is("sensitive") || is("ephemeral") {
            self.sensitive_variables.insert(name.to_owned());
        }
        self.defaults.extend(body.attribute("default").map(|value| DefaultValue {
            variable: name.to_owned(),
            source: value.source().to_owned(),
            is_json: value.is_json(),
        }));
    }
}

/// Whether a Boolean attribute is set. The engine accepts `"true"` and `1 > 0` too, so anything but
/// `false` counts as true.
pub fn is_set(block: &Body, flag: &str) -> bool {
    block.attribute(flag).is_some_and(|it| it.source().trim_matches(['"', '(', ')']) != "false")
}

pub fn read_inside(tree: &Path, relative: &Path) -> Option<String> {
    let resolved = tree.join(relative).canonicalize().ok()?;
    let file = open_regular(tree, resolved.strip_prefix(tree).ok()?).ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .ok()
        .filter(|&size| size as u64 <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inspect(engine: EngineKind, files: &[(&str, &str)]) -> RootModule {
        let tree = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs_err::write(tree.path().join(name), text).unwrap();
        }
        RootModule::inspect(tree.path(), Path::new(""), engine).unwrap()
    }

    #[test]
    fn a_backend_is_found_however_it_is_written() {
        for file in [
            ("a.tf", "\u{feff}terraform {\r\n  backend \"s3\" {}\r\n}\r\n"),
            ("a.tf", "terraform {\n  backend s3 {}\n}"),
            ("a.tf", "terraform {\n  backend \"s3\" {\n  }\n}\nsyntax of a later release"),
            ("a.tf.json", r#"{"terraform": {"backend": {"//": "note", "s3": {}}}}"#),
            ("a.tf.json", r#"[{"terraform": [{"backend": [{"s3": {}}]}]}]"#),
        ] {
            assert_eq!(
                inspect(EngineKind::Terraform, &[file]).backend.as_deref(),
                Some("s3"),
                "{file:?}"
            );
        }
    }

    #[test]
    fn a_backend_in_a_comment_a_string_or_an_unread_file_is_none() {
        let block = "terraform {\n  backend \"s3\" {}\n}\n";
        let main = format!("/*\n{block}*/\nlocals {{\n  a = <<EOT\n{block}EOT\n}}\n");
        let files = [("a.tf", &*main), (".b.tf", block), ("c.tofu", block), ("d.tf~", block)];
        assert_eq!(
            inspect(EngineKind::Terraform, &files),
            RootModule { has_files: true, ..Default::default() }
        );
    }

    #[test]
    fn provider_blocks_are_counted_in_both_syntaxes() {
        let files = [
            ("a.tf", "provider \"aws\" {}\nprovider \"aws\" {\n  alias = \"b\"\n}\n"),
            ("b.tf.json", r#"{"provider": {"google": [{}, {"alias": "b"}], "vault": {}}}"#),
        ];
        let module = inspect(EngineKind::Tofu, &files);
        assert_eq!((module.provider_blocks, module.repeats_a_provider), (5, false));
        let repeated = ("a.tf", "provider \"aws\" {\n  for_each = var.regions\n}\n");
        assert!(inspect(EngineKind::Tofu, &[repeated]).repeats_a_provider);
    }

    #[test]
    fn overrides_and_tofu_files_win_as_they_do_in_the_engine() {
        let files = [
            ("a_override.tf", "terraform {\n  cloud {}\n}\n"),
            ("z.tf", "terraform {\n  backend \"s3\" {}\n}\nmodule \"m\" {}\n"),
            ("z.tofu", "terraform {\n  encryption {}\n}\n"),
        ];
        let module = inspect(EngineKind::Tofu, &files);
        assert_eq!(module.backend.as_deref(), Some("cloud"));
        assert!(module.encrypts_state && !module.may_call_modules);
    }
}
