//! Copies one workspace, with all that is its own.

use serde_json::{Value, json};

use super::arrival::{held_for, hold};
use super::files::upload;
use super::ledger::{Milestone, Record};
use super::notifications::copy_notifications;
use super::pass::{Pass, is_unset};
use super::secrets::WORKSPACE;
use super::states::copy_states;
use super::tags::copy_tag_bindings;
use super::thing::{Fields, Thing, fields_of, has_name};
use super::variables::{Owner, copy_variables, fill_in_missing};
use crate::client::{Resource, link};
use crate::problem::{Explain, Problem, Result};

const COPIED: [&str; 22] = [
    "allow-destroy-plan",
    "assessments-enabled",
    "auto-apply",
    "auto-apply-run-trigger",
    "description",
    "execution-mode",
    "file-triggers-enabled",
    "global-remote-state",
    "name",
    "project-remote-state",
    "queue-all-runs",
    "share-only-outputs",
    "source-name",
    "source-url",
    "speculative-enabled",
    "structured-run-output-enabled",
    "tag-names",
    "terraform-version",
    "trigger-patterns",
    "trigger-prefixes",
    "vcs-repo",
    "working-directory",
];
/// These follow from the others, or tell of the workspace's past.
const DERIVED: [&str; 21] = [
    "agent-pool-id",
    "apply-duration-average",
    "can-queue-destroy-plan",
    "environment",
    "inherits-project-auto-destroy",
    "last-assessment-result-at",
    "latest-change-at",
    "locked",
    "locked-reason",
    "migration-environment",
    "no-code-upgrade-available",
    "operations",
    "plan-duration-average",
    "policy-check-failures",
    "resource-count",
    "run-failures",
    "setting-overwrites",
    "source",
    "unarchived-workspace-change-requests-count",
    "vcs-repo-identifier",
    "workspace-kpis-runs-count",
];

/// The copy that an earlier pass has made, if it is still among those `here`.
pub(super) fn earlier_copy<'a>(
    pass: &Pass<'_>,
    original: &Resource,
    here: &'a [Resource],
) -> Option<&'a Resource> {
    let id = pass.ledger.get(&pass.key("workspace", &original.id))?.copy;
    here.iter().find(|copy| copy.id == id)
}

/// Returns the copy, unless it was deleted here after its cut-over.
pub(super) async fn copy_workspace(
    pass: &Pass<'_>,
    original: &Resource,
    here: &[Resource],
) -> Result<Option<Resource>> {
    let (name, key) = (original.text("name"), pass.key("workspace", &original.id));
    let earlier = earlier_copy(pass, original, here);
    let known = pass.ledger.get(&key).map(|record| record.copy).filter(|id| !id.is_empty());
    let milestone = known.as_ref().and_then(|id| pass.ledger.milestone(id));
    match (earlier, milestone) {
        // What is tidied up at the source after the cut-over must not follow.
        (Some(copy), Some(Milestone::Done)) => {
            fill_in_missing(pass, &Owner { kind: WORKSPACE, original, copy }).await?;
            return Ok(Some(copy.clone()));
        }
        // To delete a copy before its cut-over is the way to begin again.
        (None, _) if known.is_some() && milestone != Some(Milestone::Done) => {
            pass.ledger.forget(&key)
        }
        _ => {}
    }
    let is_live = milestone.is_some() && earlier.is_some_and(|copy| held_for(copy).is_empty());
    let thing = Thing {
        key,
        subject: format!("workspace {name}"),
        kind: "workspaces",
        collection: &pass.api.all("workspaces"),
        item: None,
        fields: settings(pass, original, is_live)?,
        required: &["name", "project", "agent-pool-id"],
        initial: Fields::new(),
        may_share: false,
    };
    let Some(copy) = pass.copy(&thing, here, has_name(original)).await? else { return Ok(None) };
    if pass.ledger.milestone(&copy.id).is_none() {
        if !pass.is_dry && held_for(&copy).is_empty() {
            let from = format!("{}/{}/{name}", pass.source.host(), pass.source.organization);
            hold(pass.api, &copy.id, &from).await?;
        }
        pass.ledger.reach(&copy.id, Milestone::Held).await?;
    }
    copy_variables(pass, &Owner { kind: WORKSPACE, original, copy: &copy }).await?;
    copy_tag_bindings(pass, "workspaces", original, &copy).await?;
    copy_notifications(pass, "workspaces", original, &copy, is_live).await?;
    if is_live {
        pass.ledger.reach(&copy.id, Milestone::Done).await?;
    } else {
        copy_states(pass, original, &copy).await?;
        copy_configuration(pass, original, &copy).await.explain("cannot copy its configuration")?;
    }
    Ok(Some(copy))
}

/// The repository is left out until the copy `is_live`, or two servers would answer each push.
fn settings(pass: &Pass<'_>, original: &Resource, is_live: bool) -> Result<Fields> {
    let mut fields = fields_of(original, &COPIED);
    let copy_of = |noun: &str, id: &str| {
        let lost = || Problem::new(format!("its {noun} has no copy here"));
        pass.copy_of(id).ok_or_else(|| lost().hint(format!("create a {noun} of the same name")))
    };
    if !original.related("project").is_empty() {
        fields
            .insert("project", link("projects", &copy_of("project", original.related("project"))?));
    }
    let pool = match original.text("execution-mode") {
        "agent" => json!(copy_of("pool", original.related("agent-pool"))?),
        _ => Value::Null,
    };
    fields.insert("agent-pool-id", pool);
    if !is_unset(&original.attributes["vcs-repo"]) {
        fields.remove("queue-all-runs");
    }
    fields.insert("vcs-repo", repository(pass, original).filter(|_| is_live).unwrap_or_default());
    Ok(fields)
}

fn repository(pass: &Pass<'_>, original: &Resource) -> Option<Value> {
    let repository = &original.attributes["vcs-repo"];
    (!is_unset(repository) && is_unset(&repository["tags-regex"])).then_some(json!({
        "identifier": repository["identifier"],
        "branch": repository["branch"],
        "ingress-submodules": repository["ingress-submodules"] == true,
        "oauth-token-id": pass.asked.git_token.as_ref()?,
    }))
}

/// Reports what the workspace has that its copy will lack.
pub(super) async fn list_leftovers(
    pass: &Pass<'_>,
    original: &Resource,
    may_have_tasks: bool,
) -> Result<()> {
    let name = original.text("name");
    pass.leave_unknown("workspace", name, &original.attributes, &[&COPIED, &DERIVED]);
    if !original.related("ssh-key").is_empty() {
        pass.leave_behind(
            "the workspace's SSH key; see `outrider workspace update --ssh-key`",
            name,
        );
    }
    if !original.related("data-retention-policy").is_empty() {
        pass.leave_behind("the workspace's retention of data; Outrider keeps every state", name);
    }
    let linked = &original.attributes["vcs-repo"];
    if !is_unset(linked) && original.is("queue-all-runs") {
        let remark = "`queue-all-runs`, with which the link to the repository would start a run";
        pass.leave_behind(remark, name);
    }
    if !is_unset(linked) && repository(pass, original).is_none() {
        let remark = if is_unset(&linked["tags-regex"]) {
            "the link to a repository, unless the cut-over gets --git-connection"
        } else {
            "the link to a repository whose tags start runs, since here only a branch can"
        };
        let identifier = linked["identifier"].as_str().unwrap_or_default();
        pass.leave_behind(remark, &format!("{name} ({identifier})"));
    }
    if may_have_tasks {
        for task in pass.source.list(&["workspaces", &original.id, "tasks"], &[]).await? {
            let level = task.text("enforcement-level");
            pass.leave_behind(format!("the workspace's {level} run tasks"), name);
        }
    }
    Ok(())
}

/// With the current configuration here, a run can start without a CLI: a trigger's, or the proof's.
async fn copy_configuration(pass: &Pass<'_>, original: &Resource, copy: &Resource) -> Result<()> {
    let (name, id) = (original.text("name"), original.related("current-configuration-version"));
    let key = format!("{}:configuration:{id}", copy.id);
    if id.is_empty() || pass.ledger.get(&key).is_some() {
        return Ok(());
    }
    if !pass.is_dry {
        let url = pass.source.api(&["configuration-versions", id, "download"])?;
        let Some(archive) = pass.source.download(&url).await? else {
            pass.leave_behind("configurations whose files are gone at the source", name);
            return Ok(());
        };
        let data =
            json!({"type": "configuration-versions", "attributes": {"auto-queue-runs": false}});
        let version =
            pass.api.create(&["workspaces", &copy.id, "configuration-versions"], data).await?;
        if let Err(refusal) = upload(pass.api, version.text("upload-url"), archive).await? {
            let cause = refusal.message();
            pass.leave_behind(
                format!("configurations that this server refuses with {cause}"),
                name,
            );
            return Ok(());
        }
    }
    pass.tell(format!("copy the current configuration of {name}"));
    pass.ledger.put(&key, Record::default()).await
}
