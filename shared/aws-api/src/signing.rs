//! Signature Version 4.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

#[derive(Clone, Copy, Debug)]
pub struct SigningScope<'a> {
    /// The service's signing name, such as `lambda`.
    pub service: &'a str,
    /// `None` is the client's region.
    pub region: Option<&'a str>,
}

pub(crate) struct Signer<'a> {
    pub credentials: Credentials,
    pub service: &'a str,
    pub region: &'a str,
}

impl Signer<'_> {
    /// The signature covers the host, and those of `headers` that are ASCII.
    pub fn add_signature(
        self,
        method: &Method,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<(), BoxError> {
        let identity = self.credentials.into();
        let parameters = SigningParams::builder().identity(&identity).name(self.service).region(self.region);
        let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        let signed_headers = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let request = SignableRequest::new(method.as_str(), url.as_str(), signed_headers, SignableBody::Bytes(body))?;
        let (instructions, _) = sign(request, &parameters.into())?.into_parts();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::from_str(header.value())?;
            value.set_sensitive(true);
            headers.insert(header.name(), value);
        }
        Ok(())
    }
}
