//! Copies the tags with values of a workspace or a project.

use reqwest::Method;
use serde_json::json;

use super::pass::Pass;
use super::report::Section;
use super::thing::{Member, Members};
use crate::client::Resource;
use crate::problem::Result;

/// `kind` is `workspaces` or `projects`.
pub(super) async fn copy_tag_bindings(
    pass: &Pass<'_>,
    kind: &str,
    original: &Resource,
    copy: &Resource,
) -> Result<()> {
    let route = [kind, original.id.as_str(), "tag-bindings"];
    // Releases before such tags answer 404.
    let bindings = pass.source.find_list(&route, &[], |it| it).await?.unwrap_or_default();
    if bindings.is_empty() {
        return Ok(());
    }
    let route = [kind, copy.id.as_str(), "tag-bindings"];
    let (here, subject) =
        (pass.here(&route, &[]).await?, format!("the tags of {}", copy.text("name")));
    let member = |binding: &Resource| {
        let (key, value) = (binding.text("key"), binding.text("value"));
        if here.iter().any(|it| it.text("key") == key && it.text("value") != value) {
            pass.note(
                Section::Kept,
                format!("the tag {key}, which differs at the source"),
                &subject,
            );
        }
        let data = json!({"type": "tag-bindings", "attributes": {"key": key, "value": value}});
        Member { id: key.to_owned(), name: format!("{key}={value}"), data }
    };
    let wanted = bindings.iter().map(member).collect();
    let present = here.iter().map(|it| it.text("key").to_owned()).collect();
    let members = Members { route: &route, method: Method::PATCH, subject, wanted, present };
    pass.add_members(members).await.map(drop)
}
