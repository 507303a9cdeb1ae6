//! An `http` target's `sigv4`, and the URLs that it may sign.
//!
//! A signature carries the authority of headsync's own role. Only the two services that front a user's HTTP endpoint
//! are supported, so no site can sign a request to the table, the queues or the secrets.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use strum::IntoStaticStr;
use url::Url;

use crate::http_url::{is_loopback_url, parse_http_url};
use crate::secret::TemplateOrSecret;
use crate::target::arn::is_region;
use crate::template::Escaping;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Sigv4Service {
    /// API Gateway.
    ExecuteApi,
    /// A function URL.
    Lambda,
}

/// The host of a signed request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sigv4Host<'a> {
    Aws {
        /// The id of the API or of the function URL.
        id: &'a str,
        region: &'a str,
    },
    /// An emulator. The signer accepts it only if it is the configured endpoint of AWS.
    Loopback,
}

impl Sigv4Service {
    pub fn get_signing_name(self) -> &'static str {
        self.into()
    }

    /// Fails unless a request to `url` may be signed.
    pub fn parse_host(self, url: &Url) -> Result<Sigv4Host<'_>, String> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err("with `sigv4`, `url` cannot have a user or a password".into());
        }
        // A function URL shares its signing name with Lambda's own API, to which its owner could replay the request.
        if self == Self::Lambda && starts_with_api_version(url.path()) {
            return Err(r#"with `sigv4 = "lambda"`, the path cannot start with a date, as Lambda's API does"#.into());
        }
        if is_loopback_url(url) {
            return Ok(Sigv4Host::Loopback);
        }
        let (service_label, suffixes) = match self {
            Self::ExecuteApi => ("execute-api", &["amazonaws.com", "amazonaws.com.cn", "amazonaws.eu"][..]),
            Self::Lambda => ("lambda-url", &["on.aws"][..]),
        };
        let labels: Vec<_> = url.domain().unwrap_or_default().splitn(4, '.').collect();
        if let [id, label, region, suffix] = labels[..]
            && label == service_label
            && is_region(region)
            && suffixes.contains(&suffix)
            && url.scheme() == "https"
            && url.port().is_none()
        {
            // The host of a private API appends its VPC endpoint to the id.
            return Ok(Sigv4Host::Aws { id: id.split('-').next().unwrap_or(id), region });
        }
        let (name, suffix) = (self.get_signing_name(), suffixes[0]);
        Err(format!(r#"with `sigv4 = "{name}"`, `url` must start with https://ID.{service_label}.REGION.{suffix}/"#))
    }

    pub(super) fn check_url(self, url: &TemplateOrSecret) -> Result<(), String> {
        let template =
            url.as_template().ok_or("with `sigv4`, `url` cannot be a secret, because its host is checked")?;
        let render_url = |value: &str| parse_http_url(&template.render(Escaping::Url, |_| value.into()));
        let sample_url = render_url("1")?;
        if render_url("2")?.origin() != sample_url.origin() {
            return Err("with `sigv4`, the host in `url` cannot contain a variable".into());
        }
        self.parse_host(&sample_url).map(drop)
    }
}

/// Whether the first segment of `path` is like `2015-03-31`.
fn starts_with_api_version(path: &str) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let segment = path.split('/').find(|segment| !segment.is_empty()).unwrap_or_default();
    segment.split('-').map(str::len).eq([4, 2, 2]) && segment.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
}
