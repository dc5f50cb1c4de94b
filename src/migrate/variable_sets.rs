//! Copies variable sets.

use super::pass::Pass;
use super::scope::Places;
use super::secrets::SET;
use super::thing::{Fields, Thing, fields_of, has_name};
use super::variables::{Owner, copy_variables};
use crate::client::{Resource, link};
use crate::problem::Result;

const COPIED: [&str; 4] = ["name", "description", "global", "priority"];
const COUNTS: [&str; 4] = ["var-count", "workspace-count", "project-count", "stack-count"];

/// Returns the originals of those that were needed.
pub(super) async fn copy_variable_sets(
    pass: &Pass<'_>,
    places: &Places<'_>,
) -> Result<Vec<Resource>> {
    let mut originals = pass.source.list(&pass.source.all("varsets"), &[]).await?;
    let here = pass.here(&pass.api.all("varsets"), &[]).await?;
    pass.notes().seen.extend(originals.iter().map(|set| pass.key("varset", &set.id)));
    originals.retain(|set| places.need(pass, set));
    for original in &originals {
        let subject = format!("variable set {}", original.text("name"));
        pass.attempt(&subject, copy_set(pass, places, original, &subject, &here)).await;
    }
    pass.note_gone(&pass.key("varset", ""), &here);
    Ok(originals)
}

async fn copy_set(
    pass: &Pass<'_>,
    places: &Places<'_>,
    original: &Resource,
    subject: &str,
    here: &[Resource],
) -> Result<()> {
    let name = original.text("name");
    pass.leave_unknown("variable set", name, &original.attributes, &[&COPIED, &COUNTS]);
    // The parent is a project, or else the organization.
    let parent = places.projects.iter().find(|project| project.id == original.related("parent"));
    let parent = parent.and_then(|project| pass.copy_of(&project.id));
    let thing = Thing {
        key: pass.key("varset", &original.id),
        subject: subject.to_owned(),
        kind: "varsets",
        collection: &pass.api.all("varsets"),
        item: None,
        fields: fields_of(original, &COPIED),
        required: &["name"],
        initial: Fields::from_iter(parent.map(|id| ("parent", link("projects", &id)))),
        may_share: false,
    };
    let Some(copy) = &pass.copy(&thing, here, has_name(original)).await? else { return Ok(()) };
    copy_variables(pass, &Owner { kind: SET, original, copy }).await?;
    places.copy_scope(pass, ("varsets", subject), original, copy, &["workspaces", "projects"]).await
}
