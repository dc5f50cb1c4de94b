//! `outrider migrate edit`

use super::ok;
use crate::server::harness::Site;

const CLOUD: &str = "\u{feff}# tfe.old.example\r\nterraform {\r\n\tcloud {\r\n\t\thostname   = \"TFE.old.example\" # ours\r\n\
    \t\torganization=\"acme\"\r\n\t\tworkspaces { name = \"app\" }\r\n\t}\r\n}\r\n\
    module \"m\" { source = \"tfe.old.example/acme/m/aws\" }\r\nprovider \"tfe\" { hostname = \"tfe.old.example\" }";
const REMOTE: &str = r#"{"terraform": {"backend": {"remote": {
  "hostname": "tfe.old.example",  "organization": "acme", "token": "s3cret", "workspaces": {"prefix": "a"}}}}}"#;
const HOSTED: &str = "terraform {\r\n  cloud {\r\n    organization = \"acme\"\r\n  }\r\n}\r\n";

#[test]
fn only_the_two_values_of_a_block_change() {
    let site = Site::without_agents(&[]);
    site.api.workspace("app");
    let untouched = [
        ("code/.terraform/modules/m/main.tf", CLOUD.to_owned()),
        ("code/unknown/main.tf", CLOUD.replace("\"app\"", "\"stranger\"")),
        ("code/other/main.tf", CLOUD.replace("=\"acme\"", "=\"rival\"")),
        ("code/broken/main.tf", format!("{CLOUD}\r\nlocals {{")),
        ("code/hosted/main.tofu", HOSTED.to_owned()),
    ];
    let edited =
        [("code/main.tf", CLOUD.to_owned()), ("code/json/main.tf.json", REMOTE.to_owned())];
    for (path, text) in untouched.iter().chain(&edited) {
        site.scratch.write(path, text);
    }
    let edit = "migrate edit code --from-organization acme --hostname new.example --from";
    let shown = ok(&site, &format!("{edit} https://tfe.old.example/ --dry-run"));
    shown
        .says("hostname = \"TFE.old.example\" becomes \"new.example\"")
        .says("line 10 still names tfe.old.example")
        .says("there is no workspace stranger here")
        .says("remove `token`")
        .says("it has a fault")
        .says("TF_CLOUD_HOSTNAME")
        .never_says("s3cret");
    assert_eq!(site.scratch.read("code/main.tf"), CLOUD);

    ok(&site, &format!("{edit} tfe.old.example --yes")).says("Files edited: 2");
    let cloud =
        CLOUD.replace("TFE.old.example", "new.example").replace("=\"acme\"", "=\"default\"");
    assert_eq!(site.scratch.read("code/main.tf"), cloud);
    let remote = REMOTE.replace("tfe.old.example", "new.example").replace("acme", "default");
    assert_eq!(site.scratch.read("code/json/main.tf.json"), remote);
    for (path, text) in &untouched {
        assert_eq!(site.scratch.read(path), *text, "{path}");
    }

    ok(&site, "organization rename acme");
    ok(&site, &format!("{edit} app.terraform.io --yes")).says("Files edited: 1");
    let lines = "hostname     = \"new.example\"\r\n    organization = \"acme\"";
    assert_eq!(
        site.scratch.read("code/hosted/main.tofu"),
        HOSTED.replace("organization = \"acme\"", lines)
    );
}
