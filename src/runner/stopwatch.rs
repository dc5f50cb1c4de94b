//! Where a job's time went, for the last line of its log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Times a job's stages. Each lasts until the next begins.
pub struct Stopwatch {
    begun: Mutex<Vec<(&'static str, Instant)>>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { begun: Mutex::new(vec![("set-up", Instant::now())]) }
    }

    pub fn begin(&self, stage: &'static str) {
        self.begun.lock().push((stage, Instant::now()));
    }

    pub fn report(&self) -> String {
        report(&self.begun.lock(), Instant::now())
    }
}

fn report(begun: &[(&str, Instant)], end: Instant) -> String {
    let ends = begun.iter().skip(1).map(|&(_, start)| start).chain([end]);
    let mut stages: Vec<(&str, Duration)> = Vec::new();
    for (&(stage, start), end) in begun.iter().zip(ends) {
        match stages.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, spent)) => *spent += end - start,
            None => stages.push((stage, end - start)),
        }
    }
    let seconds = |spent: Duration| format!("{:.2}s", spent.as_secs_f64());
    let parts: Vec<_> =
        stages.iter().map(|&(stage, spent)| format!("{stage} {}", seconds(spent))).collect();
    format!("Time: {} ({})", seconds(stages.iter().map(|(_, spent)| spent).sum()), parts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_that_comes_twice_is_named_once() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let begun = [("set-up", at(0)), ("hooks", at(50)), ("plan", at(150)), ("hooks", at(2150))];
        assert_eq!(report(&begun, at(2400)), "Time: 2.40s (set-up 0.05s, hooks 0.35s, plan 2.00s)");
    }
}
