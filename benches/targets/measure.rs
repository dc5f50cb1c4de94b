//! Timing things in turns, and printing the result as Markdown.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A name, and work that does its own untimed set-up and says how long the rest took.
pub type Contender<'a> = (&'a str, &'a dyn Fn() -> Duration);

/// One contender's seconds, round by round.
pub struct Times {
    name: String,
    seconds: Vec<f64>,
}

/// A number that an environment variable may change, for a quicker or a more exact measurement.
pub fn setting(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |number| number.parse().expect(variable))
}

pub fn rounds() -> usize {
    setting("OUTRIDER_BENCH_ROUNDS", 7)
}

/// Times every contender in each round, starting with a different one each time. An extra first
/// round warms the caches, and is not counted.
pub fn in_turns<const N: usize>(rounds: usize, contenders: [Contender; N]) -> [Times; N] {
    let mut all = contenders.map(|(name, _)| Times { name: name.to_owned(), seconds: Vec::new() });
    for round in 0..=rounds {
        for index in (0..N).map(|turn| (turn + round) % N) {
            let seconds = contenders[index].1().as_secs_f64();
            all[index].seconds.extend((round > 0).then_some(seconds));
        }
    }
    all
}

/// The least, the median and the greatest.
pub fn spread(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|index| values[index])
}

impl Times {
    /// Prints the median of the rounds' ratios, with their range.
    pub fn against(&self, baseline: &Times, target: Option<f64>) {
        let ratios = self.seconds.iter().zip(&baseline.seconds).map(|(ours, bare)| ours / bare);
        let [least, ratio, most] = spread(ratios);
        print_row(
            &self.summary(),
            &baseline.summary(),
            &format!("{ratio:.2}× ({least:.2}–{most:.2})"),
            target.map(|target| (format!("≤ {target}×"), ratio <= target)),
        );
    }

    fn summary(&self) -> String {
        let [_, median, _] = spread(self.seconds.iter().copied());
        if median < 0.1 {
            format!("{}: {:.2} ms", self.name, median * 1000.0)
        } else {
            format!("{}: {median:.2} s", self.name)
        }
    }
}

pub fn print_header() {
    println!("| Work | Baseline | Result | Target |\n|---|---|---|---|");
}

/// `target` is its text, and whether it was met.
pub fn print_row(work: &str, baseline: &str, result: &str, target: Option<(String, bool)>) {
    let target =
        target.map_or(
            String::new(),
            |(text, met)| if met { text } else { format!("{text}, **missed**") },
        );
    println!("| {work} | {baseline} | {result} | {target} |");
}

/// From the start of `command` to its exit. It must succeed, and print `proof`.
#[track_caller]
pub fn to_exit(command: &mut Command, proof: &str) -> Duration {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap();
    let elapsed = start.elapsed();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(proof), "{command:?}:\n{text}");
    elapsed
}

/// From the start of `command` until it prints `result`. It must then succeed.
#[track_caller]
pub fn to_line(command: &mut Command, result: &str) -> Duration {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let seen: Vec<_> =
        lines.filter(|line| line.contains(result)).map(|_| start.elapsed()).collect();
    assert!(child.wait().unwrap().success() && !seen.is_empty(), "{command:?}");
    seen[0]
}
