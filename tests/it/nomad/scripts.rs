//! `scripts/demo` and `scripts/tools`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use sha2::{Digest, Sha256};

use super::harness::*;
use crate::support::{
    Finished, Launch, NOBODY, Scratch, binary, eventually, repository, tool, tools,
};

fn demo(scratch: &Scratch, checkout: &Path) -> Command {
    let mut demo = scratch.command(checkout.join("scripts/demo"));
    demo.env("OUTRIDER_TEST_BINARY", binary()).env("OUTRIDER_TOOLS", tools());
    demo.process_group(0);
    demo
}

#[track_caller]
fn leaves_nothing_behind(scratch: &Scratch, demo: Finished) {
    let (_, rest) = demo.stdout.split_once("Everything is kept in ").unwrap();
    let dir = Path::new(rest.split(' ').next().unwrap());
    assert!(!dir.exists() && mounts_under(dir).is_empty(), "{}", demo.output());
    let home = [format!("HOME={}", scratch.path("home").display())];
    eventually("no process is left", || processes_marked(&home).is_empty().then_some(()));
}

#[test]
fn the_demo_applies_on_nomad_and_shows_the_children() {
    let scratch = Scratch::new();
    let demo = demo(&scratch, repository()).finish().succeeds();
    let demo = demo.says("Apply complete!").says(".plan.job-").says(".apply.job-");
    leaves_nothing_behind(&scratch, demo.never_says("local processes"));
}

#[test]
fn the_demo_tears_down_on_ctrl_c() {
    let scratch = Scratch::new();
    let mut demo = demo(&scratch, repository()).start();
    demo.wait_for("Waiting for the plan to start");
    kill_process_group(Pid::from_raw(demo.pid() as i32).unwrap(), Signal::INT).unwrap();
    leaves_nothing_behind(&scratch, demo.wait().exits(130).says("Tearing down"));
}

#[test]
fn without_root_the_demo_uses_local_processes() {
    // The checkout may be closed to other users.
    let scratch = Scratch::new();
    let checkout = scratch.shared_dir("checkout");
    let (programs, outrider) = (scratch.shared_dir("checkout/bin"), checkout.join("outrider"));
    scratch.shared_dir("checkout/plugins");
    scratch.shared_dir("home");
    let mut copy = scratch.command("cp");
    copy.current_dir(repository()).args(["-r", "scripts", "examples"]).arg(&checkout);
    copy.finish().succeeds();
    fs::copy(binary(), &outrider).unwrap();
    fs::copy(tool("terraform"), programs.join("terraform")).unwrap();

    let mut demo = demo(&scratch, &checkout);
    demo.env("OUTRIDER_TEST_BINARY", outrider).env("OUTRIDER_TOOLS", &checkout);
    let demo = demo.env("PATH", "/usr/bin:/bin").uid(NOBODY).gid(NOBODY).finish().succeeds();
    leaves_nothing_behind(&scratch, demo.says("will be local processes").says("Apply complete!"));
}

/// Serves `archive` at any path, and returns the origin.
fn serve(archive: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", archive.len());
            let _ = stream.write_all(&[head.as_bytes(), &archive].concat());
        }
    });
    origin
}

fn zipped(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default();
    archive.start_file(name, stored.compression_method(zip::CompressionMethod::Stored)).unwrap();
    archive.write_all(content).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn tools_come_from_path_or_from_an_archive_with_the_pinned_checksum() {
    let scratch = Scratch::new();
    // A PATH with the system's programs, but no conda and none of the tools.
    let path = scratch.shared_dir("path");
    for entry in ["/usr/bin", "/bin"].iter().flat_map(|dir| fs::read_dir(dir).unwrap().flatten()) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !["conda", "mamba", "micromamba", "shellcheck", "tofu"].contains(&&*name) {
            let _ = symlink(entry.path(), path.join(name));
        }
    }
    symlink(tool("tofu"), path.join("tofu")).unwrap();
    scratch.write_script("path/shellcheck", "echo 'a shim for version 9.9.9'");
    let script =
        scratch.write("scripts/tools", fs::read(repository().join("scripts/tools")).unwrap());
    let install = |names: &str| {
        scratch.command("/bin/bash").arg(&script).args(names.split(' ')).env("PATH", &path).finish()
    };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let release = |name: &str, archive: Vec<u8>| {
        let sum = hex::encode(Sha256::digest(&archive));
        format!("{name} {arch} {sum} {}/{name}_1.2.3_linux_{arch}.zip\n", serve(archive))
    };
    let shellcheck = zipped("shellcheck", &fs::read(tool("shellcheck")).unwrap());
    let tampered = serve(zipped("terraform-provider-null_v1.2.3", b"tampered"));
    let releases = [
        release("shellcheck", shellcheck),
        release("random", zipped("terraform-provider-random", b"provider")),
        format!("null {arch} {} {tampered}/null_1.2.3.zip\n", "0".repeat(64)),
    ];
    scratch.write("scripts/releases.txt", releases.concat());

    install("tofu shellcheck random").succeeds().says("/path/tofu").says("shellcheck_1.2.3");
    scratch.command(scratch.path(".tools/bin/shellcheck")).arg("-V").finish().says("ShellCheck");
    for registry in ["registry.terraform.io", "registry.opentofu.org"] {
        let dir = format!(".tools/plugins/{registry}/hashicorp/random/1.2.3/linux_{arch}");
        assert_eq!(scratch.read(&format!("{dir}/terraform-provider-random_v1.2.3")), "provider");
    }
    assert_eq!(install("tofu shellcheck random").succeeds().output(), "");

    install("null").exits(1).says("does not have the SHA-256");
    assert!(!scratch.path(".tools/plugins/registry.terraform.io/hashicorp/null").exists());
    install("nomda").exits(1).says("there is no tool named 'nomda'");
}
