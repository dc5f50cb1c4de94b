//! Gives, takes and shows the rights of a user or a team.

use serde_json::{Value, json};

use super::output::{Columns, Output};
use super::values::resource;
use super::{matching, project};
use crate::client::{Api, Resource, link};
use crate::problem::{Problem, Result};

const COLUMNS: Columns =
    &[("RIGHT", "/right"), ("ON", "/scope"), ("NAME", "/name"), ("THROUGH TEAM", "/team")];

pub fn right(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((pattern, right @ ("read" | "plan" | "apply" | "admin"))) => {
            Ok((pattern.to_owned(), right.to_owned()))
        }
        _ => Err("write WORKSPACE=RIGHT, where RIGHT is read, plan, apply or admin"),
    }
}

#[derive(Debug, clap::Args)]
pub struct Given {
    /// On a name or on those that begin alike, as in `prod=plan`, `dev-*=admin` or `*=read`
    #[arg(required_unless_present_any = ["projects", "workspaces"], value_name = "WORKSPACE=RIGHT", value_parser = right)]
    rights: Vec<(String, String)>,
    /// On every workspace in a project; repeatable
    #[arg(long = "project", value_name = "PROJECT=RIGHT", value_parser = right)]
    projects: Vec<(String, String)>,
    /// On a workspace that exists, whatever it is later named; repeatable
    #[arg(long = "workspace", value_name = "WORKSPACE=RIGHT", value_parser = right)]
    workspaces: Vec<(String, String)>,
    /// With --project or --workspace: may also override failed policies there
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", conflicts_with = "rights")]
    policy_overrides: Option<bool>,
}

#[derive(Debug, clap::Args)]
pub struct Taken {
    /// As they were granted
    #[arg(required_unless_present_any = ["projects", "workspaces"], value_name = "WORKSPACE")]
    patterns: Vec<String>,
    /// The right that was granted with --project; repeatable
    #[arg(long = "project", value_name = "PROJECT")]
    projects: Vec<String>,
    /// The right that was granted with --workspace; repeatable
    #[arg(long = "workspace", value_name = "WORKSPACE")]
    workspaces: Vec<String>,
}

/// A user or a team, as its own route shows it.
pub struct Holder<'a> {
    /// `user` or `team`.
    pub noun: &'a str,
    pub name: &'a str,
    pub route: &'a [&'a str],
    pub found: &'a Resource,
}

impl Holder<'_> {
    /// Every name is looked up before anything is changed.
    pub async fn grant(&self, api: &Api, given: Given) -> Result<()> {
        let mut places = Vec::new();
        for (name, right) in &given.projects {
            places.push(("project", project::find(api, name).await?, right));
        }
        for (name, right) in &given.workspaces {
            let found = matching::workspaces(api, name).await?;
            places.extend(found.into_iter().map(|found| ("workspace", found, right)));
        }
        if !given.rights.is_empty() {
            let mut all = self.patterns();
            all.extend(given.rights.into_iter().map(|(pattern, right)| (pattern, right.into())));
            self.save_patterns(api, all).await?;
        }
        // Of two rights on one place, the later counts.
        places.reverse();
        places.sort_by_key(|(_, place, _)| place.id.clone());
        places.dedup_by_key(|(_, place, _)| place.id.clone());
        for (scope, place, right) in places {
            let kind = format!("{}-{scope}s", self.noun);
            let attributes = json!({"access": right, "policy-overrides": given.policy_overrides});
            let mut data = resource(&kind, attributes);
            if let Some(id) = self.grant_on(scope, &place) {
                api.update(&[&kind, id], data).await?;
                continue;
            }
            data["relationships"][self.noun] = link(&format!("{}s", self.noun), &self.found.id);
            data["relationships"][scope] = link(&format!("{scope}s"), &place.id);
            api.create(&[&kind], data).await?;
        }
        Ok(())
    }

    pub async fn revoke(&self, api: &Api, taken: Taken) -> Result<()> {
        let mut all = self.patterns();
        if let Some(unknown) = taken.patterns.iter().find(|pattern| all.remove(*pattern).is_none())
        {
            return Err(self.not_granted(unknown));
        }
        let mut places = Vec::new();
        for name in &taken.projects {
            places.push(("project", name, vec![project::find(api, name).await?]));
        }
        for name in &taken.workspaces {
            places.push(("workspace", name, matching::workspaces(api, name).await?));
        }
        let mut grants = std::collections::BTreeSet::new();
        for (scope, name, found) in places {
            let ids: Vec<_> = found.iter().filter_map(|it| self.grant_on(scope, it)).collect();
            if ids.is_empty() {
                return Err(self.not_granted(name));
            }
            grants.extend(ids.into_iter().map(|id| (format!("{}-{scope}s", self.noun), id)));
        }
        if !taken.patterns.is_empty() {
            self.save_patterns(api, all).await?;
        }
        for (kind, id) in grants {
            api.delete(&[&kind, id]).await?;
        }
        Ok(())
    }

    fn patterns(&self) -> serde_json::Map<String, Value> {
        self.found.attributes["rights"].as_object().cloned().unwrap_or_default()
    }

    async fn save_patterns(&self, api: &Api, all: serde_json::Map<String, Value>) -> Result<()> {
        let data = resource(&format!("{}s", self.noun), json!({"rights": all}));
        api.update(self.route, data).await.map(drop)
    }

    /// The id of the holder's own grant on `place`. A user's teams' grants are not theirs.
    fn grant_on(&self, scope: &str, place: &Resource) -> Option<&str> {
        let mut lines = self.found.attributes["access"].as_array()?.iter();
        let line = lines.find(|line| {
            let is_own = self.noun == "team" || line["team"].is_null();
            is_own && line["scope"] == scope && line["name"] == place.text("name")
        });
        line?["grant"].as_str()
    }

    fn not_granted(&self, place: &str) -> Problem {
        let Self { noun, name, .. } = self;
        Problem::new(format!("{name} was granted nothing on `{place}`"))
            .hint(format!("nothing was changed; `outrider {noun} show {name}` lists the grants"))
    }
}

/// Shows a user or a team, and for people a table of its rights beneath.
pub fn show(holder: &Resource, as_json: bool) -> Result<Output> {
    let mut shown = holder.flat();
    if as_json {
        return Ok(Output::One(shown));
    }
    let access = shown.as_object_mut().and_then(|fields| fields.remove("access"));
    let lines = access.and_then(|lines| lines.as_array().cloned()).unwrap_or_default();
    if lines.is_empty() {
        return Ok(Output::One(shown));
    }
    Output::One(shown).print(false)?;
    Output::Value("".into()).print(false)?;
    Ok(Output::List(lines, COLUMNS))
}
