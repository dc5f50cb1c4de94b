//! What each block of a module refers to, and what the engine would do with a sensitive value there.

use std::collections::BTreeMap;

use crate::hcl::{Block, Body, Expression, Reference};

/// A block nested deeper than this counts as refusing sensitive values.
const MAX_DEPTH: usize = 16;

/// A module's blocks by address, such as `local.a`, `output.b`, `module.c` or `data.d.e`.
#[derive(Default)]
pub struct Uses(pub BTreeMap<Vec<String>, Item>);

#[derive(Default)]
pub struct Item {
    pub uses: Vec<Use>,
    /// Whether it has `count` or `for_each`, so that references put an index before the attribute.
    pub is_repeated: bool,
    pub is_managed: bool,
    /// Whether it is an output that is not declared sensitive.
    pub is_plain: bool,
}

pub struct Use {
    pub reads: Vec<Reference>,
    pub effect: Effect,
    /// Whether a planned update of what it reads makes the engine do more: replace a resource, or
    /// put off reading a data source.
    pub watches: bool,
}

#[derive(Clone)]
pub enum Effect {
    Nothing,
    Local,
    Attribute(String),
    /// The value becomes this variable of the called module.
    Argument(String),
    Output,
    /// The engine refuses, or may refuse, a sensitive value in the place that the text names.
    Refused(String),
}

impl Uses {
    /// Returns whether all of the file was understood.
    pub fn add_file(&mut self, name: &str, text: &str) -> bool {
        let file = Body::of_file(name, text);
        if name.ends_with(".json") {
            // Without the providers' schemas, JSON does not tell a block from a value.
            let refused = Effect::Refused("the JSON syntax".to_owned());
            self.item(&[name]).add(Expression::json(text), refused, true);
        }
        for (kind, block) in file.native_blocks() {
            self.add_block(kind, block);
        }
        file.fault().is_none()
    }

    fn item(&mut self, address: &[&str]) -> &mut Item {
        self.0.entry(address.iter().map(|&step| step.to_owned()).collect()).or_default()
    }

    fn add_block(&mut self, kind: &str, block: &Block) {
        let (labels, body) = (block.labels.iter().map(String::as_str), block.body());
        if kind == "locals" {
            for (name, value) in body.attributes() {
                self.item(&["local", name]).add(value, Effect::Local, false);
            }
            return;
        }
        let address: Vec<_> =
            [kind].into_iter().filter(|it| *it != "resource").chain(labels).collect();
        let item = self.item(&address);
        item.is_managed |= kind == "resource";
        item.is_plain |= kind == "output"
            && body.attribute("sensitive").is_none_or(|flag| flag.source() != "true");
        for (name, value) in body.attributes() {
            item.is_repeated |= matches!(name, "count" | "for_each");
            let watches = kind == "data" || (kind, name) == ("module", "depends_on");
            item.add(value, effect_of_attribute(kind, name), watches);
        }
        for (name, inner) in body.native_blocks() {
            item.add_inner(name, inner, effect_of_block(kind, name, inner), kind == "data", 0);
        }
    }
}

impl Item {
    fn add(&mut self, value: Expression, mut effect: Effect, watches: bool) {
        let mut reads = value.references();
        for steps in &mut reads {
            match steps[0].as_deref() {
                Some("resource") => drop(steps.remove(0)),
                Some("issensitive") => effect = Effect::Refused("`issensitive`".to_owned()),
                _ => {}
            }
        }
        reads.retain(|steps| steps.len() > 1);
        if !reads.is_empty() {
            self.uses.push(Use { reads, effect, watches });
        }
    }

    fn add_inner(
        &mut self,
        kind: &str,
        block: &Block,
        effect: Effect,
        watches: bool,
        depth: usize,
    ) {
        if depth == MAX_DEPTH {
            let refused = Effect::Refused("a deeply nested block".to_owned());
            return self.add(block.as_expression(), refused, true);
        }
        let body = block.body();
        for (name, value) in body.attributes() {
            match (kind, name) {
                ("lifecycle", "replace_triggered_by") => self.add(value, Effect::Nothing, true),
                ("lifecycle", _) | ("dynamic", _) => self.add(value, refused(name), watches),
                _ => self.add(value, effect.clone(), watches),
            }
        }
        for (name, inner) in body.native_blocks() {
            let effect = if name == "action_trigger" { refused(name) } else { effect.clone() };
            self.add_inner(name, inner, effect, watches, depth + 1);
        }
    }
}

fn refused(name: &str) -> Effect {
    Effect::Refused(format!("`{name}`"))
}

/// An attribute that is not known to accept a sensitive value counts as refusing it.
fn effect_of_attribute(kind: &str, name: &str) -> Effect {
    match (kind, name) {
        (_, "count" | "depends_on") | ("moved", _) | ("import", "to") | ("removed", "from") => {
            Effect::Nothing
        }
        (_, "for_each" | "provider") | ("module", "source" | "version" | "providers") => {
            refused(name)
        }
        ("resource" | "data" | "ephemeral", _) => Effect::Attribute(name.to_owned()),
        ("module", _) => Effect::Argument(name.to_owned()),
        ("output", "value") => Effect::Output,
        ("provider", _) => Effect::Nothing,
        _ => refused(name),
    }
}

fn effect_of_block(outer: &str, kind: &str, block: &Block) -> Effect {
    match (outer, kind) {
        ("provider", _)
        | (_, "lifecycle" | "provisioner" | "connection")
        | ("variable" | "output" | "check", "validation" | "precondition" | "assert") => {
            Effect::Nothing
        }
        ("resource" | "data" | "ephemeral", "dynamic") => Effect::Attribute(block.labels.concat()),
        ("resource" | "data" | "ephemeral", name) if name != "_" => {
            Effect::Attribute(name.to_owned())
        }
        _ => refused(kind),
    }
}
