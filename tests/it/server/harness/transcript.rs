//! A record of requests and their answers, to compare with a snapshot in `server/snapshots/`.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;

use super::{Api, Reply, Site, document};

const LINE_WIDTH: usize = 100;

pub struct Transcript {
    /// Makes the requests, unless one is passed to [`Transcript::send`].
    pub api: Api,
    text: String,
    /// Values that differ from one test run to the next, and what stands for each.
    placeholders: Vec<(String, String)>,
}

impl Transcript {
    pub fn of(site: &Site) -> Self {
        let host = site.address.trim_start_matches("http://").to_owned();
        let placeholders = vec![(host, "<server>".to_owned())];
        Self { api: site.api.clone(), text: String::new(), placeholders }
    }

    /// Shows `<name>` wherever `value` appears.
    pub fn hide(&mut self, value: &str, name: &str) {
        self.placeholders.push((value.to_owned(), format!("<{name}>")));
    }

    pub fn heading(&mut self, title: &str) {
        self.text += &format!("# {title}\n\n");
    }

    /// Records a document that no request of the test has fetched, such as a webhook's message.
    pub fn add(&mut self, title: &str, document: &Value) {
        self.text += &format!("{title}\n{}\n\n", layout(document, 0));
    }

    #[track_caller]
    pub fn send(&mut self, request: RequestBuilder) -> Reply {
        let method = request.try_clone().unwrap().build().unwrap().method().clone();
        let response = request.send().unwrap();
        let target = response.url()[url::Position::BeforePath..].to_owned();
        let media_type = response.headers().get("content-type").map(|it| it.to_str().unwrap());
        let status = response.status().as_u16();
        let title = format!("{method} {target}\n{status} {}", media_type.unwrap_or("(no content)"));
        let reply = Reply { status, text: response.text().unwrap() };
        match serde_json::from_str(&reply.text) {
            Ok(document) => self.add(&title, &document),
            Err(_) => {
                self.text += &format!("{}\n\n", format!("{title}\n{}", reply.text).trim_end())
            }
        }
        reply
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Reply {
        self.send(self.api.request(Method::GET, path))
    }

    #[track_caller]
    pub fn post(&mut self, path: &str, body: Value) -> Reply {
        self.send(self.api.request(Method::POST, path).json(&body))
    }

    #[track_caller]
    pub fn create(&mut self, path: &str, attributes: Value) -> Reply {
        self.post(path, document(attributes))
    }

    #[track_caller]
    pub fn patch(&mut self, path: &str, body: Value) -> Reply {
        self.send(self.api.request(Method::PATCH, path).json(&body))
    }

    /// Compares the record with `server/snapshots/NAME.snap`, which both databases share.
    pub fn assert_matches(self, name: &str) {
        let hide = |text: String, (value, name): &(String, String)| text.replace(value, name);
        let text = hide_random_words(&self.placeholders.iter().fold(self.text, hide));
        let mut settings = insta::Settings::new();
        settings.set_snapshot_path("../snapshots");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, text));
    }
}

/// JSON with sorted keys and without times, in which whatever fits on a line takes one line.
fn layout(value: &Value, depth: usize) -> String {
    let (open, close, items): (_, _, Vec<_>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|it| layout(it, depth + 1)).collect()),
        Value::Object(members) => {
            let member = |(key, value)| format!("{key:?}: {}", layout(value, depth + 1));
            ('{', '}', BTreeMap::from_iter(members).into_iter().map(member).collect())
        }
        Value::String(text) if text.ends_with('Z') && text.parse::<jiff::Timestamp>().is_ok() => {
            return "\"<time>\"".to_owned();
        }
        other => return other.to_string(),
    };
    let line = items.join(", ");
    // The length of an address varies, and must not decide the layout.
    if line.len() <= LINE_WIDTH && !line.contains('\n') && !line.contains("127.") {
        return format!("{open}{line}{close}");
    }
    let indent = "  ".repeat(depth);
    format!("{open}\n{indent}  {}\n{indent}{close}", items.join(&format!(",\n{indent}  ")))
}

/// Replaces signatures, expiry times and the random part of ids. Ids are numbered in the order in
/// which they appear, so that a snapshot shows which of them are the same.
fn hide_random_words(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let (mut ids, mut shown) = (Vec::new(), String::new());
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        match word.len() {
            16 if shown.ends_with('-') => {
                if !ids.contains(&word) {
                    ids.push(word);
                }
                shown += &format!("<{}>", ids.iter().position(|id| *id == word).unwrap() + 1);
            }
            10 if shown.ends_with(">.") => shown += "<expiry>",
            64 if shown.ends_with("<expiry>.") => shown += "<signature>",
            _ => shown += word,
        }
        shown += &piece[word.len()..];
    }
    shown
}
