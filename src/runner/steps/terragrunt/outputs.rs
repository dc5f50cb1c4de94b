//! The outputs of the units that `dependency` blocks name, from the states of their workspaces.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::tree::{CACHE, Top};
use crate::hcl::Expression;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Unit;
use crate::runner::context::Context;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, remove};

const MAX_DEPENDENCIES: usize = 1000;

/// An output, as both a state and `output -json` have it. Raw JSON keeps every digit of a number.
#[derive(Serialize, Deserialize)]
struct Output {
    value: Box<RawValue>,
    r#type: Box<RawValue>,
    #[serde(default)]
    sensitive: bool,
}

pub struct Outputs<'a> {
    context: Context<'a>,
    top: Top,
    download: PathBuf,
    pub may_be_applied: bool,
    /// Each unit's outputs are fetched once, so that all of Terragrunt's readings agree.
    known: BTreeMap<PathBuf, String>,
    /// The sensitive outputs' values, in JSON.
    pub secrets: Vec<String>,
}

impl<'a> Outputs<'a> {
    pub fn new(bench: &Workbench<'a>, may_be_applied: bool) -> Self {
        Self {
            context: bench.context,
            top: Top::of(&bench.workdir),
            download: bench.private.path().join("dependency.tfstate"),
            may_be_applied,
            known: BTreeMap::new(),
            secrets: Vec::new(),
        }
    }

    /// What `output -json` prints in `directory`, which is in the cache of a unit.
    pub async fn of(&mut self, directory: &Path) -> Result<String> {
        let inside = self.top.relative(directory).ok_or_else(|| {
            Problem::new("a dependency is outside the configuration")
                .hint("check its `config_path`")
        })?;
        let unit = PathBuf::from_iter(inside.iter().take_while(|name| *name != CACHE));
        if let Some(known) = self.known.get(&unit) {
            return Ok(known.clone());
        }
        if self.known.len() == MAX_DEPENDENCIES {
            return Err(Problem::new(format!(
                "the unit has more than {MAX_DEPENDENCIES} dependencies"
            )));
        }
        let outputs = self
            .fetch(&unit)
            .await
            .explain(format_args!("cannot read the outputs of the unit `{}`", unit.display()))?;
        for output in outputs.values().filter(|output| output.sensitive) {
            self.context.secrets.add_expression(Expression::json(output.value.get()));
            self.secrets.push(output.value.get().to_owned());
        }
        Ok(self.known.entry(unit).or_insert(serde_json::to_string(&outputs)?).clone())
    }

    async fn fetch(&self, directory: &Path) -> Result<BTreeMap<String, Output>> {
        let Context { job, log, .. } = self.context;
        let named = |unit: &&Unit| {
            Path::new(&unit.directory)
                .components()
                .filter(|it| *it != Component::CurDir)
                .eq(directory.components())
        };
        let units = Vec::from_iter(job.terragrunt.iter().flat_map(|it| &it.units).filter(named));
        let lack = match units[..] {
            [] => Problem::new("no workspace is known for it").hint(format!(
                "`outrider git discover` creates one; or name it with `outrider dependency add {} --on WORKSPACE`",
                job.workspace
            )),
            [unit] => {
                let outputs = self.read_state(unit).await?;
                if !outputs.is_empty() {
                    log.line(&format!("Dependency `{}`: the outputs of {}", directory.display(), unit.name));
                    return Ok(outputs);
                }
                Problem::new(format!("the workspace {} has no outputs", unit.name)).hint(
                    "apply that first, since mock outputs serve only a plan that cannot be applied; if no output is needed, set `skip_outputs`",
                )
            }
            [first, second, ..] => {
                return Err(Problem::new(format!("it is the working directory of both {} and {}", first.name, second.name))
                    .hint("let this workspace depend on just one of them, with `outrider dependency`"));
            }
        };
        if self.may_be_applied {
            return Err(lack);
        }
        log.line(&format!(
            "warning: mock outputs, if there are any, stand in for the unit `{}`, since {}",
            directory.display(),
            lack.message()
        ));
        Ok(BTreeMap::new())
    }

    async fn read_state(&self, unit: &Unit) -> Result<BTreeMap<String, Output>> {
        #[derive(Deserialize)]
        struct State {
            outputs: BTreeMap<String, Output>,
        }
        let fetched = self.context.source().fetch_shared_state(&unit.id, &self.download).await;
        if !fetched.explain(format_args!("cannot read the state of {}", unit.name))? {
            return Ok(BTreeMap::new());
        }
        let file = self.download.clone();
        blocking(move || {
            let state = serde_json::from_reader(BufReader::new(fs_err::File::open(&file)?));
            remove(&file)?;
            // The parser's error might quote a value.
            state
                .map(|state: State| state.outputs)
                .map_err(|_| Problem::new("its state is encrypted, or of an unknown format"))
        })
        .await
    }
}
