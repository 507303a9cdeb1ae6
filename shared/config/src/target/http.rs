//! The `http` and `hook` targets.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny};

use crate::duration;
use crate::http_url::check_url;
use crate::secret::{Secret, TemplateOrSecret};
use crate::target::sigv4::Sigv4Service;
use crate::template::{Escaping, Template};

const RESERVED_HEADERS: [&str; 9] = [
    "host",
    "connection",
    "content-length",
    "transfer-encoding",
    "idempotency-key",
    "x-webhook-signature",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpTarget {
    pub url: TemplateOrSecret,
    /// The HMAC key that signs each request.
    pub secret: Option<Secret>,
    /// During a rotation, the key that `secret` replaces. It adds a second signature.
    pub previous_secret: Option<Box<Secret>>,
    /// Signs each request with headsync's AWS credentials.
    pub sigv4: Option<Sigv4Service>,
    #[serde(default = "get_default_method", deserialize_with = "deserialize_method")]
    pub method: Method,
    #[serde(default)]
    pub headers: BTreeMap<String, TemplateOrSecret>,
    /// Replaces the default JSON payload.
    pub body: Option<Box<Template>>,
    /// Each request has a short-lived URL of the commit's archive.
    #[serde(default)]
    pub archive: bool,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

/// A deploy hook of Netlify, Vercel, Cloudflare or Render.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookTarget {
    pub url: TemplateOrSecret,
    #[serde(default = "duration::from_seconds::<30>", deserialize_with = "duration::deserialize_positive")]
    pub timeout: Duration,
}

impl HttpTarget {
    pub fn sends_payload(&self) -> bool {
        self.body.is_none() && self.method != Method::GET
    }

    /// Returns the escaping for variables in `body`, which the `Content-Type` header determines.
    pub fn get_body_escaping(&self) -> Result<Escaping, String> {
        let Some((_, value)) = self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type")) else {
            return Ok(Escaping::Json);
        };
        let content_type = value
            .as_template()
            .map(|template| template.render_sample(Escaping::Header))
            .unwrap_or_default()
            .to_lowercase();
        match content_type.split(';').next().unwrap_or_default().trim() {
            "application/x-www-form-urlencoded" => Ok(Escaping::Url),
            "text/plain" => Ok(Escaping::Text),
            media_type if media_type.ends_with("json") => Ok(Escaping::Json),
            media_type if media_type.ends_with("xml") || media_type == "text/html" => Ok(Escaping::Markup),
            _ => Err("the Content-Type header must be JSON, a form, XML, HTML or plain text, so that variables can be escaped".into()),
        }
    }

    /// `secret` comes first.
    pub fn iter_signing_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secret.iter().chain(self.previous_secret.as_deref())
    }

    pub(super) fn iter_values(&self) -> impl Iterator<Item = &TemplateOrSecret> {
        self.headers.values().chain([&self.url])
    }

    pub(super) fn iter_templates(&self) -> impl Iterator<Item = &Template> {
        self.iter_values().filter_map(TemplateOrSecret::as_template).chain(self.body.as_deref())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        check_url(&self.url)?;
        if self.secret.is_none() && self.previous_secret.is_some() {
            return Err("`previous_secret` needs the `secret` that replaces it".into());
        }
        if let Some(service) = self.sigv4 {
            service.check_url(&self.url)?;
            if let Some(name) = self.headers.keys().find(|name| is_aws_header(name)) {
                return Err(format!("with `sigv4`, the header {name} is reserved for AWS"));
            }
        } else if self.secret.is_none() && self.iter_values().all(|value| value.as_secret().is_none()) {
            return Err("an `http` target needs a `secret` to sign with, unless its URL or a header is a secret".into());
        }
        for (name, value) in &self.headers {
            check_header(name, value)?;
        }
        self.check_body()
    }

    fn check_body(&self) -> Result<(), String> {
        match (&self.body, self.get_body_escaping()?) {
            (Some(_), _) if self.method == Method::GET => Err("`body` cannot be set when `method` is GET".into()),
            (Some(body), Escaping::Json) => serde_json::from_str::<IgnoredAny>(&body.render_sample(Escaping::Json))
                .map(drop)
                .map_err(|error| format!("`body` must be JSON with each variable inside quotes: {error}")),
            (None, escaping) if escaping != Escaping::Json && self.sends_payload() => {
                Err("a Content-Type other than JSON needs a `body`, because the default payload is JSON".into())
            }
            _ => Ok(()),
        }
    }
}

fn is_aws_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name == "authorization" || name.starts_with("x-amz") || name.starts_with("x-apigw-")
}

fn check_header(name: &str, value: &TemplateOrSecret) -> Result<(), String> {
    let header_name = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a valid header name"))?;
    if RESERVED_HEADERS.contains(&header_name.as_str()) {
        return Err(format!("headsync sets the header {name} itself"));
    }
    if let Some(template) = value.as_template()
        && HeaderValue::try_from(template.render_sample(Escaping::Header)).is_err()
    {
        return Err(format!("the header {name} has a control character"));
    }
    Ok(())
}

impl HookTarget {
    pub(super) fn check(&self) -> Result<(), String> {
        match self.url {
            TemplateOrSecret::Secret(_) => Ok(()),
            TemplateOrSecret::Plain(_) => {
                Err(r#"a hook's URL is a secret: write url = { env = "NAME" }, or use `file` or `ssm`"#.into())
            }
        }
    }
}

fn get_default_method() -> Method {
    Method::POST
}

fn deserialize_method<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Method, D::Error> {
    let name = String::deserialize(deserializer)?;
    let supported_methods = [Method::POST, Method::PUT, Method::PATCH, Method::GET, Method::DELETE];
    let method = supported_methods.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(&name));
    method.ok_or_else(|| D::Error::custom("`method` must be POST, PUT, PATCH, GET or DELETE"))
}
