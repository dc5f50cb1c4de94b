//! Webhooks: what is sent, that it arrives, and where it may go.

use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, Scratch, eventually};

fn patch(api: &Api, webhook: &str, attributes: Value) -> Reply {
    api.update(&format!("notification-configurations/{webhook}"), attributes)
}

fn await_answer(api: &Api, webhook: &str, code: &str) {
    eventually("the answer is on record", || {
        let shown = api.get(&format!("notification-configurations/{webhook}"));
        (shown.attribute("delivery-responses")[0]["code"] == code).then_some(())
    });
}

#[test]
fn messages_are_signed_and_arrive_in_order_through_outages_at_both_ends() {
    let (mut site, receiver) = (Site::without_agents(&[]), Receiver::start());
    let (api, workspace) = (site.api.clone(), site.api.workspace("app"));
    let steps = ["created", "planning", "needs_attention", "applying", "completed", "errored"];
    let triggers = steps.map(|step| format!("run:{step}"));
    let created = receiver.subscribe(&api, &workspace, json!({"triggers": triggers})).is(201);
    let webhook = created.id();
    assert_eq!(created.attribute("token"), Value::Null);
    receiver.next("verification");

    let speculative = api.queue(&workspace, json!({"plan-only": true}));
    site.pool_agent().claim(&speculative, "plan").finish();
    let run = api.queue(&workspace, json!({"message": "a \"quoted\" 理由"}));
    site.pool_agent().claim(&run, "plan").finish();
    api.act(&run, "apply").is(202);
    site.pool_agent().claim(&run, "apply").finish();
    let messages: Vec<_> = triggers[..5].iter().map(|trigger| receiver.next(trigger)).collect();
    let waiting = &messages[2];
    assert_eq!(waiting["run_url"], format!("{}/app/default/app/runs/{run}", site.address));
    assert_eq!(waiting["run_message"], "a \"quoted\" 理由");
    assert_eq!(waiting["notifications"][0]["run_status"], "planned");
    assert_eq!(waiting["notification_configuration_id"], webhook);

    receiver.answer_with(503);
    let failing = api.queue(&workspace, json!({}));
    let first_try = receiver.next("run:created");
    site.pool_agent()
        .claim(&failing, "plan")
        .report("errored", Some("a private cause"), json!({}))
        .is(200);
    await_answer(&api, &webhook, "503");
    site.restart();
    receiver.answer_with(200);
    let mut later: Vec<Value> = Vec::new();
    while later.last().is_none_or(|last| last["notifications"][0]["trigger"] != "run:errored") {
        later.push(receiver.next_signed_by(SIGNING_KEY));
    }
    later.dedup();
    assert_eq!((later.len(), &later[0]), (3, &first_try), "{later:#?}");
    assert!(!later[2].to_string().contains("a private cause"));

    // A message is sent again after a temporary failure. A refused one is not, and delays no other.
    patch(&api, &webhook, json!({"triggers": ["run:created"]})).is(200);
    receiver.answer_with(429);
    api.queue(&workspace, json!({}));
    let first_try = receiver.next("run:created");
    receiver.answer_with(400);
    assert_eq!(receiver.next("run:created"), first_try);
    await_answer(&api, &webhook, "400");
    receiver.answer_with(200);
    let last = api.queue(&workspace, json!({}));
    while receiver.next("run:created")["run_id"] != last {}

    let audit =
        api.get("organization/audit-trail?page[size]=100").says("notification-configuration");
    for secret in [SIGNING_KEY, "secret-path"] {
        for place in [&site.stored_bytes(), &site.server().output(), &audit.text] {
            assert!(!place.contains(secret), "{secret} is out in the open");
        }
    }
}

#[test]
fn a_webhook_is_tested_first_and_only_an_operator_may_point_one_at_a_private_address() {
    let (receiver, scratch) = (Receiver::with_tls(), Scratch::new());
    let ca = scratch.write("ca.pem", &receiver.site.ca);
    let site = Site::without_agents(&[("TFE_TLS_CA_BUNDLE_FILE", ca.to_str().unwrap())]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let owner = api.user("owner", json!({"app": "admin"}));

    for url in [receiver.url.clone(), receiver.url.replace("127.0.0.1", "localhost")] {
        receiver
            .subscribe(&owner, &workspace, json!({"url": url}))
            .is(400)
            .says("only an operator");
    }
    let refusals = [
        (json!({"url": "ftp://127.0.0.1/"}), "http or https"),
        (json!({"url": null}), "needs `name` and `url`"),
        (json!({"triggers": ["run:exploded"]}), "run:needs_attention"),
        (json!({"destination-type": "email"}), "`generic`"),
    ];
    for (attributes, remedy) in refusals {
        receiver.subscribe(api, &workspace, attributes).is(422).says(remedy);
    }
    // An operator who changes something else does not vouch for the owner's URL.
    let planted = receiver.subscribe(&owner, &workspace, json!({"enabled": false})).is(201).id();
    patch(api, &planted, json!({"url": receiver.url, "name": "renamed"})).is(200);
    patch(&owner, &planted, json!({"enabled": true})).is(400).says("only an operator");
    api.delete(&format!("notification-configurations/{planted}")).is(204);
    assert!(receiver.is_empty());
    Receiver::with_tls().subscribe(api, &workspace, json!({})).is(400).says("certificate");
    receiver.answer_with(307);
    let refusal = receiver.subscribe(api, &workspace, json!({})).is(400).says("redirects to");
    assert!(!refusal.text.contains("own words"));
    receiver.next("verification");
    assert!(receiver.is_empty(), "the redirect was followed");
    receiver.answer_with(204);

    let outrider = |line: &str| {
        let mut command = site.scratch.outrider();
        command.env("TF_CLI_CONFIG_FILE", site.data_dir().join("cli.tfrc"));
        command.arg("webhook").args(line.split(' ')).args(["-w", "app"]).finish()
    };
    let key = outrider(&format!("create chat --url {}", receiver.url)).succeeds().stdout;
    outrider("verify chat").succeeds();
    for _ in ["create", "verify"] {
        receiver.next_signed_by(key.trim());
    }
    outrider("list").succeeds().says("assessment:drifted").never_says("secret-path");
    let listed = api.get(&format!("workspaces/{workspace}/notification-configurations"));
    assert!(!listed.text.contains(key.trim()));
    let webhook = text(&listed.json()["data"][0]["id"]);
    patch(&owner, &webhook, json!({"url": receiver.url, "token": SIGNING_KEY})).is(200);
    receiver.next("verification");
    patch(&owner, &webhook, json!({"url": format!("{}/other", receiver.url)})).is(400);

    outrider("update chat --enabled=false --triggers run:created").succeeds();
    api.queue(&workspace, json!({}));
    outrider("update chat --enabled").succeeds();
    receiver.next("verification");
    let second = api.queue(&workspace, json!({}));
    assert_eq!(receiver.next("run:created")["run_id"], second);

    let add =
        |name: String| receiver.subscribe(api, &workspace, json!({"name": name, "enabled": false}));
    add("chat".into()).is(422).says("taken");
    (2..=20).for_each(|number| drop(add(format!("hook {number}")).is(201)));
    add("one more".into()).is(422).says("at most 20");
    outrider("delete chat").succeeds();
    outrider("verify chat").exits(1).says("no webhook named `chat`");
}

#[test]
fn a_chat_gets_users_text_only_where_it_has_no_markup() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let (slack, teams) = (Receiver::start(), Receiver::start());
    for (receiver, kind) in [(&slack, "slack"), (&teams, "microsoft-teams")] {
        let attributes =
            json!({"name": kind, "destination-type": kind, "triggers": ["run:created"]});
        assert_eq!(
            receiver.subscribe(api, &workspace, attributes).is(201).attribute("destination-type"),
            kind
        );
        assert!(receiver.next_signed_by(SIGNING_KEY).to_string().contains("app: Verification of"));
    }
    let said = "<!channel> [click](https://elsewhere.test) <at>all</at>";
    let run = api.queue(&workspace, json!({"message": said}));
    let page = format!("{}/app/default/app/runs/{run}", site.address);

    let message = slack.next_signed_by(SIGNING_KEY);
    assert_eq!(message["text"], "app: Run Created");
    assert_eq!(
        message["blocks"][1]["text"],
        json!({"type": "plain_text", "text": said, "emoji": false})
    );
    assert_eq!(message["blocks"][3]["text"]["text"], format!("<{page}|Open the run>"));
    let card = teams.next_signed_by(SIGNING_KEY)["attachments"][0]["content"].take();
    assert_eq!(
        card["body"][1]["inlines"][0],
        json!({"type": "TextRun", "text": said, "weight": "Default"})
    );
    assert_eq!(card["actions"][0]["url"], page);
}

#[test]
fn a_projects_webhook_hears_of_its_workspaces_and_the_sites_of_all() {
    let site = Site::without_agents(&[]);
    let (api, of_project, of_site) = (&site.api, Receiver::start(), Receiver::start());
    site.scratch.write("key", SIGNING_KEY);
    let outrider =
        |line: &str| site.client(&api.token, &Vec::from_iter(line.split(' '))).finish().succeeds();
    outrider("project create network");
    outrider("workspace create vpc --project network");
    for (receiver, source) in [(&of_project, "--project network"), (&of_site, "--site")] {
        outrider(&format!(
            "webhook create chat {source} --url {} --key-file key --triggers run:created",
            receiver.url
        ));
        assert_eq!(receiver.next("verification")["workspace_name"], json!(null));
    }
    for name in ["app", "vpc"] {
        api.queue(&api.workspace(name), json!({}));
    }
    let heard = |receiver: &Receiver| receiver.next("run:created")["workspace_name"].take();
    assert_eq!([heard(&of_project), heard(&of_site), heard(&of_site)], ["vpc", "app", "vpc"]);

    let id =
        text(&api.get("organizations/default/notification-configurations").json()["data"][0]["id"]);
    api.user("owner", json!({"*": "admin"}))
        .get(&format!("notification-configurations/{id}"))
        .is(403);
    outrider("webhook delete chat --site");
    outrider("webhook list --project network").says("chat");
}
