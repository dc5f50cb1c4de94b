//! Private modules in the stock CLIs, in runs and under `outrider run`, by each of the registry's names.

use super::Outrider;
use crate::server::harness::{ENGINES, Site};
use crate::support::{Launch, on_loopback_alone};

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
        site.set_all("-w app --env", &[("TF_TOKEN_tfe_example_test", "of-the-former-server")]);
        has_all(site.ok("submit app -w app --apply").output());

        let reader = site.user_with("reader", "app=read");
        for engine in ENGINES {
            has_all(
                site.run_as(&reader, &format!("run app --engine {engine}")).succeeds().output(),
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
