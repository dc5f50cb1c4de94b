//! Each setting of the server is honoured, or named.

use super::harness::*;
use crate::support::*;

fn check(scratch: &Scratch, settings: &[(&str, &str)]) -> std::process::Command {
    let mut command = scratch.outrider();
    command.arg("check").env("TFE_RUN_PIPELINE_DRIVER", "none").envs(settings.iter().copied());
    command
}

#[test]
fn the_parameters_for_tls_to_postgres_mean_what_they_do_in_libpq() {
    let (scratch, database) = (Scratch::new(), Postgres::new());
    scratch.write("right.pem", POSTGRES.ca_pem());
    scratch.write("wrong.pem", Authority::new().pem());
    let system = [("SSL_CERT_FILE", "right.pem")];
    let untrusted = (1, "UnknownIssuer");
    let fine = (0, "is new");
    for (parameters, settings, (status, words)) in [
        ("sslmode=verify-full", &system[..], fine),
        ("sslrootcert=system", &system, fine),
        ("sslrootcert=system", &[], untrusted),
        ("sslrootcert=system&sslmode=require", &system, (1, "too weak")),
        ("sslmode=verify-full", &[], untrusted),
        ("sslmode=verify-full&sslrootcert=right.pem", &[], fine),
        ("sslmode=require", &[], fine),
        ("sslmode=require", &[("TFE_TLS_CA_BUNDLE_FILE", "wrong.pem")], fine),
        ("sslmode=require&sslrootcert=right.pem", &[], fine),
        ("sslmode=require&sslrootcert=wrong.pem", &[], untrusted),
        ("sslmode=require", &[("PGSSLROOTCERT", "wrong.pem")], untrusted),
        ("sslmode=require&sslrootcert=missing.pem", &[], (1, "parameter `sslrootcert`")),
        ("sslrootcert=wrong.pem", &[], (0, "sslrootcert has no effect")),
        ("sslmode=allow", &[], fine),
        ("sslmode=sometimes", &[], (1, "`sslmode` cannot have this value")),
        ("channel_binding=prefer&connect_timeout=0&target_session_attrs=any", &[], fine),
        ("gssencmode=disable&client_encoding=utf8&sslsni=1", &[], fine),
        ("gssencmode=require", &[], (1, "`gssencmode` cannot have this value")),
        ("sslmode=require&channel_binding=require", &system, (0, "cannot bind channels")),
        ("sslmode=require&channel_binding=require", &[], untrusted),
        ("sslmode=disable&channel_binding=require", &[], (1, "needs TLS")),
        ("target_session_attrs=standby", &[], (1, "use one of: read-write")),
        ("connect_timeout=soon", &[], (1, "`connect_timeout` is not a number")),
        ("port=1,2", &[], (1, "has 2 values for 1 servers")),
        ("keepalive=1", &[], (1, "`keepalive` is not supported")),
    ] {
        eprintln!("{parameters} with {settings:?}");
        check(&scratch, settings)
            .env("TFE_DATABASE_HOST", database.address())
            .envs([("TFE_DATABASE_NAME", &database.name), ("TFE_DATABASE_USER", &database.name)])
            .env("TFE_DATABASE_PASSWORD", POSTGRES_PASSWORD)
            .env("TFE_DATABASE_PARAMETERS", parameters)
            .env("TFE_ENCRYPTION_PASSWORD", ENCRYPTION_PASSWORD)
            .finish()
            .exits(status)
            .says(words)
            .never_says(POSTGRES_PASSWORD);
    }
}

#[test]
fn s3_is_asked_to_encrypt_each_object() {
    const METHOD: &str = "TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION";
    const KEY: &str = "TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION_KMS_KEY_ID";
    let bucket = Bucket::new();
    let switch = Switch::to(bucket.endpoint().trim_start_matches("http://"));
    let endpoint = format!("http://{}", switch.address);
    let s3 = [
        ("TFE_OBJECT_STORAGE_S3_BUCKET", &*bucket.name),
        ("TFE_OBJECT_STORAGE_S3_ENDPOINT", &endpoint),
        ("TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID", S3_KEY_ID),
        ("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", S3_SECRET_KEY),
    ];
    let site = Site::without_agents(&[&s3[..], &[(METHOD, "AES256")]].concat());
    let (workspace, state) = (site.api.workspace("app"), state_file("l", 1, &["a"]));
    site.api.write_state(&workspace, &state, false).is(200);
    assert_eq!(site.api.current_state(&workspace), Some(state));
    let count = |text: &str| switch.sent().matches(text).count();
    let writes = count(&format!("PUT /{}/", bucket.name));
    assert!(writes >= 3 && count("x-amz-server-side-encryption: AES256") == writes);

    // This S3 server has no KMS, so only the request is looked at.
    check(&site.scratch, &s3).env(KEY, "the-kms-key").finish();
    assert!(count("x-amz-server-side-encryption: aws:kms") > 0);
    assert!(count("x-amz-server-side-encryption-aws-kms-key-id: the-kms-key") > 0);
    check(&site.scratch, &s3).env(METHOD, "rot13").finish().exits(1).says("names no method");
    let both = [(METHOD, "AES256"), (KEY, "the-kms-key")];
    check(&site.scratch, &s3).envs(both).finish().exits(1).says("AES256 takes no");
}

#[test]
fn a_setting_without_effect_is_named_and_its_value_is_not() {
    let scratch = Scratch::new();
    let unused = [
        ("TFE_TLS_CIPHERS", "hunter2"),
        ("TFE_ENCRYPTION_PASWORD", "hunter2"),
        ("OUTRIDER_LEESE", "hunter2"),
        ("TFE_DATABASE_USER", "hunter2"),
        ("TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION", "AES256"),
        ("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", "hunter2"),
        ("OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD", "hunter2"),
        ("TFE_HTTPS_PORT", "8443"),
        ("TFE_METRICS_HTTP_PORT", "9091"),
        ("TFE_RUN_PIPELINE_IMAGE", "agent:1"),
        ("OUTRIDER_MAX_AGENTS", "3"),
        ("OUTRIDER_PASS_ENV", "A"),
        ("TFC_AGENT_CACHE_DIR", "cache"),
    ];
    let mut command = check(&scratch, &unused);
    command.env("NOMAD_META_TFE_LICENSE", "hunter2").arg("--s3-region=north");
    let found = command.finish().succeeds().never_says("hunter2");
    let mut site = Site::without_agents(&unused);
    let names = unused.iter().map(|(name, _)| *name);
    for name in names.clone() {
        site.server().wait_for(&format!("{name} has no effect"));
    }
    for name in names.chain(["TFE_LICENSE", "TFE_OBJECT_STORAGE_S3_REGION"]) {
        assert!(found.stdout.contains(&format!("warning {name} has no effect")), "{name}");
    }

    let used = [
        ("TFE_RUN_PIPELINE_DRIVER", "local"),
        ("OUTRIDER_PASS_ENV", "A"),
        ("OUTRIDER_DRAIN_TIMEOUT", "1s"),
        ("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN),
        ("TFE_TOKEN", "for the other commands"),
        ("TFE_LICENSE", ""),
    ];
    check(&scratch, &used).finish().succeeds().never_says("has no effect");
}

#[test]
fn an_agent_and_a_dispatcher_name_what_they_ignore() {
    let site = Site::without_agents(&[]);
    let start = |command: &str, settings: &[(&str, &str)]| {
        let mut outrider = site.scratch.outrider();
        outrider.arg(command).env("TFC_ADDRESS", &site.address).envs(settings.iter().copied());
        outrider.start()
    };
    let token = ("TFC_AGENT_TOKEN", POOL_TOKEN);
    let ignored = [("OUTRIDER_ALOW_READ", "hunter2"), ("TFC_AGENT_AUTO_UPDATE", "minor"), token];
    let mut agent = start("agent", &ignored);
    agent.wait_for("auto-update is not supported");
    let output = agent.wait_for("OUTRIDER_ALOW_READ is no setting of this agent");
    assert!(!output.contains("hunter2") && !output.contains("TFC_AGENT_TOKEN is"), "{output}");

    let ignored = [("OUTRIDER_REQUIRE_IDENTITY", "true"), ("OUTRIDER_POOL", "default")];
    let output = start("dispatch", &ignored).wait().says("OUTRIDER_REQUIRE_IDENTITY is no setting");
    output.never_says("OUTRIDER_POOL is");
}
