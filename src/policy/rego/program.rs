//! A set's rules and data, loaded and ready for queries.

use std::collections::BTreeMap;

use regorus::{Engine, Value};

use super::syntax::{File, LENGTHS, located};
use super::{builtins, names, rewrite};
use crate::policy::set::DATA_FILES;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::PolicyFiles;

pub struct Program(Engine);

impl Program {
    pub fn load(files: &PolicyFiles, queries: &[String]) -> Result<Self> {
        let rego = files.iter().filter(|(path, _)| path.ends_with(".rego"));
        let rego: Vec<_> =
            rego.map(|(path, text)| File::parse(path, text)).collect::<Result<_>>()?;
        names::check(&rego, queries)?;

        let mut engine = Engine::new();
        engine.set_policy_length_config(LENGTHS);
        // Policies count on this: in OPA, `startswith(null, "x")` is undefined and no error.
        engine.set_strict_builtin_errors(false);
        // What `print` writes is kept from the answers, and never shown: it may be a secret.
        engine.set_gather_prints(true);
        builtins::add_to(&mut engine)?;
        for file in &rego {
            engine.set_rego_v0(file.is_v0);
            let (path, text) = (file.source.file().clone(), rewrite::for_regorus(file)?);
            engine.add_policy(path, text).map_err(located)?;
        }
        engine.set_rego_v0(false);
        for (path, text) in files {
            add_data(&mut engine, path, text).explain(path)?;
        }
        // The first query has the rules analysed, which finds a variable that nothing sets.
        engine.eval_query("true".into(), false).map_err(located)?;
        Ok(Self(engine))
    }

    pub fn set_input(&mut self, plan: &str, run: serde_json::Value) -> Result<()> {
        // The parser's own error might quote a secret.
        let plan =
            Value::from_json_str(plan).ok().filter(|it| it["planned_values"].as_object().is_ok());
        let plan =
            plan.ok_or_else(|| Problem::new("the engine gave no JSON plan that can be read"))?;
        let input = BTreeMap::from([("plan".into(), plan), ("run".into(), Value::from(run))]);
        self.0.set_input(input.into());
        Ok(())
    }

    /// The members of the array or set that `query` gives. One that is no string is written as JSON.
    pub fn messages(&mut self, query: &str) -> Result<Vec<String>> {
        let results = self.0.eval_query(query.to_owned(), false).map_err(located)?.result;
        let values = results.iter().flat_map(|it| &it.expressions).map(|it| &it.value);
        let values: Vec<_> = values.filter(|value| **value != Value::Undefined).collect();
        let items = match values[..] {
            [] => return Err(Problem::new(format!("the query `{query}` is undefined"))),
            [value] => builtins::items(value),
            _ => None,
        };
        let items = items.ok_or_else(|| {
            Problem::new(format!("the query `{query}` gives something other than one array or set"))
                .hint("write the rule as `deny contains message if { ... }`")
        })?;
        let as_text = |item: &Value| match item {
            Value::String(text) => Ok(text.to_string()),
            other => other.to_json_str_compact().map_err(located),
        };
        items.into_iter().map(as_text).collect()
    }
}

/// As in a bundle of OPA, `a/b/data.json` becomes `data.a.b`.
fn add_data(engine: &mut Engine, path: &str, text: &str) -> Result<()> {
    let mut names = path.rsplit('/');
    let value = match names.next().filter(|name| DATA_FILES.contains(name)) {
        None => return Ok(()),
        Some("data.json") => Value::from_json_str(text),
        Some(_) => Value::from_yaml_str(text),
    };
    let nest = |inner, name: &str| Value::from(BTreeMap::from([(Value::from(name), inner)]));
    engine.add_data(names.fold(value.map_err(located)?, nest)).map_err(located)
}
