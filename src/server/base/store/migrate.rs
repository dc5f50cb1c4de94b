//! The schema's versions.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AssertSqlSafe, SqlSafeStr, query_scalar};

use super::database::Database;
use crate::problem::{Problem, Result};

/// Each has its version, its name and its statements. From `0005` on, a file's number is one above
/// its version, and released databases have recorded them so.
const MIGRATIONS: &[(i64, &str, &str)] = &[
    (1, "initial", include_str!("migrations/0001_initial.sql")),
    (2, "teams", include_str!("migrations/0002_teams.sql")),
    (3, "pools", include_str!("migrations/0003_pools.sql")),
    (4, "pages", include_str!("migrations/0005_pages.sql")),
    (5, "retention", include_str!("migrations/0006_retention.sql")),
    (6, "upkeep", include_str!("migrations/0007_upkeep.sql")),
    (7, "lists", include_str!("migrations/0008_lists.sql")),
    (8, "journals", include_str!("migrations/0009_journals.sql")),
    (9, "blob holds", include_str!("migrations/0010_blob_holds.sql")),
    (10, "projects", include_str!("migrations/0011_projects.sql")),
    (11, "sign-on", include_str!("migrations/0012_sign_on.sql")),
    (12, "approvals", include_str!("migrations/0013_approvals.sql")),
    (13, "policies", include_str!("migrations/0014_policies.sql")),
    (14, "git hosts", include_str!("migrations/0015_git_hosts.sql")),
    (15, "git runs", include_str!("migrations/0016_git_runs.sql")),
    (16, "dependencies", include_str!("migrations/0017_dependencies.sql")),
    (17, "configuration order", include_str!("migrations/0018_configuration_order.sql")),
    (18, "registry", include_str!("migrations/0019_registry.sql")),
    (19, "copy records", include_str!("migrations/0020_copy_records.sql")),
];
/// Statements that only one kind of database runs, at the start of the migration with that version.
const POSTGRES_ONLY: &[(i64, &str)] = &[
    (7, include_str!("migrations/0008_lists.postgres.sql")),
    (11, include_str!("migrations/0012_sign_on.postgres.sql")),
];
const SQLITE_ONLY: &[(i64, &str)] = &[(11, include_str!("migrations/0012_sign_on.sqlite.sql"))];

fn too_new(version: i64) -> Problem {
    Problem::new(format!("its format, {version}, is newer than this server knows"))
        .hint("run the version of outrider that last used it, or a later one")
}

/// On PostgreSQL the migrator holds a lock, so of replicas that start together one does the work.
pub(super) async fn migrate(database: &Database, connection: &mut AnyConnection) -> Result<()> {
    let migrations = MIGRATIONS.iter().map(|&(version, name, sql)| {
        let own = if database.is_shared() { POSTGRES_ONLY } else { SQLITE_ONLY };
        let own = own.iter().find(|(of, _)| *of == version);
        let sql = AssertSqlSafe(format!("{}{sql}", own.map_or("", |(_, sql)| *sql)));
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    match Migrator::with_migrations(migrations.collect()).run_direct(None, connection, false).await
    {
        Err(MigrateError::VersionMissing(version)) => Err(too_new(version)),
        other => Ok(other?),
    }
}

/// The schema's version, 0 if there is none, provided that this server can take it from there.
pub(super) async fn version(database: &Database, connection: &mut AnyConnection) -> Result<i64> {
    let mut number = async |sql: &'static str| -> Result<i64> {
        Ok(query_scalar(sql).fetch_one(&mut *connection).await?)
    };
    let has_history = match database {
        Database::Sqlite(_) => "SELECT COUNT(*) FROM sqlite_master WHERE name = '_sqlx_migrations'",
        Database::Postgres { .. } => "SELECT COUNT(to_regclass('_sqlx_migrations'))",
    };
    let version = match number(has_history).await? {
        0 => 0,
        _ => number("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations").await?,
    };
    if MIGRATIONS.iter().all(|(known, ..)| version > *known) {
        return Err(too_new(version));
    }
    let may_write = "SELECT COUNT(*) WHERE has_schema_privilege(current_schema(), 'CREATE')";
    if database.is_shared() && number(may_write).await? == 0 {
        return Err(Problem::new("this user may not create tables in it")
            .hint("connect as the owner: `ALTER DATABASE name OWNER TO user`"));
    }
    Ok(version)
}
