//! The commands find their server and token in the files that the stock CLIs read.

use std::process::Command;

use serde_json::json;

use crate::server::harness::Site;
use crate::support::{Launch, Scratch};

const DEV_OVERRIDES: &str = "provider_installation {\n  dev_overrides {\n    \"acme/thing\" = \"/opt/thing\"\n  }\n  direct {}\n}\n";

fn host(name: &str, site: &Site) -> String {
    format!(
        "host \"{name}\" {{\n  services = {{ \"tfe.v2\" = \"{}/api/v2/\" }}\n}}\n",
        site.address
    )
}

fn credentials(name: &str, token: &str) -> String {
    format!("credentials \"{name}\" {{ token = \"{token}\" }}\n")
}

fn user_with(files: &[(&str, &str)]) -> Scratch {
    let user = Scratch::new();
    std::fs::remove_file(user.path("home/.terraformrc")).unwrap();
    files.iter().for_each(|(name, text)| _ = user.write(&format!("home/{name}"), text));
    user
}

fn show(user: &Scratch) -> Command {
    let mut command = user.outrider();
    command.args(["user", "show"]).env("XDG_CONFIG_HOME", user.path("home/xdg"));
    command
}

#[test]
fn files_are_found_and_merged_as_either_cli_does() {
    let site = Site::without_agents(&[]);
    let block = host("outrider.internal", &site);
    let login =
        json!({"credentials": {"outrider.internal": {"token": site.api.token}}}).to_string();
    let stale = block.clone() + &credentials("outrider.internal", "stale");
    let whole =
        format!("{DEV_OVERRIDES}{block}{}", credentials("outrider.internal", &site.api.token));
    let saved_on_windows = format!("\u{feff}{}", whole.replace('\n', "\r\n"));
    let in_capitals = host("Outrider.Internal:443", &site);
    let logged_in = (".terraform.d/credentials.tfrc.json", login.as_str());
    for files in [
        &[(".terraformrc", saved_on_windows.as_str())][..],
        &[(".terraformrc", &block), logged_in],
        &[(".terraformrc", &stale), logged_in],
        &[(".terraformrc", &in_capitals), logged_in],
        &[(".terraformrc", DEV_OVERRIDES), (".tofurc", &block), logged_in],
        &[(".terraform.d/a.tfrc", &stale), (".terraform.d/z.txt", &stale), logged_in],
        &[("xdg/opentofu/tofurc", &block), ("xdg/opentofu/credentials.tfrc.json", &login)],
    ] {
        let shown = show(&user_with(files)).finish();
        assert!(shown.status.success() && shown.stderr.is_empty(), "{files:?}: {}", shown.stderr);
    }

    let user = user_with(&[("named", &whole), ("block", &block), logged_in]);
    for variable in ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"] {
        show(&user).env(variable, "home/named").finish().succeeds();
        show(&user).env(variable, "home/block").finish().exits(2).says("there is no token");
    }
    let user = user_with(&[(".terraformrc", &stale)]);
    show(&user).env("TF_TOKEN_OUTRIDER_INTERNAL", &site.api.token).finish().succeeds();
}

#[test]
fn a_token_stays_with_the_server_that_its_name_stood_for() {
    let (site, other) = (Site::without_agents(&[]), Site::without_agents(&[]));
    let theirs = host("outrider.internal", &other) + &credentials("outrider.internal", "theirs");
    let ours = host("outrider.internal", &site);
    for file in [".tofurc", ".outrider/cli.tfrc"] {
        let user = user_with(&[(".terraformrc", &theirs), (file, &ours)]);
        show(&user).args(["--address", &site.address]).finish().exits(2).says("there is no token");
    }
}

#[test]
fn a_credentials_helper_is_asked_for_a_token_that_no_file_has() {
    let site = Site::without_agents(&[]);
    let helper = "credentials_helper \"ring\" { args = [\"--quiet\"] }\n";
    let user = user_with(&[(".terraformrc", &(host("outrider.internal", &site) + helper))]);
    show(&user).finish().exits(2).says("credentials helper \"ring\"");
    let answer = json!({"token": site.api.token});
    user.write_script(
        "home/.terraform.d/plugins/terraform-credentials-ring_v1.0.0",
        &format!("[ \"$*\" = '--quiet get outrider.internal' ] && echo '{answer}'"),
    );
    show(&user).finish().succeeds();
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_not_quoted() {
    let user = user_with(&[(".terraformrc", "a = 1\ntoken = \"hunter2\n")]);
    user.write("large", " ".repeat(2 << 20));
    show(&user).finish().exits(2).says(".terraformrc`: line 2").never_says("hunter2");
    show(&user).env("TF_CLI_CONFIG_FILE", "large").finish().exits(2).says("larger than 1 MiB");
}
