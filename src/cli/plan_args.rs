//! The flags that shape a plan, wherever it runs.

use std::path::PathBuf;

use clap::ArgMatches;

use crate::problem::{Problem, Result};
use crate::protocol::{PlanOptions, Variable};
use crate::runner::read_variable_file;

#[derive(Debug, clap::Args)]
pub struct PlanArgs {
    /// A Terraform variable whose value is a string; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// A Terraform variable whose value is an HCL expression; repeatable
    #[arg(long, value_name = "NAME=EXPR")]
    hcl_var: Vec<String>,
    /// A .tfvars or .tfvars.json file; repeatable
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,

    /// Plan to destroy everything
    #[arg(long)]
    destroy: bool,
    /// Plan only this resource and what it needs; repeatable
    #[arg(long, value_name = "ADDRESS")]
    target: Vec<String>,
    /// Plan all but this resource and what needs it (OpenTofu only); repeatable
    #[arg(long, value_name = "ADDRESS", conflicts_with = "target")]
    exclude: Vec<String>,
    /// Plan to replace this resource; repeatable
    #[arg(long, value_name = "ADDRESS")]
    replace: Vec<String>,
    /// Plan only to bring the state up to date
    #[arg(long, conflicts_with_all = ["destroy", "no_refresh"])]
    refresh_only: bool,
    /// Do not read the real resources before planning
    #[arg(long)]
    no_refresh: bool,
}

impl PlanArgs {
    pub fn add_to(&self, options: &mut PlanOptions) {
        options.destroy |= self.destroy;
        options.refresh_only |= self.refresh_only;
        options.skip_refresh |= self.no_refresh;
        options.target_addrs.extend_from_slice(&self.target);
        options.exclude_addrs.extend_from_slice(&self.exclude);
        options.replace_addrs.extend_from_slice(&self.replace);
    }

    /// The variables in the order of the command line, so that the last one wins, as with the
    /// engine.
    pub fn variables(&self, matches: &ArgMatches) -> Result<Vec<Variable>> {
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let mut given = Vec::new();
        for (flag, assignments, hcl) in
            [("var", &self.var, false), ("hcl_var", &self.hcl_var, true)]
        {
            for (position, assignment) in positions(flag).zip(assignments) {
                let (key, value) = assignment.split_once('=').ok_or_else(|| {
                    Problem::new(format!("a --{} has no `=`", flag.replace('_', "-")))
                        .hint("write it as NAME=VALUE")
                })?;
                given.push((
                    position,
                    vec![Variable {
                        key: key.to_owned(),
                        value: value.into(),
                        hcl,
                        sensitive: false,
                    }],
                ));
            }
        }
        for (position, file) in positions("var_file").zip(&self.var_file) {
            given.push((position, read_variable_file(file)?));
        }
        given.sort_by_key(|(position, _)| *position);
        Ok(given.into_iter().flat_map(|(_, variables)| variables).collect())
    }
}
