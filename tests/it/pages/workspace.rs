//! A workspace's own pages and the site's in Chromium, with real Terraform on local agents.

use serde_json::json;

use super::browser::Browser;
use crate::server::harness::{Project, Site};

const SECRET: &str = "hunter2-hunter2";

fn configuration(size: &str, extra: &str) -> String {
    format!(
        "variable \"region\" {{}}\nvariable \"password\" {{ sensitive = true }}\n\
         resource \"terraform_data\" \"cluster\" {{\n  input = \"{size}\"\n}}\n\
         resource \"terraform_data\" \"{extra}\" {{}}\n\
         output \"where\" {{ value = var.region }}\n\
         output \"login\" {{\n  value     = var.password\n  sensitive = true\n}}\n"
    )
}

fn section(browser: &Browser, name: &str) {
    browser.click(".sections a", name);
    browser.see(".sections [aria-current]", name);
}

fn set_variables(browser: &Browser) {
    section(browser, "Variables");
    browser.see("tr", "the set shared");
    browser.see("#key", "").type_in("password");
    browser.see("#value", "").type_in(SECRET);
    browser.click("[name=sensitive]", "");
    browser.click("#set", "");
    assert!(browser.see("tr", "password").text().contains("sensitive"));
    assert!(!browser.source().contains(SECRET));
    browser.inspect("variables");
}

fn review_and_confirm(browser: &Browser, project: &Project) {
    let text = std::fs::read_to_string(project.dir.join("main.tf")).unwrap();
    project.write("main.tf", &text.replace("small", "large").replace("old_queue", "new_queue"));
    project.write("more.auto.tfvars", "# not-for-a-page\n");
    let mut cli = project.start(&["apply", "-var", "region=north"]);
    cli.wait_for("Enter a value");
    section(browser, "Runs");
    browser.click("tbody tr:first-child .lead a", "");
    browser.see("#origin", "Overrides");
    browser.see("#origin code", "region");
    browser.see(".change[open] summary", "old_queue");
    browser.see("#comment-body", "").type_in("Is the <queue> drained?");
    browser.click("#comment", "");
    browser.see("#timeline q", "Is the <queue> drained?");
    browser.inspect("approval");

    browser.click("#files", "");
    browser.see("del", "small");
    browser.see("ins", "large");
    browser.see("#file-list", "so it is masked");
    assert!(!browser.source().contains("not-for-a-page"));
    browser.inspect("files");
    browser.click(".trail a:last-child", "");
    browser.click("#apply", "");
    browser.see("#status", "Applied");
    cli.wait().succeeds();
    browser.click(".trail a", "payments");
}

fn read_the_state(browser: &Browser) {
    section(browser, "Outputs");
    browser.see("tr", "north");
    assert!(!browser.source().contains(SECRET));
    browser.inspect("outputs");
    section(browser, "Resources");
    browser.see("tr", "terraform_data.new_queue");
    browser.inspect("resources");
    section(browser, "States");
    browser.see("tbody tr:first-child", "admin");
    browser.inspect("states");
    browser.click("tbody tr:first-child .lead a", "Serial");
    browser.see("#compare", "");
    let expected = [
        "terraform_data.cluster input output changed",
        "terraform_data.new_queue added",
        "terraform_data.old_queue removed",
        "output.where changed",
    ];
    assert_eq!(browser.texts("tbody tr"), expected);
    browser.inspect("state");
}

fn change_lock_and_run(browser: &Browser) {
    section(browser, "Settings");
    browser.see("[name=tags]", "").type_in("prod, billing\n");
    browser.see("[role=status]", "saved");
    browser.inspect("settings");
    section(browser, "Runs");
    browser.see("[name=reason]", "").type_in("year's end\n");
    browser.see(".notice", "year's end");
    browser.inspect("locked");
    browser.click("#unlock", "");
    browser.see("#lock-card", "Free");
    browser.click("#new-run", "");
    browser.see("#queue", "");
    browser.inspect("new-run");
    browser.click("#queue", "");
    browser.see("#status", "Needs confirmation");
    browser.click(".brand", "");
    browser.click("a.tag", "billing");
    browser.see("h1", "Workspaces 1");
    browser.inspect("filtered");
}

fn manage_the_site(browser: &Browser, site: &Site) {
    browser.click(".top nav a", "Site");
    browser.see("#username", "").type_in("reviewer\n");
    browser.see("#rights", "").type_in("pay* = Plan\n\nother=read");
    browser.click("#save", "");
    browser.see("[role=status]", "saved");
    browser.inspect("person");
    let user = site.api.get("admin/users/reviewer");
    assert_eq!(user.attribute("rights"), json!({"pay*": "plan", "other": "read"}));
    section(browser, "Teams");
    browser.see("#team-name", "").type_in("platform\n");
    browser.see("#member", "").type_in("reviewer\n");
    browser.see("tr", "reviewer");
    browser.inspect("team");
    browser.click("tr button", "Remove");
    browser.see(".empty", "no member");
    for (name, shown) in [
        ("People", "pay*: plan"),
        ("Pools", "at work"),
        ("Audit trail", "user.update"),
        ("Variable sets", "every workspace"),
    ] {
        section(browser, name);
        browser.see(".card", shown);
        browser.inspect(&name.to_lowercase().replace(' ', "-"));
    }
    browser.click(".lead a", "shared");
    browser.see("tr", "south");
}

#[test]
fn a_workspace_is_set_up_reviewed_and_read_in_chromium() {
    let site = Site::start(&[]);
    let (api, browser) = (&site.api, Browser::start());
    api.workspace("other");
    let set = api
        .create("organizations/default/varsets", json!({"name": "shared", "global": true}))
        .is(201)
        .id();
    let region = json!({"key": "region", "value": "south", "category": "terraform"});
    api.create(&format!("varsets/{set}/relationships/vars"), region).is(201);
    let project = site.project("terraform", "payments", &configuration("small", "old_queue"));
    browser.open(&format!("{}/app/default/payments", site.address));
    browser.see("#token", "").type_in(&format!("{}\n", api.token));

    set_variables(&browser);
    project.run(&["apply", "-auto-approve"]).succeeds();
    review_and_confirm(&browser, &project);
    read_the_state(&browser);
    change_lock_and_run(&browser);
    manage_the_site(&browser, &site);
    assert_eq!(browser.violations(), [""; 0]);
}
