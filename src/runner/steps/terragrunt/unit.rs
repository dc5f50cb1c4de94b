//! A unit's settings, as `terragrunt render` prints them, and the refusal of those that would have
//! no effect because the agent starts the engine.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;

type Named<T> = Option<BTreeMap<String, T>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Unit {
    terraform: Option<Terraform>,
    terraform_binary: String,
    download_dir: String,
    iam_role: String,
    engine: Option<IgnoredAny>,
    errors: Option<IgnoredAny>,
    dependency: Named<Dependency>,
}

#[derive(Deserialize)]
struct Terraform {
    before_hook: Named<Hook>,
    after_hook: Named<Hook>,
    error_hook: Named<Hook>,
    extra_arguments: Named<ExtraArguments>,
}

#[derive(Deserialize)]
struct Hook {
    commands: Vec<String>,
    r#if: Option<bool>,
}

#[derive(Deserialize)]
struct ExtraArguments {
    commands: Vec<String>,
    arguments: Option<Vec<String>>,
    env_vars: Named<IgnoredAny>,
}

#[derive(Deserialize)]
struct Dependency {
    mock_outputs: Option<IgnoredAny>,
}

fn each<T>(named: &Named<T>) -> impl Iterator<Item = (&String, &T)> {
    named.iter().flatten()
}

fn first_of<'a>(commands: &[String], wanted: &[&'a str]) -> Option<&'a str> {
    wanted.iter().copied().find(|wanted| commands.iter().any(|command| command == wanted))
}

fn refuse(what: &str, hint: &str) -> Result<()> {
    Err(Problem::new(format!("{what} cannot be honoured")).hint(hint))
}

impl Unit {
    pub fn check(&self, engine: EngineKind, may_be_applied: bool) -> Result<()> {
        let binary = &self.terraform_binary;
        let other_binary = !binary.is_empty() && !Path::new(binary).ends_with(engine.program());
        let settings = [
            (
                other_binary,
                "the unit's `terraform_binary`",
                "set the workspace's engine to match, with `outrider workspace update --engine`",
            ),
            (
                self.engine.is_some(),
                "the unit's `engine` block",
                "remove it, and set the workspace's engine",
            ),
            (!self.download_dir.is_empty(), "the unit's `download_dir`", "remove it"),
            (
                !self.iam_role.is_empty(),
                "the unit's `iam_role`",
                "give the workspace an identity for that role, or assume it in the provider's block",
            ),
            (
                self.errors.is_some(),
                "the unit's `errors` block",
                "remove it: a plan is applied at most once, and no error is ignored",
            ),
        ];
        if let Some((_, what, hint)) = settings.into_iter().find(|(is_set, ..)| *is_set) {
            return refuse(what, hint);
        }
        // Mock outputs were removed from every `.hcl` file, so these are from some other.
        if let Some((name, _)) =
            each(&self.dependency).find(|(_, it)| may_be_applied && it.mock_outputs.is_some())
        {
            return refuse(
                &format!("`mock_outputs` of the dependency {name:?}"),
                "move that block to a file whose name ends in `.hcl`, or remove them",
            );
        }
        self.terraform.as_ref().map_or(Ok(()), Terraform::check)
    }

    /// What `extra_arguments` add to one of the engine's commands.
    pub fn arguments_of(&self, command: &str) -> Vec<String> {
        let blocks = self.terraform.iter().flat_map(|terraform| each(&terraform.extra_arguments));
        let blocks = blocks.filter(|(_, block)| first_of(&block.commands, &[command]).is_some());
        blocks.flat_map(|(_, block)| block.arguments.iter().flatten().cloned()).collect()
    }
}

impl Terraform {
    fn check(&self) -> Result<()> {
        let after_the_engine = ["init", "plan", "apply", "destroy"];
        for (kind, hooks, too_late) in [
            ("before_hook", &self.before_hook, &["apply", "destroy"][..]),
            ("after_hook", &self.after_hook, &after_the_engine),
            ("error_hook", &self.error_hook, &after_the_engine),
        ] {
            for (name, hook) in each(hooks).filter(|(_, hook)| hook.r#if != Some(false)) {
                if let Some(command) = first_of(&hook.commands, too_late) {
                    return refuse(
                        &format!("`{kind} {name:?}` for `{command}`"),
                        "Terragrunt ends before the engine starts; make it one of the agent's hooks, or give it `if = get_env(\"TFC_RUN_ID\", \"\") == \"\"`",
                    );
                }
            }
        }
        for (name, block) in
            each(&self.extra_arguments).filter(|(_, it)| each(&it.env_vars).next().is_some())
        {
            if let (Some(command), None) = (
                first_of(&block.commands, &["init", "apply"]),
                first_of(&block.commands, &["plan"]),
            ) {
                return refuse(
                    &format!("`env_vars` of `extra_arguments {name:?}` for `{command}` alone"),
                    "add `plan` to its commands, or set them as the workspace's variables",
                );
            }
        }
        Ok(())
    }
}
