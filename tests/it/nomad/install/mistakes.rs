//! What the installer refuses before it changes anything.

use super::*;

#[test]
fn each_mistake_is_named_and_leaves_nothing_in_nomad() {
    let external = External::new();
    let cluster = Cluster::start(Options::production());
    let scratch = &*cluster.scratch;
    write_certificates(scratch, "tls");
    write_certificates(scratch, "other");
    let good = with_tls(&format!("localhost:{}", free_port())) + &with_storage(&external);
    let good = format!("{good}pool \"default\" {{ data_dir = {:?} }}\n", scratch.path("agent"));
    let install = |site: &str| {
        scratch.write("site.hcl", site);
        let mut command = cluster.outrider("install site.hcl");
        command.envs(SECRETS);
        command
    };
    let refused = |site: String| install(&site).finish().exits(1);

    install(&good)
        .env("NOMAD_TOKEN", "")
        .finish()
        .exits(1)
        .says("put a management token in NOMAD_TOKEN");
    cluster.outrider("upgrade").finish().exits(1).says("has made no site");
    refused(with_storage(&external)).says("needs `database.host`, `bucket.name` and `hostname`");
    refused(good.replace("tls/ca.pem", "other/ca.pem")).says("is not trusted").says("`tls.ca`");
    refused(good.replace("tls/server.key", "other/server.key")).says("does not go with the key");
    refused(good.replace("localhost", "elsewhere")).says("does not serve elsewhere");
    refused(format!("{good}pool \"gpu\" {{ node_pool = \"gpu\" }}")).says("node_pool = \"gpu\"");
    refused(format!("{good}image = \"a:1\""))
        .says("the driver docker is off or unhealthy on worker")
        .says("host_volume \"outrider-agent\"")
        .says("gc { image_delay");

    refused(format!("{good}pool \"dev\" {{ settings {{ VAULT_TOKEN = \"hidden\" }} }}"))
        .says("is a secret")
        .never_says("hidden");
    refused(good.replace("sslmode=disable", "password=hidden"))
        .says("TFE_DATABASE_PASSWORD")
        .never_says("hidden");

    let nowhere = format!("{}binary = \"/nowhere/outrider\"\n", good);
    refused(nowhere)
        .says("FAILED  server: on control")
        .says("FAILED  pool default: on worker")
        .says("/nowhere/outrider");
    let careless = good
        .replace(&external.bucket.name, "absent")
        .replace(&format!("{:?}", scratch.path("agent")), "\"/proc/agent\"");
    let careless = format!("{careless}server {{ settings {{ OUTRIDER_LAESE = \"2m\" }} }}");
    let refusal = install(&careless).env("TFE_DATABASE_PASSWORD", "mistyped").finish().exits(1);
    refusal
        .says("correct TFE_DATABASE_USER and TFE_DATABASE_PASSWORD")
        .says("FAILED  server: on control: OUTRIDER_LAESE has no effect")
        .says("state cannot be rescued to `/proc/agent/rescue`")
        .says("Nothing was changed")
        .never_says("mistyped");

    for listing in ["jobs?namespace=*", "vars?namespace=*", "acl/policies"] {
        assert_eq!(cluster.list(listing), [(); 0].map(|()| Value::Null), "{listing}");
    }
    assert_eq!(cluster.list("namespaces").len(), 1);
}
