//! Folders as the stock CLIs upload them.

use std::os::unix::fs::symlink;

use super::harness::*;
use crate::support::ENGINES;

#[test]
fn absolute_links_within_the_folder_work_and_only_its_own_files_are_found() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let main = r#"
            resource "terraform_data" "a" { for_each = fileset(path.module, "*.json") }
            output "a" { value = "${local.shared} ${file("data/name")}" }
        "#;
        let project = site.bare_project(engine, engine, main);
        project.write("one.json", "{}");
        project.write("shared/common.tf", "locals { shared = \"linked\" }");
        project.write("shared/files/name", "twice");
        symlink(project.dir.join("shared/common.tf"), project.dir.join("common.tf")).unwrap();
        symlink(project.dir.join("shared/files"), project.dir.join("data")).unwrap();
        project.run(&["init"]).succeeds();

        project.run(&["apply", "-auto-approve"]).succeeds().says("linked twice");

        assert_eq!(project.resources(), ["terraform_data.a[\"one.json\"]"]);
    }
}
