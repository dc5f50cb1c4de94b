//! Copies the variables of a workspace or a set. One whose value cannot be had is marked as missing.

use serde_json::json;

use super::ledger::Record;
use super::pass::Pass;
use super::report::Section;
use super::secrets::{SET, Slot};
use super::thing::{Thing, digest, fields_of};
use crate::client::Resource;
use crate::problem::{Explain, Result};

const COPIED: [&str; 7] =
    ["key", "category", "sensitive", "apply-only", "hcl", "description", "value"];

/// A workspace or a set, with its kind as the file of secrets has it.
pub(super) struct Owner<'a> {
    pub kind: &'static str,
    pub original: &'a Resource,
    pub copy: &'a Resource,
}

impl Owner<'_> {
    fn route<'a>(&self, of: &'a Resource) -> Vec<&'a str> {
        if self.kind == SET {
            vec!["varsets", &of.id, "relationships", "vars"]
        } else {
            vec!["workspaces", &of.id, "vars"]
        }
    }

    fn slot(&self, variable: &Resource) -> Slot {
        Slot {
            kind: self.kind,
            owner: self.original.text("name").to_owned(),
            category: variable.text("category").to_owned(),
            key: variable.text("key").to_owned(),
        }
    }
}

pub(super) async fn copy_variables(pass: &Pass<'_>, owner: &Owner<'_>) -> Result<()> {
    let originals = pass.source.list(&owner.route(owner.original), &[]).await?;
    let collection = owner.route(owner.copy);
    let (here, prefix) =
        (pass.here(&collection, &[]).await?, format!("{}:variable:", owner.copy.id));
    note_identity_settings(pass, owner, &originals);
    for original in &originals {
        let slot = owner.slot(original);
        let subject = slot.to_string();
        pass.leave_unknown("variable", &subject, &original.attributes, &[&COPIED, &["version-id"]]);
        let mut fields = fields_of(original, &COPIED);
        // The source lets an environment variable be HCL, to no effect.
        fields.insert("hcl", json!(original.is("hcl") && slot.category != "env"));
        if original.is("sensitive") {
            fields.remove("value");
        } else {
            fields.insert("value", json!(original.text("value")));
        }
        let thing = Thing {
            // Tools replace a variable to change it, so its id does not last.
            key: format!("{prefix}{}:{}", slot.category, slot.key),
            subject,
            kind: "vars",
            collection: &collection,
            item: Some(&collection),
            fields,
            required: &["key", "category", "sensitive", "apply-only"],
            // It stays so unless a value is sent and accepted.
            initial: [("missing", json!(true))].into(),
            may_share: true,
        };
        let Some(copy) = pass.copy(&thing, &here, |it| owner.slot(it) == slot).await? else {
            continue;
        };
        watch_hidden_value(pass, &thing.subject, original, &copy).await?;
        fill_in(pass, owner, &copy).await?;
    }
    pass.note_gone(&prefix, &here);
    Ok(())
}

/// All that is still done for the variables of a workspace that has been cut over.
pub(super) async fn fill_in_missing(pass: &Pass<'_>, owner: &Owner<'_>) -> Result<()> {
    let here = pass.here(&owner.route(owner.copy), &[]).await?;
    note_identity_settings(pass, owner, &here);
    for variable in &here {
        fill_in(pass, owner, variable).await?;
    }
    Ok(())
}

async fn fill_in(pass: &Pass<'_>, owner: &Owner<'_>, copy: &Resource) -> Result<()> {
    let slot = owner.slot(copy);
    // A dry run's copy is only the request, in which a value outranks `missing`.
    let is_missing = copy.is("missing") && (copy.is("sensitive") || !pass.is_dry);
    let given = pass.asked.secrets.value(&slot, copy.is("hcl")).explain(&slot)?;
    let is_first_use = given.is_some() && pass.notes().used_secrets.insert(slot.clone());
    match given {
        Some(value) if is_missing => {
            if !pass.is_dry {
                let route = [owner.route(owner.copy), vec![&copy.id]].concat();
                let data = json!({"type": "vars", "attributes": {"value": value}});
                pass.api.update(&route, data).await.explain(&slot)?;
            }
            pass.tell(format!("give {slot} its value from the file"));
        }
        Some(_) if is_first_use => {
            let remark = "values that are set already, which the file of secrets does not replace";
            pass.note(Section::Kept, remark, &slot.to_string());
        }
        None if is_missing => {
            let missing = &mut pass.notes().report.missing;
            let of_owner = missing.entry((slot.kind, slot.owner)).or_default();
            of_owner.entry(slot.category).or_default().insert(slot.key);
        }
        _ => {}
    }
    Ok(())
}

/// Tells, once, that a sensitive variable was edited at the source since its copy got a value.
async fn watch_hidden_value(
    pass: &Pass<'_>,
    subject: &str,
    original: &Resource,
    copy: &Resource,
) -> Result<()> {
    let edition = json!(format!(
        "{} {} {}",
        original.id,
        original.text("version-id"),
        original.is("sensitive")
    ));
    let key = format!("{}:edition", copy.id);
    let record = Record { there: [(String::new(), digest(&edition))].into(), ..Record::default() };
    let was_edited = pass.ledger.get(&key).is_some_and(|known| known != record);
    if was_edited && original.is("sensitive") && !copy.is("missing") {
        let remark = "sensitive values that may have changed at the source; set them again";
        pass.note(Section::Kept, remark, subject);
    }
    pass.ledger.put(&key, record).await
}

fn note_identity_settings(pass: &Pass<'_>, owner: &Owner<'_>, variables: &[Resource]) {
    let is_setting =
        |it: &&Resource| it.text("category") == "env" && it.text("key").starts_with("TFC_");
    let pair = |it: &Resource| (it.text("key").to_owned(), it.text("value").to_owned());
    let settings = variables.iter().filter(is_setting).map(pair).collect();
    pass.notes().identity_settings.insert(owner.original.id.clone(), settings);
}

/// Reports what the file of secrets has for no variable. With some workspaces left out, only the
/// entries of those that were visited count.
pub(super) fn report_unused_secrets(pass: &Pass<'_>, was_visited: impl Fn(&Slot) -> bool) {
    for slot in pass.asked.secrets.slots() {
        let is_used = pass.notes().used_secrets.contains(slot);
        if !is_used && (pass.asked.workspaces.is_empty() || was_visited(slot)) {
            let remark = "values in the file of secrets for which no variable was copied";
            pass.leave_behind(remark, &slot.to_string());
        }
    }
}
