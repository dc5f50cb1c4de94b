//! The pages, over plain HTTP.

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::redirect::Policy;
use url::form_urlencoded::Serializer;

use super::Reply;
use crate::support::PATIENCE;

#[derive(Clone)]
pub struct Visitor {
    http: Client,
    address: String,
    pub cookie: String,
    /// What each form carries against CSRF.
    pub proof: String,
}

impl Visitor {
    /// It has opened the sign-in page.
    pub fn new(address: &str) -> Self {
        let http = Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE);
        let (cookie, proof) = Default::default();
        let mut visitor =
            Self { http: http.build().unwrap(), address: address.into(), cookie, proof };
        let page = visitor.open("app/sign-in");
        visitor.take_cookie(&page);
        visitor.take_proof(&page.text().unwrap());
        visitor
    }

    #[track_caller]
    pub fn signed_in(address: &str, token: &str) -> Self {
        let mut visitor = Self::new(address);
        let answer = visitor.form("app/sign-in", &[("token", token)]).send().unwrap();
        assert_eq!(answer.status(), 303);
        visitor.enter(&answer);
        visitor
    }

    /// Takes the session that `answer` has begun.
    #[track_caller]
    pub fn enter(&mut self, answer: &Response) {
        self.take_cookie(answer);
        self.take_proof(&self.get("app").is(200).text);
    }

    fn take_cookie(&mut self, answer: &Response) {
        let cookie = answer.headers()["set-cookie"].to_str().unwrap();
        self.cookie = cookie.split(';').next().unwrap().to_owned();
    }

    fn take_proof(&mut self, page: &str) {
        self.proof = page.split(r#"name="csrf" value=""#).nth(1).unwrap()[..64].to_owned();
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}/{path}", self.address)).header("cookie", self.cookie.as_bytes())
    }

    /// Returns once the headers are there.
    pub fn open(&self, path: &str) -> Response {
        self.request(path).send().unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(path))
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let form = Serializer::new(String::new())
            .append_pair("csrf", &self.proof)
            .extend_pairs(fields)
            .finish();
        self.http.post(format!("{}/{path}", self.address)).header("cookie", &self.cookie).body(form)
    }

    #[track_caller]
    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        Reply::to(self.form(path, fields))
    }
}
