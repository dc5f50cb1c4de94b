//! `outrider run` sees the files that the stock CLI would upload.

use std::os::unix::fs::symlink;

use crate::server::harness::Site;
use crate::support::*;

const IGNORED: &str = "*.log\r\n!keep.log\n/top\nbuild/\n!build/**/v[0-9].?s\nbare\nsub/mid/\nstar/*\n\
    !star/back\n**/deep/**/x\n# note\n";
const FILES: &str = "a.log keep.log sub/b.log top sub/top build/a sub/build/x/v1.js sub/build/x/vv.js \
    bare/a sub/bare sub/mid/a over/sub/mid/a star/a star/back star/dir/a deep/x deep/a/b/x deep/y \
    .git/a sub/.git/a sub/.terraform/a sub/.terraform/modules/a .env";

#[test]
fn the_ignore_file_and_links_mean_what_they_mean_to_the_cli() {
    let site = Site::start(&[]);
    let listing = r#"output "files" { value = "«${join(" ", [for name in fileset(".", "**") :
        name if !startswith(name, ".terraform/")])}»" }"#;
    let project = site.project("terraform", "app", listing);
    project.write(".terraformignore", IGNORED);
    FILES.split(' ').for_each(|name| project.write(name, ""));
    symlink(site.scratch.write("outside/file", ""), project.dir.join("linked")).unwrap();
    let seen = |plan: Finished| plan.succeeds().stdout.split(['«', '»']).nth(1).unwrap().to_owned();

    let uploaded = seen(project.run(&["plan"]));
    assert!(uploaded.contains("linked") && !uploaded.contains("a.log"), "{uploaded}");
    assert_eq!(seen(site.scratch.outrider().arg("run").arg(&project.dir).finish()), uploaded);
}
