//! Teams, and rights on the site, a project or a workspace.

use serde_json::{Value, json};

use super::harness::*;

const WORKSPACES: &str = "organizations/default/workspaces";

#[test]
fn a_member_has_the_rights_of_the_team_until_they_leave_it() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let network = api.new_project("network");
    let vpc = api.create_in(&network, "vpc").is(201).id();
    let [app, dev, secret] = ["app", "dev-a", "secret"].map(|name| api.workspace(name));
    api.queue(&secret, json!({}));
    api.queue(&app, json!({}));
    let (team, dana) = (api.team("ops"), api.user("dana", json!({})));
    api.grant("team-projects", &team, &network, "write").is(201);
    api.grant("team-projects", &team, &network, "read").is(422).says("change that one");
    let on_app = api.grant("team-workspaces", &team, &app, "read").is(201).id();
    api.update(&format!("teams/{team}"), json!({"rights": {"dev-*": "plan"}})).is(200);
    assert!(dana.get(WORKSPACES).each("name").is_empty());

    api.join(&team, "dana");
    assert_eq!(api.get(&format!("teams/{team}")).attribute("members"), json!({"dana": "person"}));
    assert_eq!(dana.get(WORKSPACES).each("name"), ["app", "dev-a", "vpc"]);
    assert_eq!(dana.get("organizations/default/runs").each("status").len(), 1);
    dana.locking(&vpc, "lock").is(200);
    dana.locking(&dev, "lock").is(403);
    dana.new_configuration(&app).is(403);
    api.update(&format!("team-workspaces/{on_app}"), json!({"access": "plan"})).is(200);
    dana.new_configuration(&app).is(201);
    let listed = api.get(&format!("team-workspaces?filter[workspace][id]={app}"));
    assert_eq!(listed.each("access"), ["plan"]);

    let (_, limited) = api.token_for("dana", json!({"rights": {"v*": "read", "secret": "read"}}));
    assert_eq!(limited.get(WORKSPACES).each("name"), ["vpc"]);
    limited.locking(&vpc, "unlock").is(403);

    site.outrider_as(api, "team remove ops dana").succeeds();
    assert!(dana.get(WORKSPACES).each("name").is_empty());
    dana.get(&format!("workspaces/{vpc}")).is(403);
}

#[test]
fn a_teams_token_acts_as_the_team_and_ends_with_it() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let team = api.team("ci");
    let (path, token) = (format!("teams/{team}"), api.team_token(&team));
    token.locking(&app, "lock").is(403);

    let access = |access: Value| api.update(&path, json!({"organization-access": access}));
    access(json!({"manage-policies": true})).is(422).says("`manage-policies`");
    let managing = access(json!({"manage-workspaces": true, "manage-policies": false})).is(200);
    assert_eq!(managing.attribute("rights"), json!({"*": "admin"}));
    token.locking(&app, "lock").is(200);
    token.locking(&app, "unlock").is(200);
    token.create(&format!("{path}/authentication-tokens"), json!({})).is(403);
    token.get("admin/users").is(403);
    assert_eq!(api.audit_trail("filter[workspace]=app")[1], "team:ci workspace.lock");

    api.update(&path, json!({"is-admin": true})).is(200);
    token.get("admin/users").is(200);
    api.delete(&path).is(204);
    token.get("ping").is(401);
}

#[test]
fn user_show_says_by_which_grant_someone_may_do_what() {
    let site = Site::without_agents(&[]);
    let (api, dana) = (&site.api, site.api.user("dana", json!({"dev-*": "admin"})));
    let ok = |line: &str| site.outrider_as(api, line).succeeds();
    for line in [
        "project create network",
        "workspace create vpc --project network",
        "team create ops --sso-team-id acme:ops",
        "team add ops dana",
        "team grant ops *=read --project network=plan",
        "team grant ops --project network=apply",
        "user grant dana --workspace v*=admin",
    ] {
        ok(line);
    }
    let rights = || {
        let shown = site.outrider_as(&dana, "user show").succeeds().stdout;
        let rows = shown.lines().skip_while(|line| !line.starts_with("RIGHT")).skip(1);
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
    };
    assert_eq!(
        rights(),
        [
            "admin pattern dev-* -",
            "admin workspace vpc -",
            "read site - ops",
            "apply project network ops"
        ]
    );
    ok("team show ops").says("acme:ops").says("dana=person");
    site.outrider_as(api, "team add ops nobody").exits(1).says("there is no user nobody");
    site.outrider_as(api, "user revoke dana --project network").exits(1).says("granted nothing");

    ok("user revoke dana --workspace vpc");
    ok("team revoke ops * --project network");
    assert_eq!(rights(), ["admin pattern dev-* -"]);
    let token = api.with_token(ok("team token create ops").stdout.trim());
    site.outrider_as(&token, "user show").succeeds().says("team:ops");
}
