//! What a stand-in knows, in neither host's words.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

/// The one token that is taken, and the id of its user. The user of an id is named `user-ID`.
pub const TOKEN: &str = "the-token-of-the-stand-in";
pub const BOT: u64 = 1;
pub const AUTHOR: u64 = 2;

#[derive(Default)]
pub struct Records {
    pub pulls: BTreeMap<u64, Pull>,
    /// Webhooks and statuses are kept as they were posted.
    pub hooks: BTreeMap<u64, Value>,
    pub statuses: Vec<(String, Value)>,
    /// Each has its pull request and its text. Its place is its id.
    pub comments: Vec<(u64, String)>,
    /// The second until which every call is refused.
    pub limited_until: Option<i64>,
    /// The public key of the GitHub App.
    pub app_key: Vec<u8>,
    pub calls: Vec<Call>,
}

pub struct Pull {
    pub base: &'static str,
    /// What was pushed and when, oldest first.
    pub heads: Vec<(String, Timestamp)>,
    /// Who approved which commit, and when.
    pub approvals: Vec<(u64, String, Timestamp)>,
    pub is_fork: bool,
    pub merged_as: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub token: String,
    pub body: Value,
    pub status: u16,
    pub answer: Value,
}

impl Pull {
    pub fn onto(base: &'static str) -> Self {
        Self { base, heads: Vec::new(), approvals: Vec::new(), is_fork: false, merged_as: None }
    }

    pub fn head(&self) -> &str {
        &self.heads.last().unwrap().0
    }
}

impl Records {
    pub fn add_hook(&mut self, hook: &Value) -> u64 {
        let id = self.calls.len() as u64;
        self.hooks.insert(id, hook.clone());
        id
    }

    pub fn pulls_where(
        &self,
        test: impl Fn(&Pull) -> bool,
        show: fn(u64, &Pull) -> Value,
    ) -> Value {
        self.pulls.iter().filter(|(_, pull)| test(pull)).map(|(id, pull)| show(*id, pull)).collect()
    }

    /// The statuses of a commit, each with its id, oldest first.
    pub fn statuses_of<'a>(&'a self, commit: &'a str) -> impl Iterator<Item = (usize, &'a Value)> {
        let all = self.statuses.iter().enumerate();
        all.filter(move |(_, (of, _))| of == commit).map(|(id, (_, status))| (id, status))
    }

    /// The comments on a pull request, each with its id.
    pub fn comments_on(&self, number: u64) -> impl Iterator<Item = (usize, &str)> {
        let all = self.comments.iter().enumerate();
        all.filter(move |(_, (on, _))| *on == number).map(|(id, (_, text))| (id, text.as_str()))
    }
}
