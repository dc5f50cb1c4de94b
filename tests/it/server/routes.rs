//! Every route, with every kind of token. `routes.txt` says who gets in.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::eventually;

const RIGHTS: [&str; 6] = ["user", "read", "plan", "apply", "admin", "operator"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Invalid,
    Agent,
    /// A user with one of `RIGHTS` on the workspace `app`.
    Person(&'static str),
    /// A job or its run code, with the words of the table that admit it.
    Job(&'static [&'static str]),
}

struct Bearer {
    name: &'static str,
    kind: Kind,
    token: Option<String>,
    agent: Option<Agent>,
}

/// The lines of `routes.txt`, as `(who, method, path)`.
fn table() -> Vec<(&'static str, &'static str, String)> {
    let lines = include_str!("routes.txt").lines();
    let rows = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| {
        let [who, methods, path] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("not a row: {line}")
        };
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/api/v2/{path}") };
        methods.split(',').map(move |method| (who, method, path.clone()))
    });
    rows.collect()
}

/// The status that refuses `kind`, if `who` leaves it out.
fn refusal(who: &str, kind: Kind) -> Option<u16> {
    let rank = |right| RIGHTS.iter().position(|known| *known == right);
    let mut words = who.split('+');
    let (least, mut extras) = (words.next().unwrap(), words);
    match (least, kind) {
        ("signed", _) => Some(403),
        ("agent", Kind::Agent) => None,
        ("agent", _) | (_, Kind::Invalid | Kind::Agent) => Some(401),
        ("token", _) => None,
        (_, Kind::Person(held)) => (rank(held) < Some(rank(least).unwrap())).then_some(403),
        (_, Kind::Job(admitted)) => (!extras.any(|word| admitted.contains(&word))).then_some(403),
    }
}

fn next_job(site: &Site, run: &str, phase: &str) -> (Agent, String) {
    let ticket = site.next_ticket().0;
    (Agent::new(&site.address, &ticket).registered().claim(run, phase), ticket)
}

fn job_bearers(site: &Site, app: &str, run: &str) -> Vec<Bearer> {
    let (ended, _) = next_job(site, run, "plan");
    ended.finish();
    let (applier, ticket) = next_job(site, run, "apply");
    let (other, consumer) = (site.api.workspace("other"), site.api.workspace("consumer"));
    site.api.share_state(app, &consumer);
    let [planner, neighbour, consumer] = [app, &other, &consumer].map(|workspace| {
        next_job(site, &site.api.queue(workspace, json!({"plan-only": true})), "plan").0
    });
    let own = |agent: &Agent| text(&agent.job["token"]);
    let code = |agent: &Agent| text(&agent.job["outrider"]["shared_states"]["token"]);
    let jobs = [
        ("an ended job", Kind::Invalid, own(&ended)),
        ("an ended job's code", Kind::Invalid, code(&ended)),
        ("its plan", Kind::Job(&["readers"]), own(&planner)),
        ("its apply", Kind::Job(&["readers", "apply-job"]), own(&applier)),
        ("its apply's code", Kind::Job(&["readers", "code"]), code(&applier)),
        ("another workspace's job", Kind::Job(&[]), own(&neighbour)),
        ("another workspace's code", Kind::Job(&["code"]), code(&neighbour)),
        ("a consumer's job", Kind::Job(&[]), own(&consumer)),
        ("a consumer's code", Kind::Job(&["readers", "code"]), code(&consumer)),
    ];
    let pool = site.api.create("organizations/default/agent-pools", json!({"name": "p"})).is(201);
    let tokens = format!("agent-pools/{}/authentication-tokens", pool.id());
    let pool = text(&site.api.create(&tokens, json!({})).is(201).attribute("token"));
    let agents = [
        ("a ticket", ticket, applier),
        ("the default pool", POOL_TOKEN.into(), site.pool_agent()),
        ("another pool", pool.clone(), Agent::new(&site.address, &pool).registered()),
    ];
    let jobs =
        jobs.map(|(name, kind, token)| Bearer { name, kind, token: Some(token), agent: None });
    let agents = agents.map(|(name, token, agent)| Bearer {
        name,
        kind: Kind::Agent,
        token: Some(token),
        agent: Some(agent),
    });
    jobs.into_iter().chain(agents).collect()
}

/// Users' tokens, weakest first, since some requests of the strongest cannot be undone.
fn user_bearers(api: &Api) -> Vec<Bearer> {
    let soon = Timestamp::now() + SignedDuration::from_secs(5);
    let (_, expired) = api.token_for("admin", json!({"expired-at": soon}));
    let (id, revoked) = api.token_for("admin", json!({}));
    api.delete(&format!("authentication-tokens/{id}")).is(204);
    let [suspended, deleted] =
        ["suspended", "deleted"].map(|it| api.user(it, json!({"*": "admin"})));
    api.post("admin/users/suspended/actions/suspend", json!({})).is(200);
    api.delete("admin/users/deleted").is(204);
    let limited = |rights: Value| api.token_for("admin", json!({"rights": rights})).1;
    let with = |right| {
        (right, Kind::Person(right), api.user(&format!("may-{right}"), json!({"ap*": right})))
    };
    let team = |name: &str, kind: &str, place: &str, access: &str| {
        let team = api.team(name);
        api.grant(kind, &team, place, access).is(201);
        team
    };
    let planners = team("planners", "team-workspaces", &api.workspace("app"), "plan");
    let writers = team("writers", "team-projects", "prj-default", "write");
    let member = api.user("member", json!({}));
    api.join(&writers, "member");
    let mut people = [
        ("a team's token", Kind::Person("plan"), api.team_token(&planners)),
        ("a member of a project's team", Kind::Person("apply"), member),
        ("a wrong token", Kind::Invalid, api.with_token("wrong")),
        ("an expired token", Kind::Invalid, expired.clone()),
        ("a revoked token", Kind::Invalid, revoked),
        ("a suspended user", Kind::Invalid, suspended),
        ("a deleted user", Kind::Invalid, deleted),
        ("an outsider", Kind::Person("user"), api.user("outsider", json!({"app2": "admin"}))),
        with("read"),
        with("plan"),
        with("apply"),
        with("admin"),
        ("an operator, limited to read", Kind::Person("read"), limited(json!({"app": "read"}))),
        ("an operator, limited to admin", Kind::Person("admin"), limited(json!({"*": "admin"}))),
        (
            "a reader, with a token that asks for more",
            Kind::Person("read"),
            api.token_for("may-read", json!({"rights": {"*": "admin"}})).1,
        ),
        ("an operator", Kind::Person("operator"), api.clone()),
    ];
    people.sort_by_key(|(_, kind, _)| RIGHTS.iter().position(|right| *kind == Kind::Person(right)));
    eventually("the token expires", || (expired.get("ping").status == 401).then_some(()));
    people
        .map(|(name, kind, api)| Bearer { name, kind, token: Some(api.token), agent: None })
        .into()
}

/// The value of each parameter that leads to a workspace or a user. Any other names nothing.
fn parameters(site: &Site, app: &str, run: &str) -> Vec<(&'static str, String)> {
    let api = &site.api;
    let url = format!("{}/_health_check", site.address);
    let webhook = json!({"name": "w", "destination-type": "generic", "enabled": false, "url": url});
    let webhook = api.create(&format!("workspaces/{app}/notification-configurations"), webhook);
    let state = api.get(&format!("workspaces/{app}/current-state-version")).id();
    let related = api.run(run).json()["data"]["relationships"].clone();
    let related = |name: &str| text(&related[name]["data"]["id"]);
    let variable = json!({"key": "v", "value": "", "category": "env"});
    let variable = api.create(&format!("workspaces/{app}/vars"), variable);
    api.user("bystander", json!({}));
    let bystander = api.get("admin/users/bystander").id();
    api.user("holder", json!({}));
    vec![
        ("org", "default".into()),
        ("name", "app".into()),
        ("workspace", app.into()),
        ("run", run.into()),
        ("plan", related("plan")),
        ("apply", related("apply")),
        ("configuration", related("configuration-version")),
        ("output", format!("wsout-{state}-61")),
        ("state", state),
        ("check", run.replace("run-", "polchk-")),
        ("assessment", run.replace("run-", "asmtres-")),
        ("trigger", api.add_trigger(app, &api.workspace("other")).is(201).id()),
        ("event", format!("re-{run}-1")),
        ("var", variable.is(201).id()),
        ("webhook", webhook.is(201).id()),
        ("user", bystander),
        ("team", api.team("bystanders")),
        ("project", "prj-default".into()),
        ("token", api.token_for("holder", json!({})).0),
    ]
}

fn filled(template: &str, parameters: &[(&str, String)]) -> String {
    let fill = |part: &str| match part.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
        Some(name) => {
            parameters.iter().find(|it| it.0 == name).map_or("x".into(), |it| it.1.clone())
        }
        None => part.to_owned(),
    };
    template.split('/').map(fill).collect::<Vec<_>>().join("/")
}

#[test]
fn every_route_admits_exactly_the_tokens_that_it_should() {
    let site = Site::with_stand_ins(&[
        ("OUTRIDER_POOL_TOKEN", POOL_TOKEN),
        ("OUTRIDER_MAX_AGENTS", "8"),
        ("OUTRIDER_LEASE", "1h"),
    ]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let served = api.get("meta/routes").is(200).json();
    let served = served["data"].as_array().unwrap().iter();
    let served: BTreeSet<_> = served.map(|it| (text(&it["method"]), text(&it["path"]))).collect();
    let listed = table().into_iter().map(|(_, method, path)| (method.to_owned(), path)).collect();
    let unmatched: Vec<_> = served.symmetric_difference(&listed).collect();
    assert!(unmatched.is_empty(), "not in both routes.txt and the server: {unmatched:#?}");

    api.write_state(&app, &state_file("l", 1, &[]), false).is(200);
    let run = api.queue(&app, json!({"auto-apply": true}));
    let mut bearers =
        vec![Bearer { name: "no token", kind: Kind::Invalid, token: None, agent: None }];
    bearers.extend(job_bearers(&site, &app, &run).into_iter().chain(user_bearers(api)));
    let parameters = parameters(&site, &app, &run);

    let mut faults = Vec::new();
    for (who, method, template) in table() {
        let path = filled(&template, &parameters);
        let query = match path.as_str() {
            "/api/v2/state-versions" => {
                "?filter[organization][name]=default&filter[workspace][name]=app"
            }
            _ => "",
        };
        let url = format!("{}{path}{query}", site.address);
        let answer = |bearer: &Bearer| {
            // Past the guard, the malformed body or the apply's lock stops the request.
            let mut request = api.http.request(method.parse().unwrap(), &url);
            if !["GET", "HEAD"].contains(&method) {
                request = request.body("{");
            }
            request =
                bearer.token.iter().fold(request, |request, token| request.bearer_auth(token));
            if let Some(agent) = &bearer.agent {
                request = request.header("Tfc-Agent-Id", &agent.id);
                request = request.header("Outrider-Instance", agent.instance.as_ref().unwrap());
            }
            let response = request.send().unwrap();
            (response.status().as_u16(), response.url().path().to_owned())
        };
        let strangers = answer(&bearers[0]);
        for bearer in &bearers {
            let (status, reached) = answer(bearer);
            let is_right = match who {
                "anyone" => (status, reached) == strangers && ![401, 500].contains(&status),
                "session" => {
                    (status, &reached) == (strangers.0, &strangers.1)
                        && (status >= 400 || reached != path)
                }
                _ => match refusal(who, bearer.kind) {
                    Some(refusal) => status == refusal,
                    None => ![401, 403].contains(&status) && status < 500,
                },
            };
            if !is_right {
                faults.push(format!("{method} {template} ({who}): {status} for {}", bearer.name));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(api.status(&run), "applying");

    for route in
        ["GET api/v2/nothing", "DELETE api/v2/runs", "DELETE api/agent/jobs", "GET signed/x/y"]
    {
        let (method, path) = route.split_once(' ').unwrap();
        let method: Method = method.parse().unwrap();
        Reply::to(api.http.request(method, format!("{}/{path}", site.address))).is(401);
    }
    api.get("nothing").is(404);
}

#[test]
fn every_route_of_an_organization_refuses_one_that_does_not_exist() {
    let site = Site::without_agents(&[]);
    site.api.workspace("app");
    let mut routes = table();
    routes.retain(|(who, _, path)| *who != "session" && path.contains("{org}"));
    assert!(!routes.is_empty());
    for (_, method, template) in routes {
        let path = template.replace("{org}", "nobody").replace("{name}", "app");
        let request = site.api.http.request(method.parse().unwrap(), site.address.clone() + &path);
        let reply = Reply::to(request.bearer_auth(&site.api.token));
        assert_eq!(reply.status, 404, "{method} {template}");
    }
}

#[test]
fn every_list_has_pages_and_every_path_may_end_with_a_slash() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.write_state(&app, &state_file("l", 1, &["a", "b"]), false).is(200);
    let run = api.queue(&app, json!({}));
    let mut parameters = parameters(&site, &app, &run);
    let set = api.create("organizations/default/varsets", json!({"name": "set"})).is(201).id();
    parameters.extend([("set", set), ("pool", "apool-default".into())]);
    let needed_filters = [
        ("filter[organization][name]", "default"),
        ("filter[project][id]", "prj-default"),
        ("filter[run-trigger][type]", "inbound"),
        ("filter[workspace][id]", &app),
        ("filter[workspace][name]", "app"),
    ];

    let mut lists = 0;
    for route in api.get("meta/routes").json()["data"].as_array().unwrap() {
        let path = filled(&text(&route["path"]), &parameters);
        // These two are not JSON:API, and the audit trail has pages in a form of its own.
        let Some(path) = path.strip_prefix("/api/v2/").filter(|path| {
            route["method"] == "GET" && !["meta/routes", "organization/audit-trail"].contains(path)
        }) else {
            continue;
        };
        // The log of a plan that has not begun would keep the request waiting.
        if path.ends_with("log-output") {
            continue;
        }
        let taken = route["parameters"].as_array().unwrap();
        let filters = needed_filters.iter().filter(|(name, _)| taken.contains(&json!(name)));
        let filters = String::from_iter(filters.map(|(name, value)| format!("{name}={value}&")));
        let whole = api.get(&format!("{path}?{filters}"));
        assert_eq!(api.get(&format!("{path}/?{filters}")).status, whole.status, "{path}");
        assert_ne!(whole.status, 400, "{path} may be a list, and needs a filter: {}", whole.text);
        let whole: Value = serde_json::from_str(&whole.text).unwrap_or_default();
        let Some(items) = whole["data"].as_array() else { continue };
        lists += 1;
        assert_eq!(whole["meta"]["pagination"]["total-count"], items.len(), "{path}");
        let second = api.get(&format!("{path}?{filters}page[size]=1&page[number]=2")).json();
        assert_eq!(second["data"][0]["id"], whole["data"][1]["id"], "{path}");
        assert_eq!(second["data"][1], Value::Null, "{path}");
        assert_eq!(second["meta"]["pagination"]["total-pages"], items.len().max(1), "{path}");
        let first = api.http.get(text(&second["links"]["prev"])).bearer_auth(&api.token);
        assert_eq!(Reply::to(first).json()["data"][0]["id"], whole["data"][0]["id"], "{path}");
    }
    assert!(lists >= 45, "only {lists} lists were found");
}
