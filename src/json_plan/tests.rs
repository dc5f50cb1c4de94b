use serde_json::{Value, json};

use super::*;
use crate::logs::Secrets;

fn secrets() -> Secrets {
    let secrets = Secrets::default();
    ["old-password", "new-password", "input", "987654"].iter().for_each(|it| secrets.add(it));
    secrets
}

fn resource(name: &str, change: Value) -> Value {
    json!({
        "address": format!("x_y.{name}"), "mode": "managed", "type": "x_y", "name": name,
        "provider_name": "x", "change": change,
    })
}

fn redacted_text(plan: &str) -> String {
    let schema = json!({"block": {"attributes": {"input": {}}}});
    let all = json!({"format_version": "1.0", "provider_schemas": {"x": {
        "provider": {"version": 0}, "resource_schemas": {"x_y": schema, "x_unused": schema},
    }}});
    let outline = Outline::read(plan.as_bytes(), &secrets()).unwrap();
    let schemas = Schemas::read(all.to_string().as_bytes(), &outline).unwrap();
    let mut out = Vec::new();
    write_redacted(plan.as_bytes(), &schemas, &secrets(), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn redacted(mut change: Value) -> Value {
    change["actions"] = json!(["update"]);
    let plan = json!({"format_version": "1.2", "resource_changes": [resource("a", change)]});
    let mut document: Value = serde_json::from_str(&redacted_text(&plan.to_string())).unwrap();
    document["resource_changes"][0]["change"].take()
}

#[test]
fn a_changed_secret_still_shows_as_a_change() {
    let change = redacted(json!({
        "before": {"input": "pw=old-password", "same": "new-password"},
        "after": {"input": "pw=new-password", "same": "new-password"},
    }));
    assert_eq!(change["before"], json!({"input": "pw=***", "same": "***"}));
    assert_eq!(change["after"], json!({"input": "pw=***#2", "same": "***"}));
}

#[test]
fn a_sensitive_value_keeps_only_its_shape_on_both_sides() {
    let change = redacted(json!({
        "before": {"a": {"s": "one", "n": 17, "b": true}, "list": ["open", "x"]},
        "after": {"a": {"s": "two", "n": 17, "b": true}, "list": ["closed", "x"]},
        "before_sensitive": {"a": {}, "list": [false, false]},
        "after_sensitive": {"a": true, "list": [true, true], "unknown": true},
    }));
    assert_eq!(change["before"]["a"], json!({"s": "***", "n": 0, "b": false}));
    assert_eq!(change["after"]["a"], json!({"s": "***#3", "n": 0, "b": false}));
    assert_eq!(change["before"]["list"], json!(["open", "***#2"]));
    assert_eq!(change["after"]["list"], json!(["***#4", "***#2"]));
    assert_eq!(
        change["after_sensitive"],
        json!({"a": true, "list": [true, true], "unknown": true})
    );
}

#[test]
fn keys_and_numbers_are_no_way_around_the_mask() {
    let change = redacted(json!({
        "before": null,
        "after": {"input": {"old-password": 1, "new-password": 987654}},
        "after_unknown": {"input": {"old-password": false}},
        "replace_paths": [["input", "old-password"]],
    }));
    assert_eq!(change["after"], json!({"input": {"***": 0, "***#2": 1}}));
    assert_eq!(change["after_sensitive"], json!({"input": {"***": true}}));
    assert_eq!(change["after_unknown"], json!({"input": {"***#2": false}}));
    assert_eq!(change["replace_paths"], json!([["input", "***#2"]]));
}

#[test]
fn only_what_is_drawn_is_kept_and_no_number_is_rounded() {
    let plan = json!({
        "format_version": "1.2",
        "variables": {"v": {"value": "left out"}},
        "prior_state": {"values": ["left out"]},
        "resource_changes": [
            resource("same", json!({"actions": ["no-op"], "after": {"input": "left out"}})),
            resource("new", json!({"actions": ["create"], "after": {"input": 42}})),
        ],
        "output_changes": {"a": {"after": "left out", "after_sensitive": true}, "b": {"after": 1}},
    });
    let text = redacted_text(&plan.to_string().replace("42", "123456789012345678901234.5"));
    assert!(text.contains("123456789012345678901234.5"), "{text}");
    assert!(!text.contains("left out") && !text.contains("x_unused"), "{text}");
    let document: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(document["plan_format_version"], "1.2");
    assert_eq!(document["output_changes"]["b"]["after"], 1);
}

#[test]
fn the_list_has_all_that_a_plan_does() {
    let doing = |name, actions: &[&str]| resource(name, json!({"actions": actions}));
    let (mut moved, mut deposed) = (doing("moved", &["no-op"]), doing("old", &["delete"]));
    moved["previous_address"] = "x_y.before".into();
    deposed["deposed"] = "00ff".into();
    let plan = json!({
        "resource_changes": [
            doing("same", &["no-op"]), doing("gone", &["forget"]), moved, deposed,
            doing("a[\"old-password\"]", &["create", "delete"]), doing("odd", &["novel"]),
            resource("found", json!({"actions": ["no-op"], "importing": {"id": "1"}})),
        ],
        "action_invocations": [{"address": "action.x_z.a"}],
        "deferred_changes": [{"reason": "unknown", "resource_change": doing("later", &["create"])}],
    });
    let list = Outline::read(plan.to_string().as_bytes(), &secrets()).unwrap().list;
    let lines: Vec<_> =
        list.changes.iter().map(|it| format!("{} {}", it.action, it.address)).collect();
    let expected = [
        "invoke action.x_z.a",
        "defer x_y.later",
        "forget x_y.gone",
        "move x_y.moved",
        "destroy x_y.old (deposed object 00ff)",
        "replace x_y.a[\"***\"]",
        "change x_y.odd",
        "import x_y.found",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn what_cannot_be_drawn_is_refused_without_quoting_it() {
    let plan = json!({"resource_changes": [resource("a", json!({"actions": ["create"]}))]});
    let outline = Outline::read(plan.to_string().as_bytes(), &secrets()).unwrap();
    let missing = Schemas::read(&b"{}"[..], &outline).err().unwrap();
    assert_eq!(missing.message(), "no provider describes `x_y`");

    let wrong = Outline::read(&br#"{"resource_changes": "hunter2"}"#[..], &secrets());
    assert_eq!(wrong.err().unwrap().message(), "the plan's JSON is not what the engines write");

    let deep = format!(r#"{{"output_changes":{{"a":{}{}}}}}"#, "[".repeat(999), "]".repeat(999));
    let refused = write_redacted(deep.as_bytes(), &Schemas::default(), &secrets(), Vec::new());
    assert_eq!(refused.unwrap_err().message(), "a value is nested more than 100 deep");
}
