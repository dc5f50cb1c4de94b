//! The benchmark (`docs/performance.md`). Run it with `scripts/bench [ROW...]`.

mod agent_process;
mod aws;
mod by_hand;
mod checkpoints;
mod cli_floor;
mod http_backend;
mod large_state;
mod lists;
mod load;
mod log_latency;
mod measure;
mod memory;
mod processes;
mod pull_requests;
mod storage;

// The tests' harnesses, of which a benchmark needs only a part.
#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

#[allow(dead_code, unused_imports)]
#[path = "../../tests/it"]
mod harnesses {
    pub mod agent {
        pub mod other_plane;
    }
    pub mod nomad {
        pub mod harness;
    }
    pub mod server {
        pub mod harness;
    }
}
use harnesses::{agent, nomad, server};

use std::process::ExitCode;

const ROWS: &[(&str, fn())] = &[
    ("agent", agent_process::plan_job),
    ("files", agent_process::many_files),
    ("aws-run", aws::dry_run),
    ("aws-network", aws::under_network_rules),
    ("aws-cold", aws::on_a_cold_node),
    ("aws-nomad", aws::through_nomad),
    ("cli", cli_floor::plan_through_nomad),
    ("git", pull_requests::webhook_to_plan),
    ("checkpoints", checkpoints::thousand_resources),
    ("large-state", large_state::plan_and_apply),
    // Before the rows that make PostgreSQL flush its commits, which would slow the filling down.
    ("lists", lists::ten_times_the_rows),
    ("log", log_latency::to_a_reader),
    ("memory", memory::peaks),
    ("load", load::many_runs),
];

fn main() -> ExitCode {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names: Vec<_> = ROWS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = asked.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("error: there is no row `{unknown}`\nhint: choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    measure::print_header();
    for (name, row) in ROWS {
        if asked.is_empty() || asked.iter().any(|asked| asked == name) {
            row();
        }
    }
    ExitCode::SUCCESS
}
