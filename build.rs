//! Puts the commit into `outrider --version`. Outside a checkout, `OUTRIDER_COMMIT` names it.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    println!("cargo::rerun-if-env-changed=OUTRIDER_COMMIT");
    let given = std::env::var("OUTRIDER_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(|| {
        // An unpacked package may lie inside some other repository.
        std::fs::metadata(".git").ok()?;
        // Git adds to this file whenever HEAD moves.
        let log = git(&["rev-parse", "--git-path", "logs/HEAD"])
            .filter(|it| std::fs::metadata(it).is_ok());
        log.inspect(|log| println!("cargo::rerun-if-changed={log}"));
        git(&["rev-parse", "--short=12", "HEAD"])
    });
    let commit = commit.as_deref().unwrap_or("unknown commit");
    println!("cargo::rustc-env=OUTRIDER_BUILD={} ({commit})", env!("CARGO_PKG_VERSION"));
}
