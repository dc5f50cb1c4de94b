//! Tells the masker what the state holds: sensitive values that the engine would show, and the
//! names of resources to keep readable.

use std::io::BufReader;

use serde::Deserialize;
use serde_json::Value;

use super::declarations::keep_resource;
use crate::hcl::Expression;
use crate::logs::Secrets;
use crate::problem::Result;
use crate::runner::state::LiveState;
use crate::runner::workdir::files::open_regular;

#[derive(Deserialize)]
struct State {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    module: String,
    mode: String,
    r#type: String,
    name: String,
    instances: Vec<Hidden>,
}

/// The sensitive parts of an instance's `input`. The rest is dropped as soon as it is read.
#[derive(Deserialize)]
#[serde(from = "Instance")]
struct Hidden(Vec<String>);

#[derive(Deserialize)]
struct Instance {
    attributes: Option<Attributes>,
    sensitive_attributes: Option<Vec<Vec<Step>>>,
}

#[derive(Deserialize)]
struct Attributes {
    input: Option<Value>,
}

#[derive(Deserialize)]
struct Step {
    /// An attribute's name, or an index with its type.
    value: Value,
}

impl From<Instance> for Hidden {
    fn from(instance: Instance) -> Self {
        let input = instance.attributes.and_then(|it| it.input).unwrap_or_default();
        let part = |path: &Vec<Step>| {
            let (_, steps) = path.split_first().filter(|(first, _)| first.value == "input")?;
            let part = steps.iter().try_fold(input.get("value")?, |value, step| {
                match step.value.get("value").unwrap_or(&step.value) {
                    Value::String(key) => value.get(key),
                    index => value.get(usize::try_from(index.as_u64()?).ok()?),
                }
            });
            part.map(Value::to_string)
        };
        Self(instance.sensitive_attributes.iter().flatten().filter_map(part).collect())
    }
}

pub fn learn(secrets: &Secrets, state: &LiveState) -> Result<()> {
    let file = BufReader::new(open_regular(&state.root, &state.file)?);
    let State { resources } = serde_json::from_reader(file)?;
    // `terraform_data` copies `input` to `output`, where the engine shows it even if it is
    // sensitive.
    let copying = resources.iter().filter(|resource| resource.r#type == "terraform_data");
    for value in copying.flat_map(|resource| &resource.instances).flat_map(|hidden| &hidden.0) {
        secrets.add_expression(Expression::json(value));
    }
    // A resource that is about to be destroyed is named only in the state.
    for resource in resources.iter().filter(|_| secrets.may_spell_a_name()) {
        let kind = if resource.mode == "managed" { "resource" } else { &resource.mode };
        keep_resource(secrets, kind, &resource.r#type, &resource.name);
        for steps in Expression::native(&resource.module).references() {
            for name in steps.iter().flatten().filter(|name| *name != "module") {
                secrets.keep_readable(&format!("module.{name}"));
            }
        }
    }
    Ok(())
}
