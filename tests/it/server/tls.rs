//! The server with a certificate of its own.

use std::net::{TcpListener, TcpStream};

use reqwest::blocking::Client;
use rustix::process::Signal;

use super::harness::*;
use crate::support::{Authority, Launch, Scratch, own_loopback_address};

fn install(site: &Site, [certificate, key]: [String; 2]) {
    site.scratch.write("cert.pem", format!("\u{feff}{}", certificate.replace('\n', "\r\n")));
    site.scratch.write("key.pem", key);
}

/// Whether a new connection gets a certificate that `authority` has signed.
fn is_signed_by(authority: &Authority, hostname: &str) -> bool {
    let root = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
    client.get(format!("https://{hostname}/_health_check")).send().is_ok()
}

#[test]
fn the_cli_and_the_agents_use_tls_and_a_renewal_disturbs_no_apply() {
    let (host, first, second) = (own_loopback_address(), Authority::new(), Authority::new());
    let hostname = TcpListener::bind((&*host, 0)).unwrap().local_addr().unwrap().to_string();
    let mut site = Site::stopped(Scratch::new(), None);
    site.address = format!("http://{host}:1");
    install(&site, first.issue(&host));
    let bundle = site.scratch.write("ca.pem", first.pem() + &second.pem());
    site.set("TFE_HOSTNAME", &hostname);
    site.set("TFE_HTTP_PORT", "0");
    site.set("TFE_TLS_CERT_FILE", "cert.pem");
    site.set("TFE_TLS_KEY_FILE", "key.pem");
    site.set("TFE_TLS_CA_BUNDLE_FILE", bundle.to_str().unwrap());
    site.resume();
    // A client that never speaks delays neither other handshakes nor the server's shutdown.
    let _silent = TcpStream::connect(&hostname).unwrap();

    let plain = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let plain = plain.build().unwrap();
    let get = |path| plain.get(format!("{}{path}", site.address)).send().unwrap();
    assert_eq!(get("/_health_check").status(), 200);
    for path in ["/api/v2/ping?a=b", "/nowhere"] {
        assert_eq!(get(path).headers()["location"], format!("https://{hostname}{path}"));
    }

    let project = site.bare_project("terraform", "app", &site.gated_resource("slow", ""));
    let cloud = std::fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
    project.write("cloud.tf", &cloud.replace("outrider.internal", &hostname));
    project.command(&["init"]).env("SSL_CERT_FILE", &bundle).finish().succeeds();
    let mut apply =
        project.command(&["apply", "-auto-approve"]).env("SSL_CERT_FILE", &bundle).start();
    apply.wait_for("at gate slow");

    let [certificate, key] = second.issue(&host);
    site.scratch.write("cert.pem", &certificate);
    site.server().signal(Signal::HUP);
    site.server().wait_for("keeping the earlier certificate");
    assert!(is_signed_by(&first, &hostname) && !is_signed_by(&second, &hostname));
    install(&site, [certificate, key]);
    site.server().signal(Signal::HUP);
    site.server().wait_for("reloaded the certificate");
    assert!(is_signed_by(&second, &hostname) && !is_signed_by(&first, &hostname));

    site.open_gate("slow");
    apply.wait().succeeds().says("1 added");
    site.server().signal(Signal::TERM);
    site.server().wait().succeeds().never_says("cutting").never_says("not trusted");
}
