//! Reads of one row by its id. Most requests make several, so on PostgreSQL those that come while
//! one trip is under way share the next. None is ever answered by a trip that began before it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};
use tokio::sync::{mpsc, oneshot};

use super::database::Query;
use super::lending::Pool;
use crate::server::failure::{Failure, Result};

const MAX_IN_TRIP: usize = 64;
/// A trip that takes longer, as on a connection that has died, no longer holds up the next.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Table {
    pub name: &'static str,
    key: &'static str,
    deadline: &'static str,
}

impl Table {
    pub const AGENTS: Self = Self::named("agents");
    pub const CONFIGURATIONS: Self = Self::named("configurations");
    pub const JOBS: Self = Self { deadline: "deadline", ..Self::named("jobs") };
    pub const RUNS: Self = Self::named("runs");
    pub const RUN_VARIABLES: Self = Self { key: "run_id", ..Self::named("run_variables") };
    pub const STATE_VERSIONS: Self = Self::named("state_versions");
    pub const WORKSPACES: Self = Self::named("workspaces");

    const ALL: [Self; 7] = [
        Self::AGENTS,
        Self::CONFIGURATIONS,
        Self::JOBS,
        Self::RUNS,
        Self::RUN_VARIABLES,
        Self::STATE_VERSIONS,
        Self::WORKSPACES,
    ];

    const fn named(name: &'static str) -> Self {
        Self { name, key: "id", deadline: "CAST(NULL AS BIGINT)" }
    }

    pub fn select(self, id: &str) -> Query {
        let Self { name, key, deadline } = self;
        let sql = format!("SELECT body, {deadline} AS deadline FROM {name} WHERE {key} = $1");
        query(AssertSqlSafe(sql)).bind(id)
    }
}

/// Takes the ids for each table, with commas between them. An id holds none.
static FROM_ALL: LazyLock<String> = LazyLock::new(|| {
    let part = |(Table { name, key, deadline }, number)| {
        format!(
            "SELECT '{name}' AS source, {key} AS id, body, {deadline} AS deadline FROM {name}
             WHERE {key} = ANY(string_to_array(${number}, ','))"
        )
    };
    Table::ALL.into_iter().zip(1..).map(part).collect::<Vec<_>>().join(" UNION ALL ")
});

struct Lookup {
    table: Table,
    id: String,
    answer: oneshot::Sender<Result<Option<AnyRow>>>,
}

pub(super) struct Lookups(mpsc::Sender<Lookup>);

impl Lookups {
    pub fn start(readers: Arc<Pool>) -> Self {
        let (sender, mut asked) = mpsc::channel(MAX_IN_TRIP);
        tokio::spawn(async move {
            loop {
                let mut lookups = Vec::new();
                if asked.recv_many(&mut lookups, MAX_IN_TRIP).await == 0 {
                    return;
                }
                let trip = tokio::spawn(answer(readers.clone(), lookups));
                let _ = tokio::time::timeout(PATIENCE, trip).await;
            }
        });
        Self(sender)
    }

    pub async fn find(&self, table: Table, id: &str) -> Result<Option<AnyRow>> {
        let (answer, answered) = oneshot::channel();
        // If it is refused it is dropped, which the next line reports.
        let _ = self.0.send(Lookup { table, id: id.to_owned(), answer }).await;
        answered.await.map_err(Failure::storage)?
    }
}

async fn answer(readers: Arc<Pool>, lookups: Vec<Lookup>) {
    let ids_in = |table| {
        let wanted = lookups.iter().filter(|lookup| lookup.table == table);
        wanted.map(|lookup| lookup.id.as_str()).collect::<Vec<_>>().join(",")
    };
    let select = match &lookups[..] {
        [only] => only.table.select(&only.id),
        _ => Table::ALL.map(ids_in).into_iter().fold(query(FROM_ALL.as_str()), Query::bind),
    };
    let rows = readers.read(select).await.map_err(Failure::from);
    let is_alone = lookups.len() == 1;
    for Lookup { table, id, answer } in lookups {
        let holds = |row: &AnyRow, column: &str, text: &str| {
            row.try_get::<&str, _>(column).is_ok_and(|found| found == text)
        };
        let is_wanted =
            |row: &&AnyRow| is_alone || (holds(row, "id", &id) && holds(row, "source", table.name));
        let found = rows.as_ref().map(|rows| rows.iter().find(is_wanted).cloned());
        let _ = answer.send(found.map_err(Failure::clone));
    }
}
