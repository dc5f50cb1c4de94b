//! Declares `sensitive`, in an override file, the variables that the job marks as sensitive and the
//! configuration does not. The engine then hides whatever is computed from them, which no masker
//! can.

use std::collections::BTreeSet;

use super::modules::Modules;
use super::trace::Tracer;
use crate::hcl::Expression;
use crate::problem::Result;
use crate::runner::root_module::RootModule;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, write_private};

const OVERRIDE_FILE: &str = "zzz_outrider_sensitive_override.tf";

/// Writes the override file. The modules must have been fetched. The saved plan carries the
/// declarations to its apply.
pub async fn mark(bench: &Workbench<'_>, root: &RootModule) -> Result<()> {
    let context = bench.context;
    let mut names = given_as_sensitive(bench);
    names.retain(|name| root.variables.contains(name) && !root.sensitive_variables.contains(name));
    if names.is_empty() || context.job.options.keep_declarations {
        return Ok(());
    }
    let (modules, directory) = (Modules::of(bench).await?, bench.manifest.module_dir.clone());
    let traced = blocking(move || {
        let mut texts = modules.files(&directory).filter_map(|(_, text)| text);
        let listed = texts.any(|text| may_list_override(&text));
        let listed = listed.then(|| "`fileset` could list the file that would tell it".to_owned());
        let mut tracer = Tracer::new(&modules);
        Ok(Vec::from_iter(
            names
                .into_iter()
                .map(|name| (listed.clone().or_else(|| tracer.follow("", &name).err()), name)),
        ))
    });
    let mut blocks = String::new();
    for (obstacle, name) in traced.await? {
        let constant = || "it is declared `const`".to_owned();
        match obstacle.or_else(|| root.constant_variables.contains(&name).then(constant)) {
            None => blocks += &format!("variable \"{name}\" {{\n  sensitive = true\n}}\n"),
            Some(obstacle) => context.log.line(&format!(
                "warning: the variable `{name}` is masked, but the engine is not told that it is \
                 sensitive, since {obstacle}; declare it `sensitive` to hide all that is made from it"
            )),
        }
    }
    if blocks.is_empty() {
        return Ok(());
    }
    let file = bench.module_dir()?.join(OVERRIDE_FILE);
    write_private(&file, blocks)?;
    bench.workdir.hand_over(file)
}

/// Whether a `fileset` call in `text` might list the override file. Only a call that names a
/// subdirectory or another extension literally is sure not to.
fn may_list_override(text: &str) -> bool {
    text.split("fileset").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('(')).any(
        |call| {
            let arguments = call.split(')').next().unwrap_or(call);
            let Some((directory, pattern)) = arguments.split_once(',') else { return true };
            let beneath = ["\"${path.module}/", "\"${path.root}/", "\"./", "\""]
                .iter()
                .find_map(|start| directory.trim().strip_prefix(start));
            let pattern = Expression::native(pattern).as_string().unwrap_or_default();
            let extension = pattern.rsplit_once('.').map(|(_, extension)| extension);
            !beneath.is_some_and(|path| path.starts_with(char::is_alphanumeric))
                && !extension.is_some_and(|it| it != "tf" && it.chars().all(char::is_alphanumeric))
        },
    )
}

pub fn given_as_sensitive(bench: &Workbench<'_>) -> BTreeSet<String> {
    let job = bench.context.job;
    let inputs = bench.manifest.terragrunt.iter().flat_map(|it| it.sensitive_inputs.clone());
    let variables = job.variables.iter().filter(|it| it.sensitive).map(|it| it.key.as_str());
    let environment = job.environment.iter().filter(|it| it.sensitive);
    let environment = environment.filter_map(|it| it.key.strip_prefix("TF_VAR_"));
    variables.chain(environment).map(str::to_owned).chain(inputs).collect()
}
