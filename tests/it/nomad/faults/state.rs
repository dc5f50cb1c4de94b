//! A state, in the ledger's terms.

use serde_json::Value;

use super::ledger::Mark;
use crate::support::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Random,
    File,
    Ballast,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub address: String,
    /// What its attributes say. A `random` object's place is taken from its address.
    pub mark: Mark,
    pub tainted: bool,
    pub deposed: bool,
}

impl Object {
    /// Whether a plan would leave it alone, if it is of the plan's generation.
    pub fn is_sound(&self) -> bool {
        !self.tainted && !self.deposed
    }
}

/// `module.part["a"].local_file.inner` is the file at `part.a.inner`.
pub fn locate(address: &str) -> (Kind, String) {
    let (mut kind, mut place) = (Kind::Ballast, Vec::new());
    for step in address.split(['.', '[', ']', '"']) {
        match step {
            "random_string" | "random_password" => kind = Kind::Random,
            "local_file" => kind = Kind::File,
            "module" | "" => {}
            _ => place.push(step),
        }
    }
    (kind, place.join("."))
}

pub fn objects(state: &Value) -> Vec<Object> {
    let resources = state["resources"].as_array().into_iter().flatten();
    let of = |resource: &Value| -> Vec<_> {
        resource["instances"].as_array().unwrap().iter().map(|it| object(resource, it)).collect()
    };
    resources.flat_map(of).collect()
}

fn object(resource: &Value, instance: &Value) -> Object {
    let module = resource["module"].as_str().map(|it| format!("{it}.")).unwrap_or_default();
    let key = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
    let address = format!("{module}{}.{}{key}", text(&resource["type"]), text(&resource["name"]));
    let ((kind, place), attributes) = (locate(&address), &instance["attributes"]);
    let string = |name: &str| attributes[name].as_str().unwrap_or_default();
    let mark = match kind {
        Kind::File => Mark::parse(string("filename")).map(|it| it.2).unwrap_or_default(),
        _ => {
            let keepers = attributes["keepers"].as_object().into_iter().flatten();
            let generation = keepers.filter_map(|it| it.0[1..].parse().ok()).max().unwrap_or(0);
            Mark { place, generation, value: string("result").to_owned() }
        }
    };
    let (tainted, deposed) = (instance["status"] == "tainted", instance["deposed"].is_string());
    Object { kind, address, mark, tainted, deposed }
}
