//! Child processes whose output can be awaited, and which never outlive their test.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::poll;

pub trait Launch {
    /// Starts the command, with a pipe for its input.
    fn start(&mut self) -> Running;

    /// Runs the command to its end, with no input.
    #[track_caller]
    fn finish(&mut self) -> Finished {
        let mut running = self.start();
        drop(running.child.stdin.take());
        running.wait()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        // Files, not pipes: a grandchild that keeps them open must not hold the test up.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = self
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", self.get_program()));
        Running { child, stdout, stderr }
    }
}

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output so far, then standard error.
    pub fn output(&self) -> String {
        text_of(&self.stdout) + &text_of(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until the process has printed `text`, and returns all that it has printed.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait_until(&format!("printed {text:?}"), |this| {
            let (running, output) = (this.is_running(), this.output());
            assert!(running || output.contains(text), "ended without {text:?}:\n{output}");
            output.contains(text).then_some(output)
        })
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        let status = self.wait_until("ended", |this| this.child.try_wait().unwrap());
        Finished { status, stdout: text_of(&self.stdout), stderr: text_of(&self.stderr) }
    }

    #[track_caller]
    fn wait_until<T>(&mut self, what: &str, check: impl Fn(&mut Self) -> Option<T>) -> T {
        let Some(value) = poll(Duration::from_millis(10), || check(self)) else {
            panic!("the process never {what}:\n{}", self.output())
        };
        value
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.output());
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.output().contains(text), "{text:?} is not in:\n{}", self.output());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.output().contains(text), "{text:?} is in:\n{}", self.output());
        self
    }
}
