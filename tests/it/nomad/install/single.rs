//! One server on SQLite: installing it, making it anew from a backup, and moving it to PostgreSQL.

use super::*;
use crate::support::{provisioned, shell_until};

/// The flags that keep a site's files and port to this test.
fn in_scratch(cluster: &Cluster, name: &str) -> String {
    let (root, port) = (cluster.scratch.path(name), free_port());
    let root = root.display();
    format!(
        "--set server.port={port} --set server.data_dir={root}/server --set pool.default.data_dir={root}/agent"
    )
}

#[test]
fn with_no_file_it_installs_on_the_oldest_nomad_and_a_backup_makes_another_site() {
    let cluster = Cluster::start(Options { oldest: true, untouched: true, ..Options::default() });
    let scratch = &*cluster.scratch;
    let install = format!("install {}", in_scratch(&cluster, "first"));
    let dry_run = cluster.outrider(&format!("{install} --dry-run")).finish().succeeds();
    dry_run.says("submit-job").says("jobs/agent.nomad.hcl").says("node = \"control\"");
    assert_eq!(cluster.list("namespaces").len(), 1);

    let installed = cluster.outrider(&install).finish().succeeds();
    let password = secret(&cluster, "TFE_ENCRYPTION_PASSWORD");
    let installed = installed.says("a canary reached the server").says("outrider site login");
    installed.never_says(&password).never_says(&secret(&cluster, "OUTRIDER_ADMIN_TOKEN"));
    cluster.outrider("site login").finish().succeeds().says("outrider.internal");
    let cloud = "terraform {\n cloud {\n hostname = \"outrider.internal\"\n organization = \"default\"\n workspaces { name = \"app\" }\n }\n}\n";
    scratch.write("app/main.tf", format!("{cloud}{ONE_RESOURCE}"));
    let terraform = |words: &[&str]| {
        scratch.command("terraform").arg("-chdir=app").args(words).finish().succeeds()
    };
    terraform(&["init"]);
    terraform(&["apply", "-auto-approve"]).says("1 added");
    scratch
        .outrider()
        .args(["workspace", "list"])
        .finish()
        .succeeds()
        .says("app")
        .never_says("canary");

    let before = tasks(&cluster);
    cluster.outrider("install --no-canary").finish().succeeds();
    assert_eq!(
        (tasks(&cluster), secret(&cluster, "TFE_ENCRYPTION_PASSWORD")),
        (before, password.clone())
    );
    let elsewhere = format!("site set server.data_dir={}", scratch.path("empty").display());
    cluster.outrider(&elsewhere).finish().exits(1).says("a server would start empty");

    cluster.outrider("site set pool.defualt.memory=1").finish().exits(1).says("no pool defualt");
    cluster.outrider("site add-pool default").finish().exits(1).says("already");
    cluster.outrider("upgrade --image a:1").finish().exits(1).says("--binary");

    cluster.outrider("backup site.tar").finish().succeeds();
    let anew = format!(
        "install --site-namespace anew --from-backup site.tar {}",
        in_scratch(&cluster, "second")
    );
    cluster.outrider(&anew).finish().exits(1).says("set TFE_ENCRYPTION_PASSWORD");
    cluster
        .outrider(&anew)
        .env("TFE_ENCRYPTION_PASSWORD", &password)
        .finish()
        .succeeds()
        .says("Restored site.tar");
    cluster.outrider("site login --site-namespace anew").finish().succeeds();
    terraform(&["plan"]).says("No changes");
    assert_eq!(cluster.children_in("anew-agents").len(), 3, "the canary's two jobs, and this plan");
}

#[test]
fn a_move_to_postgres_and_s3_keeps_an_apply_that_is_under_way() {
    let external = External::new();
    let cluster = Cluster::start(Options::production());
    let scratch = &*cluster.scratch;
    let (gates, hostname) = (scratch.shared_dir("gates"), format!("localhost:{}", free_port()));
    write_certificates(scratch, "tls");
    let common = format!(
        "{}pool \"default\" {{\n data_dir = {:?}\n settings {{ OUTRIDER_ALLOW_READ = {gates:?} }}\n}}\n",
        with_tls(&hostname),
        scratch.path("agent")
    );
    scratch.write(
        "single.hcl",
        format!(
            "{common}server {{\n port = {}\n data_dir = {:?}\n}}",
            free_port(),
            scratch.path("server")
        ),
    );
    scratch.write("replicas.hcl", format!("{common}{}", with_storage(&external)));
    cluster.outrider("install single.hcl --no-canary").finish().succeeds().says("outrider site ca");
    let site = Site::with_tls(scratch, &hostname, &secret(&cluster, "OUTRIDER_ADMIN_TOKEN"));
    let wait =
        format!("echo at-the-$((1))-gate; {}", shell_until(&format!("[ -e {gates:?}/open ]")));
    let app = site.workspace(
        "terraform",
        "app",
        &format!("{ONE_RESOURCE}\n{}", provisioned("slow", Some("one"), &wait)),
    );
    let mut apply = app.start("apply -auto-approve");
    apply.wait_for("at-the-1-gate");

    cluster
        .outrider("install replicas.hcl")
        .envs(SECRETS)
        .finish()
        .exits(1)
        .says("outrider site move");
    cluster
        .outrider("site move replicas.hcl")
        .envs(SECRETS)
        .finish()
        .succeeds()
        .says("a canary reached the server");
    std::fs::write(gates.join("open"), "").unwrap();

    crate::support::eventually("the apply has ended", || {
        site.runs().iter().all(has_ended).then_some(())
    });
    assert_eq!(external.database.sql("SELECT status FROM runs"), "applied");
    app.run("state list").succeeds().says("terraform_data.one").says("terraform_data.slow");
    assert_eq!(tasks(&cluster).len(), 3);
    assert!(!shown(&cluster).contains("node ="));
    cluster.outrider("install single.hcl").finish().exits(1).says("data is in PostgreSQL");
    cluster.outrider("site set database.name=copy").finish().exits(1).says("--same-storage");
    let old_server = scratch.outrider().args(["server", "--data-dir", "server"]).finish();
    old_server.exits(1).says("has moved to other storage");
}

/// The old program stands in for a release that cannot start on the migrated database.
#[test]
fn an_upgrade_is_not_rolled_back_to_servers_that_cannot_start() {
    let cluster = Cluster::start(Options { untouched: true, ..Options::default() });
    let (scratch, program) = (&*cluster.scratch, crate::support::binary());
    let starts = format!("exec {program:?} \"$@\"");
    scratch.write_script(
        "old",
        &format!("[ ! -e {:?} ] || exit 1\n{starts}", scratch.path("migrated")),
    );
    scratch.write_script(
        "new",
        &format!("[ \"$*\" != agent ] || exit 1\n: > {:?}\n{starts}", scratch.path("migrated")),
    );
    let (old, new) = (scratch.path("old"), scratch.path("new"));
    let install = format!(
        "install --no-canary --set binary={} {}",
        old.display(),
        in_scratch(&cluster, "site")
    );
    cluster.outrider("check").finish().succeeds().says("has made no site");
    cluster.outrider(&install).finish().succeeds();

    let upgrade =
        cluster.outrider(&format!("upgrade --binary {}", new.display())).finish().exits(1);
    upgrade.says("the canary failed").says("nothing was rolled back");
    assert!(shown(&cluster).contains(&format!("{new:?}")));
    cluster.outrider("backup site.tar").finish().succeeds();
    cluster.outrider("check --site-namespace other").finish().exits(1).says("has made no site");

    cluster.outrider("site add-pool dev --no-canary").finish().succeeds();
    cluster.outrider("restore site.tar --yes").finish().succeeds();
    cluster.outrider("site login").finish().succeeds();
    scratch.outrider().args(["workspace", "create", "app", "--pool", "dev"]).finish().succeeds();
    cluster
        .outrider("site unset pool.dev --no-canary")
        .finish()
        .exits(1)
        .says("Nothing was changed");
}
