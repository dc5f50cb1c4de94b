//! Recovering a lost apply in Chromium.

use serde_json::json;

use super::browser::Browser;
use crate::server::harness::{Site, state_file};

#[test]
fn an_admin_finds_reviews_and_accepts_a_recovery_in_chromium() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let run = api.queue(&app, json!({"auto-apply": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let agent = site.pool_agent().claim(&run, "apply");
    let log = "terraform_data.named: Creation complete after 0s [id=</pre><img src=x>]\n\
               terraform_data.slow: Creating...\n";
    agent.log(Some(0), log).is(200);
    agent.status(json!({"status": "exited"}), 0).is(200);
    let state = state_file("l", 2, &["late"]);
    agent.write_state(&state, false).is(409);
    let waiting = api.queue(&app, json!({}));

    let browser = Browser::start();
    browser.open(&format!("{}/app/default/app/runs/{run}", site.address));
    browser.see("#token", "").type_in(&format!("{}\n", api.token));
    browser.see("#notice", "outrider recover app");
    browser.inspect("lost");
    browser.click("#recover", "");
    browser.see("#findings li", "terraform_data.late");
    browser.see("#imports pre", r#"id = "</pre><img src=x>""#);
    assert!(browser.all("img, script").is_empty());
    browser.inspect("recovery");
    browser.click("#accept", "");
    browser.see("#notice", "stored serial 2, canceled 1 waiting run, unlocked the workspace");

    assert_eq!((api.current_state(&app), api.lock_reason(&app)), (Some(state), None));
    assert_eq!(api.status(&waiting), "canceled");
    assert_eq!(browser.violations(), [""; 0]);
}
