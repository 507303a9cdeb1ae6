//! The input of an evaluation, and the spool file format in which a proxy stores it.

use std::sync::Arc;

use crate::headers::{Headers, find_header, is_header_name, is_json_content_type};
use crate::json::{Json, JsonError, JsonType};
use crate::text::{TrackedText, Trust};

#[derive(Clone, Debug)]
pub struct Webhook {
    pub(crate) headers: Arc<Headers>,
    pub(crate) payload: Json,
    /// The bytes as received, which a signature covers.
    pub(crate) body: Arc<str>,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookParseError {
    #[error("a spool file has its URI, a blank line, its headers, a blank line, and its body")]
    Layout,
    #[error("line {0} is not a header")]
    Header(usize),
    #[error("its Content-Type is not application/json")]
    ContentType,
    #[error("its payload is not a JSON object")]
    NotAnObject,
    #[error("its payload {0}")]
    Json(#[from] JsonError),
}

impl Webhook {
    /// `payload` is the JSON field of a form-encoded `body`, or `None` if `body` is JSON.
    pub fn new(
        headers: impl IntoIterator<Item = (String, String)>,
        body: &str,
        payload: Option<&str>,
    ) -> Result<Self, WebhookParseError> {
        let body = Arc::from(body);
        let payload = Json::parse(payload.map_or_else(|| Arc::clone(&body), Arc::from), Trust::Untrusted)?;
        if payload.get_type() != JsonType::Object {
            return Err(WebhookParseError::NotAnObject);
        }
        let headers =
            headers.into_iter().map(|(name, value)| (name, TrackedText::new(value, Trust::Untrusted))).collect();
        Ok(Self { headers: Arc::new(headers), payload, body })
    }

    pub fn from_spool(contents: &str) -> Result<Self, WebhookParseError> {
        let mut reader = LineReader { remainder: contents.trim_start_matches('\u{feff}'), line_number: 0 };
        let _uri = reader.read_nonblank_line()?;
        if !reader.read_line()?.is_empty() {
            return Err(WebhookParseError::Layout);
        }
        let mut headers = Vec::new();
        let mut line = reader.read_nonblank_line()?;
        while !line.is_empty() {
            let header = line.split_once(':').filter(|(name, _)| is_header_name(name));
            let (name, value) = header.ok_or(WebhookParseError::Header(reader.line_number))?;
            headers.push((name.to_owned(), value.trim().to_owned()));
            line = reader.read_line()?;
        }
        if !find_header(&headers, "content-type").is_some_and(|value| is_json_content_type(value)) {
            return Err(WebhookParseError::ContentType);
        }

        // The signature does not cover a final newline that an editor added.
        let mut body = reader.remainder;
        let content_length = find_header(&headers, "content-length").and_then(|length| length.parse().ok());
        if let Some((signed_body, trailer)) = content_length.and_then(|length| body.split_at_checked(length))
            && trailer.trim().is_empty()
        {
            body = signed_body;
        }
        Self::new(headers, body, None)
    }

    /// Returns the rendered payload value at the path `keys`.
    pub fn get_payload_value(&self, keys: &[&str]) -> Option<String> {
        Some(self.payload.get(keys)?.render().text.into_owned())
    }
}

struct LineReader<'a> {
    remainder: &'a str,
    /// The number of the line that was read last.
    line_number: usize,
}

impl<'a> LineReader<'a> {
    fn read_line(&mut self) -> Result<&'a str, WebhookParseError> {
        let (line, remainder) = self.remainder.split_once('\n').ok_or(WebhookParseError::Layout)?;
        self.remainder = remainder;
        self.line_number += 1;
        Ok(line.trim())
    }

    fn read_nonblank_line(&mut self) -> Result<&'a str, WebhookParseError> {
        loop {
            let line = self.read_line()?;
            if !line.is_empty() {
                return Ok(line);
            }
        }
    }
}
