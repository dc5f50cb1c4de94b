//! Holds [`authorize`] to `permissions.txt`, so that any change of rights shows in a diff.

use serde_json::{from_value, json};
use strum::VariantArray;

use super::action::Rule;
use super::*;
use crate::server::model::{Access, JobRecord, Rights, Token, TokenOwner, User, Workspace};

const TIME: &str = "2026-01-01T00:00:00Z";

fn rights(pattern: &str, access: &str) -> Rights {
    from_value(json!({pattern: access})).unwrap()
}

fn person(user: User, limit: Option<Rights>) -> Principal {
    let token = Token { limit, ..Token::new(TokenOwner::User(user.id.clone()), String::new()) };
    Principal::Person(Box::new(principal::Person { user, token, holdings: Default::default() }))
}

fn job(workspace: &str, phase: &str, stage: &str) -> Box<JobRecord> {
    let job = json!({
        "id": "job-1", "run": "run-1", "workspace": workspace, "phase": phase, "created_at": TIME,
        "stage": {"is": stage, "until": TIME}, "log_received": 0, "overran": false,
    });
    from_value(job).unwrap()
}

#[test]
fn the_table_of_permissions_is_what_authorize_decides() {
    let workspace: Workspace = from_value(json!({
        "id": "ws-app", "organization": "default", "name": "app", "created_at": TIME,
        "settings": {"state_consumers": ["ws-consumer"]},
    }))
    .unwrap();
    let user = User::new("someone".into());
    let with =
        |pattern, access| person(User { rights: rights(pattern, access), ..user.clone() }, None);
    let operator = User { operator: true, ..user.clone() };
    let principals = [
        ("operator", person(operator.clone(), None)),
        ("limited", person(operator, Some(rights("*", "plan")))),
        ("admin", with("app", "admin")),
        ("apply", with("a*", "apply")),
        ("plan", with("*", "plan")),
        ("read", with("app", "read")),
        ("elsewhere", with("app-*", "admin")),
        ("planning", Principal::Job(job("ws-app", "plan", "claimed"))),
        ("applying", Principal::Job(job("ws-app", "apply", "claimed"))),
        ("fenced", Principal::Job(job("ws-app", "apply", "revoked"))),
        ("other-job", Principal::Job(job("ws-consumer", "apply", "claimed"))),
        ("consumer", Principal::RunCode(job("ws-consumer", "apply", "claimed"))),
        ("other-code", Principal::RunCode(job("ws-other", "apply", "claimed"))),
    ];
    let owner = TokenOwner::User(user.id.clone());
    let decided = Action::VARIANTS.iter().map(|&action| {
        let resource = match action.rule() {
            Rule::Operator | Rule::ModulePublisher | Rule::ModuleReader => Resource::Site,
            Rule::OwnerOfTokens => Resource::TokensOf(&owner),
            _ => Resource::Workspace(&workspace),
        };
        let allowed = principals.iter().filter(|(_, principal)| may(principal, action, resource));
        let names: Vec<_> = allowed.map(|(name, _)| *name).collect();
        format!("{:25}{}", format!("{action:?}"), names.join(" "))
    });
    let table = include_str!("permissions.txt").lines();
    let table = table.filter(|line| !line.is_empty() && !line.starts_with('#'));
    assert_eq!(Vec::from_iter(decided), Vec::from_iter(table));
}

#[test]
fn the_read_scope_holds_the_names_that_authorize_allows() {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    fn name(random: &mut StdRng, shortest: usize) -> String {
        let length = random.random_range(shortest..4);
        (0..length).map(|_| ['a', 'A', 'z', '-', '_'][random.random_range(..5_usize)]).collect()
    }
    fn some_rights(random: &mut StdRng) -> Rights {
        let entries = (0..random.random_range(0..8)).map(|_| {
            let pattern =
                if random.random_bool(0.6) { name(random, 0) + "*" } else { name(random, 1) };
            (pattern, if random.random_bool(0.5) { Access::Read } else { Access::Admin })
        });
        Rights(entries.collect())
    }

    let random = &mut StdRng::seed_from_u64(13);
    let mut principals = vec![
        Principal::Server,
        Principal::Job(job("ws-app", "apply", "claimed")),
        Principal::RunCode(job("ws-app", "apply", "claimed")),
    ];
    for _ in 0..500 {
        let (operator, rights) = (random.random_bool(0.1), some_rights(random));
        let limit = random.random_bool(0.7).then(|| some_rights(random));
        principals.push(person(User { operator, rights, ..User::new("someone".into()) }, limit));
    }
    for principal in &principals {
        let scope = read_scope(principal);
        for _ in 0..100 {
            let name = name(random, 1);
            let ranges = scope.ranges().filter(|[first, last]| (first..=last).contains(&&name));
            let is_allowed = may(principal, Action::ReadWorkspace, Resource::WorkspaceName(&name));
            assert_eq!(ranges.count(), usize::from(is_allowed), "{name} in {scope:?}");
        }
    }
}
