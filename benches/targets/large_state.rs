//! A plan and its apply on a large state, against Terraform with an `http` backend.

use std::process::Command;
use std::time::Duration;

use bytes::Bytes;

use crate::by_hand::{ByHand, INIT};
use crate::http_backend::HttpBackend;
use crate::measure::{in_turns, print_row, rounds, to_exit};
use crate::processes::{descendants, status};
use crate::support::*;

const MAX_TIME: f64 = 1.2;
const MAX_MEMORY: f64 = 1.3;

/// Each of these takes 10 kB of state, since its input is its output too. They and the new
/// resources cost the engine little else, so the ratio shows what handling the state costs.
fn existing(megabytes: usize) -> String {
    let (count, input) = (megabytes * 100, r#"format("%04800d", count.index)"#);
    format!("resource \"terraform_data\" \"existing\" {{\ncount = {count}\ninput = {input}\n}}\n")
}

pub fn plan_and_apply() {
    for megabytes in [2, 20] {
        let backend = HttpBackend::with(Bytes::new());
        ByHand::with(&backend.under(&existing(megabytes)))
            .time(&[INIT, ("apply -auto-approve", "Apply complete")]);
        for changes in [20, 200] {
            let new = format!(
                "resource \"random_id\" \"new\" {{\ncount = {changes}\nbyte_length = 8\n}}\n"
            );
            compare(&(existing(megabytes) + &new), &backend.state(), changes);
        }
    }
}

fn compare(configuration: &str, state: &Bytes, changes: usize) {
    let (planned, applied) = (format!("{changes} to add"), format!("{changes} added"));
    let steps = [INIT, ("plan -out=saved", &planned), ("apply saved", &applied)];
    let folder = || {
        let folder = Folder::with(configuration);
        folder.write("app/terraform.tfstate", state);
        folder
    };
    let by_hand = || {
        let backend = HttpBackend::with(state.clone());
        (ByHand::with(&backend.under(configuration)), backend)
    };
    let work = format!("{:.0} MB of state, {changes} new resources", state.len() as f64 / 1e6);
    let baseline = "`init`, `plan -out`, `apply`, `http` backend";
    let [ours, bare] = in_turns(
        rounds(),
        [
            (&format!("`outrider run --apply`, {work}"), &|| {
                to_exit(&mut folder().apply(), &applied)
            }),
            (baseline, &|| by_hand().0.time(&steps)),
        ],
    );
    ours.against(&bare, Some(MAX_TIME));

    let ours = engine_peak(&mut folder().apply());
    let (bare, _backend) = by_hand();
    let peaks = steps.map(|(arguments, _)| engine_peak(&mut bare.command(arguments)));
    let bare = peaks.into_iter().fold(0.0, f64::max);
    print_row(
        &format!("The engine's peak memory in that: {ours:.0} MiB"),
        &format!("the same: {bare:.0} MiB"),
        &format!("{:.2}×", ours / bare),
        Some((format!("≤ {MAX_MEMORY}×"), ours / bare <= MAX_MEMORY)),
    );
}

/// The highest `VmHWM` of any `terraform` that `command` is or starts, in MiB.
fn engine_peak(command: &mut Command) -> f64 {
    let (mut running, mut peak) = (command.start(), None);
    let is_engine = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "terraform\n")
    };
    while running.is_running() {
        let engines = descendants(running.pid()).into_iter().filter(is_engine);
        peak = peak.max(engines.filter_map(|pid| status(pid, "VmHWM:")).max());
        std::thread::sleep(Duration::from_millis(5));
    }
    running.wait().succeeds();
    f64::from(peak.unwrap_or_default()) / 1024.0
}
