//! How long a line takes from a provisioner, through the engine, agent and server, to a reader.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::measure::{print_row, rounds, spread};
use crate::server::harness::{Api, Site, text};
use crate::support::{External, Postgres, Scratch, provisioned, shell_until};

const LINES: usize = 300;
const MARK: &str = "printed-at=";
const TARGET_MILLISECONDS: f64 = 150.0;

pub fn to_a_reader() {
    let site = Site::start(&[]);
    measure("SQLite", &site, &site.api);

    Postgres::make_durable();
    let external = Arc::new(External::new());
    let [site, other] = ["local", "none"].map(|driver| {
        let mut site = Site::stopped(Scratch::new(), Some(external.clone()));
        site.set("TFE_RUN_PIPELINE_DRIVER", driver);
        site.resume();
        site
    });
    measure("PostgreSQL, reader on another replica", &site, &other.api);
}

fn measure(name: &str, site: &Site, reader: &Api) {
    let rounds: Vec<_> = (0..rounds()).map(|round| delays(site, reader, round)).collect();
    let [least, p99, most] = spread(rounds.iter().map(|delays| delays[LINES * 99 / 100]));
    let [_, median, _] = spread(rounds.concat());
    print_row(
        &format!("A line from the engine to a log reader, {name}"),
        "",
        &format!("p99 {p99:.0} ms ({least:.0}–{most:.0}), median {median:.0} ms"),
        Some((format!("p99 ≤ {TARGET_MILLISECONDS} ms"), p99 <= TARGET_MILLISECONDS)),
    );
}

/// Each line's delay in milliseconds, sorted.
fn delays(site: &Site, reader: &Api, round: usize) -> Vec<f64> {
    let name = format!("round-{round}");
    // The lines come 10 ms apart, as from a busy apply.
    let script = format!(
        "echo at-the-gate; {}; \
         for n in $(seq {LINES}); do date +{MARK}%s%N; sleep 0.01; done",
        shell_until(&format!("[ -e {} ]", site.gate(&name).display()))
    );
    let project = site.project("terraform", &name, &provisioned("clock", None, &script));
    let mut apply = project.start(&["apply", "-auto-approve"]);
    apply.wait_for("at-the-gate");
    let run = reader.runs(&reader.workspace(&name)).remove(0);
    let url = text(&reader.log_url(&run, "apply"));
    let (mut log, mut delays) = (reader.download(&json!(url)).text, Vec::new());
    site.open_gate(&name);
    while delays.len() < LINES {
        let whole_lines = |log: &str| log.rfind('\n').map_or(0, |end| end + 1);
        let seen = whole_lines(&log);
        let news = reader.download(&json!(format!("{url}?offset={}", log.len()))).is(200).text;
        let now = UNIX_EPOCH.elapsed().unwrap();
        assert!(!news.is_empty(), "the log has ended:\n{log}");
        log += &news;
        let printed = log[seen..whole_lines(&log)].lines().filter_map(printed_at);
        delays.extend(printed.map(|then| (now - then).as_secs_f64() * 1000.0));
    }
    apply.wait().succeeds();
    delays.sort_by(f64::total_cmp);
    delays
}

fn printed_at(line: &str) -> Option<Duration> {
    let digits = line.split_once(MARK)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().map(Duration::from_nanos)
}
