//! Starting the server: its directory, its address, and the first admin's token.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use super::harness::*;
use crate::support::{Launch, Scratch};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_first_start_makes_a_private_directory_and_a_ready_cli_configuration() {
    let mut site = Site::without_agents(&[]);
    let (address, token) = (site.address.clone(), site.api.token.clone());

    let api = format!("\"{address}/api/v2/\"");
    let modules = format!("    \"modules.v1\" = \"{address}/api/registry/v1/modules/\"\n");
    let expected = format!(
        "host \"outrider.internal\" {{\n  services = {{\n    \"tfe.v2\"   = {api}\n    \
         \"tfe.v2.1\" = {api}\n    \"tfe.v2.2\" = {api}\n    \"state.v2\" = {api}\n{modules}  }}\n}}\n\n\
         host \"localterraform.com\" {{\n  services = {{\n{modules}  }}\n}}\n\n\
         credentials \"outrider.internal\" {{\n  token = \"{token}\"\n}}\n\n\
         credentials \"localterraform.com\" {{\n  token = \"{token}\"\n}}\n"
    );
    assert_eq!(site.scratch.read("data/cli.tfrc"), expected);
    assert_eq!(mode(&site.data_dir()), 0o700);
    for name in ["cli.tfrc", "outrider.db", "outrider.db-wal"] {
        assert_eq!(mode(&site.data_dir().join(name)), 0o600, "{name}");
        let bytes = fs::read(site.data_dir().join(name)).unwrap();
        assert_eq!(String::from_utf8_lossy(&bytes).contains(&token), name == "cli.tfrc");
    }
    site.api.download(&json!(format!("{address}/_health_check"))).is(200);
    let services =
        site.api.download(&json!(format!("{address}/.well-known/terraform.json"))).json();
    assert_eq!(
        services,
        json!({
            "tfe.v2": "/api/v2/",
            "tfe.v2.1": "/api/v2/",
            "tfe.v2.2": "/api/v2/",
            "state.v2": "/api/v2/",
            "modules.v1": "/api/registry/v1/modules/",
        })
    );

    let export = format!("export TF_CLI_CONFIG_FILE={}/cli.tfrc", site.data_dir().display());
    site.server().signal(Signal::TERM);
    site.server().wait().succeeds().says(&export).never_says(&token);
}

#[test]
fn with_no_settings_the_data_is_kept_in_the_home_directory_whatever_its_name() {
    let scratch = Scratch::new();
    let home = scratch.path("Zoë's home? #1 100%");
    let mut server =
        scratch.outrider().args(["server", "--listen", "127.0.0.1:0"]).env("HOME", &home).start();
    let output = server.wait_for("terraform apply\n");

    let export = output.lines().find(|line| line.contains("export")).unwrap();
    let script = format!("{export}; cat \"$TF_CLI_CONFIG_FILE\"");
    scratch.command("sh").args(["-c", &script]).finish().succeeds().says("credentials");
    assert!(home.join(".outrider/outrider.db-wal").exists());
}

#[test]
fn the_cli_configuration_follows_the_address_and_keeps_its_token() {
    let mut site = Site::without_agents(&[]);
    let token = site.api.token.clone();
    let as_an_editor_saves_it =
        format!("\u{feff}{}", site.scratch.read("data/cli.tfrc").replace('\n', "\r\n"));
    site.scratch.write("data/cli.tfrc", as_an_editor_saves_it);

    site.resume_with(site.server_command().args(["--listen", "127.0.0.1:0"]));

    assert!(site.address.starts_with("http://127.0.0.1:"));
    assert_eq!(site.scratch.read("data/cli.tfrc").matches(&site.address).count(), 6);
    assert_eq!(site.api.token, token);
}

#[test]
fn a_lost_cli_configuration_is_written_again_and_a_reset_revokes_the_old_tokens() {
    let mut site = Site::without_agents(&[]);
    let (first, workspace) = (site.api.clone(), site.api.workspace("app"));

    fs::remove_file(site.data_dir().join("cli.tfrc")).unwrap();
    site.restart();
    assert_ne!(site.api.token, first.token);
    assert_eq!(site.api.workspace("app"), workspace);
    site.api.with_token(&first.token).get("ping").is(204);

    let second = site.api.token.clone();
    site.resume_with(site.server_command().arg("--reset-admin-token"));
    site.api.get("ping").is(204);
    site.api.with_token(&first.token).get("ping").is(401);
    site.api.with_token(&second).get("ping").is(401);
}

#[test]
fn what_stops_a_start_is_named_with_its_remedy() {
    let site = Site::without_agents(&[]);
    let other = |args: &[&str]| {
        let mut command = site.server_command();
        command.env("OUTRIDER_DATA_DIR", "other").env("OUTRIDER_LISTEN", "127.0.0.1:0").args(args);
        command
    };
    other(&["--data-dir", "data"])
        .finish()
        .exits(1)
        .says("another server is using it\nhint: stop that");
    let taken = site.address.trim_start_matches("http://");
    other(&["--listen", taken])
        .finish()
        .exits(1)
        .says("already in use")
        .says("hint: name a free address");
    other(&["--listen", "8080"]).finish().exits(1).says("as HOST:PORT");
    other(&["--data-dir", "user.tfrc"]).finish().exits(1).says("`user.tfrc` as the data directory");
    other(&[])
        .env("OUTRIDER_LEASE", "0s")
        .finish()
        .exits(2)
        .says("such as 90s")
        .says("OUTRIDER_LEASE");
    other(&[])
        .env("OUTRIDER_POOL_TOKEN", "hunter2")
        .finish()
        .exits(1)
        .says("16 or more")
        .never_says("hunter2");

    site.scratch.write("broken/outrider.db", "not a database, but long enough to have a header");
    other(&["--data-dir", "broken"]).finish().exits(1).says("cannot open the database");
    assert!(site.scratch.read("broken/outrider.db").starts_with("not a database"));
}

#[test]
fn a_stop_answers_held_log_reads_so_that_the_cli_asks_again() {
    let mut site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    let path = text(&site.api.log_url(&run, "plan")).replace(&site.address, "");
    let mut reader = BufReader::new(TcpStream::connect(&site.address["http://".len()..]).unwrap());
    // Both requests go in one write, so the first one's answer shows that the second has arrived.
    let requests =
        ["/_health_check", &path].map(|path| format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n"));
    reader.get_mut().write_all(requests.concat().as_bytes()).unwrap();
    reader.by_ref().lines().find(|line| line.as_ref().unwrap() == "OK").unwrap().unwrap();
    site.api.run(&run);

    site.server().signal(Signal::TERM);

    let answer = std::io::read_to_string(reader).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("content-length: 0"), "{answer}");
    site.server().wait().succeeds();
}
