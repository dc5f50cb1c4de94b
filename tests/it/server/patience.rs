//! The server's limits on wrong tokens, slow senders and held reads.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::harness::*;

#[test]
fn guessing_is_logged_and_throttled_and_locks_no_valid_token_out() {
    let mut site = Site::without_agents(&[]);
    let guess = |index: u32| site.api.with_token(&format!("a-guess-{index}")).get("ping");
    let visitor = Visitor::new(&site.address);
    let sign_in = || visitor.post("app/sign-in", &[("token", "a-guess")]);
    let register = |ticket| Agent::new(&site.address, ticket).register();
    sign_in().is(401);
    register("a-guessed-ticket").is(401);
    for index in 2..60 {
        guess(index).is(401);
    }

    guess(60).is(429).says("a valid one still gets in");
    sign_in().is(429);
    register("another-guessed-ticket").is(429);
    // Whoever repeats a token that was revoked is still told so.
    guess(2).is(401);
    site.api.get("ping").is(204);
    Visitor::signed_in(&site.address, &site.api.token);
    site.pool_agent().poll(0).is(204);

    let log = site.server().wait_for("throttling");
    let lines: Vec<_> = log.lines().filter(|line| line.contains("wrong token")).collect();
    assert!(lines.len() == 2 && lines.iter().all(|line| line.contains("address=127.")), "{log}");
    assert!(lines[0].contains("/app/sign-in") && !log.contains("a-guess"), "{log}");
}

#[test]
fn one_wrong_token_is_throttled_if_it_comes_often() {
    let mut site = Site::without_agents(&[]);
    let revoked = site.api.with_token("revoked");
    // The count starts afresh each minute, so on a slow machine it takes more tries.
    let status = |_: &u32| revoked.get("ping").status == 401;
    let refused = (0..5000).take_while(status).count();
    assert!(refused >= 600, "{refused}");
    site.server().wait_for("throttling");
    site.api.get("ping").is(204);
}

#[test]
fn a_dripping_body_is_refused_and_a_log_read_ends_before_a_proxy_would_cut_it() {
    let site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({}));
    let mut stream = TcpStream::connect(site.address.trim_start_matches("http://")).unwrap();
    let head = "POST /app/sign-in HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n";
    stream.write_all(head.as_bytes()).unwrap();
    stream.set_read_timeout(Some(Duration::from_millis(700))).unwrap();

    thread::scope(|scope| {
        scope.spawn(|| {
            let log = site.api.http.get(text(&site.api.log_url(&run, "apply")));
            assert_eq!(Reply::to(log.timeout(Duration::from_secs(29))).is(200).text, "");
        });
        let mut status = [0; 12];
        while stream.read_exact(&mut status).is_err() {
            stream.write_all(b"x").unwrap();
        }
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 408");
    });
}
