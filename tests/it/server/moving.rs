//! Moving a state here from another server, as `docs/guides/move-state.md` has it.

use std::fs;

use serde_json::json;

use super::harness::*;

#[test]
fn a_new_hostname_copies_no_state_but_pull_and_push_do() {
    let [old, new] = [(); 2].map(|()| Site::without_agents(&[]));
    let cli_config = old.scratch.path("user.tfrc");
    let second_host = format!(
        r#"
host "new.internal" {{
  services = {{ "tfe.v2" = "{}/api/v2/" }}
}}
credentials "new.internal" {{ token = "{}" }}
"#,
        new.address, new.api.token
    );
    fs::write(&cli_config, fs::read_to_string(&cli_config).unwrap() + &second_host).unwrap();

    for engine in ENGINES {
        let [_, target] = [&old, &new].map(|site| {
            let id = site.api.workspace(engine);
            site.api.update(&format!("workspaces/{id}"), json!({"operations": false})).is(200);
            id
        });
        let project = old.project(engine, engine, r#"resource "terraform_data" "a" {}"#);
        project.run(&["apply", "-auto-approve"]).succeeds();
        project.write("moved.tfstate", &project.run(&["state", "pull"]).succeeds().stdout);

        let block = fs::read_to_string(project.dir.join("cloud.tf")).unwrap();
        project.write("cloud.tf", &block.replace("outrider.internal", "new.internal"));
        project.run(&["init", "-input=false"]).succeeds();
        assert_eq!(new.api.current_state(&target), None);

        project.run(&["state", "push", "moved.tfstate"]).succeeds();
        project.run(&["plan", "-detailed-exitcode"]).succeeds().says("No changes");
        assert!(new.api.current_state(&target).unwrap().contains("terraform_data"));
    }
}
