//! A service that receives webhooks.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::hmac;
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{Api, Reply, document};
use crate::support::{WebSite, eventually};

pub const SIGNING_KEY: &str = "the-key-of-this-receiver";

pub struct Receiver {
    pub url: String,
    pub site: WebSite,
    status: Arc<AtomicU16>,
    /// The signature and the body of each message that the test has not read.
    inbox: Arc<Mutex<VecDeque<(String, String)>>>,
}

impl Receiver {
    pub fn start() -> Self {
        Self::serve("http", WebSite::plain)
    }

    pub fn with_tls() -> Self {
        Self::serve("https", WebSite::with_tls)
    }

    fn serve(scheme: &str, start: fn(Router) -> WebSite) -> Self {
        let (status, inbox) =
            (Arc::new(AtomicU16::new(200)), Arc::new(Mutex::new(VecDeque::new())));
        let shared = (status.clone(), inbox.clone());
        let receive = move |headers: HeaderMap, body: String| async move {
            let status = StatusCode::from_u16(shared.0.load(Ordering::SeqCst)).unwrap();
            let signature = headers["x-tfe-notification-signature"].to_str().unwrap().to_owned();
            shared.1.lock().unwrap().push_back((signature, body));
            (status, [("location", "/elsewhere")], "the receiver's own words")
        };
        let site = start(Router::new().fallback(receive));
        Self { url: format!("{scheme}://127.0.0.1:{}/secret-path", site.port), site, status, inbox }
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// Asks for an enabled webhook to here, with `attributes` besides.
    #[track_caller]
    pub fn subscribe(&self, api: &Api, workspace: &str, attributes: Value) -> Reply {
        let mut all =
            json!({"name": "chat", "url": self.url, "token": SIGNING_KEY, "enabled": true});
        all.as_object_mut().unwrap().extend(attributes.as_object().unwrap().clone());
        api.post(&format!("workspaces/{workspace}/notification-configurations"), document(all))
    }

    #[track_caller]
    pub fn next_signed_by(&self, key: &str) -> Value {
        let (signature, body) =
            eventually("a message comes", || self.inbox.lock().unwrap().pop_front());
        let key = hmac::Key::new(hmac::HMAC_SHA512, key.as_bytes());
        assert_eq!(signature, hex::encode(hmac::sign(&key, body.as_bytes())), "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The next message, which must be signed and have this trigger.
    #[track_caller]
    pub fn next(&self, trigger: &str) -> Value {
        let message = self.next_signed_by(SIGNING_KEY);
        let about = message.get("notifications").map_or(&message, |all| &all[0]);
        assert_eq!(about["trigger"], trigger, "{message}");
        message
    }

    pub fn is_empty(&self) -> bool {
        self.inbox.lock().unwrap().is_empty()
    }
}
