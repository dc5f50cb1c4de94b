//! Writes a job's Terraform variables to files, which outrank the configuration's own `.tfvars`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::workdir::files::write_private;
use super::workdir::{Workdir, input};
use crate::hcl::{Body, Expression, is_identifier, without_bom};
use crate::logs::Secrets;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{MAX_JOB_BYTES, Variable};

/// The content of two variable files: one of HCL expressions, and one of strings in JSON, where
/// `${` and `%{` mean nothing.
#[derive(Debug, Default)]
pub struct VariableFiles {
    strings: BTreeMap<String, String>,
    expressions: BTreeMap<String, String>,
}

impl VariableFiles {
    /// Checks the variables, and tells `secrets` of those that the job or the module calls sensitive.
    pub fn new(
        variables: &[Variable],
        declared_sensitive: &BTreeSet<String>,
        secrets: &Secrets,
    ) -> Result<Self> {
        let mut files = Self::default();
        for variable in variables {
            let (key, value) = (&variable.key, variable.value.expose());
            if !is_identifier(key) {
                return Err(Problem::new(format!(
                    "{key:?} cannot be the name of a Terraform variable"
                ))
                .hint("use letters, digits, `_` and `-`, and begin with a letter or `_`"));
            }
            if variable.hcl {
                check_expression(key, value)?;
            }
            if variable.sensitive || declared_sensitive.contains(key) {
                mask_variable(secrets, variable);
            }
            let (file, other) = if variable.hcl {
                (&mut files.expressions, &mut files.strings)
            } else {
                (&mut files.strings, &mut files.expressions)
            };
            other.remove(key);
            file.insert(key.clone(), value.to_owned());
        }
        Ok(files)
    }

    pub fn keep_only(&mut self, keys: &BTreeSet<String>) {
        self.strings.retain(|key, _| keys.contains(key));
        self.expressions.retain(|key, _| keys.contains(key));
    }

    /// Writes the files, and returns the engine's flags for them.
    pub fn write(&self, workdir: &Workdir, stem: &str) -> Result<Vec<String>> {
        let mut flags = Vec::new();
        for (extension, content, is_empty) in [
            ("tfvars.json", serde_json::to_string_pretty(&self.strings)?, self.strings.is_empty()),
            ("tfvars", self.expression_file(), self.expressions.is_empty()),
        ] {
            if !is_empty {
                let file = input(stem).with_extension(extension);
                write_private(&workdir.real(&file), content)?;
                flags.push(format!("-var-file={}", workdir.seen_text(file)));
            }
        }
        Ok(flags)
    }

    fn expression_file(&self) -> String {
        self.expressions.iter().map(|(key, source)| assignment(key, source)).collect()
    }
}

pub fn assignment(key: &str, source: &str) -> String {
    // Trim the source: a newline around it, as from a file or a form, is no part of the expression.
    let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
    format!("{key} = {}{newline}", without_bom(source).trim())
}

/// Makes sure that `source` ends where its line does, so that it cannot set or swallow another
/// variable. Whether it is a good expression is for the engine to say.
pub fn check_expression(key: &str, source: &str) -> Result<()> {
    let text = assignment("value", source);
    let body = Body::native(&text);
    let checked = match body.fault() {
        Some(fault) => Err(Problem::from(fault)),
        None if body.attributes().count() + body.native_blocks().count() == 1 => Ok(()),
        None => Err(Problem::new("more follows the first expression")),
    };
    checked
        .explain(format_args!("the value of variable `{key}` is not one HCL expression"))
        .hint("put a string in double quotes, or do not mark the variable as HCL")
}

/// Masks a variable that the engine is about to read, and its source too if the engine will quote
/// that in a syntax error.
pub fn mask_variable(secrets: &Secrets, variable: &Variable) {
    mask_value(secrets, variable);
    if variable.hcl {
        secrets.add_if_refused(Expression::native(variable.value.expose()));
    }
}

pub fn mask_value(secrets: &Secrets, variable: &Variable) {
    if variable.hcl {
        secrets.add_expression(Expression::native(variable.value.expose()));
    } else {
        secrets.add_value(variable.value.expose());
    }
}

/// Reads a `.tfvars` or `.tfvars.json` file.
pub fn read_variable_file(path: &Path) -> Result<Vec<Variable>> {
    let read = || {
        if fs_err::metadata(path)?.len() > MAX_JOB_BYTES as u64 {
            return Err(Problem::new(format!("it is larger than {} MiB", MAX_JOB_BYTES >> 20)));
        }
        let text = String::from_utf8(fs_err::read(path)?)
            .map_err(|_| Problem::new("it is not UTF-8").hint("save it as UTF-8"))?;
        parse_variable_file(path, &text)
    };
    read()
        .explain(format_args!("cannot read variables from `{}`", path.display()))
        .hint("give a file of `name = value` lines, or a `.json` file with one object")
}

/// Parses a variable file. Each value keeps its source text, so that the engine decides what it
/// means.
fn parse_variable_file(path: &Path, text: &str) -> Result<Vec<Variable>> {
    let body = Body::of_file(&path.to_string_lossy(), text);
    if let Some(fault) = body.fault() {
        return Err(fault.into());
    }
    if body.native_blocks().next().is_some() {
        return Err(Problem::new("it holds a block"));
    }
    let mut keys = BTreeSet::new();
    let variable = |(key, value): (&str, Expression)| {
        if !keys.insert(key.to_owned()) && !value.is_json() {
            return Err(Problem::new(format!("it sets `{key}` twice")));
        }
        let source = value.source();
        let source = if value.is_json() { json_as_hcl(source)? } else { source.to_owned() };
        Ok(Variable { key: key.to_owned(), value: source.into(), hcl: true, sensitive: false })
    };
    body.attributes().map(variable).collect()
}

/// Converts JSON to an HCL expression. Only strings need rewriting, so numbers keep all their
/// digits.
pub fn json_as_hcl(json: &str) -> Result<String> {
    let (mut hcl, mut rest) = (String::new(), json);
    let unbroken = |between: &str| between.replace(['\r', '\n'], " ");
    while let Some(start) = rest.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let text = strings.next().transpose()?.unwrap_or_default();
        hcl += &(unbroken(&rest[..start]) + &quoted(&text));
        rest = &rest[start + strings.byte_offset()..];
    }
    Ok(hcl + &unbroken(rest))
}

pub fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '{' | '\0'..='\x1f' => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn files(values: &[(&str, &str, bool)]) -> Result<VariableFiles> {
        let variables: Vec<_> = values
            .iter()
            .map(|&(key, value, hcl)| Variable {
                key: key.into(),
                value: value.into(),
                hcl,
                sensitive: false,
            })
            .collect();
        VariableFiles::new(&variables, &BTreeSet::new(), &Secrets::default())
    }

    #[test]
    fn a_malformed_expression_is_named_and_not_quoted() {
        for source in ["[hunter2", "", "1\nadmin = true", "1\nblock {}"] {
            let problem = files(&[("db", source, true)]).unwrap_err().to_string();
            assert!(problem.contains("variable `db`") && !problem.contains("hunter2"), "{problem}");
        }
    }

    #[test]
    fn the_later_of_two_values_wins_whatever_their_kinds() {
        let written =
            files(&[("a", "1", true), ("a", "x", false), ("b", "y", false), ("b", "2", true)])
                .unwrap();
        assert_eq!(written.expression_file(), "b = 2\n");
        assert_eq!(written.strings, BTreeMap::from([("a".into(), "x".into())]));
    }

    #[test]
    fn each_string_of_a_sensitive_expression_is_masked() {
        let secrets = Secrets::default();
        let value = r#"{ user = "app-user", keys = ["k\u0065y-one"] }"#.into();
        let variable = Variable { key: "db".into(), value, hcl: true, sensitive: false };
        VariableFiles::new(&[variable], &BTreeSet::from(["db".into()]), &secrets).unwrap();
        assert_eq!(secrets.mask("app-user key-one"), "*** ***");
    }

    fn awkward_text() -> impl Strategy<Value = String> {
        let pieces = [
            "${", "%{", "$", "%", "}", "\"", "\\", "\n", "\r\n", "EOT", "<<EOT\n", "#", "/*",
            "b = ", "1", "é", "😀", "\0",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_value_can_set_or_swallow_another_variable(first in awkward_text(), is_hcl: bool) {
            if let Ok(written) = files(&[("a", &first, is_hcl), ("z", "2", true)]) {
                let text = written.expression_file();
                let body = Body::native(&text);
                let keys: Vec<_> = body.attributes().map(|(key, _)| key).collect();
                prop_assert_eq!(keys, if is_hcl { vec!["a", "z"] } else { vec!["z"] });
                prop_assert_eq!(written.strings.get("a"), (!is_hcl).then_some(&first));
            } else {
                prop_assert!(is_hcl);
            }
        }

        #[test]
        fn a_json_string_means_the_same_in_hcl(text in awkward_text()) {
            let source = json_as_hcl(&serde_json::to_string(&text).unwrap()).unwrap();
            prop_assert_eq!(Expression::native(&source).as_string(), Some(text));
        }
    }
}
