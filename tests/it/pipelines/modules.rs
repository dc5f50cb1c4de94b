//! Private modules in the stock CLIs, in runs and under `outrider run`, by each of the registry's names.

use super::Outrider;
use crate::server::harness::{ENGINES, Site};
use crate::support::{Authority, Launch, Scratch, on_loopback_alone};

fn publish(site: &Site, module: &str, version: &str, main: &str) {
    site.scratch.write(&format!("{module}/main.tf"), main);
    site.scratch.write(&format!("{module}/terraform.tfstate"), "{}");
    site.ok(&format!("module publish {module}/test {version} {module}")).says("Published");
}

fn call(name: &str, source: &str, version: &str) -> String {
    format!(
        "module \"{name}\" {{\n  source = \"{source}\"\n  version = \"{version}\"\n}}\n\
         output \"{name}\" {{ value = \"{name}=${{module.{name}.it}}\" }}\n"
    )
}

#[test]
fn a_module_resolves_by_every_name_wherever_an_engine_runs() {
    on_loopback_alone(|| {
        let site = Site::start(&[]);
        let files = "join(\",\", fileset(path.module, \"*\"))";
        for version in ["1.0.0", "1.1.0", "2.0.0"] {
            let main = format!("output \"it\" {{ value = \"{version}:${{{files}}}\" }}");
            publish(&site, "inner", version, &main);
        }
        let nested = call("inner", "localterraform.com/acme/inner/test", "2.0.0");
        let outer = nested + "output \"it\" { value = module.inner.it }";
        publish(&site, "outer", "1.0.0", &outer);
        site.run("module publish outer/test 1.0.0 outer").exits(1).says("never changes");
        site.ok("module alias add https://TFE.example.test/acme/").says("tfe.example.test");

        let own = call("own", "outrider.internal/default/inner/test", "~> 1.0")
            + &call("generic", "localterraform.com/acme/outer/test", "1.0.0");
        let all = own.clone() + &call("former", "tfe.example.test/acme/inner/test", "1.0.0");
        let expected = ["own=1.1.0:main.tf\"", "generic=2.0.0:main.tf\"", "former=1.0.0:main.tf\""];
        let has_all = |output: String| {
            assert!(expected.iter().all(|it| output.contains(it)), "{output}");
        };

        site.scratch.write("app/main.tf", &all);
        site.ok("workspace create app");
        site.ok("network set -w app --mode enforce");
        site.set_all("-w app --env", &[("TF_TOKEN_tfe_example_test", "of-the-former-server")]);
        has_all(site.ok("submit app -w app --apply").output());

        let reader = site.user_with("reader", "app=read");
        for engine in ENGINES {
            has_all(
                site.run_as(&reader, &format!("run app --engine {engine} --network enforce"))
                    .succeeds()
                    .output(),
            );
        }
        let mut by_file = site.scratch.outrider();
        by_file.args(["run", "app"]).env("TF_CLI_CONFIG_FILE", site.scratch.path("user.tfrc"));
        has_all(by_file.finish().succeeds().output());
        site.run_as("wrong", "run app").exits(1).says("this token is unknown");

        for engine in ENGINES {
            let project = site.project(engine, engine, &own);
            project.run(&["apply", "-auto-approve"]).succeeds().says(expected[1]);
        }
        let config = site.scratch.read("user.tfrc") + &site.ok("module cli-config").stdout;
        site.scratch.write("user.tfrc", config);
        for engine in ENGINES {
            site.project(engine, engine, &all);
        }

        let versions = site.json("module show inner/test");
        let users = Vec::from_iter((0..3).map(|at| versions[at]["used-by"].to_string()));
        let everyone = r#"["app","terraform","tofu"]"#;
        assert_eq!(users, [everyone, everyone, r#"["app"]"#]);
        site.ok("submit app -w app --destroy --apply");
        site.ok("module show inner/test").never_says("app");
    });
}

#[test]
fn with_tls_a_token_for_the_server_is_all_that_a_user_needs() {
    on_loopback_alone(|| {
        let (host, authority) = ("127.0.0.1:8443", Authority::new());
        let mut site = Site::stopped(Scratch::new(), None);
        let [certificate, key] = authority.issue("127.0.0.1");
        let files = [
            ("TFE_TLS_CERT_FILE", certificate),
            ("TFE_TLS_KEY_FILE", key),
            ("TFE_TLS_CA_BUNDLE_FILE", authority.pem()),
        ];
        for (name, content) in files {
            site.set(name, site.scratch.write(name, content).to_str().unwrap());
        }
        site.address = "http://127.0.0.1:1".into();
        site.set("TFE_HOSTNAME", host);
        site.set("TFE_HTTP_PORT", "0");
        site.resume();
        let ca = site.scratch.path("TFE_TLS_CA_BUNDLE_FILE");
        let login = format!("credentials {host:?} {{ token = {:?} }}", site.api.token);
        let login = site.scratch.write("user.tfrc", login);
        let outrider = |line: &str| {
            let mut command = site.scratch.outrider();
            command.args(line.split(' ')).env("OUTRIDER_CA_FILE", &ca);
            command.env("TF_CLI_CONFIG_FILE", &login).finish().succeeds()
        };
        site.scratch.write("inner/main.tf", "output \"it\" { value = 7 }");
        outrider(&format!("module publish inner/test 1.0.0 inner --address {host}"));

        let main = call("own", &format!("{host}/default/inner/test"), "1.0.0")
            + &call("generic", "localterraform.com/default/inner/test", "1.0.0");
        for engine in ENGINES {
            let project = site.bare_project(engine, engine, &main);
            let cloud = std::fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
            project.write("cloud.tf", &cloud.replace("outrider.internal", host));
            project.command(&["init"]).env("SSL_CERT_FILE", &ca).finish().succeeds();
        }
        site.scratch.write("app/main.tf", main);
        outrider("run app").says("own=7").says("generic=7");
    });
}
