//! What the engine would make of a folder on the user's machine, if it were started there.

mod backend;
mod backend_config;
mod data_dir;
mod local_state;
mod sources;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::text::text_of;
use crate::hcl::{Body, Expression, module_files};
use crate::problem::{Problem, Result};
use crate::protocol::{EngineKind, Variable};

pub use self::backend::{Backend, Tag};
#[cfg(feature = "server")]
pub(crate) use self::data_dir::record_of_init;
pub use self::data_dir::{DEFAULT_WORKSPACE, selected_workspace, workspace_on_record};
pub use self::local_state::{STATE_FILE, has_content};
pub(crate) use self::sources::remote_sources;

/// A root module, as one of the engines reads it.
pub struct Module {
    pub directory: PathBuf,
    /// Unset if the module names no backend, and so uses the local one.
    pub backend: Option<Backend>,
    /// For each declared variable, whether a value given as text is read as an expression.
    variables: BTreeMap<String, bool>,
}

impl Module {
    /// Reads the module as `engine` does, or else as both engines do. Returns two readings,
    /// Terraform's first, only if they differ in their backend, and none if the directory does not
    /// exist.
    pub fn readings(directory: &Path, engine: Option<EngineKind>) -> Result<Vec<Self>> {
        let kinds = [EngineKind::Terraform, EngineKind::Tofu].into_iter();
        let mut lists = Vec::new();
        for kind in kinds.filter(|kind| directory.is_dir() && engine.is_none_or(|it| it == *kind)) {
            lists.push(module_files(directory, kind)?);
        }
        lists.dedup();
        if lists.len() > 1 {
            lists.retain(|files| !files.is_empty());
        }
        let mut all: Vec<Self> =
            lists.iter().map(|files| Self::read(directory, files)).collect::<Result<_>>()?;
        all.dedup_by(|tofu, terraform| {
            let agree = tofu.backend == terraform.backend;
            if agree {
                terraform.variables.append(&mut tofu.variables);
            }
            agree
        });
        Ok(all)
    }

    fn read(directory: &Path, files: &[String]) -> Result<Self> {
        let mut module =
            Self { directory: directory.to_owned(), backend: None, variables: BTreeMap::new() };
        for name in files {
            let Some(text) = text_of(&directory.join(name))? else { continue };
            let body = Body::of_file(name, &text);
            module.backend = Backend::in_file(&body).or(module.backend);
            for variable in body.blocks("variable", 1) {
                let is_expression = module.variables.entry(variable.labels.concat()).or_default();
                if let Some(kind) = variable.body().attribute("type") {
                    *is_expression = !is_primitive(kind);
                }
            }
        }
        if let Some(backend) = &mut module.backend {
            backend_config::apply(backend, directory)?;
            backend.complete_from(data_dir::backend_on_record(directory));
        }
        Ok(module)
    }

    /// The value of `terraform.workspace`.
    pub fn workspace(&self) -> Result<String> {
        let cloud = self.backend.as_ref().filter(|backend| backend.kind == "cloud");
        let Some(name) = cloud.and_then(|cloud| cloud.setting("name").ok()?) else {
            return selected_workspace(&self.directory);
        };
        match std::env::var("TF_WORKSPACE") {
            Ok(other) if !other.is_empty() && other != name => Err(Problem::new(format!(
                "the `cloud` block names the workspace `{name}`, and TF_WORKSPACE names `{other}`"
            ))
            .hint("unset TF_WORKSPACE")),
            _ => Ok(name.to_owned()),
        }
    }

    /// What `-var NAME=TEXT` means to the engine.
    pub fn variable(&self, name: &str, text: &str) -> Variable {
        let hcl = self.variables.get(name).is_some_and(|is_expression| *is_expression);
        Variable { key: name.to_owned(), value: text.into(), hcl, sensitive: false }
    }

    /// The `TF_VAR_*` of this process that the module declares.
    pub fn variables_in_environment(&self) -> Result<Vec<Variable>> {
        let read = |name: &String| {
            let text = std::env::var_os(format!("TF_VAR_{name}"))?.into_string();
            Some(text.map(|text| self.variable(name, &text)).map_err(|_| {
                Problem::new(format!("TF_VAR_{name} is not UTF-8"))
                    .hint("encode it, as with base64")
            }))
        };
        self.variables.keys().filter_map(read).collect()
    }

    /// The variables that have a value in a file which the engine loads by itself.
    pub fn set_in_files(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs_err::read_dir(&self.directory)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let stem = name.strip_suffix(".json").unwrap_or(&name);
            if (stem == "terraform.tfvars" || stem.ends_with(".auto.tfvars"))
                && let Some(text) = text_of(&self.directory.join(&name))?
            {
                names.extend(
                    Body::of_file(&name, &text).attributes().map(|(key, _)| key.to_owned()),
                );
            }
        }
        Ok(names)
    }
}

fn is_primitive(kind: Expression) -> bool {
    let word = kind.source().trim_matches(|c: char| "\"()".contains(c) || c.is_whitespace());
    ["string", "number", "bool"].contains(&word)
}
