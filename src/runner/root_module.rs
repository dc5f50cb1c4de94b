//! What the agent must know of the root module before the engine reads it.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use hcl::edit::structure::Body;
use serde_json::Value;

use super::files::open_regular;
use super::syntax::{parse, without_bom};
use crate::problem::Result;
use crate::protocol::EngineKind;

/// A larger file is searched as text, since parsing takes many times its size in memory.
const MAX_PARSED_BYTES: usize = 4 << 20;
const MAX_FILE_BYTES: u64 = 64 << 20;

const EXTENSIONS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

#[derive(Debug, Default, PartialEq)]
pub struct RootModule {
    pub has_files: bool,
    /// The type of the backend, or `cloud`.
    pub backend: Option<String>,
    pub encrypts_state: bool,
    pub may_call_modules: bool,
    pub provider_blocks: u64,
    /// A provider block has `for_each`.
    pub repeats_a_provider: bool,
    pub sensitive_variables: BTreeSet<String>,
    pub ephemeral_variables: BTreeSet<String>,
    /// The override file that the engine applies last.
    pub last_override: Option<String>,
    /// A file could not be parsed. The engine will say why, if it agrees.
    pub uncertain: bool,
}

impl RootModule {
    /// Reads `directory`, following links only as far as they stay inside `tree`.
    pub fn inspect(tree: &Path, directory: &Path, engine: EngineKind) -> Result<Self> {
        let tree = fs_err::canonicalize(tree)?;
        let names: BTreeSet<String> = fs_err::read_dir(tree.join(directory))?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<Result<_>>()?;
        let (overrides, primary): (Vec<_>, Vec<_>) = names
            .iter()
            .filter(|name| is_loaded(name, &names, engine))
            .partition(|name| is_override(name));
        let mut module = Self {
            has_files: !primary.is_empty() || !overrides.is_empty(),
            last_override: overrides.last().map(ToString::to_string),
            may_call_modules: names.iter().any(|name| {
                name == "tests" || name.contains("test.hcl") || name.contains("test.json")
            }),
            ..Self::default()
        };
        for name in primary.into_iter().chain(overrides) {
            let text = read_inside(&tree, &directory.join(name));
            let text = without_bom(text.as_deref().unwrap_or("unreadable"));
            let parsed = match name.ends_with(".json") {
                true => {
                    serde_json::from_str(text).map(|document| module.note_json(&document)).is_ok()
                }
                false => {
                    text.len() <= MAX_PARSED_BYTES
                        && parse(text).map(|body| module.note_hcl(&body)).is_ok()
                }
            };
            if !parsed {
                module.note_text(text);
            }
        }
        Ok(module)
    }

    fn note_hcl(&mut self, body: &Body) {
        for block in body.blocks() {
            match (block.ident.as_str(), block.labels.first()) {
                ("terraform", _) => {
                    for inner in block.body.blocks() {
                        self.note_setting(
                            inner.ident.as_str(),
                            inner.labels.first().map(|label| label.as_str()),
                        );
                    }
                }
                ("provider", _) => {
                    self.provider_blocks += 1;
                    self.repeats_a_provider |= block.body.has_attribute("for_each");
                }
                ("module", _) => self.may_call_modules = true,
                ("variable", Some(name)) => self.note_variable(name.as_str(), |flag| {
                    block
                        .body
                        .get_attribute(flag)
                        .is_some_and(|flag| flag.value.as_bool() != Some(false))
                }),
                _ => {}
            }
        }
    }

    fn note_json(&mut self, document: &Value) {
        for (kind, content) in members(document) {
            self.may_call_modules |= kind == "module";
            for (name, body) in members(content) {
                match kind {
                    "terraform" => {
                        self.note_setting(name, members(body).first().map(|(label, _)| *label))
                    }
                    "provider" => {
                        self.provider_blocks += body.as_array().map_or(1, Vec::len) as u64;
                        self.repeats_a_provider |=
                            members(body).iter().any(|(name, _)| *name == "for_each");
                    }
                    "variable" => self.note_variable(name, |flag| {
                        members(body).contains(&(flag, &Value::Bool(true)))
                    }),
                    _ => {}
                }
            }
        }
    }

    /// The safety checks must hold even where the engine's parser takes more than ours.
    fn note_text(&mut self, text: &str) {
        self.uncertain = true;
        self.may_call_modules = true;
        for line in text.lines() {
            let line =
                line.trim_start().trim_start_matches("terraform").trim_start_matches([' ', '{']);
            match line.split_whitespace().take(3).collect::<Vec<_>>()[..] {
                ["backend", label, brace] if brace.starts_with('{') => {
                    self.note_setting("backend", Some(label.trim_matches('"')))
                }
                ["cloud", "{" | "{}", ..] => self.note_setting("cloud", None),
                _ => {}
            }
        }
    }

    fn note_setting(&mut self, block: &str, label: Option<&str>) {
        match block {
            "backend" | "state_store" => self.backend = label.map(str::to_owned),
            "cloud" => self.backend = Some(block.to_owned()),
            "encryption" => self.encrypts_state = true,
            _ => {}
        }
    }

    fn note_variable(&mut self, name: &str, is: impl Fn(&str) -> bool) {
        if is("ephemeral") {
            self.ephemeral_variables.insert(name.to_owned());
        }
        if is("sensitive") || is("ephemeral") {
            self.sensitive_variables.insert(name.to_owned());
        }
    }
}

/// In HCL's JSON syntax, an object may also be written as a list of objects.
fn members(value: &Value) -> Vec<(&str, &Value)> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "//")
            .map(|(name, value)| (name.as_str(), value))
            .collect(),
        Value::Array(items) => items.iter().flat_map(members).collect(),
        _ => Vec::new(),
    }
}

fn split_extension(name: &str) -> Option<(&str, &str)> {
    EXTENSIONS.into_iter().find_map(|extension| Some((name.strip_suffix(extension)?, extension)))
}

/// Only OpenTofu reads `.tofu` files, and it then passes over the `.tf` file of the same name.
fn is_loaded(name: &str, names: &BTreeSet<String>, engine: EngineKind) -> bool {
    let Some((stem, extension)) = split_extension(name).filter(|_| !name.starts_with('.')) else {
        return false;
    };
    match (engine, extension.strip_prefix(".tf")) {
        (EngineKind::Terraform, for_terraform) => for_terraform.is_some(),
        (EngineKind::Tofu, Some(json)) => !names.contains(&format!("{stem}.tofu{json}")),
        (EngineKind::Tofu, None) => true,
    }
}

fn is_override(name: &str) -> bool {
    split_extension(name).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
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
