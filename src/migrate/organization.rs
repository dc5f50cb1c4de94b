//! Copies an organization's projects and pools, and names what it has that cannot be copied.

use serde_json::json;

use super::notifications::copy_notifications;
use super::pass::Pass;
use super::tags::copy_tag_bindings;
use super::thing::{Fields, Thing, fields_of, has_name};
use crate::client::Resource;
use crate::problem::Result;

const PROJECT: [&str; 2] = ["name", "description"];
/// A workspace shows the execution mode that it inherits, and so gets it as its own.
const INHERITED: [&str; 2] = ["default-execution-mode", "setting-overwrites"];
const DESCRIBE_ORGANIZATION: [&str; 14] = [
    "collaborator-auth-policy",
    "email",
    "external-id",
    "fair-run-queuing-enabled",
    "managed-resource-count",
    "name",
    "plan-expired",
    "plan-expires-at",
    "plan-identifier",
    "plan-is-enterprise",
    "plan-is-trial",
    "remaining-testable-count",
    "trial-expires-at",
    "two-factor-conformant",
];
/// The collections that hold a secret or a feature that Outrider lacks, and what to do for each.
const LEFT_BEHIND: [(&str, &str); 4] = [
    ("ssh-keys", "SSH keys, which cannot be read; store each with `outrider ssh-key create`"),
    (
        "oauth-clients",
        "Git connections, whose tokens cannot be read; make each with `outrider git`",
    ),
    ("tasks", "run tasks, which Outrider lacks; use a policy, a hook or a webhook"),
    ("registry-providers", "the registry's providers; serve private ones from a network mirror"),
];

/// Returns the originals.
pub(super) async fn copy_projects(pass: &Pass<'_>) -> Result<Vec<Resource>> {
    let collection = pass.api.all("projects");
    let (originals, here) =
        (pass.list_if_offered("projects").await?, pass.here(&collection, &[]).await?);
    for original in &originals {
        let name = original.text("name");
        let counts = ["workspace-count", "team-count", "stack-count"];
        pass.leave_unknown("project", name, &original.attributes, &[&PROJECT, &INHERITED, &counts]);
        let thing = Thing {
            key: pass.key("project", &original.id),
            subject: format!("project {name}"),
            kind: "projects",
            collection: &collection,
            item: None,
            fields: fields_of(original, &PROJECT),
            required: &["name"],
            initial: Fields::new(),
            may_share: true,
        };
        if let Some(copy) = pass.copy(&thing, &here, has_name(original)).await? {
            pass.notes().copies.insert(original.id.clone(), copy.id.clone());
            copy_tag_bindings(pass, "projects", original, &copy).await?;
            copy_notifications(pass, "projects", original, &copy, true).await?;
        }
    }
    pass.note_gone(&pass.key("project", ""), &here);
    Ok(originals)
}

/// A workspace must not fall to the default pool, whose agents reach other networks and roles. So
/// each pool gets a namesake, even though its agents stay behind.
pub(super) async fn copy_pools(pass: &Pass<'_>) -> Result<()> {
    let collection = pass.api.all("agent-pools");
    let here = pass.here(&collection, &[]).await?;
    for original in pass.list_if_offered("agent-pools").await? {
        let name = original.text("name");
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let new_name = name.replace(|c| !is_allowed(c), "-");
        let thing = Thing {
            key: pass.key("pool", &original.id),
            subject: format!("pool {new_name}"),
            kind: "agent-pools",
            collection: &collection,
            item: None,
            fields: Fields::new(),
            required: &[],
            initial: [("name", json!(new_name))].into(),
            may_share: true,
        };
        let is_namesake = |other: &Resource| other.text("name").eq_ignore_ascii_case(&new_name);
        let Some(copy) = pass.copy(&thing, &here, is_namesake).await? else { continue };
        if copy.text("nomad-namespace").is_empty() && copy.id != "apool-default" {
            let remark =
                "pools' agents; place each pool on Nomad, or make it a token, with `outrider pool`";
            pass.leave_behind(remark, &new_name);
        }
        if original.attributes["organization-scoped"] == false {
            let remark = "the list of who may use a pool; see `outrider pool update --projects`";
            pass.leave_behind(remark, &new_name);
        }
        pass.notes().copies.insert(original.id, copy.id);
    }
    Ok(())
}

/// Reports what stays behind, and returns whether there are run tasks among it.
pub(super) async fn list_leftovers(pass: &Pass<'_>, organization: &Resource) -> Result<bool> {
    let known: [&[&str]; 2] = [&DESCRIBE_ORGANIZATION, &INHERITED];
    pass.leave_unknown("organization", "", &organization.attributes, &known);
    pass.leave_behind(
        "every token, of users, teams, pools and the organization; make new ones",
        "",
    );
    pass.leave_behind("earlier runs with their logs, and the audit trail", "");
    let mut has_tasks = false;
    for (collection, remark) in LEFT_BEHIND {
        for original in pass.list_if_offered(collection).await? {
            let names = [original.text("name"), original.text("http-url"), &original.id];
            pass.leave_behind(remark, names.into_iter().find(|it| !it.is_empty()).unwrap_or(""));
            has_tasks |= collection == "tasks";
        }
    }
    Ok(has_tasks)
}
