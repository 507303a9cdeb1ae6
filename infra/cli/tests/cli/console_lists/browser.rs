//! A signed-in client of the console, which submits forms and follows their redirects.

use reqwest::header::{COOKIE, LOCATION, SET_COOKIE};
use reqwest::{Client, Response};

use crate::harness::Project;

pub struct Browser {
    http: Client,
    url: String,
    cookie: String,
    csrf_token: String,
}

/// The text between the first `start` in `html` and the next `end`.
pub fn extract_text<'a>(html: &'a str, start: &str, end: &str) -> &'a str {
    html.split_once(start).unwrap_or_else(|| panic!("no {start:?} in {html}")).1.split_once(end).unwrap().0
}

#[track_caller]
pub fn assert_contains(text: &str, expected_parts: &[&str]) {
    for expected in expected_parts {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
}

fn get_cookie(response: &Response) -> String {
    response.headers()[SET_COOKIE].to_str().unwrap().split(';').next().unwrap().into()
}

impl Browser {
    pub async fn sign_in(project: &Project, token: &str) -> Self {
        let http = Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy().build().unwrap();
        let mut browser = Self { http, url: project.url.clone(), cookie: String::new(), csrf_token: String::new() };
        browser.cookie = get_cookie(&browser.post_form("sign-in", &[("token", token)]).await);
        browser.csrf_token =
            extract_text(&browser.get_page("dead-letters").await, r#"name="csrf_token" value=""#, "\"").into();
        browser
    }

    /// Creates a token in the console, and signs in with it. `sites` is its scope.
    pub async fn sign_in_as(&self, project: &Project, role: &str, sites: &str) -> Self {
        let html = self.execute_action("create-token", &[("name", role), ("role", role), ("sites", sites)]).await;
        Self::sign_in(project, extract_text(&html, r#"aria-label="The new token">"#, "<")).await
    }

    pub async fn get_status(&self, path: &str) -> u16 {
        self.send_get(path, "").await.status().as_u16()
    }

    pub async fn get_page(&self, path: &str) -> String {
        let response = self.send_get(path, "").await;
        let (status, html) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{path}: {html}");
        html
    }

    /// Returns the response that the user sees afterwards.
    pub async fn execute_action(&self, action: &str, fields: &[(&str, &str)]) -> String {
        self.submit_form("act", &[&[("action", action), ("back", "dead-letters")], fields].concat()).await
    }

    pub async fn submit_form(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let mut response = self.post_form(path, &[&[("csrf_token", self.csrf_token.as_str())], fields].concat()).await;
        if let Some(location) = response.headers().get(LOCATION).cloned() {
            response = self.send_get(location.to_str().unwrap(), &get_cookie(&response)).await;
        }
        response.text().await.unwrap()
    }

    async fn send_get(&self, path: &str, result_cookie: &str) -> Response {
        let cookies = format!("{}; {result_cookie}", self.cookie);
        self.http.get(format!("{}/{path}", self.url)).header(COOKIE, cookies).send().await.unwrap()
    }

    async fn post_form(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.http.post(format!("{}/{path}", self.url)).header(COOKIE, &self.cookie);
        request.header("content-type", "application/x-www-form-urlencoded").body(body).send().await.unwrap()
    }
}
