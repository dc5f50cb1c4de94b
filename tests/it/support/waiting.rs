//! How tests wait for an event. Any other sleep stands for time that has to pass, and says why.

use std::time::{Duration, Instant};

/// How long a test waits for something that should happen. It guards against hangs, not slowness.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The pause between checks that start a process, read all of `/proc` or load a busy server.
pub const SLOW_POLL: Duration = Duration::from_millis(250);

/// A shell command that runs until it is killed. The limit only ends one that a failed test leaks.
pub const HANG: &str = "sleep 600";

/// Repeats `check` until it gives a value, for at most [`PATIENCE`]. Tests have to poll where the
/// event is in another process, and no request can be held for it.
pub fn poll<T>(pause: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let value = check();
        if value.is_some() || Instant::now() > deadline {
            return value;
        }
        std::thread::sleep(pause);
    }
}

/// Waits until `check` gives a value, and fails the test if it never does.
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(Duration::from_millis(25), check) else {
        panic!("gave up waiting until {what}")
    };
    value
}

/// [`poll`] for a script: a shell command that returns once `condition` holds. A FIFO would not do,
/// since several scripts may wait for one file, and may begin to after it was made.
pub fn shell_until(condition: &str) -> String {
    format!("until {condition}; do sleep 0.05; done")
}
