//! Copies what ties one workspace to others: run triggers, and the sharing of its state.

use reqwest::Method;

use super::pass::Pass;
use super::thing::{Fields, Member, Members, Thing};
use crate::client::{Resource, link};
use crate::problem::Result;

const LATER: &str = "ties to workspaces that have no copy yet; each follows with its workspace";

pub(super) async fn copy_ties(pass: &Pass<'_>, original: &Resource) -> Result<()> {
    let Some(id) = pass.copy_of(&original.id) else { return Ok(()) };
    copy_triggers(pass, original, &id).await?;
    // Such a workspace lists every other as a consumer.
    if original.is("global-remote-state") || original.is("project-remote-state") {
        return Ok(());
    }
    let route = |id| ["workspaces", id, "relationships", "remote-state-consumers"];
    let subject = format!("the readers of the state of {}", original.text("name"));
    let mut wanted = Vec::new();
    for consumer in pass.source.list(&route(&original.id), &[]).await? {
        let name = consumer.text("name");
        match pass.copy_of(&consumer.id) {
            Some(copy) => wanted.push(Member::new("workspaces", copy, name)),
            None => pass.leave_behind(LATER, &format!("{name} among {subject}")),
        }
    }
    let present = pass.here(&route(&id), &[]).await?.into_iter().map(|it| it.id).collect();
    let members = Members { route: &route(&id), method: Method::POST, subject, wanted, present };
    pass.add_members(members).await.map(drop)
}

async fn copy_triggers(pass: &Pass<'_>, workspace: &Resource, id: &str) -> Result<()> {
    let inbound = [("filter[run-trigger][type]", "inbound")];
    let originals =
        pass.source.list(&["workspaces", &workspace.id, "run-triggers"], &inbound).await?;
    let collection = ["workspaces", id, "run-triggers"];
    let (here, prefix) = (pass.here(&collection, &inbound).await?, format!("{id}:trigger:"));
    for original in &originals {
        let (from, to) = (original.text("sourceable-name"), workspace.text("name"));
        let subject = format!("the run trigger from {from} to {to}");
        let Some(source) = pass.copy_of(original.related("sourceable")) else {
            pass.leave_behind(LATER, &subject);
            continue;
        };
        let thing = Thing {
            key: format!("{prefix}{source}"),
            subject,
            kind: "run-triggers",
            collection: &collection,
            item: None,
            fields: Fields::new(),
            required: &[],
            initial: [("sourceable", link("workspaces", &source))].into(),
            may_share: true,
        };
        pass.copy(&thing, &here, |other| other.related("sourceable") == source).await?;
    }
    pass.note_gone(&prefix, &here);
    Ok(())
}
