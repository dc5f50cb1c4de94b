//! Generates the reference of routes from the list that a running server gives.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::generated::{assert_is_current, table};
use crate::server::harness::Site;
use crate::support::text;

const INTRODUCTION: &str = "# Routes

Look up a route here, or ask a server with `GET /api/v2/meta/routes`. [The API](api.md) explains the documents and the
queries, and [who may call a route](api.md#who-may-call-a-route). `src/server/authz/permissions.txt` shows who may
take each action.
";

/// A route is listed under the first heading whose prefix its path has.
const GROUPS: [(&str, &str); 5] = [
    ("/api/v2/", "The v2 API"),
    ("/api/agent/", "The agent protocol"),
    ("/signed/", "Signed URLs"),
    ("/app", "The web pages"),
    ("/", "Other routes"),
];

/// `needs` is a word such as `"signed-url"`, or a right as in `{"right": "plan"}`.
fn caller(needs: &Value) -> String {
    let Some((kind, right)) = needs.as_object().and_then(|object| object.iter().next()) else {
        return format!("`{}`", text(needs));
    };
    let alternative = kind.strip_prefix("right-or-").map(|other| format!(" or `{other}`"));
    format!("`{}`{}", text(right), alternative.unwrap_or_default())
}

fn action(route: &Value) -> String {
    route["action"].as_str().map(|name| format!("`{name}`")).unwrap_or_default()
}

fn parameters(route: &Value) -> String {
    let names = route["parameters"].as_array().into_iter().flatten();
    names.map(|name| format!("`{}`", text(name))).collect::<Vec<_>>().join(", ")
}

/// Sorted by path. The methods of one path share a row if nothing else tells them apart.
fn rows(routes: &[&Value]) -> Vec<[String; 5]> {
    let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
    for route in routes {
        let row = (text(&route["path"]), caller(&route["needs"]), action(route), parameters(route));
        rows.entry(row).or_default().insert(text(&route["method"]));
    }
    let cells = rows.into_iter().map(|((path, caller, action, parameters), methods)| {
        [format!("`{path}`"), Vec::from_iter(methods).join(", "), caller, action, parameters]
    });
    cells.collect()
}

#[test]
fn the_page_of_routes_lists_those_of_the_server() {
    let listed = Site::without_agents(&[]).api.get("meta/routes").is(200).json();
    let mut rest: Vec<_> = listed["data"].as_array().unwrap().iter().collect();
    let mut page = INTRODUCTION.to_owned();
    for (prefix, heading) in GROUPS {
        let (group, others): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|route| text(&route["path"]).starts_with(prefix));
        assert!(!group.is_empty(), "no route begins with {prefix}");
        let headings = ["Path", "Methods", "Needs", "Action", "Query parameters"];
        page += &format!("\n## {heading}\n\n{}", table(headings, &rows(&group)));
        rest = others;
    }
    assert_is_current("docs/reference/routes.md", &page);
}
