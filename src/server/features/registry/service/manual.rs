//! Reads a module's README, inputs and outputs. Nothing is evaluated.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use crate::hcl::{Body, Expression, module_files, without_bom};
use crate::protocol::EngineKind;
use crate::server::base::{Failure, Result};
use crate::server::features::registry::records::{Input, Manual, Output};

/// What is past one of these limits is published all the same, but not shown.
const MAX_README_BYTES: u64 = 512 << 10;
const MAX_CODE_BYTES: u64 = 4 << 20;
const MAX_DECLARATIONS: usize = 1000;
const MAX_FIELD_CHARS: usize = 4000;

pub fn read_manual(root: &Path) -> Result<Manual> {
    let (mut inputs, mut outputs) = (BTreeMap::new(), BTreeMap::new());
    let names = module_files(root, EngineKind::Tofu);
    let names = names.map_err(|problem| Failure::invalid(problem.message()))?;
    // Override files come last, and replace only what they mention.
    for name in names.iter().filter(|name| root.join(name).is_file()) {
        let text = beginning(&root.join(name), MAX_CODE_BYTES)?;
        let body = Body::of_file(name, &text);
        for block in body.blocks("variable", 1) {
            if let Some(input) = declared(&mut inputs, &block.labels) {
                describe_input(input, &block.body());
            }
        }
        for block in body.blocks("output", 1) {
            if let Some(output) = declared::<Output>(&mut outputs, &block.labels)
                && let Some(description) = block.body().attribute("description")
            {
                output.description = prose(description);
            }
        }
    }
    let input = |(name, input): (String, Input)| Input {
        name,
        kind: if input.kind.is_empty() { "any".to_owned() } else { input.kind },
        required: input.default.is_none(),
        default: input.default.filter(|_| !input.sensitive),
        ..input
    };
    let mut inputs = Vec::from_iter(inputs.into_iter().map(input));
    inputs.sort_by_key(|input| !input.required);
    let outputs = outputs.into_iter().map(|(name, output)| Output { name, ..output }).collect();
    Ok(Manual { readme: readme(root)?, inputs, outputs })
}

fn declared<'a, T: Default>(
    all: &'a mut BTreeMap<String, T>,
    labels: &[String],
) -> Option<&'a mut T> {
    let name = cut(&labels.concat());
    (all.len() < MAX_DECLARATIONS || all.contains_key(&name)).then(|| all.entry(name).or_default())
}

fn describe_input(input: &mut Input, body: &Body<'_>) {
    for (name, value) in body.attributes() {
        match name {
            "type" => input.kind = prose(value),
            "default" => input.default = Some(code(value)),
            "description" => input.description = prose(value),
            "sensitive" => input.sensitive = value.source() != "false",
            _ => {}
        }
    }
}

/// A string's value, or the text of any other expression.
fn prose(value: Expression<'_>) -> String {
    value.as_string().map_or_else(|| code(value), |text| cut(text.trim()))
}

/// An expression's text, without the indentation that it has inside its block.
fn code(value: Expression<'_>) -> String {
    cut(&value.source().replace("\n  ", "\n"))
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(MAX_FIELD_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn readme(root: &Path) -> Result<String> {
    let entries = root.read_dir().map_err(Failure::storage)?.flatten();
    let found = entries.filter(|entry| {
        let name = entry.file_name().to_ascii_lowercase();
        (name == "readme.md" || name == "readme") && entry.path().is_file()
    });
    match found.map(|entry| entry.path()).max() {
        Some(path) => beginning(&path, MAX_README_BYTES),
        None => Ok(String::new()),
    }
}

fn beginning(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    read.map_err(Failure::storage)?;
    Ok(without_bom(&String::from_utf8_lossy(&bytes)).to_owned())
}
