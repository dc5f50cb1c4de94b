//! Lists, on a site and on one ten times its size. A page should cost about the same on both, and a
//! whole list about ten times as much.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::measure::{in_turns, rounds, setting};
use crate::server::harness::{Api, Site};
use crate::storage::Storage;
use crate::support::Postgres;

const WORKSPACES: &str = "organizations/default/workspaces";
/// The default size of a page. Each filter matches this many items, whatever the size of the site.
const PAGE: usize = 20;
/// The size of the pages that `outrider workspace list` asks for.
const LARGEST_PAGE: usize = 100;
const ABOUT_THE_SAME: f64 = 2.0;
const ABOUT_TEN_TIMES: f64 = 15.0;
/// One request is too quick to time, so a round repeats it for this long.
const ROUND: Duration = Duration::from_millis(150);
/// `/proc` counts processor time in ticks of 10 ms, so a round that reads it has to be longer.
const PROCESSOR_ROUND: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(10);

pub fn ten_times_the_rows() {
    let size = setting("OUTRIDER_BENCH_LIST_SIZE", 500);
    assert!(size >= 2 * PAGE, "OUTRIDER_BENCH_LIST_SIZE must be at least {}", 2 * PAGE);
    let fill = |storage| [size, 10 * size].map(|size| Filled::with(storage, size));
    let (sqlite, postgres) = thread::scope(|scope| {
        let postgres = scope.spawn(|| fill(Storage::Postgres));
        (fill(Storage::Sqlite), postgres.join().unwrap())
    });
    Postgres::make_durable();
    print_rows("SQLite", &sqlite);
    print_rows("PostgreSQL", &postgres);
}

fn print_rows(database: &str, [small, large]: &[Filled; 2]) {
    let row = |work: &str, items: &str, target: f64, cost: &dyn Fn(&Filled) -> Duration| {
        let work = format!("{work}, {} {items}, {database}", large.size);
        let baseline = format!("{} {items}", small.size);
        let [ours, baseline] =
            in_turns(rounds(), [(&work, &|| cost(large)), (&baseline, &|| cost(small))]);
        ours.against(&baseline, Some(target));
    };
    for (work, query) in [
        ("One page", ""),
        ("One page by tag", "?search[tags]=rare"),
        ("One page by name", "?search[name]=team-"),
    ] {
        let path = format!("{WORKSPACES}{query}");
        row(work, "workspaces", ABOUT_THE_SAME, &|at| one_page(&at.site.api, &path));
    }
    row("One page for a user with a prefix right", "workspaces", ABOUT_THE_SAME, &|at| {
        one_page(&at.team_member, WORKSPACES)
    });
    row("The whole list", "workspaces", ABOUT_TEN_TIMES, &|at| at.whole_list(WORKSPACES));
    row("Lock and unlock with drift checks on", "workspaces", ABOUT_THE_SAME, &|at| {
        mean_time(|| at.lock_and_unlock())
    });
    // The scheduler of drift checks works after the answer has gone, so only this row shows it.
    row("The server's processor time for that", "workspaces", ABOUT_THE_SAME, &|at| {
        let before = at.processor_time();
        let repeats = repeat_for(PROCESSOR_ROUND, || at.lock_and_unlock());
        (at.processor_time() - before) / repeats
    });

    for (work, query) in [("One page", ""), ("One page by status", "?filter[status]=errored")] {
        row(work, "runs", ABOUT_THE_SAME, &|at| {
            one_page(&at.site.api, &format!("{}{query}", at.history))
        });
    }
    row("The whole list", "runs", ABOUT_TEN_TIMES, &|at| at.whole_list(&at.history));
}

/// A site with `size` workspaces, one of which has `size` runs.
struct Filled {
    site: Site,
    size: usize,
    server_pid: u32,
    /// A user who may read only the workspaces named `team-*`.
    team_member: Api,
    /// The path of the list of runs.
    history: String,
    /// The id of the workspace that has drift checks on.
    checked: String,
}

impl Filled {
    fn with(storage: Storage, size: usize) -> Self {
        let mut site = storage.start();
        let [busy, checked] = ["busy", "checked"].map(|name| site.api.workspace(name));
        thread::scope(|scope| {
            scope.spawn(|| add_workspaces(&site.api, size - 2));
            add_runs(&site, &busy, size);
        });
        site.api
            .update(&format!("workspaces/{checked}"), json!({"assessments-enabled": true}))
            .is(200);
        if let Some(external) = &site.external {
            // A database that has grown over time has statistics, which its planner relies on.
            external.database.sql("VACUUM ANALYZE");
        }
        Self {
            size,
            server_pid: site.server().pid(),
            team_member: site.api.user("member", json!({"team-*": "read"})),
            history: format!("workspaces/{busy}/runs"),
            checked,
            site,
        }
    }

    fn whole_list(&self, path: &str) -> Duration {
        mean_time(|| {
            let (mut next, mut count) = (Some(1), 0);
            while let Some(number) = next {
                let path = format!("{path}?page[size]={LARGEST_PAGE}&page[number]={number}");
                let page = self.site.api.get(&path).is(200).json();
                count += page["data"].as_array().unwrap().len();
                next = page["meta"]["pagination"]["next-page"].as_u64();
            }
            assert_eq!(count, self.size);
        })
    }

    fn lock_and_unlock(&self) {
        self.site.api.locking(&self.checked, "lock").is(200);
        self.site.api.locking(&self.checked, "unlock").is(200);
    }

    /// The server's user and system time so far, which are fields 14 and 15 of its `stat`.
    fn processor_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.server_pid)).unwrap();
        let from_third_field = stat.rsplit_once(") ").unwrap().1.split(' ');
        from_third_field.skip(11).take(2).map(|ticks| TICK * ticks.parse::<u32>().unwrap()).sum()
    }
}

/// A page of them is named `team-*` and tagged `rare`, and sorts after all the others.
fn add_workspaces(api: &Api, count: usize) {
    for index in 0..count {
        let (prefix, tag) = if index < PAGE { ("team", "rare") } else { ("app", "common") };
        api.create(WORKSPACES, json!({"name": format!("{prefix}-{index}"), "tag-names": [tag]}))
            .is(201);
    }
}

/// The oldest page of them has failed, and the others are canceled.
fn add_runs(site: &Site, workspace: &str, count: usize) {
    let request = site.api.run_request(workspace, b"the archive", json!({}));
    for index in 0..count {
        let run = site.api.post("runs", request.clone()).is(201).id();
        if index < PAGE {
            site.pool_agent().claim(&run, "plan").report("errored", None, json!({})).is(200);
        } else {
            site.api.act(&run, "cancel").is(202);
        }
    }
}

fn one_page(api: &Api, path: &str) -> Duration {
    assert_eq!(api.get(path).is(200).json()["data"].as_array().unwrap().len(), PAGE, "{path}");
    mean_time(|| drop(api.get(path).is(200)))
}

fn mean_time(work: impl Fn()) -> Duration {
    let start = Instant::now();
    let repeats = repeat_for(ROUND, work);
    start.elapsed() / repeats
}

/// Returns how often `work` was done, which is at least once.
fn repeat_for(period: Duration, work: impl Fn()) -> u32 {
    let (start, mut repeats) = (Instant::now(), 0);
    while start.elapsed() < period {
        work();
        repeats += 1;
    }
    repeats
}
