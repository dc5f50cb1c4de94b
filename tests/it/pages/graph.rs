//! The graph of dependencies in Chromium.

use serde_json::json;

use super::browser::Browser;
use crate::server::harness::Site;

#[test]
fn the_graph_shows_each_viewer_only_what_they_may_read() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    for (workspace, source) in [
        ("prod-cluster", "prod-network"),
        ("prod-database", "prod-network"),
        ("prod-database", "vault"),
        ("prod-shop", "prod-cluster"),
        ("prod-shop", "prod-database"),
        ("prod-shop", "prod-network"),
        ("prod-eu-west-1-customer-reports", "prod-database"),
        ("test-shop", "test-network"),
    ] {
        api.add_trigger(&api.workspace(workspace), &api.workspace(source)).is(201);
    }
    let run = api.queue(&api.workspace("prod-network"), json!({}));
    site.pool_agent().claim(&run, "plan").finish();

    let browser = Browser::start();
    let sign_in = |token: &str| {
        browser.open(&format!("{}/app/graph", site.address));
        browser.see("#token", "").type_in(&format!("{token}\n"));
        browser.see(".graph a", "Needs confirmation");
    };
    sign_in(&api.token);
    assert_eq!((browser.all(".graph").len(), browser.all(".graph .line").len()), (2, 8));
    browser.inspect("graph");
    browser.click(".graph a", "prod-database");
    browser.click(".sections a", "Graph");
    browser.see(".graph [aria-current]", "prod-database");
    assert!(!browser.source().contains("prod-cluster"));
    browser.inspect("workspace-graph");

    browser.click("#sign-out", "");
    browser.see("#token", "");
    sign_in(&api.user("reader", json!({"prod-*": "read"})).token);
    assert_eq!(browser.all(".graph .line").len(), 6);
    assert!(!["vault", "test-shop"].iter().any(|name| browser.source().contains(name)));
    assert_eq!(browser.violations(), [""; 0]);
}
