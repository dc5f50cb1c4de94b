//! Single sign-on at a real Gitea, and `terraform login`, in Chromium.

use reqwest::Method;
use serde_json::{Value, json};

use super::browser::Browser;
use crate::server::harness::{Site, text};
use crate::support::{GITEA_PASSWORD, Gitea, Launch, http};

#[track_caller]
fn outrider(site: &Site, line: &str) -> String {
    site.client(&site.api.token, &Vec::from_iter(line.split(' '))).finish().succeeds().stdout
}

/// Runs the CLI's `login` through the browser, and returns the token that it has stored.
fn log_in(site: &Site, engine: &str, browser: &Browser, sign_in: impl Fn()) -> String {
    // A CLI asks only a host with TLS for its services, so this one's are copied into its configuration.
    let services: Value = http()
        .get(format!("{}/.well-known/terraform.json", site.address))
        .send()
        .unwrap()
        .json()
        .unwrap();
    let mut login = services["login.v1"].clone();
    for endpoint in ["authz", "token"] {
        login[endpoint] = json!(format!("{}{}", site.address, text(&login[endpoint])));
    }
    let host = json!({"host": {"outrider.internal": {"services": {"login.v1": login}}}});
    site.scratch.write("home/.terraform.d/host.tfrc.json", host.to_string());
    let mut command = site.bare_project(engine, "app", "").command(&["login", "outrider.internal"]);
    // With nothing on its PATH the CLI opens no browser.
    let mut cli = command
        .env_remove("TF_CLI_CONFIG_FILE")
        .env_remove("TF_CLI_ARGS")
        .env("PATH", "/nonexistent")
        .start();
    cli.wait_for("Enter a value:");
    cli.type_line("yes");
    let said = cli.wait_for("will now wait");
    browser.open(said.split_whitespace().find(|word| word.contains("/cli-login?")).unwrap());
    sign_in();
    browser.see("#allow", "");
    browser.inspect("cli-login");
    browser.click("#allow", "");
    cli.wait().succeeds();
    let stored: Value =
        serde_json::from_str(&site.scratch.read("home/.terraform.d/credentials.tfrc.json"))
            .unwrap();
    text(&stored["credentials"]["outrider.internal"]["token"])
}

#[test]
fn a_person_signs_in_at_gitea_logs_the_clis_in_and_loses_what_their_group_gave() {
    let (site, gitea) = (Site::without_agents(&[]), Gitea::start());
    let post = |path: &str, body| gitea.call(Method::POST, path, body);
    let person = json!({"username": "member", "email": "member@example.com", "password": GITEA_PASSWORD, "must_change_password": false});
    post("admin/users", person);
    post("orgs", json!({"username": "acme"}));
    let memberships = ["platform", "staff"].map(|name| {
        let team = post(
            "orgs/acme/teams",
            json!({"name": name, "permission": "read", "units": ["repo.code"]}),
        );
        let membership = format!("teams/{}/members/member", team["id"]);
        gitea.call(Method::PUT, &membership, json!({}));
        membership
    });
    let callback = format!("{}/app/settings/sso/callback", site.address);
    let client = post(
        "user/applications/oauth2",
        json!({"name": "Outrider", "redirect_uris": [callback], "confidential_client": true}),
    );
    site.scratch.write("secret", text(&client["client_secret"]) + "\r\n");
    let settings = format!(
        "--issuer {} --client-id {} --secret-file secret",
        gitea.address(),
        text(&client["client_id"])
    );
    assert!(outrider(&site, &format!("sso set {settings} --admit acme:staff")).contains(&callback));
    outrider(&site, "workspace create app");
    outrider(&site, "team create platform --sso-team-id acme:platform");
    outrider(&site, "team grant platform app=plan");

    let browser = Browser::start();
    let at_gitea = || {
        browser.see("#sso", "");
        browser.inspect("sign-on");
        browser.click("#sso", "");
        browser.see("#user_name", "").type_in("member");
        browser.see("#password", "").type_in(&format!("{GITEA_PASSWORD}\n"));
        browser.click("#authorize-app", "");
    };
    let first = log_in(&site, "terraform", &browser, at_gitea);
    let second = log_in(&site, "tofu", &browser, || ());
    assert_ne!(first, second);
    let member = site.api.with_token(&first);
    let reads_app = || member.get("organizations/default/workspaces/app").status;
    assert_eq!(reads_app(), 200);
    browser.open(&format!("{}/app/settings/tokens", site.address));
    browser.see(".user", "member");
    browser.see("tr", "in 29 days");

    let sign_in_again = |membership: &str| {
        gitea.call(Method::DELETE, membership, json!({}));
        browser.click("#sign-out", "");
        browser.click("#sso", "");
    };
    sign_in_again(&memberships[0]);
    browser.see("h1", "Workspaces 0");
    assert_eq!(reads_app(), 403);
    sign_in_again(&memberships[1]);
    browser.see("[role=alert]", "is admitted here");
    member.get("account/details").is(401).says("has lapsed");
}
