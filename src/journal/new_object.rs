//! Builds the object that the engine would have put into its state for a task.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::contents::Contents;
use super::matching::{Stage, Task};
use super::object::Object;
use super::record::{Answer, Change};
use super::report::Operation;
use super::value::Decoded;

const BUILT_IN_PROVIDER: &str = "provider[\"terraform.io/builtin/terraform\"]";

/// Whether the engine makes this change itself, as it does for `terraform_data`. No answer passes a
/// relay then.
pub fn is_built_in(change: &Change) -> bool {
    change.provider.contains(BUILT_IN_PROVIDER)
}

/// Whether the plan and the engine's message together give every attribute of a built-in resource.
pub fn can_be_built_from_plan(change: &Change) -> bool {
    let is_derived = |name: &String| name == "id" || name == "output";
    Decoded::of(&change.after).is_none_or(|after| after.unknown.iter().all(is_derived))
}

/// The object that a creation or an update has left. `old` is the one that it follows.
pub fn new_object(task: &Task, old: Option<&Object>, contents: &Contents) -> Option<Object> {
    let mut object = Object::default();
    if let Some(old) = old {
        if task.operation == Operation::Update {
            object = old.clone();
        }
        object.set("provider", old.get::<String>("provider"));
    }
    match task.answer {
        Some(answer) => fill_from_answer(&mut object, answer, contents)?,
        None => fill_from_plan(&mut object, task)?,
    }
    object.set("index_key", task.address.index_key());
    let sensitive_paths: Value = serde_json::from_str(&task.change.sensitive_paths).ok()?;
    object.set("sensitive_attributes", Some(sensitive_paths));
    if let Some(block) = contents.blocks.get(&task.address.block()) {
        object.set("dependencies", Some(block.dependencies.clone()).filter(|all| !all.is_empty()));
        object.set("create_before_destroy", block.create_before_destroy.then_some(true));
    }
    Some(object)
}

fn fill_from_answer(object: &mut Object, answer: &Answer, contents: &Contents) -> Option<()> {
    let attributes = Decoded::of(&answer.new)?.value;
    object.set("attributes", Some(attributes.is_object().then_some(attributes)?));
    object.set("schema_version", Some(contents.version(answer, false)?));
    let private = Some(&answer.private).filter(|private| !private.is_empty());
    object.set("private", private.map(|private| BASE64_STANDARD.encode(private)));
    // The next refresh supplies an identity that is missing.
    let identity = Decoded::of(&answer.identity).map(|it| it.value).filter(Value::is_object);
    let (identity, version) = identity.zip(contents.version(answer, true)).unzip();
    object.set("identity", identity);
    object.set("identity_schema_version", version);
    Some(())
}

fn fill_from_plan(object: &mut Object, task: &Task) -> Option<()> {
    if task.stage != Stage::Complete
        || !is_built_in(task.change)
        || !can_be_built_from_plan(task.change)
    {
        return None;
    }
    let mut attributes = task.after.value.as_object()?.clone();
    if task.after.unknown.contains("id") {
        attributes.insert("id".to_owned(), task.id?.into());
    }
    if task.after.unknown.contains("output") {
        attributes.insert("output".to_owned(), attributes.get("input")?.clone());
    }
    object.set("attributes", Some(attributes));
    object.set("schema_version", Some(0));
    Some(())
}

/// Whether the object of a creation has to be replaced, since the provider failed or a provisioner
/// did not finish.
pub fn is_spoiled(task: &Task, contents: &Contents) -> bool {
    let has_provisioners =
        || contents.blocks.get(&task.address.block()).is_some_and(|block| block.has_provisioners);
    task.operation == Operation::Create
        && match (task.stage, task.answer) {
            (Stage::Complete, _) | (Stage::Planned | Stage::Begun, None) => false,
            (Stage::Provisioning, _) => true,
            (_, Some(answer)) => answer.failed || has_provisioners(),
        }
}
