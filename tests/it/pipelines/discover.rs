//! `outrider git discover`, on a repository that has a little of everything.

use serde_json::Value;

use super::Outrider;
use crate::server::harness::{Site, text};

const FILES: &[(&str, &str)] = &[
    (".git/HEAD", ""),
    (
        "envs/net/main.tf",
        "\u{feff}terraform {\r\n  cloud {\r\n    workspaces { name = \"network\" }\r\n  }\r\n}\r\n",
    ),
    ("envs/net/.terraform/modules/copy/main.tf", "locals {}\n"),
    (
        "envs/app/main.tf",
        "module \"m\" { source = \"../../shared/reader\" }\ndata \"tfe_outputs\" \"x\" { workspace = var.name }\n",
    ),
    (
        "shared/reader/main.tf",
        "data \"terraform_remote_state\" \"n\" {\n  backend = \"remote\"\n  config = { workspaces = { name = \"network\" } }\n}\n",
    ),
    ("modules/unused/main.tf", "locals {}\n"),
    (
        "old/dns/main.tf",
        "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n    key = \"dns\"\n  }\n}\n",
    ),
    (
        "old/mail/main.tf.json",
        r#"{"data": {"terraform_remote_state": {"d": {"backend": "s3", "config": {"bucket": "b", "key": "dns"}}}}}"#,
    ),
    ("live/terragrunt.hcl", "locals {}\n"),
    (
        "live/common/db.hcl",
        "dependency \"vpc\" { config_path = \"${get_terragrunt_dir()}/../vpc\" }\n",
    ),
    (
        "live/vpc/terragrunt.hcl",
        "include { path = find_in_parent_folders() }\nterraform { source = \"../../catalog//vpc?ref=v1\" }\n",
    ),
    ("catalog/vpc/main.tf", "terraform {\n  backend \"s3\" {}\n}\n"),
    (
        "live/db/terragrunt.hcl",
        "include \"db\" { path = \"${dirname(find_in_parent_folders())}/common/db.hcl\" }\n",
    ),
    (
        "live/web/terragrunt.hcl",
        "dependencies { paths = [\n  \"../db\",\n  find_in_parent_folders(\"vpc\"),\n  local.other,\n] }\n",
    ),
    ("live/stack/terragrunt.stack.hcl", ""),
];

fn rows(list: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let kind = row["wrapper"].as_str().or(row["own-backend"].as_str()).unwrap_or("-");
        format!(
            "{} {} {kind} {}",
            text(&row["name"]),
            text(&row["working-directory"]),
            row["depends-on"]
        )
    };
    list.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_root_module_and_unit_gets_one_workspace_with_its_dependencies() {
    let site = Site::without_agents(&[]);
    for (path, content) in FILES {
        site.scratch.write(&format!("repo/{path}"), content);
    }
    let expected = [
        r#"envs-app envs/app - ["network"]"#,
        r#"network envs/net - []"#,
        r#"live-db live/db terragrunt ["live-vpc"]"#,
        r#"live-vpc live/vpc terragrunt []"#,
        r#"live-web live/web terragrunt ["live-db","live-vpc"]"#,
        r#"old-dns old/dns s3 []"#,
        r#"old-mail old/mail - ["old-dns"]"#,
    ];
    assert_eq!(rows(&site.json("git discover repo")), expected);
    site.ok("git discover repo")
        .says("envs/app: cannot tell whose state data.tfe_outputs.x reads")
        .says("live/web: cannot work out the path local.other")
        .says("live/stack is a stack")
        .says("modules/unused is left out");
    assert_eq!(site.json("workspace list").as_array().unwrap().len(), 0);

    assert_eq!(rows(&site.json("git discover repo/live --create")), expected[2..5]);
    assert_eq!(rows(&site.json("git discover repo --create")), expected);
    site.ok("git discover repo --create").says("exists").never_says("created");
    assert_eq!(site.json("dependency list").as_array().unwrap().len(), 5);
    assert_eq!(site.json("workspace show network")["shares-state-with"][0], "envs-app");
    assert_eq!(site.json("workspace show old-dns")["own-backend"], true);

    site.scratch.write("repo/live/vpc/terragrunt.hcl", "include { path = find_in_parent_folders() }\ndependency \"w\" { config_path = \"../web\" }\n");
    site.run("git discover repo --create").exits(1).says("live-vpc → live-web → live-vpc");
    site.ok("workspace update old-mail --working-directory elsewhere");
    site.ok("git discover repo").says("old/mail is left out");
}
