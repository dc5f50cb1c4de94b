//! Each command of the second day, during an apply, while a client must see no failure.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::Certificate;
use reqwest::blocking::Client;
use serde_json::json;

use super::*;
use crate::support::{Finished, PATIENCE, Running, Scratch, provisioned, shell_until};

/// In the agents' host volume, as a container sees it.
const GATES: &str = "/var/lib/outrider/agent/gates";

/// Reads and writes in turn until `is_done`. Returns the number of requests, and those that failed.
fn keep_asking(site: &Site, scratch: &Scratch, is_done: &AtomicBool) -> (usize, Vec<String>) {
    let authorities = ["tls/ca.pem", "next/ca.pem"]
        .map(|file| Certificate::from_pem(scratch.read(file).as_bytes()).unwrap());
    let client = Client::builder().no_proxy().tls_certs_only(authorities).timeout(PATIENCE);
    // A proxy may close an idle connection at any time, which is no failure of a request.
    let client = client.pool_max_idle_per_host(0).build().unwrap();
    let url = format!("{}/api/v2/organizations/default/workspaces", site.address);
    let (mut count, mut failures) = (0, Vec::new());
    while !is_done.load(Ordering::Relaxed) {
        let change = json!({"data": {"attributes": {"description": count.to_string()}}});
        for request in [client.get(&url), client.patch(format!("{url}/quiet")).json(&change)] {
            let answer = request
                .bearer_auth(&site.token)
                .send()
                .and_then(|it| it.error_for_status()?.text());
            failures
                .extend(answer.err().map(|error| format!("{} {error:?}", jiff::Timestamp::now())));
            count += 1;
        }
        // This is the loop's pace.
        std::thread::sleep(Duration::from_millis(100));
    }
    (count, failures)
}

struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Day<'a> {
    cluster: &'a Cluster,
    site: &'a Site<'a>,
}

impl Day<'_> {
    #[track_caller]
    fn run(&self, arguments: &str) -> Finished {
        eprintln!("{} outrider {arguments}", jiff::Timestamp::now());
        self.cluster.outrider(arguments).finish()
    }

    /// Starts an apply, and returns once it waits at its gate.
    fn hold_an_apply(&self, name: &str) -> Running {
        let wait =
            format!("echo at-the-$((1))-gate; {}", shell_until(&format!("[ -e {GATES}/{name} ]")));
        let mut apply = self
            .site
            .workspace("terraform", name, &provisioned("slow", None, &wait))
            .start("apply -auto-approve");
        apply.wait_for("at-the-1-gate");
        apply
    }

    fn release(&self, name: &str, mut apply: Running) {
        self.cluster.scratch.write(&format!("agent/gates/{name}"), "");
        let apply = apply.wait().succeeds().says("1 added");
        assert_eq!(apply.output().matches("at-the-1-gate").count(), 1, "{}", apply.output());
    }

    fn change_settings(&self) {
        let (cluster, before) = (self.cluster, tasks(self.cluster));
        let values = shown(cluster);
        cluster.scratch.write("mistyped", "mistyped\n");
        let refusal = self.run("site secret TFE_DATABASE_PASSWORD --file mistyped").exits(1);
        refusal.says("correct TFE_DATABASE_USER").says("Nothing was changed");

        // No check sees these two. One stops the new servers, and the other every run.
        let taken = self.site.address.rsplit(':').next().unwrap();
        let failure = self.run(&format!("site set TFE_METRICS_HTTP_PORT={taken}")).exits(1);
        failure
            .says("outrider-server does not start")
            .says("cannot listen")
            .says("was rolled back");
        let failure = self.run("site set pool.default.settings.OUTRIDER_ENGINE=tofu").exits(1);
        failure.says("the canary failed").says("was rolled back");
        assert_eq!((tasks(cluster), shown(cluster)), (before.clone(), values));
        assert_eq!(secret(cluster, "TFE_DATABASE_PASSWORD"), POSTGRES_PASSWORD);

        self.run("site set pool.default.max_agents=7 OUTRIDER_LEASE=2m").succeeds();
        assert_eq!(
            self.site.get("agent-pools/apool-default")["data"]["attributes"]["max-agents"],
            7
        );
        assert_eq!(
            tasks(cluster).iter().filter(|task| before.contains(task)).count(),
            1,
            "only the proxy stays"
        );
        self.run("install site.hcl")
            .exits(1)
            .says("would undo what a later command did to pool.default.max_agents");
    }

    fn upgrade(&self, image: &Image) {
        self.run(&format!("upgrade --image {}", image.0)).succeeds();
        let agents = self.cluster.get(&format!("job/outrider-agent?namespace={AGENTS}"));
        assert_eq!(agents["Meta"]["TFE_RUN_PIPELINE_IMAGE"], image.0);
        let task = &agents["TaskGroups"][0]["Tasks"][0];
        assert!(task["Driver"] == "docker" && task["Env"]["OUTRIDER_CA_FILE"] != "", "{task}");
    }

    fn add_a_pool(&self) {
        self.run("site add-pool dev max_agents=2 network_mode=host")
            .succeeds()
            .says("pool dev: a canary reached");
        let check =
            self.run("check").succeeds().says("pool default: a canary").says("pool dev: a canary");
        check
            .says("unprivileged user 65534")
            .says("Rescue directory: /var/lib/outrider/agent/rescue");
    }

    fn scrape(&self) {
        let replicas = self.cluster.list("service/outrider-metrics?namespace=outrider");
        assert_eq!(replicas.len(), 2);
        for replica in replicas {
            let url = format!("http://{}:{}/metrics", text(&replica["Address"]), replica["Port"]);
            let metrics = crate::support::http().get(url).send().unwrap().text().unwrap();
            assert!(metrics.contains("outrider_blob_store_up 1"), "{metrics}");
        }
    }

    /// The agent at work trusts only the old CA, so the command has to wait for it.
    fn rotate_the_ca(&self, apply: Running) {
        self.run("site certificate next/server.pem next/server.key")
            .exits(1)
            .says("is not trusted");
        self.run("site certificate tls/client.pem tls/client.key --no-canary").succeeds();
        let rotation = "site certificate next/server.pem next/server.key --ca next/ca.pem";
        let mut rotation = self.cluster.outrider(rotation).start();
        rotation.wait_for("trust only the old CAs");
        self.run("site set OUTRIDER_LEASE=3m")
            .exits(1)
            .says("another command is changing this site");
        self.release("first", apply);
        rotation.wait().succeeds();
        assert_eq!(
            self.run("site ca").stdout,
            self.cluster.scratch.read("next/ca.pem").replace('\r', "")
        );
    }

    fn restore(&self) {
        let apply = self.hold_an_apply("second");
        let mut restore =
            self.cluster.outrider("restore site.tar --yes --keep replaced.tar").start();
        restore.wait_for("Waiting for the applies");
        self.cluster.scratch.write("agent/gates/second", "");
        restore.wait().succeeds();
        // Its run is gone with the restore, perhaps before its CLI has seen the end.
        drop(apply);
        let listed = |arguments: &str| {
            let mut command = self.cluster.scratch.outrider();
            command.env("TFE_ADDRESS", &self.site.address).env("TFE_TOKEN", &self.site.token);
            command
                .env("OUTRIDER_CA_FILE", "next/ca.pem")
                .args(arguments.split(' '))
                .finish()
                .succeeds()
        };
        listed("workspace list").says("first").never_says("second");
        listed("workspace show first").says("restored from a backup");
        self.run("restore replaced.tar --yes --keep again.tar").succeeds();
        listed("state pull -w second").says("\"slow\"");
    }
}

#[test]
fn no_command_fails_a_request_or_an_apply_needs_docker() {
    let (image, external) = (Image::shipped(&Scratch::new()), External::new());
    let next_image = image.retagged();
    let cluster = Cluster::start(Options { docker: true, ..Options::production() });
    let scratch = &*cluster.scratch;
    scratch.shared_dir("agent/gates");
    write_certificates(scratch, "tls");
    write_certificates(scratch, "next");
    scratch.write("tls/next-ca.pem", scratch.read("next/ca.pem"));
    let hostname = format!("localhost:{}", free_port());
    let rest = format!(
        "image = {0:?}\nproxy {{ image = {0:?} }}\npool \"default\" {{\n network_mode = \"host\"\n settings {{ OUTRIDER_ALLOW_READ = {GATES:?} }}\n}}\n",
        image.0
    );
    scratch.write("site.hcl", with_tls(&hostname) + &with_storage(&external) + &rest);
    let installed = cluster.outrider("install site.hcl").envs(SECRETS).finish().succeeds();
    installed
        .says(&format!("terraform login {hostname}"))
        .says("the runs' user owns")
        .never_says(POSTGRES_PASSWORD);

    let token = secret(&cluster, "OUTRIDER_ADMIN_TOKEN");
    let mut site = Site::with_tls(scratch, &hostname, &token);
    site.workspace("terraform", "quiet", "");
    let is_done = AtomicBool::new(false);
    let (count, failures) = std::thread::scope(|threads| {
        let asking = threads.spawn(|| keep_asking(&site, scratch, &is_done));
        let ending = Ending(&is_done);
        let day = Day { cluster: &cluster, site: &site };
        let apply = day.hold_an_apply("first");
        day.change_settings();
        day.upgrade(&next_image);
        day.add_a_pool();
        day.scrape();
        day.run("backup site.tar").succeeds();
        day.rotate_the_ca(apply);
        day.restore();
        drop(ending);
        asking.join().unwrap()
    });
    assert!(count > 100 && failures.is_empty(), "of {count} requests: {failures:#?}");

    scratch.write("tls/ca.pem", scratch.read("next/ca.pem"));
    site = Site::with_tls(scratch, &hostname, &token);
    site.assert_every_run_has_ended();
    let logs = cluster.logs("outrider");
    assert!(
        ![&*token, POSTGRES_PASSWORD, "GET /"].iter().any(|secret| logs.contains(secret)),
        "{logs}"
    );
}
