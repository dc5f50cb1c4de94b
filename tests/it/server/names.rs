//! Names that differ only in the case of their letters are one name.

use serde_json::json;

use super::harness::*;

const ALL: &str = "organizations/default/workspaces";

#[test]
fn a_workspace_is_found_and_taken_in_any_case() {
    let site = Site::without_agents(&[]);
    let (api, billing) = (&site.api, site.api.workspace("Billing"));
    api.write_state(&billing, &state_file("l", 1, &["a"]), false).is(200);

    api.create(ALL, json!({"name": "billing"})).is(422).says("already been taken");
    for engine in ENGINES {
        assert_eq!(site.project(engine, "billing", "").resources(), ["terraform_data.a"]);
    }
    api.update(&format!("{ALL}/BILLING"), json!({"name": "BILLING", "auto-apply": true})).is(200);
    assert_eq!(api.get(ALL).each("name"), ["Billing"]);

    // A right is on the name as the workspace has it.
    let states =
        "state-versions?filter[organization][name]=default&filter[workspace][name]=billing";
    for (user, pattern, status) in [("a", "Bill*", 200), ("b", "bill*", 403), ("c", "other", 403)] {
        let user = api.user(user, json!({pattern: "admin"}));
        user.get(&format!("{ALL}/billing")).is(status);
        user.get(states).is(status);
    }
}

#[test]
fn of_two_spellings_that_are_created_at_once_one_wins() {
    let site = Site::without_agents(&[]);
    for (collection, attribute) in [
        (ALL, "name"),
        ("admin/users", "username"),
        ("organizations/default/varsets", "name"),
        ("organizations/default/agent-pools", "name"),
    ] {
        for round in 0..5 {
            let api = &site.api;
            let mut statuses = std::thread::scope(|scope| {
                let create = move |name| {
                    api.create(collection, json!({attribute: format!("{name}{round}")}))
                };
                let threads =
                    ["ab", "aB", "Ab", "AB"].map(|it| scope.spawn(move || create(it).status));
                threads.map(|thread| thread.join().unwrap())
            });
            statuses.sort();
            assert_eq!(statuses, [201, 422, 422, 422], "{collection}");
        }
    }
}

#[test]
fn a_stored_pair_still_opens_each_by_its_exact_name() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [upper, lower] = ["Billing", "twin"].map(|name| api.workspace(name));
    let [_, set] = ["Billing", "twin"]
        .map(|name| api.create("organizations/default/varsets", json!({"name": name})).id());
    for table in ["workspaces", "variable_sets"] {
        site.sql(&format!(
            "UPDATE {table} SET name = 'billing', body = REPLACE(body, '\"twin\"', '\"billing\"')
             WHERE name = 'twin'"
        ));
    }

    assert_eq!(api.get(&format!("{ALL}/Billing")).is(200).id(), upper);
    assert_eq!(
        api.update(&format!("{ALL}/billing"), json!({"auto-apply": true})).is(200).id(),
        lower
    );
    api.get(&format!("{ALL}/BILLING")).is(422).says("exactly");
    api.user("one", json!({"billing": "admin"})).get(&format!("{ALL}/Billing")).is(403);
    api.update(&format!("varsets/{set}"), json!({"name": "billing", "global": true})).is(200);
    let run = api.queue(&upper, json!({}));
    let runs =
        |name| api.get(&format!("organizations/default/runs?filter[workspace_names]={name}"));
    runs("Billing").says(&run);
    assert!(runs("billing").each("status").is_empty());
}
