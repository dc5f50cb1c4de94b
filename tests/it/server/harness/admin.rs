//! The administration API, as an operator's script would use it.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Api, Reply, document, text};

/// A relationship to these workspaces.
pub fn workspace_links(ids: &[&str]) -> Value {
    json!({"data": Value::from_iter(ids.iter().map(|id| json!({"type": "workspaces", "id": id})))})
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

    #[track_caller]
    pub fn share_state(&self, workspace: &str, consumer: &str) {
        let path = format!("workspaces/{workspace}/relationships/remote-state-consumers");
        self.post(&path, workspace_links(&[consumer])).is(204);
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
