//! A dispatcher that panics. No input is known to cause that, so the server runs in this process,
//! with a launcher that does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use clap::Parser;
use outrider::checks::Finding;
use outrider::dispatch::{Admission, Child, Condition, Fleets, LaunchError, Launcher, OpenJob};
use outrider::protocol::Secret;
use outrider::server::*;
use tokio::sync::Notify;

use crate::support::{Scratch, eventually, http};

/// Counts how often a dispatcher has begun to use it, and panics the first time.
#[derive(Default)]
struct PanicsOnce(AtomicUsize);

#[async_trait]
impl Launcher for PanicsOnce {
    async fn check(&self) -> Vec<Finding> {
        assert!(self.0.fetch_add(1, Ordering::SeqCst) > 0, "a private cause");
        Vec::new()
    }

    async fn children(&self) -> Result<Vec<Child>, LaunchError> {
        Ok(Vec::new())
    }

    async fn watch(&self, _: &Notify) {
        std::future::pending().await
    }

    async fn launch(&self, _: &OpenJob, _: &Secret) -> Result<String, LaunchError> {
        unreachable!("no job is queued")
    }

    async fn inspect(&self, _: &str) -> Result<Condition, LaunchError> {
        unreachable!("there is no child")
    }

    async fn stop(&self, _: &str) -> Result<(), LaunchError> {
        unreachable!("there is no child")
    }

    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        unreachable!("no job is queued")
    }
}

#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    deadlines: Deadlines,
    #[command(flatten)]
    retention: Retention,
}

#[test]
fn a_dispatcher_that_panics_is_started_again_and_fails_the_health_check_for_a_while() {
    let (scratch, launcher) = (Scratch::new(), Arc::new(PanicsOnce::default()));
    let storage = Storage {
        database: Database::Sqlite(scratch.path("data/outrider.db")),
        objects: Objects::Disk(scratch.path("data/blobs")),
        password: Password::KeyFile(scratch.path("data/encryption.key")),
        deletion_delay: Duration::ZERO,
    };
    let Defaults { deadlines, retention } = Defaults::parse_from(["server"]);
    let settings = Settings {
        deadlines,
        retention,
        start_timeout: Duration::from_secs(60),
        public_address: None,
        agent_address: None,
        pool_token: None,
        drift_checks: 0,
        network: Default::default(),
    };
    let fleets = Fleets { local: Some(launcher.clone()), ..Fleets::idle() };
    let data_dir = DataDir::claim(&scratch.path("data"), &storage).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(Server::open(data_dir, storage, settings, fleets)).unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/_health_check", listener.local_addr().unwrap());
    let asking = runtime.spawn_blocking(move || {
        let client = http();
        let answer = |status: u16| {
            let answer =
                || Some(client.get(&url).send().unwrap()).filter(|it| it.status() == status);
            eventually(&format!("the health check gives {status}"), answer).text().unwrap()
        };
        [503, 200].map(answer)
    });

    let mut answers = None;
    let ports = Ports { http: listener, https: None, metrics: None };
    drop(runtime.block_on(server.serve(ports, async { answers = asking.await.ok() })));

    let [unwell, _] = answers.unwrap();
    assert!(unwell.contains("`dispatcher` has failed") && !unwell.contains("private"), "{unwell}");
    assert_eq!(launcher.0.load(Ordering::SeqCst), 2);
}
