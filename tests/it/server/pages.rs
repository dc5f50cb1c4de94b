//! The pages' guards and limits. How they look and work in a browser is in `pages`.

use std::io::Read;

use reqwest::blocking::Response;
use serde_json::json;

use super::harness::*;
use crate::support::eventually;

/// Reads on until the page has `text`, and returns what came.
#[track_caller]
pub fn read_until(page: &mut Response, text: &str) -> String {
    let (mut bytes, mut buffer) = (Vec::new(), [0; 1 << 16]);
    while !String::from_utf8_lossy(&bytes).contains(text) {
        let length = page.read(&mut buffer).unwrap();
        assert!(length > 0, "the page ended without {text:?}");
        bytes.extend(&buffer[..length]);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn location(answer: Response) -> String {
    answer.headers()["location"].to_str().unwrap().to_owned()
}

#[test]
fn every_page_needs_a_session_and_every_form_its_proof() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let run = api.queue(&workspace, json!({}));
    site.pool_agent().claim(&run, "plan").finish();
    let (stranger, admin) =
        (Visitor::new(&site.address), Visitor::signed_in(&site.address, &api.token));
    let routes = api.get("meta/routes").json()["data"].take();
    let pages: Vec<_> =
        routes.as_array().unwrap().iter().filter(|it| it["needs"] == "session").collect();
    assert!(pages.len() > 15);
    for route in pages {
        let names = [("{org}", "default"), ("{name}", "app"), ("{run}", &run), ("{token}", "at-1")];
        let path =
            names.iter().fold(text(&route["path"]), |path, (from, to)| path.replace(from, to));
        let (path, is_post) = (&path[1..], route["method"] == "POST");
        if !["", "app/", "app/sign-in"].contains(&path) {
            let request = if is_post { stranger.form(path, &[]) } else { stranger.request(path) };
            let answer = request.bearer_auth(&api.token).send().unwrap();
            assert!(location(answer).starts_with("/app/sign-in"), "{path}");
        }
        if is_post {
            for proof in ["", &stranger.proof] {
                let mut forged = admin.clone();
                forged.proof = proof.to_owned();
                forged.post(path, &[]).is(403).says("came from another site");
            }
            Reply::to(admin.form(path, &[]).header("sec-fetch-site", "same-site")).is(403);
        }
    }
    assert_eq!(api.status(&run), "planned");
    admin.get("api/v2/account/details").is(401);
    assert!(!site.stored_bytes().contains(admin.cookie.split('=').nth(1).unwrap()));

    for next in
        ["//elsewhere.test", "/elsewhere.test", "app/../..//x", "app/%2e%2e/x", "app\r\nx: y"]
    {
        let fields = [("token", api.token.as_str()), ("next", next)];
        assert_eq!(location(stranger.form("app/sign-in", &fields).send().unwrap()), "/app");
    }
    stranger.get("app").is(303);
    admin.post("app/sign-out", &[]).is(303);
    admin.get("app").is(303);
}

#[test]
fn a_page_shows_and_offers_only_what_the_token_may_and_dies_with_it() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [shown, hidden] =
        ["shown", "hidden"].map(|name| api.queue(&api.workspace(name), json!({})));
    let token = api.user("reader", json!({"shown": "read"})).token;
    let reader = Visitor::signed_in(&site.address, &token);
    for path in ["app", "app/queue"] {
        assert!(!reader.get(path).says("default/shown").text.contains("default/hidden"));
    }
    reader.get("app/queue").says("No agent has taken it yet");
    reader.get(&format!("app/default/hidden/runs/{hidden}")).is(403);
    reader.get("app/default/absent").is(403);
    reader.get(&format!("app/default/shown/runs/{hidden}/plan.log")).is(404);
    let path = format!("app/default/shown/runs/{shown}");
    reader.post(&format!("{path}/cancel"), &[]).is(403).says("needs the right");

    let agent = site.pool_agent().claim(&shown, "plan");
    let mut page = reader.open(&path);
    assert!(
        page.headers()["content-security-policy"].to_str().unwrap().contains("default-src 'none'")
    );
    assert!(!read_until(&mut page, "<!---->").contains("Cancel run"));
    agent.log(None, "\x1b[3").is(200);
    agent.log(None, "1m<b>\x1b[0m").is(200);
    read_until(&mut page, r#"<span class="c1">&lt;b&gt;</span>"#);

    // The fifth page of a session reloads, and holds no connection.
    let others = [(); 3].map(|()| reader.open(&path));
    reader.get(&path).says(r#"http-equiv="refresh" content="5""#);
    drop(others);
    eventually("a place is free", || {
        reader.open(&path).headers().get("x-accel-buffering").map(drop)
    });

    api.delete("admin/users/reader").is(204);
    agent.log(None, "not for the reader").is(200);
    let rest = std::io::read_to_string(page).unwrap();
    assert!(rest.contains("refresh") && !rest.contains("not for the reader"), "{rest}");
    reader.get("app").is(303);
}

#[test]
fn the_session_is_found_beside_a_cookie_that_is_not_ascii() {
    let site = Site::without_agents(&[]);
    let mut admin = Visitor::signed_in(&site.address, &site.api.token);
    admin.cookie = format!("city=Zürich; {}", admin.cookie);
    admin.get("app").is(200);
}

#[test]
fn a_huge_plan_and_a_long_list_make_pages_of_bounded_size_behind_a_proxys_prefix() {
    let site = Site::without_agents(&[("OUTRIDER_PUBLIC_ADDRESS", "https://ops.test/outrider")]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let admin = Visitor::signed_in(&site.address, &api.token);
    let proxied =
        |visitor: &Visitor, path| visitor.request(path).header("host", "ops.test").send().unwrap();
    let sign_in = proxied(&Visitor::new(&site.address), "app/sign-in");
    let cookie = sign_in.headers()["set-cookie"].to_str().unwrap();
    assert!(cookie.ends_with("; Path=/outrider/app; HttpOnly; SameSite=Lax; Secure"), "{cookie}");
    assert!(sign_in.text().unwrap().contains(r#"<base href="/outrider/">"#));
    assert_eq!(location(proxied(&admin, "")), "/outrider/app");

    let configuration = api.new_configuration(&workspace);
    let upload = text(&configuration.attribute("upload-url"))
        .replace("https://ops.test/outrider", &site.address);
    api.upload(&json!(upload), "the archive").is(200);
    let request = json!({"attributes": {"plan-only": true}, "relationships": {"workspace": {"data": {"id": workspace}}}});
    let run = api.post("runs", json!({"data": request})).is(201).id();
    let agent = site.pool_agent().claim(&run, "plan");
    let resource = |n| format!("  # a.b[{n}] will be created\n  + id = \"id-{n}\"\n");
    let huge = "  - line = \"of a very long value\"\n".repeat(20_000);
    let last = format!("  # z.anew must be replaced\n  # z.gone will be destroyed\n{huge}");
    let resources: String = (0..5000).map(resource).chain([last]).collect();
    agent
        .log(
            None,
            &format!("first line\nOpenTofu will perform the following actions:\n{resources}"),
        )
        .is(200);
    agent.finish();
    let path = format!("app/default/app/runs/{run}");
    let page = admin
        .get(&path)
        .says("Page 1 of 101")
        .says("no room for this")
        .says("beginning is left out");
    assert!(
        page.text.len() < 300 << 10 && !page.text.contains("first line"),
        "{}",
        page.text.len()
    );
    let place = |address: &str| page.text.find(&format!("<code>{address}</code>"));
    assert!(place("z.gone") < place("z.anew") && place("z.anew") < place("a.b[0]"));
    assert!(place("z.gone").is_some() && place("a.b[48]").is_none());
    admin.get(&format!("{path}?page=100")).says("<code>a.b[4997]</code>").says("id-4997");
    assert!(admin.get(&format!("{path}/plan.log")).text.starts_with("first line\n"));

    (10..61).for_each(|number| drop(api.workspace(&format!("team-{number}"))));
    admin.get("app?q=team").says("team-59").says("app?q=team&amp;page=2");
    assert!(!admin.get("app?q=team&page=2").says("team-60").text.contains("team-59"));
    admin.get("app?page=4294967295&q=%00%ff").is(200);
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn each_page_and_form_needs_its_right_and_shows_no_secret() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let secret = json!({"key": "password", "value": "s3cret-of-app", "category": "terraform", "sensitive": true});
    let key = json!({"key": "KEY", "value": "s3cret-of-apply", "category": "env", "sensitive": true, "apply-only": true});
    api.create(&format!("workspaces/{app}/vars"), key).is(201);
    let variable = api.create(&format!("workspaces/{app}/vars"), secret).is(201).id();
    api.locking(&app, "lock").is(200);
    api.write_state(&app, &state_file("lineage", 1, &["a"]), false).is(200);
    api.locking(&app, "unlock").is(200);
    let state = api.get(&format!("workspaces/{app}/current-state-version")).id();
    let files = [
        ("main.tf", "# s3cret-of-app <b>\u{202e}\r\n"),
        ("A.TFVARS", "x = \"in-a-file\""),
        ("x.env.sh", "# is-code s3cret-of-apply"),
    ];
    let run = api.queue_archive(&app, &archive(&files), json!({"plan-only": true}));
    let rights = ["read", "plan", "apply", "admin"];
    let visitors = rights.map(|right| {
        Visitor::signed_in(
            &site.address,
            &api.user(&format!("may-{right}"), json!({"app": right})).token,
        )
    });

    let of_run = |end: &str| format!("/runs/{run}/{end}");
    let pages = [
        ("/outputs".to_owned(), 0),
        ("/variables".to_owned(), 0),
        ("/settings".to_owned(), 0),
        ("/resources".to_owned(), 1),
        ("/states".to_owned(), 1),
        (format!("/states/{state}"), 1),
        ("/new-run".to_owned(), 1),
        (of_run("files"), 1),
    ];
    let forms = [
        (of_run("comments"), 1),
        ("/new-run".to_owned(), 1),
        ("/lock".to_owned(), 2),
        ("/unlock".to_owned(), 2),
        ("/settings".to_owned(), 3),
        ("/variables".to_owned(), 3),
    ];
    let fields = [
        ("body", "hello"),
        ("kind", "plan"),
        ("key", "password"),
        ("category", "terraform"),
        ("value", "n3w-s3cret"),
    ];
    for (level, visitor) in visitors.iter().enumerate() {
        for (page, needed) in &pages {
            let reply = visitor.get(&format!("app/default/app{page}")).is(if level < *needed {
                403
            } else {
                200
            });
            assert!(
                !["s3cret", "in-a-file", "id-a"].iter().any(|it| reply.text.contains(it)),
                "{page}"
            );
        }
        for (form, needed) in &forms {
            let status = visitor.post(&format!("app/default/app{form}"), &fields).status;
            assert_eq!(status == 403, level < *needed, "{form} with the right {}", rights[level]);
        }
        for page in [
            "people",
            "people/admin",
            "teams",
            "teams/team-1",
            "pools",
            "variable-sets",
            "variable-sets/varset-1",
            "audit",
        ] {
            visitor.get(&format!("app/settings/{page}")).is(403);
        }
        visitor.post("app/settings/people", &[("name", "intruder")]).is(403);
        visitor.post("app/settings/people/admin", &[]).is(403);
    }
    let [reader, planner, _, admin] = &visitors;
    // The form has replaced the secret, whose former value stays masked.
    assert!(!admin.get("app/default/app/variables").says("password").text.contains("s3cret"));
    planner
        .get(&format!("app/default/app{}", of_run("files")))
        .says("&lt;b&gt;\\u{202e}")
        .says("is-code");
    admin.post("app/default/app/settings", &[("revision", "old")]).is(409).says("meanwhile");
    reader.get("app").says("Has state, no run yet");
    let delete = format!("app/default/app/variables/{variable}/delete");
    planner.post(&delete, &[]).is(403);
    admin.post(&delete, &[]).is(303);

    api.workspace("other");
    let operator = Visitor::signed_in(&site.address, &api.token);
    operator.get(&format!("app/default/other/states/{state}")).is(404);
    operator.get(&format!("app/default/other{}", of_run("files"))).is(404);
    let twice = api.queue_archive(
        &app,
        &archive(&[("main.tf", "a"), ("main.tf", "b")]),
        json!({"plan-only": true}),
    );
    operator.get(&format!("app/default/app/runs/{twice}/files")).is(422).says("twice");
    operator.get("app?status=odd").is(422);
    api.locking(&app, "lock").is(200);
    admin.post("app/default/app/force-unlock", &[("lock", "-1")]).is(409);
    let page = admin.get("app/default/app").text;
    let lock = page.split(r#"name="lock" value=""#).nth(1).unwrap().split('"').next().unwrap();
    planner.post("app/default/app/force-unlock", &[("lock", lock)]).is(403);
    admin.post("app/default/app/force-unlock", &[("lock", lock)]).is(303);
}

#[test]
fn drift_is_mended_with_the_applied_configuration_and_only_when_confirmed() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let admin = Visitor::signed_in(&site.address, &api.token);
    let mend = || admin.post("app/default/app/new-run", &[("kind", "mend")]);
    mend().is(409).says("apply one first");
    api.update(&format!("workspaces/{}", api.workspace("old")), json!({"name": "new"})).is(200);
    admin.get("app/default/old/outputs").is(200).says("app/default/new/settings");
    let applied = api.queue(&app, json!({"auto-apply": true}));
    site.pool_agent().claim(&applied, "plan").finish();
    let agent = site.pool_agent().claim(&applied, "apply");
    agent.write_state(&state_file("lineage", 1, &["a"]), false).is(200);
    agent.finish();
    api.act(&api.queue(&app, json!({})), "cancel").is(202);
    api.update(&format!("workspaces/{app}"), json!({"auto-apply": true})).is(200);

    admin.post("app/default/app/check", &[]).is(303);
    let check = text(&api.get(&format!("workspaces/{app}/runs")).json()["data"][0]["id"]);
    site.pool_agent().claim(&check, "plan").finish();
    admin.get("app?drift=drifted&project=prj-default").says("default/app");
    admin.get("app?drift=in-sync").says("No workspace matches");
    mend().is(303);
    let newest = api.get(&format!("workspaces/{app}/runs")).json()["data"][0].take();
    let configuration =
        |run: &serde_json::Value| run["relationships"]["configuration-version"].clone();
    assert_eq!(configuration(&newest), configuration(&api.run(&applied).json()["data"]));
    assert_eq!(newest["attributes"]["auto-apply"], false);
}
