//! The start-up checks, and `outrider check`. Those of Nomad are tested beside Nomad.

use std::process::Command;

use rcgen::{CertificateParams, date_time_ymd};

use crate::support::*;

const HOST: &str = "outrider.test";

fn outrider(scratch: &Scratch, command: &str, settings: &[(&str, &str)]) -> Command {
    let mut outrider = scratch.outrider();
    outrider.args([command, "--data-dir", "data", "--listen", "127.0.0.1:0"]);
    outrider.envs(settings.iter().copied());
    outrider
}

fn tls_settings(scratch: &Scratch, [certificate, key]: [String; 2]) -> [(&str, &str); 4] {
    scratch.write("cert.pem", certificate);
    scratch.write("key.pem", key);
    [
        ("TFE_HOSTNAME", HOST),
        ("TFE_HTTPS_PORT", "0"),
        ("TFE_TLS_CERT_FILE", "cert.pem"),
        ("TFE_TLS_KEY_FILE", "key.pem"),
    ]
}

#[test]
fn every_failure_is_listed_at_once_with_its_remedy_and_no_secret() {
    let (scratch, authority, external) = (Scratch::new(), Authority::new(), External::new());
    let mut expired = CertificateParams::new(["another.test".to_owned()]).unwrap();
    expired.not_after = date_time_ymd(2020, 1, 1);
    let ([certificate, _], [_, other_key]) = (authority.sign(expired), authority.issue(HOST));
    let tls = tls_settings(&scratch, [certificate, other_key]);
    for command in ["check", "server"] {
        let mut found = outrider(&scratch, command, &tls)
            .envs(external.settings())
            .env("TFE_DATABASE_PASSWORD", "hunter2")
            .env("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", "hunter2")
            .env("OUTRIDER_ADMIN_TOKEN", "hunter2")
            .finish()
            .exits(1)
            .never_says("hunter2");
        for failure in [
            "does not go with the key",
            "does not serve outrider.test",
            "is valid only from",
            "correct TFE_DATABASE_USER and TFE_DATABASE_PASSWORD",
            "cannot use the bucket",
            "OUTRIDER_ADMIN_TOKEN is not 16 or more",
        ] {
            found = found.says(failure);
        }
        assert_eq!(found.output().matches("hint: ").count(), 6, "{}", found.output());
    }
}

#[test]
fn storage_is_reached_over_tls_with_a_private_ca_and_a_check_changes_nothing() {
    let (scratch, authority, external) = (Scratch::new(), Authority::new(), External::new());
    let tls = tls_settings(&scratch, authority.issue(HOST));
    let check = |bundle: String| {
        outrider(&scratch, "check", &tls)
            .envs(external.settings())
            .env("TFE_DATABASE_PARAMETERS", "sslmode=verify-full")
            .env("TFE_OBJECT_STORAGE_S3_ENDPOINT", format!("https://{}:{S3_TLS_PORT}", S3.host))
            .env("TFE_TLS_CA_BUNDLE_FILE", scratch.write("ca.pem", bundle))
            .env("TFE_OPERATIONAL_MODE", "active-active")
            .finish()
    };
    check([authority.pem(), POSTGRES.ca_pem(), S3.ca_pem()].concat())
        .succeeds()
        .says("the certificate serves outrider.test")
        .says("sandbox: Landlock")
        .never_says("warning");
    check(Authority::new().pem())
        .exits(1)
        .says("is not trusted here")
        .says("cannot open the PostgreSQL database")
        .says("cannot use the bucket");

    assert!(!scratch.path("data").exists() && external.bucket.names().is_empty());
    assert_eq!(external.database.sql("SELECT COUNT(*) FROM pg_stat_user_tables"), "0");
}

#[test]
fn settings_that_do_not_go_together_stop_the_start() {
    let scratch = Scratch::new();
    for (name, value, status, remedy) in [
        ("TFE_OPERATIONAL_MODE", "active-active", 1, "needs both PostgreSQL and S3"),
        ("TFE_TLS_CERT_FILE", "cert.pem", 1, "set all of TFE_HOSTNAME"),
        ("TFE_TLS_CA_BUNDLE_FILE", "home/.terraformrc", 1, "holds no PEM certificate"),
        ("TFE_HOSTNAME", "https://outrider.test", 2, "without https://"),
        ("TFE_DATABASE_HOST", "db.invalid", 1, "PostgreSQL needs TFE_ENCRYPTION_PASSWORD"),
        ("TFE_DATABASE_PASSWORD", "hunter2", 1, "TFE_DATABASE_HOST is missing"),
        ("OUTRIDER_DATABASE_URL", "mysql://a:hunter2@db.invalid", 1, "not a PostgreSQL URL"),
        ("TFE_OBJECT_STORAGE_TYPE", "s3", 1, "set TFE_OBJECT_STORAGE_S3_BUCKET"),
        ("TFE_OBJECT_STORAGE_S3_BUCKET", "states", 1, "no credentials for the bucket"),
        ("OUTRIDER_LOG_RETENTION", "0", 2, "expected `forever`"),
    ] {
        let refused = outrider(&scratch, "server", &[(name, value)]).finish();
        refused.exits(status).says(remedy).never_says("hunter2");
    }
}
