//! Where the operator wants providers to come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::mirror;
use crate::cli_config::syntax::{self, Body, Value};
use crate::cli_config::{files, values};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::EngineKind;

const MIRRORS_IN_HOME: [&str; 3] =
    [".terraform.d/plugins", ".local/share/terraform/plugins", ".local/share/opentofu/plugins"];
const SYSTEM_MIRRORS: [&str; 2] =
    ["/usr/local/share/terraform/plugins", "/usr/share/terraform/plugins"];

const FILESYSTEM_MIRROR: &str = "filesystem_mirror";
const DEV_OVERRIDES: &str = "dev_overrides";

/// The operator's `provider_installation` block. Nothing else in that file reaches a run.
#[derive(Clone)]
pub struct Installation {
    pub(super) methods: Vec<Method>,
}

/// A block inside `provider_installation`.
#[derive(Clone)]
pub(super) struct Method {
    kind: String,
    settings: Body,
}

impl Installation {
    /// `cli_config` is the value of `TF_CLI_CONFIG_FILE`.
    pub fn of_operator(cli_config: Option<&Path>, home: Option<&Path>) -> Result<Self> {
        let in_home = |name: &str| Some(home?.join(name));
        let named = cli_config.map(|file| vec![file.to_owned()]);
        let further = home
            .filter(|_| named.is_none())
            .map(|home| files::files_in(&files::directory(EngineKind::Tofu, home)));
        let main = named.or_else(|| home.map(|home| files::main_files(home).into()));
        let main = main.into_iter().flatten().map(|file| (files::read(&file), file));
        // The files in the configuration directory mostly hold tokens, so an unreadable one is only
        // a warning.
        let further = further.into_iter().flatten().filter_map(|file| {
            let body = files::read(&file).inspect_err(|problem| tracing::warn!("{problem}"));
            Some((Ok(body.ok()?), file))
        });
        for (body, file) in main.chain(further) {
            let within = format!("cannot use the CLI configuration `{}`", file.display());
            let methods = body
                .and_then(|body| methods_in(&body).explain(within))
                .hint("correct the file, or point TF_CLI_CONFIG_FILE at another")?;
            if let Some(methods) = methods {
                return Ok(Self { methods });
            }
        }
        let mirrors = MIRRORS_IN_HOME.into_iter().filter_map(in_home);
        let mirrors = mirrors.chain(SYSTEM_MIRRORS.map(PathBuf::from)).filter(|dir| dir.is_dir());
        let mut direct = Method { kind: "direct".to_owned(), settings: Vec::new() };
        let mut methods = Vec::new();
        for dir in mirrors {
            direct.add_to("exclude", &mirror::addresses_in(&dir));
            methods.push(Method::mirror(&std::path::absolute(dir)?));
        }
        methods.push(direct);
        Ok(Self { methods })
    }

    /// The directories that a run must be able to read and execute from.
    pub fn readable_paths(&self) -> Vec<PathBuf> {
        let settings = self.methods.iter().flat_map(|method| {
            method.settings.iter().filter(|(name, _)| is_path(&method.kind, name))
        });
        let dirs = settings.filter_map(|(_, value)| value.text().map(Path::new));
        dirs.flat_map(mirror::with_link_targets).collect()
    }

    /// The network mirrors, and the registries that `direct` includes by name.
    pub(crate) fn source_urls(&self) -> Vec<String> {
        let urls = self.methods.iter().flat_map(|method| {
            let setting = |name| syntax::get(&method.settings, name);
            let included =
                setting("include").and_then(Value::texts).filter(|_| method.kind == "direct");
            // A pattern of two parts names no registry.
            let full = included.into_iter().flatten().filter(|it| it.matches('/').count() == 2);
            let mirror = setting("url").and_then(Value::text).map(str::to_owned);
            full.map(|pattern| format!("https://{pattern}")).chain(mirror)
        });
        urls.collect()
    }

    /// Whether `dev_overrides` names the provider, so that the engine ignores what is installed.
    pub(super) fn overrides(&self, address: &str) -> bool {
        let overrides = self.methods.iter().filter(|method| method.kind == DEV_OVERRIDES);
        let mut names = overrides.flat_map(|method| &method.settings).map(|(name, _)| name);
        names.any(|name| format!("/{address}").ends_with(&format!("/{}", name.to_lowercase())))
    }

    pub(crate) fn render(&self) -> String {
        // The engine requires `dev_overrides` to come first.
        let (first, rest): (Vec<_>, _) = self.methods.iter().partition(|m| m.kind == DEV_OVERRIDES);
        let blocks = first.into_iter().chain(rest).map(|method| {
            format!("  {} {}\n", method.kind, Value::Block(method.settings.clone()).render())
        });
        format!("provider_installation {{\n{}}}\n", blocks.collect::<String>())
    }
}

impl Method {
    pub fn mirror(dir: &Path) -> Self {
        let path = ("path".to_owned(), Value::Text(dir.to_string_lossy().into_owned()));
        Self { kind: FILESYSTEM_MIRROR.to_owned(), settings: vec![path] }
    }

    /// Adds addresses to the `include` or `exclude` list.
    pub fn add_to(&mut self, list: &str, addresses: &BTreeSet<String>) {
        if addresses.is_empty() || self.kind == DEV_OVERRIDES {
            return;
        }
        let known = syntax::get(&self.settings, list).and_then(Value::texts).unwrap_or_default();
        let items = known.into_iter().chain(addresses.iter().cloned()).map(Value::Text).collect();
        self.settings.retain(|(name, _)| name != list);
        self.settings.push((list.to_owned(), Value::List { items, start: 0 }));
    }

    fn read(kind: &str, settings: &Body) -> Result<Self> {
        if !kind.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            return Err(Problem::new(format!("{kind:?} is not a way to install providers")));
        }
        let mut settings = settings.clone();
        for (name, value) in &mut settings {
            if is_path(kind, name) {
                let wrong = || Problem::new(format!("`{name}` in `{kind}` is not a path"));
                // Make the path absolute, since the run has another working directory.
                let path = std::path::absolute(value.text().ok_or_else(wrong)?);
                *value = Value::Text(path.map_err(|_| wrong())?.to_string_lossy().into_owned());
            } else if matches!(name.as_str(), "include" | "exclude") && value.texts().is_none() {
                return Err(Problem::new(format!("`{name}` in `{kind}` is not a list of strings")));
            }
        }
        Ok(Self { kind: kind.to_owned(), settings })
    }
}

fn is_path(kind: &str, setting: &str) -> bool {
    kind == DEV_OVERRIDES || (kind == FILESYSTEM_MIRROR && setting == "path")
}

fn methods_in(body: &Body) -> Result<Option<Vec<Method>>> {
    let Some(block) = values(body, "provider_installation").next() else { return Ok(None) };
    let mut methods = Vec::new();
    for (kind, value) in block.bodies().into_iter().flatten() {
        if value.bodies().is_empty() {
            return Err(Problem::new(format!(
                "`{kind}` in `provider_installation` is not a block"
            )));
        }
        for settings in value.bodies() {
            methods.push(Method::read(kind, settings)?);
        }
    }
    Ok(Some(methods))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(file: &str) -> Result<String> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".tofurc"), file).unwrap();
        let installation = Installation::of_operator(None, Some(home.path()))?;
        Ok(installation.render().split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn inherits_the_block_alone_from_either_syntax() {
        let hcl = "\u{feff}# note\r\ncredentials \"app\" { token = <<-T\r\n hunter2\r\n T\r\n}\r\n\
            provider_installation { /* note */ dev_overrides { \"a/b\" = \"/dev/b\" }\r\n\
            filesystem_mirror { path = \"my mirror\" include = [\"a/*\",] } direct {} }";
        let json = r#"{"credentials": {"app": {"token": "hunter2"}}, "provider_installation": [{
            "filesystem_mirror": [{"path": "my mirror", "include": ["a/*"]}], "direct": {},
            "dev_overrides": {"a/b": "/dev/b"}}]}"#;
        let mirror = std::env::current_dir().unwrap().join("my mirror");
        let expected = format!(
            "provider_installation {{ dev_overrides {{ \"a/b\" = \"/dev/b\" }} filesystem_mirror \
             {{ \"path\" = {mirror:?} \"include\" = [\"a/*\"] }} direct {{ }} }}"
        );
        assert_eq!(rendered(hcl).unwrap(), expected);
        assert_eq!(rendered(json).unwrap(), expected);
    }

    #[test]
    fn an_error_names_the_line_and_quotes_nothing() {
        let error = rendered("a = 1\ntoken = \"hunter2\nb = 2").unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn without_a_block_the_implied_mirrors_come_before_the_registry() {
        let home = tempfile::tempdir().unwrap();
        let (mirror, build) = (home.path().join(MIRRORS_IN_HOME[0]), home.path().join("build"));
        std::fs::create_dir_all(mirror.join("host/a/b/1.0.0")).unwrap();
        std::fs::create_dir(&build).unwrap();
        std::os::unix::fs::symlink(&build, mirror.join("host/a/b/1.0.0/linux_amd64")).unwrap();
        let found =
            Installation::of_operator(Some(Path::new("/missing")), Some(home.path())).unwrap();
        assert!(found.render().contains("direct {\n    \"exclude\" = [\"host/a/b\""));
        let readable = found.readable_paths();
        assert!(readable.contains(&mirror) && readable.contains(&build.canonicalize().unwrap()));
    }
}
