//! What one module declares, and what each declaration refers to.

use std::collections::{BTreeMap, BTreeSet};

use crate::hcl::{Block, Body, Expression, Fault, Traversal, is_override};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A managed, data or ephemeral resource. Its name is its address in the module.
    Resource,
    Variable,
    Local,
    Output,
    Call,
    Provider,
    Check,
}

pub type Name = (Kind, String);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub name: Name,
    /// The output, if only one of a called module's is meant.
    pub output: Option<String>,
}

#[derive(Default)]
pub struct Item {
    /// Its place among the module's items, in the order of declaration.
    pub number: usize,
    /// What each argument and kind of block refers to. An override file replaces these one by one.
    pub parts: Parts,
    /// A resource's provider configuration, such as `aws` or `aws.west`.
    pub provider: Option<String>,
    /// A call's provider configurations, from the name inside to the name outside.
    pub passed_providers: BTreeMap<String, String>,
    pub create_before_destroy: bool,
    pub has_provisioners: bool,
}

type Parts = BTreeMap<String, BTreeSet<Target>>;

#[derive(Default)]
pub struct Module {
    pub items: BTreeMap<Name, Item>,
}

impl Module {
    /// Override files must come last.
    pub fn add_file(&mut self, name: &str, text: &str) -> Result<(), Fault> {
        let (file, overrides) = (Body::of_file(name, text), is_override(name));
        for (keyword, prefix) in [("resource", ""), ("data", "data."), ("ephemeral", "ephemeral.")]
        {
            for block in file.blocks(keyword, 2) {
                self.add_resource(prefix, &block, overrides);
            }
        }
        for block in file.blocks("locals", 0) {
            for (name, value) in block.body().attributes() {
                let parts = [(String::new(), targets(value.traversals()).collect())];
                self.item(Kind::Local, name.to_owned()).parts = parts.into();
            }
        }
        for block in file.blocks("variable", 1) {
            let rules = block.body().blocks("validation", 0);
            let found = rules.iter().flat_map(|rule| targets(rule.as_expression().traversals()));
            let item = self.item(Kind::Variable, block.labels.concat());
            item.parts.entry(String::new()).or_default().extend(found);
        }
        for block in file.blocks("output", 1) {
            self.item(Kind::Output, block.labels.concat()).parts.extend(parts_of(&block.body()));
        }
        for block in file.blocks("check", 1) {
            let body = block.body();
            body.blocks("data", 2).iter().for_each(|data| self.add_resource("data.", data, false));
            self.item(Kind::Check, block.labels.concat()).parts.extend(parts_of(&body));
        }
        file.blocks("module", 1).iter().for_each(|block| self.add_call(block));
        file.blocks("provider", 1).iter().for_each(|block| self.add_provider(block));
        file.fault().map_or(Ok(()), Err)
    }

    fn item(&mut self, kind: Kind, name: String) -> &mut Item {
        let number = self.items.len();
        self.items.entry((kind, name)).or_insert_with(|| Item { number, ..Item::default() })
    }

    fn add_resource(&mut self, prefix: &str, block: &Block, overrides: bool) {
        let body = block.body();
        let item = self.item(Kind::Resource, format!("{prefix}{}", block.labels.join(".")));
        let mut parts = parts_of(&body);
        // `ignore_changes` names attributes, so this block is read argument by argument.
        parts.remove("lifecycle");
        for lifecycle in body.blocks("lifecycle", 0).iter().map(Block::body) {
            if let Some(flag) = lifecycle.attribute("create_before_destroy") {
                item.create_before_destroy = is_word(flag, "true");
            }
            let mut inner = parts_of(&lifecycle);
            parts.extend(inner.remove_entry("enabled"));
            // The engines take no trigger and no condition from an override file.
            let kept = ["replace_triggered_by", "precondition", "postcondition"];
            parts.extend(
                kept.iter().filter(|_| !overrides).filter_map(|it| inner.remove_entry(*it)),
            );
        }
        item.parts.extend(parts);

        let provisioners = body.blocks("provisioner", 1);
        if !provisioners.is_empty() {
            item.has_provisioners = provisioners.iter().any(|provisioner| {
                provisioner.body().attribute("when").is_none_or(|when| !is_word(when, "destroy"))
            });
        }
        let named = body.attribute("provider").and_then(|it| it.addresses().into_iter().next());
        let implied = || block.labels[0].split('_').next().map(str::to_owned);
        item.provider = named.map(|it| it.join(".")).or(item.provider.take()).or_else(implied);
    }

    fn add_call(&mut self, block: &Block) {
        let (item, body) = (self.item(Kind::Call, block.labels.concat()), block.body());
        item.parts.extend(parts_of(&body));
        if let Some(passed) = body.attribute("providers") {
            let pairs = passed.address_pairs().into_iter();
            item.passed_providers =
                pairs.map(|(key, value)| (key.join("."), value.join("."))).collect();
        }
    }

    fn add_provider(&mut self, block: &Block) {
        let body = block.body();
        let alias = body.attribute("alias").and_then(Expression::as_string);
        let name: Vec<_> = block.labels.iter().cloned().chain(alias).collect();
        let mut parts = parts_of(&body);
        parts.retain(|name, _| !matches!(name.as_str(), "alias" | "version"));
        // An empty block only stands for a configuration that the caller has.
        if !parts.is_empty() {
            self.item(Kind::Provider, name.join(".")).parts.extend(parts);
        }
    }
}

fn parts_of(body: &Body) -> Parts {
    let mut parts = Parts::new();
    let mut add =
        |name: &str, found| parts.entry(name.to_owned()).or_default().extend(targets(found));
    for (name, value) in body.attributes() {
        match name {
            "depends_on" | "replace_triggered_by" => add(name, value.addresses()),
            "dynamic" if value.is_json() => {}
            _ => add(name, value.traversals()),
        }
    }
    for (kind, block) in body.native_blocks().filter(|(kind, _)| *kind != "dynamic") {
        add(kind, block.as_expression().traversals());
    }
    for block in body.blocks("dynamic", 1) {
        add(&block.labels[0], block.as_expression().traversals());
    }
    parts
}

fn targets(found: Vec<Traversal>) -> impl Iterator<Item = Target> {
    found.into_iter().filter_map(|steps| {
        let (kind, name) = match (steps.first()?.as_str(), steps.get(1)?) {
            ("var", name) => (Kind::Variable, name.clone()),
            ("local", name) => (Kind::Local, name.clone()),
            ("module", name) => (Kind::Call, name.clone()),
            ("data" | "ephemeral", _) => (Kind::Resource, steps.get(..3)?.join(".")),
            ("resource", _) => (Kind::Resource, steps.get(1..3)?.join(".")),
            _ => (Kind::Resource, steps[..2].join(".")),
        };
        let output = steps.get(2).filter(|_| kind == Kind::Call).cloned();
        Some(Target { name: (kind, name), output })
    })
}

/// Whether the value is this keyword, with or without quotes.
fn is_word(value: Expression, word: &str) -> bool {
    value.source() == word || value.as_string().is_some_and(|text| text == word)
}
