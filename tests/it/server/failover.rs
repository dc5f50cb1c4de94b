//! A real PostgreSQL primary with a standby, and a database that falls silent.

use std::net::TcpListener;
use std::thread;

use serde_json::json;

use super::harness::*;
use crate::support::*;

const RUN: &str = r#"exec $as_nobody postgres -D data -h "$HOST" -p 15432 -k '' -c fsync=off \
    -c dynamic_shared_memory_type=mmap"#;

struct Node(Daemon);

impl Node {
    fn start(preparation: &str) -> Self {
        let user = "as_nobody='unshare --user --map-user=65534 --map-group=65534'";
        let node = Self(Daemon::start(&format!("{user}\n{preparation}\n{RUN}"), "QUIT"));
        node.0.wait_until(|| node.psql("SELECT 1").status.success());
        node
    }

    fn primary_and_standby() -> [Self; 2] {
        let primary = Self::start(
            "$as_nobody initdb --no-sync --no-locale --encoding=UTF8 --username=outrider data
             printf 'host %s all 127.0.0.0/8 trust\\n' all replication >data/pg_hba.conf
             cp -a data copy",
        );
        let standby = Self::start(&format!(
            r#"mv {:?} data; touch data/standby.signal
            echo "primary_conninfo = 'host={} port=15432 user=outrider'" >>data/postgresql.conf"#,
            primary.0.dir.join("copy"),
            primary.0.host,
        ));
        [primary, standby]
    }

    fn address(&self) -> String {
        format!("{}:{POSTGRES_PORT}", self.0.host)
    }

    fn psql(&self, statement: &str) -> Finished {
        let url = format!("postgres://outrider@{}/postgres", self.address());
        clean_command(tool("psql")).args([&url, "-qAtc", statement]).finish()
    }

    #[track_caller]
    fn sql(&self, statement: &str) -> String {
        self.psql(statement).succeeds().stdout.trim().to_owned()
    }

    fn catch_up_with(&self, primary: &Self) {
        let written = primary.sql("SELECT pg_current_wal_lsn()");
        let has_all = format!("SELECT pg_last_wal_replay_lsn() >= '{written}'");
        eventually("the standby has caught up", || (self.sql(&has_all) == "t").then_some(()));
    }
}

fn site_at(hosts: &str, parameters: &str) -> Site {
    Site::without_agents(&[
        ("TFE_DATABASE_HOST", hosts),
        ("TFE_DATABASE_NAME", "postgres"),
        ("TFE_DATABASE_PARAMETERS", parameters),
        ("TFE_ENCRYPTION_PASSWORD", ENCRYPTION_PASSWORD),
    ])
}

fn site_behind(switch: &Switch, database: &Postgres) -> Site {
    Site::without_agents(&[
        ("TFE_DATABASE_HOST", &switch.address),
        ("TFE_DATABASE_NAME", &database.name),
        ("TFE_DATABASE_USER", &database.name),
        ("TFE_DATABASE_PASSWORD", POSTGRES_PASSWORD),
        ("TFE_ENCRYPTION_PASSWORD", ENCRYPTION_PASSWORD),
    ])
}

fn health(site: &Site) -> Reply {
    site.api.download(&json!(format!("{}/_health_check", site.address)))
}

#[track_caller]
fn await_health(site: &Site, status: u16) -> Reply {
    let reply = || Some(health(site)).filter(|reply| reply.status == status);
    eventually(&format!("the health check gives {status}"), reply)
}

/// Repeats a call that fails as a CLI would, which is only after a 5xx.
#[track_caller]
fn persist(call: impl Fn() -> Reply) -> Reply {
    eventually("the server answers", || Some(call()).filter(|reply| reply.status < 500))
}

fn upload_some(site: &Site, workspace: &str) {
    for _ in 0..10 {
        let configuration = persist(|| site.api.new_configuration(workspace)).is(201);
        persist(|| site.api.upload(&configuration.attribute("upload-url"), "an archive")).is(200);
    }
}

#[test]
fn no_connection_stays_on_a_standby_or_on_a_primary_that_has_stepped_down() {
    let [first, second] = Node::primary_and_standby();
    let switch = Switch::to(&first.address());
    let site = site_at(&switch.address, "");
    let workspace = site.api.workspace("app");
    second.catch_up_with(&first);
    second.sql("SELECT pg_wal_replay_pause()");
    let unreplicated = site.api.workspace("new");

    // For a while the address leads to the standby, which lacks the newest rows.
    switch.lead_to(&second.address());
    switch.cut_connections();
    await_health(&site, 503);
    thread::scope(|scope| {
        let read = scope.spawn(|| persist(|| site.api.get(&format!("workspaces/{unreplicated}"))));
        health(&site).is(503);
        switch.lead_to(&first.address());
        read.join().unwrap().is(200);
    });
    upload_some(&site, &workspace);
    second.sql("SELECT pg_wal_replay_resume()");

    // The first is made read-only and keeps its connections, and the second takes over.
    first.sql("ALTER SYSTEM SET default_transaction_read_only = on");
    first.sql("SELECT pg_reload_conf()");
    await_health(&site, 503);
    second.catch_up_with(&first);
    second.sql("SELECT pg_promote()");
    switch.lead_to(&second.address());
    upload_some(&site, &workspace);
    assert_eq!(second.sql("SELECT COUNT(*) FROM configurations"), "20");
    health(&site).is(200);
}

#[test]
fn of_several_hosts_the_primary_is_used_and_an_apply_outlives_it() {
    let [first, second] = Node::primary_and_standby();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},{}", second.address(), first.address());
    let site = site_at(&hosts, "target_session_attrs=read-write&connect_timeout=2");
    let check = |hosts: &str| {
        let mut check = site.scratch.outrider();
        check.arg("check").env("TFE_ENCRYPTION_PASSWORD", ENCRYPTION_PASSWORD);
        let url = format!("postgres://outrider@{hosts}/postgres?connect_timeout=2");
        check.env("OUTRIDER_DATABASE_URL", url).env("OUTRIDER_DATA_DIR", site.data_dir()).finish()
    };
    let silent = silent.local_addr().unwrap().to_string();
    check(&silent).exits(1).says("no answer in 2s");
    check(&second.address()).exits(1).says("it is a standby").says("connect to the primary");
    check(&format!("{silent},{hosts}")).succeeds().says("is usable");

    let (workspace, run, agent) = super::leases::applying(&site, "app");
    agent.log(Some(0), "one\n").is(200);
    let log = site.api.log_url(&run, "apply");
    second.catch_up_with(&first);
    let mut stop = clean_command("sh");
    stop.args(["-c", "kill -QUIT $(head -n 1 data/postmaster.pid)"]).current_dir(&first.0.dir);
    stop.finish().succeeds();
    await_health(&site, 503);
    thread::scope(|scope| {
        // A CLI never repeats this call, so it has to wait for the new primary.
        let read = scope.spawn(|| site.api.download(&log));
        second.sql("SELECT pg_promote()");
        read.join().unwrap().is(200).says("one");
    });

    let state = state_file("lineage", 1, &["a"]);
    agent.write_state(&state, false).is(200);
    agent.finish();
    assert_eq!(site.api.status(&run), "applied");
    assert_eq!(site.api.current_state(&workspace), Some(state));
}

#[test]
fn a_connection_that_was_cut_between_two_requests_fails_neither() {
    let database = Postgres::new();
    let switch = Switch::to(&database.address());
    let site = site_behind(&switch, &database);
    let (workspace, run, agent) = super::leases::applying(&site, "app");
    agent.log(Some(0), "one\n").is(200);
    let log = site.api.log_url(&run, "apply");
    for serial in 1..=3 {
        switch.cut_connections();
        site.api.download(&log).is(200).says("one");
        agent.write_state(&state_file("lineage", serial, &["a"]), true).is(200);
    }
    assert_eq!(site.api.current_state(&workspace), Some(state_file("lineage", 3, &["a"])));
}

#[test]
fn a_stranger_learns_that_the_database_has_failed_and_not_why() {
    let database = Postgres::new();
    let switch = Switch::to(&database.address());
    let mut site = site_behind(&switch, &database);
    database.sql(&format!("ALTER USER {} PASSWORD 'another'", database.name));
    switch.cut_connections();
    let unwell = await_health(&site, 503).says("the database does not answer");
    let stranger = site.api.with_token("wrong").get("ping").is(500);
    for reply in [unwell, stranger] {
        assert!(!reply.text.contains(&database.name), "{}", reply.text);
    }

    // A request would wait 30 s for a silent database, but the health check gives up long before.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    switch.lead_to(&silent.local_addr().unwrap().to_string());
    health(&site).is(503);
    site.server().wait_for("gave a health check no answer in 2s");
    site.server().wait_for("password authentication failed");
}
