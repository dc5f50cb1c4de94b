//! The administration API, as an operator's script would use it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, Reply, Site, document, text};
use crate::support::{Finished, Launch};

/// A relationship to these workspaces.
pub fn workspace_links(ids: &[&str]) -> Value {
    json!({"data": Value::from_iter(ids.iter().map(|id| json!({"type": "workspaces", "id": id})))})
}

impl Site {
    /// Runs `outrider` with the token of `api`. Spaces separate the words of `line`.
    #[track_caller]
    pub fn outrider_as(&self, api: &Api, line: &str) -> Finished {
        self.client(&api.token, &Vec::from_iter(line.split(' '))).finish()
    }
}

impl Reply {
    /// One attribute of each resource in a list.
    #[track_caller]
    pub fn each(&self, name: &str) -> Vec<Value> {
        let list = self.json()["data"].as_array().cloned();
        let list = list.unwrap_or_else(|| panic!("not a list: {}", self.text));
        list.iter().map(|resource| resource["attributes"][name].clone()).collect()
    }
}

impl Api {
    #[track_caller]
    pub fn create(&self, path: &str, attributes: Value) -> Reply {
        self.post(path, document(attributes))
    }

    #[track_caller]
    pub fn update(&self, path: &str, attributes: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&document(attributes)))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path))
    }

    /// A new user, and the API with a token of theirs.
    #[track_caller]
    pub fn user(&self, name: &str, rights: Value) -> Self {
        self.create("admin/users", json!({"username": name, "rights": rights})).is(201);
        self.token_for(name, json!({})).1
    }

    /// The new token's id, and the API with it.
    #[track_caller]
    pub fn token_for(&self, user: &str, attributes: Value) -> (String, Self) {
        let token = self.create(&format!("users/{user}/authentication-tokens"), attributes).is(201);
        (token.id(), self.with_token(&text(&token.attribute("token"))))
    }

    /// The id of a new team.
    #[track_caller]
    pub fn team(&self, name: &str) -> String {
        self.create("organizations/default/teams", json!({"name": name})).is(201).id()
    }

    #[track_caller]
    pub fn join(&self, team: &str, user: &str) {
        let users = json!({"data": [{"type": "users", "id": user}]});
        self.post(&format!("teams/{team}/relationships/users"), users).is(204);
    }

    /// The API with a new token of the team.
    #[track_caller]
    pub fn team_token(&self, team: &str) -> Self {
        let token = self.create(&format!("teams/{team}/authentication-tokens"), json!({})).is(201);
        self.with_token(&text(&token.attribute("token")))
    }

    /// `kind` is a route such as `team-projects`, and `holder` and `place` are ids.
    #[track_caller]
    pub fn grant(&self, kind: &str, holder: &str, place: &str, access: &str) -> Reply {
        let (who, on) = kind.trim_end_matches('s').split_once('-').unwrap();
        let relationships = json!({who: {"data": {"id": holder}}, on: {"data": {"id": place}}});
        let data = json!({"attributes": {"access": access}, "relationships": relationships});
        self.post(kind, json!({"data": data}))
    }

    /// The id of a new project.
    #[track_caller]
    pub fn new_project(&self, name: &str) -> String {
        self.create("organizations/default/projects", json!({"name": name})).is(201).id()
    }

    #[track_caller]
    pub fn create_in(&self, project: &str, workspace: &str) -> Reply {
        let project = json!({"project": {"data": {"type": "projects", "id": project}}});
        let data = json!({"attributes": {"name": workspace}, "relationships": project});
        self.post("organizations/default/workspaces", json!({"data": data}))
    }

    #[track_caller]
    pub fn share_state(&self, workspace: &str, consumer: &str) {
        let path = format!("workspaces/{workspace}/relationships/remote-state-consumers");
        self.post(&path, workspace_links(&[consumer])).is(204);
    }

    #[track_caller]
    pub fn add_trigger(&self, workspace: &str, source: &str) -> Reply {
        let relationships = json!({"sourceable": {"data": {"type": "workspaces", "id": source}}});
        let path = format!("workspaces/{workspace}/run-triggers");
        self.post(&path, json!({"data": {"relationships": relationships}}))
    }

    /// `USER KIND.ACTION` of each event, oldest first.
    #[track_caller]
    pub fn audit_trail(&self, query: &str) -> Vec<String> {
        let events = self.get(&format!("organization/audit-trail?page[size]=100&{query}")).is(200);
        let line = |event: &Value| {
            let (who, what) = (text(&event["auth"]["description"]), &event["resource"]);
            format!("{who} {}.{}", text(&what["type"]), text(&what["action"]))
        };
        events.json()["data"].as_array().unwrap().iter().rev().map(line).collect()
    }
}
