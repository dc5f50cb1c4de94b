//! What earlier passes have copied. The server keeps it, so that any machine can go on.

use std::cell::RefCell;
use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::Api;
use crate::problem::{Explain, Result};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The copy's id. It is empty while the copy is being created.
    pub copy: String,
    /// How a report names it.
    pub subject: String,
    /// The digest of each field as it was last copied from the source.
    pub there: BTreeMap<String, String>,
    /// The digest of each field as this server then showed it.
    pub here: BTreeMap<String, String>,
    /// Only a workspace's arrival has this.
    pub milestone: Option<Milestone>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Milestone {
    Held,
    /// The original was seen unlocked, and may have been locked by a cut-over since.
    Locking,
    Done,
}

pub(super) struct Ledger<'a> {
    api: &'a Api,
    is_dry: bool,
    records: RefCell<BTreeMap<String, Record>>,
}

impl<'a> Ledger<'a> {
    pub async fn read(api: &'a Api, is_dry: bool) -> Result<Self> {
        let found = (api.list(&["admin", "copy-records"], &[]).await)
            .explain(format_args!("cannot ask {} what it has copied", api.address))
            .hint("--address names the Outrider to move to, and its token is an operator's")?;
        let records =
            found.into_iter().map(|it| Ok((it.id, serde_json::from_value(it.attributes)?)));
        Ok(Self { api, is_dry, records: RefCell::new(records.collect::<Result<_>>()?) })
    }

    pub fn get(&self, key: &str) -> Option<Record> {
        self.records.borrow().get(key).cloned()
    }

    pub fn beginning_with(&self, prefix: &str) -> Vec<(String, Record)> {
        let records = self.records.borrow();
        let found = records.range(prefix.to_owned()..).take_while(|it| it.0.starts_with(prefix));
        found.map(|(key, record)| (key.clone(), record.clone())).collect()
    }

    pub async fn put(&self, key: &str, record: Record) -> Result<()> {
        if !self.is_dry && self.get(key).as_ref() != Some(&record) {
            let data = json!({"type": "copy-records", "attributes": record});
            self.api.change(Method::PUT, &["admin", "copy-records", key], data).await?;
        }
        self.records.borrow_mut().insert(key.to_owned(), record);
        Ok(())
    }

    /// Lets the thing be copied afresh. The server's record stays until that replaces it.
    pub fn forget(&self, key: &str) {
        self.records.borrow_mut().remove(key);
    }

    /// How far the workspace with this id here has come, if it is a copy.
    pub fn milestone(&self, workspace: &str) -> Option<Milestone> {
        self.get(&arrival_key(workspace))?.milestone
    }

    pub async fn reach(&self, workspace: &str, milestone: Milestone) -> Result<()> {
        let record = Record { milestone: Some(milestone), ..Record::default() };
        self.put(&arrival_key(workspace), record).await
    }
}

fn arrival_key(workspace: &str) -> String {
    format!("{workspace}:arrival")
}
