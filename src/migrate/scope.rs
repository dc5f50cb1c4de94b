//! Copies the lists of workspaces and projects that a variable set or a policy set applies to.

use reqwest::Method;

use super::pass::{Pass, is_planned};
use super::thing::{Member, Members};
use crate::client::Resource;
use crate::problem::Result;

/// What the source has, by which ids are turned into names.
pub(super) struct Places<'a> {
    pub workspaces: &'a [Resource],
    pub projects: &'a [Resource],
}

pub(super) fn applies_to(set: &Resource, workspace: &Resource) -> bool {
    set.is("global")
        || set.all_related("workspaces").contains(&workspace.id.as_str())
        || set.all_related("projects").contains(&workspace.related("project"))
}

impl Places<'_> {
    /// If only some workspaces are asked for, a set is copied once it applies to a copy.
    pub fn need(&self, pass: &Pass<'_>, set: &Resource) -> bool {
        let is_served = |it: &Resource| pass.copy_of(&it.id).is_some() && applies_to(set, it);
        pass.asked.workspaces.is_empty() || self.workspaces.iter().any(is_served)
    }

    /// `kind` is the set's type in the API.
    pub async fn copy_scope(
        &self,
        pass: &Pass<'_>,
        (kind, subject): (&str, &str),
        original: &Resource,
        copy: &Resource,
        relationships: &[&str],
    ) -> Result<()> {
        if copy.is("global") && is_planned(&copy.id) {
            pass.warn_of_reach(subject, None);
        }
        for &relationship in relationships {
            let (members_kind, all) = if relationship.starts_with("project") {
                ("projects", self.projects)
            } else {
                ("workspaces", self.workspaces)
            };
            let related = original.all_related(relationship);
            let member = |it: &Resource| {
                Some(Member::new(members_kind, pass.copy_of(&it.id)?, it.text("name")))
            };
            let members = Members {
                route: &[kind, &copy.id, "relationships", relationship],
                method: Method::POST,
                subject: format!("the {relationship} of {subject}"),
                wanted: all
                    .iter()
                    .filter(|it| related.contains(&&it.id[..]))
                    .filter_map(member)
                    .collect(),
                present: copy.all_related(relationship).into_iter().map(str::to_owned).collect(),
            };
            let added = pass.add_members(members).await?;
            for project in added.iter().filter(|_| relationship == "projects") {
                pass.warn_of_reach(subject, Some(project));
            }
        }
        Ok(())
    }
}
