use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::*;
use crate::server::store::Database;
use crate::server::store::batch::{Value, Write};
use crate::server::store::group::MAX_WAIT;

/// A SQLite file of at most 400 KiB, with the agents `a0` to `a7` to lock.
#[derive(Clone)]
struct Small {
    writers: Arc<Writers>,
    readers: Arc<Pool>,
    _dir: Arc<TempDir>,
}

impl Small {
    async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("db");
        std::fs::write(&file, "").unwrap();
        let [readers, writers] = Database::Sqlite(file).source().unwrap().pools();
        let setup = "CREATE TABLE agents (id TEXT PRIMARY KEY, body TEXT);
            CREATE TABLE notes (name TEXT PRIMARY KEY, bytes BLOB);
            INSERT INTO agents SELECT 'a' || value, '' FROM json_each('[0,1,2,3,4,5,6,7]');
            PRAGMA max_page_count = 100";
        writers.rows(query(setup)).await.unwrap();
        Self { writers: Writers::Sqlite(Writer::new(writers)).into(), readers, _dir: dir.into() }
    }

    async fn lock(&self, agent: usize) -> Transaction {
        self.writers.lock(RowLock::AGENT, &format!("a{agent}")).await.unwrap().0
    }

    async fn on_disk(&self) -> BTreeSet<String> {
        let rows = self.readers.rows(query("SELECT name FROM notes")).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    /// Returns once `first`, which writes the note `first`, has its commit open for what `next` begins.
    async fn followed_by(
        &self,
        first: Transaction,
        next: impl Future<Output = Transaction>,
    ) -> (JoinHandle<Result<()>>, Transaction) {
        let mut next = std::pin::pin!(next);
        assert!(futures_util::poll!(&mut next).is_pending());
        (tokio::spawn(commit_note(first, "first".into(), 1)), next.await)
    }
}

async fn note(transaction: &mut Transaction, name: &str) -> Result<()> {
    transaction.rows(query("INSERT INTO notes VALUES ($1, NULL)").bind(name)).await.map(drop)
}

async fn commit_note(transaction: Transaction, name: String, size: usize) -> Result<()> {
    let (mut batch, values) = (Batch::default(), vec![name.into(), Value::Bytes(vec![0; size])]);
    batch.add(Write {
        table: "notes",
        row: None,
        sql: "INSERT INTO notes VALUES ($1, $2)",
        values,
    });
    transaction.commit(&mut batch).await
}

fn names<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(str::to_owned).into()
}

#[tokio::test]
async fn those_who_wait_share_a_commit_before_which_none_is_answered_or_seen() {
    let db = Small::new().await;
    let (first, second) = db.followed_by(db.lock(0).await, db.lock(1)).await;
    assert_eq!((db.on_disk().await, first.is_finished()), (names([]), false));
    commit_note(second, "second".into(), 1).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(db.on_disk().await, names(["first", "second"]));
}

#[tokio::test]
async fn nobody_joins_a_group_whose_first_has_waited_long() {
    let db = Small::new().await;
    let (_first, slow) = db.followed_by(db.lock(0).await, db.lock(1)).await;
    tokio::time::sleep(MAX_WAIT).await;
    let mut third = std::pin::pin!(db.lock(2));
    assert!(futures_util::poll!(&mut third).is_pending());
    tokio::spawn(commit_note(slow, "slow".into(), 1));
    let _third = third.await;
    assert_eq!(db.on_disk().await, names(["first", "slow"]));
}

#[tokio::test]
async fn one_that_fails_or_gives_up_is_undone_alone() {
    for fails in [true, false] {
        let db = Small::new().await;
        let (first, mut second) = db.followed_by(db.lock(0).await, db.lock(1)).await;
        note(&mut second, "second").await.unwrap();
        match fails {
            true => drop(commit_note(second, "first".into(), 1).await.unwrap_err()),
            false => drop(second),
        }
        first.await.unwrap().unwrap();
        assert_eq!(db.on_disk().await, names(["first"]));
    }
}

#[tokio::test]
async fn one_that_may_answer_without_a_commit_finds_only_what_is_on_disk() {
    for case in ["the same row", "a missing row", "no row", "after no row"] {
        let db = Small::new().await;
        let plain = || async { db.writers.begin().await.unwrap() };
        let first = if case == "after no row" { plain().await } else { db.lock(0).await };
        let next = async {
            match case {
                "a missing row" => db.lock(99).await,
                "no row" => plain().await,
                _ => db.lock(0).await,
            }
        };
        let _both = db.followed_by(first, next).await;
        assert_eq!(db.on_disk().await, names(["first"]), "{case}");
    }
}

#[tokio::test]
async fn exactly_the_commits_that_succeeded_are_on_disk_whatever_the_others_do() {
    let db = Small::new().await;
    let mut random = StdRng::seed_from_u64(6);
    let writers = (0..300).map(|index| {
        let (db, agent, fate) = (db.clone(), random.random_range(0..8), random.random_range(0..10));
        tokio::spawn(async move {
            let [early, late] = ["early", "late"].map(|when| format!("{when} {index}"));
            let mut transaction = match fate {
                0 => db.writers.begin().await?,
                1 => db.writers.begin_beside_others().await?,
                _ => db.lock(agent).await,
            };
            if fate == 2 {
                // Its client hangs up in the middle of a statement.
                let _ = futures_util::poll!(std::pin::pin!(note(&mut transaction, &early)));
                return Err(Failure::conflict("given up"));
            }
            note(&mut transaction, &early).await?;
            let name = if fate == 3 { &early } else { &late };
            commit_note(transaction, name.clone(), if fate == 4 { 1 << 20 } else { 1 }).await?;
            Ok([early, late])
        })
    });
    let (mut kept, mut statuses) = (BTreeSet::new(), BTreeSet::new());
    for writer in Vec::from_iter(writers) {
        match writer.await.unwrap() {
            Ok(notes) => kept.extend(notes),
            Err(failure) => {
                statuses.insert((failure.status.as_u16(), failure.rules_out_commit));
            }
        }
    }
    assert!(kept.len() > 100, "{kept:?}");
    assert_eq!(statuses, [(409, false), (500, false), (507, true)].into());
    assert_eq!(db.on_disk().await, kept);
}
