//! Single sign-on, and a pipeline's identity, with a real Vault as the issuer.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Outrider;
use crate::server::harness::{Reply, Site, Visitor, text};
use crate::support::{Vault, eventually, http};

struct Person<'a> {
    vault: &'a Vault,
    token: String,
}

impl Vault {
    /// Makes a person who is in one group.
    fn person(&self, name: &str, group: &str) -> Person<'_> {
        let policy = "path \"identity/oidc/*\" { capabilities = [\"read\", \"update\"] }";
        self.write("sys/policies/acl/oidc", json!({"policy": policy}));
        self.write(&format!("sys/auth/{name}"), json!({"type": "userpass"}));
        self.write(
            &format!("auth/{name}/users/{name}"),
            json!({"password": "p", "token_policies": "oidc"}),
        );
        let login =
            self.write(&format!("auth/{name}/login/{name}"), json!({"password": "p"})).json();
        self.write(
            "identity/group",
            json!({"name": group, "member_entity_ids": [login["auth"]["entity_id"]]}),
        );
        Person { vault: self, token: text(&login["auth"]["client_token"]) }
    }
}

impl Person<'_> {
    fn read(&self, path: &str) -> Value {
        let request = http().get(format!("{}/v1/identity/oidc/{path}", self.vault.plain_address()));
        Reply::to(request.header("x-vault-token", &self.token)).is(200).json()
    }

    /// Does what Vault's own page would, and returns where it would send `visitor`.
    fn authorize(&self, visitor: &Visitor, edit: impl Fn(&str) -> String) -> String {
        let start = visitor.open("app/settings/sso/start?next=app/queue");
        let query = start.headers()["location"].to_str().unwrap().split_once('?').unwrap().1;
        assert!(query.contains("code_challenge_method=S256"), "{query}");
        let answer = self.read(&format!("provider/default/authorize?{}", edit(query)));
        format!(
            "app/settings/sso/callback?code={}&state={}",
            text(&answer["code"]),
            text(&answer["state"])
        )
    }

    fn sign_in(&self, site: &Site) -> Visitor {
        let mut visitor = Visitor::new(&site.address);
        let answer = visitor.open(&self.authorize(&visitor, str::to_owned));
        assert_eq!(
            answer.headers().get("location").map(|it| it.to_str().unwrap()),
            Some("/app/queue")
        );
        visitor.enter(&answer);
        visitor
    }
}

#[test]
fn a_sign_in_at_vault_is_bound_to_its_browser_and_lapses() {
    let (site, vault) = (Site::without_agents(&[]), Vault::start());
    let (member, stranger) =
        (vault.person("member", "platform"), vault.person("stranger", "sales"));
    let callback = format!("{}/app/settings/sso/callback", site.address);
    vault.write(
        "identity/oidc/client/outrider",
        json!({"redirect_uris": [callback], "assignments": ["allow_all"]}),
    );
    let claims = r#"{"groups": {{identity.entity.groups.names}}, "preferred_username": "Admin"}"#;
    vault.write("identity/oidc/scope/groups", json!({"template": claims}));
    vault.write(
        "identity/oidc/provider/default",
        json!({"scopes_supported": ["groups"], "allowed_client_ids": ["*"]}),
    );
    let client = vault.read("identity/oidc/client/outrider");
    site.scratch.write("secret", text(&client["client_secret"]));
    let issuer = format!("{}/v1/identity/oidc/provider/default", vault.plain_address());
    let set = format!(
        "sso set --issuer {issuer} --client-id {} --secret-file secret",
        text(&client["client_id"])
    );
    site.run(&set).exits(1).says("admitted-groups");
    site.run("sso set --issuer http://elsewhere.invalid").exits(1).says("no https://");
    site.ok(&format!("{set} --admit platform --scopes groups"));
    site.ok("sso show --json").never_says(&text(&client["client_secret"]));
    site.ok("team create platform --sso-team-id platform");
    site.ok("team grant platform *=read");

    let (visitor, other) = (Visitor::new(&site.address), Visitor::new(&site.address));
    other.get(&member.authorize(&visitor, str::to_owned)).is(403).says("another browser");
    visitor
        .get(&member.authorize(&visitor, |it| it.replace("nonce=", "nonce=x")))
        .is(422)
        .says("nonce");
    let without_pkce =
        |it: &str| it.replace("code_challenge=", "x=") + "&code_challenge=" + &"a".repeat(43);
    visitor.get(&member.authorize(&visitor, without_pkce)).is(422).says("gave no identity");
    visitor.get(&stranger.authorize(&visitor, str::to_owned)).is(403).says("is admitted here");

    // The name is the first operator's, and the subject makes it another user.
    let visitor = member.sign_in(&site);
    visitor.get("app").is(200).says("Admin+");
    visitor.get("app/settings/people").is(403);
    let token = log_in_by_hand(&site, &visitor);
    site.run_as(&token, "user show").succeeds().says("platform");

    site.ok("sso set --lifetime 3s");
    member.sign_in(&site);
    eventually("the sign-in lapses", || {
        (site.api.with_token(&token).get("account/details").status == 401).then_some(())
    });
    visitor.get("app").is(303);
    site.ok("sso set --lifetime 1h");
    member.sign_in(&site);
    site.run_as(&token, "user show").succeeds();
    assert_eq!(site.json("user list").as_array().unwrap().len(), 2);

    drop(vault);
    eventually("the provider is missed", || {
        (other.get("app/settings/sso/start").status == 422).then_some(())
    });
    Visitor::signed_in(&site.address, &site.api.token);
    site.ok("sso off");
    other.get("app/settings/sso/start").is(303);
}

/// Plays the CLI's part of `terraform login`, with the mistakes that must get no token.
fn log_in_by_hand(site: &Site, visitor: &Visitor) -> String {
    let (verifier, cli) = ("a-verifier", "http://localhost:10000/login");
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
    let consent = |redirect| {
        let fields = [
            ("client_id", "terraform-cli"),
            ("response_type", "code"),
            ("code_challenge_method", "S256"),
        ];
        visitor.post(
            "app/settings/cli-login",
            &[&fields[..], &[("code_challenge", &challenge), ("redirect_uri", redirect)]].concat(),
        )
    };
    let code = || {
        consent(cli)
            .is(200)
            .text
            .split("?code=")
            .nth(1)
            .unwrap()
            .split('&')
            .next()
            .unwrap()
            .to_owned()
    };
    let fetch = |code: &str, verifier: &str| {
        let form = format!("code={code}&code_verifier={verifier}&redirect_uri={cli}");
        Reply::to(http().post(format!("{}/api/v2/oauth/token", site.address)).body(form))
    };
    consent("http://localhost:10000@elsewhere.test/login").is(422);
    fetch(&code(), "a-guess").is(400);
    let code = code();
    let token = text(&fetch(&code, verifier).is(200).json()["access_token"]);
    fetch(&code, verifier).is(400);
    token
}

#[test]
fn a_pipeline_trades_its_identity_for_a_teams_token() {
    let (site, vault) = (Site::without_agents(&[]), Vault::start());
    let job = vault.person("job", "jobs");
    vault.write("identity/oidc/key/ci", json!({"allowed_client_ids": ["*"]}));
    let identity = |role: &str, audience: &str, reference: &str, ttl: &str| {
        let template = json!({"project_path": "acme/infra", "ref": reference}).to_string();
        vault.write(
            &format!("identity/oidc/role/{role}"),
            json!({"key": "ci", "client_id": audience, "template": template, "ttl": ttl}),
        );
        text(&job.read(&format!("token/{role}"))["data"]["token"])
    };
    // Vault publishes a key only once a role uses it.
    let (main, short) =
        (identity("main", "outrider", "main", "1h"), identity("short", "outrider", "main", "1s"));
    site.ok("workspace create app");
    site.ok("team create deployers");
    site.ok("team grant deployers app=apply");
    let create = format!(
        "trust create main --team deployers --issuer {}/v1/identity/oidc",
        vault.plain_address()
    );
    site.run(&format!("{create} --claim sub=*")).exits(1).says("only your pipelines");
    site.ok(&format!("{create} --claim project_path=acme/* --claim ref=main"));
    site.ok("trust list").says("deployers");

    let exchange = |identity: &str| site.run_as(identity, "trust exchange");
    let token = exchange(&main).succeeds().stdout;
    site.run_as(token.trim(), "workspace lock app").succeeds();
    site.run_as(token.trim(), "workspace create other").exits(1);
    site.ok("audit").says("team=deployers, trust=main");

    let branch = identity("branch", "outrider", "feature", "1h");
    exchange(&branch).exits(1).says("no trust fits");
    exchange(&identity("foreign", "elsewhere", "main", "1h")).exits(1).says("no trust fits");
    let forged =
        format!("{}.{}", main.rsplit_once('.').unwrap().0, branch.rsplit_once('.').unwrap().1);
    exchange(&forged).exits(1).says("not valid");
    eventually("the identity expires", || exchange(&short).stderr.contains("xpired").then_some(()));
    site.ok("trust delete main");
    exchange(&main).exits(1).says("no trust fits");
}

/// A site learns from the test's name that it is to use PostgreSQL.
mod on_postgres {
    #[test]
    fn a_sign_in_at_vault_is_bound_to_its_browser_and_lapses() {
        super::a_sign_in_at_vault_is_bound_to_its_browser_and_lapses();
    }

    #[test]
    fn a_pipeline_trades_its_identity_for_a_teams_token() {
        super::a_pipeline_trades_its_identity_for_a_teams_token();
    }
}
