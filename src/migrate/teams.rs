//! Copies teams, their members and their rights. No team gets more than it has at the source.

use std::collections::HashMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::pass::{Pass, is_planned, is_unset};
use super::thing::{Fields, Member, Members, Thing, fields_of, has_name};
use crate::client::{Resource, link};
use crate::problem::Result;

const TEAM: [&str; 3] = ["name", "sso-team-id", "visibility"];
/// The rights on the whole organization that Outrider has too, or that those imply.
const ON_ORGANIZATION: [&str; 3] = ["read-workspaces", "manage-workspaces", "read-projects"];
/// This right reaches every workspace that calls a module, so it is left to an operator to give.
const PUBLISHING: &str = "manage-modules";

/// Returns the originals.
pub(super) async fn copy_teams(pass: &Pass<'_>) -> Result<Vec<Resource>> {
    let collection = pass.api.all("teams");
    let (originals, here) =
        (pass.list_if_offered("teams").await?, pass.here(&collection, &[]).await?);
    let mut users =
        Users { here: pass.here(&["admin", "users"], &[]).await?, there: HashMap::new() };
    for original in &originals {
        let name = original.text("name");
        let others = ["organization-access", "users-count"];
        pass.leave_unknown("team", name, &original.attributes, &[&TEAM, &others]);
        let access = &original.attributes["organization-access"];
        if access[PUBLISHING] == true {
            let remedy = "give it with `outrider team update --manage-modules`";
            pass.leave_behind(format!("the team's `{PUBLISHING}`: {remedy}"), name);
        }
        let is_known = |right: &str| right == PUBLISHING || ON_ORGANIZATION.contains(&right);
        let lost = access.as_object().into_iter().flatten();
        let lost = lost.filter(|(right, it)| !is_unset(it) && !is_known(right));
        let lost = Vec::from_iter(lost.map(|(right, _)| right.as_str())).join("`, `");
        if !lost.is_empty() {
            let remedy = "only operators have such rights; see `outrider team update --operator`";
            pass.leave_behind(format!("the team's `{lost}`: {remedy}"), name);
        }
        let right = match (access["manage-workspaces"] == true, access["read-workspaces"] == true) {
            (true, _) => json!({"*": "admin"}),
            (_, true) => json!({"*": "read"}),
            _ => json!({}),
        };
        let reaches_all = !is_unset(&right);
        let mut fields = fields_of(original, &TEAM);
        fields.insert("rights", right);
        let thing = Thing {
            key: pass.key("team", &original.id),
            subject: format!("team {name}"),
            kind: "teams",
            collection: &collection,
            item: None,
            fields,
            required: &["name"],
            initial: Fields::new(),
            may_share: true,
        };
        let Some(copy) = pass.copy(&thing, &here, has_name(original)).await? else { continue };
        if reaches_all && is_planned(&copy.id) {
            pass.warn_of_reach(&thing.subject, None);
        }
        let members = Members {
            route: &["teams", &copy.id, "relationships", "users"],
            method: Method::POST,
            subject: thing.subject,
            wanted: users.members_of(pass, original).await?,
            present: copy.all_related("users").into_iter().map(str::to_owned).collect(),
        };
        pass.add_members(members).await?;
        pass.notes().copies.insert(original.id.clone(), copy.id);
    }
    pass.note_gone(&pass.key("team", ""), &here);
    Ok(originals)
}

struct Users {
    here: Vec<Resource>,
    there: HashMap<String, Option<Resource>>,
}

impl Users {
    /// The members who have an account of the same name here. None is made, since it would keep
    /// the name from the person who comes by single sign-on.
    async fn members_of(&mut self, pass: &Pass<'_>, team: &Resource) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        for id in team.all_related("users") {
            if !self.there.contains_key(id) {
                self.there.insert(id.to_owned(), pass.source.find(&["users", id]).await?);
            }
            let user = self.there[id].as_ref();
            // Each token of a team or an organization has such an account.
            if user.is_some_and(|user| user.is("is-service-account")) {
                continue;
            }
            let name = user.map_or(id, |user| user.text("username"));
            match self.here.iter().find(|it| it.text("username").eq_ignore_ascii_case(name)) {
                Some(user) => members.push(Member::new("users", user.id.clone(), name)),
                None => {
                    let team = team.text("name");
                    let remark = format!(
                        "members of {team} who have no account here; copy again once they have"
                    );
                    pass.leave_behind(remark, name);
                }
            }
        }
        Ok(members)
    }
}

/// Copies the teams' rights on one `place`, which is a `workspace` or a `project`.
pub(super) async fn copy_grants(
    pass: &Pass<'_>,
    teams: &[Resource],
    place: &'static str,
    original_place: &Resource,
) -> Result<()> {
    let Some(id) = pass.copy_of(&original_place.id).filter(|_| !teams.is_empty()) else {
        return Ok(());
    };
    let (kind, places) = if place == "project" {
        ("team-projects", "projects")
    } else {
        ("team-workspaces", "workspaces")
    };
    let filter = format!("filter[{place}][id]");
    let originals = pass.source.list(&[kind], &[(&filter, &original_place.id)]).await?;
    let (here, prefix) = (pass.here(&[kind], &[(&filter, &id)]).await?, format!("{id}:grant:"));
    for original in &originals {
        let team = teams.iter().find(|team| team.id == original.related("team"));
        let name = team.map_or(original.related("team"), |team| team.text("name"));
        let subject = format!("the right of {name} on {place} {}", original_place.text("name"));
        let Some(team) = pass.copy_of(original.related("team")) else {
            pass.leave_behind("rights of teams that were not copied", &subject);
            continue;
        };
        let rights = original.attributes.get("workspace-access").unwrap_or(&original.attributes);
        let mut access = original.text("access");
        if access == "custom" {
            access = level_within(rights);
            let remark = format!("custom rights, which were rounded down to `{access}`");
            pass.leave_behind(remark, &subject);
        }
        let mut initial =
            Fields::from([("team", link("teams", &team)), (place, link(places, &id))]);
        if rights["policy-overrides"] == true {
            initial.insert("policy-overrides", json!(true));
        }
        let thing = Thing {
            key: format!("{prefix}{team}"),
            subject,
            kind,
            collection: &[kind],
            item: None,
            fields: [("access", json!(access))].into(),
            required: &["access"],
            initial,
            may_share: true,
        };
        let copy = pass.copy(&thing, &here, |other| other.related("team") == team).await?;
        if place == "project" && copy.is_some_and(|copy| is_planned(&copy.id)) {
            pass.warn_of_reach(&thing.subject, Some(&id));
        }
    }
    pass.note_gone(&prefix, &here);
    Ok(())
}

/// The highest level that allows no more with runs, states and locks than these custom rights do.
fn level_within(custom: &Value) -> &'static str {
    let may_lock = custom["workspace-locking"] == true || custom["locking"] == true;
    match (custom["runs"].as_str(), custom["state-versions"].as_str()) {
        (Some("apply"), Some("write")) if may_lock => "write",
        (Some("apply" | "plan"), Some("write" | "read")) => "plan",
        _ => "read",
    }
}
