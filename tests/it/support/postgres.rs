//! Databases on the one PostgreSQL server of the test program.

use std::process::Command;
use std::sync::LazyLock;

use super::{Daemon, Launch, clean_command, tool};

pub const POSTGRES_PORT: u16 = 15432;
/// The password has characters that a URL must escape.
pub const POSTGRES_PASSWORD: &str = "p@ss/w0rd & more+%41";

/// PostgreSQL refuses to run as root, so it runs in a user namespace in which it is not.
const SCRIPT: &str = r#"
    as_nobody="unshare --user --map-user=65534 --map-group=65534"
    $as_nobody initdb --no-sync --no-locale --encoding=UTF8 --username=postgres data
    printf 'host all postgres 127.0.0.0/8 trust\nhost all all 127.0.0.0/8 md5\n' >data/pg_hba.conf
    echo 'fsync = off' >>data/postgresql.conf
    exec $as_nobody postgres -D data -h "$HOST" -p 15432 -k '' -c max_connections=400 \
        -c password_encryption=md5 -c dynamic_shared_memory_type=mmap \
        -c ssl=on -c ssl_cert_file=../tls.pem -c ssl_key_file=../tls.key"#;

pub static POSTGRES: LazyLock<Daemon> = LazyLock::new(|| {
    let daemon = Daemon::start(SCRIPT, "QUIT");
    let ask = || client(&daemon, "psql", "postgres").args(["-c", "SELECT 1"]).finish();
    daemon.wait_until(|| ask().status.success());
    daemon
});

fn client(server: &Daemon, program: &str, database: &str) -> Command {
    let mut command = clean_command(tool(program));
    command.args(["--host", &server.host, "--port", &POSTGRES_PORT.to_string()]);
    command.args(["--username", "postgres", "--dbname", database]).env("PGSSLMODE", "disable");
    command
}

/// An empty database, owned by an ordinary user of the same name.
pub struct Postgres {
    pub name: String,
}

impl Postgres {
    pub fn new() -> Self {
        let name = format!("test_{:x}", rand::random::<u64>());
        client(&POSTGRES, "psql", "postgres")
            .args(["-c", &format!("CREATE USER {name} PASSWORD '{POSTGRES_PASSWORD}'")])
            .args(["-c", &format!("CREATE DATABASE {name} OWNER {name}")])
            .finish()
            .succeeds();
        Self { name }
    }

    /// Makes every database's commits wait for the disk, as in production.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn make_durable() {
        let statements = ["-c", "ALTER SYSTEM SET fsync = on", "-c", "SELECT pg_reload_conf()"];
        client(&POSTGRES, "psql", "postgres").args(statements).finish().succeeds();
    }

    pub fn address(&self) -> String {
        format!("{}:{POSTGRES_PORT}", POSTGRES.host)
    }

    /// `psql`, `pg_dump` or `pg_restore`, as the superuser.
    pub fn client(&self, program: &str) -> Command {
        client(&POSTGRES, program, &self.name)
    }

    /// Runs a statement, and returns its rows, one on each line.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let done = self.client("psql").args(["-qAtc", statement]).finish().succeeds();
        done.stdout.trim().to_owned()
    }
}
