//! `rego.metadata.rule()` and `rego.metadata.chain()`. Only the annotations of the call's own file
//! count.

use regorus::unstable::Rule;
use serde_json::{Value, json};

use super::syntax::{File, located};
use crate::problem::{Explain, Result};

const RULE: &str = "rego.metadata.rule";
pub const FUNCTIONS: [&str; 2] = [RULE, "rego.metadata.chain"];

/// The scopes of annotations, from the nearest to a rule outwards.
const SCOPES: [&str; 4] = ["rule", "document", "package", "subpackages"];

/// What one of the [`FUNCTIONS`] gives when `rule` calls it.
pub fn value(function: &str, file: &File, rule: &Rule) -> Result<Value> {
    let chain = chain(file, rule)?;
    if function == RULE {
        Ok(chain[0].get("annotations").cloned().unwrap_or(json!({})))
    } else {
        Ok(chain.into())
    }
}

/// The rule itself, and then each annotation that covers it.
fn chain(file: &File, rule: &Rule) -> Result<Vec<Value>> {
    let path = file.path_of(rule)?;
    let link = |path: &str, annotations: Value| json!({"path": Vec::from_iter(path.split('.').skip(1)), "annotations": annotations});
    let mut chain = Vec::new();
    for other in &file.module.policy {
        if file.path_of(other)? == path {
            let is_own = std::ptr::eq(other.as_ref(), rule);
            let found = annotations(file, other.span().line, "rule")?.into_iter();
            let found = found.filter(|it| is_own || it["scope"] == "document");
            chain.extend(found.map(|it| link(&path, it)));
        }
    }
    let of_package = annotations(file, file.module.package.span.line, "package")?;
    chain.extend(of_package.into_iter().map(|it| link(&file.package, it)));
    chain.sort_by_key(|link| SCOPES.iter().position(|it| link["annotations"]["scope"] == *it));
    if chain.first().is_none_or(|link| link["annotations"]["scope"] != "rule") {
        chain.insert(0, json!({"path": link(&path, Value::Null)["path"]}));
    }
    Ok(chain)
}

/// The `# METADATA` blocks in the comments right above `line`.
fn annotations(file: &File, line: u32, default_scope: &str) -> Result<Vec<Value>> {
    let above = (0..line.saturating_sub(1)).rev().map(|index| file.source.line(index));
    let above = above.take_while(|text| text.starts_with('#') || text.trim().is_empty());
    let (mut found, mut block) = (Vec::new(), Vec::new());
    for text in above {
        match text.strip_prefix('#') {
            Some(comment) if comment.trim() == "METADATA" => {
                let yaml = block.drain(..).rev().collect::<Vec<_>>().join("\n") + "\n";
                let place = format!("{}:{line}: the METADATA above", file.source.file());
                let fields =
                    regorus::Value::from_yaml_str(&yaml).map_err(located).explain(&place)?;
                let mut fields: serde_json::Map<_, _> =
                    serde_json::from_value(serde_json::to_value(fields)?).explain(&place)?;
                fields.entry("scope").or_insert(default_scope.into());
                found.push(fields.into());
            }
            Some(comment) => block.push(comment),
            None => block.clear(),
        }
    }
    Ok(found)
}
