//! Chromium, driven through chromedriver's WebDriver API.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::support::{Launch, Running, Scratch, eventually, http};

const DESKTOP: (u32, u32) = (1280, 800);
const PHONE: (u32, u32) = (375, 800);

pub struct Browser {
    http: Client,
    session: String,
    _driver: Running,
    _home: Scratch,
}

/// An element of a page. It cannot be used once that page is reloaded.
pub struct Element<'a> {
    browser: &'a Browser,
    path: String,
}

impl Browser {
    pub fn start() -> Self {
        let home = Scratch::new();
        let mut driver =
            home.command("chromedriver").arg("--port=0").env("TMPDIR", home.root()).start();
        let output = driver.wait_for("successfully on port ");
        let port = output.split("successfully on port ").nth(1).unwrap().split('.').next().unwrap();
        let arguments = [
            "--headless",
            // The tests run as root, where Chromium has no sandbox of its own.
            "--no-sandbox",
            // Controlled through a pipe, Chromium ends when its driver does.
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost",
        ];
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { http: http(), session, _driver: driver, _home: home };
        let wanted = json!({
            // A live page never finishes loading.
            "pageLoadStrategy": "none",
            "goog:chromeOptions": {"args": arguments},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.emulate(DESKTOP, "light");
        browser
    }

    fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        let request = self.http.request(method, format!("{}{path}", self.session));
        let request = if body.is_null() { request } else { request.json(&body) };
        let answer = request.send().map_err(|error| error.to_string())?;
        let is_success = answer.status().is_success();
        let value = answer.json::<Value>().map_err(|error| error.to_string())?["value"].take();
        if is_success { Ok(value) } else { Err(value["message"].to_string()) }
    }

    fn get(&self, path: &str) -> Result<String, String> {
        let value = self.call(Method::GET, path, Value::Null)?;
        Ok(value.as_str().map_or(value.to_string(), str::to_owned))
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        self.call(Method::POST, path, body)
    }

    fn emulate(&self, (width, height): (u32, u32), scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (command, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]
        {
            let command = json!({"cmd": format!("Emulation.{command}"), "params": params});
            self.post("/goog/cdp/execute", command).unwrap();
        }
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    pub fn url(&self) -> String {
        self.get("/url").unwrap()
    }

    pub fn source(&self) -> String {
        self.get("/source").unwrap()
    }

    pub fn all(&self, selector: &str) -> Vec<Element<'_>> {
        let found = self.post("/elements", json!({"using": "css selector", "value": selector}));
        let element = |reference: &Value| {
            let id = reference.as_object()?.values().next()?.as_str()?;
            Some(Element { browser: self, path: format!("/element/{id}") })
        };
        found.unwrap_or_default().as_array().into_iter().flatten().filter_map(element).collect()
    }

    /// Waits for an element that shows `text`.
    #[track_caller]
    pub fn see(&self, selector: &str, text: &str) -> Element<'_> {
        let shows = |element: &Element| element.read("text").is_ok_and(|all| all.contains(text));
        eventually(&format!("`{selector}` shows {text:?}"), || {
            self.all(selector).into_iter().find(shows)
        })
    }

    /// Reads a property, such as `css/color`, of the first element that matches.
    #[track_caller]
    pub fn read(&self, selector: &str, what: &str) -> String {
        eventually(&format!("`{selector}` is there"), || {
            self.all(selector).first()?.read(what).ok()
        })
    }

    /// Tries again if the page is reloaded meanwhile.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        eventually(&format!("`{selector}` can be clicked"), || {
            self.post(&format!("{}/click", self.see(selector, text).path), json!({})).ok()
        });
    }

    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let words =
            |element: &Element| element.text().split_whitespace().collect::<Vec<_>>().join(" ");
        self.all(selector).iter().map(words).collect()
    }

    /// Checks the page in both themes and at a phone's width. With `OUTRIDER_SCREENSHOTS` set to a
    /// folder, it leaves a picture of each there.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        let views =
            [("phone", PHONE, "light"), ("dark", DESKTOP, "dark"), ("light", DESKTOP, "light")];
        for (view, size, scheme) in views {
            self.emulate(size, scheme);
            let width: u32 = self.read("html", "property/scrollWidth").parse().unwrap();
            assert!(width <= size.0, "{name} is {width} px wide in the view {view}");
            let background = self.read("body", "css/background-color");
            let red: u8 = background.split(['(', ',']).nth(1).unwrap().parse().unwrap();
            assert_eq!(red < 128, scheme == "dark", "{name} is {background} in the view {view}");
            if let Some(folder) = std::env::var_os("OUTRIDER_SCREENSHOTS") {
                let picture = BASE64_STANDARD.decode(self.get("/screenshot").unwrap()).unwrap();
                std::fs::write(Path::new(&folder).join(format!("{name}-{view}.png")), picture)
                    .unwrap();
            }
        }
    }

    /// What the console has said of the content security policy.
    pub fn violations(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"})).unwrap();
        let messages = log.as_array().unwrap().iter().map(|entry| entry["message"].to_string());
        messages.filter(|message| message.contains("Content Security Policy")).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Some(body) = self.all("body").first()
        {
            eprintln!("the page:\n{}", body.read("text").unwrap_or_default());
        }
        let _ = self.call(Method::DELETE, "", Value::Null);
    }
}

impl Element<'_> {
    fn read(&self, what: &str) -> Result<String, String> {
        self.browser.get(&format!("{}/{what}", self.path))
    }

    #[track_caller]
    pub fn text(&self) -> String {
        self.read("text").unwrap()
    }

    /// Types into the element. `\n` stands for the Enter key.
    #[track_caller]
    pub fn type_in(&self, text: &str) {
        self.browser.post(&format!("{}/value", self.path), json!({"text": text})).unwrap();
    }
}
