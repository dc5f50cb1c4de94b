//! Checks that each function and each queried rule exists. `regorus` would notice a missing one only
//! when some plan leads the evaluation there.

use std::collections::BTreeSet;

use regorus::utils::get_path_string;

use super::syntax::{Call, File, Parts, parse_query};
use super::{builtins, metadata};
use crate::problem::{Explain, Problem, Result};

const MAX_NAMED_CALLS: usize = 20;

pub fn check(files: &[File], queries: &[String]) -> Result<()> {
    let rules = files.iter().flat_map(|file| file.module.policy.iter().map(|it| file.path_of(it)));
    let rules: BTreeSet<_> = rules.collect::<Result<_>>()?;
    let mut lacking = Vec::new();
    for file in files {
        let calls = file.module.policy.iter().flat_map(|rule| Parts::of_rule(rule).calls);
        lacking.extend(calls.filter(|call| {
            !builtins::exists(&call.name)
                && !metadata::FUNCTIONS.contains(&call.name.as_str())
                && !meanings(file, &call.name).any(|path| rules.contains(&path))
        }));
    }
    refuse(&lacking)?;
    for query in queries {
        check_query(query, &rules).explain(format_args!("the query `{query}`"))?;
    }
    Ok(())
}

/// The paths that `name` may stand for in `file`.
fn meanings(file: &File, name: &str) -> impl Iterator<Item = String> {
    let imported = file.module.imports.iter().filter_map(move |import| {
        let target = get_path_string(&import.refr, None).ok()?;
        let alias = import.r#as.as_ref().map(|it| it.text()).or(target.rsplit('.').next())?;
        Some(format!("{target}{}", beneath(name, alias)?))
    });
    imported.chain([name.to_owned(), format!("{}.{name}", file.package)])
}

/// What `path` adds to `parent`, if it is that path or one beneath it.
fn beneath<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn check_query(query: &str, rules: &BTreeSet<String>) -> Result<()> {
    let mut parts = Parts::default();
    parts.visit_query(&*parse_query(query)?);
    parts.calls.retain(|call| !builtins::exists(&call.name) && !rules.contains(&call.name));
    refuse(&parts.calls)?;
    let is_path = query.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
    if is_path && !rules.iter().any(|rule| beneath(query, rule).is_some()) {
        return Err(Problem::new("no file of the set has that rule")
            .hint("a query is `data.`, a package's name, a dot and a rule's name"));
    }
    Ok(())
}

fn refuse(lacking: &[Call]) -> Result<()> {
    if lacking.is_empty() {
        return Ok(());
    }
    let named = lacking.iter().take(MAX_NAMED_CALLS);
    let named =
        named.map(|it| format!("`{}` at {}:{}", it.name, it.span.source.file(), it.span.line));
    let named = named.collect::<Vec<_>>().join(", ");
    Err(Problem::new(format!("neither the set nor Outrider's evaluator has {named}")).hint(
        "check the spelling; policies get no built-in for the network, tokens, certificates or schemas",
    ))
}
