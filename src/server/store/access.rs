//! Registered agents.

use sqlx::{AssertSqlSafe, query};

use super::batch::Write;
use super::database::Query;
use super::db::{from_body, to_body};
use super::lookups::Table;
use super::row_locks::RowLock;
use super::{Agent, Db, Store};
use crate::protocol::AgentId;
use crate::server::failure::Result;

fn insertion(agent: &Agent) -> Result<Query> {
    let insert = query(
        "INSERT INTO agents (id, token, instance, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT DO NOTHING RETURNING 1",
    );
    let insert = insert.bind(agent.id.as_str()).bind(agent.token.as_str());
    Ok(insert.bind(agent.instance.clone()).bind(to_body(agent)?))
}

impl Store {
    /// [`Db::add_agent`], for an agent with which nothing else changes.
    pub async fn add_agent(&self, agent: &Agent) -> Result<bool> {
        Ok(!self.write_one(insertion(agent)?).await?.is_empty())
    }

    /// Begins a transaction for which the agent's other writers wait. It must end in a commit: on
    /// SQLite it may find what [`Db::lock_agent`]'s caller has written and is not yet on disk.
    pub async fn write_to_agent(&self, id: &AgentId) -> Result<(Db, Option<Agent>)> {
        let (db, row) = self.write_locking(RowLock::AGENT, id.as_str()).await?;
        Ok((db, row.as_ref().map(from_body).transpose()?))
    }
}

impl Db {
    pub async fn agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        self.find(Table::AGENTS, id.as_str()).await
    }

    /// Reads the agent, and makes other writers of it wait until this transaction ends.
    pub async fn lock_agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        let select = match self.is_shared() {
            true => query(AssertSqlSafe(RowLock::AGENT.for_postgres())),
            false => query(RowLock::AGENT.select),
        };
        self.first(select.bind(id.as_str())).await
    }

    /// The agent that registered with these two fingerprints.
    pub async fn agent_instance(&mut self, token: &str, instance: &str) -> Result<Option<Agent>> {
        let select = query("SELECT body FROM agents WHERE token = $1 AND instance = $2");
        self.first(select.bind(token).bind(instance)).await
    }

    /// False if its process has registered already.
    pub async fn add_agent(&mut self, agent: &Agent) -> Result<bool> {
        Ok(!self.rows(insertion(agent)?).await?.is_empty())
    }

    pub async fn save_agent(&mut self, agent: &Agent) -> Result<()> {
        let (sql, row) = ("UPDATE agents SET body = $2 WHERE id = $1", Some(agent.id.to_string()));
        let values = vec![agent.id.as_str().into(), to_body(agent)?.into()];
        self.write_soon(Write { table: "agents", row, sql, values }).await
    }
}
