//! Sends requests with a token or a session cookie.

use reqwest::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::harness::Project;

fn build_request(project: &Project, method: Method, path: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    client.request(method, format!("{}{path}", project.url.trim_end_matches('/')))
}

/// `arguments` are those of `headsync token create`.
pub async fn create_token(project: &Project, arguments: &str) -> String {
    project.run_json(&format!("token create {arguments}")).await["token"].as_str().unwrap().into()
}

/// `line` is a method and a path. Returns the status and the JSON body.
pub async fn call_api(project: &Project, token: &str, line: &str) -> (u16, Value) {
    let (method, path) = line.split_once(' ').unwrap();
    let response = build_request(project, method.parse().unwrap(), path).bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

pub async fn get_token_status(project: &Project, token: &str) -> u16 {
    call_api(project, token, "GET /api/whoami").await.0
}

pub fn build_form_request(project: &Project, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    build_request(project, Method::POST, path).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body)
}

pub struct BrowserSession {
    /// `NAME=VALUE`
    pub cookie: String,
    pub csrf_token: String,
}

impl BrowserSession {
    pub async fn sign_in(project: &Project, token: &str) -> Self {
        let response = build_form_request(project, "/sign-in", &[("token", token)]).send().await.unwrap();
        let mut cookies = response.headers().get_all(SET_COOKIE).iter().map(|value| value.to_str().unwrap());
        let cookie = cookies.find(|cookie| cookie.starts_with("headsync_")).unwrap().split(';').next().unwrap().into();
        let session = Self { cookie, csrf_token: String::new() };
        let page = session.get_overview(project).await.text().await.unwrap();
        let csrf_token = page.split_once(r#"name="csrf_token" value=""#).unwrap().1.split('"').next().unwrap().into();
        Self { csrf_token, ..session }
    }

    async fn get_overview(&self, project: &Project) -> Response {
        build_request(project, Method::GET, "/").header(COOKIE, &self.cookie).send().await.unwrap()
    }

    pub async fn get_status(&self, project: &Project) -> u16 {
        self.get_overview(project).await.status().as_u16()
    }

    /// Returns the response's status.
    pub async fn submit_action(&self, project: &Project, action: &str, site: &str) -> u16 {
        let fields = [("csrf_token", self.csrf_token.as_str()), ("action", action), ("name", site)];
        let request = build_form_request(project, "/act", &fields).header(COOKIE, &self.cookie);
        request.send().await.unwrap().status().as_u16()
    }
}
